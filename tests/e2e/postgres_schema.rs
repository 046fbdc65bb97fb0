//! A store's schema on a PostgreSQL server.

use testkit::{Reply, Schema, Site, eventually};

use crate::sandbox::{Sandbox, tree, tree_titles};

#[test]
fn many_processes_can_create_one_store_at_once() {
    let site = Site::new(|hit| tree(hit, 20));
    let sandbox = Sandbox::on_postgres();
    sandbox.run("holdfast status").exits(1).says("does not exist");
    let commands = ["worker --until-idle".into(), format!("crawl {}", site.url("/"))];
    let processes: Vec<_> =
        commands.iter().cycle().take(8).map(|command| sandbox.start(&format!("holdfast {command}"))).collect();
    for process in processes {
        process.wait().exits(0);
    }
    assert_eq!((sandbox.json("jobs list").len(), sandbox.titles(), sandbox.files()), (1, tree_titles(20), vec![]));
}

#[test]
fn another_programs_schema_or_a_newer_one_is_refused_and_left_alone() {
    let schema = Schema::default();
    let sandbox = Sandbox::on_sqlite();
    let worker = format!("holdfast worker --until-idle --db '{}'", schema.url());
    schema.query(&format!("CREATE SCHEMA {}; CREATE TABLE jobs (salary int)", schema.name()));
    sandbox.run(&worker).exits(1).says("is not a holdfast store");
    assert_eq!(schema.query("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"), ["jobs"]);

    schema.query("DROP TABLE jobs");
    sandbox.run(&worker).exits(0);
    schema.query("UPDATE holdfast_format SET version = 99");
    sandbox.run(&worker).exits(1).says("from a newer holdfast");
}

#[test]
fn a_worker_that_freezes_inside_a_write_does_not_block_the_others() {
    let site = Site::new(|hit| tree(hit, 1000).after(1));
    let schema = Schema::default();
    let sandbox = Sandbox::on_sqlite();
    let command = |name: &str| format!("{} --lease 4s --db '{}&application_name={name}'", site.url("/"), schema.url());
    let frozen = sandbox.start_crawl(command(schema.name()));
    site.wait_for_hits(10);
    let holds_the_job = format!(
        "SELECT 1 FROM pg_stat_activity, jobs WHERE application_name = '{}' AND state = 'idle in transaction' AND backend_xid = jobs.xmax",
        schema.name()
    );
    eventually("it is caught with the job locked", || {
        frozen.freeze();
        schema.query(&holds_the_job).pop().or_else(|| {
            frozen.signal("CONT");
            None
        })
    });
    sandbox.crawl(command("heir")).exits(0).says("1,000 records");
    frozen.signal("CONT");
    frozen.wait().exits(0);
}

#[test]
fn text_that_postgresql_cannot_hold_or_index_blocks_nothing() {
    let noise = || std::iter::repeat_with(fastrand::alphanumeric).take(6000).collect::<String>();
    let directory = format!("/{}/", noise());
    let host = format!("http://{}.invalid/", noise());
    let site = Site::new(move |_| Reply::page("A\0B", [&host]).header("Set-Cookie", format!("{}=1", &noise()[..3500])));
    let sandbox = Sandbox::on_postgres();
    sandbox.crawl(format!("{} --include . --backoff none", site.url(directory))).exits(0);
    assert_eq!(sandbox.titles(), ["A\u{fffd}B"]);
}

#[test]
fn a_peer_that_stalls_where_the_server_does_not_time_it_out_is_evicted() {
    let site = Site::new(|hit| tree(hit, 5));
    let schema = Schema::default();
    let sandbox = Sandbox::on_sqlite();
    let db = format!("--db '{}'", schema.url());
    sandbox.crawl(format!("{} --detach {db}", site.url("/"))).exits(0);
    let _stalled = schema.hold("SET application_name = holdfast; BEGIN; SELECT 1 FROM jobs FOR UPDATE");
    sandbox
        .run(&format!("holdfast worker --until-idle --lease 2s {db}"))
        .exits(0)
        .says("had stalled")
        .says("job 1 is verified");
}
