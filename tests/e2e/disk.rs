//! The disk guard, and what the watchdog may do to whoever locks a SQLite store.

use std::fs::File;
use std::path::Path;

use rustix::fs::{FallocateFlags, fallocate};
use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, tree, tree_titles};

#[test]
fn work_pauses_while_the_disk_is_nearly_full_and_then_goes_on() {
    // The usual temporary directory may be in memory, which the filler file would use up.
    let sandbox = Sandbox::on_sqlite().moved_to(Path::new(env!("CARGO_TARGET_TMPDIR")));
    let site = Site::new(|hit| tree(hit, 20));
    let disk = rustix::fs::statvfs(sandbox.path("")).unwrap();
    let free = disk.f_bavail * disk.f_frsize;
    // The filler file is large, so that other activity on this disk makes no difference.
    let filler_size = (free / 2).min(8 << 30);
    fallocate(File::create(sandbox.path("ballast")).unwrap(), FallocateFlags::empty(), 0, filler_size).unwrap();
    let crawl = sandbox.start_crawl(format!("{} --min-free {}", site.url("/"), free - filler_size / 2));
    sandbox.wait_for_job(|job| job["health"] == "waiting");
    sandbox.run("holdfast status --check").exits(3).prints("the disk is nearly full");
    assert_eq!(site.hits().len(), 0);
    std::fs::remove_file(sandbox.path("ballast")).unwrap();
    crawl.wait().exits(0).says("resuming, since");
    assert_eq!(sandbox.titles(), tree_titles(20));
}

#[test]
fn a_program_that_is_not_holdfast_is_never_ended() {
    let sandbox = Sandbox::on_sqlite();
    let site = Site::new(|_| Reply::leaf("Fine"));
    sandbox.crawl(site.url("/")).exits(0);
    let script = "import sqlite3, sys; db = sqlite3.connect('holdfast.db'); db.execute('BEGIN IMMEDIATE'); print('locked', file=sys.stderr, flush=True); input()";
    let mut other = sandbox.start(&format!("exec python3 -c \"{script}\""));
    other.wait_to_say("locked");
    other.freeze();
    sandbox.run("holdfast watchdog enable").exits(0);
    sandbox.run("holdfast watchdog run --apply").exits(3).says("could not be identified as a holdfast process");
    assert!(other.is_running());
}

#[test]
fn one_watchdog_acts_at_a_time() {
    let sandbox = Sandbox::on_sqlite();
    let site = Site::new(|_| Reply::leaf("Fine"));
    sandbox.crawl(site.url("/")).exits(0);
    sandbox.run("holdfast watchdog enable").exits(0);
    let lock = File::create(sandbox.path("holdfast.db-watchdog-lock")).unwrap();
    lock.lock().unwrap();
    assert_eq!(sandbox.json("watchdog run --apply")[0]["mode"], "busy");
    sandbox.write("holdfast.db-watchdog-pass", r#"{"since":"2020-01-01T00:00:00Z"}"#);
    sandbox.run("holdfast watchdog run --apply").exits(3).says("has held the lock since 2020");
    lock.unlock().unwrap();
    assert_eq!(sandbox.json("watchdog run --apply")[0]["mode"], "applied");
}
