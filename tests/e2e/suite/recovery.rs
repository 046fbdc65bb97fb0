//! Seeing that a job is stuck, and recovering that job alone.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use testkit::{Gate, MailServer, Reply, Site, Treatment, eventually};

use super::new_sandbox;
use crate::sandbox::{Sandbox, items, text, tree, tree_titles};

const WATCHDOG: &str = "watchdog run --apply";

/// The actions and outcomes of a command's steps, as `recover done`.
fn steps(sandbox: &Sandbox, command: &str) -> Vec<String> {
    let answer = sandbox.json(command);
    let steps = answer.first().and_then(|pass| pass["steps"].as_array()).unwrap_or(&answer);
    steps.iter().map(|step| format!("{} {}", text(&step["action"]), text(&step["outcome"]))).collect()
}

fn notified(sandbox: &Sandbox, site: &Site, settings: &str) -> MailServer {
    let server = MailServer::new(|_, _| Treatment::Accept);
    let notify = format!(
        "[[notify]]\nsmtp = 'smtp://127.0.0.1:{}?tls=none'\nfrom = 'h@example.org'\nto = 'me@example.org'",
        server.port()
    );
    sandbox.source(&site.url("/"), &format!("{settings}\n{notify}"));
    server
}

fn subjects(server: &MailServer) -> Vec<String> {
    server.mails().into_iter().map(|mail| mail.subject).collect()
}

#[test]
fn a_frozen_crawl_is_recovered_beside_a_healthy_one_that_is_not_restarted() {
    let sandbox = new_sandbox();
    let gate = Gate::default();
    let gated = || {
        let gate = gate.clone();
        Site::new(move |hit| if hit.path == "/" { tree(hit, 30) } else { tree(hit, 30).once(&gate) })
    };
    let stalling_site = gated();
    let sound = gated();
    let healthy = sandbox.start_crawl(format!("{} --name healthy --timeout 1h", sound.url("/")));
    sound.wait_for("/page/1");
    let mail =
        notified(&sandbox, &stalling_site, "scope.follow = true\nverify.stall_after = '2s'\nfetch.timeout = '1h'");
    let frozen = sandbox.start_crawl("s.toml --lease 1h");
    sandbox.wait_for_job(|job| job["id"] == 2 && text(&job["in_flight"][0]["url"]).contains("/page/"));
    sandbox.freeze(&frozen);
    sandbox.wait_for_job(|job| job["health"] == "stalled");
    let status = sandbox.run("holdfast status --check").exits(3).prints("job 2 needs attention");
    assert!(status.stdout.contains("in flight"), "{}", status.stdout);
    assert!(status.stdout.contains(&stalling_site.url("/page/")), "{}", status.stdout);

    sandbox.run("holdfast watchdog enable").exits(0);
    assert_eq!([steps(&sandbox, WATCHDOG), steps(&sandbox, WATCHDOG)], [vec!["recover done"], vec![]]);
    assert_eq!(subjects(&mail), ["s: a run is stalled", "s: a run was recovered"]);
    gate.open();
    sandbox.crawl("s.toml").exits(0);
    frozen.signal("CONT");
    for crawl in [frozen, healthy] {
        crawl.wait().exits(0);
    }
    assert_eq!((sandbox.titles(), sandbox.job()["retries"].take()), (tree_titles(30), json!(0)));
    assert_eq!((sandbox.history("healthy"), sound.paths().len()), (vec!["started".into(), "finished".into()], 30));
}

#[test]
fn one_job_of_a_live_worker_is_restarted_and_its_other_job_is_not() {
    let sandbox = new_sandbox();
    let gate = Gate::default();
    let held = gate.clone();
    let stuck = Site::new(|hit| if hit.attempt == 1 { Reply::silence() } else { Reply::leaf("At last") });
    let sound = Site::new(move |_| Reply::leaf("Fine").once(&held));
    for (name, site) in [("stuck", &stuck), ("sound", &sound)] {
        sandbox.crawl(format!("{} --name {name} --detach --timeout 1h", site.url("/"))).exits(0);
    }
    let worker = sandbox.start("holdfast worker --until-idle");
    for site in [&stuck, &sound] {
        site.wait_for("/");
    }
    assert_eq!(steps(&sandbox, "jobs recover --no-progress 1ms --source stuck --apply"), ["recover done"]);
    eventually("it is asked again", || (stuck.count("/") == 2).then_some(()));
    gate.open();
    worker.wait().exits(0);
    assert_eq!((sandbox.json("jobs show stuck")[0]["retries"].take(), sound.count("/")), (json!(0), 1));
}

#[test]
fn a_process_that_freezes_inside_a_write_is_got_out_of_the_way() {
    let sandbox = new_sandbox();
    let is_over = Gate::default();
    let gate = is_over.clone();
    let site = Site::new(move |hit| if gate.is_open() { Reply::leaf("End") } else { tree(hit, usize::MAX) });
    let mut frozen = sandbox.start_crawl(format!("{} --lease 4s", site.url("/")));
    site.wait_for_hits(20);
    sandbox.freeze_in_a_write(&frozen);
    // Neither enabling the watchdog nor reading the store has to wait for the frozen process.
    sandbox.run("holdfast watchdog enable").exits(0);
    sandbox.wait_for_job(|job| job["health"] == "stalled");
    let on_sqlite = sandbox.path("holdfast.db").exists();
    assert_eq!(
        sandbox.json("watchdog run")[0]["blocker"]["outcome"],
        if on_sqlite { json!("planned") } else { Value::Null }
    );
    assert_eq!(steps(&sandbox, WATCHDOG), ["recover done"]);
    assert_eq!(frozen.is_running(), !on_sqlite);
    is_over.open();
    sandbox.crawl(site.url("/")).exits(0);
    sandbox.run("holdfast db check").exits(0);
}

#[test]
fn an_orphan_is_recovered_only_by_an_enabled_watchdog_that_is_told_to() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::silence());
    let crawl = sandbox.start_crawl(site.url("/"));
    site.wait_for("/");
    drop(crawl.kill());
    sandbox.wait_for_job(|job| job["health"] == "orphaned");
    let before = sandbox.content();
    for command in ["watchdog run", WATCHDOG, "jobs recover"] {
        assert_eq!(steps(&sandbox, command), ["recover planned"]);
    }
    let drill = sandbox.json("watchdog drill");
    assert_eq!(
        drill.iter().map(|exercise| text(&exercise["planned"])).collect::<Vec<_>>(),
        ["recover", "recover", "", "capped", "start"]
    );
    for command in ["status", "report", "metrics", "db check", "db prune --keep 1"] {
        sandbox.run(&format!("holdfast {command}")).exits(0);
    }
    assert!(sandbox.content() == before);
    assert_eq!(sandbox.job()["health"], "orphaned");

    for switch in ["enable", "disable"] {
        sandbox.run(&format!("holdfast watchdog {switch}")).exits(0);
    }
    sandbox.run(&format!("holdfast {WATCHDOG}")).exits(0).says("is disabled");
    sandbox.run("holdfast watchdog enable").exits(0);
    assert_eq!([steps(&sandbox, "watchdog run"), steps(&sandbox, WATCHDOG)], [["recover planned"], ["recover done"]]);
    let job = sandbox.job();
    assert_eq!(
        (&job["status"], &job["counts"]["queued"], &job["retries"]),
        (&json!("retryable"), &json!(1), &json!(0))
    );
    sandbox.run("holdfast status --check").exits(3).prints("nothing is running it");
}

#[test]
fn a_long_backoff_and_a_long_delay_are_left_alone() {
    let sandbox = new_sandbox();
    let site = Site::new(|hit| if hit.path == "/busy" { Reply::status(500) } else { tree(hit, 9) });
    let other = Site::new(|hit| tree(hit, 9));
    let _crawls = [
        format!("{} --backoff 1h --max-wait 2h", site.url("/busy")),
        format!("{} --delay 1h --no-robots", other.url("/")),
    ]
    .map(|arguments| {
        let crawl = sandbox.start_crawl(arguments);
        crawl.wait_to_say("starting job");
        sandbox.wait_for_job(|job| job["health"] == "waiting" && job["last_progress_at"].is_string());
        crawl
    });
    sandbox.run("holdfast watchdog enable").exits(0);
    assert!(steps(&sandbox, "watchdog run --apply --stall-after 1ms").is_empty());
    assert!(steps(&sandbox, "jobs recover --no-progress 1ms --apply").is_empty());
    sandbox.run("holdfast status --check").exits(0).prints("server_error: HTTP 500");
}

#[test]
fn the_cap_holds_until_it_is_raised_and_fruitless_recoveries_stop() {
    let sandbox = new_sandbox();
    let allowed = Arc::new(AtomicUsize::new(0));
    let limit = allowed.clone();
    let site = Site::new(move |hit| match hit.number().unwrap_or(0) {
        number if number < limit.load(Ordering::SeqCst) => Reply::page(number, [format!("/{}", number + 1)]),
        _ => Reply::silence(),
    });
    let mail = notified(&sandbox, &site, "scope.follow = true\nfetch.timeout = '1h'");
    let crash_after = |pages: usize| {
        allowed.store(pages, Ordering::SeqCst);
        let asked = site.count(&format!("/{pages}"));
        let crawl = sandbox.start_crawl("s.toml");
        eventually("it hangs", || (site.count(&format!("/{pages}")) > asked).then_some(()));
        drop(crawl.kill());
        sandbox.wait_for_job(|job| job["health"] == "orphaned");
    };
    crash_after(1);
    sandbox.run("holdfast watchdog enable").exits(0);
    for pages in 2..5 {
        assert_eq!(steps(&sandbox, WATCHDOG), ["recover done"]);
        crash_after(pages);
    }
    for _ in 0..2 {
        sandbox.run(&format!("holdfast {WATCHDOG}")).exits(0).says("3 recoveries in 24h, which is the cap");
    }
    assert_eq!(mail.mails().len(), 7);
    assert!(mail.mails()[6].text.contains("the cap"));
    for outcome in ["recover done", "recover done", "fruitless held_back"] {
        assert_eq!(steps(&sandbox, "watchdog run --apply --max-recoveries 9"), [outcome]);
        crash_after(4);
    }
    assert_eq!(steps(&sandbox, "jobs recover --apply"), ["recover done"]);
}

#[test]
fn filters_come_before_the_limit() {
    let sandbox = new_sandbox();
    let sites = [(); 3].map(|()| Site::new(|_| Reply::silence()));
    let crawls = ["a", "b", "c"].iter().zip(&sites).map(|(name, site)| {
        let crawl = sandbox.start_crawl(format!("{} --name {name} --timeout 1h", site.url("/")));
        site.wait_for("/");
        crawl
    });
    let crawls: Vec<_> = crawls.collect();
    for crawl in &crawls {
        sandbox.freeze(crawl);
    }
    drop(crawls);
    eventually("all are orphans", || (sandbox.json("jobs recover").len() == 3).then_some(()));
    let jobs = |filters: &str| {
        sandbox
            .json(&format!("jobs recover {filters}"))
            .iter()
            .map(|step| step["job"].as_u64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [jobs("--source c --limit 1"), jobs("--older-than 1h"), jobs("--limit 2 --apply"), jobs("")],
        [vec![3], vec![], vec![1, 2], vec![3]]
    );
}

#[test]
fn min_running_starts_jobs_beyond_a_workers_own_limit() {
    let sandbox = new_sandbox();
    let sites = [(); 3].map(|()| Site::new(|_| Reply::silence()));
    for site in &sites {
        sandbox.crawl(format!("{} --detach --timeout 1h", site.url("/"))).exits(0);
    }
    let _worker = sandbox.start("holdfast worker --jobs 1");
    sites[0].wait_for("/");
    sandbox.run("holdfast watchdog enable").exits(0);
    let command = "watchdog run --apply --min-running 2";
    assert_eq!([steps(&sandbox, command), steps(&sandbox, command)], [vec!["start done"], vec![]]);
    sites[1].wait_for("/");
    assert_eq!(sandbox.job()["status"], "queued");
}

#[test]
fn a_worker_tells_of_a_stall_once_with_no_watchdog() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::silence());
    let mail = notified(&sandbox, &site, "verify.stall_after = '2s'\nfetch.timeout = '1h'");
    sandbox.crawl("s.toml --detach").exits(0);
    let _worker = sandbox.start("holdfast worker");
    mail.wait_for(1);
    sandbox.run(&format!("holdfast {WATCHDOG}")).exits(0);
    assert_eq!((subjects(&mail), sandbox.json("outbox list").len()), (vec!["s: a run is stalled".into()], 1));
}

#[test]
fn waiting_for_another_workers_host_is_no_stall() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::silence());
    let _first = sandbox.start_crawl(format!("{} --timeout 1h", site.url("/a/")));
    site.wait_for("/a/");
    sandbox.list(items(&site, 3));
    let _second = sandbox.start_crawl("urls.txt");
    sandbox.wait_for_job(|job| job["id"] == 2 && job["health"] == "waiting");
    assert_eq!(sandbox.json("jobs recover --no-progress 1ms").iter().map(|step| &step["job"]).collect::<Vec<_>>(), [1]);
}

#[test]
fn a_retry_is_not_overdue_by_the_backoff_before_it() {
    let sandbox = new_sandbox();
    let site = Site::new(|hit| if hit.attempt == 1 { Reply::status(500) } else { Reply::silence() });
    let _crawl = sandbox.start_crawl(format!("{} --backoff 6s", site.url("/")));
    eventually("it is tried again", || (site.count("/") == 2).then_some(()));
    assert!(steps(&sandbox, "watchdog run --stall-after 4s").is_empty());
}

#[test]
fn a_job_that_waits_behind_anothers_hanging_requests_is_not_the_one_to_blame() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::silence());
    let _worker = sandbox.start("holdfast worker");
    for name in ["a", "b"] {
        sandbox.crawl(format!("{} --per-host 1 --timeout 1h --detach", site.url(format!("/{name}/")))).exits(0);
        site.wait_for("/a/");
    }
    sandbox.wait_for_job(|job| job["counts"]["processing"] == 1 && job["health"] == "waiting");
    eventually("the first is blamed", || {
        sandbox.json("jobs recover --no-progress 1ms").iter().map(|step| &step["job"]).eq([&json!(1)]).then_some(())
    });
}

#[test]
fn a_crawl_that_waits_for_its_pipe_is_not_stalled() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::leaf("Fine"));
    let mut crawl = sandbox.start_crawl("-");
    let mut pipe = crawl.stdin();
    writeln!(pipe, "{}", site.url("/")).unwrap();
    sandbox.wait_for_job(|job| job["records"] == 1 && job["health"] == "waiting");
}
