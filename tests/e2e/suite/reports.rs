//! The figures and the activity that `report` reads from the store.

use testkit::{Reply, Site};

use super::new_sandbox;
use crate::reports::{apply_suggestion, crawled, home};

#[test]
fn a_media_frontier_is_named_with_its_size() {
    let (_site, sandbox) = crawled(new_sandbox(), |hit| match hit.path.as_str() {
        "/" => home(&[("/docs/N", 5), ("/files/N.MP4", 30), ("/files/N.zip", 3)]),
        path if path.starts_with("/files") => Reply::ok("application/octet-stream", vec![0; 100_000]),
        path => Reply::leaf(path),
    });
    let media = sandbox.json("report")[0]["classes"].as_array().unwrap().last().cloned().unwrap();
    assert_eq!(media["name"], "media", "{media}");
    assert_eq!(media["requests"], 30, "{media}");
    assert_eq!(media["bytes"], 3_000_000, "{media}");
    assert_eq!(apply_suggestion(&sandbox, "media_frontier"), 6);
}

#[test]
fn a_stalled_job_gets_no_all_clear() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::silence());
    sandbox.source(&site.url("/hangs"), "verify.stall_after = '2s'\nfetch.timeout = '1h'");
    let _crawl = sandbox.start_crawl("s.toml");
    sandbox.wait_for_job(|job| job["health"] == "stalled");
    testkit::eventually("it is named", || {
        sandbox.run("holdfast report").stdout.contains("/hangs has had no answer").then_some(())
    });
}
