//! Runs a store through every operation, killing the process before and after each commit, sync, rename and send.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use testkit::{Finished, Hit, Process, Reply, Site, eventually};

use crate::board::{Board, RULE, numbers};
use crate::members::{Members, PASSWORD};
use crate::sandbox::{Sandbox, items, text, tree, tree_titles};
use crate::server::BEARER;
use crate::warc;

/// Whatever has a crash point is written in one of these ways.
const MARKS: [&str; 7] = [
    "self.write(",
    "Access::Progress, |",
    "crash::around(\"send",
    "durable::sync(",
    "durable::sync_directory(",
    "durable::publish(",
    "Access::Write, |",
];

/// Runs commands with crash points enabled, and restarts them after each crash.
struct CrashRunner<'a> {
    sandbox: &'a Sandbox,
    /// Each `file:line`, with the sides on which it has crashed.
    crashed: BTreeMap<String, BTreeSet<String>>,
}

impl CrashRunner<'_> {
    fn start(&self, command: &str) -> Process {
        self.sandbox.start(&format!(
            "export HOLDFAST_CRASH_LOG=crashes HOLDFAST_TOKEN=a-token-for-the-tests; holdfast {command}"
        ))
    }

    /// Restarts a command after each crash, until it exits by itself.
    fn run(&self, command: &str) -> Finished {
        std::iter::repeat_with(|| self.start(command).wait()).find(|run| run.code.is_some()).unwrap()
    }

    /// Restarts a long-running command after each crash, until `is_done` returns true.
    fn run_until(&self, command: &str, is_done: impl Fn(&Process) -> bool) {
        loop {
            let mut process = self.start(command);
            if eventually(command, || {
                is_done(&process).then_some(true).or_else(|| (!process.is_running()).then_some(false))
            }) {
                return;
            }
            assert_eq!(process.wait().code, None, "{command}");
        }
    }

    /// Starts `serve` and sends it a request, again after each crash, until the request succeeds.
    fn call_api(&self, line: &str, body: &str) {
        self.run_until("serve --listen 127.0.0.1:0", |server| {
            let address = server.wait_for_line(" is at http://");
            let mut answer = String::new();
            let request = format!(
                "{line} HTTP/1.0\r\nHost: localhost\r\n{BEARER}\r\nContent-Length: {}\r\n\r\n{body}",
                body.len()
            );
            let exchange = |mut stream: TcpStream| {
                stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut answer))
            };
            let _fails_if_crashed = TcpStream::connect(address.split('/').next().unwrap()).and_then(exchange);
            answer.starts_with("HTTP/1.0 20")
        });
    }

    /// Records the crashes so far and clears the crash log, so that every crash point fires again.
    fn rearm(&mut self) -> &Self {
        for line in std::fs::read_to_string(self.sandbox.path("crashes")).unwrap_or_default().lines() {
            let place = line.split(':').take(2).collect::<Vec<_>>().join(":");
            self.crashed.entry(place).or_default().insert(line.rsplit(' ').nth(1).unwrap().into());
        }
        self.sandbox.write("crashes", "");
        self
    }
}

fn crawl_with_an_archive(runner: &CrashRunner<'_>) {
    let sandbox = runner.sandbox;
    let site = Site::new(|hit| tree(hit, 12));
    sandbox.write("cookies.txt", "127.0.0.1\tFALSE\t/\tFALSE\t0\ta\tb\n");
    sandbox.write(
        "site.toml",
        format!(
            "start = '{}'\nscope.follow = true\nfetch.cookies = 'cookies.txt'\narchive.dir = 'warc'\nfiles.match = '/page/1$'",
            site.url("/")
        ),
    );
    // These crashes can look like one page killing the worker three times. `retry` queues such a page again.
    while runner.run("crawl site.toml -o pages.jsonl").code != Some(0) {
        sandbox.run("holdfast retry --reason crashes_worker").exits(0).says("again in job");
    }
    assert_eq!((sandbox.titles(), sandbox.read("pages.jsonl").lines().count()), (tree_titles(12), 12));
    assert_eq!(
        warc::responses(&sandbox.path("warc"))
            .iter()
            .filter(|line| line.ends_with(" 200"))
            .collect::<BTreeSet<_>>()
            .len(),
        12
    );

    std::fs::remove_dir_all(sandbox.path("files")).unwrap();
    while runner.run("crawl site.toml").code != Some(0) {
        sandbox.run("holdfast retry --reason crashes_worker").exits(0).says("again in job");
    }
    assert!(crate::saved_files::saved(sandbox, "files", &site)["page/1#.html"].contains("Page 1"));

    let mut noise = vec![0; 33 << 20];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let large = Site::new(move |_| Reply::ok("video/mp4", noise.clone()));
    runner.run(&format!("crawl {} --warc large", large.url("/"))).exits(0);
    assert!(warc::all(&sandbox.path("large"), "response").iter().any(|record| record.payload().len() == 33 << 20));
}

fn login(runner: &CrashRunner<'_>) {
    let sandbox = runner.sandbox;
    let members = Members::new();
    members.source(sandbox, 3, "name = 'members'");
    sandbox.write("members.toml", sandbox.read("s.toml").replace("${PASSWORD}", PASSWORD));
    while runner.run("crawl members.toml").code != Some(0) {
        sandbox.run("holdfast retry --reason crashes_worker").exits(0).says("again in job");
    }
    assert_eq!(sandbox.records().len(), 3);
}

fn monitor(runner: &mut CrashRunner<'_>, board: &Board) {
    let pings = Site::new(|_| Reply::status(200));
    board.edit(
        &format!("schedule.keep = 1\nwatch = {{ heartbeat_url = '{}', alert_after = 99 }}\n{RULE}", pings.url("/")),
        "",
    );
    board.once(0);
    board.list(0..5);
    runner.rearm().run("watch s.toml --once");
    board.once(0);
    let mails = board.unread();
    assert!(mails.len() > 1, "a crash after a send leads to another");
    for mail in &mails {
        assert_eq!(mail.raw, mails[0].raw);
        assert_eq!(numbers(&mail.text), [3, 4]);
    }

    runner.run("watch s.toml --once").exits(0);
    assert_eq!(board.unread(), []);
    notices(runner, board);
    runner.run("watch s.toml --retire");
    assert_eq!(board.sandbox.json("status")[0]["needs_attention"], false);
}

fn notices(runner: &CrashRunner<'_>, board: &Board) {
    let sandbox = runner.sandbox;
    let source = sandbox.read("s.toml");
    sandbox.write("s.toml", "start = ");
    runner.run("watch s.toml --once").exits(2);
    sandbox.write("s.toml", source);

    let hits = board.serve(|_| Reply::silence()).site.total();
    let watch = sandbox.start("holdfast watch s.toml --once");
    board.site.wait_for_hits(hits + 1);
    watch.kill();
    sandbox.run("holdfast jobs pause s").exits(0);
    runner.run("watch s.toml --once").exits(4);
    sandbox.run("holdfast jobs resume s").exits(0);
    board.list(0..5).once(0);
    let told: BTreeSet<_> = board.unread().into_iter().map(|mail| (mail.subject, mail.id)).collect();
    assert_eq!(
        told.iter().map(|(subject, _)| subject).collect::<Vec<_>>(),
        ["s: it is paused", "s: the monitor cannot start"]
    );
}

fn printed_news(runner: &CrashRunner<'_>, board: &Board) {
    runner.sandbox.write("plain.toml", format!("start = '{}'\n[watch]\n{RULE}", board.site.url("/list?plain")));
    board.list(0..4).sandbox.run("holdfast watch plain.toml --once").exits(0);
    board.list(0..5);
    runner.run("watch plain.toml --once >> printed").exits(0);
    assert!(runner.sandbox.read("printed").contains("plain: new: Item 4"));
}

fn outbox(runner: &CrashRunner<'_>, board: &Board) {
    let sandbox = runner.sandbox;
    // The webhook is slow, so that the sender has to renew its claim.
    let hook = Site::new(|_| Reply::status(500).after(1300));
    sandbox.write(
        "hook.toml",
        format!("start = '{}'\n[watch]\n{RULE}\n[[notify]]\nwebhook = '${{HOOK}}'", board.site.url("/list")),
    );
    let watch = format!("export HOOK={}; holdfast watch hook.toml --once", hook.url("/"));
    sandbox.run(&watch).exits(0);
    board.list(0..6);
    let armed = format!("export HOLDFAST_CRASH_LOG=crashes; {watch}");
    std::iter::repeat_with(|| sandbox.run(&armed)).find(|run| run.code.is_some()).unwrap().exits(4);
    let pending = || sandbox.json("outbox list --status pending");
    let id = pending()[0]["id"].clone();
    runner.run(&format!("outbox retry {id}")).exits(0);
    runner.run("outbox send").says("cannot be sent from here");
    assert_eq!(pending().len(), 1);
    runner.run(&format!("outbox drop {id}"));
    assert_eq!(pending().len(), 0);
}

fn orders(runner: &CrashRunner<'_>) {
    let sandbox = runner.sandbox;
    let site = Site::new(|_| Reply::status(403));
    let crawl = format!("crawl {}", site.url("/"));
    let status = || text(&sandbox.job()["status"]);
    runner.run(&format!("{crawl} --detach --delay 1s")).exits(0);
    let job = sandbox.job()["id"].clone();
    runner.run(&format!("jobs pause {job}")).exits(0);
    assert_eq!(status(), "paused");
    runner.run(&format!("jobs resume {job}")).exits(0);
    runner.run("watchdog enable").exits(0);
    runner.run("watchdog run --apply --min-running 1");
    let held = format!("{crawl} --min-free 900000GiB --warc held");
    runner.run_until(&held, |_| sandbox.history("").contains(&"disk".into()));
    // The last run may not have claimed the job. Only an orphaned job is recovered, so make it one.
    let is_attended = |job: &serde_json::Value| job["status"] == "running" && job["health"] != "orphaned";
    sandbox.wait_for_job(|job| !is_attended(job));
    let worker = sandbox.start(&format!("holdfast {held}"));
    sandbox.wait_for_job(is_attended);
    worker.kill();
    sandbox.wait_for_job(|job| job["health"] == "orphaned");
    runner.run("jobs recover --apply").exits(0);
    assert_eq!(status(), "retryable");
    runner.run(&format!("{crawl} --retry-now")).exits(3);
    runner.run("retry").exits(0);
    runner.run(&crawl).exits(3);
    runner.run(&format!("jobs ack {job}")).exits(0);
    assert_eq!(
        (sandbox.fate(&site.url("/")).as_str(), &sandbox.job()["needs_attention"]),
        ("dead forbidden", &false.into())
    );
}

fn folder(runner: &CrashRunner<'_>) {
    let sandbox = runner.sandbox;
    let web = crate::editable::Editable::new();
    let source = |name: &str| format!("start = '{}'", web.site.url(format!("/{name}")));
    std::fs::create_dir(sandbox.path("w")).unwrap();
    let notify = format!("[[notify]]\nwebhook = '{}'\ndigest = '0 7 29 2 *'", web.site.url("/hook"));
    sandbox.write("w/defaults.toml", format!("schedule.every = '1h'\n{notify}"));
    sandbox.write("w/a.toml", source("a"));
    web.html("/a", "<p>Open");
    sandbox.run("holdfast watch w --once").exits(0);
    web.html("/a", "<p>Closed");
    runner.run("watch w --once -o events.jsonl").exits(0);
    sandbox.execute("UPDATE held_news SET due_at = 1");
    sandbox.write("w/bad.toml", "shedule = 1");
    runner.run("watch w --once").exits(3);
    let messages: BTreeMap<_, _> = web.received().iter().map(|it| (text(&it["id"]), text(&it["subject"]))).collect();
    let subjects: BTreeSet<_> = messages.values().map(|subject| subject.split(" (").next().unwrap()).collect();
    assert_eq!((messages.len(), subjects), (2, ["a: 1 changed", "bad.toml: the monitor cannot start"].into()));

    // Each source that a running `watch` gains changes the role of its worker.
    let mut names = (0..).map(|number| format!("n{number}"));
    let gains_a_source = |watch: &mut Process, name: String| {
        web.html(&format!("/{name}"), "<p>Open");
        sandbox.write(&format!("w/{name}.toml"), source(&name));
        eventually("it runs the source or crashes", || {
            watch.has_said(&format!("{name}: cycle")).then_some(true).or_else(|| (!watch.is_running()).then_some(false))
        })
    };
    loop {
        let mut watch = runner.start("watch w");
        if names.by_ref().take(3).all(|name| gains_a_source(&mut watch, name)) {
            break;
        }
    }
    std::fs::remove_file(sandbox.path("w/bad.toml")).unwrap();
    sandbox.run("holdfast watch w --once && holdfast watch --retire w/[an]*.toml").exits(0);
}

fn stall(runner: &CrashRunner<'_>) {
    let sandbox = runner.sandbox;
    let site = Site::new(|_| Reply::silence());
    let hook = Site::new(|_| Reply::status(200));
    sandbox.write("stuck.toml", format!("start = '{}'\n[[notify]]\nwebhook = '{}'", site.url("/"), hook.url("/")));
    let crawl = sandbox.start_crawl("stuck.toml");
    site.wait_for("/");
    crawl.kill();
    sandbox.wait_for_job(|job| job["health"] == "orphaned");
    runner.run("watchdog run --apply --max-recoveries 0");
    runner.run("outbox send").exits(0);
    assert_eq!(hook.hits().iter().map(Hit::message).collect::<BTreeSet<_>>().len(), 1, "one notice, perhaps repeated");
    runner.run("jobs cancel stuck").exits(0);
    runner.run("outbox send").exits(0);
}

fn registry(runner: &CrashRunner<'_>, board: &Board) {
    let sandbox = runner.sandbox;
    let site = Site::new(|_| Reply::leaf("Page"));
    let start = format!("start = '{}'", site.url("/"));
    sandbox.write("q.toml", &start);
    sandbox.write("lacking.toml", format!("{start}\nschedule.every = '1h'\n[[page]]\nhandler = 'absent'"));
    board.edit(&format!("schedule.every = '1h'\n[watch]\n{RULE}"), "");
    runner.run("sources sync q.toml s.toml lacking.toml --apply").exits(0);
    runner.run("crawl lacking.toml --name left --detach").exits(0);
    runner.call_api("POST /api/sources/q/run", "");
    // A job whose seeder has crashed is seeded again after a while.
    runner.run_until("worker", |_| sandbox.json("jobs list --source q").iter().any(|job| job["status"] == "verified"));
    runner.run("worker --until-idle").exits(4);
    runner.call_api("POST /api/sources/q/urls", &format!(r#"[{{"url": "{}"}}]"#, site.url("/posted")));
    runner.run("worker --until-idle").exits(4);
    runner.call_api("GET /api/sources/q/records", "");
    assert_eq!((sandbox.json("jobs list --source q").len(), sandbox.json("export q").len()), (2, 1));
    runner.run("sources sync q.toml --prune --apply").exits(0);
    assert_eq!(sandbox.json("sources list").len(), 1);
}

/// Edits a job that is too large for one transaction, and leaves it to be pruned with its host.
fn large_job(runner: &CrashRunner<'_>) {
    let sandbox = runner.sandbox;
    let site = Site::new(|_| Reply::leaf("Page"));
    let crawl = "crawl urls.txt --name big --detach";
    let counts = || ["queued", "skipped"].map(|status| sandbox.job()["counts"][status].clone());
    sandbox.list(items(&site, 5010));
    sandbox.run(&format!("holdfast {crawl}")).exits(0);
    runner.run(&format!("{crawl} --exclude '[1-9]$'")).exits(0);
    assert_eq!(counts(), [501, 4509]);
    sandbox.list(items(&site, 5005));
    runner.run(&format!("{crawl} --exclude '[1-9]$'")).exits(0);
    assert_eq!(counts(), [501, 4504]);

    sandbox.run("holdfast jobs cancel big").exits(0);
    let other_site = Site::new(|_| Reply::leaf("Page"));
    sandbox.crawl(format!("{} --name big --again", other_site.url("/"))).exits(0);
}

fn upkeep(runner: &CrashRunner<'_>) {
    runner.run("db prune --keep 1 --apply").exits(0);
    runner.run("db backup copy.db");
    runner.run("db check").exits(0);
    runner.run("db check --db copy.db").exits(0);

    let sandbox = runner.sandbox;
    let ids = || runner.sandbox.json("jobs list").into_iter().map(|job| job["id"].clone());
    let jobs: Vec<_> = ids().collect();
    if sandbox.is_on_postgres() {
        sandbox.execute("DO $$ BEGIN EXECUTE format('DROP SCHEMA %I CASCADE', current_schema()); END $$");
    }
    runner.run("db restore copy.db");
    sandbox.run("holdfast db check").exits(0);
    assert_eq!(ids().collect::<Vec<_>>(), jobs);
}

fn marked_lines(directory: &Path) -> Vec<String> {
    let of_path = |path: std::path::PathBuf| {
        let lines = || {
            (1..)
                .zip(std::fs::read_to_string(&path).unwrap().lines())
                .filter(|(_, line)| MARKS.iter().any(|mark| line.contains(mark)))
                .map(|(number, _)| format!("{}:{number}", path.display()))
                .collect()
        };
        if path.is_dir() { marked_lines(&path) } else { lines() }
    };
    std::fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| !path.ends_with("tests"))
        .flat_map(of_path)
        .collect()
}

fn live_through(sandbox: Sandbox) {
    let board = Board::new(sandbox, "");
    let mut runner = CrashRunner { sandbox: &board.sandbox, crashed: BTreeMap::new() };
    crawl_with_an_archive(runner.rearm());
    login(&runner);
    monitor(&mut runner, &board);
    printed_news(&runner, &board);
    outbox(&runner, &board);
    folder(&runner);
    orders(&runner);
    stall(&runner);
    registry(&runner, &board);
    large_job(&runner);
    upkeep(&runner);

    let (crashed, mut missed) = (&runner.rearm().crashed, marked_lines(Path::new("src")));
    assert!(missed.len() > 50, "the marks no longer match the source");
    // Elsewhere, `self.write` is no commit.
    missed.retain(|place| {
        !["src/cli/log.rs", "src/crawl/archiving/recorder.rs"].iter().any(|file| place.starts_with(file))
    });
    missed.retain(|place| crashed.get(place).is_none_or(|sides| sides.len() < 2));
    let other_backend = if board.sandbox.is_on_postgres() { "src/store/db/sqlite/" } else { "src/store/db/postgres/" };
    missed.retain(|place| !place.starts_with(other_backend));
    assert_eq!(missed, [""; 0], "no step has crashed on both sides of these");
}

#[test]
#[cfg_attr(not(feature = "crash-points"), ignore = "needs the crash-points feature")]
fn nothing_is_lost_at_any_crash_point_on_sqlite() {
    live_through(Sandbox::on_sqlite());
}

#[test]
#[cfg_attr(not(feature = "crash-points"), ignore = "needs the crash-points feature")]
fn nothing_is_lost_at_any_crash_point_on_postgres() {
    live_through(Sandbox::on_postgres());
}
