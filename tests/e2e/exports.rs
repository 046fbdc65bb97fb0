//! Output files and formats.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::Value;
use testkit::{Gate, Reply, Site};

use crate::sandbox::{Sandbox, items, json_lines, tree};
use crate::server::Server;

fn csv_rows(text: &str) -> Vec<Vec<String>> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(text.as_bytes())
        .deserialize()
        .map(Result::unwrap)
        .collect()
}

#[test]
fn a_crawl_that_was_stopped_ends_in_one_whole_file() {
    type Count = fn(&str) -> usize;
    let formats: [(&str, Count); 3] = [
        ("out.json", |text| serde_json::from_str::<Vec<Value>>(text).unwrap().len()),
        ("out.jsonl", |text| json_lines(text).len()),
        ("out.csv", |text| csv_rows(text).len() - 1),
    ];
    for (name, count) in formats {
        let site =
            Site::new(
                |hit| if hit.number() == Some(40) && hit.attempt == 1 { Reply::silence() } else { tree(hit, 100) },
            );
        let sandbox = Sandbox::on_sqlite();
        let command = format!("{} --per-host 1 -o {name}", site.url("/"));
        let crawl = sandbox.start_crawl(&command);
        site.wait_for("/page/40");
        crawl.kill();
        assert!(!sandbox.path(name).exists());
        sandbox.crawl(&command).exits(0).says("wrote 100 records");
        assert_eq!(count(&sandbox.read(name)), 100);
    }
}

#[test]
fn a_record_has_its_fields_in_order_and_then_its_provenance() {
    let site = Site::new(|_| Reply::ok("Text/HTML; charset=utf-8", "<title> A &amp;\n B </title>"));
    let sandbox = Sandbox::on_sqlite();
    let record = json_lines(&sandbox.crawl(format!("{} -o -", site.url("/"))).exits(0).stdout).remove(0);
    let url = site.url("/");
    let at = record["_fetched_at"].as_str().unwrap();
    let fields = format!(r#""url":"{url}","status":200,"title":"A & B","content_type":"text/html","length":27"#);
    assert_eq!(record.to_string(), format!(r#"{{{fields},"_url":"{url}","_rule":null,"_fetched_at":"{at}"}}"#));
    assert!(at.ends_with('Z'));
    assert!(at.parse::<jiff::Timestamp>().is_ok());
    sandbox.run("holdfast export --format csv").prints("url,status,title,content_type,length,_url,_rule,_fetched_at\n");
}

#[test]
fn text_from_pages_stays_text() {
    let titles = ["=1+1", "@SUM(A1)", "-2", "a,\"b\";=1", "\u{1b}[2J\u{9b}31m"];
    let site = Site::new(move |hit| {
        Reply::ok("text/html; charset=utf-8", format!("<title>{}</title>", titles[hit.number().unwrap()]))
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, titles.len()));
    sandbox.crawl("urls.txt -o out.csv").exits(0).says("changed 4 cells");
    let cells: Vec<_> = csv_rows(&sandbox.read("out.csv")).into_iter().skip(1).map(|mut row| row.remove(2)).collect();
    assert_eq!(cells, ["'=1+1", "'@SUM(A1)", "'-2", "a,\"b\";=1", r"\u{1b}[2J\u{9b}31m"]);

    let raw = sandbox.run("holdfast export --csv raw").exits(0);
    assert_eq!(csv_rows(&raw.stdout).into_iter().skip(1).map(|mut row| row.remove(2)).collect::<Vec<_>>(), titles);
    assert_eq!(raw.stderr, "");

    let json = sandbox.run("holdfast export").stdout;
    assert!(!json.contains(['\u{1b}', '\u{9b}']));
    assert_eq!(json_lines(&json).iter().map(|record| record["title"].clone()).collect::<Vec<_>>(), titles);
}

#[test]
fn partial_data_never_replaces_good_data_unasked() {
    let mended = Gate::default();
    let gate = mended.clone();
    let site =
        Site::new(
            move |hit| {
                if hit.number() == Some(0) && !gate.is_open() { Reply::status(403) } else { Reply::leaf("Item") }
            },
        );
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 3));
    sandbox.write("out.csv", "good");
    sandbox.crawl("urls.txt -o out.csv").exits(3).says("out.partial.csv");
    assert_eq!((sandbox.read("out.csv").as_str(), sandbox.read("out.partial.csv").lines().count()), ("good", 3));
    sandbox.crawl("urls.txt -o asked.csv --partial").exits(3);
    sandbox.run("holdfast export").exits(0).says("job 1 is degraded, not verified");

    mended.open();
    sandbox.crawl("urls.txt -o out.csv --again").exits(0);
    assert_eq!(sandbox.read("out.csv").lines().count(), 4);
    assert_eq!(sandbox.files_beside_the_store(), ["asked.csv", "out.csv", "urls.txt"]);
}

#[test]
fn the_output_is_checked_before_the_crawl() {
    let site = Site::new(|_| Reply::leaf("Item"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 1));
    for (output, code) in [
        ("missing/out.csv", 1),
        (".", 1),
        ("./urls.txt", 2),
        ("my.store --db my.store", 2),
        ("out.xls", 2),
        ("out.wacz", 2),
        ("out.json --csv raw", 2),
    ] {
        sandbox.crawl(format!("urls.txt -o {output}")).exits(code);
    }
    assert_eq!((sandbox.files(), site.hits().len()), (vec!["urls.txt".into()], 0));
}

#[test]
fn a_failed_export_leaves_the_old_file_and_a_good_one_keeps_its_link_and_mode() {
    let site = Site::new(|hit| tree(hit, 1000));
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/")).exits(0);
    sandbox.write("real.jsonl", "old");
    sandbox.write(".left-by-a-kill.holdfast-draft", "half");
    sandbox.write(".left-by-an-early-kill.holdfast-draft", "");
    std::fs::set_permissions(sandbox.path("real.jsonl"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("real.jsonl", sandbox.path("link.jsonl")).unwrap();
    for format in ["xlsx", "parquet"] {
        let failed = sandbox.run(&format!("holdfast export --format {format} -o /dev/full")).exits(1);
        assert!(failed.stderr.starts_with("error: cannot write /dev/full: No space left"), "{}", failed.stderr);
    }
    sandbox.run("ulimit -f 100; holdfast export -o link.jsonl").exits(1).says("cannot write link.jsonl");
    assert_eq!(sandbox.read("real.jsonl"), "old");

    sandbox.run("holdfast export -o link.jsonl").exits(0);
    assert_eq!(sandbox.read("real.jsonl").lines().count(), 1000);
    assert_eq!(sandbox.path("real.jsonl").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(sandbox.files_beside_the_store(), ["link.jsonl", "real.jsonl"]);
}

#[test]
fn a_closed_pipe_ends_a_listing_quietly() {
    let site = Site::new(|hit| tree(hit, 1000));
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/")).exits(0);
    for command in ["export", "urls --json"] {
        let run = sandbox.run(&format!("{{ (holdfast {command}); echo exit $? >&2; }} | head -n 1"));
        assert_eq!((run.stdout.lines().count(), run.stderr.as_str()), (1, "exit 0\n"));
    }
}

#[test]
fn the_dashboard_offers_each_format_and_its_csv_is_for_excel() {
    let site = Site::new(|_| Reply::ok("text/html; charset=utf-8", "<title>-é</title>"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/")).exits(0);
    let server = Server::new(&sandbox);
    let page = server.page("/jobs/1/records").body.replace("&amp;", "&");
    let links = page.split('"').filter(|part| part.starts_with("/api/jobs/1/export"));
    let files: Vec<_> = links.map(|link| server.get(link).is(200).body).collect();
    let starts = ["PK", "\u{feff}url,status", "url\tstatus", "PAR1", "{\"url\"", "[\n{"];
    assert_eq!(files.len(), starts.len());
    for (file, start) in files.iter().zip(starts) {
        assert!(file.starts_with(start), "{file}");
    }
    assert!(server.get("/api/jobs/1/export?format=csv&csv=raw").body.contains(",-é,"));
    server.get("/api/jobs/1/export?format=json&csv=raw").is(400);
    server.get("/api/jobs/1/export?format=wacz").is(400);
}
