//! Finding and reading sitemaps.

use std::io::Read;
use std::time::Duration;

use testkit::{Hit, Reply, Site};

use crate::sandbox::Sandbox;

pub fn xml(hit: &Hit, root: &str, paths: impl IntoIterator<Item = impl std::fmt::Display>) -> String {
    let host = hit.header("host");
    let entry = if root == "urlset" { "url" } else { "sitemap" };
    let entries: Vec<_> =
        paths.into_iter().map(|path| format!("<{entry}><loc>http://{host}/{path}</loc></{entry}>")).collect();
    format!(
        "<?xml version='1.0'?><{root} xmlns='http://www.sitemaps.org/schemas/sitemap/0.9'>{}</{root}>",
        entries.concat()
    )
}

fn gzip(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzEncoder::new(text.as_bytes(), flate2::Compression::fast()).read_to_end(&mut bytes).unwrap();
    bytes
}

#[test]
fn every_kind_is_found_through_robots_and_filtered_by_the_scope() {
    let site = Site::with_robots(|hit| {
        let home = format!("http://{}", hit.header("host"));
        match hit.path.as_str() {
            "/robots.txt" => {
                Reply::ok("text/plain", format!("Sitemap: {home}/a.xml.gz\nsitemap:{home}/b.txt\nSITEMAP: /c.atom"))
            }
            "/a.xml.gz" => Reply::ok("application/x-gzip", gzip(&xml(hit, "urlset", ["p/1", "p/gone", "blog/1"]))),
            "/b.txt" => Reply::ok("text/plain", format!("{home}/p/2\n{home}/p/1\n")),
            "/c.atom" => Reply::ok(
                "application/atom+xml",
                "<feed xmlns='http://www.w3.org/2005/Atom'><entry><link href='/p/3'/></entry></feed>",
            ),
            "/p/gone" => Reply::status(404),
            path => Reply::leaf(path),
        }
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.write("s.toml", format!("sitemaps = ['{}']", site.url("/robots.txt")));
    sandbox.crawl("s.toml --include /p/").exits(0).says("skipped: 1 as not_found");
    assert_eq!(sandbox.titles(), ["/p/1", "/p/2", "/p/3"]);
    sandbox.crawl("s.toml").exits(0).says("4 records");
}

#[test]
fn a_sitemap_that_is_not_whole_or_not_one_is_never_taken_for_an_empty_one() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/timeout" => Reply::ok("text/xml", "<").endless(Duration::from_millis(100)),
        "/truncated" => Reply::ok("text/xml", xml(hit, "urlset", 0..5).replace("</urlset>", "")),
        "/too_large" => Reply::ok(
            "application/gzip",
            [gzip("<urlset>"), gzip(&"<!-- -->".repeat(1 << 17).replace("--><!--", "       ")).repeat(200)].concat(),
        ),
        "/check_failed" => Reply::leaf("Not found"),
        _ => Reply::ok("text/xml", "<urlset/>"),
    });
    for reason in ["timeout", "truncated", "too_large", "check_failed"] {
        let timeout = if reason == "timeout" { "1s" } else { "60s" };
        Sandbox::on_sqlite()
            .crawl(format!("--sitemap {} --timeout {timeout} --backoff none", site.url(format_args!("/{reason}"))))
            .exits(3)
            .says(&format!("dead as {reason}"));
    }
    Sandbox::on_sqlite().crawl(format!("--sitemap {}", site.url("/empty"))).exits(3).says("no page was read");
}
