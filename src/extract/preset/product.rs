//! A product: what its page states for programs, checked against what it shows.

use serde_json::{Value, json};

use super::Reading;
use super::price_tags::{self, PriceTag, Role};
use super::stock::{self, StockLabels};
use super::structured::{Structured, all, text};
use crate::extract::context::PageContext;
use crate::extract::json_in::choice::words;
use crate::parse::cldr::{self, Language};
use crate::parse::number::{self, Hints};
use crate::parse::tree::NodeRef;
use crate::parse::{dom, visibility};

const TYPES: [&str; 6] = ["Product", "ProductGroup", "ProductModel", "Book", "Car", "Vehicle"];
const PRICE_METAS: [&str; 4] = ["product:sale_price:amount", "product:price:amount", "og:price:amount", "price"];
const MAX_OFFERS: usize = 200;

/// One statement of a price and its stock.
struct Offer {
    /// Text such as `1.299` has two readings.
    amounts: Vec<f64>,
    currency: Option<String>,
    in_stock: Option<bool>,
}

/// Whether the page states that it is about one product.
pub fn is_declared(root: NodeRef<'_>, data: &Structured<'_>) -> bool {
    let heading = heading(root, data);
    heading.is_some() && !offers(&subjects(data, heading), data).is_empty()
}

pub fn read(root: NodeRef<'_>, data: &Structured<'_>, language: Option<&str>, context: &PageContext<'_>) -> Reading {
    let language = language.and_then(Language::of);
    let heading = heading(root, data);
    let subjects = subjects(data, heading);
    let offers = offers(&subjects, data);
    let tags = price_tags::find(root, heading, language);
    let main_tag = price_tags::main_tag(&tags).filter(|_| heading.is_some());
    let labels = heading.map(|heading| StockLabels::after(root, heading)).unwrap_or_default();
    let is_stated =
        !subjects.is_empty() || !offers.is_empty() || data.meta(&["og:type"]).is_some_and(|it| it.ends_with("product"));
    if !is_stated && !is_shown_as_a_product(&tags, main_tag, &labels) {
        return Err("it shows no single product with a price");
    }

    let (price, offer) = price(&offers, &tags, main_tag);
    let shown_currency =
        tags.iter().filter(|tag| price.is_some_and(|price| tag.is(price))).find_map(|tag| tag.currency);
    let member = |names: &[&str]| subjects.iter().find_map(|it| names.iter().find_map(|name| text(&it[*name])));
    let brand = subjects.iter().find_map(|it| data.name_of(all(&it["brand"]).first()?));
    let image = subjects.iter().find_map(|it| {
        let image = data.resolve(all(&it["image"]).first()?);
        text(image).or_else(|| text(&image["url"])).or_else(|| text(&image["contentUrl"]))
    });
    let gtin = member(&["gtin", "gtin13", "gtin12", "gtin14", "gtin8", "isbn"]).map(|it| it.replace(['-', ' '], ""));
    Ok([
        ("name", json!(member(&["name"]).or(heading.map(|it| dom::text(&it))).or_else(|| data.meta(&["og:title"])))),
        ("price", price.map_or(Value::Null, as_number)),
        ("currency", json!(price.and_then(|_| currency(offer, shown_currency, language)))),
        ("in_stock", json!(in_stock(&offers, offer, &labels, data))),
        ("sku", json!(member(&["sku"]).or_else(|| data.meta(&["product:retailer_item_id"])))),
        ("gtin", json!(gtin.filter(|it| is_a_gtin(it)))),
        ("brand", json!(brand.or_else(|| data.meta(&["product:brand", "og:brand"])))),
        ("image", json!(image.or_else(|| data.meta(&["og:image"])).and_then(|href| context.resolve(&href)))),
    ]
    .into_iter()
    .map(|(name, value)| (name.into(), value))
    .collect())
}

/// The heading that names the product: the one that is most like the page's title, and by preference an `<h1>`.
fn heading<'a>(root: NodeRef<'a>, data: &Structured<'_>) -> Option<NodeRef<'a>> {
    let title = [data.title.clone(), data.meta(&["og:title"])].into_iter().flatten().collect::<Vec<_>>().join(" ");
    let title = words(&title.to_lowercase());
    let mut best = None;
    for heading in root.descendants().filter(|it| matches!(it.name(), Some("h1" | "h2" | "h3"))).take(100) {
        let own = words(&dom::start_of_text(&heading, 50, 300).to_lowercase());
        let shared = own.intersection(&title).count();
        let is_top = heading.has_name("h1");
        if own.is_empty() || !is_top && (shared < 2 || shared * 4 < own.len() * 3) {
            continue;
        }
        let rank = (!visibility::is_hidden(&heading), shared + 2 * usize::from(is_top));
        if best.is_none_or(|(best, _)| rank > best) {
            best = Some((rank, heading));
        }
    }
    best.map(|(_, heading)| heading)
}

/// The descriptions of the page's own product, without those of related ones.
fn subjects<'s>(data: &'s Structured<'_>, heading: Option<NodeRef<'_>>) -> Vec<&'s Value> {
    let products = data.things(&TYPES);
    let heading = words(&heading.map(|it| dom::text(&it)).or(data.title.clone()).unwrap_or_default().to_lowercase());
    // The share of their words, in percent, that a product's name and the heading have in common.
    let likeness = |product: &Value| {
        let name = words(&text(&product["name"]).unwrap_or_default().to_lowercase());
        200 * name.intersection(&heading).count() / (name.len() + heading.len()).max(1)
    };
    let best = products.iter().map(|product| likeness(product)).max().unwrap_or(0);
    if products.len() > 1 && best < 50 {
        return Vec::new();
    }
    products.into_iter().filter(|product| likeness(product) == best).collect()
}

fn offers(subjects: &[&Value], data: &Structured<'_>) -> Vec<Offer> {
    let mut nodes = Vec::new();
    for product in subjects.iter().flat_map(|it| std::iter::once(*it).chain(all(&it["hasVariant"]))).take(MAX_OFFERS) {
        nodes.push(product);
        for offer in all(&product["offers"]).iter().take(MAX_OFFERS).map(|offer| data.resolve(offer)) {
            nodes.extend(std::iter::once(offer).chain(all(&offer["offers"])));
        }
    }
    if let [only] = data.things(&["Offer"])[..] {
        nodes.push(only);
    }
    let mut offers: Vec<_> = nodes.into_iter().take(MAX_OFFERS).filter_map(Offer::of).collect();
    let amounts = data.meta(&PRICE_METAS[..if subjects.len() > 1 || data.things(&TYPES).len() > 1 { 3 } else { 4 }]);
    if let Some(amounts) = amounts.map(|it| readings(&it)).filter(|amounts| !amounts.is_empty()) {
        let currency = data.meta(&["product:price:currency", "og:price:currency", "pricecurrency"]);
        offers.push(Offer { amounts, currency, in_stock: None });
    }
    offers
}

impl Offer {
    fn of(node: &Value) -> Option<Self> {
        let is_a_list_price = |it: &&Value| text(&it["priceType"]).is_some_and(|kind| !kind.ends_with("SalePrice"));
        let specification =
            all(&node["priceSpecification"]).iter().find(|it| !is_a_list_price(it)).unwrap_or(&Value::Null);
        let price =
            [&node["price"], &specification["price"], &node["lowPrice"]].into_iter().find(|it| text(it).is_some());
        let amounts = match price {
            Some(Value::Number(number)) => number.as_f64().filter(|it| *it > 0.0).into_iter().collect(),
            price => price.and_then(text).map(|it| readings(&it)).unwrap_or_default(),
        };
        let in_stock = text(&node["availability"]).and_then(|it| stock::of_availability(&it));
        let currency = text(&node["priceCurrency"]).or_else(|| text(&specification["priceCurrency"]));
        (!amounts.is_empty() || in_stock.is_some()).then_some(Self { amounts, currency, in_stock })
    }
}

fn readings(text: &str) -> Vec<f64> {
    let read = |decimal| number::read(text, &Hints { decimal: Some(decimal), ..Hints::default() }).ok()?.as_f64();
    let mut amounts: Vec<_> = ['.', ','].into_iter().filter_map(read).filter(|amount| *amount > 0.0).collect();
    amounts.dedup();
    amounts
}

/// Whether a page that states nothing looks like one product's: a price near its heading, and no row of others there.
fn is_shown_as_a_product(tags: &[PriceTag], main_tag: Option<&PriceTag>, labels: &StockLabels) -> bool {
    let Some(main_tag) = main_tag else { return false };
    let mut near: Vec<_> = tags
        .iter()
        .filter(|tag| tag.role == Role::Current && tag.distance <= main_tag.distance + 300)
        .map(|tag| tag.amount.to_bits())
        .collect();
    near.sort_unstable();
    near.dedup();
    near.len() <= 2 && (labels.can_be_bought || labels.is_sold_out || main_tag.is_named)
}

/// The price, and the offer that states it.
fn price<'o>(offers: &'o [Offer], tags: &[PriceTag], main_tag: Option<&PriceTag>) -> (Option<f64>, Option<&'o Offer>) {
    let offer_of = |tag: &PriceTag| offers.iter().find(|offer| offer.amounts.iter().any(|amount| tag.is(*amount)));
    let shown = |role| tags.iter().filter(|tag| tag.role == role).find_map(|tag| Some((tag, offer_of(tag)?)));
    if let Some((tag, offer)) = shown(Role::Current) {
        return (Some(tag.amount), Some(offer));
    }
    let first = offers.iter().find(|offer| !offer.amounts.is_empty());
    match (first, main_tag) {
        (None, _) => (main_tag.map(|tag| tag.amount), None),
        (Some(_), _) if shown(Role::Former).is_some() => (main_tag.map(|tag| tag.amount), None),
        // What a buyer sees is the price. What is stated may be stale, or without tax.
        (Some(_), Some(tag))
            if tag.distance <= 400 && (tag.is_named || tag.currency.is_some() && shown(Role::Other).is_none()) =>
        {
            (Some(tag.amount), None)
        }
        (Some(_), _) if let Some((tag, offer)) = shown(Role::Other) => (Some(tag.amount), Some(offer)),
        (Some(offer), _) => (Some(offer.amounts[0]).filter(|_| offer.amounts.len() == 1), Some(offer)),
    }
}

/// The currency's ISO code. A symbol such as `$` gives one only with the page's region.
fn currency(offer: Option<&Offer>, shown: Option<&cldr::Currency>, language: Option<Language>) -> Option<String> {
    let stated = offer.and_then(|offer| offer.currency.as_ref()).map(|code| code.to_uppercase());
    let stated = stated.filter(|code| cldr::currency(code).is_some_and(|known| known.codes.contains(code)));
    let Some(shown) = shown else { return stated };
    let regional = language.map(|language| language.regional.currency.clone());
    let only = if let [only] = &shown.codes[..] { Some(only.clone()) } else { None };
    [stated, only, regional].into_iter().flatten().find(|code| shown.codes.contains(code))
}

fn in_stock(offers: &[Offer], chosen: Option<&Offer>, labels: &StockLabels, data: &Structured<'_>) -> Option<bool> {
    let is_alike =
        |offer: &&Offer| chosen.is_none_or(|chosen| offer.amounts == chosen.amounts || offer.amounts.is_empty());
    let by_meta = || stock::of_availability(&data.meta(&["product:availability", "og:availability"])?);
    let stated = offers.iter().filter(is_alike).filter_map(|offer| offer.in_stock).max().or_else(by_meta);
    match (stated, labels.verdict()) {
        (Some(true), Some(false)) => Some(false),
        (Some(false), Some(true)) => None,
        (stated, shown) => stated.or(shown),
    }
}

/// `20` and `20.0` must be one value, or a change between them would be news.
fn as_number(amount: f64) -> Value {
    amount.to_string().parse::<i64>().map_or(amount.into(), Value::from)
}

/// Whether the digits have a GTIN's length and its check digit.
fn is_a_gtin(text: &str) -> bool {
    let digits: Vec<_> = text.chars().rev().map_while(|c| c.to_digit(10)).collect();
    let sum: u32 = digits.iter().zip([1, 3].into_iter().cycle()).map(|(digit, weight)| digit * weight).sum();
    digits.len() == text.len() && [8, 12, 13, 14].contains(&digits.len()) && sum > 0 && sum.is_multiple_of(10)
}
