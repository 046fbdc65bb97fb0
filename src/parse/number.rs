//! The one number in a piece of text. Whatever could be read in two ways is refused.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Number;

const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\u{2009}'];
const CURRENCIES: [char; 11] = ['$', '£', '€', '¥', '₹', '₩', '₽', '₺', '₪', '₫', '￥'];
const MINUSES: [char; 3] = ['-', '−', '–'];
const MULTIPLIERS: &[&str] = &[
    "k", "bn", "mn", "tn", "mil", "mill", "mln", "mld", "mio", "mrd", "mds", "tsd", "tys", "cr", "lac", "lacs", "тыс",
    "млн", "млрд",
];
/// After a plain count or measure, these are other things.
const OF_MONEY: [&str; 6] = ["m", "T", "MM", "MN", "TN", "CR"];
/// Words that start so are multipliers in any of their forms.
const MULTIPLIER_STEMS: &[&str] = &[
    "thousand",
    "tausend",
    "million",
    "milion",
    "miljo",
    "milyon",
    "millón",
    "millones",
    "milhã",
    "milhõ",
    "milliard",
    "miliard",
    "miljard",
    "billion",
    "trillion",
    "lakh",
    "crore",
    "тысяч",
    "миллион",
    "千",
    "万",
    "萬",
    "億",
    "亿",
    "천",
    "만",
    "억",
];
/// What is quoted is the query, and a range is the page's own items.
static NOT_A_TOTAL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"["“„«][^"“”»]*["”“»]|\d[\d,.]*\s*(?:-|–|to)\s*\d[\d,.]*"#).ok());

static ROUGH: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let words = "about|around|approx\\w*|over|than|least|ca|circa|etwa|rund|über|als|environ|plus de|más de";
    Regex::new(&format!(r"(?i)\d\s?\+|(?:[~>≈约約]|\b(?:{words})\b\.?)\s*\d")).ok()
});

/// `decimal` is `.` or `,`. The other one, a space or an apostrophe may separate groups of digits.
pub fn read(text: &str, decimal: char) -> Result<Number, &'static str> {
    let (first, last) = text.find(is_digit).zip(text.rfind(is_digit)).ok_or("it holds no number")?;
    let (mut before, mut digits, after) = (&text[..first], &text[first..=last], &text[last + 1..]);
    // `.5`, but not `Rs.5`.
    if let Some(rest) = before.strip_suffix(decimal).filter(|rest| !rest.ends_with(char::is_alphabetic)) {
        (before, digits) = (rest, &text[first - 1..=last]);
    }
    if !digits.chars().all(|c| is_digit(c) || ".,'’".contains(c) || SPACES.contains(&c))
        || after.contains(['½', '¼', '¾'])
    {
        return Err("it holds more than one number");
    }
    let (word, lead) = (first_word(after), without_currency(before));
    let is_code = word.len() == 3 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    let is_money = text.contains(CURRENCIES) || word != "m" && lead.is_empty() && !before.is_empty();
    let is_bracketed = before.trim_start().starts_with('(') && after.trim_end().ends_with(')');
    let has_loose_minus = lead.trim().len() < lead.len() && lead.trim().strip_prefix(MINUSES) == Some("")
        || after.strip_prefix(MINUSES).is_some_and(|rest| without_currency(rest).trim().is_empty());
    if is_multiplied(after) || is_money && OF_MONEY.contains(&word) || word == "m" && after.starts_with('m') {
        return Err("it is abbreviated");
    } else if is_bracketed && (word.is_empty() || is_code) && (is_money || digits.contains(decimal)) {
        return Err("its brackets may mean that it is negative");
    } else if has_loose_minus {
        return Err("its dash may mean that it is negative");
    }
    let (whole, fraction) =
        digits.split_once(decimal).map_or((digits, "0"), |(whole, fraction)| (whole.trim_end(), fraction.trim_start()));
    if !fraction.chars().all(is_digit) || !is_well_grouped(whole) {
        return Err(
            "its digits are not grouped as one number's are; if a comma is its decimal mark, set `decimal = \",\"`",
        );
    }
    let whole: String =
        [if is_negative(lead) { "-0" } else { "0" }, whole].concat().replace(|c| !is_digit(c) && c != '-', "");
    if fraction.bytes().all(|digit| digit == b'0') {
        return whole.parse::<i64>().map(Number::from).map_err(|_| "it is too large");
    }
    format!("{whole}.{fraction}").parse().ok().and_then(Number::from_f64).ok_or("it is too large")
}

/// The largest whole number in text such as "Showing 1–20 of 1,345".
pub fn largest(text: &str) -> Option<u64> {
    let text = NOT_A_TOTAL.as_ref()?.replace_all(text, ";");
    if text.split(is_digit).skip(1).any(is_multiplied) {
        return None;
    }
    let runs = text.split(|c: char| !(is_digit(c) || ".,'’".contains(c) || SPACES.contains(&c)));
    let numbers = runs.map(|run| run.trim_matches(|c| !is_digit(c))).flat_map(|run| {
        if is_well_grouped(run) {
            vec![run.replace(|c| !is_digit(c), "")]
        } else {
            run.split(|c| !is_digit(c)).map(String::from).collect()
        }
    });
    numbers.filter_map(|number| number.parse().ok()).max()
}

/// Whether it is such as "About 50 results" or "100+".
pub fn is_rough(text: &str) -> bool {
    ROUGH.as_ref().is_some_and(|rough| rough.is_match(text))
}

/// Whether it is such as `12.000`, which is twelve only if its writer gave a whole number three decimals.
pub fn may_be_thousands(text: &str, decimal: char) -> bool {
    let digits = text.trim_matches(|c| !is_digit(c));
    digits.split_once(decimal).is_some_and(|(_, fraction)| fraction == "000") && is_well_grouped(digits)
}

/// Whether what follows a number is such as `k` or `Millionen`.
fn is_multiplied(after: &str) -> bool {
    let (word, lower) = (first_word(after), first_word(after).to_lowercase());
    ["M", "B"].contains(&word)
        || MULTIPLIERS.contains(&&*lower) && !OF_MONEY.contains(&word)
        || MULTIPLIER_STEMS.iter().any(|stem| lower.starts_with(stem))
}

/// Without the `$`, `R$` or `CHF ` that it ends with.
fn without_currency(text: &str) -> &str {
    let signless = text.trim_end().trim_end_matches(CURRENCIES);
    let signless = signless.strip_suffix('.').filter(|code| code.ends_with(char::is_alphabetic)).unwrap_or(signless);
    let bare = signless.trim_end_matches(|c: char| c.is_alphabetic());
    let is_code = signless[bare.len()..].chars().count() <= 3 && bare.len() < text.trim_end().len();
    if is_code { bare } else { text }
}

fn first_word(text: &str) -> &str {
    text.trim_start().split(|c: char| !c.is_alphanumeric()).next().unwrap_or("")
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

/// In threes, or as in India in twos before the last three, with one kind of separator.
fn is_well_grouped(whole: &str) -> bool {
    // A price that is split over elements may have spaces around its separators.
    let whole = whole.replace(" ,", ",").replace(" .", ".");
    let Some(separator) = whole.chars().find(|&c| !is_digit(c)) else { return true };
    let groups: Vec<_> = whole.split(separator).collect();
    let [first, middle @ .., last] = groups.as_slice() else { return false };
    let all_of = |length| middle.iter().all(|group| group.len() == length);
    groups.iter().all(|group| group.chars().all(is_digit))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && last.len() == 3
        && (all_of(3) || all_of(2) && first.len() <= 2 && separator == ',')
}

/// `-5`, `-CHF 5` and `$-5`, but not `A-5` or `Price - $5`. `before` ends ahead of any currency.
fn is_negative(before: &str) -> bool {
    before.strip_suffix(MINUSES).is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_number_as_people_write_one() {
        let cases = [
            ("$1,299.50", '.', "1299.5"),
            ("1.299,50 €", ',', "1299.5"),
            ("1\u{a0}299 zł", ',', "1299"),
            ("CHF 1'299.–", '.', "1299"),
            ("₹1,29,999", '.', "129999"),
            ("Rs.500", '.', "500"),
            ("$ 1 ,299 .50", '.', "1299.5"),
            ("-$5", '.', "-5"),
            ("−.25", '.', "-0.25"),
            ("Price - $5.00", '.', "5"),
            ("85 m²", '.', "85"),
            ("(12)", '.', "12"),
            ("-R$5", '.', "-5"),
            ("-CHF 5", '.', "-5"),
            ("-Rs. 500", '.', "-500"),
            ("ca. 500 m", '.', "500"),
            ("5 MM", '.', "5"),
            ("12,- €", ',', "12"),
            ("5-star", '.', "5"),
            ("(4.5 stars)", '.', "4.5"),
            ("40 miles", '.', "40"),
        ];
        for (text, decimal, expected) in cases {
            assert_eq!(read(text, decimal).map(|number| number.to_string()).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn never_guesses() {
        let cases = [
            "12,50",
            "1.299,50",
            "1,2,3",
            "0,125",
            "10 20",
            "was $30, now $25",
            "5-10",
            "1.2k",
            "$3m",
            "(5.00)",
            "free",
            "1e5",
        ];
        for text in cases.into_iter().chain(["1.2.3", "99999999999999999999", "1,299 500", "2½"]) {
            assert!(read(text, '.').is_err(), "{text}");
        }
        for text in [
            "5.00-",
            "- $5",
            "($1,234)",
            "2 Million",
            "3 Millionen",
            "1.2m",
            "₹2 Cr",
            "5 Lakh",
            "5万円",
            "(5.00 USD)",
            "$1.2T",
            "Rs 2 CR",
        ] {
            assert!(read(text, '.').is_err(), "{text}");
        }
        assert_eq!(["About 50", "100+ jobs", "1–20 of 50", "Rover 75"].map(is_rough), [true, true, false, false]);
        assert!(read("12.50", ',').is_err());
        assert_eq!(["12.000 km", "12.00", "1,200.000"].map(|text| may_be_thousands(text, '.')), [true, false, false]);
    }

    #[test]
    fn a_total_is_the_largest_number_in_its_text() {
        let totals = ["Showing 1–20 of 1,345.", "1 345 wyników", "21 - 40, 57", "none"].map(largest);
        assert_eq!(totals, [Some(1345), Some(1345), Some(57), None]);
        let totals = ["1-10 of 1.2k", "1 to 10 of many", "10 results for \"iPhone 15\""].map(largest);
        assert_eq!(totals, [None, None, Some(10)]);
    }
}
