//! The retry schedule, dead letters and the verdict.

use std::time::Duration;

use testkit::{ClosedPort, Gate, Reply, Site};

use super::new_sandbox;
use crate::sandbox::{items, sorted, text};

#[test]
fn each_failure_has_its_reason_and_only_transient_ones_are_retried() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/lost" => Reply::hang_up(),
        "/rubbish" => Reply::raw("SSH-2.0-OpenSSH\r\n"),
        "/slow" => Reply::silence(),
        _ => Reply::status(hit.number().unwrap().try_into().unwrap()),
    });
    let cases = [
        ("/400", "client_error", 1),
        ("/401", "forbidden", 1),
        ("/403", "forbidden", 1),
        ("/404", "not_found", 1),
        ("/410", "not_found", 1),
        ("/429", "rate_limited", 3),
        ("/500", "server_error", 3),
        ("/503", "server_error", 3),
        ("/lost", "connection_lost", 3),
        ("/rubbish", "connection_lost", 3),
        ("/slow", "timeout", 3),
    ];
    let sandbox = new_sandbox();
    sandbox.list(cases.iter().map(|(path, ..)| site.url(path)));
    sandbox.crawl("urls.txt --backoff 10ms,10ms --timeout 1s").exits(3).says("no page was read");
    for (path, reason, attempts) in cases {
        let request = sandbox.why(&site.url(path));
        assert_eq!((text(&request["status"]), text(&request["reason"])), ("dead".into(), reason.into()), "{path}");
        assert_eq!((site.count(path), request["attempts"].as_array().unwrap().len()), (attempts, attempts), "{path}");
    }
}

#[test]
fn retry_fetches_the_dead_letters_and_no_others() {
    let recovered = Gate::default();
    let gate = recovered.clone();
    let site = Site::new(move |hit| match hit.number() {
        Some(..20) if !gate.is_open() => Reply::status(503),
        _ => Reply::leaf("Item"),
    });
    let sandbox = new_sandbox();
    let command = "urls.txt --backoff 10ms,10ms";
    sandbox.list(items(&site, 50));
    sandbox.crawl(command).exits(3).says("20 requests dead as server_error").says("holdfast retry 1");
    let dead = sandbox.json("urls --status dead");
    assert_eq!(dead.len(), 20);
    for request in &dead {
        assert_eq!(request["last_error"], "HTTP 503", "{request}");
        assert_eq!(request["retry_count"], 2, "{request}");
        assert_eq!(request["max_retries"], 2, "{request}");
    }

    recovered.open();
    let before = site.paths().len();
    sandbox.crawl(command).exits(3).says("nothing was fetched");
    assert_eq!(sandbox.json("retry --reason timeout")[0]["requeued"], 0);
    assert_eq!(sandbox.json("retry --match '/1.$'")[0]["requeued"], 10);
    assert_eq!(sandbox.json("retry")[0]["requeued"], 10);
    sandbox.crawl(command).exits(0).says("30 of 50 done");
    assert_eq!(sorted(site.paths().drain(before..).map(|path| site.url(path))), sorted(items(&site, 20)));
}

#[test]
fn a_retry_keeps_its_time_through_a_kill() {
    let site = Site::new(|hit| if hit.attempt == 1 { Reply::status(500) } else { Reply::leaf("Home") });
    let sandbox = new_sandbox();
    let command = format!("{} --backoff 2s", site.url("/"));
    let crawl = sandbox.start_crawl(&command);
    sandbox.wait_for_job(|job| job["counts"]["failed"] == 1 && job["health"] == "waiting");
    crawl.kill();
    sandbox.crawl(&command).exits(0);
    let hits = site.hits();
    assert!(hits[2].at - hits[1].at >= Duration::from_millis(1600));
}

#[test]
fn a_retry_beyond_max_wait_leaves_the_job_unfinished() {
    let site = Site::new(|hit| if hit.attempt == 1 { Reply::status(500) } else { Reply::leaf("Home") });
    let sandbox = new_sandbox();
    let command = format!("{} --backoff 1h", site.url("/"));
    for _ in 0..2 {
        sandbox.crawl(&command).exits(4).says("the next attempt is due at");
    }
    assert_eq!((sandbox.fate(&site.url("/")).as_str(), site.count("/")), ("failed server_error", 1));
    sandbox.run("holdfast status --check").exits(0);
    sandbox.crawl(format!("{command} --retry-now")).exits(0);
}

#[test]
fn again_waits_out_the_schedule_and_then_starts_a_new_job() {
    let site = Site::new(|hit| if hit.attempt == 1 { Reply::status(500) } else { Reply::leaf("Home") });
    let sandbox = new_sandbox();
    let command = format!("{} --backoff 1s --max-wait 0 --again", site.url("/"));
    sandbox.crawl(&command).exits(0).says("starting job 1");
    sandbox.crawl(&command).exits(0).says("starting job 2");
    assert_eq!(site.count("/"), 3);
    sandbox.run("holdfast retry 1").exits(2).says("has a later job");
}

#[test]
fn a_start_url_that_cannot_be_reached_is_shown_as_what_it_is() {
    let closed = ClosedPort::default();
    let silent = Site::with_robots(|_| Reply::silence());
    for (url, reason) in
        [(closed.url("/"), "connect"), (silent.url("/"), "timeout"), ("http://shop.invalid/".into(), "dns")]
    {
        let sandbox = new_sandbox();
        let first =
            sandbox.crawl(format!("{url} --timeout 300ms --backoff 1h")).exits(4).says(&format!("{url}: {reason} ("));
        assert!(!first.stderr.contains("robots"), "{}", first.stderr);
        sandbox.crawl(format!("{url} --timeout 300ms --backoff 1h --retry-now")).exits(3);
        assert_eq!(sandbox.fate(&url), format!("dead {reason}"));
    }
}

#[test]
fn dead_requests_can_be_allowed_for_or_tolerated() {
    let site = Site::new(|hit| if hit.number() < Some(2) { Reply::status(404) } else { Reply::leaf("Item") });
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 100));
    let cases = [("", 3), ("--max-dead 1", 3), ("--max-dead 2", 0), ("--max-dead 1%", 3), ("--max-dead 2%", 0)];
    for (flags, code) in cases.into_iter().chain([("--tolerate timeout", 3), ("--tolerate not_found", 0)]) {
        sandbox.crawl(format!("urls.txt {flags}")).exits(code).says("as not_found");
    }
    assert_eq!(site.paths().len(), 100);
}

#[test]
fn a_few_broken_links_are_skipped_but_a_majority_degrades() {
    for (broken, code) in [(10, 0), (20, 3)] {
        let site = Site::new(move |hit| match hit.number() {
            None => Reply::page("Home", 0..30),
            Some(number) if number < broken => Reply::status(404),
            Some(_) => Reply::leaf("Item"),
        });
        let sandbox = new_sandbox();
        sandbox.crawl(site.url("/")).exits(code).says(&format!("skipped: {broken} as not_found"));
        assert_eq!(sandbox.job()["reasons"][0]["code"] == "links_missing", code == 3);
    }
}

#[test]
fn a_setting_that_is_changed_as_advised_revives_what_it_killed() {
    let site = Site::with_robots(|hit| match hit.path.as_str() {
        "/robots.txt" => Reply::ok("text/plain", "User-agent: *\nDisallow: /staff"),
        _ => Reply::html(vec![b' '; 5000]),
    });
    let sandbox = new_sandbox();
    sandbox.list([site.url("/big"), site.url("/staff")]);
    sandbox.crawl("urls.txt --max-body 1KiB").exits(3).says("too_large");
    sandbox.crawl("urls.txt").exits(3).says("1 record");
    sandbox.crawl("urls.txt --no-robots").exits(0).says("2 records");
    sandbox.crawl("urls.txt --no-robots --strip-param ref").exits(2).says("and with them the keys");
    sandbox.crawl("urls.txt --no-robots --strip-param ref --again").exits(0);
}
