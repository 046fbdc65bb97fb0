//! Redirects that meet the store's other requests, or move a job's scope.

use testkit::{Reply, Site};

use super::new_sandbox;

#[test]
fn a_chain_that_reaches_no_page_is_a_loop() {
    let site = Site::new(|hit| {
        let elsewhere =
            |name| format!("http://{name}.localhost:{}/{name}", hit.header("host").rsplit(':').next().unwrap());
        Reply::redirect(match hit.path.as_str() {
            "/self" => "/self".into(),
            "/ping" => elsewhere("pong"),
            "/pong" => elsewhere("ping"),
            _ => format!("/up/{}", hit.number().unwrap() + 1),
        })
    });
    let sandbox = new_sandbox();
    let urls = [site.url("/self"), site.url("/up/0"), site.url("/ping")];
    sandbox.list(urls.clone());
    sandbox.crawl("urls.txt").exits(3);
    assert_eq!(urls.map(|url| sandbox.fate(&url)), ["dead redirect_loop"; 3]);
}

#[test]
fn two_ways_to_one_page_give_one_record() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/old" => Reply::redirect("/mid"),
        "/mid" if hit.attempt == 1 => Reply::status(503),
        "/mid" => Reply::redirect("item#top"),
        _ => Reply::leaf("Item"),
    });
    let sandbox = new_sandbox();
    sandbox.list([site.url("/item"), site.url("/old")]);
    sandbox.crawl("urls.txt --backoff 10ms").exits(0);
    assert_eq!(sandbox.titles(), ["Item"]);
    assert_eq!(sandbox.why(&site.url("/old"))["final_url"], site.url("/item"));
}

#[test]
fn the_scope_moves_with_a_start_url_to_www() {
    let site = Site::new(|hit| match hit.header("host") {
        host if host.starts_with("www.") => Reply::page(&hit.path, ["a", "/blog/"]),
        host => Reply::redirect(format!("http://www.{host}{}", hit.path)),
    });
    let sandbox = new_sandbox();
    sandbox.crawl(format!("http://shop.localhost:{}/docs/", site.port())).exits(0).says("has moved to http://www.");
    assert_eq!(sandbox.titles(), ["/docs/", "/docs/a"]);
}

#[test]
fn a_page_is_not_fetched_again_for_each_redirect_to_it() {
    let site = Site::new(|hit| if hit.path == "/" { Reply::page("Home", 0..50) } else { Reply::redirect("/") });
    let sandbox = new_sandbox();
    sandbox.crawl(site.url("/")).exits(0);
    assert_eq!((site.count("/"), &sandbox.why(&site.url("/7"))["final_url"]), (1, &site.url("/").into()));
}

#[test]
fn a_loop_among_pages_that_are_all_linked_is_still_a_loop() {
    let site =
        Site::new(|hit| hit.number().map_or(Reply::page("Home", 0..3), |number| Reply::redirect((number + 1) % 3)));
    let sandbox = new_sandbox();
    sandbox.crawl(site.url("/")).exits(3);
    assert_eq!([0, 1, 2].map(|number| sandbox.fate(&site.url(format_args!("/{number}")))), ["dead redirect_loop"; 3]);
}
