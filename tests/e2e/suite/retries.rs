//! The retry schedule and dead letters, as the store keeps them.

use std::time::Duration;

use testkit::{Gate, Reply, Site};

use super::new_sandbox;
use crate::sandbox::{items, sorted};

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
