//! Whether a product can be bought, by what its page says.

use std::sync::LazyLock;

use regex::Regex;

use crate::parse::dom;
use crate::parse::tree::{NOT_TEXT, NodeRef};
use crate::parse::visibility::{hides_itself, name_words};

/// How much text after the product's heading is searched, in letters.
const MAX_DISTANCE: usize = 1500;
const MAX_LABEL_CHARS: usize = 50;

static SOLD_OUT: LazyLock<Regex> = LazyLock::new(|| {
    let words = "out of stock|sold out|not in stock|currently unavailable|no longer available|ausverkauft|nicht (?:mehr )?(?:verfügbar|lieferbar|auf lager)|\
                 épuisé|rupture de stock|indisponible|agotado|sin stock|esaurito|non disponibile|esgotado|indisponível|\
                 uitverkocht|niet op voorraad|niedostępny|нет в наличии|немає в наявності|売り切れ|在庫切れ|품절|缺货";
    Regex::new(&format!(r"(?i)^(?:[\pL ]{{0,24}}[: ]\s*)?(?:{words})[.!]?$")).unwrap()
});
static CAN_BE_BOUGHT: LazyLock<Regex> = LazyLock::new(|| {
    let words = "add to (?:shopping )?(?:cart|bag|basket|trolley)|buy(?: it)?(?: now)?|in stock|in den (?:warenkorb|einkaufswagen)|\
                 auf lager|ajouter au panier|en stock|(?:añadir|agregar) a(?:l carrito| la cesta)|comprar|aggiungi al carrello|\
                 adicionar ao carrinho|in winkelwagen|op voorraad|(?:dodaj )?do koszyka|(?:добавить )?в корзину|купить|купити|\
                 в наличии|sepete ekle|カートに入れる|장바구니|加入购物车";
    Regex::new(&format!(r"(?i)^[^\pL]*(?:{words})[^\pL]*$")).unwrap()
});

/// What the labels and buttons after a product's heading say.
#[derive(Default)]
pub struct StockLabels {
    pub can_be_bought: bool,
    pub is_sold_out: bool,
}

impl StockLabels {
    pub fn after(root: NodeRef<'_>, heading: NodeRef<'_>) -> Self {
        let around_heading: foldhash::HashSet<_> = heading.ancestors().map(|it| it.id).collect();
        let mut labels = Self::default();
        let mut distance = None;
        let mut pending = vec![root];
        while let Some(node) = pending.pop().filter(|_| distance.is_none_or(|letters| letters < MAX_DISTANCE)) {
            if node.id == heading.id {
                distance = Some(0);
            } else if around_heading.contains(&node.id) || distance.is_some() && is_about_the_product(node) {
                let label = node.own_text().or_else(|| node.attr("value").filter(|_| node.has_name("input")));
                let label = dom::collapse_whitespace(label.unwrap_or(""));
                distance = distance.map(|letters| letters + label.chars().count());
                if label.chars().count() <= MAX_LABEL_CHARS {
                    labels.is_sold_out |= SOLD_OUT.is_match(&label);
                    labels.can_be_bought |= CAN_BE_BOUGHT.is_match(&label) && !is_disabled(node);
                }
                pending.extend(node.children_reversed());
            }
        }
        labels
    }

    /// Whether it is in stock, unless the labels are missing or at odds.
    pub fn verdict(&self) -> Option<bool> {
        (self.can_be_bought != self.is_sold_out).then_some(self.can_be_bought)
    }
}

/// Whether a node is shown, and is neither about one variant nor about other products.
fn is_about_the_product(node: NodeRef<'_>) -> bool {
    let is_other = |word: &String| {
        ["related", "recommended", "similar", "upsell", "carousel", "hidden", "hide", "modal", "swatch"]
            .contains(&word.as_str())
    };
    node.name().is_none_or(|name| !NOT_TEXT.contains(&name) && !matches!(name, "select" | "label" | "footer"))
        && !hides_itself(&node)
        && !name_words(&node).iter().any(is_other)
}

fn is_disabled(label: NodeRef<'_>) -> bool {
    std::iter::once(label)
        .chain(label.ancestors().take(3))
        .any(|it| it.has_attr("disabled") || it.has_class("disabled"))
}

/// Reads a schema.org `availability`, or Open Graph's. One that is only to be had later is neither.
pub fn of_availability(text: &str) -> Option<bool> {
    let name = text.rsplit('/').next().unwrap_or(text).to_ascii_lowercase().replace([' ', '_', '-'], "");
    match name.as_str() {
        "instock" | "limitedavailability" | "onlineonly" | "instoreonly" | "available" => Some(true),
        "outofstock" | "soldout" | "discontinued" | "oos" => Some(false),
        _ => None,
    }
}
