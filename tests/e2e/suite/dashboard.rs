//! The dashboard in real Chromium, by the keyboard alone.

use testkit::{Gate, MailServer, Reply, Site, Treatment};

use super::new_sandbox;
use crate::board::Board;
use crate::sandbox::items;
use crate::server::Server;

const TITLE: &str = "<script>alert(1)</script><img src=x onerror=alert(2)>";

#[test]
fn a_first_job_appears_and_advances_and_its_failure_is_read_and_retried() {
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |hit| match hit.number().unwrap() {
        0 => Reply::leaf(TITLE),
        1 if hit.attempt <= 2 => Reply::html(format!("<h1>The database is down</h1>{TITLE}")).with_status(500),
        1 => Reply::leaf("Mended"),
        _ => Reply::leaf("Late").once(&held),
    });
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 5));
    let (_server, mut browser) = Server::with_browser(&sandbox);
    browser.wait_for_text("#first-steps", "holdfast crawl https://example.com/");
    sandbox.crawl("urls.txt --detach --backoff 10ms").exits(0);
    let _worker = sandbox.start("holdfast worker");
    browser.activate("#job-1 a");
    browser.activate(".tabs a[href$=records]");
    browser.wait_for_text("#summary", "1 record,");
    browser.evaluate("window.wasNotReloaded = true");
    gate.open();
    browser.wait_for_text("#summary", "4 records,");
    assert_eq!(browser.evaluate("window.wasNotReloaded"), true);

    browser.activate(".tabs a:first-child");
    browser.wait_for_text("#done", "5");
    browser.wait_for_text("#history", "finished as degraded, with 4 records and 1 retry");
    browser.wait_for_text("#history", "after server_error (HTTP 500)");
    browser.tab_to(".chart svg");
    browser.press_right();
    browser.wait_until("/^\\d+ attempts? from 0s/.test(document.querySelector(':focus .tooltip').textContent)");
    assert_eq!(browser.evaluate("document.querySelector(':focus .tooltip').getBoundingClientRect().width > 0"), true);
    browser.activate("#reasons a");
    browser.wait_for_text("#evidence", "The database is down");
    browser.activate("#evidence summary");
    browser.wait_for_text("#evidence", TITLE);
    browser.activate(".card form[action$=retry] button");
    browser.wait_for_text("h1", "verified");
    browser.wait_for_text("#evidence", "the request has succeeded since");

    browser.activate(".tabs a[href$=records]");
    browser.wait_for_text("table", "Mended");
    browser.submit("[name=q]", "ALERT(2)");
    browser.wait_for_text("#matches", "1 record matches");
    browser.wait_for_text("mark", "alert(2)");
    assert_eq!(browser.evaluate("document.querySelectorAll('main script, main img').length"), 0);
    browser.activate("tbody a");
    browser.wait_for_text("#record", TITLE);
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
fn a_refused_mail_is_read_and_sent_again_and_a_degraded_cycle_and_a_stale_page_say_why() {
    let mail = MailServer::new(|_, attempt| if attempt == 1 { Treatment::Refuse(550) } else { Treatment::Accept });
    let board = Board::with_mail(new_sandbox(), "", mail);
    board.once(0);
    let (server, mut browser) = Server::with_browser(&board.sandbox);
    browser.wait_for_text("h1", "All is well");
    board.list(0..4).once(3);
    browser.wait_for_text("h1", "1 thing needs attention");
    browser.activate("#verdict a[href='/outbox']");
    browser.activate("#message-1 a");
    browser.wait_for_text("#body", "Item 3");
    browser.wait_for_text("#delivery", "550");
    let worker = board.sandbox.start("holdfast worker");
    browser.activate(".heading button");
    browser.wait_for_text("h1", "sent");
    let mails = board.server.mails();
    let shown = server.get("/api/outbox/1").is(200).json();
    assert_eq!((mails.len(), &shown["subject"]), (1, &mails[0].subject.as_str().into()));
    assert_eq!(shown["body"].as_str().unwrap().trim(), mails[0].text.trim());
    drop(worker.kill());

    board.serve(|_| Reply::html("<ul></ul><footer>")).once(3);
    browser.activate("#delivery a[href='/monitors/s']");
    browser.wait_for_text("#cycle-3", "does not look as the source file expects");
    assert_eq!(browser.evaluate("document.body.innerText.includes('Run now')"), false);
    assert_eq!(browser.complaints, [""; 0]);

    server.process.kill();
    browser.wait_for_text("#stale", "the server is not answering");
}
