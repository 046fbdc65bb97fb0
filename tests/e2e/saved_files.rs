//! Saving what a crawl meets as files.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use testkit::{Gate, Reply, Site};

use crate::archives::gzip;
use crate::sandbox::Sandbox;

/// The content of each file under a site's directory, by its path there. A hash is shown as `#`.
pub fn saved(sandbox: &Sandbox, folder: &str, site: &Site) -> BTreeMap<String, String> {
    fn add(root: &Path, directory: &Path, found: &mut BTreeMap<String, String>) {
        for path in std::fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                add(root, &path, found);
                continue;
            }
            let name = path.strip_prefix(root).unwrap().to_str().unwrap();
            let name = name.split_once('~').map_or(name.into(), |(stem, rest)| format!("{stem}#{}", &rest[13..]));
            found.insert(name, String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into());
        }
    }
    let root = sandbox.path(folder).join(format!("127.0.0.1+{}", site.port()));
    let mut found = BTreeMap::new();
    add(&root, &root, &mut found);
    found
}

fn names(files: &BTreeMap<String, String>) -> Vec<&str> {
    files.keys().map(String::as_str).collect()
}

fn library(elsewhere: String) -> Site {
    Site::new(move |hit| match hit.path.as_str() {
        "/docs/" => Reply::html(format!(
            "<a href=a.pdf></a><a href=/files/b.pdf></a><a href={elsewhere}></a><a href=c.zip></a>\
             <a href=/gone.pdf></a><img src=/logo.png><a href=/outside></a>"
        )),
        "/gone.pdf" => Reply::status(404),
        "/docs/a.pdf" => Reply::ok("application/pdf", gzip(b"%PDF a")).header("Content-Encoding", "gzip"),
        // Many servers label every download so.
        "/files/b.pdf" => Reply::html("%PDF b"),
        _ => Reply::ok("application/octet-stream", hit.path.clone()),
    })
}

#[test]
fn what_matches_is_saved_once_whether_it_is_in_scope_or_shown_or_on_another_host() {
    for archive in ["", "--warc warc"] {
        let other = Site::new(|_| Reply::ok("application/pdf", "%PDF d"));
        let site = library(other.url("/d.pdf"));
        let sandbox = Sandbox::on_sqlite();
        let command = format!(r"{} --files-match '\.(pdf|png)$' {archive}", site.url("/docs/"));
        sandbox.crawl(command).exits(0).says("it has saved 4 files in");
        let files = saved(&sandbox, "files", &site);
        assert_eq!(names(&files), ["docs/a.pdf", "files/b.pdf", "logo.png"]);
        assert_eq!([&files["docs/a.pdf"], &files["files/b.pdf"]], ["%PDF a", "%PDF b"]);
        assert_eq!(saved(&sandbox, "files", &other)["d.pdf"], "%PDF d");
        assert_eq!(["/docs/a.pdf", "/files/b.pdf", "/logo.png", "/outside"].map(|path| site.count(path)), [1, 1, 1, 0]);
        sandbox.run(&format!("holdfast why {}", site.url("/docs/a.pdf"))).prints("saved as 127.0.0.1+");
    }
}

#[test]
fn a_folder_alone_gets_the_site_s_documents_even_if_it_is_named_later() {
    let other = Site::new(|_| Reply::ok("application/pdf", "%PDF d"));
    let site = library(other.url("/d.pdf"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/docs/")).exits(0);
    sandbox.crawl(format!("{} --files out", site.url("/docs/"))).exits(0);
    assert_eq!(names(&saved(&sandbox, "out", &site)), ["docs/a.pdf", "docs/c.zip", "files/b.pdf"]);
    assert_eq!(other.total(), 0);
}

#[test]
fn a_page_in_place_of_a_file_is_a_failure_and_is_not_saved() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/members.pdf" => Reply::html("<form><input type=password></form>"),
        "/lost.pdf" => Reply::html("No such file"),
        _ => Reply::html("<h1>Oops</h1>"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(["/members.pdf", "/lost.pdf", "/about-pdf"].map(|path| site.url(path)));
    sandbox.crawl("urls.txt --files-match pdf --backoff none").exits(3).says("a web page in place of a file");
    assert_eq!(sandbox.fate(&site.url("/members.pdf")), "dead login_required");
    assert_eq!(names(&saved(&sandbox, "files", &site)), ["about-pdf#.html"]);
}

#[test]
fn a_message_in_place_of_a_document_degrades_a_crawl_that_saves_all() {
    let paths = [
        "/page.pdf",
        "/labelled.pdf",
        "/json.pdf",
        "/later.pdf",
        "/members.pdf",
        "/text.pdf",
        "/empty.pdf",
        "/json.csv",
    ];
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/" => Reply::page("Home", paths),
        "/labelled.pdf" => Reply::ok("application/pdf", "<!doctype html>Oops"),
        "/text.pdf" => Reply::ok("text/plain", "Access denied"),
        "/empty.pdf" => Reply::ok("application/pdf", ""),
        "/json.pdf" | "/json.csv" => Reply::json(r#"{"error":"expired"}"#),
        "/later.pdf" => Reply::ok("text/plain", "generating").with_status(202),
        "/members.pdf" => Reply::redirect("/other"),
        _ => Reply::html("<h1>Oops</h1>"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("{} --files out --backoff none", site.url("/"))).exits(3).says("it has saved 0 files");
    assert_eq!(paths.map(|path| sandbox.fate(&site.url(path))), ["dead check_failed"; 8]);
}

#[test]
fn a_document_may_redirect_out_of_the_scope_and_a_page_may_not() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/docs/" => Reply::page("Home", ["a.pdf", "get?id=2", "away", "old.zip", "get-pdf"]),
        "/docs/a.pdf" | "/docs/get-pdf" => Reply::redirect("/store/1"),
        "/docs/get?id=2" => Reply::redirect("/store/b.pdf"),
        "/docs/away" | "/docs/old.zip" => Reply::redirect("/outside"),
        "/outside" => Reply::leaf("Outside"),
        _ => Reply::ok("application/pdf", "%PDF"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("{} --files-match 'pdf$' --warc warc", site.url("/docs/"))).exits(0);
    assert_eq!(names(&saved(&sandbox, "files", &site)), ["docs/a.pdf", "docs/get-pdf#.pdf", "store/b.pdf"]);
    assert_eq!(sandbox.titles(), ["", "", "Home"]);
    assert_eq!(sandbox.fate(&site.url("/docs/old.zip")), "skipped out_of_scope");
}

#[test]
fn a_file_is_saved_although_it_redirects_to_a_url_that_the_job_already_has() {
    let storage = Site::new(|_| Reply::ok("application/pdf", "%PDF far"));
    let far = storage.url("/blob");
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/" => Reply::page("Home", ["blob", "a.pdf", "c.pdf", "d.pdf"]),
        "/a.pdf" => Reply::redirect("/blob"),
        "/c.pdf" | "/d.pdf" => Reply::redirect(&far),
        _ => Reply::ok("application/pdf", "%PDF near"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("{} --files-match 'pdf$'", site.url("/"))).exits(0).says("3 files");
    let files = saved(&sandbox, "files", &site);
    assert_eq!(names(&files), ["a.pdf", "c.pdf", "d.pdf"]);
    assert_eq!(files.values().collect::<Vec<_>>(), ["%PDF near", "%PDF far", "%PDF far"]);
}

#[test]
fn a_file_is_saved_although_another_file_has_redirected_to_it() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/" => Reply::page("Home", ["latest.pdf", "archive"]),
        "/archive" => Reply::page("Archive", ["v2.pdf"]),
        "/latest.pdf" => Reply::redirect("/v2.pdf"),
        _ => Reply::ok("application/pdf", "%PDF"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("{} --files-match 'pdf$' --per-host 1", site.url("/"))).exits(0);
    assert_eq!(names(&saved(&sandbox, "files", &site)), ["latest.pdf", "v2.pdf"]);
    assert_eq!(sandbox.titles(), ["", "Archive", "Home"]);
    sandbox.run("holdfast db check").exits(0);
}

#[test]
fn a_redirected_file_keeps_its_name_when_it_is_retried_or_fetched_again() {
    let storage =
        Site::new(|hit| if hit.attempt == 1 { Reply::status(500) } else { Reply::ok("application/pdf", "%PDF") });
    let far = storage.url("/blob");
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/" => Reply::page("Home", ["a.pdf", "b.pdf"]),
        "/a.pdf" => Reply::redirect(&far),
        "/b.pdf" => Reply::redirect("/blob"),
        _ => Reply::ok("application/pdf", "%PDF"),
    });
    let sandbox = Sandbox::on_sqlite();
    let command = format!("{} --files-match 'pdf$' --backoff none", site.url("/"));
    sandbox.crawl(&command).exits(3);
    sandbox.run("holdfast retry 1").exits(0);
    sandbox.crawl(&command).exits(0);
    assert_eq!(names(&saved(&sandbox, "files", &site)), ["a.pdf", "b.pdf"]);

    std::fs::remove_dir_all(sandbox.path("files")).unwrap();
    sandbox.crawl(&command).exits(0);
    assert_eq!(names(&saved(&sandbox, "files", &site)), ["a.pdf", "b.pdf"]);

    for folder in ["moved", "moved-again"] {
        sandbox.crawl(format!("{command} --files {folder}")).exits(0);
        assert_eq!(names(&saved(&sandbox, folder, &site)), ["a.pdf", "b.pdf"]);
    }
}

#[test]
fn a_page_limit_holds_back_no_file() {
    let site = library("/none".into());
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("{} --files out --max-pages 1", site.url("/docs/"))).exits(0);
    assert_eq!(names(&saved(&sandbox, "out", &site)), ["docs/a.pdf", "docs/c.zip", "files/b.pdf"]);
}

#[test]
fn a_file_that_is_cut_off_or_killed_never_appears() {
    let whole = Gate::default();
    let gate = whole.clone();
    let site = Site::new(move |hit| match (hit.path.as_str(), hit.attempt) {
        ("/slow.bin", _) if !gate.is_open() => {
            Reply::ok("video/mp4", vec![7; 1 << 20]).endless(Duration::from_millis(20))
        }
        ("/cut.bin", 1) => Reply::raw("HTTP/1.1 200 OK\r\nContent-Type: video/mp4\r\nContent-Length: 5\r\n\r\nwho"),
        ("/closed.bin", 1) => Reply::raw("HTTP/1.0 200 OK\r\nContent-Type: video/mp4\r\n\r\nwho"),
        _ => Reply::raw("HTTP/1.0 200 OK\r\nContent-Type: video/mp4\r\n\r\nwhole"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(["/slow.bin", "/cut.bin", "/closed.bin"].map(|path| site.url(path)));
    let command = "urls.txt --files files --backoff 10ms";
    let crawl = sandbox.start_crawl(command);
    sandbox.wait_for_job(|job| job["records"] == 2);
    crawl.kill();
    assert_eq!(names(&saved(&sandbox, "files", &site)), ["closed.bin", "cut.bin"]);

    whole.open();
    sandbox.write("files/.left-by-a-kill.holdfast-draft", "wh");
    sandbox.crawl(command).exits(0);
    assert_eq!(saved(&sandbox, "files", &site).into_values().collect::<Vec<_>>(), ["whole"; 3]);
    assert_eq!(std::fs::read_dir(sandbox.path("files")).unwrap().count(), 1);
}

#[test]
fn a_folder_that_cannot_be_written_stops_the_job_and_costs_no_attempt() {
    let site = Site::new(|_| Reply::ok("application/pdf", "%PDF"));
    let sandbox = Sandbox::on_sqlite();
    let command = format!("{} --files out --backoff none", site.url("/a.pdf"));
    sandbox.write("out", "");
    sandbox.crawl(&command).exits(1).says("cannot write");
    assert_eq!(site.total(), 0);

    let in_the_way = format!("out/127.0.0.1+{}", site.port());
    sandbox.run(&format!("rm out; mkdir out; touch {in_the_way}")).exits(0);
    sandbox.crawl(&command).exits(1).says("a.pdf: not a directory");
    std::fs::remove_file(sandbox.path(&in_the_way)).unwrap();
    sandbox.crawl(&command).exits(0);
    assert_eq!(saved(&sandbox, "out", &site)["a.pdf"], "%PDF");
}

#[test]
fn a_file_over_the_limit_is_fetched_again_once_that_is_raised() {
    let site = Site::new(|_| Reply::ok("text/csv", gzip(&[b'a'; 5000])).header("Content-Encoding", "gzip"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/a.csv"), "files.max_body = '1KB'");
    sandbox.crawl("s.toml").exits(3).says("raise `max_body` in [files]");
    assert_eq!(std::fs::read_dir(sandbox.path("files")).unwrap().count(), 0);
    sandbox.source(&site.url("/a.csv"), "files.max_body = '5KB'");
    sandbox.crawl("s.toml").exits(0);
    assert_eq!(saved(&sandbox, "files", &site)["a.csv"].len(), 5000);
}

#[test]
fn articles_become_a_tree_of_markdown_files() {
    let site = Site::new(|hit| {
        let text = "<p>This is one of the many sentences that make up the running text of a long article.".repeat(8);
        let links = "<nav><a href=/guide/></a><a href=/guide/start></a><a href=/guide/start.html></a></nav>";
        Reply::html(format!("<title>A: {0}</title>{links}<article><h1>A: {0}</h1>{text}</article>", hit.path))
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("{} --extract article --files site", site.url("/"))).exits(0);
    let files = saved(&sandbox, "site", &site);
    assert_eq!(names(&files), ["guide/index.md", "guide/start.html.md", "guide/start.md", "index.md"]);
    let start = format!("---\nurl: \"{}\"\ntitle: \"A: /\"\n---\n\n# A: /\n\nThis is one", site.url("/"));
    assert!(files["index.md"].starts_with(&start), "{}", files["index.md"]);
}
