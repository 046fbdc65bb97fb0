//! Repairing a source after its site has changed.

use std::ops::Range;

use testkit::Reply;

use super::new_sandbox;
use crate::editable::Editable;

const RULES: &str = "[[page]] # the offers
items = '.offer'
next = '.next'
detail = { url = 'url', page = 'item' }
fields.title = 'h2'
fields.url = { select = 'a@href', type = 'url' }
fields.price = { select = '.price', type = 'number' }
[[page]]
name = 'item'
fields.about = '.about'";
const OLD: [&str; 3] =
    ["<li class=offer><h2><a href=/p/N>Lamp N</a></h2><b class=price>$N9</b>", "class=next", "<p class=about>About N"];
const NEW: [&str; 3] = [
    "<li class=tile><b class=cost>$N9</b><a class=name href=/p/N>Lamp N</a>",
    "rel=next",
    "<p>Ad<p class=text>About N",
];

/// Serves two pages of a listing and their detail pages, in one design.
fn publish(web: &Editable, [item, next, detail]: [&str; 3], first: Range<u32>) {
    for gone in 1..first.start {
        web.set(&format!("/p/{gone}"), Reply::status(404));
    }
    let list = |numbers: Range<u32>| {
        for number in numbers.clone() {
            web.html(&format!("/p/{number}"), detail.replace('N', &number.to_string()));
        }
        format!(
            "<ul>{}</ul>",
            numbers.map(|number| item.replace('N', &number.to_string())).collect::<Vec<_>>().concat()
        )
    };
    web.html("/", format!("{}<a {next} href=/page/2>Next</a>", list(first)));
    web.html("/page/2", list(20..24));
}

#[test]
fn a_crawl_carries_on_after_its_listing_and_its_details_are_repaired() {
    let web = Editable::new();
    let sandbox = new_sandbox();
    sandbox.source(&web.site.url("/"), RULES);
    publish(&web, OLD, 1..7);
    sandbox.crawl("s.toml").exits(0);
    sandbox.run("holdfast repair s.toml").exits(0).says("nothing to repair");

    publish(&web, NEW, 3..9);
    sandbox.crawl("s.toml --again").exits(3).says("a repair is ready, which changes items from `.offer` to `.tile`");
    let before = sandbox.read("s.toml");
    sandbox
        .run("holdfast repair s.toml")
        .exits(0)
        .prints("+fields.about = \".text\"")
        .prints("8 of 10 known items found");
    assert_eq!(sandbox.read("s.toml"), before);
    sandbox.run("holdfast repair s.toml --apply").exits(0);
    assert!(sandbox.read("s.toml").contains("# the offers"));
    sandbox.crawl("s.toml").exits(0);
    let last = sandbox.records().pop().unwrap();
    assert_eq!(
        (sandbox.records().len(), last["price"].as_u64(), last["about"].as_str()),
        (10, Some(239), Some("About 23"))
    );
}

#[test]
fn a_monitor_is_told_of_the_repair_and_has_no_false_news_after_it() {
    let web = Editable::new();
    let sandbox = new_sandbox();
    let notify = format!("watch.alert_after = 1\nnotify.webhook = '{}'", web.site.url("/hook"));
    sandbox.source(&web.site.url("/"), &format!("{notify}\n{RULES}"));
    let cycle = |code| {
        sandbox.run("holdfast watch s.toml --once").exits(code);
        web.received()
    };
    publish(&web, OLD, 1..7);
    cycle(0);
    publish(&web, NEW, 1..8);
    assert!(cycle(3)[0].to_string().contains("A repair is ready"));
    sandbox.run("holdfast repair s.toml --apply").exits(0);
    let messages = cycle(0);
    let count = |event| messages.iter().map(|message| message[event].as_array().unwrap().len()).sum::<usize>();
    assert_eq!(["new", "changed"].map(count), [1, 0], "{messages:?}");
}

#[test]
fn a_next_that_only_stops_matching_is_repaired_and_a_lost_field_is_not() {
    let web = Editable::new();
    let sandbox = new_sandbox();
    sandbox.source(&web.site.url("/"), RULES);
    publish(&web, OLD, 1..7);
    sandbox.crawl("s.toml").exits(0);
    publish(&web, [OLD[0], NEW[1], OLD[2]], 1..7);
    sandbox.crawl("s.toml --again").exits(3);
    sandbox.run("holdfast repair s.toml --apply").exits(0).prints("+next = \"a[rel=next]\"");
    sandbox.crawl("s.toml").exits(0);

    publish(&web, [&NEW[0].replace("b class=cost>$N9</b", "del>$N9</del"), NEW[1], OLD[2]], 1..7);
    sandbox.crawl("s.toml --again").exits(3);
    let before = sandbox.read("s.toml");
    sandbox.run("holdfast repair s.toml --apply").exits(3).says("field `price`").says("former prices");
    assert_eq!(sandbox.read("s.toml"), before);
}

#[test]
fn a_monitors_detail_pages_are_repaired_though_its_cycle_is_verified() {
    let web = Editable::new();
    let sandbox = new_sandbox();
    sandbox.source(&web.site.url("/"), &format!("watch.refresh_details = '0s'\n{RULES}"));
    for design in [OLD, [OLD[0], OLD[1], NEW[2]]] {
        publish(&web, design, 1..7);
        sandbox.run("holdfast watch s.toml --once").exits(0);
    }
    sandbox.run("holdfast repair s.toml").exits(0).prints("+fields.about = \".text\"");
}
