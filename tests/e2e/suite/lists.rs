//! Seeding a job from lists, over more than one run.

use std::io::Write;

use testkit::{Reply, Site};

use super::new_sandbox;
use crate::sandbox::items;

#[test]
fn urls_added_to_a_list_reopen_its_job() {
    let site = Site::new(|_| Reply::page("Item", ["/unlisted"]));
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 3));
    sandbox.crawl("urls.txt").exits(0);
    sandbox.list(items(&site, 5));
    std::fs::create_dir(sandbox.path("sub")).unwrap();
    sandbox
        .run("cd sub; holdfast crawl ../urls.txt --db ${HOLDFAST_DB:-../holdfast.db}")
        .exits(0)
        .says("resuming job 1");
    assert_eq!((sandbox.records().len(), site.paths().len()), (5, 5));
}

#[test]
fn a_job_whose_list_was_not_read_to_its_end_is_not_finished() {
    let site = Site::new(|_| Reply::leaf("Item"));
    let sandbox = new_sandbox();
    let mut crawl = sandbox.start_crawl("-");
    let mut stdin = crawl.stdin();
    writeln!(stdin, "{}", site.url("/item/0")).unwrap();
    sandbox.wait_for_job(|job| job["records"] == 1);
    crawl.signal("TERM");
    crawl.wait().exits(143);
    assert_eq!(sandbox.job()["status"], "retryable");
    sandbox.list(items(&site, 3));
    sandbox.crawl("- < urls.txt").exits(0).says("resuming job 1");
    assert_eq!(site.paths().len(), 3);
}

#[test]
fn a_spreadsheet_export_gives_its_urls_with_the_users_own_columns() {
    let site = Site::new(|hit| Reply::leaf(&hit.path));
    let sandbox = new_sandbox();
    let a = site.url("/a");
    let b = site.url("/b");
    let text = format!(
        "\u{feff}Price list;;\r\n;;\r\nSKU;Title;Link\r\n007;Lämp;{a}\r\n;;\r\n008;Twin;{a}\r\n009;Stool;{b}\r\n"
    );
    sandbox.write("mine.csv", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    sandbox.crawl("mine.csv --keep SKU --keep title -o out.csv").exits(0);
    let rows: Vec<_> =
        sandbox.read("out.csv").lines().map(|row| row.split(',').take(3).collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(
        rows,
        ["SKU input_title url".into(), format!("007 Lämp {a}"), format!("008 Twin {a}"), format!("009 Stool {b}")]
    );
    assert_eq!(sandbox.why(&b)["data"]["SKU"], "009");
    sandbox.crawl("mine.csv --keep SKU").exits(2).says("the columns to keep have changed");

    sandbox.write("two.csv", format!("page_url,image_url\n{a},{b}\n"));
    sandbox.crawl("two.csv").exits(2).says("`page_url` and `image_url`").says("--column");
    sandbox.crawl("two.csv --column image_url").exits(0);
    assert_eq!(sandbox.titles(), ["/b"]);
}
