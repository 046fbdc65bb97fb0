//! What every command prints.

use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, items};

#[test]
fn quiet_says_nothing_of_a_verified_job_and_repeated_failures_are_not_all_shown() {
    let site = Site::new(|hit| if hit.number() == Some(0) { Reply::leaf("Item") } else { Reply::status(403) });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 50));
    assert_eq!(sandbox.crawl("urls.txt --tolerate forbidden -q").exits(0).stderr, "");
    for (flag, shown) in [("-q", 0), ("", 5), ("-v", 49)] {
        let run = sandbox.crawl(format!("urls.txt --again {flag}")).exits(3).says("49 requests dead as forbidden");
        assert_eq!(run.stderr.matches("giving up on it").count(), shown);
    }
}

#[test]
fn outside_text_cannot_steer_the_terminal() {
    let site = Site::new(|_| Reply::leaf("Item"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.write("a\u{1b}[2J.txt", format!("{}\n\u{1b}[2Jrubbish\n", site.url("/")));
    for command in ["crawl a*.txt", "status", "jobs show", "jobs show --json"] {
        let run = sandbox.run(&format!("holdfast {command}"));
        let all = run.stdout + &run.stderr;
        assert!(all.contains("[2J"), "{all}");
        assert!(!all.contains('\u{1b}'), "{all}");
    }
}

#[test]
fn a_bad_flag_is_refused_with_its_remedy() {
    let sandbox = Sandbox::on_sqlite();
    let cases = [
        ("--delay 5", "with its unit"),
        ("--timeout 0", "more than zero"),
        ("--per-host 0", "from 1 to 10000"),
        ("--include '('", "unclosed group"),
        ("--tolerate notfound", "not_found"),
        ("--encoding klingon", "such as utf-8"),
        ("--header hunter2", "Name: value"),
        ("--proxy ftp://me:hunter2@proxy.invalid", "a proxy is written"),
        ("--ca-file /dev/null", "no certificate"),
        ("--name 7", "job's id"),
    ];
    for (flag, message) in cases {
        assert!(
            !sandbox.crawl(format!("http://shop.invalid/ {flag}")).exits(2).says(message).stderr.contains("hunter2")
        );
    }
    assert_eq!(sandbox.files(), [""; 0]);
}
