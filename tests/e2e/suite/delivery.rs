//! Mail arrives at least once, under one Message-ID, whatever the server does.

use testkit::{Gate, MailServer, Treatment};

use super::new_sandbox;
use crate::board::{Board, numbers};
use crate::delivery::board_with_news;
use crate::sandbox::sorted;

#[test]
fn each_recipient_gets_one_copy_whatever_becomes_of_the_others() {
    let is_up = Gate::default();
    let gate = is_up.clone();
    let board =
        board_with_news(new_sandbox(), "to = ['a@example.org', 'b@example.org', 'c@example.org']", move |to, offer| {
            match (to, offer) {
                ("b@example.org", _) if !gate.is_open() => Treatment::Refuse(451),
                ("c@example.org", 1) => Treatment::Refuse(550),
                _ => Treatment::Accept,
            }
        });
    board.once(4);
    assert_eq!(board.outbox()[..3], ["sent", "pending", "failed"]);
    is_up.open();
    // On starting, a monitor tries to send pending messages, even if its own cycle is degraded.
    board.serve(|_| testkit::Reply::status(500)).once(3);
    board.sandbox.run("holdfast status --check").exits(3).prints("1 message could not be delivered");
    board.sandbox.run("holdfast outbox retry 3").exits(0);
    board.sandbox.run("holdfast outbox send").exits(0);
    let digests = board.unread().into_iter().filter(|mail| numbers(&mail.text) == [3]);
    assert_eq!(sorted(digests.map(|mail| mail.to)), ["a@example.org", "b@example.org", "c@example.org"]);
}

#[test]
fn a_message_that_fails_for_good_is_told_to_the_others_and_in_the_next_digest() {
    let board =
        board_with_news(new_sandbox(), "to = ['a@example.org', 'b@example.org']", |to, offer| match (to, offer) {
            ("b@example.org", 1) => Treatment::Refuse(550),
            _ => Treatment::Accept,
        });
    assert_eq!(board.once(3)["status"], "degraded");
    let notice = board.unread().remove(1);
    assert_eq!((notice.to.as_str(), notice.subject.as_str()), ("a@example.org", "s: a message could not be delivered"));
    assert!(notice.text.contains("b@example.org"), "{}", notice.text);
    assert!(notice.text.contains("550"), "{}", notice.text);
    board.once(3);
    for (items, mentions) in [(0..5, 2), (0..6, 0)] {
        board.list(items).once(0);
        let mails = board.unread();
        assert_eq!(
            mails.iter().filter(|mail| mail.text.contains("\"s: 1 new (Item 3)\", could not be")).count(),
            mentions
        );
    }
}

#[test]
fn a_quota_is_waited_out_past_a_day_but_not_for_ever() {
    let board = board_with_news(new_sandbox(), "to = ['gmail@example.org', 'spent@example.org']", |to, offer| {
        match (to, offer) {
            ("gmail@example.org", 1..=3) => {
                Treatment::Answer("550-5.4.5 Daily user sending limit exceeded.\r\n550 5.4.5 Sorry")
            }
            ("gmail@example.org", 4) => Treatment::Refuse(451),
            ("gmail@example.org", _) => Treatment::Accept,
            _ => Treatment::Answer("554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException"),
        }
    });
    let age = |hours: u64| {
        board.sandbox.execute(&format!("UPDATE messages SET trying_since = trying_since - {}", hours * 3_600_000));
    };
    board.once(4);
    age(30);
    for _ in 0..3 {
        board.sandbox.run("holdfast outbox send").exits(4);
    }
    assert_eq!(board.outbox(), ["pending", "pending"]);
    age(48);
    board.sandbox.run("holdfast outbox send").exits(3).says("554 5.2.0");
    assert_eq!(board.outbox()[..2], ["sent", "failed"]);
}

#[test]
fn a_kill_frees_a_claim_at_once_and_later_news_joins_the_queue() {
    let is_up = Gate::default();
    let gate = is_up.clone();
    let board = board_with_news(new_sandbox(), "", move |_, offer| match offer {
        1 => Treatment::TakeAndStall,
        _ if gate.is_open() => Treatment::Accept,
        _ => Treatment::Refuse(421),
    });
    let watch = board.sandbox.start("holdfast watch s.toml --once --lease 1h");
    board.server.wait_for(1);
    assert_eq!(board.outbox(), ["sending"]);
    watch.kill();
    board.list(0..5).once(4);
    is_up.open();
    assert_eq!(board.list(0..6).news(), [3, 3, 4, 5]);
    let mails = board.server.mails();
    assert_eq!(mails[0], mails[1]);
}

#[test]
fn a_running_monitor_retries_by_itself() {
    let board = Board::with_mail(
        new_sandbox(),
        "schedule.every = '1h'",
        MailServer::new(|_, offer| if offer == 1 { Treatment::Refuse(451) } else { Treatment::Accept }),
    );
    board.once(0);
    let _watch = board.list(0..4).sandbox.start("holdfast watch s.toml --accept");
    assert_eq!(numbers(&board.server.wait_for(1)[0].text), [3]);
}

#[test]
fn mending_the_server_mends_the_messages_that_are_waiting() {
    let board = board_with_news(new_sandbox(), "", |_, _| Treatment::Accept);
    let port = testkit::ClosedPort::default();
    let right = board.sandbox.read("s.toml");
    board.sandbox.write(
        "s.toml",
        right.replace(&format!("smtp://127.0.0.1:{}", board.server.port()), &port.url("").replace("http", "smtp")),
    );
    board.once(4);
    board.sandbox.write("s.toml", right);
    assert_eq!(board.news(), [3]);
}

#[test]
fn nothing_is_sent_in_the_clear_unasked() {
    let board = board_with_news(new_sandbox(), "", |_, _| Treatment::Accept);
    board.sandbox.write("s.toml", board.sandbox.read("s.toml").replace("?tls=none", ""));
    board.sandbox.run("holdfast watch s.toml --once").exits(4).says("does not offer STARTTLS");
    board.sandbox.run("holdfast outbox drop 1").exits(0);
    assert_eq!((board.unread(), board.outbox()), (vec![], vec![]));
}

#[test]
fn a_renamed_monitor_sends_what_was_pending() {
    let board = board_with_news(
        new_sandbox(),
        "",
        |_, offer| if offer == 1 { Treatment::Refuse(451) } else { Treatment::Accept },
    );
    board.once(4);
    board.sandbox.run("mv s.toml jobs.toml; holdfast watch jobs.toml --once").exits(0);
    assert_eq!(board.unread().iter().map(|mail| numbers(&mail.text)).collect::<Vec<_>>(), [[3]]);
}
