//! Page rules in a crawl: records, keys, links and detail pages.

use serde_json::json;
use testkit::{Gate, Reply, Site};

use super::new_sandbox;
use crate::rules::{DETAIL, with_details};
use crate::sandbox::{listing, listing_rule, sorted};

#[test]
fn a_record_is_exported_only_once_its_detail_page_has_completed_it() {
    let mended = Gate::default();
    let gate = mended.clone();
    let site = Site::new(move |hit| match hit.number() {
        None => listing(0..3, ""),
        Some(1) if !gate.is_open() => Reply::status(500),
        Some(number) => Reply::html(format!("<p>About {number}")),
    });
    let sandbox = new_sandbox();
    sandbox.source(&site.url("/"), &with_details());
    sandbox.crawl("s.toml").exits(3).says("1 record held back until a detail page is read");
    assert_eq!(sandbox.titles(), ["Item 0", "Item 2"]);

    mended.open();
    sandbox.run("holdfast retry").exits(0);
    sandbox.crawl("s.toml -o out.csv").exits(0);
    assert_eq!(sandbox.fields()[1], json!({"title": "Item 1", "url": site.url("/item/1"), "about": "About 1"}));
    assert!(sandbox.read("out.csv").starts_with("title,url,about,_url"));
    assert_eq!(site.count("/"), 1);
    assert_eq!(site.count("/item/0"), 1);
    assert_eq!((&sandbox.records()[0]["_rule"], &sandbox.job()["incomplete"]), (&"list".into(), &0.into()));
}

#[test]
fn records_and_their_details_come_through_kills_whole_and_once() {
    let site = Site::new(|hit| match (hit.path.starts_with("/item"), hit.number().unwrap_or(0)) {
        (true, number) => Reply::html(format!("<p>About {number}")).after(2),
        (false, page) => listing(
            page * 20..page * 20 + 21,
            &if page < 14 { format!("<a rel=next href=?p={}>", page + 1) } else { String::new() },
        ),
    });
    let sandbox = new_sandbox();
    let mut rng = fastrand::Rng::with_seed(4);
    sandbox.source(&site.url("/"), &with_details().replacen("items", "next = 'a[rel=next]'\nitems", 1));
    for _ in 0..8 {
        let before = site.hits().len();
        let crawl = sandbox.start_crawl("s.toml");
        site.wait_for_hits(before + rng.usize(5..25));
        crawl.kill();
    }
    sandbox.crawl("s.toml").exits(0).says("14 records left out as duplicate");
    let abouts: Vec<_> = sandbox.records().iter().map(|record| record["about"].as_str().unwrap().to_owned()).collect();
    assert_eq!(abouts, (0..=300).map(|number| format!("About {number}")).collect::<Vec<_>>());
}

#[test]
fn items_that_share_a_detail_page_fetch_it_once_whenever_they_come() {
    let later = Gate::default();
    let gate = later.clone();
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/" => Reply::html("<li><b>A</b><a href=/maker>m</a><li><b>B</b><a href=/maker>m</a><p><a rel=next href=/2>"),
        "/2" => Reply::html("<li><b>C</b><a href=/maker>m</a>").once(&gate),
        _ => Reply::html("<p>Acme"),
    });
    let sandbox = new_sandbox();
    let rule =
        "[[page]]\nitems = 'li'\nnext = 'a[rel=next]'\nkey = 'name'\nfields = { name = 'b', maker = 'a@href' }\n";
    sandbox.source(&site.url("/"), &format!("{rule}detail = {{ url = 'maker', page = 'item' }}\n{DETAIL}"));
    let crawl = sandbox.start_crawl("s.toml");
    sandbox.wait_for_job(|job| job["records"] == 2);
    later.open();
    crawl.wait().exits(0);
    assert_eq!(sandbox.records().iter().filter(|record| record["about"] == "Acme").count(), 3);
    assert_eq!(site.count("/maker"), 1);
}

#[test]
fn of_two_records_with_one_key_the_earlier_start_urls_wins_though_it_comes_later() {
    let first_start = Gate::default();
    let gate = first_start.clone();
    let site = Site::new(move |hit| {
        let page = Reply::html(format!("<li><a href=/item>From {}</a>", hit.path));
        if hit.path == "/a" { page.once(&gate) } else { page }
    });
    let sandbox = new_sandbox();
    sandbox.write(
        "s.toml",
        format!("start = ['{}', '{}']\n{}", site.url("/a"), site.url("/b"), listing_rule("key = 'url'")),
    );
    let crawl = sandbox.start_crawl("s.toml");
    sandbox.wait_for_job(|job| job["records"] == 1);
    first_start.open();
    crawl.wait().exits(0);
    assert_eq!(
        (sandbox.titles(), &sandbox.job()["collisions"], &sandbox.job()["records"]),
        (vec!["From /a".into()], &1.into(), &1.into())
    );
}

#[test]
fn a_rules_links_are_required_and_read_by_the_rule_that_it_names() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/start/" => Reply::html(
            "<nav><a href=/a>a</a><a href=/b>b</a><a href=/gone>g</a><a href=http://far.invalid/>f</a></nav>",
        ),
        "/a" => listing(0..2, ""),
        "/b" => listing(2..3, ""),
        _ => Reply::status(404),
    });
    let sandbox = new_sandbox();
    sandbox.source(
        &site.url("/start/"),
        &(listing_rule("") + "[[page]]\nlinks = [{ select = 'nav a@href', page = 'list' }]"),
    );
    sandbox.crawl("s.toml").exits(3);
    assert_eq!((sandbox.records().len(), sandbox.fate(&site.url("/gone")).as_str()), (3, "dead not_found"));
    sandbox.crawl("s.toml --exclude gone").exits(0);
}

#[test]
fn a_link_that_was_skipped_as_missing_counts_once_next_demands_it() {
    let second = Gate::default();
    let gate = second.clone();
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/list/1" => listing(0..1, "<a href=3>3</a><a rel=next href=2>"),
        "/list/2" => listing(1..2, "<a rel=next href=3>").once(&gate),
        _ => Reply::status(404),
    });
    let sandbox = new_sandbox();
    sandbox.source(&site.url("/list/1"), &("scope.follow = true\n".to_owned() + &listing_rule("next = 'a[rel=next]'")));
    let crawl = sandbox.start_crawl("s.toml");
    sandbox.wait_for_job(|job| job["counts"]["skipped"] == 1);
    second.open();
    crawl.wait().exits(3).says("dead as not_found");
}

#[test]
fn a_lists_data_goes_with_every_record_that_its_entry_leads_to() {
    let site = Site::new(|hit| if hit.path == "/" { listing(0..1, "<a rel=next href=/2>") } else { listing(1..2, "") });
    let sandbox = new_sandbox();
    sandbox.write("mine.csv", format!("url,team\n{0},red\n{0},blue\n", site.url("/")));
    sandbox.write(
        "s.toml",
        format!("lists = [{{ path = 'mine.csv', keep = ['team'] }}]\n{}", listing_rule("next = 'a[rel=next]'")),
    );
    sandbox.crawl("s.toml").exits(0);
    let pairs = sorted(
        sandbox.records().iter().map(|record| format!("{} {}", record["team"], record["title"]).replace('"', "")),
    );
    assert_eq!(pairs, ["blue Item 0", "blue Item 1", "red Item 0", "red Item 1"]);
}

#[test]
fn a_variable_in_a_url_or_body_is_sent_and_never_stored() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/a?key=hunter2%21" => Reply::json(r#"{"items":[{"id":1}],"next":"/b?key=hunter2%21"}"#),
        _ => Reply::json(r#"{"error":"bad key hunter2!"}"#),
    });
    let sandbox = new_sandbox();
    let rule = "[[page]]\nformat = 'json'\nitems = '$.items'\nnext = '$.next'\nfields = { id = 'id' }";
    let start = format!("{{ url = '{}', json = {{ token = '${{KEY}}' }} }}", site.url("/a?key=${KEY}"));
    sandbox.write("s.toml", format!("start = [{start}]\nretry.backoff = []\n{rule}"));
    let run = sandbox.run("export KEY='hunter2!'; holdfast crawl s.toml -v").exits(3);
    assert_eq!(site.paths(), ["/a?key=hunter2%21", "/b?key=hunter2%21"]);
    assert_eq!(site.hits()[1].message(), ("POST", r#"{"token":"hunter2!"}"#));
    assert!(!run.stderr.contains("hunter2"));
    assert!(!sandbox.store_holds("hunter2"));
    sandbox.run(&format!("holdfast why '{}' -o -", site.url("/b?key=${KEY}"))).prints("bad key ${KEY}");
}
