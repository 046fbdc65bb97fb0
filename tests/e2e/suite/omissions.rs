//! Records that could vanish, go stale or come from the wrong page, and what the job says of them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use testkit::{Hit, Reply, Site};

use super::new_sandbox;
use crate::sandbox::{Sandbox, items, listing, listing_rule, text};

const PRODUCT: &str = "urls.txt --field title=h1 --field price:integer=.price";

/// Returns a site and a function that changes it. The script's second argument says whether that has been called.
fn changing(script: impl Fn(&Hit, bool) -> Reply + Send + Sync + 'static) -> (Site, impl Fn()) {
    let has_changed = Arc::new(AtomicBool::new(false));
    let switch = has_changed.clone();
    (Site::new(move |hit| script(hit, has_changed.load(Ordering::SeqCst))), move || {
        switch.store(true, Ordering::SeqCst);
    })
}

fn product(name: impl std::fmt::Display) -> Reply {
    Reply::html(format!("<title>{name}</title><h1>{name}</h1><p><b class=price>5</b></p>"))
}

fn omitted(sandbox: &Sandbox) -> Value {
    let omissions = sandbox.job()["omissions"].as_array().unwrap().clone();
    omissions.iter().map(|omission| (text(&omission["reason"]), omission["count"].clone())).collect()
}

#[test]
fn like_rows_are_all_kept_unless_the_users_key_says_that_they_are_one() {
    let site = Site::new(|_| Reply::html("<table><tr><th>Brand<td>Acme<tr><th>Brand<td>Acme</table>"));
    for (key, records, duplicates) in [("", 8, None), ("--key _url,name", 4, Some(4)), ("--key name", 1, Some(7))] {
        let sandbox = new_sandbox();
        sandbox.list(items(&site, 4));
        sandbox.crawl(format!("urls.txt --items tr --field name=th --field value=td {key}")).exits(0);
        assert_eq!((sandbox.records().len(), omitted(&sandbox)["duplicate"].as_u64()), (records, duplicates));
    }
}

#[test]
fn two_records_with_one_link_degrade_only_if_their_values_differ() {
    for (second, key, code) in [("Cook", "", 0), ("Baker", "", 3), ("Baker", "--key url", 0)] {
        let site = Site::new(move |hit| {
            Reply::html(format!("<li><a href=/acme>{}</a>", if hit.number() == Some(0) { "Cook" } else { second }))
        });
        let sandbox = new_sandbox();
        sandbox.list(items(&site, 2));
        let command = format!("urls.txt --items li --field title=a --field url:url=a@href {key}");
        let reason = if code == 0 { "duplicate" } else { "merged_record" };
        sandbox.crawl(&command).exits(code).says(&format!("1 record left out as {reason}"));
        sandbox.run("holdfast jobs show").prints(reason);
        sandbox.crawl(format!("{command} --tolerate merged_record")).exits(0);
    }
}

#[test]
fn a_retry_reads_a_repeated_or_redirected_page_again() {
    for (redirects, complaint) in [(false, "1 page left out as repeated_page"), (true, "`holdfast retry` goes on")] {
        let (site, mend) = changing(move |hit, is_mended| {
            let page = hit.number().unwrap_or(1);
            let is_broken = page == 3 && !is_mended;
            if is_broken && redirects {
                return Reply::redirect("/?page=4");
            }
            let shown = if is_broken { 2 } else { page };
            let next = if page < 4 { format!("<a rel=next href=?page={}>", page + 1) } else { String::new() };
            listing(2 * shown..2 * shown + 2, &next)
        });
        let sandbox = new_sandbox();
        sandbox.source(&site.url("/"), &listing_rule("next = 'a[rel=next]'"));
        sandbox.crawl("s.toml").exits(3).says(complaint);
        mend();
        sandbox.run("holdfast retry").exits(0);
        sandbox.crawl("s.toml").exits(0);
        assert_eq!((sandbox.records().len(), omitted(&sandbox)), (8, json!({})));
    }
}

#[test]
fn a_later_read_replaces_a_pages_records_and_its_details() {
    let (site, change) = changing(|hit, is_later| match (hit.path.as_str(), is_later) {
        ("/a", false) => listing([1, 2], ""),
        ("/a", true) => listing([1, 3], ""),
        ("/b", false) => listing([4], ""),
        ("/b", true) => Reply::status(404),
        (_, false) => product("Loading"),
        (_, true) => product("Lamp"),
    });
    let sandbox = new_sandbox();
    let rule = listing_rule("detail = { url = 'url', page = 'item' }");
    let starts = format!("start = ['{}', '{}']", site.url("/a"), site.url("/b"));
    sandbox.write("s.toml", format!("{starts}\n{rule}[[page]]\nname = 'item'\nfields = {{ name = 'h1' }}"));
    sandbox.crawl("s.toml").exits(0).says("3 records");
    change();
    sandbox.crawl("s.toml --warc archive --tolerate not_found").exits(0);
    let found: Vec<_> =
        sandbox.records().iter().map(|record| [text(&record["title"]), text(&record["name"])]).collect();
    assert_eq!(found, [["Item 1", "Lamp"], ["Item 3", "Lamp"]]);
    sandbox.run("holdfast db check").exits(0);
}

#[test]
fn an_edited_field_is_read_again_on_every_page() {
    let site = Site::new(|_| product("Lamp"));
    let sandbox = new_sandbox();
    sandbox.list(items(&site, 2));
    sandbox.crawl("urls.txt --field title=.price").exits(0);
    sandbox.crawl("urls.txt --field title=h1").exits(0);
    assert_eq!(sandbox.titles(), ["Lamp", "Lamp"]);
}

#[test]
fn the_export_holds_the_rows_of_the_list_as_it_is_now() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/b" => Reply::status(404),
        "/old-c" => Reply::redirect("/c"),
        path => product(path),
    });
    let sandbox = new_sandbox();
    let crawl = |rows: &[(&str, &str)], code| {
        let rows: Vec<_> = rows.iter().map(|(path, sku)| format!("{},{sku}\n", site.url(path))).collect();
        sandbox.write("urls.csv", format!("url,sku\n{}", rows.concat()));
        sandbox.crawl("urls.csv --keep sku --field title=h1").exits(code);
        sandbox.run("holdfast db check").exits(0);
    };
    crawl(&[("/a", "1"), ("/b", "2"), ("/old-c", "3"), ("/d", "4")], 3);
    crawl(&[("/c", "3"), ("/d", "4"), ("/x", "5")], 0);
    crawl(&[("/c", "3"), ("/d", "4"), ("/x", "6")], 0);
    assert_eq!((sandbox.titles(), site.count("/d")), (vec!["/c".into(), "/d".into(), "/x".into()], 1));
    assert_eq!(sandbox.records().pop().unwrap()["sku"], "6");
    crawl(&[("/d", "4")], 0);
    assert_eq!(sandbox.fields(), json!([{"sku": "4", "title": "/d"}]));
}

#[test]
fn what_a_removed_entry_shared_with_another_stays() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/a" => listing([1, 2], ""),
        "/b" => listing([2, 3], ""),
        path => product(path),
    });
    let sandbox = new_sandbox();
    let rule = listing_rule("detail = { url = 'url', page = 'item' }");
    sandbox.write("s.toml", format!("lists = 'urls.txt'\n{rule}[[page]]\nname = 'item'\nfields = {{ name = 'h1' }}"));
    sandbox.list([site.url("/a"), site.url("/b")]);
    sandbox.crawl("s.toml").exits(0);
    sandbox.list([site.url("/b")]);
    sandbox.crawl("s.toml").exits(0);
    assert_eq!((sandbox.titles(), omitted(&sandbox)), (vec!["Item 2".into(), "Item 3".into()], json!({})));
}

#[test]
fn lists_on_stdin_add_up() {
    let site = Site::new(|hit| product(&hit.path));
    let sandbox = new_sandbox();
    for path in ["/a", "/b"] {
        sandbox.list([site.url(path)]);
        sandbox.crawl("- < urls.txt").exits(0);
    }
    assert_eq!(sandbox.titles(), ["/a", "/b"]);
}

#[test]
fn an_entry_that_is_sent_to_another_kind_of_page_gives_no_record() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/gone" => Reply::redirect("/404.html"),
        "/soft" => Reply::html("<title>Acme</title><h1>Page not found</h1><p><b class=price>5</b></p>"),
        "/lamp" => Reply::redirect("/lighting"),
        "/lighting" => Reply::html("<h1>Lighting</h1><ul><li><b class=price>1</b><li><b class=price>2</b></ul>"),
        "/sold" | "/withdrawn" => Reply::redirect("/offer-of-the-week"),
        "/red-desk" => Reply::redirect("/crimson-desk"),
        "/17" | "/18" => Reply::redirect("/chair").with_status(301),
        "/stool" => Reply::redirect("/table").with_status(301),
        path => product(path),
    });
    let sandbox = new_sandbox();
    let wrong = ["/gone", "/soft", "/lamp", "/sold", "/withdrawn", "/stool"];
    sandbox.list(wrong.into_iter().chain(["/red-desk", "/17", "/18", "/table"]).map(|path| site.url(path)));
    assert!(!sandbox.crawl(PRODUCT).exits(3).stderr.contains("skipped"));
    assert_eq!(sandbox.titles(), ["/chair", "/crimson-desk", "/table"]);
    let fates = wrong.map(|path| sandbox.fate(&site.url(path)));
    assert_eq!(fates[..2], ["dead not_found"; 2]);
    assert_eq!(fates[2..], ["dead no_rule"; 4]);
    sandbox.run("holdfast retry").exits(0);
    sandbox.crawl(PRODUCT).exits(3).says("3 records");
    sandbox.crawl(format!("{PRODUCT} --warc archive")).exits(3).says("3 records");
    sandbox.run("holdfast db check").exits(0);
}

#[test]
fn a_sitemap_whose_entries_are_mostly_missing_degrades() {
    for (missing, code) in [(11, 3), (2, 0)] {
        let site = Site::new(move |hit| match hit.number() {
            Some(number) if number < missing => Reply::status(404),
            Some(number) => product(number),
            None => {
                let entries: Vec<_> = (0..12).map(|number| format!("<url><loc>/item/{number}</loc></url>")).collect();
                Reply::ok("application/xml", format!("<urlset>{}</urlset>", entries.concat()))
            }
        });
        new_sandbox().crawl(format!("--sitemap {}", site.url("/sitemap.xml"))).exits(code);
    }
}

#[test]
fn a_field_or_pages_that_the_last_verified_job_had_are_missed_until_that_is_accepted() {
    type Later = fn(usize) -> Reply;
    fn page(number: usize, items: usize, class: &str, next: &str) -> Reply {
        let items: Vec<_> =
            (0..items).map(|id| format!("<li><a href=/{number}/{id}>A</a><b class={class}>5</b>")).collect();
        Reply::html(format!("<ul>{}</ul><a class={next} href=?after={}>On</a>", items.concat(), number + 1))
    }
    let before: Later = |number| page(number, 4, "price", if number < 3 { "next" } else { "x" });
    let cases: [(Later, &str); 3] = [
        (|number| page(number, 4, "cost", if number < 3 { "next" } else { "x" }), "field_dropped"),
        (|number| page(number, 4, "price", if number < 2 { "next" } else { "x" }), "pages_dropped"),
        (|number| if number < 2 { page(number, 4, "price", "next") } else { page(number, 3, "price", "x") }, ""),
    ];
    for (after, reason) in cases {
        let (site, change) =
            changing(move |hit, is_later| if is_later { after } else { before }(hit.number().unwrap_or(1)));
        let sandbox = new_sandbox();
        let fields = "fields = { url = 'a@href', price = { select = '.price', required = false } }";
        sandbox.source(&site.url("/"), &format!("[[page]]\nitems = 'li'\nnext = '.next'\n{fields}"));
        sandbox.crawl("s.toml").exits(0);
        change();
        sandbox.crawl("s.toml --again").exits(if reason.is_empty() { 0 } else { 3 });
        assert_eq!(text(&sandbox.job()["reasons"][0]["code"]), reason);
        sandbox.crawl("s.toml --accept").exits(0);
    }
}

#[test]
fn ids_that_move_to_one_product_pass_though_the_only_other_product_was_reached_by_a_wrong_redirect() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/17" | "/18" => Reply::redirect("/chair").with_status(301),
        "/stool" => Reply::redirect("/table").with_status(301),
        "/table" if hit.attempt == 1 => Reply::status(500),
        path => product(path),
    });
    let sandbox = new_sandbox();
    sandbox.list(["/table", "/stool", "/17", "/18"].map(|path| site.url(path)));
    sandbox.crawl(format!("{PRODUCT} --per-host 1 --backoff 1s")).exits(3);
    assert_eq!(sandbox.titles(), ["/chair", "/table"]);
}
