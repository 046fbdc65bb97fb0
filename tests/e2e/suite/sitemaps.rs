//! The requests that sitemaps add to a job.

use testkit::{Reply, Site};

use super::new_sandbox;
use crate::sitemaps::xml;

#[test]
fn an_index_that_lists_itself_and_a_dead_child_gives_its_pages_and_degrades() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/index.xml" => Reply::ok("application/xml", xml(hit, "sitemapindex", ["index.xml", "gone.xml", "good.xml"])),
        "/good.xml" => Reply::ok("text/xml", xml(hit, "urlset", 0..5)),
        "/gone.xml" => Reply::status(404),
        path => Reply::page(path, ["/unlisted"]),
    });
    let sandbox = new_sandbox();
    sandbox.crawl(format!("--sitemap {}", site.url("/index.xml"))).exits(3).says("gone.xml");
    assert_eq!(
        (sandbox.titles(), site.count("/index.xml")),
        (["/0", "/1", "/2", "/3", "/4"].map(String::from).into(), 1)
    );
}

#[test]
fn a_full_sitemap_is_taken_in_and_does_not_count_as_a_page() {
    let site = Site::new(|hit| {
        if hit.path == "/map" { Reply::ok("text/xml", xml(hit, "urlset", 0..50_000)) } else { Reply::leaf("Page") }
    });
    let sandbox = new_sandbox();
    sandbox.crawl(format!("--sitemap {} --max-pages 3", site.url("/map"))).exits(0).says("49,997 as page_limit");
    assert_eq!(sandbox.records().len(), 3);
}
