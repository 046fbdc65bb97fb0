//! How fast hosts are fetched from, and fairness between them.

use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, items};

#[test]
fn a_host_gets_as_many_requests_at_once_as_allowed_and_no_more() {
    for (flags, most) in [("", 2), ("--per-host 5", 5), ("--per-host 9 --concurrency 3", 3)] {
        let site = Site::new(|_| Reply::leaf("Item").after(50));
        let sandbox = Sandbox::on_sqlite();
        sandbox.list(items(&site, 30));
        sandbox.crawl(format!("urls.txt {flags}")).exits(0);
        assert_eq!(site.hits().iter().map(|hit| hit.concurrent).max(), Some(most));
    }
}

#[test]
fn a_redirect_is_followed_even_when_the_delay_is_long() {
    let site = Site::new(|hit| if hit.path == "/" { Reply::redirect("/home") } else { Reply::leaf("Home") });
    Sandbox::on_sqlite().crawl(format!("{} --delay 3s --no-robots", site.url("/"))).exits(0);
    assert_eq!(site.paths(), ["/", "/home"]);
}

#[test]
fn strain_slows_a_host_down_and_success_speeds_it_up_again() {
    let site = Site::new(|hit| match (hit.number(), hit.attempt) {
        (Some(20..40), 1) => Reply::status(503).after(20),
        _ => Reply::leaf("Item").after(20),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 300));
    sandbox.crawl("urls.txt --per-host 8 --backoff 200ms").exits(0);
    let widest = |from, to| {
        site.hits()
            .iter()
            .filter(|hit| hit.attempt == 1 && (Some(from)..Some(to)).contains(&hit.number()))
            .map(|hit| hit.concurrent)
            .max()
    };
    // How far it has narrowed by then depends on the machine's load. The scheduler's own tests follow it down to one.
    assert!(widest(38, 42).unwrap() < 8);
    assert_eq!(widest(200, 300), Some(8));
}

#[test]
fn one_broken_section_is_not_taken_for_the_whole_host() {
    let site = Site::new(|hit| if hit.number() < Some(150) { Reply::status(500) } else { Reply::leaf("Item") });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 600));
    sandbox.crawl("urls.txt --backoff 20ms,20ms,20ms").exits(3);
    assert_eq!(sandbox.records().len(), 450);
}

#[test]
fn a_slow_host_with_a_deep_queue_does_not_hold_up_fast_ones() {
    let slow = Site::new(|_| Reply::silence());
    let sandbox = Sandbox::on_sqlite();
    let fast: Vec<_> = (0..20).map(|_| Site::new(|_| Reply::leaf("Fast"))).collect();
    sandbox.list(items(&slow, 3000).chain(fast.iter().flat_map(|site| items(site, 50))));
    let _crawl = sandbox.start_crawl("urls.txt --per-host 16 --concurrency 16 --timeout 1h");
    sandbox.wait_for_job(|job| job["records"] == 1000);
}

#[test]
fn probes_find_a_small_healthy_part_of_a_broken_host() {
    let site =
        Site::new(|hit| if matches!(hit.number(), Some(100..120)) { Reply::leaf("Item") } else { Reply::status(500) });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 400));
    sandbox.crawl("urls.txt --backoff 20ms,20ms,20ms,20ms,20ms").exits(3);
    assert!(!sandbox.records().is_empty());
}
