//! Requests that are skipped or queued again as a job's scope and limits change.

use testkit::{Gate, Reply, Site};

use super::new_sandbox;
use crate::sandbox::{text, tree, tree_titles};

#[test]
fn a_page_limit_is_exact_reported_and_can_be_raised() {
    let site = Site::new(|hit| tree(hit, 100));
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --max-pages 25 --per-host 16", site.url("/"))).exits(0).says("as page_limit");
    assert_eq!((sandbox.records().len(), site.paths().len()), (25, 25));
    sandbox.crawl(site.url("/")).exits(0).says("max_pages was 25");
    assert_eq!((sandbox.titles(), site.paths().len()), (tree_titles(100), 100));
}

#[test]
fn a_wider_scope_revisits_the_pages_that_gave_links() {
    let site = Site::new(|hit| tree(hit, 100));
    let sandbox = new_sandbox();
    for (depth, pages) in [(0, 1), (1, 4), (3, 40)] {
        sandbox.crawl(format!("{} --max-depth {depth}", site.url("/"))).exits(0);
        assert_eq!(sandbox.titles(), tree_titles(pages));
    }
}

#[test]
fn a_narrower_scope_skips_what_is_queued() {
    let site = Site::new(|hit| if hit.path == "/" { Reply::page("Home", ["/slow"]) } else { Reply::silence() });
    let sandbox = new_sandbox();
    let crawl = sandbox.start_crawl(site.url("/"));
    site.wait_for("/slow");
    crawl.kill();
    sandbox.crawl(format!("{} --exclude slow", site.url("/"))).exits(0).says("changed: exclude");
    assert_eq!(sandbox.fate(&site.url("/slow")), "skipped out_of_scope");
}

#[test]
fn a_page_that_is_met_again_nearer_the_start_gives_its_links_after_all() {
    let shortcut = Gate::default();
    let gate = shortcut.clone();
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/" => Reply::page("Home", ["/long", "/short"]),
        "/long" => Reply::page("Long", ["/longer"]),
        "/longer" => Reply::page("Longer", ["/goal"]),
        "/short" => Reply::page("Short", ["/goal"]).once(&gate),
        "/goal" => Reply::page("Goal", ["/prize"]),
        _ => Reply::leaf("Prize"),
    });
    let sandbox = new_sandbox();
    let crawl = sandbox.start_crawl(format!("{} --max-depth 3", site.url("/")));
    sandbox.wait_for_job(|job| job["records"] == 4);
    shortcut.open();
    crawl.wait().exits(0);
    assert_eq!(sandbox.titles(), ["Goal", "Home", "Long", "Longer", "Prize", "Short"]);
}

#[test]
fn a_link_that_was_skipped_counts_once_the_user_asks_for_it() {
    let site = Site::new(|hit| if hit.path == "/" { Reply::page("Home", ["/gone"]) } else { Reply::status(404) });
    let sandbox = new_sandbox();
    let gone = site.url("/gone");
    sandbox.list([site.url("/")]);
    sandbox.crawl("urls.txt --follow").exits(0);
    assert_eq!(sandbox.fate(&gone), "skipped not_found");
    sandbox.list([site.url("/"), gone.clone()]);
    sandbox.crawl("urls.txt --follow").exits(3);
    assert_eq!((sandbox.fate(&gone).as_str(), site.count("/")), ("dead not_found", 1));
}

#[test]
fn why_names_the_rule_that_kept_a_url_out() {
    let site = Site::new(|_| Reply::page("Docs", ["old", "/blog"]));
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --exclude old", site.url("/docs/"))).exits(0);
    for (path, why) in
        [("/docs/old", "--exclude 'old'"), ("/blog", "not under a start URL"), ("/docs/new", "none of the pages")]
    {
        assert!(text(&sandbox.why(&site.url(path))["kept_out"]).contains(why), "{path}");
    }
}
