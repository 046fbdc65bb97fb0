//! Selectors, in each of their languages.
//!
//! A [`Selector`] is stored as its text, whose first characters tell the language. Each language has a file here that
//! compiles it, and a variant of [`Query`]. `extract::select` applies a query to a node.

mod brackets;
mod css;
mod json_path;
mod take;
mod xpath;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json_path::JsonPath;

use css::Css;
pub use css::MatchCache;
pub use take::Take;
use xpath::XPath;

/// The most pairs of brackets in a selector. The parser recurses on them, and no real selector has so many.
const MAX_NESTING: usize = 32;

/// A parsed selector, with the text that it is stored as.
///
/// One that starts with `$` is JSONPath. One that starts with `/`, `./` or `(` is XPath. Any other is CSS.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Selector {
    text: String,
    pub query: Query,
    pub take: Take,
}

/// The compiled form of a selector.
#[derive(Clone, Debug)]
pub enum Query {
    /// The selector of the elements, compiled and as text.
    Css(Css, String),
    XPath(XPath),
    Json(JsonPath),
}

impl Selector {
    pub fn is_json(&self) -> bool {
        matches!(self.query, Query::Json(_))
    }

    pub fn is_html(&self) -> bool {
        !self.is_json()
    }

    /// The selector as the user wrote it.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The CSS that finds its elements, if it is CSS.
    pub fn as_css(&self) -> Option<&str> {
        if let Query::Css(_, elements) = &self.query { Some(elements) } else { None }
    }

    /// A selector for the elements that this one takes an attribute or text from.
    pub fn of_elements(&self) -> Self {
        Self { take: Take::Match, ..self.clone() }
    }

    /// Whether it finds nodes of an HTML page. XPath such as `count(li)` works a value out instead.
    pub fn finds_nodes(&self) -> bool {
        match &self.query {
            Query::Css(..) => true,
            Query::XPath(xpath) => xpath.gives_nodes(),
            Query::Json(_) => false,
        }
    }

    /// Whether it gives whole elements, and not their attributes or text.
    pub fn takes_elements(&self) -> bool {
        self.take == Take::Match && self.finds_nodes()
    }

    /// Whether it is XPath that starts at the top of the page, even where it is applied to an item.
    pub fn is_absolute(&self) -> bool {
        matches!(&self.query, Query::XPath(xpath) if xpath.is_absolute())
    }

    pub fn has_attribute(&self) -> bool {
        self.attribute().is_some()
    }

    /// The name of the attribute that it takes, in lower case.
    pub fn attribute(&self) -> Option<&str> {
        if let Take::Attribute(name) = &self.take { Some(name) } else { None }
    }

    /// Whether matching it recurses into the page, as `:has()` does.
    pub fn is_recursive(&self) -> bool {
        self.as_css().is_some_and(|css| css.to_ascii_lowercase().contains(":has("))
    }

    /// The names of the members that a JSONPath goes through, in order. Those inside filters are left out.
    pub fn member_names(&self) -> Vec<&str> {
        json_path::member_names(&self.text)
    }

    /// Whether it is JSONPath for each element of the root.
    pub fn is_each_of_root(&self) -> bool {
        matches!(&*self.text, "$[*]" | "$.*")
    }

    /// Reads the items or a field of a `json_in` rule. CSS is refused, though some of it would pass for JSONPath.
    pub fn json_in_page(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let looks_like_css = text.starts_with('.') && !text.starts_with("..") || css::is_only_a_tag(first_name(text));
        match Self::json(text) {
            Ok(path) if !looks_like_css => Ok(path),
            Err(error) if text.starts_with('$') || text.parse::<Self>().is_err() => Err(error),
            _ => Err("it looks like CSS or XPath, but with `json_in` items and fields are JSONPath; if you meant JSONPath, start it with `$.`".into()),
        }
    }

    /// Reads a check or a link of a `json_in` rule. A path without its `$.` is refused, though it would pass for CSS.
    pub fn css_or_json(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let is_plain_path = text.chars().all(|c| c.is_alphanumeric() || "._".contains(c));
        let name = first_name(text).to_ascii_lowercase();
        if is_plain_path && !name.is_empty() && !css::is_tag(&name) {
            return Err(format!("here it is CSS, and HTML has no `{name}` element; for JSONPath, write `$.{text}`"));
        }
        text.parse()
    }

    /// Reads JSONPath, in which the leading `$.` may be left out.
    pub fn json(text: &str) -> Result<Self, String> {
        json_path::with_root(text).parse()
    }

    /// The element that it is applied to.
    pub fn itself() -> Self {
        Self { text: ".".into(), query: Query::Css(Css::itself(), ".".into()), take: Take::Match }
    }

    /// The member of a JSON object that has this name.
    pub fn member(name: &str) -> Result<Self, String> {
        format!("$[{}]", serde_json::Value::from(name)).parse()
    }

    /// For `$.items[*]`, the array itself.
    pub fn array(&self) -> Option<Self> {
        self.text.strip_suffix("[*]").or(self.text.strip_suffix(".*")).filter(|_| self.is_json())?.parse().ok()
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if xpath::is_xpath(text) {
            let (xpath, attribute) = XPath::parse(text)?;
            let take = attribute.map_or(Take::Match, Take::Attribute);
            return Ok(Self { text: text.into(), query: Query::XPath(xpath), take });
        }
        if text.matches('(').count() > MAX_NESTING {
            return Err(format!("it has more than {MAX_NESTING} pairs of brackets"));
        }
        if text.starts_with('$') {
            return Ok(Self { text: text.into(), query: Query::Json(json_path::parse(text)?), take: Take::Match });
        }
        let (elements, take) = take::split(text)?;
        let css = Css::parse(&elements, take != Take::Match)?;
        Ok(Self { text: text.into(), query: Query::Css(css, elements), take })
    }
}

fn first_name(text: &str) -> &str {
    text.split(['.', '[']).next().unwrap_or(text)
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.text
    }
}

impl PartialEq for Selector {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn css_and_jsonpath_are_not_taken_for_each_other_in_a_json_in_rule() {
        for css in ["h1", "span.price", ".price", "#name", "a@href", "div > p", "meta[itemprop=price]@content"] {
            assert!(Selector::json_in_page(css).unwrap_err().contains("looks like CSS"), "{css}");
            assert!(!Selector::css_or_json(css).unwrap().is_json(), "{css}");
        }
        for path in ["name", "title", "offers.price", "data.items[*]", "$.h1", "..price", "['@type']", "@.a"] {
            assert!(Selector::json_in_page(path).unwrap().is_json(), "{path}");
        }
        assert!(Selector::css_or_json("pageInfo.next").unwrap_err().contains("`$.pageInfo.next`"));
        assert!(["$.pageInfo.next", "footer", "my-pager"].iter().all(|text| Selector::css_or_json(text).is_ok()));
    }

    #[test]
    fn a_path_names_the_members_that_it_goes_through() {
        let cases: [(&str, &[&str]); 4] = [
            ("$", &[]),
            ("$.offers[0].price", &["offers", "price"]),
            ("$..é.*", &["é"]),
            ("$['@graph'][?@['@type'] == 'Product'][\"a b\"]", &["@graph", "a b"]),
        ];
        for (path, names) in cases {
            assert_eq!(path.parse::<Selector>().unwrap().member_names(), names);
        }
    }
}
