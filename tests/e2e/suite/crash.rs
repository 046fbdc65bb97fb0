//! Nothing is lost to kills, or to pages that crash the process.

use std::collections::HashSet;
use std::io::Write;

use serde_json::Value;
use testkit::{Reply, Site};

use super::new_sandbox;
use crate::sandbox::{items, json_lines, sorted, text, tree, tree_titles};

fn without_fetch_times(records: Vec<Value>) -> Vec<String> {
    sorted(records.into_iter().map(|mut record| {
        record.as_object_mut().unwrap().remove("_fetched_at").unwrap();
        record.to_string()
    }))
}

#[test]
fn kills_at_random_moments_lose_nothing_and_refetch_no_committed_page() {
    let sandbox = new_sandbox();
    let pages = 200 + sandbox.scaled(1500);
    let site = Site::new(move |hit| match hit.number().unwrap_or(1) {
        number if number % 97 == 0 && hit.attempt == 1 => Reply::status(500),
        number => tree(hit, pages).after(number as u64 % 7),
    });
    let command = format!("{} --per-host 8 --backoff 20ms,20ms -o pages.jsonl", site.url("/"));
    let mut rng = fastrand::Rng::with_seed(2);
    let mut committed = HashSet::new();
    let assert_none_refetched = |committed: &HashSet<String>, since: usize| {
        let refetched: Vec<_> =
            site.hits().drain(since..).filter(|hit| committed.contains(&site.url(&hit.path))).collect();
        assert!(refetched.is_empty(), "{refetched:?}");
    };
    for kill in 0..sandbox.scaled(40) {
        let before = site.hits().len();
        let crawl = sandbox.start_crawl(&command);
        // Some kills come while the crawl is still opening the store, or taking over from the previous process.
        if kill % 4 != 0 {
            site.wait_for_hits(before + rng.usize(1..50));
        }
        std::thread::sleep(std::time::Duration::from_micros(rng.u64(0..25_000)));
        assert_eq!(crawl.kill().code, None, "it ended before kill {kill}");
        assert_none_refetched(&committed, before);
        let now: HashSet<_> =
            json_lines(&sandbox.run("holdfast export").stdout).iter().map(|page| text(&page["url"])).collect();
        assert!(now.is_superset(&committed));
        committed = now;
    }
    assert!(committed.len() > sandbox.scaled(100), "the kills left no time for work");
    let before = site.hits().len();
    sandbox.crawl(&command).exits(0).says("resuming job 1");
    assert_none_refetched(&committed, before);

    let undisturbed = new_sandbox();
    undisturbed.crawl(&command).exits(0);
    assert_eq!(undisturbed.titles(), tree_titles(pages));
    assert_eq!(
        without_fetch_times(json_lines(&sandbox.read("pages.jsonl"))),
        without_fetch_times(json_lines(&undisturbed.read("pages.jsonl")))
    );
    assert_eq!(sandbox.files(), undisturbed.files());
}

#[test]
fn work_resumes_after_a_kill_with_no_lease_to_wait_out() {
    let site = Site::new(|hit| if hit.attempt == 1 { Reply::silence() } else { Reply::leaf("Home") });
    let sandbox = new_sandbox();
    let command = format!("{} --lease 1h --backoff none", site.url("/"));
    let crawl = sandbox.start_crawl(&command);
    site.wait_for("/");
    crawl.kill();
    assert_eq!(sandbox.job()["health"], "orphaned");
    sandbox.run("holdfast status --check").exits(3).prints("its worker has died");

    sandbox.crawl(&command).exits(0).says("resuming job 1: 0 of 1 done, 1 to go");
    assert_eq!(sandbox.why(&site.url("/"))["attempts"], serde_json::json!([]));
}

#[test]
fn a_chain_of_pages_resumes_at_the_first_that_was_not_committed() {
    let site = Site::new(|hit| match hit.number().unwrap() {
        14 if hit.attempt == 1 => Reply::silence(),
        number => Reply::page(number, (number < 40).then(|| format!("?page={}", number + 1))),
    });
    let sandbox = new_sandbox();
    let command = format!("'{}'", site.url("/list?page=1"));
    let crawl = sandbox.start_crawl(&command);
    site.wait_for("/list?page=14");
    crawl.kill();
    sandbox.crawl(&command).exits(0).says("13 of 14 done");
    assert_eq!(site.paths(), (1..=14).chain(14..=40).map(|page| format!("/list?page={page}")).collect::<Vec<_>>());
}

#[test]
fn a_stop_does_not_wait_for_a_request_that_hangs() {
    let site = Site::new(|_| Reply::silence());
    let sandbox = new_sandbox();
    let crawl = sandbox.start_crawl(format!("{} --timeout 1h", site.url("/")));
    site.wait_for("/");
    crawl.signal("INT");
    crawl.wait().exits(130).says("its work is saved");
    assert_eq!(sandbox.fate(&site.url("/")), "queued");
}

/// A page of euro signs costs nothing to send, and much to hold once it is inflated and decoded.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a memory limit that the system enforces")]
fn a_page_that_takes_the_process_down_is_found_and_its_neighbours_succeed() {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(&vec![0x80; 100 << 20]).unwrap();
    let poison =
        Reply::ok("text/html; charset=windows-1252", encoder.finish().unwrap()).header("Content-Encoding", "gzip");
    let site = Site::new(move |hit| if hit.path == "/item/7" { poison.clone() } else { Reply::leaf("Fine").after(50) });
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 30));
    let command = "ulimit -c 0; ulimit -d 300000; holdfast crawl urls.txt --per-host 8 --max-body 1GiB";
    let mut runs = std::iter::repeat_with(|| sandbox.run(command)).take(12).enumerate();
    let (deaths, last) = runs.find(|(_, run)| run.code.is_some()).unwrap();
    last.exits(3).says("crashes_worker");
    assert_eq!(deaths, 5, "two to make it a suspect, and three behind its mark");
    assert_eq!((sandbox.fate(&site.url("/item/7")).as_str(), sandbox.records().len()), ("dead crashes_worker", 29));
}

#[test]
fn a_page_that_is_merely_in_flight_at_every_kill_is_not_condemned() {
    let stalling = Reply::html(vec![b' '; 2 << 20]).endless(std::time::Duration::from_hours(1));
    let site = Site::new(move |hit| if hit.attempt <= 7 { stalling.clone() } else { Reply::leaf("Slow") });
    let sandbox = new_sandbox();
    let command = format!("{} --no-robots", site.url("/"));
    for kill in 1..=7 {
        let crawl = sandbox.start_crawl(&command);
        site.wait_for_hits(kill);
        sandbox.wait_for_job(|job| job["counts"]["processing"] == 1);
        crawl.kill();
    }
    sandbox.crawl(&command).exits(0);
}
