//! The commands that read a store, and what every command prints.

use serde_json::{Value, json};
use testkit::{Reply, Site};

use super::new_sandbox;
use crate::sandbox::{Sandbox, items, json_lines};

/// A verified job named `docs`, and then a degraded one named `shop`.
fn two_jobs() -> (Site, Sandbox) {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/shop/" => Reply::page("Shop", ["broken", "gone"]),
        "/shop/broken" => Reply::status(503),
        "/shop/gone" => Reply::status(410),
        _ => Reply::leaf("Docs"),
    });
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --name docs", site.url("/docs/"))).exits(0);
    sandbox.crawl(format!("{} --name shop --backoff 10ms", site.url("/shop/"))).exits(3);
    (site, sandbox)
}

#[track_caller]
fn assert_has(actual: &Value, expected: &Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(key), Some(value), "{key} in {actual}");
    }
}

#[test]
fn a_job_has_one_shape_everywhere() {
    let (site, sandbox) = two_jobs();
    let job = sandbox.job();
    let counts = json!({"queued": 0, "processing": 0, "failed": 0, "succeeded": 1, "dead": 1, "skipped": 1});
    assert_has(
        &job,
        &json!({"id": 2, "source": "shop", "status": "degraded", "health": null, "records": 1, "retries": 1, "counts": counts}),
    );
    assert!(["started_at", "last_progress_at", "finished_at"].iter().all(|time| job[time].is_string()));
    assert_eq!(job["reasons"][0]["code"], "server_error");
    assert!(job["reasons"][0]["message"].is_string());

    let crawl = sandbox.crawl(format!("{} --name shop --backoff 10ms --json", site.url("/shop/"))).exits(3);
    let others = [&json_lines(&crawl.stdout)[0], &sandbox.json("jobs list")[0], &sandbox.json("status")[0]["jobs"][0]];
    assert_eq!(others, [&job; 3]);
}

#[test]
fn a_request_is_listed_and_explained() {
    let (site, sandbox) = two_jobs();
    let url = site.url("/shop/broken");
    let parent = site.url("/shop/");
    let expected = json!({
        "url": url, "status": "dead", "reason": "server_error", "last_error": "HTTP 503", "http_status": 503, "retry_count": 1,
        "max_retries": 1, "next_attempt_at": null, "depth": 1, "found_on": parent, "final_url": null,
    });
    for filter in ["--status dead", "--reason server_error", "--match 'brok.n'"] {
        let listed = sandbox.json(&format!("urls {filter}"));
        assert_eq!(listed.len(), 1);
        assert_has(&listed[0], &expected);
    }
    let why = sandbox
        .run(&format!("holdfast why {url}#top"))
        .exits(0)
        .prints(&format!("on {parent}"))
        .prints("dead as server_error");
    assert_eq!(why.stdout.matches("attempt ").count(), 2);
}

#[test]
fn a_job_is_named_by_id_or_source_and_found_by_filters() {
    let (_site, sandbox) = two_jobs();
    let ids = |command: &str| sandbox.json(command).iter().map(|job| job["id"].as_i64().unwrap()).collect::<Vec<_>>();
    for command in ["show 1", "show docs", "list --status verified", "list --source docs"] {
        assert_eq!(ids(&format!("jobs {command}")), [1]);
    }
    assert_eq!(
        [ids("jobs list"), ids("jobs list --limit 1"), ids("jobs list --since 2999-01-01")],
        [vec![2, 1], vec![2], vec![]]
    );
    sandbox.run("holdfast jobs show 9").exits(2).says("no job 9");
    sandbox.run("holdfast export blog").exits(2).says("no source named blog");
}

#[test]
fn check_fails_until_a_later_job_of_the_source_is_verified() {
    let (site, sandbox) = two_jobs();
    sandbox.run("holdfast status").exits(0).prints("job 2 needs attention: 1 request dead as server_error");
    sandbox.run("holdfast status --check").exits(3);
    sandbox.run("holdfast status docs --check").exits(0);
    sandbox.crawl(format!("{} --name shop --again --no-follow", site.url("/shop/"))).exits(0);
    sandbox.run("holdfast status --check").exits(0);
    sandbox.run("holdfast status 2 --check").exits(0);
}

#[test]
fn json_logs_are_json_and_end_with_the_crawl_status() {
    let (site, sandbox) = two_jobs();
    let run = sandbox.crawl(format!("{} --backoff none --log-format json", site.url("/shop/"))).exits(3);
    let last = json_lines(&run.stderr).pop().unwrap();
    let details = json!({"job": 3, "crawled": 1, "total": 3, "pending": 0, "failed": 1, "limit": {"max": 0, "hit": false}, "pendingPages": []});
    assert_has(
        &last,
        &json!({"logLevel": "info", "context": "crawlStatus", "message": "Crawl statistics", "details": details}),
    );
    assert_eq!(run.stdout, "");
}

#[test]
fn quiet_says_nothing_of_a_verified_job_and_repeated_failures_are_not_all_shown() {
    let site = Site::new(|hit| if hit.number() == Some(0) { Reply::leaf("Item") } else { Reply::status(403) });
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 50));
    assert_eq!(sandbox.crawl("urls.txt --tolerate forbidden -q").exits(0).stderr, "");
    for (flag, shown) in [("-q", 0), ("", 5), ("-v", 49)] {
        let run = sandbox.crawl(format!("urls.txt --again {flag}")).exits(3).says("49 requests dead as forbidden");
        assert_eq!(run.stderr.matches("giving up on it").count(), shown);
    }
}

#[test]
fn outside_text_cannot_steer_the_terminal() {
    let site = Site::new(|_| Reply::leaf("Item"));
    let sandbox = new_sandbox();
    sandbox.write("a\u{1b}[2J.txt", format!("{}\n\u{1b}[2Jrubbish\n", site.url("/")));
    for command in ["crawl a*.txt", "status", "jobs show", "jobs show --json"] {
        let run = sandbox.run(&format!("holdfast {command}"));
        let all = run.stdout + &run.stderr;
        assert!(all.contains("[2J"), "{all}");
        assert!(!all.contains('\u{1b}'), "{all}");
    }
}

#[test]
fn a_bad_flag_is_refused_with_its_remedy() {
    let sandbox = new_sandbox();
    let cases = [
        ("--delay 5", "with its unit"),
        ("--timeout 0", "more than zero"),
        ("--per-host 0", "from 1 to 10000"),
        ("--include '('", "unclosed group"),
        ("--tolerate notfound", "not_found"),
        ("--encoding klingon", "such as utf-8"),
        ("--header hunter2", "Name: value"),
        ("--proxy ftp://me:hunter2@proxy.invalid", "a proxy is written"),
        ("--ca-file /dev/null", "no certificate"),
        ("--name 7", "job's id"),
    ];
    for (flag, message) in cases {
        assert!(
            !sandbox.crawl(format!("http://shop.invalid/ {flag}")).exits(2).says(message).stderr.contains("hunter2")
        );
    }
    assert_eq!(sandbox.files(), [""; 0]);
}
