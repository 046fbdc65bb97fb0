//! The dashboard behind a proxy, without scripts and on a phone. `suite/dashboard.rs` has what depends on the store.

use serde_json::json;
use testkit::{Browser, ClosedPort, Reply, TlsProxy, eventually};

use crate::board::{Board, offer, page};
use crate::sandbox::Sandbox;
use crate::server::Server;

#[test]
fn behind_a_tls_proxy_and_without_scripts_a_user_signs_in_cancels_a_job_and_signs_out() {
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("{} --detach", ClosedPort::default().url("/"))).exits(0);
    let server = Server::of(sandbox.start("holdfast serve --listen 0 --allow-host ops.test"));
    let manual = std::fs::read_to_string("docs/dashboard.md").unwrap();
    let location = manual.split("```nginx").nth(1).unwrap().split("```").next().unwrap();
    let proxy = TlsProxy::start(&location.replace("127.0.0.1:7878", &server.address));
    let mut browser = Browser::default();
    browser.trust_any_certificate();
    browser.disable_scripts();

    let wanted = format!("https://ops.test:{}/jobs/1/urls?status=queued", proxy.port);
    browser.open(&wanted);
    assert_eq!(browser.evaluate("/Bearer|Authorization/.test(document.body.innerText)"), false);
    browser.submit("[name=token]", "wrong");
    browser.wait_for_text("#wrong-token", "not this dashboard's token");
    browser.submit("[name=token]", server.link.split_once("?token=").unwrap().1);
    browser.wait_for_text("#matches", "1 URL matches");
    assert_eq!(browser.evaluate("location.href"), wanted);
    assert_eq!(browser.cookies()[0]["secure"], true);

    browser.activate("button.danger");
    browser.wait_for_text("h1", "Stop job 1 for good?");
    assert_eq!(sandbox.job()["status"], "queued");
    browser.activate("button.danger");
    browser.wait_for_text("h1", "cancelled");
    browser.activate("#sign-out");
    browser.wait_for_text("h1", "Sign in");
    assert_eq!(browser.cookies(), json!([]));
}

#[test]
fn on_a_phone_every_page_fits_and_every_target_is_44_pixels() {
    const FAULTS: &str = "[...document.querySelectorAll('a:not(.skip), button, input, select, summary')]
        .filter(it => it.checkVisibility() && Math.min(it.offsetWidth, it.offsetHeight) < 44)
        .map(it => it.outerHTML).concat(document.documentElement.scrollWidth > 360 ? ['too wide'] : [])";
    let board = Board::new(Sandbox::on_sqlite(), crate::board::ALL);
    board.once(0);
    board.serve(|_| page(&[offer(0, 25), offer(1, 30), offer(2, 30)].concat())).once(0);
    board.serve(|_| Reply::html("<h1>Down</h1>").with_status(500)).once(3);
    let dead = format!("/jobs/3/urls/{}", board.sandbox.json("urls")[0]["id"]);
    let (server, mut browser) = Server::with_browser(&board.sandbox);
    browser.act_as_phone();
    let pages = "/ /jobs /jobs/3 /jobs/3/urls /jobs/3/report /jobs/2/records?q=item /jobs/2/records/2-4 /monitors/s \
                 /monitors/s/items /monitors/s/items/1 /outbox /outbox/1 /sign-in";
    for path in pages.split(' ').chain([dead.as_str()]) {
        server.page(path).is(200);
        browser.open(&format!("http://{}{path}", server.address));
        assert_eq!(browser.evaluate(FAULTS), json!([]), "{path}");
    }
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn the_demo_serves_a_crawl_and_a_monitor_and_stops_cleanly() {
    let sandbox = Sandbox::on_sqlite();
    let server = Server::of(sandbox.start("holdfast demo --serve --listen 0"));
    eventually("both are under way", || {
        let status = server.get("/api/status").json();
        let has_records =
            status["jobs"].as_array()?.iter().any(|job| job["source"] == "demo-shop" && job["records"] != 0);
        (has_records && status["monitors"][0]["baseline_job"].is_u64()).then_some(())
    });
    server.page("/monitors/demo-offers").is(200).has("the baseline");
    server.process.signal("INT");
    server.process.wait().exits(130);
    assert!(sandbox.json("status")[0]["monitors"][0]["next_cycle_at"].is_null());
}
