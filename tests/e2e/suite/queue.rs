//! A registered source as a crawl queue for other programs.

use serde_json::{Value, json};
use testkit::{Gate, Reply, Site, eventually};

use super::new_sandbox;
use crate::sandbox::{Sandbox, listing, listing_rule, sorted, text};
use crate::server::Server;

fn with_queue(source: &str) -> (Sandbox, Server) {
    let sandbox = new_sandbox();
    sandbox.write("q.toml", format!("retry.backoff = []\n{source}"));
    sandbox.run("holdfast sources sync q.toml --apply").exits(0);
    let server = Server::new(&sandbox);
    (sandbox, server)
}

fn submit(server: &Server, entries: impl IntoIterator<Item = Value>) -> Value {
    server.post("/api/sources/q/urls", Value::from_iter(entries)).is(200).json()
}

fn follow(server: &Server, cursor: &mut String) -> Vec<Value> {
    let page = server.get(&format!("/api/sources/q/records?limit=7&after={cursor}")).is(200).json();
    *cursor = text(&page["next"]);
    page["items"].as_array().unwrap().clone()
}

#[test]
fn posting_is_idempotent_and_records_come_back_with_their_data() {
    let site =
        Site::new(|hit| if hit.path == "/shy" && hit.attempt == 1 { Reply::status(403) } else { Reply::leaf("Page") });
    let (sandbox, server) = with_queue("");
    let mut cursor = String::new();
    let entry = |path: &str, data: Value| json!({ "url": site.url(path), "data": data });
    assert!(follow(&server, &mut cursor).is_empty());
    let first =
        [entry("/a", json!({ "sku": 1, "title": "Mine" })), entry("/a", json!("two")), entry("/shy", Value::Null)];
    assert_eq!(submit(&server, first.clone()), json!({ "job": 1, "added": 3, "known": 0, "rejected": [] }));
    assert_eq!(submit(&server, [entry("/a#top", json!({ "title": "Mine", "sku": 1 }))])["added"], 0);
    sandbox.run("holdfast worker --until-idle").exits(3);
    let data = follow(&server, &mut cursor)
        .into_iter()
        .map(|record| format!("{} {} {}", record["sku"], record["input_title"], record["data"]));
    assert_eq!(sorted(data), ["1 \"Mine\" null", "null null \"two\""]);
    sandbox.run("holdfast export --format csv").prints("input_title");

    assert_eq!(submit(&server, first[..2].to_vec()), json!({ "job": 1, "added": 0, "known": 2, "rejected": [] }));
    assert_eq!(
        submit(&server, first),
        json!({ "job": 2, "added": 1, "known": 2, "rejected": [] }),
        "what has failed is tried again"
    );
    sandbox.run("holdfast worker --until-idle").exits(0);
    assert_eq!((follow(&server, &mut cursor).len(), follow(&server, &mut cursor).len()), (1, 0));
}

#[test]
fn what_is_out_of_scope_is_refused_and_an_unchosen_host_gets_no_header() {
    let site = Site::new(|_| Reply::leaf("Page"));
    let other = Site::new(|_| Reply::leaf("Page"));
    let (sandbox, server) =
        with_queue(&format!("start = '{}'\nscope.exclude = '/staff'\nfetch.headers.X-Key = 'secret'", site.url("/")));
    let answer = submit(
        &server,
        [site.url("/a"), site.url("/staff"), other.url("/"), "file:///etc/passwd".into()]
            .map(|url| json!({ "url": url })),
    );
    assert_eq!((&answer["added"], answer["rejected"].as_array().unwrap().len()), (&json!(1), 3));
    server.post("/api/sources/q/urls", json!([{ "url": other.url("/") }])).is(422).has("not on a start URL's host");
    server
        .post("/api/sources/q/urls", json!([{ "url": site.url("/"), "command": ["sh"] }]))
        .is(400)
        .has("unknown member");
    server.post("/api/sources/new/urls", "[]").is(404).has("sources sync");
    sandbox.run("holdfast worker --until-idle").exits(0);
    assert_eq!((site.paths(), site.hits()[1].header("x-key"), other.hits().len()), (vec!["/a".into()], "secret", 0));

    let (sandbox, server) = with_queue("fetch.headers.X-Key = 'secret'");
    submit(&server, [json!({ "url": other.url("/") })]);
    sandbox.run("holdfast worker --until-idle").exits(0);
    assert_eq!(other.hits()[1].header("x-key"), "");
}

#[test]
fn a_reader_that_follows_the_cursor_misses_nothing_from_three_workers() {
    let sites: Vec<_> =
        (0..6).map(|_| Site::new(|hit| Reply::leaf("Page").after(hit.number().unwrap() as u64 % 13))).collect();
    let (sandbox, server) = with_queue("");
    let mut cursor = String::new();
    let mut seen = Vec::new();
    let _workers: Vec<_> = (0..3).map(|_| sandbox.start("holdfast worker")).collect();
    let mut read = || {
        seen.extend(follow(&server, &mut cursor).iter().map(|record| record["n"].as_u64().unwrap()));
        seen.len()
    };
    for batch in 0..12 {
        submit(
            &server,
            (batch * 30..batch * 30 + 30)
                .map(|n| json!({ "url": sites[n % 6].url(format_args!("/{n}")), "data": { "n": n } })),
        );
        // The reader catches up now and then, so that one job ends and another starts.
        eventually("the reader has caught up", || (read() == batch * 30 + 30 || batch % 3 != 2).then_some(()));
    }
    assert_eq!(sorted(seen), (0..360).collect::<Vec<_>>());
    assert!(sandbox.job()["id"].as_u64() > Some(3));
}

#[test]
fn a_record_that_waits_for_its_detail_comes_after_those_that_overtook_it() {
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/list" => listing(0..3, ""),
        "/item/0" => Reply::html("<p>About").once(&held),
        _ => Reply::html("<p>About"),
    });
    let rules = listing_rule("detail = { url = 'url', page = 'item' }") + "[[page]]\nname = 'item'\nfields.about = 'p'";
    let (sandbox, server) = with_queue(&rules);
    let mut cursor = String::new();
    submit(&server, [json!({ "url": site.url("/list") })]);
    let worker = sandbox.start("holdfast worker --until-idle");
    sandbox.wait_for_job(|job| job["records"] == 2);
    assert_eq!(follow(&server, &mut cursor).len(), 2);
    gate.open();
    worker.wait().exits(0);
    assert_eq!(
        follow(&server, &mut cursor).iter().map(|record| text(&record["title"])).collect::<Vec<_>>(),
        ["Item 0"]
    );
}

#[test]
fn a_reader_is_told_when_pruning_has_taken_what_it_had_not_read() {
    let site = Site::new(|_| Reply::leaf("Page"));
    let (sandbox, server) = with_queue("");
    let mut cursors = Vec::new();
    let mut cursor = String::new();
    for number in 0..3 {
        submit(&server, [json!({ "url": site.url(format_args!("/{number}")) })]);
        sandbox.run("holdfast worker --until-idle").exits(0);
        follow(&server, &mut cursor);
        cursors.push(cursor.clone());
    }
    sandbox.run("holdfast db prune --keep 1 --apply").exits(0);
    server.get(&format!("/api/sources/q/records?after={}", cursors[0])).is(410).has("pruned");
    assert_eq!(follow(&server, &mut cursors[1]).len(), 1);
}

#[test]
fn a_cursor_that_cannot_be_followed_is_refused_and_posts_apply_keep() {
    let site = Site::new(|_| Reply::leaf("Page"));
    let (sandbox, server) = with_queue("schedule.keep = 1");
    let mut first = String::new();
    follow(&server, &mut first);
    for number in 0..3 {
        submit(&server, [json!({ "url": site.url(format_args!("/{number}")) })]);
        sandbox.run("holdfast worker --until-idle").exits(0);
    }
    server.get(&format!("/api/sources/q/records?after={first}")).is(410).has("pruned");
    server.get("/api/sources/q/records?after=9-1").is(410).has("another source or store");
    server.get("/api/sources/q/records?cursor=3-1").is(400).has("unknown parameter");
    assert_eq!(follow(&server, &mut String::new()).len(), 2);
}

#[test]
fn a_dead_url_is_tried_again_when_posted_and_its_alert_outlasts_later_posts() {
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/slow" => Reply::leaf("Slow").once(&held),
        "/shy" if hit.attempt == 1 => Reply::status(403),
        "/gone" => Reply::status(404),
        _ => Reply::leaf("Page"),
    });
    let (sandbox, server) = with_queue("");
    let entry = |path| json!({ "url": site.url(path) });
    submit(&server, ["/slow", "/shy", "/gone"].map(entry));
    let worker = sandbox.start("holdfast worker --until-idle");
    sandbox.wait_for_job(|job| job["counts"]["dead"] == 2);
    assert_eq!(submit(&server, ["/shy", "/slow"].map(entry))["added"], 1);
    gate.open();
    worker.wait().exits(3);
    assert_eq!(sandbox.job()["records"], 2);

    submit(&server, [entry("/other")]);
    sandbox.run("holdfast worker --until-idle").exits(0);
    sandbox.run("holdfast status --check").exits(3).prints("job 1 needs attention");
    server.post("/api/jobs/1/retry", "").is(409).has("post its dead URLs again");
    sandbox.run("holdfast jobs ack 1").exits(0);
    sandbox.run("holdfast status --check").exits(0);
}

#[test]
fn a_post_that_could_lose_something_is_refused() {
    let (_sandbox, server) = with_queue("");
    let post = |data: &str| {
        server.post("/api/sources/q/urls", format!(r#"[{{"url": "http://127.0.0.1:9/", "data": {data}}}]"#))
    };
    post(r#"{"title": 1, "input_title": 2}"#).is(422).has("both be named `input_title`");
    post(r#"{"id": [1.23456789012345678901234567890e29]}"#).is(422).has("send that as text");
    let (_sandbox, server) = with_queue("scope.max_pages = 5");
    server.post("/api/sources/q/urls", json!([{ "url": "http://127.0.0.1:9/" }])).is(409).has("max_pages");
}
