//! Chat services, a webhook's own body, commands and Atom feeds.

use serde_json::{Value, json};
use testkit::Reply;

use crate::editable::Editable;
use crate::sandbox::Sandbox;
use crate::server::Server;

const CLAUSE: &str = "Mail @all \"now\" <b> & ${SECRET}";

/// Watches a page that gains these paragraphs, and gives the run that sends them.
fn announce(sandbox: &Sandbox, web: &Editable, notify: &str, added: &str) -> testkit::Finished {
    sandbox.source(
        &web.site.url("/page"),
        &format!("watch = {{}}\n[[notify]]\n{}", notify.replace("BASE", &web.site.url(""))),
    );
    let watch = "export SECRET=t0p-s3cret; holdfast watch s.toml --once";
    web.html("/page", "<title>Terms</title><p>One<p>Two");
    sandbox.run(watch).exits(0);
    web.html(
        "/page",
        format!("<title>Terms</title><p>One<p>{}<p>Two", added.replace('<', "&lt;").replace('\n', "<p>")),
    );
    sandbox.run(watch)
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

#[test]
fn each_service_gets_every_block_within_its_limit() {
    let blocks: Vec<_> = (0..150).map(|number| format!("Clause {number}. {CLAUSE}")).collect();
    for (format, path, text_at, limit) in [
        ("telegram", "/bot1:a/sendMessage?chat_id=-7", "/text", 4096),
        ("matrix", "/_matrix/client/v3/rooms/!a:b/send/m.room.message", "/body", 30_000),
        ("pushover", "/1/messages.json?token=a&user=b", "/message", 1024),
        ("gotify", "/message?token=a", "/message", 16_000),
        ("discord", "/hook", "/content", 2000),
        ("teams", "/workflow", "/attachments/0/content", 14_000),
    ] {
        let web = Editable::new();
        let notify = format!("webhook = 'BASE{path}'\nformat = '{format}'");
        announce(&Sandbox::on_sqlite(), &web, &notify, &blocks.join("\n")).exits(0);
        let messages = web.received();
        let texts: Vec<_> = messages.iter().map(|message| text_of(message.pointer(text_at).unwrap())).collect();
        assert!(texts.iter().all(|text| text.chars().count() <= limit), "{format}");
        assert_eq!((0..150).find(|number| !texts.concat().contains(&format!("Clause {number}."))), None, "{format}");
        let request = web.site.hits().pop().unwrap();
        match format {
            "telegram" => assert_eq!((&messages[0]["chat_id"], texts[0].contains("@all")), (&json!("-7"), false)),
            "matrix" => assert_eq!(
                (request.method(), &*request.path),
                ("PUT", &*format!("{path}/{}", request.header("webhook-id")))
            ),
            "pushover" => assert_eq!((&messages[0]["token"], &messages[0]["user"]), (&json!("a"), &json!("b"))),
            _ => {}
        }
    }
}

#[test]
fn a_service_s_answer_decides_whether_and_when_to_try_again() {
    let slow_down = json!({ "ok": false, "error_code": 429, "description": "Too Many Requests", "parameters": { "retry_after": 7230 } });
    for (format, reply, code, message) in [
        ("telegram", Reply::json(slow_down).with_status(429), 4, "due again in 2h"),
        (
            "telegram",
            Reply::json(json!({ "ok": false, "description": "chat not found" })).with_status(400),
            3,
            "chat not found",
        ),
        (
            "pushover",
            Reply::json(json!({ "status": 0, "errors": ["user is invalid"] })).with_status(400),
            3,
            "user is invalid",
        ),
        ("teams", Reply::ok("text/plain", "Microsoft Teams endpoint returned HTTP error 429"), 4, "HTTP 429"),
    ] {
        let web = Editable::new();
        web.set("/hook", reply);
        let notify = format!("webhook = 'BASE/hook?chat_id=1&token=a&user=b'\nformat = '{format}'");
        announce(&Sandbox::on_sqlite(), &web, &notify, CLAUSE).exits(code).says(message);
    }
}

#[test]
fn a_body_escapes_the_page_s_text_and_expands_only_its_own_variables() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    let notify = r#"webhook = 'BASE/hook'
        body = '{"key": "${SECRET}", "what": "{{ changed[0].changes[0].blocks[0].text }}", "title": {{ subject }}}'"#;
    announce(&sandbox, &web, notify, CLAUSE).exits(0);
    let expected = json!({ "key": "t0p-s3cret", "what": format!("{{+{CLAUSE}+}}"), "title": "s: 1 changed (Terms)" });
    assert_eq!((web.received(), sandbox.store_holds("t0p-s3cret")), (vec![expected], false));
}

#[test]
fn a_command_gets_the_message_on_stdin_and_is_retried_until_it_exits_0() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    let notify =
        r#"command = ['sh', '-c', 'test -e ready && { echo "$HOLDFAST_SUBJECT"; cat; } > got', 'x://me:hunter2@h']"#;
    announce(&sandbox, &web, notify, CLAUSE).exits(4).says("command failed");
    sandbox.write("ready", "");
    sandbox.run("holdfast watch s.toml --once").exits(0);
    assert!(sandbox.read("got").starts_with("s: 1 changed (Terms)\n"));
    assert!(sandbox.read("got").contains(CLAUSE));
    assert!(!sandbox.store_holds("hunter2"));
}

#[test]
#[ignore = "needs apprise on the PATH"]
fn apprise_passes_a_message_on() {
    let web = Editable::new();
    let notify = format!("command = ['apprise', 'json://127.0.0.1:{}/hook']", web.site.port());
    announce(&Sandbox::on_sqlite(), &web, &notify, CLAUSE).exits(0);
    assert!(web.received()[0]["message"].as_str().unwrap().contains(CLAUSE));
}

#[test]
#[ignore = "needs apprise on the PATH, with feedparser in its environment"]
fn feedparser_reads_the_feed_that_is_written_and_served() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    announce(&sandbox, &web, "atom = 'news.xml'", CLAUSE).exits(0);
    web.html("/page", format!("<title>Terms</title><p>One<p>{}<p>Three", CLAUSE.replace('<', "&lt;")));
    sandbox.run("holdfast watch s.toml --once").exits(0);
    sandbox.run("holdfast outbox test s.toml").exits(0);
    sandbox.write(
        "read.py",
        "import feedparser, json\nfeed = feedparser.parse('news.xml')\n\
         print(json.dumps([bool(feed.bozo), feed.version, len({it.id for it in feed.entries}), feed.entries[1].summary]))",
    );
    let read: Value =
        serde_json::from_str(&sandbox.run("$(dirname $(command -v apprise))/python read.py").exits(0).stdout).unwrap();
    assert_eq!(
        read,
        json!([false, "atom10", 2, "<p><ins>Mail @all &quot;now&quot; &lt;b&gt; &amp; ${SECRET}</ins></p>"])
    );
    assert_eq!(Server::new(&sandbox).get("/monitors/s/feeds/news.xml").body, sandbox.read("news.xml"));
}
