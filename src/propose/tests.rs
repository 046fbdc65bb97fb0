use std::path::Path;

use serde_json::{Value, json};

use super::{Proposal, propose, rule_as_toml};
use crate::extract::SamplePage;
use crate::model::url::url;
use crate::source::{Source, SourceFile};

const NAMES: [&str; 4] = ["Oak lamp", "Pine desk", "Ash chair", "Elm shelf"];

fn sample(path: &str, text: &str) -> SamplePage {
    SamplePage::new(url(&format!("http://shop.example{path}")), text.as_bytes(), "", false, &Source::default())
}

fn proposal(text: &str, examples: &[&str]) -> Proposal {
    let examples: Vec<_> = examples.iter().map(|example| example.parse().unwrap()).collect();
    propose(&sample("/list", text), &Source::default(), &examples).unwrap()
}

/// The proposal as text, and the first record that this text gives once it has been read like any source file.
fn proposed(text: &str, examples: &[&str]) -> (String, Value) {
    let proposal = proposal(text, examples);
    let toml = rule_as_toml(proposal.rule.as_ref().expect("there is a rule"), &proposal);
    let source = SourceFile::of_text(&toml, Path::new("/"), "s.toml").unwrap().source;
    let trial = sample("/list", text).try_rule(&source, &source.rules[0]);
    assert_eq!(trial.problem(), None, "{toml}");
    (toml, trial.records[0].clone().into())
}

/// One item for each name. In the pattern, `NAME` is that and `#N` its number.
fn items(pattern: &str) -> String {
    (1..)
        .zip(NAMES)
        .map(|(number, name)| pattern.replace("NAME", name).replace("#N", &number.to_string()))
        .collect::<Vec<_>>()
        .concat()
}

fn cards() -> String {
    items(
        "<div class='card css-1x2y3z mt-2'><img src=/#N.jpg><h2><a href=/p/#N>NAME</a></h2><span class=price>#N9,99 €</span>\
         <time datetime=2026-01-0#N>today</time><span class=card__brand>Maker #N</span><p>Weight: #N<a href=/buy>Buy</a></div>",
    )
}

#[test]
fn a_listing_gets_named_and_typed_fields_its_paging_and_its_proofs() {
    let menu = items("<li><a href=/c/#N>Category #N</a>");
    let page = format!(
        "<nav><ul>{menu}</ul></nav><p class=count>Showing 1–4 of 9</p><main>{}</main>\
         <div class=pager><b>1</b><a href=?page=2>2</a><a class=next href=?page=2>Next</a></div><footer></footer>",
        cards()
    );
    let (toml, record) = proposed(&page, &[]);
    for line in
        ["items = \".card\"", "next = \".next\"", "total = \".count\"", "require = [\"footer\"]", "key = \"url\""]
    {
        assert!(toml.contains(line), "{line} is not in {toml}");
    }
    for (name, value) in [
        ("title", json!("Oak lamp")),
        ("url", json!("http://shop.example/p/1")),
        ("price", json!(19.99)),
        ("date", json!("2026-01-01")),
        ("image", json!("http://shop.example/1.jpg")),
        ("brand", json!("Maker 1")),
    ] {
        assert_eq!(record[name], value, "{toml}");
    }
}

#[test]
fn a_former_price_is_not_taken_for_the_price() {
    let page = items("<li class=offer><a href=/#N>NAME</a> <b class=price>$#N0</b></li>").replacen(
        "<b class=price>",
        "<b class='price old'>$99</b><b class=price>",
        1,
    );
    let (toml, record) = proposed(&page, &[]);
    assert_eq!([&record["price"], &record["old_price"]], [&json!(10), &json!(99)], "{toml}");
}

#[test]
fn a_price_in_a_box_of_its_own_holds_through_a_sale() {
    let plain = items("<li><h2><a href=/#N>NAME</a></h2><span class=price><bdi>$#N0</bdi></span></li>");
    let sale = plain.replacen("<bdi>$10</bdi>", "<del><bdi>$99</bdi></del> <ins><bdi>$10</bdi></ins>", 1);
    assert_eq!(proposed(&sale, &[]).1["price"], 10);
    let rule = proposal(&plain, &[]).rule.unwrap();
    assert_eq!(sample("/", &sale).try_rule(&Source::default(), &rule).records[0]["price"], 10);
}

#[test]
fn a_link_beside_the_title_is_not_the_whole_key_and_a_second_number_is_no_total() {
    let quotes =
        items("<div class=quote><span class=text>Words on the NAME</span> <a href=/author/#N>(about)</a></div>");
    let (toml, _) =
        proposed(&format!("<p>8 items by 310 authors</p><main>{quotes}</main><a rel=next href=/2>Next</a>"), &[]);
    assert!(toml.contains("key = [\"url\", \"title\"]"), "{toml}");
    assert!(!toml.contains("total"), "{toml}");
}

#[test]
fn each_kind_of_page_gets_its_kind_of_rule() {
    let rows = items(r##"{"id":#N,"name":"NAME","price":"#N.50"},"##);
    let rows = rows.trim_end_matches(',');
    let product = r#"{"@type":"Product","name":"Oak lamp","offers":{"price":20}}"#;
    for (page, line, field, value) in [
        (format!(r#"{{"data":{{"rows":[{rows}]}},"next":"/list?p=2"}}"#), "next = \"$.next\"", "price", json!(1.5)),
        (format!(r#"{{"rows":[{rows}],"next_cursor":"a"}}"#), "param = \"cursor\"", "id", json!(1)),
        (
            format!("<div id=app></div><script>window.STATE = {{\"rows\":[{rows}]}}</script>"),
            "STATE",
            "name",
            json!("Oak lamp"),
        ),
        (
            format!("<rss><channel>{}</channel></rss>", items("<item><title>NAME</title></item>")),
            "\"feed\"",
            "title",
            json!("Oak lamp"),
        ),
        (
            format!("<table><tr><th>Name<th>In stock{}</table>", items("<tr><td>NAME<td>#N")),
            "table = ",
            "in_stock",
            json!(1),
        ),
        (
            format!("<script type=application/ld+json>{product}</script><h1>Oak lamp</h1>{}", cards()),
            "\"product\"",
            "price",
            json!(20),
        ),
    ] {
        let (toml, record) = proposed(&page, &[]);
        assert!(toml.contains(line), "{line} is not in {toml}");
        assert_eq!(record[field], value, "{toml}");
    }
}

#[test]
fn the_next_page_is_found_in_pagers_of_all_kinds() {
    for (pager, expected) in [
        ("<link rel=next href=/list?page=2>", Some("/list?page=2")),
        ("<p><a href=/list/2>Older posts</a>", Some("/list/2")),
        (
            "<ul class=pagination><li class=active><a href=/list>1</a><li><a href=/b>2</a><li><a href=/c>3</a></ul>",
            Some("/b"),
        ),
        ("<p>1 <a href=?p=2>2</a> <a href=?p=3>3</a> <a href=?p=2>›</a> <a href=?p=9>»</a>", Some("/list?p=2")),
        ("<a href=/delivery>Next day delivery</a>", None),
        ("<div class=carousel><a class=next href=/slide/2>Next</a></div>", None),
    ] {
        let next = proposal(&format!("<div>{}</div>{pager}", cards()), &[]).trial.next;
        assert_eq!(next.map(|it| it.url.as_str().replace("http://shop.example", "")).as_deref(), expected, "{pager}");
    }
    let (toml, _) = proposed(&format!("<div>{}</div><div class=pager><button>Next</button></div>", cards()), &[]);
    assert!(toml.contains("next = { click"), "{toml}");
}

#[test]
fn examples_choose_the_list_and_name_the_fields() {
    let side = items("<li><i>Shop #N</i> <u>#N km</u></li>");
    let page = format!("<h1>Lamps</h1><div>{}</div><aside><ul>{side}</ul></aside>", cards());
    assert_eq!(proposed(&page, &["shop=shop 2", "far=2 km"]).1, json!({ "shop": "Shop 1", "far": "1 km" }));
    assert_eq!(proposed(&page, &["cost=29,99 €"]).1, json!({ "cost": 19.99, "url": "http://shop.example/p/1" }));
    assert_eq!(proposed(&page, &["heading=Lamps"]).1, json!({ "heading": "Lamps" }));
    let missing = propose(&sample("/", &page), &Source::default(), &["a=Sofa".parse().unwrap()]);
    assert!(missing.err().unwrap().contains("does not show \"Sofa\""));
}

#[test]
fn a_field_that_the_second_page_lacks_becomes_optional() {
    let mut proposal = proposal(&cards(), &[]);
    let second = cards().replace("/p/", "/q/").replacen("card__brand", "other", 1);
    proposal.try_second_page(&sample("/2", &second), &Source::default());
    let optional: Vec<_> =
        proposal.rule.unwrap().fields.into_iter().filter(|it| !it.is_required).map(|it| it.name).collect();
    assert_eq!(optional, ["brand"]);
}

#[test]
fn a_page_without_a_list_gets_advice_and_no_rule() {
    let shell =
        proposal("<link type=application/rss+xml href=/feed><div id=app></div><script src=/app.js></script>", &[]);
    assert!(shell.rule.is_none());
    assert!(shell.warnings[0].contains("needs a browser"));
    assert!(shell.tips[0].contains("http://shop.example/feed"));
}
