//! What a webhook is sent, in each format.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use serde_json::{Value, json};
use testkit::{Reply, Site};

use crate::board::{Board, RULE, offer, page};
use crate::sandbox::Sandbox;

pub fn hook(site: &Site, format: &str, rest: &str) -> String {
    format!("[[notify]]\nwebhook = '{}'\nformat = '{format}'\n{rest}\n", site.url(format!("/{format}")))
}

pub fn bodies(site: &Site, path: &str) -> Vec<Value> {
    site.hits()
        .iter()
        .filter(|hit| hit.path == path)
        .map(|hit| serde_json::from_str(hit.message().1).unwrap())
        .collect()
}

#[test]
fn a_webhook_is_signed_and_says_what_changed() {
    let hooks = Site::new(|_| Reply::status(204));
    let board = Board::new(Sandbox::on_sqlite(), "");
    let secret = BASE64_STANDARD.encode("a key of some length");
    board.edit(RULE, &hook(&hooks, "json", &format!("secret = 'whsec_{secret}'")));
    board.list([0]).once(0);
    board.serve(|_| page(&(offer(0, 25) + &offer(1, 30)))).once(0);
    let hit = hooks.hits().remove(0);
    let body = bodies(&hooks, "/json").remove(0);
    assert_eq!(
        (&body["new"][0]["title"], &body["changed"][0]["_changes"]),
        (&json!("Item 1"), &json!({"price": {"old": 30, "new": 25}}))
    );
    assert_eq!(body["id"], hit.header("webhook-id"));
    assert_eq!(body["id"], hit.header("idempotency-key"));
    let signed = format!("{}.{}.{}", hit.header("webhook-id"), hit.header("webhook-timestamp"), hit.message().1);
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"a key of some length"), signed.as_bytes());
    assert_eq!(hit.header("webhook-signature"), format!("v1,{}", BASE64_STANDARD.encode(tag)));
    assert!(!board.sandbox.store_holds(&secret));
}

#[test]
fn a_title_can_neither_mention_nor_format_in_chat() {
    let hooks = Site::new(|_| Reply::status(200));
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.edit(RULE, &["slack", "discord", "ntfy"].map(|format| hook(&hooks, format, "")).concat());
    board.once(0);
    board.serve(|_| page(&offer(9, 30).replace("Item 9", "@everyone &lt;!channel&gt; [é](x)"))).once(0);
    let slack = bodies(&hooks, "/slack").remove(0);
    let discord = bodies(&hooks, "/discord").remove(0);
    assert_eq!(slack["mrkdwn"], false);
    assert!(slack["text"].as_str().unwrap().contains("&lt;!channel&gt;"));
    assert!(!slack.to_string().contains('<'));
    assert_eq!(discord["allowed_mentions"], json!({"parse": []}));
    assert!(discord["content"].as_str().unwrap().contains(r"\[é\](x)"));
    let ntfy = hooks.hits().into_iter().find(|hit| hit.path == "/ntfy").unwrap();
    assert!(ntfy.header("title").starts_with("=?UTF-8?B?"));
    assert!(ntfy.message().1.starts_with("new: @everyone <!channel> [é](x)\nprice: 30\nhttp"));
}

#[test]
fn a_title_among_the_headers_replaces_ours() {
    let hooks = Site::new(|_| Reply::status(200));
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.edit(RULE, &hook(&hooks, "ntfy", "headers = { Title = 'Offers' }"));
    board.sandbox.run("holdfast outbox test s.toml").exits(0);
    assert_eq!(hooks.hits()[0].header("title"), "Offers");
}
