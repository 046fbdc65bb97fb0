//! "All is well" must be true: work that no live process will take is flagged at once, with the command that runs it.

use serde_json::Value;
use testkit::{Gate, Reply, Site, eventually};

use super::new_sandbox;
use crate::board::Board;
use crate::sandbox::{Sandbox, items, text};
use crate::server::Server;

/// A command prefix that runs a program on a terminal, and copies its output to stderr.
const ON_A_TERMINAL: &str =
    "exec >&2 python3 -c 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))'";

fn alerts(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.json("status")[0]["alerts"].as_array().unwrap().clone()
}

/// Asserts that one thing needs attention, and gives the command that its alert offers.
#[track_caller]
fn suggested_command(sandbox: &Sandbox, about: &str) -> String {
    let alerts = alerts(sandbox);
    assert_eq!(alerts.len(), 1, "{alerts:?}");
    assert_eq!(alerts[0]["about"], about, "{alerts:?}");
    text(&alerts[0]["command"])
}

/// Runs an offered command from another directory.
fn follow(sandbox: &Sandbox, command: &str) -> testkit::Finished {
    sandbox.run(&format!("mkdir -p elsewhere && cd elsewhere && {command}"))
}

#[test]
fn a_crawl_on_a_terminal_waits_through_a_pause() {
    let sandbox = new_sandbox();
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |_| Reply::leaf("Late").once(&held));
    let mut crawl = sandbox.start(&format!("{ON_A_TERMINAL} \"$BINARY\" crawl {} -o out.csv", site.url("/")));
    site.wait_for("/");
    assert_eq!(sandbox.json("jobs pause 1")[0]["unattended"], false);
    crawl.wait_to_say("this command waits");
    assert!(crawl.is_running());
    assert_eq!(sandbox.json("jobs resume 1")[0]["next_step"], Value::Null);
    gate.open();
    crawl.wait().exits(0);
    assert!(sandbox.read("out.csv").contains("Late"));
}

#[test]
fn resume_recover_and_retry_leave_an_alert_until_something_runs_the_job() {
    let site = Site::new(|hit| match hit.attempt {
        1 => Reply::status(500),
        2 => Reply::status(403),
        _ => Reply::leaf("At last"),
    });
    let sandbox = new_sandbox();
    let crawl = sandbox.start_crawl(format!("{} --backoff 1h --max-wait 2h -o out.csv", site.url("/")));
    sandbox.wait_for_job(|job| job["counts"]["failed"] == 1);
    drop(crawl.kill());
    sandbox.wait_for_job(|job| job["health"] == "orphaned");
    let server = Server::new(&sandbox);
    let act = |action: &str| server.post(&format!("/api/jobs/1/{action}"), "").is(200).json();

    // The job's retry is an hour away, but it needs attention now because no process will be there to run it.
    assert_eq!(act("recover")["needs_attention"], true);
    assert_eq!(act("pause")["needs_attention"], false);
    server.page("/jobs/1").has("jobs resume 1").has("Nothing is running it");
    assert_eq!(act("resume")["needs_attention"], true);
    server.page("/jobs/1/urls").has("will not continue until you act").has("-o out.csv");

    sandbox.crawl(format!("{} --retry-now -o out.csv", site.url("/"))).exits(3);
    act("retry");
    server.page("/").has("1 thing needs attention");
    follow(&sandbox, &suggested_command(&sandbox, "job")).exits(0);
    assert!(sandbox.read("out.csv").contains("At last"));
    server.page("/").has("All is well");
}

#[test]
fn only_a_process_that_will_take_a_job_covers_it() {
    let board = Board::new(new_sandbox(), "schedule.every = '1h'");
    let sandbox = &board.sandbox;
    let site = Site::new(|_| Reply::leaf("Item").after(5));
    let watch = sandbox.start("holdfast watch s.toml");
    watch.wait_to_say("is the baseline");
    sandbox.list(items(&site, 5000));
    let _busy = sandbox.start_crawl("urls.txt --name busy");
    site.wait_for_hits(5);
    sandbox.run("holdfast status --check").exits(0).prints("only watch s").prints("only crawl busy");

    let command = format!("export KEY=k; holdfast crawl {} --name left -H 'X: ${{KEY}}' --detach", site.url("/left/"));
    sandbox.run(&command).exits(0);
    assert!(suggested_command(sandbox, "job").starts_with("holdfast worker"));
    let lacking = sandbox.start("holdfast worker");
    lacking.wait_to_say("leaving job 3");
    eventually("the refusal is stored", || sandbox.json("jobs show left")[0]["refusal"].as_str().map(drop));
    sandbox.run("holdfast status --check").exits(3).prints("no live worker can run it");
    sandbox.start("export KEY=k; holdfast worker").wait_to_say("job 3 is verified");
    sandbox.run("holdfast status left --check").exits(0);
}

#[test]
fn a_job_behind_a_full_worker_is_flagged_only_after_stall_after_though_its_host_is_busy() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::leaf("Item").after(5));
    sandbox.list(items(&site, 5000));
    sandbox.crawl("urls.txt --detach").exits(0);
    let _worker = sandbox.start("holdfast worker --jobs 1");
    site.wait_for_hits(5);
    sandbox.crawl(format!("{} --name patient --detach", site.url("/a/"))).exits(0).says("workers that are running");
    sandbox.run("holdfast status --check").exits(0);
    sandbox.source(&site.url("/b/"), "verify.stall_after = '2s'");
    sandbox.crawl("s.toml --detach").exits(0);
    sandbox.wait_for_job(|job| job["needs_attention"] == true);
    sandbox.run("holdfast status --check").exits(3).prints("every worker is at its limit");
}

#[test]
fn a_retried_message_and_a_cycle_asked_for_need_a_process_too() {
    let board = Board::new(new_sandbox(), "schedule.every = '1h'");
    let sandbox = &board.sandbox;
    board.once(0);
    board.list(0..4).once(0);
    sandbox.execute("UPDATE messages SET status = 'failed', sent_at = NULL");
    let server = Server::new(sandbox);
    server.post("/api/outbox/1/retry", "").is(200);
    server.page("/outbox").has("nothing is running that will send 1 message");
    follow(sandbox, &suggested_command(sandbox, "outbox")).exits(0);
    assert_eq!((board.server.mails().len(), alerts(sandbox)), (2, vec![]));

    // Cron may be about to run a cycle that is due, but not one that has been asked for.
    sandbox.execute("UPDATE monitors SET due_at = 1");
    sandbox.run("holdfast status --check").exits(0);
    server.post("/api/sources/s/run", "").is(202);
    server.page("/monitors/s").has("watch s.toml --once");
    follow(sandbox, &suggested_command(sandbox, "monitor")).exits(0);
    sandbox.run("holdfast status --check").exits(0);

    let watch = sandbox.start("holdfast watch s.toml");
    watch.wait_to_say("the next cycle is due");
    eventually("it has joined", || sandbox.json("status")[0]["workers"].get(0).cloned());
    server.page("/").has("All is well");
    drop(watch.kill());
    eventually("the dead watch is missed", || server.page("/").body.contains("1 schedule is on hold").then_some(()));
    sandbox.run("holdfast status --check").exits(0).prints("nothing is running the monitor s");
    sandbox.execute("UPDATE monitors SET due_at = 1");
    assert!(suggested_command(sandbox, "monitor").contains("watch s.toml"));
}

#[test]
fn a_paused_schedule_says_so_and_needs_attention_once_it_has_cost_a_run() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::silence());
    for (name, rest) in [("crawl", ""), ("monitor", "[watch]")] {
        let start = site.url(format_args!("/{name}"));
        sandbox.write(&format!("{name}.toml"), format!("start = '{start}'\nschedule.every = '1h'\n{rest}"));
    }
    sandbox.run("holdfast sources sync . --apply").exits(0);
    sandbox.run("holdfast status --check").exits(3).prints("no worker has started it");
    let _worker = sandbox.start("holdfast worker");
    sandbox.wait_for_job(|job| job["id"] == 2 && job["seeded"] == true);
    for name in ["crawl", "monitor"] {
        sandbox.run(&format!("holdfast jobs pause {name}")).exits(0);
    }
    let status = sandbox.run("holdfast status --check").exits(0);
    status
        .prints("after job 2 is resumed")
        .prints("no other crawl of crawl starts; resume it with `holdfast jobs resume 1");
    let server = Server::new(&sandbox);
    server.page("/").has("2 schedules are on hold").has("Resume");
    server.page("/monitors/monitor").has("holdfast jobs resume 2");
    assert_eq!(server.get("/api/status").json()["monitors"][0]["paused_job"], 2);
    assert_eq!(server.list("/api/sources?")[0]["paused"], true);

    sandbox.execute("UPDATE monitors SET due_at = 1; UPDATE sources SET due_at = 1 WHERE name = 'crawl'");
    let due = alerts(&sandbox);
    assert_eq!(due.iter().map(|alert| &alert["which"]).collect::<Vec<_>>(), [2, 1]);
    for alert in due {
        follow(&sandbox, &text(&alert["command"])).exits(0);
    }
    sandbox.run("holdfast status --check").exits(0);
}

#[test]
fn a_job_that_ran_out_of_time_can_be_retried_and_its_report_says_why() {
    let sandbox = new_sandbox();
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |_| Reply::leaf("Late").once(&held));
    sandbox.source(&site.url("/"), "retry.deadline = '1h'");
    let crawl = sandbox.start_crawl("s.toml");
    site.wait_for("/");
    sandbox.execute("UPDATE jobs SET started_at = 1, deadline_at = 1");
    crawl.wait().exits(3);
    sandbox.run("holdfast report").exits(0).prints("the job is degraded: the job reached its deadline");
    let server = Server::new(&sandbox);
    server.page("/jobs/1").has(">Retry<");
    gate.open();
    sandbox.run("holdfast retry").exits(0).says("is open again").says("crawl s.toml");
    sandbox.crawl("s.toml").exits(0);
    assert!(!server.page("/jobs/1").body.contains(">Retry<"));
}

#[test]
fn a_watchdog_that_freezes_in_its_pass_is_reported_and_stood_in_for() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::silence());
    let worker = sandbox.start("holdfast worker --lease 1h");
    worker.wait_to_say("working on the store");
    eventually("it has joined", || sandbox.json("status")[0]["workers"].get(0).cloned());
    sandbox.freeze(&worker);
    sandbox.crawl(format!("{} --detach", site.url("/"))).exits(0);
    sandbox.run("holdfast watchdog enable").exits(0);
    // This pass waits for the frozen worker to take the job.
    let frozen = sandbox.start("holdfast watchdog run --apply --min-running 1");
    eventually("it is in its pass", || sandbox.history("1").contains(&"urged".into()).then_some(()));
    sandbox.freeze(&frozen);

    sandbox.run("holdfast status --check").exits(3).prints("a watchdog is frozen; kill process");
    sandbox.run("holdfast watchdog run --apply --json").exits(3).says("in its place").prints(r#""mode":"applied""#);
    drop(frozen.kill());
    eventually("its lock is gone", || alerts(&sandbox).is_empty().then_some(()));
    sandbox.run("holdfast watchdog run --apply").exits(0);
}
