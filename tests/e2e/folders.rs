//! Watching a folder of sources, with the defaults that they share.

use testkit::eventually;

use crate::editable::Editable;
use crate::sandbox::Sandbox;

fn folder(web: &Editable, defaults: &str) -> Sandbox {
    let sandbox = Sandbox::on_sqlite();
    std::fs::create_dir(sandbox.path("w")).unwrap();
    sandbox.write("w/defaults.toml", format!("{defaults}\n[[notify]]\nwebhook = '{}'", web.site.url("/hook")));
    sandbox
}

fn add(sandbox: &Sandbox, web: &Editable, name: &str, rest: &str) {
    web.html(&format!("/{name}"), "<p>Open");
    sandbox.write(&format!("w/{name}.toml"), format!("start = '{}'\n{rest}", web.site.url(format!("/{name}"))));
}

#[test]
fn a_broken_file_is_reported_once_and_fails_the_run_while_the_others_go_on() {
    let web = Editable::new();
    let sandbox = folder(&web, "fetch.headers.a = '1'\nschedule.cron = '0 7 * * *'");
    add(&sandbox, &web, "good", "fetch.headers.b = '2'\nschedule.every = '1h'");
    add(&sandbox, &web, "bad", "shedule = 1");
    for _ in 0..2 {
        sandbox.run("holdfast watch w --once").exits(3).says("w/bad.toml:2");
    }
    let hit = web.site.hits().into_iter().rfind(|hit| hit.path == "/good").unwrap();
    assert_eq!((hit.header("a"), hit.header("b"), web.site.count("/good")), ("1", "2", 2));
    assert_eq!(web.received().iter().map(|message| &message["type"]).collect::<Vec<_>>(), ["broken_source"]);

    std::fs::remove_file(sandbox.path("w/bad.toml")).unwrap();
    sandbox.run("holdfast sources sync w --apply").exits(0);
    assert_eq!(sandbox.json("sources list").len(), 1);
    sandbox.write("w/defaults.toml", "\n\nfetch.timout = '1s'");
    sandbox.run("holdfast watch w --once").exits(3).says("w/defaults.toml:3").says("as a default for w/good.toml");
}

#[test]
fn files_that_are_added_edited_and_removed_are_noticed() {
    let web = Editable::new();
    let sandbox = folder(&web, "schedule.every = '1h'\nwatch = {}");
    add(&sandbox, &web, "first", "");
    let watch = sandbox.start("holdfast watch w");
    watch.wait_to_say("first: cycle 1 is the baseline");

    add(&sandbox, &web, "second", "shedule = 1");
    watch.wait_to_say("unknown key `shedule`");
    add(&sandbox, &web, "second", "");
    watch.wait_to_say("second: cycle 2 is the baseline");
    eventually("the new source counts as attended", || {
        (sandbox.run("holdfast status --check").code == Some(0)).then_some(())
    });

    std::fs::remove_file(sandbox.path("w/first.toml")).unwrap();
    watch.wait_to_say("first is retired");
    web.html("/second", "<p>Closed");
    sandbox.write("w/defaults.toml", sandbox.read("w/defaults.toml").replace("1h", "2h"));
    watch.wait_to_say("1 changed");
    assert_eq!(web.site.count("/first"), 1);
    assert_eq!(web.received().last().unwrap()["changed"][0]["text"], "Closed");
}

#[test]
fn the_example_folder_runs_and_writes_its_feed() {
    let web = Editable::new();
    let sandbox = folder(&web, "");
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/watches")).unwrap() {
        let entry = entry.unwrap();
        let text = std::fs::read_to_string(entry.path()).unwrap().replace("https://shop.example", &web.site.url(""));
        sandbox.write(&format!("w/{}", entry.file_name().display()), text);
    }
    web.html("/terms", "<main>Pay within 30 days.</main>");
    web.html("/offers/1", "<h1>Lamp</h1><p class=price>$70<p class=stock>Sold out");
    sandbox.run("holdfast watch w --once").exits(0).says("waits for its digest");
    assert!(sandbox.read("w/news.xml").contains("<title>past the bound: Lamp</title>"));
}
