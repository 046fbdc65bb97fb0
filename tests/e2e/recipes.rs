//! The recipes in `docs/recipes.md`, each run against a small shop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use testkit::{Hit, Reply, Site};

use crate::sandbox::{Sandbox, sorted};

const RECIPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/recipes");
const MANUAL_PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/recipes.md");

const SITEMAP: &str = "<urlset><url><loc>/offers/1</loc></url><url><loc>/offers/2</loc></url>\
    <url><loc>/about</loc></url></urlset>";
const FEED: &str = "<rss version='2.0'><channel><item><guid>lamp-1</guid><link>/offers/1</link><title>Lamp 1</title>\
    <pubDate>Mon, 05 Jan 2026 10:00:00 +0100</pubDate><description>Bright</description></item></channel></rss>";
const PRICES: &str = "<table class=prices><tr><th>Article<th>Colour<th>Unit price\
    <tr><td>Lamp 1<td rowspan=2>Red<td>$1.50<tr><td>Lamp 2<td>$2.50</table>";
const LOGIN: &str = "<form method=post><input type=hidden name=csrf value=7><input name=username>\
    <input type=password name=password></form>";
const SEARCH: &str = "<input id=q><main id=list></main><button id=more hidden>More</button><script>let n = 0;
    more.onclick = () => { list.innerHTML += `<article class=offer><h2>${q.value} ${++n}</h2></article>`; more.hidden = n > 1 };
    q.onkeydown = (event) => { if (event.key == 'Enter') more.onclick() }</script>";
const POSTBACK: &str = "<form method=post><a class=next href='javascript:document.forms[0].submit()'>Next</a></form>";

fn listing_page(id: u32, title: &str, price: &str, pager: &str) -> Reply {
    Reply::html(format!(
        "<article class=offer><h2>{title}</h2><a href='/offers/{id}'>See</a><b class=price>${price}</b></article>\
        <p class=result-count>2 results</p>{pager}<footer></footer>"
    ))
}

fn product_page(id: u32, stock: &str) -> Reply {
    let shop = json!({"@type": "Organization", "name": "The shop"});
    let offer = json!({"price": format!("{id}.50"), "priceCurrency": "USD"});
    let product = json!({"@type": "Product", "name": format!("Desk lamp {id}"), "offers": offer});
    Reply::html(format!(
        "<h1>Desk lamp {id}</h1><b class=price>${id}.50</b><ul><li>New</li><li>{stock}</li></ul>\
        <ul class=variants><li data-sku=L{id}><i class=size>Large</i></li></ul>\
        <table id=specs><tr><th>Height</th><td>40 cm</td></tr><tr><th>Weight</th><td>{id}.25 kg</td></tr></table>\
        <script type='application/ld+json'>{shop}</script><script type='application/ld+json'>{product}</script>"
    ))
}

fn api_page(id: u32, next_cursor: Option<&str>) -> Reply {
    let result = json!({"id": id, "name": format!("Lamp {id}"), "price": {"amount": format!("{id}.50")}});
    Reply::json(json!({"results": [result], "next_cursor": next_cursor}))
}

fn graphql_page(id: u32) -> Reply {
    let page_info = json!({"endCursor": format!("cursor{id}"), "hasNextPage": id < 2});
    Reply::json(json!({"data": {"lamps": {"nodes": [lamp(id)], "pageInfo": page_info}}}))
}

fn lamp(id: u32) -> Value {
    json!({"id": id, "title": format!("Lamp {id}")})
}

/// A shop with two lamps. In a sale, the first has another title and the second another price.
fn shop(hit: &Hit, is_sale: bool) -> Reply {
    let pager = "<a rel=next href='?page=2'>Next</a>";
    match hit.path.as_str() {
        "/offers" if is_sale => listing_page(1, "Bright lamp 1", "1.50", pager),
        "/offers" => listing_page(1, "Lamp 1", "1.50", pager),
        "/offers?page=2" if is_sale => listing_page(2, "Lamp 2", "1.75", ""),
        "/offers?page=2" => listing_page(2, "Lamp 2", "2.50", ""),
        "/offers/1" => product_page(1, "In stock"),
        "/offers/2" => product_page(2, "Ships in May"),
        "/api/products" | "/api/products?cursor=abc" if hit.header("authorization") != "Bearer secret" => {
            Reply::status(401)
        }
        "/api/products" => api_page(1, Some("abc")),
        "/api/products?cursor=abc" => api_page(2, None),
        "/" => Reply::html("<nav><a href=/offers>Lamps</a></nav>"),
        "/prices" => Reply::html(PRICES),
        "/login" if hit.body() == "csrf=7&username=me&password=secret" => {
            Reply::redirect("/orders").header("set-cookie", "session=1")
        }
        "/login" => Reply::html(LOGIN),
        "/orders" if hit.header("cookie").is_empty() => Reply::redirect("/login"),
        "/orders" => {
            Reply::html("<a class=sign-out href=/logout>Sign out</a><li class=order>Lamp 1<li class=order>Lamp 2")
        }
        "/api/lamps" => Reply::json(json!([lamp(1)])).header("link", "</api/lamps?page=2>; rel=next"),
        "/api/lamps?page=2" => Reply::json(json!([lamp(2)])),
        "/graphql" => graphql_page(if hit.body().contains("cursor") { 2 } else { 1 }),
        "/search" => Reply::html(SEARCH),
        "/legacy" if hit.method() == "POST" => listing_page(2, "Lamp 2", "2.50", ""),
        "/legacy" => listing_page(1, "Lamp 1", "1.50", POSTBACK),
        "/sitemap.xml" => Reply::ok("text/xml", SITEMAP),
        "/feed.xml" => Reply::ok("text/xml", FEED),
        "/about" => Reply::html("<h1>About us</h1>"),
        _ => Reply::status(404),
    }
}

/// The records that each recipe must give, in the order of their titles.
fn expected_records(recipe: &str, site: &Site) -> Value {
    let first = site.url("/offers/1");
    let second = site.url("/offers/2");
    match recipe {
        "price-alert.toml" => json!([
            {"target": "2.00", "title": "Desk lamp 1", "price": 1.5},
            {"target": "2.00", "title": "Desk lamp 2", "price": 2.5},
        ]),
        "listing.toml" | "price-monitor.toml" => json!([
            {"title": "Lamp 1", "url": first, "price": 1.5},
            {"title": "Lamp 2", "url": second, "price": 2.5},
        ]),
        "details.toml" => json!([
            {"title": "Desk lamp 1", "url": first, "weight": 1.25},
            {"title": "Desk lamp 2", "url": second, "weight": 2.25},
        ]),
        "url-list.toml" => json!([
            {"sku": "A-1", "title": "Desk lamp 1", "price": 1.5, "stock": "In stock"},
            {"sku": "A-2", "title": "Desk lamp 2", "price": 2.5, "stock": null},
        ]),
        "api.toml" => json!([{"id": 1, "title": "Lamp 1", "price": 1.5}, {"id": 2, "title": "Lamp 2", "price": 2.5}]),
        "catalogue.toml" => json!([(1, first), (2, second)].map(|(id, url)| json!({
            "category": "Lamps",
            "url": url,
            "title": format!("Desk lamp {id}"),
            "price": f64::from(id) + 0.5,
            "specs": {"Height": "40 cm", "Weight": format!("{id}.25 kg")},
            "variants": [{"sku": format!("L{id}"), "size": "Large"}],
        }))),
        "table.toml" => json!([
            {"title": "Lamp 1", "Colour": "Red", "price": 1.5},
            {"title": "Lamp 2", "Colour": "Red", "price": 2.5},
        ]),
        "login.toml" | "actions.toml" | "click-paging.toml" => json!([{"title": "Lamp 1"}, {"title": "Lamp 2"}]),
        "link-header.toml" | "graphql.toml" => json!([lamp(1), lamp(2)]),
        "sitemap.toml" | "range.toml" => {
            json!([{"title": "Desk lamp 1", "price": 1.5}, {"title": "Desk lamp 2", "price": 2.5}])
        }
        "json-ld.toml" => json!([
            {"title": "Desk lamp 1", "price": 1.5, "currency": "USD"},
            {"title": "Desk lamp 2", "price": 2.5, "currency": "USD"},
        ]),
        "feed.toml" => json!([
            {"id": "lamp-1", "url": first, "title": "Lamp 1", "published": "2026-01-05T09:00:00Z", "summary": "Bright"},
        ]),
        _ => panic!("{recipe} has no expected records"),
    }
}

fn records_by_title(sandbox: &Sandbox) -> Value {
    let mut records = sandbox.fields();
    records.as_array_mut().unwrap().sort_by_key(|record| record["title"].to_string());
    records
}

/// The name and the text of each file in the recipes' folder.
fn recipe_files() -> Vec<(String, String)> {
    sorted(std::fs::read_dir(RECIPES).unwrap().map(|entry| {
        let entry = entry.unwrap();
        (entry.file_name().into_string().unwrap(), std::fs::read_to_string(entry.path()).unwrap())
    }))
}

#[test]
fn each_recipe_is_shown_as_it_is_and_gives_its_records() {
    let manual_page = std::fs::read_to_string(MANUAL_PAGE).unwrap();
    let files = recipe_files();
    assert_eq!(manual_page.matches("](../examples/recipes/").count(), files.len());

    for (name, content) in &files {
        let (_, extension) = name.rsplit_once('.').unwrap();
        let shown = format!("(../examples/recipes/{name}):\n\n```{extension}\n{content}```\n");
        assert!(manual_page.contains(&shown), "docs/recipes.md does not show {name} as it is");
        if extension != "toml" {
            continue;
        }

        let is_sale = Arc::new(AtomicBool::new(false));
        let site = Site::new({
            let is_sale = Arc::clone(&is_sale);
            move |hit| shop(hit, is_sale.load(Ordering::SeqCst))
        });
        let sandbox = Sandbox::on_sqlite();
        for (name, content) in &files {
            sandbox.write(name, content.replace("https://shop.example", &site.url("")));
        }

        let is_monitor = content.contains("[watch]");
        let command = if is_monitor {
            format!("holdfast watch {name} --once")
        } else {
            format!("export SHOP_TOKEN=secret SHOP_PASSWORD=secret; holdfast crawl {name} --backoff none")
        };
        sandbox.run(&command).exits(0);
        if name == "page-text.toml" {
            let text = crate::sandbox::text(&sandbox.records()[0]["text"]);
            assert!(text.starts_with("Desk lamp 1\n$1.50\n") && text.ends_with("Large"), "{text}");
            continue;
        }
        assert_eq!(records_by_title(&sandbox), expected_records(name, &site), "{name}");

        if name == "price-monitor.toml" {
            is_sale.store(true, Ordering::SeqCst);
            sandbox.run(&command).exits(0).prints("Lamp 2");
            let changes = sandbox.json("export price-monitor --changes");
            assert_eq!(changes.len(), 1, "only the new price is news: {changes:?}");
            assert_eq!(changes[0]["price"], 1.75);
        }
    }
}
