//! That the store and the archive agree, whatever befalls either.

use std::collections::HashSet;
use std::io::Write;

use testkit::{Gate, Reply, Site, eventually};

use super::new_sandbox;
use crate::archives::gzip;
use crate::sandbox::{items, text, tree, tree_titles};
use crate::warc;

#[test]
fn pages_redirects_errors_and_requisites_are_archived_once() {
    let elsewhere = Site::new(|_| Reply::ok("text/javascript", "1"));
    let script = elsewhere.url("/lib.js");
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/docs/" | "/docs/new" => Reply::html(format!(
            "<link rel=stylesheet href=/s/main.css><script src={script}></script><img src=/gone.png>\
             <a href=old>Old</a><a href=lost>Lost</a><a href=/outside>Out</a><img src=/ads/x.png>\
             <a href=/files/Guide.PDF#page=2></a><a href=/ads/x.pdf></a><a href={script}.pdf></a>"
        )),
        "/docs/old" => Reply::status(301).header("Location", "new"),
        "/s/main.css" => Reply::ok("text/css", gzip(b"@import 'more.css'; p { background: url(../i.png) }"))
            .header("Content-Encoding", "gzip"),
        "/s/more.css" => {
            Reply::ok("text/css", " ".repeat(100_000) + "@import 'main.css'; @font-face { src: url(f.woff) }")
        }
        "/i.png" | "/s/f.woff" | "/files/Guide.PDF" => Reply::ok("application/octet-stream", "bytes"),
        _ => Reply::html("Not here").with_status(404),
    });
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --warc warc --exclude /ads/", site.url("/docs/"))).exits(0).says("its archive is in");

    let expected = [
        "/docs/ 200",
        "/docs/lost 404",
        "/docs/new 200",
        "/docs/old 301",
        "/files/Guide.PDF 200",
        "/gone.png 404",
        "/i.png 200",
        "/lib.js 200",
        "/s/f.woff 200",
        "/s/main.css 200",
        "/s/more.css 200",
    ];
    assert_eq!(warc::responses(&sandbox.path("warc")), expected);
    assert_eq!(sandbox.records().len(), 2, "a requisite is no page");
    let requests = warc::all(&sandbox.path("warc"), "request");
    let responses = warc::all(&sandbox.path("warc"), "response");
    assert!(
        responses
            .iter()
            .map(|one| one.field("WARC-Concurrent-To"))
            .eq(requests.iter().map(|one| one.field("WARC-Record-ID")))
    );
    assert!(requests[0].text().starts_with("GET /docs/ HTTP/1.1\r\n"));
    assert!(responses.iter().any(|one| one.payload().starts_with(b"\x1f\x8b")), "a body is kept as it was sent");
    sandbox.run(&format!("holdfast why {}", site.url("/i.png"))).prints("as a requisite of");
}

#[test]
fn a_page_limit_counts_no_requisite_and_holds_none_back() {
    let site = Site::new(|hit| match hit.number().unwrap_or(0) {
        _ if hit.path.starts_with("/gone/") => Reply::status(404),
        _ if hit.path.starts_with("/denied/") => Reply::status(403),
        _ if hit.path.starts_with("/img/") => Reply::ok("image/png", "x"),
        page => {
            let gone: Vec<_> = (0..30).map(|number| format!("<img src=/gone/{number}>")).collect();
            Reply::html(format!(
                "<a href=/page/{}></a><img src=/img/{page}><img src=/denied/{page}>{}",
                page + 1,
                gone.concat()
            ))
        }
    });
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --warc warc --max-pages 3 --tolerate forbidden", site.url("/"))).exits(0);
    assert_eq!((sandbox.records().len(), site.count("/img/2"), site.count("/page/3")), (3, 1, 0));
    sandbox.run("holdfast db check").exits(0);
}

#[test]
fn kills_leave_whole_files_with_every_finished_page() {
    let sandbox = new_sandbox();
    let pages = 100 + sandbox.scaled(700);
    let site = Site::new(move |hit| tree(hit, pages).after(2));
    let mut rng = fastrand::Rng::with_seed(7);
    sandbox.write(
        "s.toml",
        format!("start = '{}'\nscope.follow = true\nfetch.per_host = 8\narchive.rotate = '40KiB'", site.url("/")),
    );
    let folder = sandbox.path("warc");
    for kill in 0..sandbox.scaled(20) {
        let before = site.hits().len();
        let crawl = sandbox.start_crawl("s.toml");
        site.wait_for_hits(before + rng.usize(1..40));
        assert_eq!(crawl.kill().code, None);
        // A kill seldom lands inside one write, but a power cut may.
        if let Some(last) = warc::files(&folder).pop().filter(|_| kill % 2 == 0) {
            std::fs::File::options().append(true).open(last).unwrap().write_all(&gzip(b"WARC/1.1\r\n")[..15]).unwrap();
        }
    }
    sandbox.crawl("s.toml").exits(0);
    assert_eq!(sandbox.titles(), tree_titles(pages));

    let responses = warc::all(&folder, "response");
    let is_whole = |one: &&warc::Record| one.text().contains(&format!("content-length: {}\r\n", one.payload().len()));
    let archived: HashSet<_> = responses.iter().filter(is_whole).map(|one| one.field("WARC-Target-URI")).collect();
    assert!(sandbox.json("urls --status succeeded").iter().all(|request| archived.contains(&*text(&request["url"]))));
    assert!(warc::files(&folder).iter().all(|file| file.metadata().unwrap().len() < 45 << 10));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2 * warc::files(&folder).len());
}

#[test]
fn a_missing_or_replaced_folder_is_an_error_and_a_moved_one_is_not() {
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |hit| if hit.path == "/page/9" { tree(hit, 10).once(&held) } else { tree(hit, 10) });
    let sandbox = new_sandbox();
    let command = format!("{} --warc warc", site.url("/"));
    let crawl = sandbox.start_crawl(&command);
    sandbox.wait_for_job(|job| job["records"] == 9);
    crawl.kill();
    gate.open();

    std::fs::rename(sandbox.path("warc"), sandbox.path("moved")).unwrap();
    sandbox.crawl(&command).exits(1).says("is missing; put the folder back");
    sandbox.crawl(format!("{} --warc other", site.url("/"))).exits(1).says("is missing");
    sandbox.run("holdfast worker --until-idle").exits(4).says("leaving job 1 to other workers");
    assert!(!sandbox.path("warc").exists());
    assert!(!sandbox.path("other").exists());

    let file = warc::files(&sandbox.path("moved")).remove(0);
    std::fs::create_dir(sandbox.path("warc")).unwrap();
    for (size, complaint) in [(10, "is shorter"), (100_000, "is not the one")] {
        std::fs::write(sandbox.path("warc").join(file.file_name().unwrap()), vec![0; size]).unwrap();
        sandbox.crawl(&command).exits(1).says(complaint);
    }
    assert_eq!(site.count("/page/9"), 1);
    sandbox.crawl(format!("{} --warc moved", site.url("/"))).exits(0);
    assert_eq!(warc::responses(&sandbox.path("moved")).len(), 10);
}

#[test]
fn a_frozen_workers_file_is_left_alone_until_it_thaws() {
    let site = Site::new(|hit| {
        if hit.path == "/item/5" && hit.attempt == 1 { Reply::leaf("Late").after(300) } else { Reply::leaf("Item") }
    });
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 40));
    sandbox.crawl("urls.txt --warc warc --per-host 1 --detach").exits(0);
    let frozen = sandbox.start("holdfast worker --lease 1s --until-idle");
    site.wait_for("/item/5");
    sandbox.freeze(&frozen);
    let first = warc::files(&sandbox.path("warc")).remove(0);
    let before = std::fs::read(&first).unwrap();

    sandbox.run("holdfast worker --until-idle").exits(0);
    assert_eq!(std::fs::read(&first).unwrap(), before);
    frozen.signal("CONT");
    frozen.wait().exits(0);
    assert_eq!(warc::responses(&sandbox.path("warc")).into_iter().collect::<HashSet<_>>().len(), 40);
}

#[test]
fn an_archive_that_is_added_later_gets_the_earlier_pages_and_is_then_kept() {
    let site = Site::new(|hit| tree(hit, 10));
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --max-pages 4", site.url("/"))).exits(0);
    sandbox.crawl(format!("{} --max-pages 6 --warc warc", site.url("/"))).exits(0).says("archive was unset");
    assert_eq!(warc::responses(&sandbox.path("warc")).len(), 6);
    sandbox.crawl(site.url("/")).exits(0);
    assert_eq!(warc::responses(&sandbox.path("warc")).len(), 10);
}

#[test]
fn each_cycle_of_a_monitor_is_archived_whole() {
    let site = Site::new(|hit| match hit.header("if-none-match") {
        _ if hit.path == "/broken.png" => Reply::status(500),
        "" => Reply::html("<img src=/broken.png>A photo").header("ETag", "\"1\""),
        _ => Reply::status(304),
    });
    let sandbox = new_sandbox();
    sandbox.source(&site.url("/"), "[watch]\n[archive]");
    for _ in 0..2 {
        sandbox.run("holdfast watch s.toml --once").exits(0);
    }
    eventually("both are indexed", || (std::fs::read_dir(sandbox.path("warc")).unwrap().count() == 4).then_some(()));
    assert_eq!(warc::responses(&sandbox.path("warc")), ["/ 200", "/ 200", "/broken.png 500", "/broken.png 500"]);
}
