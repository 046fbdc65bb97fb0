//! Each webhook has a state of its own in the outbox.

use serde_json::Value;
use testkit::{Gate, Reply, Site, eventually};

use super::new_sandbox;
use crate::board::{Board, RULE, offer, page};
use crate::webhooks::{bodies, hook};

#[test]
fn a_failing_a_capped_and_a_healthy_destination_each_fare_alone() {
    let is_mended = Gate::default();
    let gate = is_mended.clone();
    let hooks = Site::new(move |hit| match hit.path.as_str() {
        "/json" if !gate.is_open() => Reply::status(500),
        "/discord"
            if serde_json::from_str::<Value>(hit.message().1).unwrap()["content"].as_str().unwrap().chars().count()
                > 2000 =>
        {
            Reply::status(400)
        }
        _ => Reply::status(200),
    });
    let board = Board::new(new_sandbox(), "");
    board.edit(RULE, &(hook(&hooks, "json", "give_up_after = '1ms'") + &hook(&hooks, "discord", "")));
    board.once(0);
    board
        .serve(|_| {
            page(
                &(0..40).map(|item| offer(item, 30).replace("</h2>", &"_".repeat(item * item * 2))).collect::<String>(),
            )
        })
        .once(4);
    board.sandbox.run("holdfast outbox send").exits(4);
    board.sandbox.run("holdfast outbox send").exits(3).says("has failed: HTTP 500");
    assert_eq!(board.outbox().iter().filter(|status| *status != "sent").collect::<Vec<_>>(), ["failed"]);
    let chat: String = bodies(&hooks, "/discord").iter().map(|body| body["content"].as_str().unwrap()).collect();
    assert!((3..40).all(|item| chat.matches(&format!("/item/{item}>")).count() == 1));
    let subjects: Vec<_> = board.unread().into_iter().map(|mail| mail.subject).collect();
    assert_eq!(subjects[1..], ["s: a message could not be delivered"]);

    is_mended.open();
    board.sandbox.run("holdfast outbox retry").exits(0);
    board.sandbox.run("holdfast outbox send").exits(0);
    let attempts = bodies(&hooks, "/json");
    assert_eq!(attempts.len(), 4);
    assert!(attempts.iter().all(|body| *body == attempts[0]));
}

#[test]
fn a_url_in_a_variable_is_neither_stored_nor_shown_and_is_left_to_those_who_have_it() {
    let hooks = Site::new(|hit| if hit.attempt == 1 { Reply::hang_up() } else { Reply::status(200) });
    let board = Board::new(new_sandbox(), "");
    board.edit(RULE, "[[notify]]\nwebhook = '${HOOK}'");
    let run =
        |arguments: &str| board.sandbox.run(&format!("export HOOK={}; holdfast {arguments} -v", hooks.url("/t0ken")));
    run("watch s.toml --once").exits(0);
    board.list(0..4);
    assert!(!run("watch s.toml --once").exits(4).stderr.contains("t0ken"));
    assert!(!board.sandbox.store_holds("t0ken"));
    board.sandbox.run("holdfast outbox send").exits(4).says("HOOK is not set");
    run("outbox send").exits(0);
    assert_eq!(hooks.count("/t0ken"), 2);
}

#[test]
fn later_news_waits_for_a_retry_after_and_does_not_overtake() {
    let hooks = Site::new(|hit| match hit.attempt {
        1 => Reply::status(429).header("Retry-After", 3600),
        _ => Reply::status(200),
    });
    let board = Board::new(new_sandbox(), "");
    board.edit(&format!("schedule.every = '20ms'\n{RULE}"), &hook(&hooks, "json", ""));
    board.once(0);
    board.list(0..4);
    let watch = board.sandbox.start("holdfast watch s.toml");
    let refused = |mut messages: Vec<Value>| {
        messages.retain(|message| message["status"] == "pending" && message["destination"] != "me@example.org");
        messages.iter().any(|message| message["last_error"].is_string()).then_some(messages)
    };
    eventually("the refusal", || refused(board.sandbox.json("outbox list")));
    board.list(0..5);
    let both = eventually("more news", || refused(board.sandbox.json("outbox list")).filter(|all| all.len() == 2));
    drop(watch);
    assert_eq!((hooks.hits().len(), &both[0]["next_attempt_at"]), (1, &both[1]["next_attempt_at"]));

    board.sandbox.run("holdfast outbox send").exits(0);
    let titles: Vec<_> = bodies(&hooks, "/json").iter().map(|body| body["new"][0]["title"].clone()).collect();
    assert_eq!(titles, ["Item 3", "Item 3", "Item 4"]);
}
