//! Output files, exit codes, and restoring a store.

use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, items, text, tree, tree_titles};

/// A site whose `/item/0` is refused from its second request on.
fn site_that_later_refuses() -> Site {
    Site::new(|hit| if hit.number() == Some(0) && hit.attempt > 1 { Reply::status(403) } else { Reply::leaf("Item") })
}

#[test]
fn export_treats_a_job_that_is_not_verified_as_crawl_does() {
    let site = site_that_later_refuses();
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 3));
    sandbox.crawl("urls.txt -o good.csv").exits(0);
    let good = sandbox.read("good.csv");

    sandbox.crawl("urls.txt --again").exits(3);
    sandbox.run("holdfast export -o good.csv").exits(3).says("good.partial.csv");
    assert_eq!((&sandbox.read("good.csv"), sandbox.read("good.partial.csv").lines().count()), (&good, 3));
    assert_eq!(sandbox.run("holdfast export -o -").exits(3).stdout.lines().count(), 2);
    sandbox.run("holdfast export -o asked.csv --partial").exits(3);
    sandbox.crawl("urls.txt --again --detach").exits(0);
    sandbox.run("holdfast export -o good.csv").exits(4);
    assert_eq!(sandbox.read("good.csv"), good);

    sandbox.run("holdfast export 1 -o good.csv").exits(0);
    assert_eq!(sandbox.files_beside_the_store(), ["asked.csv", "good.csv", "urls.txt"]);
}

#[test]
fn a_name_that_promises_another_format_is_refused() {
    let site = site_that_later_refuses();
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/")).exits(0);
    for output in ["x.xls", "x.md", "x.jsonl.xz", "x.csv.bz2 --format csv"] {
        sandbox
            .run(&format!("holdfast export -o {output}"))
            .exits(2)
            .says("end its name in one of .jsonl, .json, .csv");
    }
    for output in ["x", "x.ndjson", "x.txt --format csv"] {
        sandbox.run(&format!("holdfast export -o {output}")).exits(0);
    }
    assert_eq!(sandbox.files_beside_the_store(), ["x", "x.ndjson", "x.txt"]);
}

#[test]
fn an_idle_worker_answers_for_the_jobs_that_ended_in_its_time() {
    for sandbox in [Sandbox::on_sqlite(), Sandbox::on_postgres()] {
        let site = site_that_later_refuses();
        for code in [0, 3] {
            sandbox.crawl(format!("{} --again --detach", site.url("/item/0"))).exits(0);
            sandbox.run("holdfast worker --until-idle").exits(code);
        }
        sandbox.crawl(format!("{} --detach", site.url("/item/1"))).exits(0);
        sandbox.run("holdfast worker --until-idle").exits(0);
    }
}

/// A store with one job, which `backup.db` holds too, and a second job whose crawl has been killed.
fn killed_after_a_backup(site: &Site) -> Sandbox {
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/")).exits(0);
    sandbox.run("holdfast db backup backup.db").exits(0);
    std::fs::copy(sandbox.path("holdfast.db"), sandbox.path("copied.db")).unwrap();
    let stuck = Site::new(|_| Reply::silence());
    let crawl = sandbox.start_crawl(stuck.url("/"));
    stuck.wait_for("/");
    sandbox.run("holdfast db restore backup.db").exits(1).says("is in use by process");
    crawl.kill();
    assert!(sandbox.path("holdfast.db-wal").metadata().unwrap().len() > 0);
    sandbox
}

#[track_caller]
fn assert_is_the_backup(sandbox: &Sandbox) {
    assert_eq!((sandbox.json("jobs list").len(), sandbox.titles()), (1, tree_titles(20)));
    sandbox.run("holdfast db check").exits(0);
}

#[test]
fn a_restored_store_never_meets_the_log_of_the_one_that_it_replaces() {
    let site = Site::new(|hit| tree(hit, 20));
    for backup in ["backup.db", "copied.db"] {
        let sandbox = killed_after_a_backup(&site);
        let bytes = std::fs::read(sandbox.path(backup)).unwrap();
        let kept = text(&sandbox.json(&format!("db restore {backup}"))[0]["kept"]);
        assert_is_the_backup(&sandbox);
        assert!(std::fs::read(sandbox.path(backup)).unwrap() == bytes);
        assert_eq!(sandbox.json(&format!("jobs list --db {kept}")).len(), 2);
    }
}

#[test]
fn a_backup_that_is_copied_over_a_killed_store_ignores_its_log() {
    let site = Site::new(|hit| tree(hit, 20));
    let sandbox = killed_after_a_backup(&site);
    assert_eq!(sandbox.json("jobs list").len(), 2, "the store's own log counts");
    sandbox.run("cp backup.db holdfast.db").exits(0);
    assert_is_the_backup(&sandbox);
    sandbox.crawl(format!("{} --again", site.url("/"))).exits(0).says("starting job 2");
}

#[test]
fn a_damaged_store_is_restored_and_a_damaged_backup_changes_nothing() {
    let site = Site::new(|hit| tree(hit, 20));
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(site.url("/")).exits(0);
    sandbox.run("holdfast db backup backup.db").exits(0);
    let bytes = std::fs::read(sandbox.path("backup.db")).unwrap();
    sandbox.write("half.db", &bytes[..bytes.len() / 2]);
    sandbox.write("empty.db", "");
    for (file, message) in
        [("half.db", "is damaged"), ("empty.db", "not a backup"), ("none.db", "not a file"), ("holdfast.db", "itself")]
    {
        sandbox.run(&format!("holdfast db restore {file}")).exits(2).says(message);
    }
    assert_eq!(sandbox.files(), ["backup.db", "empty.db", "half.db", "holdfast.db"]);
    assert_is_the_backup(&sandbox);

    sandbox.run("cp half.db holdfast.db; holdfast status").exits(1).says("db restore");
    sandbox.run("holdfast db restore backup.db").exits(0);
    assert_is_the_backup(&sandbox);
}

#[test]
fn a_backup_goes_back_into_an_empty_schema_and_no_other() {
    let site = Site::new(|hit| tree(hit, 250));
    let old = Sandbox::on_postgres();
    let new = Sandbox::on_postgres();
    old.crawl(site.url("/")).exits(0);
    old.run("holdfast db backup backup.db").exits(0);
    let restore = format!("holdfast db restore {}", old.path("backup.db").display());
    old.run(&restore).exits(1).says("is not empty");
    new.run(&restore).exits(0);
    assert_eq!(new.records(), old.records());
    new.crawl(format!("{} --name next --max-pages 2", site.url("/"))).exits(0).says("starting job 2");
    new.run("holdfast db check").exits(0);
}

#[test]
fn a_backup_from_the_first_release_is_restored_into_either_store_and_left_as_it_was() {
    let old = Sandbox::on_sqlite();
    old.restore("format-1");
    let backup = old.path("holdfast.db");
    let bytes = std::fs::read(&backup).unwrap();
    for new in [Sandbox::on_sqlite(), Sandbox::on_postgres()] {
        new.run(&format!("holdfast db restore {}", backup.display())).exits(0);
        new.run("holdfast db check").exits(0);
        assert_eq!((new.json("jobs list").len(), new.json("export pages").len()), (3, 5));
    }
    assert!(std::fs::read(&backup).unwrap() == bytes);
}
