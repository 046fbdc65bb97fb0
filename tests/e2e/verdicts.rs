//! Which failures of a listing degrade its job.

use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, listing, listing_rule};

#[test]
fn an_optional_start_url_that_fails_is_reported_and_not_counted() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/main" => listing([1], ""),
        "/extra" => listing([2], "<a rel=next href=/gone>"),
        _ => Reply::status(404),
    });
    for (optional, code) in [(true, 0), (false, 3)] {
        let sandbox = Sandbox::on_sqlite();
        let extra = format!("{{ url = '{}', name = 'extra', optional = {optional} }}", site.url("/extra"));
        sandbox.write(
            "s.toml",
            format!("start = ['{}', {extra}]\n{}", site.url("/main"), listing_rule("next = 'a[rel=next]'")),
        );
        sandbox.crawl("s.toml").exits(code).says("as not_found");
    }
}

#[test]
fn a_listing_without_a_length_that_breaks_off_is_degraded() {
    let cut = format!(
        "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n\r\n<ul>{}<li><a href=/7>Item</a>",
        "<li><a href=/1>Item</a>".repeat(6)
    );
    let site = Site::new(move |_| Reply::raw(cut.clone()));
    for check in ["require = ['footer']", "min_items = 20"] {
        let sandbox = Sandbox::on_sqlite();
        sandbox.source(&site.url("/"), &listing_rule(check));
        sandbox.crawl("s.toml").exits(3).says("as check_failed");
        assert_eq!(sandbox.records().len(), 0);
    }
}
