//! Which pages a rule reads, and which it refuses.

use serde_json::json;
use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, items, listing, listing_rule};

pub const DETAIL: &str = "[[page]]\nname = 'item'\nfields = { about = 'p' }\n";

pub fn with_details() -> String {
    listing_rule("detail = { url = 'url', page = 'item' }") + DETAIL
}

#[test]
fn a_one_liner_extracts_typed_fields() {
    let site = Site::new(|_| Reply::html("<p><a href=/a>Lamp</a><b>$1,299.50</b><p><a href=/b>Stool</a>"));
    let sandbox = Sandbox::on_sqlite();
    sandbox
        .crawl(format!(
            "{} --no-follow --items p --field title=a --field url:url=a@href --field 'price:number?=b'",
            site.url("/")
        ))
        .exits(0);
    let expected = json!([{"title": "Lamp", "url": site.url("/a"), "price": 1299.5}, {"title": "Stool", "url": site.url("/b"), "price": null}]);
    assert_eq!(sandbox.fields(), expected);
    sandbox.run("holdfast export --format csv").prints("title,url,price,_url,_rule,_fetched_at\nLamp,");
}

#[test]
fn a_listed_page_that_no_rule_reads_is_dead_and_a_discovered_one_gives_links() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/item/1" => Reply::redirect("/"),
        "/" => Reply::page("Home", ["/item/0", "/about"]),
        path => Reply::leaf(path),
    });
    let rule = "[[page]]\nmatch = '/item/'\nfields = { title = 'title' }";
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 2));
    sandbox.write("s.toml", format!("lists = ['urls.txt']\n{rule}"));
    sandbox.crawl("s.toml").exits(3).says("which is not a page for its rule");
    assert_eq!(sandbox.fate(&site.url("/item/1")), "dead no_rule");

    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/"), &format!("scope.follow = true\n{rule}"));
    sandbox.crawl("s.toml").exits(0);
    assert_eq!(sandbox.titles(), ["/item/0"]);
}

#[test]
fn deep_nesting_is_refused_and_holds_up_no_other_page() {
    let site = Site::new(|hit| match hit.number() {
        Some(0) => Reply::html("<ul><li>".repeat(64_000)),
        Some(1) => Reply::html(format!("<template>{}", "<ul><li>".repeat(200_000))),
        _ => listing(0..1, ""),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 3));
    sandbox.crawl("urls.txt --items li --field title=a").exits(3).says("nested very deeply");
    assert_eq!(
        items(&site, 3).map(|url| sandbox.fate(&url)).collect::<Vec<_>>(),
        ["dead too_complex", "dead too_complex", "succeeded"]
    );
}

#[test]
fn a_detail_page_that_only_sends_its_reader_elsewhere_completes_no_record() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/item/0" => Reply::redirect("/list"),
        "/item/1" => Reply::html("<meta http-equiv=refresh content='0; url=/new'><p>Redirecting"),
        "/item/2" => Reply::html("<p>Lamp"),
        _ => listing(0..3, "<p>All our offers"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/list"), &with_details());
    sandbox.crawl("s.toml").exits(3);
    assert_eq!([0, 1].map(|item| sandbox.fate(&site.url(format_args!("/item/{item}")))), ["dead no_rule"; 2]);
    assert_eq!(sandbox.records().len(), 1);
}
