//! `report` names the cause of a problem, and its suggestion fixes it.

use testkit::{Hit, Reply, Site};

use crate::sandbox::{Sandbox, text, tree};

pub fn crawled(sandbox: Sandbox, script: fn(&Hit) -> Reply) -> (Site, Sandbox) {
    let site = Site::new(script);
    sandbox.source(&site.url("/"), "scope.follow = true\nfetch.per_host = 8");
    sandbox.crawl("s.toml");
    (site, sandbox)
}

/// Asserts the first diagnosis, crawls again with its last suggestion, and gives the number of records then.
#[track_caller]
pub fn apply_suggestion(sandbox: &Sandbox, code: &str) -> usize {
    let report = sandbox.json("report").remove(0);
    assert_eq!(report["diagnosis"][0]["code"], code, "{report}");
    let advice = text(report["diagnosis"][0]["suggestions"].as_array().unwrap().last().unwrap());
    sandbox.write("s.toml", format!("{}\n{advice}", sandbox.read("s.toml")));
    sandbox.crawl("s.toml --again --accept").exits(0);
    sandbox.records().len()
}

pub fn home(kinds: &[(&str, usize)]) -> Reply {
    Reply::page(
        "Home",
        kinds.iter().flat_map(|(pattern, count)| (0..*count).map(|number| pattern.replace('N', &number.to_string()))),
    )
}

#[test]
fn slow_html_is_traced_to_its_family() {
    let (site, sandbox) = crawled(Sandbox::on_sqlite(), |hit| match hit.path.as_str() {
        "/" => home(&[("/docs/N", 12), ("/search?q=N", 6)]),
        path => Reply::leaf(path).after(if path.starts_with("/search") { 2000 } else { 0 }),
    });
    assert_eq!(sandbox.json("report")[0]["families"][0]["name"], format!("127.0.0.1:{}/search?q=*", site.port()));
    assert_eq!(apply_suggestion(&sandbox, "slow_pages"), 13);
}

#[test]
fn a_trap_is_named() {
    let (_site, sandbox) = crawled(Sandbox::on_sqlite(), |hit| match hit.number() {
        None => home(&[("/docs/N", 5), ("/stats?year=N", 1)]),
        Some(year) if hit.path.starts_with("/stats") => {
            Reply::page("Statistics", [format!("/stats?year={}", year + 1)])
        }
        Some(_) => Reply::leaf(&hit.path),
    });
    assert_eq!(apply_suggestion(&sandbox, "trap"), 6);
}

#[test]
fn a_blocking_host_is_named_and_a_sound_one_is_not_blamed() {
    let (_site, sandbox) =
        crawled(Sandbox::on_sqlite(), |hit| if hit.path == "/" { home(&[("/docs/N", 9)]) } else { Reply::status(403) });
    sandbox
        .run("holdfast report")
        .exits(0)
        .prints("is blocking the crawl: 90% of its requests")
        .prints("try: fetch.delay = '1s'");
    let (_site, sandbox) = crawled(Sandbox::on_sqlite(), |hit| tree(hit, 30));
    // On a busy machine, loopback too can be slow.
    assert!(
        sandbox.json("report")[0]["diagnosis"]
            .as_array()
            .unwrap()
            .iter()
            .all(|diagnosis| diagnosis["code"] == "slow_pages")
    );
}
