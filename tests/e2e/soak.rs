//! Many cycles, in which everything goes wrong now and then.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use testkit::{Gate, MailServer, Reply, Treatment};

use crate::board::{Board, RULE, numbers, offers};
use crate::sandbox::{Sandbox, json_lines};

/// Asserts that every new item is announced under one Message-ID, and that nothing else is.
fn run(sandbox: Sandbox) {
    let cycles = sandbox.scaled(100);
    let faults_off = Gate::default();
    let newest = Arc::new(AtomicUsize::new(12));
    // Makes a generator of random numbers below a limit. Once faults are off, it returns the limit, which picks none.
    let seeded_random = |seed| {
        let rng = Mutex::new(fastrand::Rng::with_seed(seed));
        let faults_off = faults_off.clone();
        move |limit| if faults_off.is_open() { limit } else { rng.lock().unwrap().usize(..limit) }
    };
    let mail_random = seeded_random(1);
    let site_random = seeded_random(2);
    let kill_random = seeded_random(3);
    let server = MailServer::new(move |_, _| {
        [Treatment::Refuse(451), Treatment::TakeAndClose].get(mail_random(8)).copied().unwrap_or(Treatment::Accept)
    });
    let board = Board::with_mail(sandbox, "", server);
    let detail = "detail = { url = 'url', page = 'item' }\n[[page]]\nname = 'item'\nfields.about = 'p'";
    board.edit(&format!("schedule.every = '10ms'\nwatch = {{ window = true, alert_after = 1000 }}\nverify.stall_after = '1s'\n{RULE}{detail}"), "");
    board.list((0..12).rev()).once(0);
    let count = newest.clone();
    board.serve(move |hit| {
        // Two times in three, a new item has come before a cycle.
        count.fetch_add(usize::from(hit.path == "/list" && site_random(3) < 2), Ordering::SeqCst);
        let faults = [
            Reply::status(500),
            Reply::html(""),
            Reply::html("<ul><li><h2>Item 9999</h2><a href=/x>x</a><b>1</b>"),
            Reply::hang_up(),
        ];
        faults.into_iter().nth(site_random(30)).unwrap_or_else(|| offers(hit, (0..count.load(Ordering::SeqCst)).rev()))
    });

    let mut kills = 0;
    let last_job = || json_lines(&board.sandbox.run("holdfast jobs show --json").stdout)[0]["id"].as_u64().unwrap();
    while last_job() < cycles as u64 || kills < cycles / 4 {
        let watch = board.sandbox.start("holdfast watch s.toml");
        let hits = board.site.hits().len();
        board.site.wait_for_hits(hits + 1 + kill_random(20));
        // A random delay moves the kill away from the request, into a commit or a delivery.
        std::thread::sleep(Duration::from_millis(kill_random(60) as u64));
        assert_eq!(watch.kill().code, None);
        kills += 1;
    }
    faults_off.open();
    // Run four cycles: the first may only finish the killed one, and an item may be held back for two more.
    for _ in 0..4 {
        board.once(0);
    }

    let mut ids: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for mail in board.unread() {
        assert!(mail.subject.contains(" new"), "{}", mail.subject);
        assert!(!mail.subject.contains("changed"), "{}", mail.subject);
        for item in numbers(&mail.text) {
            ids.entry(item).or_default().insert((mail.id.clone(), mail.raw.clone()));
        }
    }
    assert_eq!(ids.keys().copied().collect::<Vec<_>>(), (12..newest.load(Ordering::SeqCst)).collect::<Vec<_>>());
    assert!(ids.len() > cycles * 3 / 10);
    assert!(ids.values().all(|ids| ids.len() == 1));
}

#[test]
fn on_sqlite() {
    run(Sandbox::on_sqlite());
}

#[test]
fn on_postgres() {
    run(Sandbox::on_postgres());
}
