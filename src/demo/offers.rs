//! The pages for the demo's monitors. They change with every visit, and now and then the listing breaks.

use std::fmt::Write;

use super::products::name;

/// The monitor's source file. `ADDRESS` is to be replaced with the shop's address.
pub const SOURCE: &str = r#"
start = "http://offers.localhost/offers"
retry.backoff = []
schedule.every = "4s"
watch = { on = ["new", "changed", "removed"], alert_after = 1 }
notify = { webhook = "http://ADDRESS/alerts" }

[[page]]
name = "offers"
require = "footer"
items = "article.offer"
fields.title = "h2"
fields.url = { select = "a@href", type = "url" }
fields.price = { select = ".price", type = "number" }
"#;

pub fn listing(visit: usize) -> String {
    // A new layout, which a scraper without checks would take for an empty shop.
    let class = if visit % 7 == 3 { "tile" } else { "offer" };
    let mut html = String::new();
    for offer in visit / 2..visit / 2 + 12 + visit % 5 {
        let product = 1 + offer * 37 % 500;
        let discount = if (offer + visit).is_multiple_of(11) { 4 } else { 0 };
        let name = name(product);
        let price = 15 + product % 60 - discount;
        let _infallible = write!(
            html,
            "<article class={class}><h2>{name}</h2><a href=/product/{product}>See</a><p class=price>€{price}.00</article>"
        );
    }
    html + "<footer>The demo shop</footer>"
}

/// The source files of the monitors that show a price drop and a text diff.
pub const PRICE_SOURCE: &str = r#"
start = "http://offers.localhost/lamp"
schedule.every = "5s"
watch = {}
page.fields = { title = "h1", price = { select = ".price", type = "number" } }
"#;
pub const TERMS_SOURCE: &str = r#"
start = "http://offers.localhost/terms"
schedule.every = "9s"
watch.ignore_text = 'Viewed \d+ times'
"#;

pub fn lamp(visit: usize) -> String {
    format!("<p class=price>€{}.00", [89, 74, 74, 79, 95, 92, 69][visit % 7])
}

pub fn terms(visit: usize) -> String {
    let (days, postage) = if visit.is_multiple_of(2) { (30, "We pay") } else { (14, "You pay") };
    format!(
        "<p>Viewed {} times<p>These terms apply to every order that is placed in the demo shop.\
         <p>You may return any lamp within {days} days. {postage} the postage.<p>Bulbs have a warranty of two years.",
        4000 + 17 * visit
    )
}
