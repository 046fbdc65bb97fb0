//! The API and the pages, on either store.

use serde_json::{Value, json};
use testkit::{Reply, Site, eventually};

use super::new_sandbox;
use crate::board::{Board, offer, page};
use crate::sandbox::{text, tree};
use crate::server::Server;

#[test]
fn its_lists_are_those_of_the_command_line_and_every_page_renders() {
    let site = Site::new(|hit| match hit.number().unwrap_or(0) {
        5 | 6 => Reply::status(404),
        7..=10 => Reply::html("<b>Keep out</b>").with_status(403),
        _ => tree(hit, 14),
    });
    let sandbox = new_sandbox();
    for name in 0..5 {
        sandbox.crawl(format!("{} --name s{name}", site.url("/"))).exits(3);
    }
    let server = Server::new(&sandbox);

    assert_eq!(server.list("/api/jobs?"), sandbox.json("jobs list"));
    assert_eq!(server.list("/api/jobs?source=s1&"), [server.get("/api/jobs/2").json()]);
    assert_eq!(server.list("/api/jobs/5/urls?"), sandbox.json("urls"));
    assert_eq!(server.list("/api/jobs/5/urls?status=dead&"), sandbox.json("urls --status dead"));
    assert_eq!(
        server.list("/api/jobs/5/urls?reason=not_found&match=6$&"),
        sandbox.json("urls --reason not_found --match '6$'")
    );
    assert_eq!(server.list("/api/jobs/5/records?"), sandbox.records());
    assert_eq!(server.list("/api/jobs/5/records?q=PAGE+1&").len(), 4);
    assert_eq!(server.list("/api/jobs/5/records?q=content_type&").len(), 0);
    assert_eq!(server.get("/api/jobs/5/report").json(), sandbox.json("report")[0]);
    assert_eq!(server.get("/api/status").json()["alerts"], sandbox.json("status")[0]["alerts"]);
    let dead = sandbox.why(&site.url("/page/7"));
    assert_eq!(server.get(&format!("/api/jobs/5/urls/{}", dead["id"])).json(), dead);
    server.get(&format!("/api/jobs/4/urls/{}", dead["id"])).is(404);
    let file = server.get("/api/jobs/5/export?format=csv").is(200);
    assert_eq!(
        (file.header("content-disposition"), &file.body),
        ("attachment; filename=\"job-5.partial.csv\"", &sandbox.run("holdfast export --format csv").stdout)
    );

    server.page("/").is(200).has("5 things need attention");
    server.page("/jobs?limit=2").is(200).has("Next page");
    server.page("/jobs/5").is(200).has("4 requests dead as forbidden").has("Throughput, up to");
    server.page("/jobs/5/urls?status=skipped").is(200).has("not_found: HTTP 404");
    server.page(&format!("/jobs/5/urls/{}", dead["id"])).is(200).has("&lt;b&gt;Keep out");
    server.page("/jobs/5/records?q=page+13").is(200).has("<mark>Page 13</mark>");
    server.page("/jobs/5/report").is(200).has("is blocking the crawl");
    server.page("/outbox").is(200).has("no messages yet");
    assert_eq!(server.list("/api/jobs?q=S&"), sandbox.json("jobs list"));
    let found = server.page(&format!("/jobs/5/find?url={}", site.url("/page/7"))).is(303);
    assert_eq!(found.header("location"), format!("/jobs/5/urls/{}", dead["id"]));
    assert_eq!(server.page("/jobs/5/find?url=page%E2%80%A6").header("location"), "/jobs/5/urls?q=page");
}

#[test]
fn each_action_does_what_its_command_does() {
    let site = Site::new(|hit| match (hit.number().unwrap_or(0), hit.attempt) {
        (1, 1) => Reply::silence(),
        (2, 1) => Reply::status(403),
        (3, 1) => Reply::status(400),
        _ => tree(hit, 4),
    });
    let sandbox = new_sandbox();
    let command = site.url("/");
    let crawl = sandbox.start_crawl(&command);
    sandbox.wait_for_job(|job| job["counts"]["dead"] == 2 && job["in_flight"].to_string().contains("/page/1"));
    let server = Server::new(&sandbox);
    let act = |action: &str| server.post(&format!("/api/jobs/1/{action}"), "");
    server.page("/jobs/1").is(200).has("page&#x2f;1").has("worker 1");
    act("recover").is(409).has("neither stalled nor orphaned");
    crawl.kill();
    eventually("its death is seen", || server.page("/").body.contains("Recover").then_some(()));

    let statuses = ["recover", "pause", "resume"].map(|action| text(&act(action).is(200).json()["status"]));
    assert_eq!(statuses, ["retryable", "paused", "retryable"]);
    assert_eq!(server.post("/api/jobs/1/retry", json!({ "reason": "forbidden" })).json()["requeued"], 1);
    sandbox.crawl(&command).exits(3);
    act("cancel").is(409).has("has already ended");
    assert_eq!(act("ack").json()["needs_attention"], false);
    assert_eq!(act("retry").json()["requeued"], 1);
    assert_eq!(act("cancel").json()["status"], "cancelled");
    act("retry").is(409).has("is cancelled");
}

#[test]
fn run_now_starts_a_registered_source_once_with_or_without_a_schedule() {
    let site = Site::new(|_| Reply::leaf("Home"));
    let sandbox = new_sandbox();
    for (name, rest) in [("crawl", ""), ("monitor", "[watch]"), ("yearly", "[watch]\n[schedule]\nevery = '365d'")] {
        sandbox.write(&format!("{name}.toml"), format!("start = '{}'\n{rest}", site.url(format_args!("/{name}"))));
    }
    sandbox.run("holdfast sources sync . --apply").exits(0);
    sandbox.run("holdfast worker --until-idle").exits(0);
    let server = Server::new(&sandbox);
    assert_eq!(server.list("/api/sources?"), sandbox.json("sources list"));
    server.post("/api/sources/other/run", "").is(404);
    for name in ["crawl", "monitor", "yearly", "crawl"] {
        server.post(&format!("/api/sources/{name}/run"), "").is(202);
    }
    for _ in 0..2 {
        sandbox.run("holdfast worker --until-idle").exits(0);
    }
    assert_eq!(["/crawl", "/monitor", "/yearly"].map(|path| site.count(path)), [1, 1, 2]);
    assert!(!server.page("/").is(200).has("Start a worker to run it").body.contains("Run now"));
    let _worker = sandbox.start("holdfast worker");
    eventually("a worker would run them", || (server.page("/").body.matches("Run now").count() == 3).then_some(()));
}

#[test]
fn a_monitors_page_shows_its_changes_and_run_now_wakes_its_watch() {
    let board = Board::with_mail(
        new_sandbox(),
        "schedule.every = '1h'",
        testkit::MailServer::new(|_, _| testkit::Treatment::Accept),
    );
    let _watch = board.sandbox.start("holdfast watch s.toml");
    board.sandbox.wait_for_job(|job| job["status"] == "verified");
    board.serve(|_| page(&[offer(0, 25), offer(1, 30), offer(2, 30), offer(9, 30)].concat()));
    let server = Server::new(&board.sandbox);
    server.page("/monitors/s").has("Run now");
    server.post("/api/sources/s/run", "").is(202);
    eventually("the news is sent", || (board.outbox() == ["sent"]).then_some(()));

    server
        .page("/monitors/s")
        .is(200)
        .has("<del>30</del> → <ins>25</ins>")
        .has("Item 9")
        .has("1 new, 1 changed")
        .has("me@example.org");
    assert_eq!(server.list("/api/outbox?"), board.sandbox.json("outbox list"));
    assert_eq!(["s", "other"].map(|name| server.list(&format!("/api/outbox?source={name}&")).len()), [1, 0]);
    server.get("/api/outbox/2").is(404);
    server.post("/api/outbox/1/retry", Value::Null).is(404);
    board.sandbox.execute("UPDATE messages SET status = 'failed', sent_at = NULL");
    server.page("/outbox").is(200).has("Retry");
    server.post("/api/outbox/1/retry", "").is(200);
    eventually("it is sent again", || (board.server.mails().len() == 2).then_some(()));
}
