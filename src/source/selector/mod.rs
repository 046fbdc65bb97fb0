//! Selectors, in each of their languages.
//!
//! A [`Selector`] is stored as its text, whose first characters tell the language. Each language has a file here that
//! compiles it, and a variant of [`Query`]. `extract::select` applies a query to a node.

mod brackets;
mod css;
mod json_path;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json_path::JsonPath;

use css::Css;
pub use css::MatchCache;

/// The most pairs of brackets in a selector. The parser recurses on them, and no real selector has so many.
const MAX_NESTING: usize = 32;

/// A parsed selector, with the text that it is stored as. One that starts with `$` is JSONPath, and any other is CSS.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Selector {
    text: String,
    pub query: Query,
}

/// The compiled form of a selector.
#[derive(Clone, Debug)]
pub enum Query {
    Css(Css),
    Json(JsonPath),
}

impl Selector {
    pub fn is_json(&self) -> bool {
        matches!(self.query, Query::Json(_))
    }

    pub fn is_css(&self) -> bool {
        matches!(self.query, Query::Css(_))
    }

    /// The selector's text without its `@attribute`.
    pub fn css(&self) -> &str {
        self.text.rsplit_once('@').filter(|_| self.has_attribute()).map_or(&self.text, |(css, _)| css)
    }

    /// A selector for the elements whose attribute this one takes. It is the same, if this one takes none.
    pub fn without_attribute(&self) -> Self {
        match &self.query {
            Query::Css(css) => Self { text: self.css().into(), query: Query::Css(css.of_elements()) },
            Query::Json(_) => self.clone(),
        }
    }

    pub fn has_attribute(&self) -> bool {
        self.attribute().is_some()
    }

    /// The name of the attribute that it takes, in lower case.
    pub fn attribute(&self) -> Option<&str> {
        if let Query::Css(css) = &self.query { css.attribute.as_deref() } else { None }
    }

    /// Whether matching it recurses into the page, as `:has()` does.
    pub fn is_recursive(&self) -> bool {
        !self.is_json() && self.text.to_ascii_lowercase().contains(":has(")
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
            Err(error) if text.starts_with('$') || Css::parse(text).is_err() => Err(error),
            _ => Err("it looks like CSS, but with `json_in` items and fields are JSONPath; if you meant JSONPath, start it with `$.`".into()),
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
        if text.matches('(').count() > MAX_NESTING {
            return Err(format!("it has more than {MAX_NESTING} pairs of brackets"));
        }
        let query =
            if text.starts_with('$') { Query::Json(json_path::parse(text)?) } else { Query::Css(Css::parse(text)?) };
        Ok(Self { text: text.into(), query })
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
