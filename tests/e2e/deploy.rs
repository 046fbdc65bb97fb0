//! The files in `deploy/` and the Dockerfile, and what they rely on.

use std::os::unix::net::UnixDatagram;

use testkit::{PATIENCE, Reply, Site};

use crate::board::Board;
use crate::sandbox::Sandbox;

const DEPLOY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy");

#[test]
fn a_worker_tells_systemd_that_it_is_ready_and_still_turning() {
    let sandbox = Sandbox::on_sqlite();
    let socket = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let _worker =
        sandbox.start("export NOTIFY_SOCKET=$PWD/notify WATCHDOG_USEC=100000 WATCHDOG_PID=$$; holdfast worker");
    let heard = [(); 3].map(|()| {
        let mut message = [0; 64];
        socket.recv(&mut message).map(|length| String::from_utf8_lossy(&message[..length]).trim().to_owned()).unwrap()
    });
    assert_eq!(heard, ["READY=1", "WATCHDOG=1", "WATCHDOG=1"]);
}

#[test]
fn a_chromium_that_has_no_sandbox_is_refused_with_the_remedy() {
    let site = Site::new(|_| Reply::html("<h1>Lamp</h1>"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.write("confined", "#!/bin/sh\necho 'No usable sandbox!' >&2");
    sandbox.source(&site.url("/"), "[fetch]\nbrowser = true\nchromium = './confined'");
    sandbox.run("chmod +x confined; holdfast crawl s.toml").exits(2).says("set HOLDFAST_CHROMIUM_SANDBOX=off");
}

#[test]
fn every_metric_that_an_alert_names_exists() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.once(0);
    let metrics = board.sandbox.run("holdfast metrics").exits(0).stdout;
    let rules = std::fs::read_to_string(format!("{DEPLOY}/alerts.yml")).unwrap();
    let names: Vec<_> =
        rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("holdfast_")).collect();
    assert!(names.len() > 5, "{names:?}");
    assert!(names.iter().all(|name| metrics.contains(&format!("# TYPE {name} gauge"))), "{names:?}");
}

#[test]
#[ignore = "needs promtool, from Debian's prometheus"]
fn promtool_accepts_the_metrics_and_the_alerts_pass_their_tests() {
    let board = Board::new(Sandbox::on_sqlite(), "name = 'a \"b\" \\ c'");
    board.once(0);
    board.sandbox.run("holdfast metrics -o holdfast.prom").exits(0);
    board.sandbox.run("promtool check metrics < holdfast.prom").exits(0);
    board.sandbox.run(&format!("promtool test rules {DEPLOY}/alerts.test.yml")).exits(0);
}

#[test]
#[ignore = "needs systemd-analyze, from Debian's systemd"]
fn systemd_accepts_the_units() {
    let sandbox = Sandbox::on_sqlite();
    for unit in std::fs::read_dir(format!("{DEPLOY}/systemd")).unwrap().map(|unit| unit.unwrap().path()) {
        let text =
            std::fs::read_to_string(&unit).unwrap().replace("/usr/local/bin/holdfast", env!("CARGO_BIN_EXE_holdfast"));
        sandbox.write(unit.file_name().unwrap().to_str().unwrap(), text);
    }
    let said = sandbox.run("systemd-analyze verify ./*.service ./*.timer").exits(0).stderr;
    assert!(!said.contains("holdfast"), "{said}");
}
