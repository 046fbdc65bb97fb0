//! Hidden items, attributes, JSON in pages, and large pages.

use serde_json::{Value, json};
use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, listing_rule};

/// A sandbox whose source starts at a site that gives `page` for every path.
fn serving(page: String, rules: &str) -> (Site, Sandbox) {
    let site = Site::new(move |_| Reply::html(page.clone()));
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/"), rules);
    (site, sandbox)
}

fn items(numbers: std::ops::Range<usize>, attributes: &str) -> String {
    numbers
        .map(|number| format!("<li {attributes}><a href=/item/{number}>Item {number}</a>"))
        .collect::<Vec<_>>()
        .concat()
}

#[test]
fn items_behind_show_more_in_tabs_and_in_a_stream_are_all_exported() {
    let first = items(0..20, "");
    let rest = items(20..100, "");
    let pages = [
        format!("<ul>{first}{}</ul><button>Show more</button>", items(20..100, "style=display:none")),
        format!("<ul role=tabpanel>{first}</ul><ul role=tabpanel hidden>{rest}</ul>"),
        format!("<ul>{first}<!--$?--><template id='B:0'></template><!--/$--></ul><div hidden id='S:0'>{rest}</div>"),
    ];
    for page in pages {
        let (_site, sandbox) = serving(page, &listing_rule(""));
        sandbox.crawl("s.toml").exits(0);
        assert_eq!(sandbox.records().len(), 100);
    }
}

#[test]
fn a_hidden_item_degrades_the_job_until_the_rule_decides() {
    let page = format!("<ul>{}</ul><ul hidden>{}</ul>", items(0..2, ""), items(1..3, ""));
    for (keys, code, records) in [("", 3, 2), ("hidden = true", 0, 3), ("hidden = false", 0, 2)] {
        let (_site, sandbox) = serving(page.clone(), &listing_rule(keys));
        let run = sandbox.crawl("s.toml").exits(code);
        assert_eq!((sandbox.records().len(), run.stderr.contains("`hidden = true`")), (records, code == 3), "{keys}");
    }
}

#[test]
fn items_that_differ_only_in_their_routes_are_kept_apart_without_a_secret() {
    let links: Vec<_> = (0..50).map(|number| format!("<li><a href='/#/hunter2/{number}'>Item</a>")).collect();
    let (site, sandbox) = serving(links.concat(), "");
    sandbox.source(&site.url("/?key=${KEY}"), &listing_rule(""));
    sandbox.run("export KEY=hunter2; holdfast crawl s.toml").exits(0);
    let records = sandbox.records();
    assert_eq!(records.len(), 50);
    assert!(records[0]["url"].as_str().unwrap().starts_with(&site.url("/#/$")));
    assert!(!sandbox.store_holds("hunter2"));
}

#[test]
fn a_listed_url_with_a_route_is_not_taken_for_the_page_without_it() {
    let (site, sandbox) = serving("<title>App</title>".into(), "");
    sandbox.list(["/a#top", "/b#/", "/#/item/1"].map(|path| site.url(path)));
    sandbox.crawl("urls.txt").exits(3).says("remove that part");
    assert_eq!(sandbox.records().len(), 2);
}

#[test]
fn long_ids_in_a_list_keep_its_rows_apart() {
    let (site, sandbox) = serving("<title>Lamp</title>".into(), "");
    let rows = [1, 2].map(|last| format!(r#"{{"url":"{}","id":10000000000000000000{last}}}"#, site.url("/")));
    for (name, list) in [("array.json", format!("[{}]", rows.join(","))), ("lines.jsonl", rows.join("\n"))] {
        sandbox.write(name, list);
        sandbox.write("s.toml", format!("name = '{}'\nlists = [{{ path = '{name}', keep = ['id'] }}]", &name[..5]));
        sandbox.crawl("s.toml").exits(0);
        let ids = crate::sandbox::sorted(sandbox.records().iter().map(|record| crate::sandbox::text(&record["id"])));
        assert_eq!(ids, ["100000000000000000001", "100000000000000000002"]);
    }
}

#[test]
fn css_in_a_json_in_rule_is_refused_at_its_line() {
    let (_site, sandbox) = serving(String::new(), "[[page]]\njson_in = 'script'\nfields.title = 'h1'");
    sandbox.crawl("s.toml").exits(2).says("looks like CSS").says("fields.title = 'h1'");
}

#[test]
fn a_page_of_unclosed_tags_is_read() {
    let page = |depth| format!("<div>{}<h1>End</h1>", "<font size=2>A line of an old page<br>".repeat(depth));
    for (depth, selector) in [(10_000, "font h1"), (2400, "div:has(h1) h1")] {
        let (_site, sandbox) = serving(page(depth), &format!("[[page]]\nfields.title = '{selector}'"));
        sandbox.crawl("s.toml").exits(0);
        assert_eq!(sandbox.titles(), ["End"]);
    }
    let (_site, sandbox) = serving(page(10_000), "[[page]]\nfields.title = 'div:has(h1)'");
    sandbox.crawl("s.toml").exits(3).says("without :has()");
}

#[test]
fn json_of_millions_of_values_is_read() {
    let body = format!(r#"{{"name":"Coast","coordinates":[{}[0,0]]}}"#, "[1.5,2.5],".repeat(700_000));
    let site = Site::new(move |_| Reply::json(&body));
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/"), "[[page]]\nformat = 'json'\nfields.name = '$.name'");
    sandbox.crawl("s.toml").exits(0);
    assert_eq!(sandbox.fields(), Value::from(vec![json!({ "name": "Coast" })]));
}

#[test]
fn a_larger_max_body_raises_the_limits_on_a_page() {
    let attributes: Vec<_> = (0..1500).map(|number| format!("a{number}")).collect();
    let (_site, sandbox) = serving(format!("<h1 {}>Lamp", attributes.join(" ")), "[[page]]\nfields.title = 'h1'");
    sandbox.crawl("s.toml").exits(3).says("a larger --max-body raises this limit");
    sandbox.crawl("s.toml --max-body 64MiB").exits(0);
    assert_eq!(sandbox.titles(), ["Lamp"]);
}
