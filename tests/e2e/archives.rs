//! What an archive holds, and the limits on it.

use std::collections::HashSet;
use std::io::Write;
use std::time::Duration;

use testkit::{Gate, Reply, Site};

use crate::sandbox::{Sandbox, items, tree};
use crate::warc;

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn styles_that_import_for_ever_end() {
    let site = Site::new(|hit| match hit.number() {
        None => Reply::html("<link rel=stylesheet href=/1>"),
        Some(number) => Reply::ok("text/css", format!("@import '/{}';", number + 1)),
    });
    Sandbox::on_sqlite().crawl(format!("{} --warc warc", site.url("/"))).exits(0);
    assert_eq!(site.paths().len(), 7);
}

#[test]
fn no_secret_or_cookie_is_archived() {
    let site = Site::new(|hit| {
        let echo =
            format!("<title>{} {} {}</title><a href=/next></a>", hit.header("x-team"), hit.path, hit.message().1);
        Reply::html(gzip(echo.as_bytes()))
            .header("Content-Encoding", "gzip")
            .header("Set-Cookie", "id=from-the-site")
            .header("X-Echo", &hit.path)
    });
    let sandbox = Sandbox::on_sqlite();
    let start = format!("{{ url = '{}', form = {{ key = '${{KEY}}' }} }}", site.url("/?key=${KEY}"));
    let headers = "{ Authorization = 'Bearer written-out', Cookie = 'given=by-the-user', X-Team = '${KEY}' }";
    sandbox.write(
        "s.toml",
        format!("start = [{start}]\nscope.follow = true\nfetch.headers = {headers}\narchive.dir = 'warc'"),
    );
    sandbox.run("export KEY=top-secret; holdfast crawl s.toml").exits(0);
    assert_eq!(site.hits().last().unwrap().header("cookie"), "given=by-the-user; id=from-the-site");

    let records = warc::files(&sandbox.path("warc")).into_iter().flat_map(|file| warc::records(&file));
    let all: String = records.map(|record| record.text() + record.field("WARC-Target-URI")).collect();
    for secret in ["top-secret", "written-out", "by-the-user", "from-the-site", "content-encoding"] {
        assert!(!all.contains(secret), "{secret} is in {all}");
    }
    assert!(all.contains("<title>${KEY} /?key=${KEY} key=${KEY}</title>"));
    sandbox.run("holdfast reextract").exits(0).says("2 records");
}

#[test]
fn a_download_has_limits_of_its_own_and_streams_to_disk() {
    const SIZE: usize = 40 << 20;
    let site = Site::new(|hit| match hit.path.as_str() {
        "/film" => Reply::ok("video/mp4", vec![7; SIZE]),
        "/radio" => Reply::ok("audio/mpeg", vec![0; 1 << 20]).endless(Duration::ZERO),
        "/stalled" => Reply::ok("audio/mpeg", "x").endless(Duration::from_hours(1)),
        _ => Reply::html(vec![b' '; 2 << 20]),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(["/film", "/radio", "/stalled", "/page"].map(|path| site.url(path)));
    sandbox.write("s.toml", "lists = 'urls.txt'\nretry.backoff = []\nfetch = { max_body = '1MiB', timeout = '5s' }\narchive.max_body = '50MiB'");
    sandbox.crawl("s.toml").exits(3).says("raise `max_body` in [archive]");
    assert_eq!(
        ["/radio", "/stalled", "/page"].map(|path| sandbox.fate(&site.url(path))),
        ["dead too_large", "dead timeout", "dead too_large"]
    );
    assert_eq!(
        warc::all(&sandbox.path("warc"), "response").iter().map(|one| one.payload().len()).collect::<Vec<_>>(),
        [SIZE]
    );
    assert_eq!(sandbox.records()[0]["length"], SIZE);
}

#[test]
fn a_slow_download_is_no_stall() {
    let site = Site::new(|_| Reply::ok("audio/mpeg", "x").endless(Duration::from_millis(50)));
    let sandbox = Sandbox::on_sqlite();
    sandbox.write(
        "s.toml",
        format!("start = '{}'\nretry.backoff = []\nverify.stall_after = '3s'\narchive.timeout = '4s'", site.url("/")),
    );
    sandbox.crawl("s.toml").exits(3).says("the `timeout` of [archive]");
    assert_eq!(site.paths().len(), 1);
}

#[test]
fn a_folder_that_goes_in_mid_crawl_stops_it_at_no_cost() {
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |hit| if hit.path == "/" { tree(hit, 4) } else { tree(hit, 4).once(&held) });
    let sandbox = Sandbox::on_sqlite();
    let command = format!("{} --warc warc", site.url("/"));
    let crawl = sandbox.start_crawl(&command);
    site.wait_for("/page/1");
    std::fs::rename(sandbox.path("warc"), sandbox.path("away")).unwrap();
    gate.open();
    crawl.wait().exits(1).says("is missing");
    assert_eq!((sandbox.records().len(), &sandbox.job()["retries"]), (1, &0.into()));

    std::fs::rename(sandbox.path("away"), sandbox.path("warc")).unwrap();
    sandbox.crawl(&command).exits(0);
    assert_eq!(warc::responses(&sandbox.path("warc")).len(), 4);
}

#[test]
fn a_failed_write_is_charged_to_no_request() {
    let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(400 << 10).collect();
    let site = Site::new(move |_| Reply::ok("image/png", noise.clone()));
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 30));
    sandbox.run("ulimit -f 12000; holdfast crawl urls.txt --warc warc").exits(1).says("cannot use the archive");
    assert_eq!((&sandbox.job()["retries"], &sandbox.job()["counts"]["dead"]), (&0.into(), &0.into()));
    sandbox.crawl("urls.txt --warc warc").exits(0);
    assert_eq!(warc::responses(&sandbox.path("warc")).into_iter().collect::<HashSet<_>>().len(), 30);
}
