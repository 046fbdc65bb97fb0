//! How a job with rules is judged, stopped early, explained and mended.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use testkit::{Reply, Site};

use super::new_sandbox;
use crate::sandbox::{Sandbox, items, listing, listing_rule, text};

fn product_source(sandbox: &Sandbox, price: &str) {
    let rule = format!(
        "[[page]]\nname = 'product'\nfields = {{ title = 'h1', price = {{ select = '{price}', type = 'number' }} }}"
    );
    sandbox.write("s.toml", format!("lists = ['urls.txt']\nretry.backoff = ['10ms', '10ms']\n{rule}"));
}

fn product(class: &str) -> Reply {
    Reply::html(format!("<h1>Lamp</h1><b class={class}>$5</b>"))
}

#[test]
fn a_failure_names_its_rule_and_field_and_is_mended_without_refetching_the_rest() {
    let site = Site::new(|hit| product(if hit.number() < Some(3) { "sale" } else { "price" }));
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 10));
    product_source(&sandbox, ".price");
    sandbox.crawl("s.toml").exits(3).says("why URL");
    let reason = sandbox.job()["reasons"][0].take();
    let url = site.url("/item/0");
    let message = format!(
        "rule `product`, field `price` failed on 3 pages, as invalid_record, such as {url} (nothing matches `.price`)"
    );
    assert_eq!(
        (text(&reason["code"]).as_str(), text(&reason["message"]), site.count("/item/0")),
        ("invalid_record", message, 2)
    );

    sandbox.run(&format!("holdfast why {url} -o page.html")).exits(0).says("--rule product");
    sandbox.run("holdfast check s.toml --file page.html").exits(3).prints("nothing matches `.price`");
    product_source(&sandbox, ".price, .sale");
    sandbox.run("holdfast check s.toml --file page.html").exits(0);
    let before = site.paths().len();
    sandbox.run("holdfast retry").exits(0);
    sandbox.crawl("s.toml").exits(0).says("the page rules have changed");
    assert_eq!((sandbox.records().len(), site.paths().len() - before), (10, 3));
    sandbox.run(&format!("holdfast why {url} -o page.html")).exits(2).says("no response is kept");
}

#[test]
fn a_rule_that_fails_on_page_after_page_stops_the_job_early_and_it_can_be_resumed() {
    let site = Site::new(|_| product("cost").after(5));
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 400));
    product_source(&sandbox, ".price");
    sandbox.crawl("s.toml").exits(3).says("field `price` failed on").says("pages in a row, so the job stopped");
    assert!(site.paths().len() < 200, "{}", site.paths().len());
    assert!(sandbox.job()["counts"]["queued"].as_u64() > Some(200), "{}", sandbox.job());
    sandbox.run("holdfast worker --until-idle").exits(0);

    product_source(&sandbox, ".cost");
    sandbox.crawl("s.toml").exits(0).says("resuming job 1");
    assert_eq!(sandbox.records().len(), 400);
}

#[test]
fn evidence_is_bounded_in_number_and_size() {
    let site = Site::new(|hit| Reply::html(" ".repeat(if hit.number() == Some(0) { 3 << 20 } else { 10 })).after(5));
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 1));
    let command = "urls.txt --field title=h1 --backoff none --tolerate invalid_record";
    sandbox.crawl(command).exits(3);
    sandbox.list(items(&site, 70));
    sandbox.crawl(command).exits(3);
    sandbox.run(&format!("holdfast why {} -o page.html", site.url("/item/0"))).exits(0).says("only the start");
    let kept = [40, 69].map(|number| sandbox.why(&site.url(format_args!("/item/{number}")))["has_evidence"].take());
    assert_eq!((sandbox.read("page.html").len(), kept), (2 << 20, [true.into(), false.into()]));
}

#[test]
fn other_keys_or_field_names_are_refused_once_there_are_records() {
    let site = Site::new(|_| listing(0..2, ""));
    let sandbox = new_sandbox();
    sandbox.source(&site.url("/"), &listing_rule(""));
    sandbox.crawl("s.toml").exits(0);
    for rule in [listing_rule("key = 'title'"), listing_rule("").replace("title", "name"), String::new()] {
        sandbox.source(&site.url("/"), &rule);
        sandbox.crawl("s.toml").exits(2).says("--again");
    }
    sandbox.crawl("s.toml --again").exits(0);
}

#[test]
fn a_rule_that_meets_no_page_degrades_the_job_until_it_is_mended() {
    let site = Site::new(|_| listing(0..2, ""));
    let sandbox = new_sandbox();
    sandbox.source(&site.url("/offers"), &listing_rule("match = '/ofers'"));
    sandbox.crawl("s.toml").exits(3).says("rule `list` met no page");
    sandbox.source(&site.url("/offers"), &listing_rule("match = '/offers'"));
    sandbox.crawl("s.toml").exits(0).says("2 records");
}

#[test]
fn too_few_records_or_a_drop_in_them_degrades_the_job() {
    let length = Arc::new(AtomicUsize::new(20));
    let shared = length.clone();
    let site = Site::new(move |_| listing(0..shared.load(Ordering::SeqCst), ""));
    let sandbox = new_sandbox();
    sandbox.source(&site.url("/"), &("verify.min_records = 3\n".to_owned() + &listing_rule("")));
    let steps = [
        (20, "--again", 0, ""),
        (9, "--again", 3, "down from 20"),
        (9, "--accept", 0, ""),
        (2, "--again", 3, "min_records is 3"),
    ];
    for (items, flag, code, message) in steps {
        length.store(items, Ordering::SeqCst);
        sandbox.crawl(format!("s.toml {flag}")).exits(code).says(message);
    }
}

#[test]
fn a_job_ends_at_its_deadline_even_while_it_waits() {
    let site = Site::new(|_| Reply::status(404));
    let sandbox = new_sandbox();
    sandbox.write(
        "s.toml",
        format!("start = '{}'\n[retry]\nstatuses = [404]\nbackoff = ['1h']\ndeadline = '2s'", site.url("/")),
    );
    sandbox.crawl("s.toml --again").exits(3).says("its deadline of 2s with 1 request to go");
    assert_eq!(sandbox.fate(&site.url("/")), "failed not_found");
}
