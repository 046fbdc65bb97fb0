//! Searching a selector's text without looking inside its brackets.

/// The offset of the first wanted character that is neither escaped nor inside brackets.
pub fn outside_brackets(text: &str, is_sought: impl Fn(char) -> bool) -> Option<usize> {
    let mut depth = 0;
    let mut is_escaped = false;
    text.find(|c| {
        let is_plain = !is_escaped;
        is_escaped = is_plain && c == '\\';
        depth += i32::from(is_plain && "([".contains(c)) - i32::from(is_plain && ")]".contains(c));
        is_plain && depth == 0 && is_sought(c)
    })
}
