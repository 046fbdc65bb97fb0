//! Conditions on how values move, their history, and news that waits for a digest.

use serde_json::{Value, json};
use testkit::Reply;

use super::new_sandbox;
use crate::editable::Editable;
use crate::sandbox::{Sandbox, json_lines};
use crate::server::Server;

const RULE: &str = "watch = {}\n[[page]]\nfields.title = 'h1'\nfields.stock = 'i'\n\
                    fields.price = { select = 'b', type = 'number', required = false }";

fn offer(web: &Editable, path: &str, price: &str, stock: &str) {
    web.html(path, format!("<h1>Lamp</h1><b>{price}</b><i>{stock}</i>"));
}

#[test]
fn each_condition_fires_when_it_should_and_only_then() {
    let prices = ["75", "74", "100", "90", "79", "", "78", "70", "120"];
    let stocks = ["Out", "Out", "Out", "In stock", "In stock", "Out", "Out", "In stock", "Out"];
    let cases = [
        ("price.drops = '10%'", "...xx..x."),
        ("price.drops = 1, price.falls_below = 80", ".x..x.xx."),
        ("price.drops = 11", "....x...."),
        ("price.rises = '30%'", "..x.....x"),
        ("price.falls_below = 80", "x...x...."),
        ("price.falls_below = 'target'", ".x.....x."),
        ("price.rises_above = 99", "..x.....x"),
        ("price.lowest = true", ".x.....x."),
        ("stock.becomes = 'in stock'", "...x...x."),
        ("price.falls_below = 80, stock.equals = 'In stock'", "....x..x."),
        ("any = [{ price.rises = 1 }, { stock.becomes = 'In stock' }]", "..xx...xx"),
    ];
    let web = Editable::new();
    let sandbox = new_sandbox();
    sandbox.write("urls.csv", format!("url,target\n{},\"74,50 €\"\n", web.site.url("/lamp")));
    let notify = |(index, (condition, _))| {
        format!("[[notify]]\nwebhook = '{}'\nwhere = {{ {condition} }}\n", web.site.url(format!("/hook/{index}")))
    };
    let notify: String = cases.into_iter().enumerate().map(notify).collect();
    sandbox.write("s.toml", format!("lists = {{ path = 'urls.csv', keep = ['target'] }}\n{RULE}\n{notify}"));
    let mut fired = vec![String::new(); cases.len()];
    for (price, stock) in prices.iter().zip(stocks) {
        offer(&web, "/lamp", price, stock);
        sandbox.run("holdfast watch s.toml --once").exits(0);
        for (index, marks) in fired.iter_mut().enumerate() {
            let is_new = web.site.count(&format!("/hook/{index}")) > marks.matches('x').count();
            marks.push(if is_new { 'x' } else { '.' });
        }
    }
    for ((condition, expected), fired) in cases.iter().zip(fired) {
        assert_eq!(fired, *expected, "{condition}");
    }
    assert_eq!(web.received()[0]["past_bound"][0]["price"], 75);
}

#[test]
fn the_history_is_exported_drawn_and_bounded() {
    let web = Editable::new();
    let sandbox = new_sandbox();
    sandbox.source(&web.site.url("/lamp"), RULE);
    let cycle = |price: &str| {
        offer(&web, "/lamp", price, "In stock");
        sandbox.run("holdfast watch s.toml --once -o news.jsonl").exits(0);
        json_lines(&sandbox.read("news.jsonl"))
            .iter()
            .map(|event| event["_changes"]["price"].clone())
            .collect::<Value>()
    };
    assert_eq!(cycle("30"), json!([]));
    assert_eq!(cycle("25"), json!([{ "old": 30, "new": 25 }]));
    assert_eq!(cycle("25"), json!([]));
    assert_eq!(cycle("28"), json!([{ "old": 25, "new": 28 }]));
    assert_eq!(sandbox.json("export s --changes").len(), 2);

    let server = Server::new(&sandbox);
    assert!(server.page("/monitors/s/items").body.contains("/monitors/s/items/1"));
    let page = server.page("/monitors/s/items/1").body;
    assert_eq!((page.matches("<circle").count(), page.contains("25 to 30")), (3, true));

    sandbox.source(&web.site.url("/lamp"), &RULE.replace("watch = {}", "watch.keep_history = '1ms'"));
    cycle("20");
    assert_eq!(sandbox.json("export s --changes").len(), 1);
}

fn folder_with_a_digest(sandbox: &Sandbox, web: &Editable) {
    std::fs::create_dir(sandbox.path("w")).unwrap();
    let notify = format!("[[notify]]\nwebhook = '{}'\ndigest = '0 7 29 2 *'", web.site.url("/hook"));
    let rule = RULE.replace("watch = {}", "watch.alert_after = 1\nretry.backoff = []");
    sandbox.write("w/defaults.toml", format!("{rule}\n{notify}"));
    for name in ["a", "b"] {
        sandbox.write(&format!("w/{name}.toml"), format!("start = '{}'", web.site.url(format!("/{name}"))));
    }
}

#[test]
fn a_digest_gathers_the_news_of_all_its_sources_and_holds_no_trouble_back() {
    let web = Editable::new();
    let sandbox = new_sandbox();
    folder_with_a_digest(&sandbox, &web);
    for price in ["30", "25", "20"] {
        offer(&web, "/a", price, "In stock");
        offer(&web, "/b", price, "In stock");
        sandbox.run("holdfast watch w --once").exits(0);
    }
    assert_eq!(web.received(), [Value::Null; 0]);

    web.set("/a", Reply::status(404));
    sandbox.run("holdfast watch w --once").exits(3);
    assert_eq!(web.received().iter().map(|message| &message["type"]).collect::<Vec<_>>(), ["degraded"]);

    sandbox.execute("UPDATE held_news SET due_at = 1");
    sandbox.run("holdfast status --check").exits(3);
    for _ in 0..2 {
        sandbox.run("holdfast outbox send").exits(0);
    }
    let [digest] = &web.received()[..] else { panic!("there is not one message") };
    let changed = digest["changed"].as_array().unwrap().iter().map(|item| json!([item["_source"], item["price"]]));
    assert_eq!(changed.collect::<Value>(), json!([["a", 25], ["a", 20], ["b", 25], ["b", 20]]));
    assert_eq!(digest["subject"], "2 sources: 4 changed");
}
