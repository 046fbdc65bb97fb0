//! Fields that pass from page to page, ranges of URLs, and dead list entries in an export.

use serde_json::{Value, json};
use testkit::{Hit, Reply, Site};

use super::new_sandbox;
use crate::sandbox::{Sandbox, json_lines, listing, listing_rule, sorted};

/// Two categories that share item 2. Each item has two variants, and each variant a page with its stock.
fn shop(hit: &Hit, slow: &str) -> Reply {
    let number = hit.number().unwrap_or(0);
    let reply = match hit.path.as_str() {
        "/" => Reply::html("<nav><a href=/lamps>Lamps</a><a href=/desks>Desks</a></nav>"),
        "/lamps" => listing(0..2, "<a rel=next href=/lamps?page=2>Next</a>"),
        "/lamps?page=2" | "/desks" => listing([2], ""),
        path if path.starts_with("/item/") => Reply::html(format!(
            "<h1>Name {number}</h1><p><a href=/stock/{number}0>S</a><p><a href=/stock/{number}1>L</a>"
        )),
        _ => Reply::html(format!("<b>{number}</b>")),
    };
    reply.after(if hit.path.starts_with(slow) { 300 } else { 0 })
}

fn write_source(sandbox: &Sandbox, site: &Site, top: &str, list_keys: &str, item_rules: &str) {
    let home = "[[page]]\nlinks = { select = 'nav a@href', page = 'list', carry = { category = '.' } }";
    let list = listing_rule(&format!("next = 'a[rel=next]'\ndetail = {{ url = 'url', page = 'item' }}\n{list_keys}"));
    sandbox.source(&site.url("/"), &format!("{top}\n{home}\n{list}\n[[page]]\nname = 'item'\n{item_rules}"));
}

/// These fields of each record, as sorted lines.
fn lines(sandbox: &Sandbox, names: &[&str]) -> Vec<String> {
    let line = |record: Value| {
        names.iter().map(|name| record[name].to_string().replace('"', "")).collect::<Vec<_>>().join(", ")
    };
    sorted(sandbox.records().into_iter().map(line))
}

#[test]
fn an_item_in_two_categories_gives_two_records_or_the_same_one_whichever_is_faster() {
    for slow in ["/lamps", "/desks"] {
        let site = Site::new(move |hit| shop(hit, slow));
        let sandbox = new_sandbox();
        write_source(&sandbox, &site, "", "", "fields.name = 'h1'");
        sandbox.crawl("s.toml").exits(0);
        assert_eq!(
            lines(&sandbox, &["category", "name"]),
            ["Desks, Name 2", "Lamps, Name 0", "Lamps, Name 1", "Lamps, Name 2"]
        );
        assert_eq!(site.count("/item/2"), 1);

        write_source(&sandbox, &site, "", "key = 'url'", "fields.name = 'h1'");
        sandbox.crawl("s.toml --again").exits(0);
        assert_eq!(lines(&sandbox, &["category", "name"]), ["Desks, Name 2", "Lamps, Name 0", "Lamps, Name 1"]);
    }
}

#[test]
fn a_detail_page_has_items_with_details_of_their_own_in_a_crawl_a_reextraction_and_a_monitor() {
    let site = Site::new(|hit| shop(hit, "/none"));
    let sandbox = new_sandbox();
    let variants = "items = 'p'\ndetail = { url = 'page', page = 'stock' }\n\
                    fields = { size = 'a', page = { select = 'a', type = 'url' }, name = { select = 'h1', scope = 'page' } }\n\
                    [[page]]\nname = 'stock'\nfields.stock = { select = 'b', type = 'integer' }";
    write_source(&sandbox, &site, "watch = {}", "", variants);
    let expected =
        sorted([("Desks", 2), ("Lamps", 0), ("Lamps", 1), ("Lamps", 2)].into_iter().flat_map(|(category, n)| {
            [("S", 0), ("L", 1)]
                .map(|(size, last)| format!("{category}, Item {n}, Name {n}, {size}, {}", 10 * n + last))
        }));
    for command in ["crawl s.toml --warc warc", "reextract", "watch s.toml --once", "watch s.toml --once"] {
        sandbox.run(&format!("holdfast {command}")).exits(0);
        assert_eq!(lines(&sandbox, &["category", "title", "name", "size", "stock"]), expected, "{command}");
    }
    assert_eq!(sandbox.json("export s --changes"), [Value::Null; 0]);
}

#[test]
fn a_range_may_have_gaps_but_not_be_all_missing() {
    let site = Site::new(|hit| match hit.number() {
        Some(number) if number % 10 == 0 && number <= 50 => Reply::html(format!("<h1>Item {number}</h1>")),
        Some(7) => Reply::redirect("/"),
        Some(_) => Reply::status(404),
        None => Reply::html("<h1>Home</h1>"),
    });
    let sandbox = new_sandbox();
    let source = |first: u32, last: u32, rest: &str| {
        let start = format!("start = [{{ url = '{}', range = [{first}, {last}] }}]", site.url("/item/{n}"));
        sandbox.write("s.toml", format!("{start}\n{rest}\n[[page]]\nfields.title = 'h1'"));
    };
    source(1, 30, "");
    sandbox.crawl("s.toml --warc warc").exits(0);
    assert_eq!(sandbox.titles(), ["Item 10", "Item 20", "Item 30"]);
    sandbox.run("holdfast reextract").exits(0);
    assert_eq!(sandbox.records().len(), 3);
    source(11, 40, "");
    sandbox.crawl("s.toml").exits(0);
    assert_eq!(lines(&sandbox, &["title"]).len(), 3);
    source(51, 55, "");
    sandbox.crawl("s.toml --again").exits(3).says("no page was found for");
}

#[test]
fn a_monitor_of_a_range_tells_of_numbers_that_come_and_go() {
    let site = Site::new(|hit| match (hit.number().unwrap(), hit.attempt) {
        (1..=4, _) | (5, 1) | (6, 2..) => Reply::html(format!("<h1>Item {}</h1>", hit.number().unwrap())),
        _ => Reply::status(404),
    });
    let sandbox = new_sandbox();
    let start = format!("start = {{ url = '{}', range = [1, 9] }}", site.url("/item/{n}"));
    sandbox.write("s.toml", format!("{start}\nwatch.on = ['new', 'removed']\n[[page]]\nfields.title = 'h1'"));
    for _ in 0..4 {
        sandbox.run("holdfast watch s.toml --once").exits(0);
    }
    let events = sandbox.json("export s --changes").into_iter().map(|event| json!([event["_event"], event["title"]]));
    assert_eq!(events.collect::<Value>(), json!([["new", "Item 6"], ["removed", "Item 5"]]));
}

#[test]
fn an_export_with_the_dead_has_a_row_for_every_list_entry() {
    let other = Site::new(|_| Reply::status(403));
    let away = other.url("/moved");
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/a" => Reply::html("<h1>Lamp</h1>"),
        "/c" => Reply::redirect(&away),
        _ => Reply::status(404),
    });
    let sandbox = new_sandbox();
    sandbox.write("list.csv", format!("sku,url\nA,{0}/a\nB,{0}/b\nC,{0}/c\n", site.url("")));
    sandbox.crawl("list.csv --keep sku --field title=h1 --max-dead 2 --with-dead -o all.csv").exits(0);
    assert!(sandbox.read("all.csv").starts_with("sku,title,_error,_url,"), "{}", sandbox.read("all.csv"));
    let rows = json_lines(&sandbox.run("holdfast export --with-dead").exits(0).stdout);
    assert_eq!(
        rows.iter().map(|row| json!([row["sku"], row["_error"], row["_url"]])).collect::<Value>(),
        json!([
            ["A", null, site.url("/a")],
            ["B", "not_found: HTTP 404", site.url("/b")],
            ["C", "forbidden: HTTP 403", site.url("/c")],
        ])
    );
}

#[test]
fn an_edited_catalogue_gives_what_a_fresh_job_would() {
    let site = Site::new(|hit| shop(hit, "/none"));
    let plain = "fields.name = 'h1'";
    let variants = "items = 'p'\nfields.name = 'a'";
    for (item_rule, old, new) in [
        (plain, "name = 'h1'", "name = 'p'"),
        (plain, "category = '.'", "category = '@href'"),
        (plain, "'nav a@href'", "'nav a:last-child@href'"),
        (plain, "next = 'a[rel=next]'", ""),
        (variants, "title = 'a'", "title = 'a@href'"),
        (variants, "items = 'li'", "items = 'li:first-of-type'"),
    ] {
        let sandbox = new_sandbox();
        let all = || lines(&sandbox, &["category", "title", "name"]);
        write_source(&sandbox, &site, "", "", item_rule);
        sandbox.crawl("s.toml").exits(0);
        let before = all();
        assert!(sandbox.read("s.toml").contains(old), "{old}");
        sandbox.write("s.toml", sandbox.read("s.toml").replace(old, new));
        sandbox.crawl("s.toml").exits(0);
        let edited = all();
        sandbox.crawl("s.toml --again").exits(0);
        assert_eq!(edited, all(), "{new}");
        assert_ne!(edited, before, "{new}");
    }
}

#[test]
fn variants_are_not_taken_from_the_page_of_another_item() {
    let site = Site::new(|hit| if hit.path == "/item/1" { Reply::redirect("/item/0") } else { shop(hit, "/none") });
    let sandbox = new_sandbox();
    write_source(&sandbox, &site, "", "", "items = 'p'\nfields.size = 'a'");
    sandbox.crawl("s.toml").exits(3).says("which the job asks for as another page");
    let mut titles = lines(&sandbox, &["title"]);
    titles.dedup();
    assert_eq!(titles, ["Item 0", "Item 2"]);
}

#[test]
fn a_carried_field_that_is_not_watched_gives_no_news() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/" => Reply::html(format!("<a href=/lamps>Lamps ({})</a>", hit.attempt + 1)),
        _ => listing(0..=hit.attempt, ""),
    });
    let home = "[[page]]\nlinks = { select = 'a@href', page = 'list', carry.label = { select = '.', watch = false } }";
    for fields in ["fields.title = 'a'", "fields = { title = 'a', url = { select = 'a', type = 'url' } }"] {
        let sandbox = new_sandbox();
        let list = format!("[[page]]\nname = 'list'\nitems = 'li'\n{fields}");
        sandbox.source(&site.url("/"), &format!("watch.on = ['new', 'changed', 'removed']\n{home}\n{list}"));
        for _ in 0..3 {
            sandbox.run("holdfast watch s.toml --once").exits(0);
        }
        let events: Vec<_> = sandbox.json("export s --changes").iter().map(|event| event["_event"].clone()).collect();
        assert_eq!(events, ["new", "new"], "{fields}");
    }
}

#[test]
fn an_entry_whose_detail_page_is_dead_has_a_row_too() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/a" => listing([1], ""),
        "/b" => listing([2], ""),
        "/item/1" => Reply::html("<h1>Lamp</h1>"),
        _ => Reply::status(404),
    });
    for item_rule in ["fields.name = 'h1'", "items = 'h1'\nfields.name = '.'"] {
        let sandbox = new_sandbox();
        sandbox.write("list.csv", format!("sku,url\nA,{0}/a\nB,{0}/b\n", site.url("")));
        let list = listing_rule("detail = { url = 'url', page = 'item' }");
        let lists = "lists = [{ path = 'list.csv', keep = ['sku'] }]";
        sandbox.write("s.toml", format!("{lists}\n{list}\n[[page]]\nname = 'item'\n{item_rule}"));
        sandbox.crawl("s.toml --max-dead 1").exits(0);
        let rows = sandbox.json("export --with-dead");
        let is_dead = |row: &Value| row["_error"].as_str().is_some_and(|error| error.starts_with("not_found"));
        let found: Value = rows.iter().map(|row| json!([row["sku"], is_dead(row)])).collect();
        assert_eq!(found, json!([["A", false], ["B", true]]), "{item_rule}");
    }
}

#[test]
fn a_corrected_link_to_the_details_leaves_no_dead_page_behind() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/" => Reply::html("<li><a href=/gone>Lamp</a><a class=more href=/lamp>More</a>"),
        "/lamp" => Reply::html("<h1>Oak</h1>"),
        _ => Reply::status(404),
    });
    let sandbox = new_sandbox();
    let rules = listing_rule("detail = { url = 'url', page = 'item' }") + "[[page]]\nname = 'item'\nfields.wood = 'h1'";
    sandbox.source(&site.url("/"), &rules);
    sandbox.crawl("s.toml").exits(3);
    sandbox.source(&site.url("/"), &rules.replace("a@href", ".more@href"));
    sandbox.crawl("s.toml").exits(0);
    assert_eq!(lines(&sandbox, &["title", "wood"]), ["Lamp, Oak"]);
}

#[test]
fn variants_stay_when_one_of_two_listings_that_show_them_is_removed() {
    let site = Site::new(|hit| shop(hit, "/desks"));
    let sandbox = new_sandbox();
    let list = listing_rule("detail = { url = 'url', page = 'item' }");
    for paths in [&["/lamps?page=2", "/desks"][..], &["/desks"]] {
        let start = json!(paths.iter().map(|path| site.url(path)).collect::<Vec<_>>());
        sandbox
            .write("s.toml", format!("start = {start}\n{list}[[page]]\nname = 'item'\nitems = 'p'\nfields.size = 'a'"));
        sandbox.crawl("s.toml").exits(0);
        assert_eq!(lines(&sandbox, &["title", "size"]), ["Item 2, L", "Item 2, S"], "{paths:?}");
    }
}

#[test]
fn a_wrong_page_takes_the_pages_that_it_has_led_to_with_it() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/lamp" => Reply::html("<h1>Lamp</h1><a href=/sizes>Sizes</a>"),
        "/sizes" => Reply::html("<p>S"),
        _ => Reply::redirect("/lamp"),
    });
    let rules = "[[page]]\nfields.name = 'h1'\nlinks = { select = 'a@href', page = 'sizes' }\n\
                 [[page]]\nname = 'sizes'\nitems = 'p'\nfields.size = '.'";
    for (keep, sku) in [("'sku'", "A"), ("", "null")] {
        let sandbox = new_sandbox();
        sandbox.write("list.csv", format!("sku,url\nB,{0}/desk\nA,{0}/lamp\n", site.url("")));
        sandbox.write("s.toml", format!("lists = [{{ path = 'list.csv', keep = [{keep}] }}]\n{rules}"));
        sandbox.crawl("s.toml --tolerate no_rule --per-host 1").exits(0);
        assert_eq!(
            lines(&sandbox, &["sku", "name", "size"]),
            [format!("{sku}, Lamp, null"), format!("{sku}, null, S")]
        );
    }
}
