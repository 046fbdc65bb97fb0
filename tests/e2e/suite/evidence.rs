//! The responses that a job keeps of its HTTP errors.

use testkit::{Reply, Site};

use super::new_sandbox;
use crate::sandbox::{items, text};
use crate::server::Server;

#[test]
fn what_a_500_said_is_kept_without_the_secrets_that_it_echoes() {
    let site = Site::new(|hit| {
        let echo =
            format!("<h1>Out of lamps</h1><p>{} {}", hit.header("x-key"), hit.header("cookie").replace('/', "&#x2F;"));
        Reply::html(echo).with_status(500).header("Set-Cookie", "sid=s3ss10n/c00k13")
    });
    let sandbox = new_sandbox();
    sandbox.source(&site.url("/"), "fetch.headers.X-Key = '${KEY}'");
    sandbox.run("export KEY=s3cr3t-k3y; holdfast crawl s.toml").exits(3);
    let why = format!("holdfast why {}", site.url("/"));
    sandbox.run(&why).exits(0).prints("Out of lamps ${KEY} sid=***");
    assert_eq!(sandbox.run(&format!("{why} -o -")).exits(0).stdout, "<h1>Out of lamps</h1><p>${KEY} sid=***");
    assert_eq!(sandbox.history("1"), ["started", "retrying", "retrying", "finished"]);
}

#[test]
fn broken_links_and_passing_faults_leave_room_for_a_lasting_one_and_each_gap_is_explained() {
    let site = Site::new(|hit| match (hit.number().unwrap(), hit.attempt) {
        (0..25, _) => Reply::html("No such page").with_status(404),
        (25..50, 1) => Reply::html("Busy").with_status(500),
        (25..50, _) => Reply::leaf("Item"),
        (50, _) => Reply::html("x".repeat(200_000)).with_status(500),
        (51, _) => Reply::status(400),
        _ => Reply::hang_up(),
    });
    let sandbox = new_sandbox();
    for count in [25, 50, 53] {
        sandbox.list(items(&site, count));
        sandbox.crawl("urls.txt --backoff 10ms --per-host 1").exits(3);
    }
    let url = |number: usize| site.url(format_args!("/item/{number}"));
    assert_eq!(sandbox.why(&url(0))["has_evidence"], true);
    sandbox.run(&format!("holdfast why {} -o page.html", url(50))).exits(0).says("only the start");
    assert_eq!(sandbox.read("page.html").len(), 128 << 10);
    let server = Server::new(&sandbox);
    for (number, why) in [
        (24, "only 20 responses that fail as not_found"),
        (25, "has succeeded since"),
        (51, "its body was empty"),
        (52, "no response to this request has arrived"),
    ] {
        let request = sandbox.why(&url(number));
        assert!(text(&request["why_no_evidence"]).contains(why), "{request}");
        server.page(&format!("/jobs/1/urls/{}", request["id"])).is(200).has(why);
    }
    sandbox.run(&format!("holdfast why {} -o page.html", url(24))).exits(2).says("only 20 responses");
}
