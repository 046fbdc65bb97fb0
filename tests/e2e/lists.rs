//! Lists of URLs, from files and from stdin.

use std::io::Write;

use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, items};

#[test]
fn every_bad_line_is_reported_and_the_rest_are_crawled() {
    let site = Site::secure(|hit| Reply::leaf(&hit.path));
    let sandbox = Sandbox::on_sqlite();
    let first = site.url("/a");
    let port = site.port();
    sandbox
        .write("urls.txt", format!("\u{feff}{first}\r\n\r\n# note\r\nnot a url\r\n127.0.0.1:{port}/b\r\nftp://x/\r\n"));
    sandbox.write("ca.pem", site.authority());
    for _ in 0..2 {
        sandbox.crawl("urls.txt --ca-file ca.pem").exits(3).says("urls.txt, line 4").says("urls.txt, line 6");
    }
    assert_eq!(sandbox.titles(), ["/a", "/b"]);
    assert_eq!(sandbox.job()["reasons"][0]["code"], "bad_list_lines");

    sandbox.list([first]);
    sandbox.crawl("urls.txt --ca-file ca.pem").exits(0);
}

#[test]
fn stdin_is_crawled_as_it_comes() {
    let site = Site::new(|_| Reply::leaf("Item"));
    let sandbox = Sandbox::on_sqlite();
    let mut crawl = sandbox.start_crawl("-");
    let mut stdin = crawl.stdin();
    for (done, url) in (1..).zip(items(&site, 3)) {
        writeln!(stdin, "{url}").unwrap();
        sandbox.wait_for_job(|job| job["records"] == done && job["status"] == "running");
    }
    drop(stdin);
    crawl.wait().exits(0);
}

#[test]
fn a_list_that_breaks_off_is_an_error_and_not_a_short_list() {
    let site = Site::new(|_| Reply::leaf("Item"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 20_000));
    sandbox
        .run("gzip -c urls.txt | head -c 20000 > cut.gz; holdfast crawl cut.gz")
        .exits(2)
        .says("cannot read the rest");
    assert!(sandbox.job()["finished_at"].is_null());
}

#[test]
fn a_target_that_cannot_be_used_is_refused_before_a_store_is_made() {
    let sandbox = Sandbox::on_sqlite();
    sandbox.write("empty.txt", "# nothing\n");
    sandbox.write("table.csv", "url\n");
    let cases = [
        ("missing.txt", "no such file"),
        ("empty.txt", "holds no URLs"),
        ("table.csv", "holds no URLs"),
        (".", "is a directory"),
        ("ftp://shop.invalid/", "not an http or https URL"),
        ("http://me:hunter2@shop.invalid/", "--header"),
    ];
    for (target, message) in cases {
        assert!(!sandbox.crawl(target).exits(2).says(message).stderr.contains("hunter2"));
    }
    assert_eq!(sandbox.files(), ["empty.txt", "table.csv"]);
}
