//! Reads the one number in a piece of text, in any language.
//!
//! [`read`] normalizes the text, finds the run of digits (`written`), applies a word such as "million" (`multiplier`),
//! decides which mark is the decimal one (`digits`, `ambiguity`), and reads the sign (`sign`). A number with two
//! readings is settled by the evidence in its [`Hints`], or refused. It is never guessed.

mod ambiguity;
mod capture;
mod currency;
mod digits;
mod hints;
mod multiplier;
mod refusal;
mod sign;
#[cfg(test)]
mod tests;
mod total;
mod written;

use serde_json::Number;

pub use capture::{is_cut, with_currency};
pub use digits::normalize;
pub use hints::Hints;
pub use refusal::Refusal;
pub use total::{is_rough, largest};

use ambiguity::Role;
use digits::{ARABIC_DECIMAL, Digits};
use written::Written;

/// Reads the one number in a text.
pub fn read(text: &str, hints: &Hints<'_>) -> Result<Number, Refusal> {
    let text = normalize(text);
    let mut number = Written::find(&text)?;
    number.power = number.multiplier(hints.language)?;
    let digits = read_digits(&number, hints)?;
    let is_negative = sign::is_negative(number.before, number.after, !digits.fraction.is_empty(), hints.language);
    digits.to_number(is_negative.map_err(Refusal::UnclearSign)?, number.power).ok_or(Refusal::TooLarge)
}

/// The currency that stands beside the one number in a text.
pub fn currency_of(text: &str) -> Option<&'static super::cldr::Currency> {
    Some(Written::find(&normalize(text)).ok()?.symbol?.currency)
}

/// The currency symbol of a text's number, or "", and the decimal mark that its digits prove. `None` if they prove
/// none.
pub fn proven_decimal(text: &str) -> Option<(String, char)> {
    let text = normalize(text);
    let number = Written::find(&text).ok()?;
    let decimal = match (Digits::read(number.run, '.'), Digits::read(number.run, ',')) {
        (Some(_), None) => '.',
        (None, Some(_)) if !number.may_be_a_list() => ',',
        _ => return None,
    };
    Some((number.symbol.map_or("", |symbol| symbol.text).into(), decimal))
}

/// Splits a number's digits at its decimal mark. The hints decide which mark that is, where the digits do not.
fn read_digits(number: &Written<'_>, hints: &Hints<'_>) -> Result<Digits, Refusal> {
    if number.run.contains(ARABIC_DECIMAL) {
        return Digits::read(number.run, ARABIC_DECIMAL).ok_or(Refusal::BadGrouping);
    }
    if let Some(decimal) = hints.decimal {
        return Digits::read(number.run, decimal).ok_or(Refusal::OtherDecimal(decimal));
    }
    match (Digits::read(number.run, '.'), Digits::read(number.run, ',')) {
        (Some(with_point), Some(with_comma)) if with_point != with_comma => {
            let (mark, as_decimal, as_group) =
                if number.run.contains('.') { ('.', with_point, with_comma) } else { (',', with_comma, with_point) };
            match ambiguity::settle(number, mark, hints) {
                Some(Role::Decimal) => Ok(as_decimal),
                Some(Role::Group) => Ok(as_group),
                None => Err(Refusal::Ambiguous(mark)),
            }
        }
        (None, Some(_)) if number.may_be_a_list() => Err(Refusal::SeveralNumbers),
        (with_point, with_comma) => with_point.or(with_comma).ok_or(Refusal::BadGrouping),
    }
}
