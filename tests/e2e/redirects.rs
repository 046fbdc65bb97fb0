//! Redirects, hop by hop.

use testkit::{Hit, Reply, Site};

use crate::sandbox::Sandbox;

fn has_cookie(hit: &Hit) -> bool {
    hit.header("cookie") == "pass=1"
}

#[test]
fn a_page_behind_a_cookie_gate_is_stored_once() {
    for gate in ["/offers", "/gate"] {
        let site = Site::new(move |hit| match hit.path.as_str() {
            "/offers" if has_cookie(hit) => Reply::page("Offers", ["/offers"]),
            path if path == gate => Reply::redirect("/offers").header("Set-Cookie", "pass=1"),
            _ => Reply::redirect(gate),
        });
        let sandbox = Sandbox::on_sqlite();
        sandbox.crawl(site.url("/offers")).exits(0);
        assert_eq!(sandbox.titles(), ["Offers"]);
    }
}

#[test]
fn a_cookie_gate_on_another_host_leads_back() {
    let site = Site::new(|hit| {
        let port = hit.header("host").rsplit(':').next().unwrap();
        match hit.path.as_str() {
            "/gate" => Reply::redirect(format!("http://www.shop.localhost:{port}/offers"))
                .header("Set-Cookie", "pass=1; Domain=shop.localhost"),
            _ if has_cookie(hit) => Reply::leaf("Offers"),
            _ => Reply::redirect(format!("http://login.shop.localhost:{port}/gate")),
        }
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list([format!("http://www.shop.localhost:{}/offers", site.port())]);
    sandbox.crawl("urls.txt").exits(0);
    assert_eq!(sandbox.titles(), ["Offers"]);
}

#[test]
fn the_scope_moves_with_a_start_url_to_https() {
    let secure = Site::secure(|hit| Reply::page(&hit.path, ["/a"]));
    let target = secure.url("/");
    let plain = Site::new(move |_| Reply::redirect(&target));
    let sandbox = Sandbox::on_sqlite();
    sandbox.write("ca.pem", secure.authority());
    sandbox.crawl(format!("{} --ca-file ca.pem", plain.url("/"))).exits(0);
    assert_eq!(sandbox.titles(), ["/", "/a"]);
}

#[test]
fn the_scope_moves_with_a_start_url_to_another_directory() {
    for moved in [Reply::redirect("/v2/"), Reply::html("<meta http-equiv=refresh content='0; url=/v2/'>")] {
        let site = Site::new(
            move |hit| if hit.path == "/latest/" { moved.clone() } else { Reply::page("New", ["a", "/v1/"]) },
        );
        Sandbox::on_sqlite().crawl(site.url("/latest/")).exits(0).says("/v2/ is in scope too");
        assert_eq!(site.paths(), ["/latest/", "/v2/", "/v2/a"]);
    }
}

#[test]
fn a_move_to_an_unrelated_host_is_reported_and_not_adopted() {
    let unrelated = Site::new(|_| Reply::leaf("Parked"));
    let target = unrelated.url("/");
    let site = Site::new(move |_| Reply::redirect(&target));
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/")).exits(3).says(&format!("HTTP 302 to {}", unrelated.url("/")));
    assert_eq!((sandbox.fate(&site.url("/")).as_str(), unrelated.hits().len()), ("dead out_of_scope", 0));
}

#[test]
fn a_start_url_that_lands_on_the_home_page_does_not_widen_the_crawl() {
    let site =
        Site::new(|hit| if hit.path == "/docs/" { Reply::redirect("/") } else { Reply::page("Home", ["/blog"]) });
    Sandbox::on_sqlite().crawl(site.url("/docs/")).exits(3).says("out_of_scope");
    assert_eq!(site.count("/blog"), 0);
}

#[test]
fn a_start_url_that_only_loses_its_slash_keeps_its_directory() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/docs/" => Reply::redirect("/docs"),
        _ => Reply::page("Docs", ["/docs/a", "/blog"]),
    });
    Sandbox::on_sqlite().crawl(site.url("/docs/")).exits(0);
    assert_eq!(site.paths(), ["/docs/", "/docs", "/docs/a"]);
}

#[test]
fn each_hop_is_checked_against_scope_and_robots() {
    let site = Site::with_robots(|hit| match hit.path.as_str() {
        "/robots.txt" => Reply::ok("text/plain", "User-agent: *\nDisallow: /docs/staff"),
        "/docs/" => Reply::page("Docs", ["out", "secret", "app"]),
        "/docs/out" => Reply::redirect("/blog"),
        "/docs/app" => Reply::redirect("mailto:someone@shop.invalid"),
        _ => Reply::redirect("/docs/staff"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/docs/")).exits(0);
    let fates = ["out", "app", "secret"].map(|name| sandbox.fate(&site.url(format_args!("/docs/{name}"))));
    assert_eq!(fates, ["skipped out_of_scope", "skipped out_of_scope", "skipped robots_denied"]);
    assert_eq!(site.paths().len(), 4);
}

#[test]
fn a_hop_to_another_host_obeys_that_hosts_robots() {
    let strict = Site::with_robots(|_| Reply::ok("text/plain", "User-agent: *\nDisallow: /"));
    let target = strict.url("/page");
    let site = Site::new(move |_| Reply::redirect(&target));
    let sandbox = Sandbox::on_sqlite();
    sandbox.list([site.url("/")]);
    sandbox.crawl("urls.txt").exits(3).says("robots_denied");
    assert_eq!(strict.paths(), [""; 0]);
}

#[test]
fn a_session_id_in_a_redirect_is_sent_but_not_kept() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/item;jsessionid=AB12" => Reply::leaf("Item"),
        _ => Reply::redirect("/item;jsessionid=AB12"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/item")).exits(0);
    assert_eq!(sandbox.records()[0]["url"], site.url("/item"));
}

#[test]
fn a_start_page_that_leads_only_out_of_scope_says_so() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/moved" => Reply::html("<meta http-equiv=refresh content='0; url=http://new.invalid/'>"),
        _ => Reply::page("Home", ["http://www.shop.invalid/a"]),
    });
    Sandbox::on_sqlite().crawl(site.url("/moved")).exits(3).says("it refreshes to http://new.invalid/");
    Sandbox::on_sqlite().crawl(site.url("/")).exits(0).says("is in scope: the first is http://www.shop.invalid/a");
}
