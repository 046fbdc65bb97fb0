//! Nested fields, page-wide fields, JSON-LD, carried fields and the selector languages, on single pages.

use serde_json::{Value, json};

use super::testing::read;

const SHELF: &str = "<h1>Lamps</h1><ul><li data-id=1><a href=/1>Desk <b>lamp</b> XL</a><i>$5</i>\
                     <li data-id=2><a href=/2>Floor lamp</a><i>$7</i></ul>";

fn records(keys: &str, text: &str) -> Value {
    let page = read(keys, text);
    assert_eq!(page.failure, None, "{keys}");
    page.records
}

fn failure(keys: &str, text: &str) -> String {
    read(keys, text).failure.unwrap_or_else(|| panic!("{keys} has passed"))
}

#[test]
fn each_selector_language_finds_the_same_values() {
    for (items, field, values) in [
        ("li", "a::text", ["Desk XL", "Floor lamp"]),
        ("li", "a ::text", ["Desk lamp XL", "Floor lamp"]),
        ("li", "a::attr(href)", ["/1", "/2"]),
        ("li:contains(lamp)", "::attr(data-id)", ["1", "2"]),
        ("//li", "./a", ["Desk lamp XL", "Floor lamp"]),
        ("//ul/li", ".//a/text()", ["Desk", "Floor lamp"]),
        ("(//li)[position() < 3]", "./@data-id", ["1", "2"]),
        ("li", "./a/following-sibling::i", ["$5", "$7"]),
        ("li", "substring-after(./i, '$')", ["5", "7"]),
        ("li", "//h1", ["Lamps", "Lamps"]),
    ] {
        let keys = format!("items = {items:?}\nfields.n = '@data-id'\nfields.v = {field:?}");
        let found: Vec<_> =
            records(&keys, SHELF).as_array().unwrap().iter().map(|record| record["v"].clone()).collect();
        assert_eq!(found, values, "{items} {field}");
    }
}

#[test]
fn xpath_that_would_give_every_item_the_first_one_s_value_is_refused() {
    assert!(failure("items = '//li'\nfields.title = '//a'", SHELF).contains("start it with `.//`"));
    assert!(failure("items = 'li'\nfields.title = 'concat(//a, \"!\")'", SHELF).contains("start it with `.//`"));
}

#[test]
fn a_field_reaches_outside_its_item_only_when_it_is_told_to() {
    let keys = "items = 'li'\nfields.id = '@data-id'\nfields.heading = { select = 'h1'";
    assert_eq!(
        records(&format!("{keys}, scope = 'page' }}"), SHELF),
        json!([{ "id": "1", "heading": "Lamps" }, { "id": "2", "heading": "Lamps" }])
    );
    assert!(failure(&format!("{keys} }}"), SHELF).contains("field `heading`"));
}

#[test]
fn each_gives_a_map_or_a_list_of_checked_values() {
    let specs = "<table id=specs><tr><th colspan=2>Size<tr><th>Height<td>40 cm<tr><th>Depth<td></table>";
    let map = "fields.specs = { each = '#specs tr', key = 'th', value = 'td'";
    assert_eq!(records(&format!("{map} }}"), specs), json!([{ "specs": { "Height": "40 cm", "Depth": null } }]));
    assert_eq!(
        records(&format!("{map}, type = 'number' }}"), specs),
        json!([{ "specs": { "Height": 40, "Depth": null } }])
    );

    let wide = "<table id=specs><tr><th>A<td>1<th>B<td><tr><th rowspan=2>C<td>3<tr><td>4</table>";
    assert_eq!(records(&format!("{map} }}"), wide), json!([{ "specs": { "A": "1", "B": null, "C": ["3", "4"] } }]));
    assert_eq!(
        records("fields.specs = { each = 'dl', key = 'dt', value = 'dd' }", "<dl><dt>A<dd>1<dd>2<dt>B<dd>3</dl>"),
        json!([{ "specs": { "A": ["1", "2"], "B": "3" } }])
    );

    let list = "fields.variants = { each = 'li', fields = { id = { select = '@data-id', type = 'integer' }, price = ";
    assert_eq!(
        records(&format!("{list}{{ select = 'i', type = 'number' }} }} }}"), SHELF),
        json!([{ "variants": [{ "id": 1, "price": 5 }, { "id": 2, "price": 7 }] }])
    );
    assert!(failure(&format!("{list}'b' }} }}"), SHELF).contains("row 2, `price`"));
    assert!(failure(&format!("{map} }}"), SHELF).contains("matches no row"));
}

#[test]
fn json_ld_is_found_by_type_in_any_block_beside_css() {
    let script = |block: Value| format!("<script type='application/ld+json'>{block}</script>");
    let shop = json!({ "@type": "Organization", "name": "Shop" });
    let product = |name: &str, price: &str| json!({ "@type": "Product", "name": name, "offers": [{ "price": price }] });
    let keys =
        "fields.title = 'h1'\nfields.price = { json_ld = 'Product', select = '$.offers.price', type = 'number' }";
    for blocks in [
        script(shop.clone()) + &script(product("Lamp", "5.50")),
        script(json!({ "@graph": [shop, product("Bulb", "1"), product("Lamp", "5.50")] })),
        script(json!([{ "@type": ["Thing", "Product"], "offers": { "@id": "#o" } }, { "@id": "#o", "price": 5.5 }])),
    ] {
        assert_eq!(
            records(keys, &format!("<h1>Lamp</h1>{blocks}")),
            json!([{ "title": "Lamp", "price": 5.5 }]),
            "{blocks}"
        );
    }
    let rivals = script(product("Bulb", "1")) + &script(product("Shade", "2"));
    assert!(failure(keys, &format!("<h1>Lamp</h1>{rivals}")).contains("fit equally well"));
    let related = script(json!({ "@type": "ItemList", "itemListElement": [product("Bulb", "1")] }));
    assert!(failure(keys, &format!("<h1>Lamp</h1>{related}")).contains("is about something else"));
    assert!(failure(keys, "<h1>Lamp</h1>").contains("no JSON-LD of type Product"));
}

#[test]
fn several_offers_give_their_price_only_if_they_agree() {
    let page = |offers: Value| {
        let product = json!({ "@type": "Product", "name": "Lamp", "offers": offers });
        format!("<h1>Lamp</h1><script type='application/ld+json'>{product}</script>")
    };
    let keys = "fields.title = 'h1'\n\
                fields.price = { json_ld = 'Product', select = '$.offers.price', type = 'number', required = false }";
    assert_eq!(records(keys, &page(json!([{ "price": 5 }, { "price": "5.00" }])))[0]["price"], 5);
    assert_eq!(records(keys, &page(json!([{ "sku": "S" }, { "sku": "L" }])))[0]["price"], Value::Null);
    for offers in [json!([{ "price": 5 }, { "price": 6 }]), json!([{ "sku": "S" }, { "price": 6 }])] {
        assert!(failure(keys, &page(offers)).contains("has several values for `$.offers.price`"));
    }
}

#[test]
fn a_link_carries_its_fields_and_a_picture_link_beside_it_is_no_second_category() {
    let keys = "links = { select = 'a@href', carry = { category = '.' } }";
    let page = read(keys, "<a href=/lamps><img src=l.png></a><a href=/lamps>Lamps</a><a href=/desks>Desks</a>");
    let carried =
        page.extraction.new_requests.iter().map(|it| format!("{} {}", it.url.path(), it.data.carried["category"]));
    assert_eq!(carried.collect::<Vec<_>>(), [r#"/lamps "Lamps""#, r#"/desks "Desks""#]);
    assert!(failure(keys, "<a href=/lamps><img src=l.png></a>").contains("carry `category`"));
}

#[test]
fn whole_json_objects_keep_their_types_with_a_star_or_no_fields() {
    let items = json!([{ "id": 1, "tags": ["a"], "size": { "cm": 1.5 }, "sold": false, "note": null }]);
    for fields in ["fields = '*'", ""] {
        assert_eq!(records(&format!("format = 'json'\nitems = '$[*]'\n{fields}"), &items.to_string()), items);
    }
    assert!(failure("format = 'json'\nitems = '$[*]'", "[1, 2]").contains("not a JSON object"));
}

#[test]
fn a_table_must_have_the_columns_that_an_alert_asks_about() {
    let table = "<table><tr><th>Name<th>Price<tr><td>Lamp<td>5</table>";
    let keys = |name: &str| {
        let notify = format!("[[notify]]\nwebhook = 'http://hook.example/'\nwhere.{name}.matches = '5'");
        format!("table = 'table'\nfields.price = {{ type = 'number' }}\n{notify}")
    };
    for name in ["price", "Name"] {
        assert_eq!(records(&keys(name), table), json!([{ "Name": "Lamp", "price": 5 }]));
    }
    for name in ["prise", "Price"] {
        assert!(failure(&keys(name), table).contains("no such field, but `Name`, `price`"), "{name}");
    }
}
