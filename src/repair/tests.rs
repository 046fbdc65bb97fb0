use std::path::Path;

use super::{KnownRecord, RulePage, edited, repair};
use crate::extract::SamplePage;
use crate::model::url::url;
use crate::source::{Source, SourceFile};

const LISTING: &str = "[[page]] # the shop
require = ['#footer']
items = '.offer'   # each lamp
next = 'a.next'
total = '.count'
fields.title = 'h2'
fields.url = { select = 'a@href', type = 'url' }
fields.price = { select = '.price', type = 'number' }
";
const OLD_ITEM: &str = "<div class=offer><h2><a href=/p/#N>Lamp #N</a></h2><b class=price>$#N.50</b></div>";
const OLD_FRAME: &str =
    "<p class=count>20 results</p><main>ITEMS</main><a class=next href=?page=2>Next</a><p id=footer>";
const NEW_FRAME: &str =
    "<i class=hits>20 results</i><ul class=offers>ITEMS</ul><a rel=next href=?page=2>On</a><p class=site-footer>";

fn items(pattern: &str, numbers: std::ops::Range<u32>) -> String {
    numbers.map(|number| pattern.replace("#N", &number.to_string())).collect::<Vec<_>>().concat()
}

fn source(text: &str) -> Source {
    SourceFile::of_text(text, Path::new("/"), "s.toml").unwrap().source
}

/// Repairs a source, given each page before and after a change. Gives the new text and the proof, or the refusal.
fn repaired(text: &str, pages: &[(String, String)]) -> Result<(String, String), String> {
    let source = source(text);
    let mut known = Vec::new();
    let mut changed = Vec::new();
    for (number, (before, after)) in pages.iter().enumerate() {
        let address = format!("http://shop.example/{number}");
        let sample = |text: &str| SamplePage::new(url(&address), text.as_bytes(), "", false, &source);
        let trial = sample(before).try_rule(&source, &source.rules[0]);
        assert_eq!(trial.problem(), None);
        let record = |fields| KnownRecord { url: address.clone(), rule: Some("page1".into()), fields };
        known.extend(trial.records.into_iter().map(record));
        changed.push(RulePage { rule: "page1".into(), page: sample(after) });
    }
    let repair = repair(&source, &changed, &known)?;
    Ok((edited(text, &repair)?, repair.proofs.concat() + &repair.unchecked.concat()))
}

/// Repairs the listing, of whose ten items three have been replaced.
fn redesigned(item: &str, beside: &str) -> Result<(String, String), String> {
    let before = OLD_FRAME.replace("ITEMS", &items(OLD_ITEM, 10..20));
    repaired(LISTING, &[(before, NEW_FRAME.replace("ITEMS", &items(item, 13..23)) + beside)])
}

#[test]
fn a_redesign_is_mended_and_the_file_keeps_its_comments() {
    let item = "<li class=tile><s class=was>$99</s><span class=now>$#N.50</span><a class=name href=/p/#N>Lamp #N</a>";
    let (text, proof) = redesigned(item, "").unwrap();
    let expected = "[[page]] # the shop
require = [\".site-footer\"]
items = \".tile\"   # each lamp
next = \"a[rel=next]\"
total = \".hits\"
fields.title = \".name\"
fields.url = { select = 'a@href', type = 'url' }
fields.price = { select = \".now\", type = 'number' }
";
    assert_eq!(text, expected);
    assert_eq!(proof, "in rule `page1`, 7 of 10 known items found, and all their values are the same");
}

#[test]
fn a_box_of_other_items_in_the_same_markup_is_left_out() {
    let item = "<li class=tile><a href=/p/#N>Lamp #N</a><b>$#N.50</b>";
    let beside = format!("<aside><ul>{}{}</ul></aside>", items(item, 14..16), items(item, 70..73));
    let (text, _) = redesigned(item, &beside).unwrap();
    assert!(text.contains("items = \".offers > .tile\""), "{text}");
}

#[test]
fn what_cannot_be_proved_is_refused_with_the_reason() {
    let link = "<li class=tile><a href=/p/#N>Lamp #N</a>";
    for (rest, reason) in [
        ("", "field `price`: its known values, such as 13.5, are no longer in their items"),
        ("<s>$#N.90</s>", "no longer in their items"),
        ("<p>Was <i class=a>$#N.50</i><p>Now <i class=b>$1</i>", "shown only as former prices"),
        ("<i class=regular>$#N.50</i><i class=sale>$1</i>", "shown only as former prices"),
        ("<del>$#N.50</del>", "shown only as former prices"),
        ("<p class=box></p><p class=box><del>$#N.50</del></p>", "shown only as former prices"),
        ("<span class=price-old>$#N.50</span><b>$5</b>", "shown only as former prices"),
    ] {
        let refusal = redesigned(&format!("{link}{rest}"), "").unwrap_err();
        assert!(refusal.contains(reason), "{rest}: {refusal}");
    }
    let others = redesigned("<li class=tile><a href=/q/#N>Desk #N</a><b>$1</b>", "");
    assert!(others.unwrap_err().contains("fewer than 3 of its known items"));
}

#[test]
fn two_places_that_agree_only_on_the_known_items_are_rivals() {
    let item = "<li class=tile><a href=/p/#N>Lamp #N</a><b class=member>$#N.50</b><b class=guest>$#N.50</b>";
    let after = NEW_FRAME.replace("ITEMS", &items(item, 13..23)).replace("guest>$22", "guest>$25");
    let refusal = repaired(LISTING, &[(OLD_FRAME.replace("ITEMS", &items(OLD_ITEM, 10..20)), after)]).unwrap_err();
    assert!(refusal.contains("both give its known values"), "{refusal}");
}

#[test]
fn whole_pages_are_mended_past_related_products() {
    let text = "[[page]]\nfields = { name = 'h1', price = { select = '.price', type = 'number' } }\n";
    let page = |number| {
        let after = format!(
            "<aside><b class=cost>$1</b></aside><main><h2>Lamp {number}</h2><b class=cost>${number}</b></main>"
        );
        (format!("<h1>Lamp {number}</h1><b class=price>${number}</b>"), after)
    };
    let (text, _) = repaired(text, &[5, 6, 7].map(page)).unwrap();
    assert_eq!(text, "[[page]]\nfields = { name = \"h2\", price = { select = \"main .cost\", type = 'number' } }\n");
    assert!(
        repaired(&text.replace("\"h2\"", "'h1'").replace("main .cost", ".price"), &[page(5)])
            .unwrap_err()
            .contains("needs 3")
    );
}

#[test]
fn json_is_mended_and_a_field_gains_a_select() {
    let text = "[[page]]\nformat = 'json'\nitems = '$.rows[*]'\nnext = '$.next'\nkey = 'id'\n\
                fields.id = { type = 'integer' }\nfields.name = 'name'\n";
    let list = |pattern, numbers| items(pattern, numbers).trim_end_matches(',').to_owned();
    let before = format!(r#"{{"rows":[{}],"next":"/2"}}"#, list(r#"{"id":#N,"name":"Lamp #N"},"#, 1..7));
    let after = format!(
        r#"{{"data":{{"hits":[{}]}},"links":{{"next":"/2"}}}}"#,
        list(r#"{"key":#N,"text":{"en":"Lamp #N"}},"#, 3..9)
    );
    let rule = &source(&repaired(text, &[(before, after)]).unwrap().0).rules[0];
    let selectors: Vec<_> = rule.selectors().map(crate::source::Selector::as_str).collect();
    assert_eq!(selectors, ["$.data.hits[*]", "$.links.next", "$.key", "$.text.en"]);
}

/// Repairs a listing of `li`, given what each holds after its name before and after a change.
fn with_field(field: &str, before: &str, after: &str) -> Result<String, String> {
    let rule = "[[page]]\nitems = 'li'\nkey = 'name'\nfields.name = 'h2'\n";
    let page = |rest: &str, numbers| items(&format!("<li><h2>Lamp #N</h2>{rest}</li>"), numbers);
    let (text, _) = repaired(&format!("{rule}{field}\n"), &[(page(before, 10..20), page(after, 13..23))])?;
    Ok(text.replace(rule, "").trim().replace('"', "'"))
}

#[test]
fn the_rows_of_a_field_and_their_own_fields_are_mended() {
    let variants = "fields.sizes = { each = '.size', fields = { sku = '@data-sku', width = 'b' } }";
    let sizes = "<p class=size data-sku=S#N><b>#N cm</b></p><p class=size data-sku=L#N><b>1#N cm</b></p>";
    let specs = "fields.specs = { each = '.specs tr', key = 'th', value = 'td' }";
    let table = "<table class=specs><tr><th>Wood<td>Oak #N<tr><th>Weight<td>#N kg</table>";
    let cases = [
        (variants, sizes, sizes.replace("=size", "=option"), variants.replace(".size'", "[data-sku]'")),
        (
            variants,
            sizes,
            sizes.replace("<b>", "<i class=width>").replace("</b>", "</i>"),
            variants.replace("'b'", "'.width'"),
        ),
        (
            specs,
            table,
            "<h3>Facts</h3><dl><div class=fact><dt>Weight<dd>#N kg</div><div class=fact><dt>Wood<dd>Oak #N</div></dl>"
                .into(),
            "fields.specs = { each = '.fact', key = 'dt', value = 'dd' }".into(),
        ),
    ];
    for (field, before, after, expected) in cases {
        assert_eq!(with_field(field, before, &after), Ok(expected));
    }
    for lost in ["", "<p class=option data-sku=S#N><b>#N cm</b></p>", &sizes.replace("data-sku=", "data-id=X")] {
        let refusal = with_field(variants, sizes, lost).unwrap_err();
        assert!(refusal.contains("field `sizes`"), "{lost}: {refusal}");
    }
}

#[test]
fn rows_are_the_innermost_that_fit_and_are_found_by_a_name() {
    let field = "fields.sizes = { each = '.size', fields = { sku = 'i', width = 'b' } }";
    let cells = "<i>SKU #N</i> <b>#N cm</b>";
    let mended =
        with_field(field, &format!("<p class=size>{cells}</p>"), &format!("<div class=choices><p>{cells}</div>"));
    assert_eq!(mended, Ok(field.replace(".size'", ".choices p'")));

    let specs = "fields.specs = { each = 'tr', key = 'th', value = 'td' }";
    let table = "<table><tr><th>Wood<td>Oak #N<tr><th>Weight<td>#N kg</table>";
    let mended = with_field(specs, table, "<dl class=facts><dt>Wood<dd>Oak #N<dt>Weight<dd>#N kg</dl>");
    assert_eq!(mended.as_deref(), Ok("fields.specs = { each = '.facts', key = 'dt', value = 'dd' }"));
}

#[test]
fn rows_that_have_only_moved_are_not_taken_for_gone() {
    let text =
        "[[page]]\nitems = 'li'\nkey = 'name'\nfields.name = 'h2'\nfields.tags = { each = 'p', fields.tag = 'b' }\n";
    let item = "<li><h2>Lamp #N</h2><p><b>Tag #N</b></p></li>";
    let page = |last: &str| items(item, 10..30) + &item.replace("</li>", last).replace("#N", "30");
    let before = page("<p><b>Rare</b></p>");
    let redesigned = |last| {
        repaired(text, &[(before.clone(), page(last).replace("<p>", "<div class=tag>").replace("</p>", "</div>"))])
    };
    assert!(redesigned("").unwrap().1.contains("all but 1 value"));
    assert!(
        redesigned("<details><summary>More</summary></details><em>Rare</em>").unwrap_err().contains("field `tags`")
    );
}

#[test]
fn a_path_into_json_ld_is_mended() {
    let field = "fields.price = { json_ld = 'Product', select = '$.offers.price', type = 'number' }";
    let block = |offers: &str| {
        format!(r#"<script type=application/ld+json>{{"@type":"Product","name":"Lamp #N","offers":{offers}}}</script>"#)
    };
    let before = block(r#"{"price":#N.5}"#);
    let mended = with_field(field, &before, &block(r#"{"priceSpecification":{"price":#N.5}}"#));
    assert_eq!(mended, Ok(field.replace("offers.", "offers.priceSpecification.")));
    let both = block(r#"{"base":#N.5,"finalPrice":#N.5}"#);
    assert_eq!(with_field(field, &before, &both), Ok(field.replace("offers.price", "offers.finalPrice")));
    assert_eq!(with_field(field, &before, &block(r#"{"priceSpecification":[{"price":#N.5}]}"#)), mended);
    for lost in [
        block(r#"{"oldPrice":#N.5,"amount":1}"#),
        block(r#"{"lowPrice":1,"highPrice":#N.5}"#),
        block(r#"{"amount":#N.5,"salePrice":1}"#),
        block(r#"{"priceSpecification":{"price":#N.5,"priceType":"https://schema.org/StrikethroughPrice"}}"#),
        block(r#"{"priceSpecification":[{"price":#N.5},{"price":1}]}"#),
        String::new(),
    ] {
        let refusal = with_field(field, &before, &lost).unwrap_err();
        assert!(refusal.contains("field `price`"), "{lost}: {refusal}");
    }
}

#[test]
fn a_column_is_found_under_its_new_heading() {
    let text = "[[page]]\ntable = 'table'\nkey = 'Name'\nfields.Price = { type = 'number' }\n";
    let table = |heading: &str, numbers| {
        format!("<table><tr><th>Name<th>{heading}{}</table>", items("<tr><td>Lamp #N<td>$#N.50", numbers))
    };
    let renamed = |heading| repaired(text, &[(table("Price", 10..20), table(heading, 13..23))]);
    let (mended, proof) = renamed("Cost").unwrap();
    assert_eq!(mended, text.replace("'number' }", "'number', column = \"Cost\" }"));
    assert!(proof.contains("7 of 10 known items found, and all their values are the same"), "{proof}");
    assert!(renamed("Old price").unwrap_err().contains("field `Price`"));

    let with_stock = |heading, numbers| table(heading, numbers).replace(".50", ".50<td>Yes");
    assert!(repaired(text, &[(table("Price", 10..20), with_stock("Cost<th>Stock", 13..23))]).is_ok());
    let refusal = repaired(text, &[(with_stock("Price<th>Stock", 10..20), table("Cost", 13..23))]).unwrap_err();
    assert!(refusal.contains("no longer have `Stock`"), "{refusal}");
}

#[test]
fn a_field_that_no_item_fills_is_named_as_unchecked() {
    let text = "[[page]]\nitems = 'li'\nfields = { name = 'h2', badge = { select = '.badge', required = false } }\n";
    let page = |item| items(item, 10..20);
    let (_, proof) = repaired(text, &[(page("<li><h2>Lamp #N</h2>"), page("<li><h3>Lamp #N</h3>"))]).unwrap();
    assert!(proof.contains("field `badge` in rule `page1` has no value on these pages"), "{proof}");
}
