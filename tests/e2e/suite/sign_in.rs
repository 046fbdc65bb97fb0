//! A login's session and its failures, as the store shares them between runs and workers.

use testkit::{Reply, Site};

use super::new_sandbox;
use crate::members::{Members, PASSWORD, with_password};

#[test]
fn a_session_that_ends_is_renewed_once_for_all_requests_and_costs_them_nothing() {
    let sandbox = new_sandbox();
    let members = Members::new();
    members.state().pages_per_session = Some(25);
    members.source(&sandbox, 60, "fetch.per_host = 8\narchive.dir = 'warc'");
    let run = sandbox.run(&with_password(PASSWORD, "crawl s.toml -v")).exits(0);

    assert_eq!((sandbox.records().len(), members.state().tries, &sandbox.job()["retries"]), (60, 3, &0.into()));
    let archived = crate::warc::all(&sandbox.path("warc"), "request");
    assert!(archived.iter().all(|record| record.payload().is_empty()), "the form is in the archive");
    assert!(!sandbox.store_holds("c0rrect"));
    assert!(!run.stderr.contains("c0rrect"));
    sandbox.run("holdfast reextract").exits(0);
    assert_eq!((sandbox.records().len(), members.state().tries), (60, 3));
}

#[test]
fn a_wrong_password_is_tried_twice_however_often_the_source_runs_until_it_is_corrected() {
    let sandbox = new_sandbox();
    let members = Members::new();
    members.source(&sandbox, 20, "");
    let run = sandbox.run(&with_password("wr0ng-one", "crawl s.toml")).exits(3).says("Wrong password");
    assert!(!run.stderr.contains("wr0ng"), "{}", run.stderr);
    assert!(!sandbox.store_holds("wr0ng"));
    sandbox.run(&with_password("wr0ng-one", "crawl s.toml --again")).exits(3).says("Wrong password");
    assert_eq!((members.state().tries, members.site.count("/item/0")), (2, 0));

    sandbox.run("holdfast retry").exits(0);
    sandbox.run(&with_password("wr0ng-one", "crawl s.toml")).exits(3);
    assert_eq!(members.state().tries, 4);
    sandbox.run(&with_password(PASSWORD, "crawl s.toml")).exits(0);
    assert_eq!((sandbox.records().len(), members.state().tries), (20, 5));
}

#[test]
fn workers_on_different_hosts_share_one_login() {
    let sandbox = new_sandbox();
    let members = Members::new();
    let others: Vec<_> = (0..6).map(|_| members.second_host()).collect();
    members.source(&sandbox, 0, "fetch.concurrency = 1\nfetch.delay = '50ms'");
    sandbox.list(others.iter().flat_map(|site| crate::sandbox::items(site, 10)));
    sandbox.run(&with_password(PASSWORD, "crawl s.toml --detach")).exits(0);
    let workers: Vec<_> = (0..3).map(|_| sandbox.start(&with_password(PASSWORD, "worker --until-idle"))).collect();
    for worker in workers {
        worker.wait().exits(0);
    }
    assert_eq!((sandbox.records().len(), members.state().tries), (60, 1));
}

#[test]
fn a_killed_crawl_goes_on_with_its_session() {
    let sandbox = new_sandbox();
    let members = Members::new();
    members.source(&sandbox, 20, "fetch.delay = '50ms'");
    let crawl = sandbox.start(&with_password(PASSWORD, "crawl s.toml"));
    members.site.wait_for("/item/3");
    crawl.kill();
    sandbox.run(&with_password(PASSWORD, "crawl s.toml")).exits(0);
    assert_eq!((sandbox.records().len(), members.state().tries), (20, 1));
}

#[test]
fn new_cookies_revive_what_died_for_want_of_a_login() {
    let sandbox = new_sandbox();
    let site = Site::new(|hit| match hit.path.as_str() {
        "/login" => Reply::html("<form><input type=password></form>"),
        _ if hit.header("cookie") == "sid=new" => Reply::leaf("Private"),
        _ => Reply::redirect("/login"),
    });
    sandbox.source(&site.url("/item/1"), "fetch.cookies = 'cookies.txt'");
    for (session, code, hits) in [("old", 3, 1), ("old", 3, 1), ("new", 0, 2)] {
        sandbox.write("cookies.txt", format!("127.0.0.1\tFALSE\t/\tFALSE\t0\tsid\t{session}\n"));
        sandbox.crawl("s.toml").exits(code);
        assert_eq!(site.count("/item/1"), hits);
    }
}
