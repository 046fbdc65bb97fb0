//! The one number in a piece of text. Whatever could be read in two ways is refused.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Number;

const SPACES: [char; 4] = [' ', '\u{a0}', '\u{202f}', '\u{2009}'];
const MULTIPLIERS: &[&str] = &[
    "k", "K", "M", "B", "bn", "mn", "mil", "mln", "mld", "Mio", "Mrd", "Mds", "Tsd", "tys", "thousand", "million",
    "billion", "lakh", "crore", "тыс", "млн", "млрд", "千", "万", "億", "亿",
];
/// What is quoted is the query, and a range is the page's own items.
static NOT_A_TOTAL: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"["“„«][^"“”»]*["”“»]|\d[\d,.]*\s*(?:-|–|to)\s*\d[\d,.]*"#).ok());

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
    let word = first_word(after);
    if MULTIPLIERS.contains(&word) || word == "m" && !after.starts_with(' ') && before.contains(['$', '£', '€']) {
        return Err("it is abbreviated");
    } else if before.trim_start().starts_with('(') && after.trim_end() == ")" && digits.contains(decimal) {
        return Err("its brackets may mean that it is negative");
    }
    let (whole, fraction) =
        digits.split_once(decimal).map_or((digits, "0"), |(whole, fraction)| (whole.trim_end(), fraction.trim_start()));
    if !fraction.chars().all(is_digit) || !is_well_grouped(whole) {
        return Err(
            "its digits are not grouped as one number's are; if a comma is its decimal mark, set `decimal = \",\"`",
        );
    }
    let whole: String =
        [if is_negative(before) { "-0" } else { "0" }, whole].concat().replace(|c| !is_digit(c) && c != '-', "");
    if fraction.bytes().all(|digit| digit == b'0') {
        return whole.parse::<i64>().map(Number::from).map_err(|_| "it is too large");
    }
    format!("{whole}.{fraction}").parse().ok().and_then(Number::from_f64).ok_or("it is too large")
}

/// The largest whole number in text such as "Showing 1–20 of 1,345".
pub fn largest(text: &str) -> Option<u64> {
    let text = NOT_A_TOTAL.as_ref()?.replace_all(text, ";");
    if text.split(is_digit).skip(1).any(|after| MULTIPLIERS.contains(&first_word(after))) {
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

/// `-5`, `-$5` and `$-5`, but not `A-5` or `Price - $5`.
fn is_negative(before: &str) -> bool {
    let before = before.trim_end_matches(['$', '£', '€', '¥', '₹']);
    before.strip_suffix(['-', '−', '–']).is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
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
        assert!(read("12.50", ',').is_err());
    }

    #[test]
    fn a_total_is_the_largest_number_in_its_text() {
        let totals = ["Showing 1–20 of 1,345.", "1 345 wyników", "21 - 40, 57", "none"].map(largest);
        assert_eq!(totals, [Some(1345), Some(1345), Some(57), None]);
        let totals = ["1-10 of 1.2k", "1 to 10 of many", "10 results for \"iPhone 15\""].map(largest);
        assert_eq!(totals, [None, None, Some(10)]);
    }
}
