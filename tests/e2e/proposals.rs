//! `init`, and reading articles and products with no selectors.

use serde_json::json;
use testkit::{Reply, Site};

use crate::editable::Editable;
use crate::sandbox::Sandbox;

const PROSE: &str = "<p>These words run on for long enough to be taken for a sentence of real prose, as articles have.";

fn offers(numbers: std::ops::Range<usize>, rest: &str) -> String {
    let offer = |number| {
        let brand = if number == 7 { String::new() } else { format!("<i class=brand>Maker {number}</i>") };
        format!("<li class=offer><h2><a href=/p/{number}>Lamp {number}</a></h2><b class=price>${number}.50</b>{brand}")
    };
    format!("<p class=count>8 results</p><ul>{}</ul>{rest}<footer>", numbers.map(offer).collect::<Vec<_>>().concat())
}

#[test]
fn what_init_proposes_crawls_the_whole_listing() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/" => Reply::html(offers(1..5, "<a rel=next href=/?page=2>Next</a>")),
        _ => Reply::html(offers(5..9, "")),
    });
    let sandbox = Sandbox::on_sqlite();
    let run = sandbox.run(&format!("holdfast init {}", site.url("/"))).exits(0).says("Lamp 1").says("second page too");
    sandbox.write("s.toml", &run.stdout);
    sandbox.crawl("s.toml").exits(0);
    let records = sandbox.records();
    assert_eq!(records.len(), 8);
    assert_eq!(
        [&records[6]["title"], &records[6]["price"], &records[6]["brand"]],
        [&json!("Lamp 7"), &json!(7.5), &json!(null)]
    );
}

#[test]
fn init_fetches_nothing_for_a_file_and_prints_a_template_for_what_it_cannot_read() {
    let site = Site::new(|_| Reply::status(404));
    let sandbox = Sandbox::on_sqlite();
    let init = format!("holdfast init {}", site.url("/"));
    sandbox.write("page.html", offers(1..9, ""));
    sandbox
        .run(&format!("{init} --file page.html --example cost=2.50"))
        .exits(0)
        .prints("cost = { select = \".price\"");
    sandbox.run(&format!("{init} --file page.html --example name=Sofa")).exits(2).says("does not show \"Sofa\"");
    assert!(site.hits().is_empty());
    sandbox.run(&init).exits(0).says("nothing to propose").says("not_found").prints("# items = ");
}

#[test]
fn a_page_that_is_no_article_fails_unless_links_are_followed() {
    let web = Editable::new();
    web.html("/", "<h1>Index</h1><a href=/a>A</a>");
    web.html("/a", format!("<nav><a href=/>Index</a></nav><h1>A</h1><div>{PROSE}{PROSE}</div>"));
    let crawl = format!("{} --extract article --backoff none", web.site.url("/"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(&crawl).exits(0);
    assert_eq!(sandbox.titles(), ["A"]);
    Sandbox::on_sqlite().crawl(format!("{crawl} --no-follow")).exits(3).says("too little running text");
    Sandbox::on_sqlite().crawl(crawl.replace("article", "product")).exits(3).says("none is what `extract` asks for");
}

#[test]
fn a_product_is_watched_with_no_selector() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    let cycle = |price| {
        web.html("/lamp", format!("<h1>Oak lamp</h1><p class=price>€{price}</p><button>Add to cart</button>"));
        sandbox.run(&format!("holdfast watch {} --extract product --once", web.site.url("/lamp"))).exits(0).stdout
    };
    assert_eq!([cycle("25.00"), cycle("25")], ["", ""]);
    assert!(cycle("19.99").contains("19.99"));
}

#[test]
fn a_text_monitor_leaves_out_the_menus_of_an_article() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    let cycle = |news, ending| {
        web.html("/a", format!("<aside>Latest: {news}</aside><main>{}<p>{ending}</main>", PROSE.repeat(8)));
        sandbox.run(&format!("holdfast watch {} --once", web.site.url("/a"))).exits(0).stdout
    };
    assert_eq!([cycle("rain", "The end"), cycle("snow", "The end")], ["", ""]);
    assert!(cycle("snow", "The start").contains("{+start+}"));
}
