//! Endless supplies of URLs, and large sites that only look like them.

use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, text};

fn count_titled(sandbox: &Sandbox, start: &str) -> usize {
    sandbox.titles().iter().filter(|title| title.starts_with(start)).count()
}

#[test]
fn a_relative_link_that_leads_ever_deeper_is_cut_and_named() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/" => Reply::page("Home", ["/wiki/", "/real/a", "/real/b"]),
        path if path.starts_with("/wiki/") => Reply::page(format_args!("Wiki: {path}"), ["lib/doc/", "lib/src/"]),
        _ => Reply::leaf("Real"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/")).exits(0).says("a relative link that leads ever deeper").says("--follow-traps");
    assert_eq!(count_titled(&sandbox, "Real"), 2);
    assert!(site.paths().len() < 500, "{}", site.paths().len());
}

#[test]
fn a_pager_that_escapes_its_own_query_again_is_cut_and_named() {
    let site = Site::new(|hit| {
        let back = hit.path.replace('%', "%25").replace('?', "%3F").replace('=', "%3D").replace('/', "%2F");
        Reply::page("List", [format!("/list?from={back}")])
    });
    Sandbox::on_sqlite().crawl(site.url("/list")).exits(0).says("re-escaping themselves");
    assert!(site.paths().len() < 50);
}

#[test]
fn an_empty_calendar_is_bounded_while_a_numbered_catalogue_is_whole() {
    let site = Site::new(|hit| match (hit.path.split('?').next().unwrap(), hit.number()) {
        ("/stats", Some(year)) => {
            Reply::page(format_args!("Stats for {year}"), [year - 1, year + 1].map(|year| format!("?year={year}")))
        }
        ("/item", Some(id)) => Reply::page(format_args!("Item {id}"), (id < 500).then(|| format!("?id={}", id + 1))),
        _ => Reply::page("Home", ["/stats?year=2020", "/item?id=1"]),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/")).exits(0).says("a calendar with nothing in it");
    assert_eq!(count_titled(&sandbox, "Item"), 500);
    assert!(count_titled(&sandbox, "Stats") < 150);
    let skipped = sandbox.json("urls --reason trap");
    assert!(!skipped.is_empty());
    assert!(skipped.iter().all(|request| text(&request["url"]).contains("/stats")));
}

#[test]
fn a_pager_with_the_same_words_on_every_page_is_followed_while_it_gives_new_links() {
    let site = Site::new(|hit| match hit.number() {
        Some(page) if hit.path.starts_with("/list") => Reply::page(
            "List",
            [format!("/item/{page}")].into_iter().chain((page < 300).then(|| format!("?page={}", page + 1))),
        ),
        _ => Reply::leaf("Item"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("'{}'", site.url("/list?page=1"))).exits(0);
    assert_eq!(count_titled(&sandbox, "Item"), 300);
}
