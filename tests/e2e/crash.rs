//! Stopping by a signal, a failed export and the demo, each of which the same command resumes.

use testkit::{Gate, Reply, Site};

use crate::sandbox::{Sandbox, text, tree, tree_titles};

#[test]
fn one_signal_stops_cleanly_and_keeps_what_was_in_flight() {
    for (signal, code) in [("INT", 130), ("TERM", 143)] {
        let site = Site::new(|hit| tree(hit, 200).after(10));
        let sandbox = Sandbox::on_sqlite();
        let command = format!("{} -o pages.jsonl", site.url("/"));
        let crawl = sandbox.start_crawl(&command);
        site.wait_for_hits(60);
        crawl.signal(signal);
        crawl.wait().exits(code).says("its work is saved");
        let job = sandbox.job();
        assert_eq!((text(&job["status"]).as_str(), &job["counts"]["processing"]), ("retryable", &0.into()));
        assert!(!sandbox.path("pages.jsonl").exists());

        sandbox.crawl(&command).exits(0);
        assert_eq!((sandbox.titles(), site.paths().len()), (tree_titles(200), 200));
    }
}

#[test]
fn a_second_signal_stops_at_once() {
    let site =
        Site::new(|hit| if hit.path == "/page/9" && hit.attempt == 1 { Reply::silence() } else { tree(hit, 200) });
    let sandbox = Sandbox::on_sqlite();
    let command = format!("{} --timeout 1h", site.url("/"));
    let crawl = sandbox.start_crawl(&command);
    site.wait_for("/page/9");
    crawl.signal("INT");
    crawl.wait_to_say("stopping");
    crawl.signal("INT");
    assert!(!crawl.wait().exits(130).stderr.contains("is stopped"));
    sandbox.crawl(&command).exits(0);
    assert_eq!(sandbox.titles(), tree_titles(200));
}

#[test]
fn after_a_failed_export_the_same_command_only_exports() {
    let last_page = Gate::default();
    let gate = last_page.clone();
    let site = Site::new(move |_| Reply::leaf("Home").once(&gate));
    let sandbox = Sandbox::on_sqlite();
    let command = format!("{} -o out/pages.jsonl", site.url("/"));
    std::fs::create_dir(sandbox.path("out")).unwrap();
    let crawl = sandbox.start_crawl(&command);
    site.wait_for("/");
    std::fs::remove_dir(sandbox.path("out")).unwrap();
    last_page.open();
    crawl.wait().exits(1).says("cannot write out/pages.jsonl");
    assert_eq!(sandbox.job()["status"], "verified");

    std::fs::create_dir(sandbox.path("out")).unwrap();
    sandbox.crawl(&command).exits(0).says("job 1 finished at");
    assert_eq!((sandbox.read("out/pages.jsonl").lines().count(), site.paths().len()), (1, 1));
}

#[test]
fn the_demo_can_be_killed_and_resumed() {
    let sandbox = Sandbox::on_sqlite();
    let demo = sandbox.start("holdfast demo");
    sandbox.wait_for_job(|job| job["records"].as_u64() > Some(50));
    assert_eq!(demo.kill().code, None);
    sandbox.run("holdfast demo").exits(0).says("resuming job 1").says("as trap").says("as robots_denied");
    assert_eq!(sandbox.records().iter().filter(|page| text(&page["url"]).contains("/product/")).count(), 500);
}
