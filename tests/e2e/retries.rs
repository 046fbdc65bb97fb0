//! Which failures are retried, and which count against a job.

use testkit::{ClosedPort, Reply, Site};

use crate::sandbox::{Sandbox, items, text};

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
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(cases.iter().map(|(path, ..)| site.url(path)));
    sandbox.crawl("urls.txt --backoff 10ms,10ms --timeout 1s").exits(3).says("no page was read");
    for (path, reason, attempts) in cases {
        let request = sandbox.why(&site.url(path));
        assert_eq!((text(&request["status"]), text(&request["reason"])), ("dead".into(), reason.into()), "{path}");
        assert_eq!((site.count(path), request["attempts"].as_array().unwrap().len()), (attempts, attempts), "{path}");
    }
}

#[test]
fn a_start_url_that_cannot_be_reached_is_shown_as_what_it_is() {
    let closed = ClosedPort::default();
    let silent = Site::with_robots(|_| Reply::silence());
    for (url, reason) in
        [(closed.url("/"), "connect"), (silent.url("/"), "timeout"), ("http://shop.invalid/".into(), "dns")]
    {
        let sandbox = Sandbox::on_sqlite();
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
    let sandbox = Sandbox::on_sqlite();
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
        let sandbox = Sandbox::on_sqlite();
        sandbox.crawl(site.url("/")).exits(code).says(&format!("skipped: {broken} as not_found"));
        assert_eq!(sandbox.job()["reasons"][0]["code"] == "links_missing", code == 3);
    }
}
