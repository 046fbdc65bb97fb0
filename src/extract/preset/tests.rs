use serde_json::{Value, json};

use crate::extract::testing::read;

const PROSE: &str = "These words run on for long enough to be taken for a sentence of real prose.";

fn json_ld(value: &Value) -> String {
    format!("<script type=application/ld+json>{value}</script>")
}

fn lamp(price: &str, availability: &str) -> String {
    let offer = json!({ "@type": "Offer", "price": price, "priceCurrency": "EUR", "availability": availability });
    json_ld(&json!({ "@type": "Product", "name": "Oak lamp", "offers": offer }))
}

#[test]
fn an_article_has_its_facts_its_text_and_its_markdown() {
    let facts = json!({ "@graph": [
        { "@type": "NewsArticle", "author": [{ "@id": "#a" }, "B"], "datePublished": "2026-01-31T09:00:00+01:00" },
        { "@type": "Person", "@id": "#a", "name": "A" },
    ] });
    let html = format!(
        "<html lang=en-GB>{}<nav><h1>Site</h1></nav><main><h1>Lamps</h1><p>{PROSE}<p><a href=b#c>See</a>: {PROSE}</main>",
        json_ld(&facts)
    );
    let expected = json!([{
        "title": "Lamps",
        "author": "A, B",
        "published": "2026-01-31T08:00:00Z",
        "language": "en-GB",
        "text": format!("{PROSE}\n\nSee: {PROSE}"),
        "markdown": format!("# Lamps\n\n{PROSE}\n\n[See](http://shop.example/list/b#c): {PROSE}"),
    }]);
    assert_eq!(read("extract = 'article'", &html).records, expected);
}

#[test]
fn own_fields_replace_those_of_the_preset_or_add_to_them() {
    let html = format!("{}<h1>Oak lamp</h1><b>7</b><i>red</i>", lamp("20", ""));
    let page = read("extract = 'product'\nfields = { colour = 'i', price = { select = 'b', type = 'number' } }", &html);
    let record = &page.records[0];
    assert_eq!([&record["name"], &record["price"], &record["colour"]], [&json!("Oak lamp"), &json!(7), &json!("red")]);
}

#[test]
fn a_stated_price_is_checked_against_the_page() {
    for (stated, shown, expected) in [
        ("19.99", "<p class=price>19,99 €", json!(19.99)),
        ("19.99", "", json!(19.99)),
        ("25", "<p class=price><s>25,00 €</s> <b>20,00 €</b>", json!(20)),
        ("25", "<p class=price><s>25,00 €</s>", json!(null)),
        ("16.80", "<p class=price>19,99 €", json!(19.99)),
        ("1.299", "<p class=price>1.299,00 €", json!(1299)),
        ("1.299", "", json!(null)),
        ("0", "<p class=price>€19<sup>99</sup><p class=shipping>€4.90", json!(19.99)),
    ] {
        let page = read("extract = 'product'", &format!("{}<h1>Oak lamp</h1>{shown}", lamp(stated, "")));
        assert_eq!(page.records[0]["price"], expected, "{stated} {shown}");
    }
}

#[test]
fn stock_is_null_where_the_page_is_at_odds_with_itself() {
    for (stated, shown, expected) in [
        ("https://schema.org/InStock", "", json!(true)),
        ("InStock", "<p>Sold out", json!(false)),
        ("OutOfStock", "<button>Add to cart</button>", json!(null)),
        ("OutOfStock", "<button disabled>Add to cart</button>", json!(false)),
        ("", "<button>Add to cart</button><div class=related>Sold out</div>", json!(true)),
        ("PreOrder", "", json!(null)),
    ] {
        let page = read("extract = 'product'", &format!("{}<h1>Oak lamp</h1>{shown}", lamp("20", stated)));
        assert_eq!(page.records[0]["in_stock"], expected, "{stated} {shown}");
    }
}

#[test]
fn microdata_gives_the_pages_own_product_and_not_a_related_one() {
    let product = |name: &str, price: u32| {
        format!(
            "<div itemscope itemtype=https://schema.org/Product>{name}<meta itemprop=gtin13 content=4006381333931>\
             <img itemprop=image src=/{price}.jpg><p itemprop=offers itemscope><b itemprop=price>{price} €</b></div>"
        )
    };
    let html = product("<b itemprop=name>Desk</b>", 90) + &product("<h1 itemprop=name>Oak lamp</h1>", 20);
    let expected = json!([{
        "name": "Oak lamp", "price": 20, "currency": "EUR", "in_stock": null, "sku": null, "gtin": "4006381333931",
        "brand": null, "image": "http://shop.example/20.jpg",
    }]);
    assert_eq!(read("extract = 'product'", &html).records, expected);
}

#[test]
fn another_kind_of_page_fails() {
    let card = |price| format!("<li><a href=/{price}>Lamp</a><b class=price>€{price}</b><button>Add to cart</button>");
    let listing = format!("<h1>Lamps</h1>{}", [10, 20, 30, 40].map(card).concat());
    for preset in ["article", "product"] {
        let page = read(&format!("extract = '{preset}'"), &listing);
        assert!(page.failure.unwrap().contains(&format!("extract {preset}: it ")), "{preset}");
    }
}

#[test]
fn any_selector_can_give_markdown() {
    let field = "fields.x = { select = 'div', type = 'markdown' }";
    assert_eq!(read(field, "<div><h2>A</h2><p><b>b</b></div>").records, json!([{ "x": "## A\n\n**b**" }]));
    let in_json = read("format = 'json'\nfields.x = { type = 'markdown' }", r#"{"x":"<ul><li>a<li>b</ul>"}"#);
    assert_eq!(in_json.records, json!([{ "x": "- a\n- b" }]));
}
