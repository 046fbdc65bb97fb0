//! robots.txt.

use std::time::Duration;

use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, assert_paced, items};

pub fn rules(text: &str) -> Reply {
    Reply::ok("text/plain", text)
}

#[test]
fn a_client_error_or_a_loop_allows_everything() {
    for answer in [Reply::status(404), Reply::status(403), Reply::redirect("/robots.txt"), Reply::leaf("Soft 404")] {
        let site = Site::with_robots(move |hit| if hit.path == "/" { Reply::leaf("Home") } else { answer.clone() });
        Sandbox::on_sqlite().crawl(site.url("/")).exits(0);
    }
}

#[test]
fn one_that_never_arrives_ends_its_own_host_only() {
    for answer in [rules("#").endless(Duration::from_millis(100)), Reply::status(429), Reply::status(500)] {
        let stuck = Site::with_robots(move |_| answer.clone());
        let fine = Site::new(|_| Reply::leaf("Fine"));
        let sandbox = Sandbox::on_sqlite();
        sandbox.list(items(&stuck, 50).chain(items(&fine, 5)));
        sandbox.crawl("urls.txt --timeout 1s --backoff 10ms").exits(3).says("50 requests dead as robots_unavailable");
        assert_eq!((stuck.hits().len(), sandbox.records().len()), (2, 5));
    }
}

#[test]
fn it_is_followed_to_another_host() {
    let shared = Site::with_robots(|_| rules("User-agent: *\nDisallow: /"));
    let target = shared.url("/rules.txt");
    let site = Site::with_robots(move |_| Reply::redirect(&target));
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/")).exits(3).says("robots.txt says Disallow: /");
}

#[test]
fn rules_are_chosen_by_the_first_word_of_the_user_agent() {
    let site = Site::with_robots(|hit| match hit.path.as_str() {
        "/robots.txt" => rules("User-agent: holdfast\nDisallow: /\n\nUser-agent: *\nAllow: /"),
        _ => Reply::leaf("Home"),
    });
    Sandbox::on_sqlite().crawl(site.url("/")).exits(3).says("robots_denied");
    Sandbox::on_sqlite().crawl(format!("{} --user-agent 'Archiver/2 (holdfast)'", site.url("/"))).exits(0);
    Sandbox::on_sqlite().crawl(format!("{} --no-robots", site.url("/"))).exits(0);
    assert!(site.hits()[0].header("user-agent").starts_with("holdfast/"));
    assert_eq!(site.count("/robots.txt"), 2);
}

#[test]
fn a_host_that_many_sites_send_us_to_for_their_rules_gets_its_delay() {
    let shared = Site::with_robots(|_| rules(""));
    let site = |()| {
        let target = shared.url("/rules.txt");
        Site::with_robots(move |hit| if hit.path == "/" { Reply::leaf("Home") } else { Reply::redirect(&target) })
    };
    let sites = [(); 5].map(site);
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(sites.iter().map(|site| site.url("/")));
    sandbox.crawl("urls.txt --delay 250ms").exits(0);
    assert_paced(&shared.hits(), Duration::from_millis(250));
}
