//! The waits, outages and leases that the store keeps for hosts.

use std::time::Duration;

use testkit::{ClosedPort, Gate, Reply, Site};

use super::new_sandbox;
use crate::sandbox::{assert_paced, items};

#[test]
fn the_delay_holds_for_redirects_and_through_a_kill() {
    let site = Site::new(|hit| match hit.path.strip_prefix("/item") {
        Some(rest) => Reply::redirect(format!("/moved{rest}")),
        None => Reply::leaf("Item"),
    });
    let sandbox = new_sandbox();
    let command = "urls.txt --delay 400ms";
    sandbox.list(items(&site, 4));
    let crawl = sandbox.start_crawl(command);
    site.wait_for_hits(4);
    crawl.kill();
    sandbox.crawl(command).exits(0);
    assert_paced(&site.hits(), Duration::from_millis(400));
}

#[test]
fn a_mistaken_delay_is_not_waited_out_once_it_is_corrected() {
    let site = Site::new(|_| Reply::leaf("Home"));
    let sandbox = new_sandbox();
    let crawl = sandbox.start_crawl(format!("{} --delay 1h", site.url("/")));
    sandbox.wait_for_job(|job| job["health"] == "waiting" && !job["next_attempt_at"].is_null());
    crawl.kill();
    sandbox.crawl(format!("{} --delay 10ms", site.url("/"))).exits(0).says("delay was 1h, is now 10ms");
}

#[test]
fn retry_after_holds_one_host_through_a_kill_while_another_goes_on() {
    let limited = Site::new(|hit| match (hit.number(), hit.attempt) {
        (Some(2), 1) => Reply::status(429).header("Retry-After", 4),
        _ => Reply::leaf("Limited"),
    });
    let fine = Site::new(|_| Reply::leaf("Fine").after(20));
    let sandbox = new_sandbox();
    let command = "urls.txt --per-host 1 --backoff 100ms";
    sandbox.list(items(&limited, 8).chain(items(&fine, 40)));
    let crawl = sandbox.start_crawl(command);
    sandbox.wait_for_job(|job| job["retries"] == 1);
    crawl.kill();
    sandbox.crawl(command).exits(0);

    let hits = limited.hits();
    let refusal = hits[3].at;
    let next = hits[4].at;
    assert_eq!(hits[3].path, "/item/2", "{hits:?}");
    assert!(next - refusal >= Duration::from_secs(4), "{hits:?}");
    assert!(fine.hits().iter().any(|hit| hit.at > refusal && hit.at < next));
    assert_eq!(sandbox.records().len(), 48);
}

#[test]
fn the_urls_of_a_host_that_is_down_for_a_while_keep_their_attempts() {
    let back = Gate::default();
    let gate = back.clone();
    let site =
        Site::new(
            move |hit| if hit.number() < Some(100) || gate.is_open() { Reply::leaf("Item") } else { Reply::hang_up() },
        );
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 1000));
    let crawl = sandbox.start_crawl(format!("urls.txt --per-host 8 --backoff {}", ["200ms"; 200].join(",")));
    crawl.wait_to_say("is paused");
    site.wait_for_hits(site.hits().len() + 4);
    back.open();
    crawl.wait().exits(0).says("is answering again");
    let job = sandbox.job();
    assert_eq!(job["records"], 1000, "{job}");
    assert!(job["retries"].as_u64() < Some(60), "{job}");
}

#[test]
fn a_host_that_never_returns_ends_the_job_and_retry_revives_it() {
    let back = Gate::default();
    let gate = back.clone();
    let site = Site::new(move |_| if gate.is_open() { Reply::leaf("Item") } else { Reply::status(502) });
    let closed = ClosedPort::default();
    let sandbox = new_sandbox();
    let command = "urls.txt --backoff 50ms,50ms,50ms";
    sandbox.list(items(&site, 500).chain((0..500).map(|number| closed.url(format_args!("/{number}")))));
    sandbox.crawl(command).exits(3).says("500 requests dead as server_error").says("500 requests dead as connect");
    assert!(site.paths().len() < 200, "{} requests", site.paths().len());

    back.open();
    sandbox.run("holdfast retry --reason server_error").exits(0);
    sandbox.crawl(command).exits(3);
    assert_eq!(sandbox.records().len(), 500);
}

#[test]
fn more_hosts_than_a_worker_can_hold_all_get_their_turn() {
    let sites: Vec<_> = (0..40).map(|_| Site::new(|_| Reply::leaf("Item"))).collect();
    let sandbox = new_sandbox();
    sandbox.list(sites.iter().flat_map(|site| items(site, 5)));
    sandbox.run("ulimit -n 64; holdfast crawl urls.txt --backoff none").exits(0);
    assert_eq!(sandbox.records().len(), 200);
}
