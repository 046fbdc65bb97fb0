//! Registered sources, and workers that run them.

use testkit::{Gate, Reply, Site, eventually};

use super::new_sandbox;
use crate::board::{Board, numbers};
use crate::sandbox::{Sandbox, text, tree};

fn sync(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    sandbox
        .json(&format!("sources sync {arguments}"))
        .iter()
        .map(|step| format!("{} {}", text(&step["action"]), text(&step["source"])))
        .collect()
}

#[test]
fn sync_shows_a_diff_and_changes_only_what_it_is_told_to() {
    let sandbox = new_sandbox();
    for name in ["a", "b"] {
        sandbox.write(&format!("{name}.toml"), "start = 'http://127.0.0.1:9/'");
    }
    assert_eq!(sync(&sandbox, "."), ["add a", "add b"]);
    sandbox.run("holdfast sources list").exits(1).says("does not exist");
    assert_eq!(
        [sync(&sandbox, ". --apply"), sync(&sandbox, ". --apply")],
        [["add a", "add b"], ["unchanged a", "unchanged b"]]
    );
    sandbox.write("a.toml", "start = 'http://127.0.0.1:9/'\nfetch.per_host = 5");
    let before = sandbox.content();
    sandbox
        .run("holdfast sources sync a.toml --prune")
        .exits(0)
        .prints("per_host was 2, is now 5")
        .prints("remove     b");
    assert_eq!(sandbox.content(), before);
    assert_eq!(
        [sync(&sandbox, "a.toml --apply"), sync(&sandbox, "a.toml --apply --prune")],
        [["change a", "extra b"], ["unchanged a", "remove b"]]
    );
    assert_eq!(sandbox.json("sources list").iter().map(|source| &source["revision"]).collect::<Vec<_>>(), [2]);
    sandbox.write("b.toml", "fetch.proxy = 'http://me:hunter2@127.0.0.1:9'");
    sandbox.run("holdfast sources sync . --apply").exits(2).says("write it as ${VARIABLE}");
}

#[test]
fn a_scope_fix_reaches_a_running_job() {
    let sandbox = new_sandbox();
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/" => Reply::page("Home", ["/video/1", "/video/2", "/video/3", "/docs"]),
        "/docs" => Reply::leaf("Docs").once(&held),
        _ => Reply::silence(),
    });
    let settings = "schedule.every = '1d'\nfetch.timeout = '1h'\nscope.follow = true";
    sandbox.source(&site.url("/"), settings);
    sync(&sandbox, "s.toml --apply");
    let _worker = sandbox.start("holdfast worker");
    site.wait_for("/video/1");
    assert_eq!(sandbox.job()["revision"], 1);
    sandbox.source(&site.url("/"), &format!("{settings}\nscope.exclude = 'video'"));
    sandbox.run("holdfast sources sync s.toml --apply").exits(0).prints("switches to the new settings");
    gate.open();
    sandbox.wait_for_job(|job| job["status"] == "verified");
    sandbox
        .run("holdfast jobs show 1")
        .prints("2 of the registered source")
        .prints("revised: exclude was unset, is now video");
    assert_eq!((sandbox.titles(), site.count("/")), (vec!["Docs".into(), "Home".into()], 1));
}

#[test]
fn workers_run_a_recurring_crawl_one_job_at_a_time_and_prune_it() {
    let sandbox = new_sandbox();
    let site = Site::new(|hit| tree(hit, 5));
    sandbox.list(crate::sandbox::items(&site, 3));
    sandbox.write("s.toml", "lists = 'urls.txt'\nschedule = { every = '100ms', keep = 3 }");
    sync(&sandbox, "s.toml --apply");
    let workers = [(); 2].map(|()| sandbox.start("holdfast worker"));
    sandbox.wait_for_job(|job| job["id"].as_u64() > Some(5));
    for worker in &workers {
        worker.signal("TERM");
    }
    for worker in workers {
        worker.wait().exits(143);
    }
    let jobs = sandbox.json("jobs list");
    assert_eq!(jobs.len(), 3);
    for job in &jobs[1..] {
        assert_eq!(job["status"], "verified", "{job}");
        assert_eq!(job["records"], 3, "{job}");
    }
    assert!(jobs.windows(2).all(|pair| text(&pair[1]["finished_at"]) <= text(&pair[0]["started_at"])));
}

#[test]
fn a_worker_runs_a_registered_monitor_as_watch_would() {
    let pings = Site::new(|_| Reply::status(200));
    let settings = format!(
        "schedule.every = '100ms'\nwatch = {{ health_file = 'health.json', heartbeat_url = '{}' }}",
        pings.url("/ping")
    );
    let board = Board::new(new_sandbox(), &settings);
    sync(&board.sandbox, "s.toml --apply");
    board.sandbox.run("holdfast worker --until-idle").exits(0);
    assert!(board.sandbox.read("health.json").contains("\"baseline\":true"));
    assert_eq!(pings.count("/ping"), 1);
    let _worker = board.list(0..4).sandbox.start("holdfast worker");
    assert_eq!(numbers(&board.server.wait_for(1)[0].text), [3]);
}

#[test]
fn a_source_that_no_worker_can_run_needs_attention() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::leaf("Fine"));
    sandbox.source(&site.url("/"), "schedule.every = '1d'\nverify.stall_after = '1ms'\nfetch.headers.X = '${TOKEN}'");
    sandbox.run("export TOKEN=x; holdfast sources sync s.toml --apply").exits(0);
    sandbox.run("holdfast worker --until-idle").says("leaving the source s");
    eventually("it is overdue", || {
        Some(sandbox.run("holdfast status --check")).filter(|status| status.code == Some(3))
    })
    .prints("TOKEN is not set");
    sandbox.run("export TOKEN=x; holdfast worker --until-idle").exits(0);
    sandbox.run("holdfast status --check").exits(0);
}
