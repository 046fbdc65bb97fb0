//! The amounts of money that a page shows, and which of them is the price of its product.

use std::sync::LazyLock;

use regex::Regex;

use crate::parse::cldr::{Currency, Language};
use crate::parse::dom::{self, TextPiece};
use crate::parse::number::{self, Hints};
use crate::parse::tree::{NOT_TEXT, NodeRef};
use crate::parse::visibility::{hides_itself, name_words};

/// The most letters in an element that is read as one price, with any words around it.
const MAX_TAG_CHARS: usize = 40;
const MAX_TAG_NODES: usize = 40;
const MAX_CARD_NODES: usize = 150;
/// How far from the product's heading its price may be, in letters of text.
const MAX_DISTANCE: usize = 1500;

#[rustfmt::skip]
const FORMER_WORDS: [&str; 20] = [
    "old", "was", "strike", "strikethrough", "striked", "crossed", "through", "compare", "rrp", "msrp", "mrp", "uvp",
    "oldprice", "listprice", "original", "previous", "before", "former", "retail", "prev",
];
#[rustfmt::skip]
const OTHER_WORDS: [&str; 28] = [
    "related", "recommended", "recommendations", "similar", "upsell", "upsells", "crosssell", "carousel", "recently",
    "accessories", "minicart", "shipping", "delivery", "installment", "installments", "monthly", "saving", "savings",
    "save", "unit", "menu", "nav", "footer", "coupon", "credit", "bonus", "subtotal", "swatch",
];
static SAYS_FORMER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(was|rrp|msrp|mrp|uvp|statt|list price|lowest price|previously|before|compare at|antes|avant)\b")
        .unwrap()
});
static SAYS_CURRENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)\b(now|sale|special|reduced|discounted|final|current|our price|jetzt)\b").unwrap()
});
static SAYS_OTHER: LazyLock<Regex> = LazyLock::new(|| {
    let words = "save|off|over|above|shipping|delivery|versand|livraison|envío|month|mo|mois|monat|orders?|sparen|per";
    Regex::new(&format!(r"(?i)\b({words})\b|доставк|%|^[-+−]|/\s*\pL")).unwrap()
});

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Current,
    /// It is struck out, or is named as a list price.
    Former,
    /// It is the price of something else, such as delivery or a related product.
    Other,
}

/// One amount on a page.
pub struct PriceTag {
    pub amount: f64,
    pub currency: Option<&'static Currency>,
    pub role: Role,
    /// A class near it calls it a price.
    pub is_named: bool,
    /// How many letters of text lie between it and the heading. Those before the heading count several times.
    pub distance: usize,
    /// How many letters of the page come before it.
    position: usize,
}

impl PriceTag {
    pub fn is(&self, amount: f64) -> bool {
        (self.amount - amount).abs() < 0.001
    }
}

/// What the elements around a node say of any amount in it.
#[derive(Clone, Copy, Default)]
struct PriceContext {
    role: Role,
    /// For how many more levels a class's "price" holds.
    named_for: u8,
}

impl PriceContext {
    fn enter(self, element: NodeRef<'_>, holds_the_heading: bool) -> Self {
        if holds_the_heading {
            return Self::default();
        }
        let words = name_words(&element);
        let has = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&word.as_str()));
        let leads_away = element.has_name("a") && element.attr("href").is_some_and(|href| href.contains('/'));
        let is_before_tax = has(&["tax", "vat", "netto"]) && !has(&["incl", "including", "inc", "with"]);
        let role = if self.role == Role::Other
            || is_before_tax
            || has(&OTHER_WORDS)
            || leads_away
            || is_a_card(element)
            || matches!(element.name(), Some("nav" | "footer"))
        {
            Role::Other
        } else if is_former_price(element) {
            Role::Former
        } else {
            self.role
        };
        Self { role, named_for: if is_named_price(element) { 3 } else { self.named_for.saturating_sub(1) } }
    }
}

/// Whether an element is one of several alike that each link to a page, with a picture or a heading.
fn is_a_card(element: NodeRef<'_>) -> bool {
    let is_one = |box_: NodeRef<'_>| {
        let inner = || box_.descendants().take(MAX_CARD_NODES);
        inner().any(|it| it.attr("href").is_some_and(|href| href.contains('/')))
            && inner().any(|it| matches!(it.name(), Some("img" | "h2" | "h3" | "h4")))
            && box_.descendants().nth(MAX_CARD_NODES).is_none()
    };
    let is_a_twin = |it: &NodeRef<'_>| it.name() == element.name() && it.attr("class") == element.attr("class");
    let mut twins =
        [element.prev_element_sibling(), element.next_element_sibling()].into_iter().flatten().filter(is_a_twin);
    twins.any(is_one) && is_one(element)
}

/// Whether an element's markup says that it holds a price that no longer applies.
pub fn is_former_price(element: NodeRef<'_>) -> bool {
    let words = name_words(&element);
    matches!(element.name(), Some("s" | "del" | "strike"))
        || element.attr("style").is_some_and(|style| style.contains("line-through"))
        || words.iter().any(|word| FORMER_WORDS.contains(&word.as_str()))
        || words.windows(2).any(|pair| pair == ["list", "price"])
}

/// The words just before an element, unless they are a price of their own.
fn words_before(element: NodeRef<'_>) -> String {
    let before = std::iter::successors(element.prev_sibling(), NodeRef::prev_sibling).take(3);
    let mut texts =
        before.map(|it| it.own_text().map_or_else(|| dom::start_of_text(&it, 5, 61), dom::collapse_whitespace));
    texts
        .find(|text| !text.is_empty())
        .filter(|text| text.len() <= 60 && number::currency_of(text).is_none())
        .unwrap_or_default()
}

/// Whether an amount's own words, or those before it, say that it no longer applies.
pub fn is_labelled_as_former(element: NodeRef<'_>) -> bool {
    SAYS_FORMER.is_match(&words_before(element)) || SAYS_FORMER.is_match(&dom::start_of_text(&element, 3, 12))
}

/// Whether an element's class, or the words before it, say that it holds the price that applies now.
pub fn is_named_as_current(element: NodeRef<'_>) -> bool {
    element.has_name("ins")
        || names_a_current_price(&format!("{} {}", name_words(&element).join(" "), words_before(element)))
}

/// Whether one of these words says so.
pub fn names_a_current_price(words: &str) -> bool {
    SAYS_CURRENT.is_match(words)
}

/// Whether a field's name or its selector says that it is for such a price.
pub fn names_a_former_price(name: &str) -> bool {
    let name = name.replace("Price", " price").to_ascii_lowercase();
    let is_former = |word| FORMER_WORDS.contains(&word) || ["s", "del", "regular"].contains(&word);
    name.split(|c: char| !c.is_alphabetic()).any(is_former) || name.replace([' ', '_', '-'], "").contains("listprice")
}

fn is_named_price(element: NodeRef<'_>) -> bool {
    let names = ["class", "id", "itemprop", "data-testid", "data-test", "data-qa"].into_iter();
    names.filter_map(|name| element.attr(name)).any(|name| {
        let name = name.to_ascii_lowercase();
        ["price", "preis", "prix", "precio", "prezzo", "preco", "prijs", "cena"].iter().any(|word| name.contains(word))
    })
}

/// The visible amounts, nearest to the heading first.
pub fn find(root: NodeRef<'_>, heading: Option<NodeRef<'_>>, language: Option<Language>) -> Vec<PriceTag> {
    let around_heading: foldhash::HashSet<_> = heading.iter().flat_map(NodeRef::ancestors).map(|it| it.id).collect();
    let mut tags = Vec::new();
    let mut position = 0;
    let mut heading_at = 0;
    let mut pending = vec![(root, PriceContext::default())];
    while let Some((node, around)) = pending.pop() {
        if let Some(text) = node.own_text() {
            tags.extend(read(text, around, position, language));
            position += text.trim().chars().count();
            continue;
        }
        if node.name().is_some_and(|name| NOT_TEXT.contains(&name) || matches!(name, "head" | "select"))
            || hides_itself(&node)
        {
            continue;
        }
        if heading.is_some_and(|heading| heading.id == node.id) {
            heading_at = position;
            continue;
        }
        let holds_the_heading = around_heading.contains(&node.id);
        let around = around.enter(node, holds_the_heading);
        let whole = short_text(node).filter(|_| !holds_the_heading);
        if let Some(tag) = whole.and_then(|text| read(&text, context_at_digits(node, around), position, language)) {
            let is_former = tag.role == Role::Current && is_labelled_as_former(node);
            tags.push(if is_former { PriceTag { role: Role::Former, ..tag } } else { tag });
            position += MAX_TAG_CHARS / 4;
        } else {
            pending.extend(node.children_reversed().map(|child| (child, around)));
        }
    }
    for tag in &mut tags {
        tag.distance = tag.position.checked_sub(heading_at).unwrap_or_else(|| 4 * (heading_at - tag.position) + 100);
    }
    tags.sort_by_key(|tag| tag.distance);
    tags
}

/// The tag that is plainly the product's price, if there is one.
pub fn main_tag(tags: &[PriceTag]) -> Option<&PriceTag> {
    let near = || tags.iter().filter(|tag| tag.role == Role::Current && tag.distance <= MAX_DISTANCE);
    let first = near().find(|tag| tag.is_named).or_else(|| near().next())?;
    // Of two prices side by side, a style sheet may strike out the higher.
    let beside = near().filter(|tag| tag.is_named && tag.distance.abs_diff(first.distance) <= MAX_TAG_CHARS / 2);
    match beside.filter(|tag| !tag.is(first.amount)).collect::<Vec<_>>()[..] {
        [other] if other.amount < first.amount && other.amount > first.amount / 3.0 => Some(other),
        _ => Some(first),
    }
}

/// The context at an element's first digit.
fn context_at_digits(element: NodeRef<'_>, around: PriceContext) -> PriceContext {
    let has_digits = |it: &NodeRef<'_>| it.own_text().is_some_and(|text| text.contains(char::is_numeric));
    let Some(digits) = element.descendants().find(has_digits) else { return around };
    let between: Vec<_> = digits.ancestors().take_while(|it| it.id != element.id).collect();
    between.into_iter().rev().fold(around, |around, inner| {
        let inner = around.enter(inner, false);
        PriceContext { named_for: inner.named_for.max(around.named_for), ..inner }
    })
}

/// An element's text if it is short. Cents in an element of their own get a decimal mark, and other numbers stay apart.
fn short_text(element: NodeRef<'_>) -> Option<String> {
    let has_digits = |it: NodeRef<'_>| it.own_text().is_some_and(|text| text.contains(char::is_numeric));
    if element.descendants().nth(MAX_TAG_NODES).is_some() || !element.descendants().any(has_digits) {
        return None;
    }
    let mut text = String::new();
    dom::for_pieces(&element, |piece| {
        let TextPiece::Text(more) = piece else { return };
        let more = more.trim();
        let digits = more.len() - more.trim_start_matches(|c: char| c.is_ascii_digit()).len();
        if digits > 0 && text.ends_with(|c: char| c.is_ascii_digit()) {
            let are_cents = digits == 2 && !more[2..].starts_with(['.', ',']);
            text.push(if !are_cents {
                ';'
            } else if text.contains('.') {
                ','
            } else {
                '.'
            });
        } else if more.starts_with(char::is_alphabetic) {
            text.push(' ');
        }
        text.push_str(more);
    });
    Some(text)
}

fn read(text: &str, around: PriceContext, position: usize, language: Option<Language>) -> Option<PriceTag> {
    let text = text.trim();
    if text.len() > 4 * MAX_TAG_CHARS || !text.contains(char::is_numeric) || text.chars().count() > MAX_TAG_CHARS {
        return None;
    }
    let currency = number::currency_of(text);
    let is_named = around.named_for > 0;
    let is_bare = text.chars().filter(|c| c.is_alphabetic()).count() <= 3;
    if currency.is_none() && !(is_named && is_bare) {
        return None;
    }
    let read = |is_integer| number::read(text, &Hints { language, is_integer, ..Hints::default() });
    // No shop prices a product to a thousandth, so `$3.499` has no decimals.
    let amount = read(false).or_else(|_| read(true)).ok()?.as_f64().filter(|it| *it > 0.0)?;
    let role = match around.role {
        _ if SAYS_OTHER.is_match(text) => Role::Other,
        Role::Current if SAYS_FORMER.is_match(text) => Role::Former,
        role => role,
    };
    Some(PriceTag { amount, currency, role, is_named: is_named && currency.is_some(), distance: 0, position })
}
