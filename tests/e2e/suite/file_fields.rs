//! Fields of `type = "file"`, whose paths the store puts into records.

use serde_json::json;
use testkit::{Gate, Reply, Site};

use super::new_sandbox;
use crate::sandbox::text;
use crate::server::Server;

const RULE: &str = "[[page]]\nitems = 'li'\nfields = { title = 'a', doc = { select = 'a@href', type = 'file' } }";

#[test]
fn a_record_has_the_path_of_its_own_file_or_null() {
    let cdn = Site::new(|_| Reply::ok("application/pdf", "shared"));
    let shared = cdn.url("/report.pdf");
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/" => Reply::html(
            "<li><a href=a.pdf>1</a><li><a href=a.pdf#page=2>2</a><li><a href=get?id=1>3</a><li><a href=get?id=2>4</a>\
             <li><a href=moved>5</a><li><a href=moved?again>6</a><li><a href=gone.pdf>7</a>",
        ),
        "/gone.pdf" => Reply::status(404),
        path if path.starts_with("/moved") => Reply::redirect(&shared),
        path => Reply::ok("text/csv", path).header("Content-Disposition", "attachment; filename=\"../list.csv\""),
    });
    let sandbox = new_sandbox();
    sandbox.source(&site.url("/"), &format!("scope.max_pages = 1\narchive = {{}}\n{RULE}"));
    sandbox.crawl("s.toml").exits(3).says("gone.pdf").says("it has saved 5 files");
    let contents = || {
        let content = |path: &str| (!path.is_empty()).then(|| sandbox.read(path));
        json!(sandbox.records().iter().map(|record| content(&text(&record["doc"]))).collect::<Vec<_>>())
    };
    let expected = json!(["/a.pdf", "/a.pdf", "/get?id=1", "/get?id=2", "shared", "shared", null]);
    assert_eq!(contents(), expected);
    assert_eq!(sandbox.records()[0]["doc"], format!("files/127.0.0.1+{}/a.pdf", site.port()));
    assert_eq!(site.count("/a.pdf"), 1);

    std::fs::remove_file(sandbox.path(&text(&sandbox.records()[4]["doc"]))).unwrap();
    sandbox.crawl("s.toml").exits(3).says("no longer has 1 saved file").says("it has saved 5 files");
    assert_eq!(contents(), expected);
    sandbox.crawl("s.toml --files other").exits(3).says("it has saved 5 files");

    sandbox.crawl("s.toml --files other --again").exits(3);
    sandbox.run("holdfast reextract 1").exits(2).says("newer files that job 2 has saved");
    let elsewhere = sandbox.run(r#"mkdir sub; cd sub; holdfast export --db "${HOLDFAST_DB:-../holdfast.db}""#).exits(0);
    assert!(elsewhere.stdout.contains(r#""doc":"/"#), "{}", elsewhere.stdout);

    sandbox.run("holdfast reextract 1 --files again").exits(3);
    assert!(text(&sandbox.records()[4]["doc"]).starts_with("again/"));
    assert_eq!(contents(), expected);
}

#[test]
fn a_program_that_follows_records_gets_each_only_once_its_file_is_there() {
    let gate = Gate::default();
    let arrival = gate.clone();
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/" => Reply::html("<li><a href=gone.pdf>1</a><li><a href=slow.pdf>2</a>"),
        "/gone.pdf" => Reply::status(404),
        _ => Reply::ok("application/pdf", "%PDF").once(&arrival),
    });
    let sandbox = new_sandbox();
    sandbox.write("q.toml", RULE);
    sandbox.run("holdfast sources sync q.toml --apply").exits(0);
    let server = Server::new(&sandbox);
    server.post("/api/sources/q/urls", json!([{ "url": site.url("/") }])).is(200);
    let worker = sandbox.start("holdfast worker --until-idle");
    sandbox.wait_for_job(|job| job["counts"]["dead"] == 1);
    let first = server.get("/api/sources/q/records").is(200).json();
    assert_eq!(first["items"].as_array().unwrap().iter().map(|item| &item["doc"]).collect::<Vec<_>>(), [&json!(null)]);

    gate.open();
    worker.wait().exits(3);
    let rest = server.get(&format!("/api/sources/q/records?after={}", text(&first["next"]))).is(200).json();
    assert_eq!(sandbox.read(&text(&rest["items"][0]["doc"])), "%PDF");
}
