//! `db`, `jobs ack` and `metrics`.

use testkit::{Gate, Reply, Site};

use super::new_sandbox;
use crate::board::Board;
use crate::sandbox::{items, tree, tree_titles};

#[test]
fn a_backup_of_a_running_crawl_resumes_to_the_same_result() {
    let sandbox = new_sandbox();
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |hit| if hit.number() == Some(20) { tree(hit, 60).once(&held) } else { tree(hit, 60) });
    let crawl = sandbox.start_crawl(site.url("/"));
    site.wait_for("/page/20");
    sandbox.run("holdfast db backup copy.db").exits(0);
    sandbox.run("holdfast db backup copy.db").exits(2).says("never overwrites");
    gate.open();
    crawl.wait().exits(0);
    sandbox.crawl(format!("{} --db copy.db", site.url("/"))).exits(0).says("resuming job 1");
    let titles = sandbox.json("export --db copy.db").into_iter().map(|record| crate::sandbox::text(&record["title"]));
    assert_eq!((crate::sandbox::sorted(titles), site.count("/")), (tree_titles(60), 1));
}

#[test]
fn a_backup_keeps_a_monitors_baseline() {
    let board = Board::new(new_sandbox(), "");
    board.once(0);
    board.sandbox.run("holdfast db backup copy.db").exits(0);
    board.list(0..4).sandbox.run("holdfast watch s.toml --once --db copy.db").exits(0).says("1 new");
}

#[test]
fn check_finds_totals_that_do_not_add_up() {
    let sandbox = new_sandbox();
    let site = Site::new(|hit| tree(hit, 5));
    sandbox.crawl(site.url("/")).exits(0);
    sandbox.run("holdfast db check").exits(0).says("is sound");
    sandbox.execute("DELETE FROM records WHERE url LIKE '%/page/1'");
    sandbox.run("holdfast db check").exits(1).prints("job 1 should have 5 records, and has 4");
}

#[test]
fn prune_keeps_the_last_verified_job_and_ack_quiets_a_degraded_one() {
    let sandbox = new_sandbox();
    let site = Site::new(|hit| if hit.attempt < 3 { Reply::leaf("Fine") } else { Reply::status(403) });
    for code in [0, 0, 3, 3] {
        sandbox.crawl(format!("{} --again --name 'a \"b\"'", site.url("/"))).exits(code);
    }
    let ids = |command: &str, field: &str| {
        sandbox.json(command).iter().map(|job| job[field].as_u64().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(
        [ids("db prune --keep 1", "job"), ids("db prune --keep 1 --apply", "job"), ids("jobs list", "id")],
        [[1, 3], [1, 3], [4, 2]]
    );
    sandbox.run("holdfast metrics").prints("holdfast_job_needs_attention{source=\"a \\\"b\\\"\"} 1\n");
    let sample = serde_json::json!({ "name": "holdfast_job_id", "labels": { "source": "a \"b\"" }, "value": 4 });
    assert!(sandbox.json("metrics").contains(&sample));
    sandbox.run("holdfast jobs ack 2").exits(2).says("only a degraded job");
    sandbox.run("holdfast jobs ack 4").exits(0);
    sandbox.run("holdfast status --check").exits(0);
    sandbox.run("holdfast retry").exits(0);
    sandbox.run("holdfast worker --until-idle").exits(3);
    sandbox.run("holdfast status --check").exits(3);
}

#[test]
fn a_degraded_job_needs_attention_while_the_next_one_runs() {
    let sandbox = new_sandbox();
    let site = Site::new(|hit| if hit.attempt == 1 { Reply::status(403) } else { Reply::silence() });
    sandbox.crawl(site.url("/")).exits(3);
    let _next = sandbox.start_crawl(format!("{} --again", site.url("/")));
    sandbox.wait_for_job(|job| job["id"] == 2);
    sandbox.run("holdfast status --check").exits(3).prints("job 1 needs attention");
}

#[test]
#[cfg_attr(not(feature = "crash-points"), ignore = "needs the crash-points feature")]
fn a_worker_finishes_an_edit_whose_command_was_killed_and_fetches_nothing_that_it_excludes() {
    let sandbox = new_sandbox();
    let site = Site::new(|_| Reply::leaf("Page"));
    sandbox.list(items(&site, 5010));
    sandbox.crawl("urls.txt --detach").exits(0);
    let edit = "export HOLDFAST_CRASH_LOG=crashes; holdfast crawl urls.txt --detach --exclude '[0-8]$|[1-9].$'";
    while sandbox.job()["counts"]["skipped"] == 0 {
        assert_eq!(sandbox.run(edit).code, None);
    }
    assert_eq!(sandbox.job()["counts"]["queued"], 60);
    sandbox.run("holdfast worker --until-idle").exits(0);
    assert_eq!((sandbox.records().len(), site.count("/item/5008"), site.count("/item/5009")), (51, 0, 1));
}
