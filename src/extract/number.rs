//! A field's text as a number, with what its page says about how numbers are written.

use std::cell::LazyCell;
use std::collections::HashMap;

use serde_json::{Number, Value};

use super::select::Node;
use crate::model::scope::Pattern;
use crate::parse::cldr::Language;
use crate::parse::dom::{self, TextPiece};
use crate::parse::number::{self, Hints, Refusal};
use crate::parse::tree::NodeRef;
use crate::source::{Field, FieldType};

/// The longest text, including the words around a price, that is checked for joining two numbers.
const MAX_PRICE_BYTES: usize = 1000;

/// The decimal mark that a field's values prove, for each currency symbol. It is `None` where they disagree.
type Decimals = HashMap<String, Option<char>>;

/// What one page says about how it writes the numbers of one field.
pub struct NumberContext<'a> {
    /// The page's language tag, such as `de-CH`.
    language: Option<String>,
    /// The proven decimal marks, which are worked out only if a number has two readings.
    decimals: LazyCell<Decimals, Box<dyn FnOnce() -> Decimals + 'a>>,
}

impl<'a> NumberContext<'a> {
    /// `texts` gives all the field's texts on the page.
    pub fn new(language: Option<String>, texts: impl FnOnce() -> Vec<String> + 'a) -> Self {
        Self { language, decimals: LazyCell::new(Box::new(|| proven_decimals(&texts()))) }
    }

    /// The mark of the values that have this currency symbol, or else of those that have none.
    fn decimal(&self, symbol: &str) -> Option<char> {
        *self.decimals.get(symbol).or_else(|| self.decimals.get(""))?
    }

    /// The language of the nearest element that declares one, or else the page's.
    fn language_of(&self, node: &Node<'_>) -> Option<Language> {
        if let Node::Element(element) | Node::OwnText(element) = node
            && let Some(tag) = std::iter::once(*element).chain(element.ancestors()).find_map(|it| it.attr("lang"))
        {
            return Language::of(tag);
        }
        Language::of(self.language.as_deref()?)
    }
}

fn proven_decimals(texts: &[String]) -> Decimals {
    let mut decimals = Decimals::new();
    for (symbol, decimal) in texts.iter().filter_map(|text| number::proven_decimal(text)) {
        let agreed = decimals.entry(symbol).or_insert(Some(decimal));
        *agreed = agreed.filter(|&earlier| earlier == decimal);
    }
    decimals
}

/// Reads `text`, which is all or part of the text of `node`. The error says what is wrong.
pub fn read(field: &Field, node: &Node<'_>, text: &str, context: &NumberContext<'_>) -> Result<Value, String> {
    let mut hints = Hints {
        decimal: field.decimal,
        language: context.language_of(node),
        is_integer: field.kind == FieldType::Integer,
        is_data: !matches!(node, Node::Element(_) | Node::OwnText(_)),
        field_decimal: &|symbol| context.decimal(symbol),
    };
    match node {
        Node::Json(Value::Number(number)) if field.regex.is_none() => return bounded(field, number.clone()),
        Node::Json(Value::Number(_)) => hints.decimal = Some('.'),
        Node::Element(element) if text.len() < MAX_PRICE_BYTES && joins_two_numbers(element, text) => {
            let why = "its elements hold two numbers, or cents with no decimal mark; select one element, or an \
                       attribute that holds the full number";
            return Err(why.into());
        }
        _ => {}
    }
    let number = match &field.regex {
        Some(regex) => read_captured(regex, &node.text().unwrap_or_default(), &hints),
        None => number::read(text, &hints),
    };
    bounded(field, number.map_err(|refusal| refusal.to_string())?)
}

fn read_captured(regex: &Pattern, whole: &str, hints: &Hints<'_>) -> Result<Number, Refusal> {
    let (matched, group) = regex.locate(whole).ok_or(Refusal::NoNumber)?;
    if number::is_cut(whole, matched, group.clone(), hints.language) {
        return Err(Refusal::Cut);
    }
    number::read(&number::with_currency(whole, group), hints)
}

/// Whether an element's text runs two numbers together, as `<s>120</s> 100` and `$19<sup>99</sup>` do.
fn joins_two_numbers(element: &NodeRef<'_>, text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    let text = number::normalize(text);
    // The digits and marks that the text so far ends with, and what has come since.
    let mut left = String::new();
    let mut is_at_edge = false;
    let mut is_separated = false;
    let mut joins = false;
    dom::for_pieces(element, |piece| match piece {
        TextPiece::Edge(name) => {
            is_at_edge = true;
            is_separated |= dom::is_block(name) || ["s", "del", "strike", "ins", "sup"].contains(&name);
        }
        TextPiece::Text(more) if more.trim().is_empty() => {}
        TextPiece::Text(more) => {
            let more = number::normalize(more);
            let more = more.trim();
            let right = &more[..more.len() - more.trim_start_matches(is_digit).len()];
            let is_mid_group = left.rsplit_once(['.', ',']).is_some_and(|(_, group)| group.len() < 2);
            let may_be_cents = right.len() == 2 && !is_mid_group && !more[2..].starts_with(['.', ',']);
            let may_be_two_prices = right.len() == 3 && left.len() == 3 && left.chars().all(is_digit);
            if is_at_edge
                && left.ends_with(is_digit)
                && !right.is_empty()
                && (is_separated || may_be_cents || may_be_two_prices)
            {
                let is_taken = |gap| text.contains(&format!("{left}{gap}{right}"));
                joins |= is_taken("") || is_taken(" ");
            }
            let rest = more.trim_end_matches(|c| is_digit(c) || c == '.' || c == ',');
            if !rest.is_empty() || left.len() > MAX_PRICE_BYTES {
                left.clear();
            }
            left.push_str(&more[rest.len()..]);
            is_at_edge = false;
            is_separated = false;
        }
    });
    joins
}

/// Checks a number against the field's type, `min` and `max`.
fn bounded(field: &Field, number: Number) -> Result<Value, String> {
    let value = number.as_f64().unwrap_or(f64::NAN);
    // `3.0` and `3` must be one value, or a change between them would be news.
    let whole =
        if number.is_f64() { value.to_string().parse::<i64>().ok().map(Number::from) } else { Some(number.clone()) };
    match (field.min, field.max) {
        _ if field.kind == FieldType::Integer && whole.is_none() => {
            Err("it is not a whole number; set `type = \"number\"`".into())
        }
        (Some(min), _) if value < min => Err(format!("it is below the minimum of {min}")),
        (_, Some(max)) if value > max => Err(format!("it is above the maximum of {max}")),
        _ => Ok(whole.unwrap_or(number).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_may_be_split_over_elements_but_two_are_not_one() {
        let joins = |html: &str| {
            let page = dom::parse(html).unwrap();
            joins_two_numbers(&page.root(), &dom::text(&page.root()))
        };
        for two in [
            "<s>120</s> 100",
            "<p>3</p><p>100</p>",
            "$19<sup>99</sup>",
            "$19<span>99</span>",
            "$1,299<span>50</span>",
            "<s>۱۲۰</s><b>۱۰۰</b>",
            "1<br>200",
            "<i>120</i> <b>100</b>",
            "$19.99<sup>1</sup>",
        ] {
            assert!(joins(two), "{two}");
        }
        for one in
            ["<i>$</i><i>1,299</i><i>.50</i>", "$19.<sup>99</sup>", "<i>1</i> <i>299</i>", "1,2<b>99</b>", "5m<sup>2"]
        {
            assert!(!joins(one), "{one}");
        }
    }
}
