//! Detached jobs, workers, and the commands that control jobs.

use std::time::Duration;

use serde_json::Value;
use testkit::{Gate, Reply, Site, eventually};

use super::new_sandbox;
use crate::sandbox::{Sandbox, assert_paced, items, sorted, text, tree, tree_titles};

fn hosts_held(sandbox: &Sandbox) -> Vec<u64> {
    let workers = sandbox.json("status").remove(0)["workers"].take();
    sorted(workers.as_array().unwrap().iter().map(|worker| worker["hosts"].as_u64().unwrap()))
}

#[test]
fn a_worker_needs_nothing_but_the_store() {
    let site = Site::secure(|hit| tree(hit, 100));
    let sandbox = new_sandbox();
    sandbox.list([site.url("/")]);
    sandbox.write("ca.pem", site.authority());
    let command = "urls.txt --follow --ca-file ca.pem --header 'X-Team: blue' --detach --json";
    sandbox.crawl(command).exits(0).says("holdfast worker").prints(r#""status":"queued""#);
    assert_eq!(site.hits().len(), 0);

    sandbox.run("rm urls.txt ca.pem; holdfast worker --until-idle").exits(0).says("job 1 is verified: 100 records");
    assert_eq!(sandbox.titles(), tree_titles(100));
    assert!(site.hits().iter().all(|hit| hit.header("x-team") == "blue"));
    assert_eq!(hosts_held(&sandbox), [0; 0]);
}

#[test]
fn an_idle_worker_takes_up_new_work_and_stops_on_a_signal() {
    let mended = Gate::default();
    let gate = mended.clone();
    let site = Site::new(move |_| if gate.is_open() { Reply::leaf("Home") } else { Reply::status(403) });
    let sandbox = new_sandbox();
    // With so long a lease, a worker on PostgreSQL does not poll in time, and must be notified of new work.
    let worker = sandbox.start("holdfast worker --lease 1h");
    worker.wait_to_say("working on the store");
    eventually("it has joined", || (hosts_held(&sandbox) == [0]).then_some(()));
    sandbox.run("holdfast status").prints(env!("CARGO_PKG_VERSION")).prints("alive");

    sandbox.crawl(format!("{} --detach", site.url("/")));
    worker.wait_to_say("job 1 is degraded");
    mended.open();
    sandbox.run("holdfast retry").exits(0);
    worker.wait_to_say("job 1 is verified");
    worker.signal("TERM");
    worker.wait().exits(143);
    assert_eq!(hosts_held(&sandbox), [0; 0]);
}

#[test]
fn hosts_are_spread_again_when_a_worker_joins_or_leaves() {
    let sites: Vec<_> = (0..12).map(|_| Site::new(|_| Reply::leaf("Item"))).collect();
    let sandbox = new_sandbox();
    sandbox.list(sites.iter().flat_map(|site| items(site, 500)));
    sandbox.crawl("urls.txt --delay 250ms --detach").exits(0);
    let wait_for_spread =
        |spread: &[u64]| eventually("the hosts are spread", || (hosts_held(&sandbox) == spread).then_some(()));
    let first = sandbox.start("holdfast worker");
    wait_for_spread(&[12]);
    let _others = [(); 2].map(|()| sandbox.start("holdfast worker"));
    wait_for_spread(&[4, 4, 4]);
    first.signal("TERM");
    wait_for_spread(&[6, 6]);
    for site in &sites {
        site.wait_for_hits(site.hits().len() + 1);
        assert_paced(&site.hits(), Duration::from_millis(250));
    }
}

#[test]
fn a_page_limit_holds_for_the_job_as_a_whole() {
    let sites: Vec<_> = (0..9).map(|_| Site::new(|hit| tree(hit, 1000).after(20))).collect();
    let sandbox = new_sandbox();
    let targets = sites.iter().map(|site| site.url("/")).collect::<Vec<_>>().join(" ");
    sandbox.crawl(format!("{targets} --max-pages 200 --concurrency 1 --detach")).exits(0);
    for worker in [(); 3].map(|()| sandbox.start("holdfast worker --until-idle")) {
        worker.wait().exits(0);
    }
    assert_eq!((sandbox.records().len(), sites.iter().map(|site| site.paths().len()).sum()), (200, 200));
}

#[test]
fn a_hosts_limits_hold_across_workers_and_jobs() {
    let site = Site::with_robots(|hit| match (hit.path.as_str(), hit.attempt) {
        ("/robots.txt", _) => Reply::ok("text/plain", "User-agent: *\nCrawl-delay: 0.2\nDisallow: /item/4"),
        ("/item/1", 1) => Reply::status(429).header("Retry-After", 3),
        _ => Reply::leaf("Item"),
    });
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 5));
    for name in ["a", "b", "c"] {
        sandbox
            .crawl(format!("urls.txt --name {name} --per-host 1 --backoff 1s --tolerate robots_denied --detach"))
            .exits(0);
    }
    for worker in [(); 3].map(|()| sandbox.start("holdfast worker --until-idle --jobs 1")) {
        worker.wait().exits(0);
    }
    let hits = site.hits();
    let refusal = hits.iter().position(|hit| hit.path == "/item/1").unwrap();
    assert!(hits[refusal + 1].at - hits[refusal].at >= Duration::from_secs(3));
    assert_eq!(site.count("/item/4"), 0);
    assert_paced(&hits, Duration::from_millis(200));
    for job in sandbox.json("jobs list") {
        assert_eq!(job["status"], "verified", "{job}");
        assert_eq!(job["records"], 4, "{job}");
    }
}

#[test]
fn a_job_that_is_only_waiting_makes_way_for_one_that_has_work() {
    let site = Site::new(|hit| if hit.path == "/later" { Reply::status(500) } else { Reply::leaf("Now") });
    let sandbox = new_sandbox();
    for path in ["/later", "/now"] {
        sandbox.crawl(format!("{} --backoff 1h --detach", site.url(path))).exits(0);
    }
    sandbox
        .run("holdfast worker --jobs 1 --until-idle")
        .exits(4)
        .says("job 2 is verified")
        .says("leaving 1 job unfinished");
    assert_eq!(sandbox.json("jobs show 1")[0]["status"], "retryable");
}

#[test]
fn a_worker_that_lacks_a_variable_leaves_the_job_to_others_and_status_says_so() {
    let site = Site::new(|hit| Reply::leaf(hit.header("x-key")));
    let sandbox = new_sandbox();
    sandbox
        .run(&format!("export KEY=mine; holdfast crawl {} --header 'X-Key: ${{KEY}}' --detach", site.url("/")))
        .exits(0);
    sandbox.run("holdfast worker --until-idle").exits(4).says("leaving job 1 to other workers");
    sandbox.run("holdfast status").prints("queued").prints("KEY is not set");
    sandbox.run("export KEY=theirs; holdfast worker --until-idle").exits(0);
    assert_eq!((sandbox.titles(), &sandbox.job()["refusal"]), (vec!["theirs".into()], &Value::Null));
}

#[test]
fn a_pause_stops_one_job_on_every_worker_until_it_is_resumed() {
    let resumed = Gate::default();
    let script = |gate: Gate| move |hit: &testkit::Hit| Reply::leaf(&hit.path).once(&gate);
    let held = [(); 4].map(|()| Site::new(script(resumed.clone())));
    let other = Site::new(|_| Reply::leaf("Other").after(20));
    let sandbox = new_sandbox();
    sandbox.list(held.iter().flat_map(|site| items(site, 20)));
    sandbox.crawl("urls.txt --name held --timeout 1h --detach").exits(0);
    sandbox.list(items(&other, 5000));
    sandbox.crawl("urls.txt --name other --detach").exits(0);
    let _workers = [(); 2].map(|()| sandbox.start("holdfast worker"));
    for site in &held {
        site.wait_for("/item/1");
    }

    let job = sandbox.json("jobs pause held").remove(0);
    assert_eq!((text(&job["status"]).as_str(), &job["counts"]["queued"]), ("paused", &80.into()));
    eventually("the workers have hung up", || held.iter().all(|site| site.answering() == 0).then_some(()));
    resumed.open();
    other.wait_for_hits(other.hits().len() + 100);
    assert!(held.iter().all(|site| site.paths().len() == 2));
    sandbox.run("holdfast status --check").exits(0);

    sandbox.run("holdfast jobs resume 1").exits(0);
    let job = eventually("it ends", || sandbox.json("jobs show 1").pop().filter(|job| job["status"] == "verified"));
    assert_eq!((&job["records"], &job["retries"]), (&80.into(), &0.into()));
}

#[test]
fn a_crawl_in_the_foreground_obeys_orders_too() {
    let site = Site::new(|hit| if hit.path == "/" { Reply::page("Home", ["/slow"]) } else { Reply::silence() });
    let sandbox = new_sandbox();
    let command = format!("{} --timeout 1h", site.url("/"));
    let crawl = sandbox.start_crawl(&command);
    site.wait_for("/slow");
    sandbox.run("holdfast jobs pause 1").exits(0);
    crawl.wait().exits(4).says("holdfast jobs resume 1");
    sandbox.crawl(format!("{command} --again")).exits(4).says("job 1 is paused");

    sandbox.run("holdfast jobs resume 1").exits(0);
    let crawl = sandbox.start_crawl(&command);
    site.wait_for_hits(4);
    sandbox.run("holdfast jobs cancel 1").exits(0);
    crawl.wait().exits(3).says("job 1 is cancelled");
    sandbox.crawl(&command).exits(3).says("--again");
    for order in ["jobs resume 1", "jobs pause 1", "retry"] {
        sandbox.run(&format!("holdfast {order}")).exits(2).says("cancelled");
    }
    sandbox.run("holdfast worker --until-idle").exits(0);
    assert_eq!((sandbox.titles(), site.hits().len()), (vec!["Home".into()], 4));
    sandbox.crawl(format!("{command} --again --no-follow")).exits(0).says("starting job 2");
}

#[test]
fn a_job_with_a_longer_delay_is_not_starved_by_another_on_its_host() {
    let site = Site::new(|_| Reply::leaf("Item").after(10));
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 2000));
    sandbox.crawl("urls.txt --name fast --detach").exits(0);
    sandbox.list(items(&site, 2));
    sandbox.crawl("urls.txt --name slow --delay 1200ms --per-host 1 --detach").exits(0);
    sandbox.start("holdfast worker").wait_to_say("job 2 is verified");
    assert!(site.hits().len() < 1000);
}
