//! Which links are followed: identity and scope.

use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, sorted};

#[test]
fn spellings_of_one_url_are_one_request() {
    let site = Site::new(|hit| {
        let session = format!("/item;jsessionid=AB{}.node3?id=7", hit.path.len());
        let same = ["/a", "/a#top", "/x/../a", "/a?utm_source=x", "/%61", "/a?ref=mail", &session];
        Reply::page(
            "Page",
            same.into_iter().chain(["/a/", "/a?id=1", "/a?id=2", "mailto:a@b.invalid", "javascript:go()"]),
        )
    });
    Sandbox::on_sqlite().crawl(format!("{} --strip-param ref", site.url("/"))).exits(0);
    assert_eq!(sorted(site.paths()), ["/", "/a", "/a/", "/a?id=1", "/a?id=2", "/item?id=7"]);
}

#[test]
fn links_are_read_as_a_browser_reads_them() {
    let home = "<base href=/b/><A HREF=' one?x=1&amp;y=2 '>1</a><iframe src=two></iframe><area href=three>\
                <meta http-equiv=Refresh content='5;URL=four'><img src=no.png><!-- <a href=no> -->\
                <script>'<a href=no>'</script><textarea><a href=no></textarea>";
    let site = Site::new(move |hit| if hit.path == "/" { Reply::html(home) } else { Reply::leaf("Leaf") });
    Sandbox::on_sqlite().crawl(site.url("/")).exits(0);
    assert_eq!(sorted(site.paths()), ["/", "/b/four", "/b/one?x=1&y=2", "/b/three", "/b/two"]);
}

#[test]
fn the_scope_is_the_start_urls_directory_unless_told_otherwise() {
    let cases = [
        ("", vec!["/docs/a", "/docs/b", "/docs/start"]),
        ("--no-follow", vec!["/docs/start"]),
        ("--exclude '/b$'", vec!["/docs/a", "/docs/start"]),
        ("--include /blog/ --include '/a$'", vec!["/blog/", "/docs/a", "/docs/start"]),
    ];
    for (flags, expected) in cases {
        let site = Site::new(|_| Reply::page("Page", ["/docs/a", "/docs/b", "/docs", "/docs-old/", "/blog/"]));
        Sandbox::on_sqlite().crawl(format!("{} {flags}", site.url("/docs/start"))).exits(0);
        assert_eq!(sorted(site.paths()), expected, "{flags}");
    }
}
