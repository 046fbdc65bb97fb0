//! What the store keeps of robots.txt.

use std::time::Duration;

use testkit::{Reply, Site};

use super::new_sandbox;
use crate::robots::rules;
use crate::sandbox::{assert_paced, items};

#[test]
fn nothing_is_fetched_until_it_has_been_read() {
    let site = Site::with_robots(|hit| match hit.path.as_str() {
        "/robots.txt" if hit.attempt <= 2 => Reply::status(503),
        "/robots.txt" => rules("User-agent: *\nDisallow: /staff/"),
        _ => Reply::page("Page", ["/staff/pay", "/about"]),
    });
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --backoff 50ms,50ms", site.url("/"))).exits(0).says("robots_unavailable");
    let paths: Vec<_> = site.hits().into_iter().map(|hit| hit.path).collect();
    assert_eq!(paths, ["/robots.txt", "/robots.txt", "/robots.txt", "/", "/about"]);
    assert_eq!(sandbox.why(&site.url("/"))["retry_count"], 0);
    assert_eq!(sandbox.fate(&site.url("/staff/pay")), "skipped robots_denied");
}

#[test]
fn a_crawl_delay_is_kept_through_a_kill_without_reading_it_again() {
    let site = Site::with_robots(|hit| match hit.path.as_str() {
        "/robots.txt" => rules("User-agent: *\nCrawl-delay: 0.4"),
        _ => Reply::leaf("Item"),
    });
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 6));
    let crawl = sandbox.start_crawl("urls.txt");
    sandbox.wait_for_job(|job| job["records"].as_u64() > Some(1));
    crawl.kill().says("asks for 400ms between requests");
    sandbox.crawl("urls.txt").exits(0);
    assert_paced(&site.hits(), Duration::from_millis(400));
    assert_eq!(site.count("/robots.txt"), 1);
}

#[test]
fn a_long_crawl_delay_is_waited_out_without_holding_the_host() {
    let site = Site::with_robots(|_| rules("User-agent: *\nCrawl-delay: 3600"));
    let sandbox = new_sandbox();
    let _crawl = sandbox.start_crawl(site.url("/"));
    sandbox.wait_for_job(|job| job["health"] == "waiting" && job["next_attempt_at"].is_string());
}
