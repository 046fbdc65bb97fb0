//! Several processes on one store.

use std::time::Duration;

use testkit::{Gate, Reply, Site};

use super::new_sandbox;
use crate::sandbox::{assert_paced, items, sorted, tree, tree_titles};

#[test]
fn processes_that_start_one_job_together_fetch_each_page_once() {
    let sites: Vec<_> = (0..6).map(|_| Site::new(|hit| tree(hit, 60).after(5))).collect();
    let sandbox = new_sandbox();
    let targets = sites.iter().map(|site| site.url("/")).collect::<Vec<_>>().join(" ");
    for crawl in [(); 3].map(|()| sandbox.start_crawl(&targets)) {
        crawl.wait().exits(0);
    }
    assert_eq!((sandbox.json("jobs list").len(), sandbox.records().len()), (1, 360));
    assert!(sites.iter().all(|site| site.paths().len() == 60));
}

#[test]
fn a_delay_holds_across_processes_and_jobs() {
    let site = Site::new(|_| Reply::leaf("Item"));
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 6));
    for crawl in ["a", "b", "c"].map(|name| sandbox.start_crawl(format!("urls.txt --name {name} --delay 250ms"))) {
        crawl.wait().exits(0);
    }
    assert_eq!(site.paths().len(), 18);
    assert_paced(&site.hits(), Duration::from_millis(250));
}

#[test]
fn a_long_job_lets_a_short_one_have_its_turn_on_their_host() {
    let site = Site::new(|_| Reply::leaf("Item").after(20));
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 5000));
    let mut long = sandbox.start_crawl("urls.txt");
    site.wait_for_hits(10);
    sandbox.crawl(site.url("/other")).exits(0);
    assert!(long.is_running());
}

#[test]
fn a_worker_that_thaws_after_a_takeover_changes_nothing() {
    let late_answer = Gate::default();
    let gate = late_answer.clone();
    let site = Site::new(move |hit| match hit.attempt {
        1 if hit.path == "/" => Reply::page("Stale", ["/stale"]).once(&gate),
        _ => tree(hit, 10),
    });
    let sandbox = new_sandbox();
    let command = format!("{} --lease 2s --timeout 1h", site.url("/"));
    let frozen = sandbox.start_crawl(&command);
    site.wait_for("/");
    sandbox.freeze(&frozen);
    sandbox.wait_for_job(|job| job["health"] == "stalled");
    sandbox.crawl(&command).exits(0).says("taking over its hosts");

    late_answer.open();
    frozen.signal("CONT");
    frozen.wait().exits(0);
    assert_eq!((sandbox.titles(), site.count("/stale")), (tree_titles(10), 0));
}

#[test]
fn a_freeze_is_not_charged_to_the_requests_in_flight() {
    let site = Site::new(|hit| if hit.attempt == 1 { Reply::silence() } else { Reply::leaf("Home") });
    let sandbox = new_sandbox();
    let crawl = sandbox.start_crawl(format!("{} --lease 3s --timeout 2s --backoff none", site.url("/")));
    site.wait_for("/");
    sandbox.freeze(&crawl);
    sandbox.wait_for_job(|job| job["health"] == "stalled");
    crawl.signal("CONT");
    crawl.wait().exits(0).says("starting afresh");
}

#[test]
fn a_running_process_takes_up_settings_that_another_has_changed() {
    let home = Gate::default();
    let gate = home.clone();
    let site = Site::new(move |hit| Reply::page(&hit.path, ["/a", "/b"]).once(&gate));
    let sandbox = new_sandbox();
    let narrow = sandbox.start_crawl(format!("{} --exclude /b", site.url("/")));
    site.wait_for("/");
    let wide = sandbox.start_crawl(site.url("/"));
    wide.wait_to_say("exclude was /b");
    home.open();
    narrow.wait().exits(0);
    wide.wait().exits(0);
    assert_eq!(sandbox.titles(), sorted(["/", "/a", "/b"]));
}

#[test]
fn readers_see_a_running_crawl() {
    let site = Site::new(|hit| if hit.path == "/page/3" { Reply::silence() } else { tree(hit, 4) });
    let sandbox = new_sandbox();
    let _crawl = sandbox.start_crawl(format!("{} --timeout 1h", site.url("/")));
    sandbox.wait_for_job(|job| job["records"] == 3);
    sandbox.run("holdfast export").exits(0).says("job 1 is running, not verified").prints("Page 2");
    sandbox.run("holdfast status --check").exits(0).prints("running, progressing").prints("alive");
    assert_eq!(sandbox.fate(&site.url("/page/3")), "processing");
}

#[test]
fn a_job_that_another_process_has_narrowed_is_not_passed_off_as_whole() {
    let home = Gate::default();
    let gate = home.clone();
    let site = Site::new(move |hit| tree(hit, 50).once(&gate));
    let sandbox = new_sandbox();
    let whole = sandbox.start_crawl(format!("{} -o all.jsonl", site.url("/")));
    site.wait_for("/");
    let sample = sandbox.start_crawl(format!("{} --max-pages 5", site.url("/")));
    sample.wait_to_say("max_pages was unset");
    home.open();
    whole.wait().exits(4).says("another process has changed the job: max_pages");
    assert!(!sandbox.path("all.jsonl").exists());
}
