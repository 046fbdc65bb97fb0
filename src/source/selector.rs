//! Selectors: CSS with an optional `@attribute`, or JSONPath.

use std::fmt;
use std::str::FromStr;

use dom_query::Matcher;
use serde::{Deserialize, Serialize};
use serde_json_path::JsonPath;

/// Its parser recurses, and a selector is a line that a person wrote.
const MAX_NESTING: usize = 32;

/// One that starts with `$` is JSONPath.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Selector {
    text: String,
    pub query: Query,
}

#[derive(Clone, Debug)]
pub enum Query {
    Css {
        /// For `> a > b c`: down to the item's children that match `a`, and to theirs that match `b`.
        steps: Vec<Matcher>,
        /// What is sought below there. Without one, it is those elements themselves.
        matcher: Option<Matcher>,
        attribute: Option<String>,
    },
    Json(JsonPath),
}

impl Selector {
    pub fn is_json(&self) -> bool {
        matches!(self.query, Query::Json(_))
    }

    /// Without its attribute.
    pub fn css(&self) -> &str {
        self.text.rsplit_once('@').filter(|_| self.has_attribute()).map_or(&self.text, |(css, _)| css)
    }

    pub fn has_attribute(&self) -> bool {
        matches!(self.query, Query::Css { attribute: Some(_), .. })
    }

    /// Reads JSONPath, in which the leading `$.` may be left out.
    pub fn json(text: &str) -> Result<Self, String> {
        match text.trim() {
            text if text.starts_with('$') => text.parse(),
            text if text.starts_with("@.") => format!("${}", &text[1..]).parse(),
            text if text.starts_with(['[', '.']) => format!("${text}").parse(),
            text => format!("$.{text}").parse(),
        }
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
        let query = if text.matches('(').count() > MAX_NESTING {
            return Err(format!("it has more than {MAX_NESTING} pairs of brackets"));
        } else if text.starts_with('$') {
            Query::Json(JsonPath::parse(text).map_err(|error| format!("not JSONPath: {error}"))?)
        } else {
            css(text)?
        };
        Ok(Self { text: text.into(), query })
    }
}

fn css(text: &str) -> Result<Query, String> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_:.".contains(c));
    let (css, attribute) = match text.rsplit_once('@') {
        Some((css, name)) if is_name(name) && !css.ends_with('\\') => (css.trim(), Some(name.to_ascii_lowercase())),
        _ => (text, None),
    };
    if css == "." || css.is_empty() && attribute.is_some() {
        return Ok(Query::Css { steps: Vec::new(), matcher: None, attribute });
    }
    let (mut steps, mut rest) =
        (Vec::new(), css.strip_prefix(":scope").filter(|rest| rest.starts_with([' ', '>'])).unwrap_or(css).trim());
    while let Some(child) = rest.strip_prefix('>').map(str::trim) {
        let end = outside_brackets(child, |c| c.is_whitespace() || ">+~,".contains(c)).unwrap_or(child.len());
        steps.push(matcher(&child[..end])?);
        rest = child[end..].trim();
    }
    if rest.contains(":scope")
        || !steps.is_empty() && (rest.starts_with(['+', '~']) || outside_brackets(rest, |c| c == ',').is_some())
    {
        return Err("a selector can start from its item only as `> a`, `> a > b` or `> a b`".into());
    }
    let matcher = (steps.is_empty() || !rest.is_empty()).then(|| matcher(rest)).transpose()?;
    Ok(Query::Css { steps, matcher, attribute })
}

fn outside_brackets(css: &str, is_sought: impl Fn(char) -> bool) -> Option<usize> {
    let (mut depth, mut is_escaped) = (0, false);
    css.find(|c| {
        let is_plain = !is_escaped;
        is_escaped = is_plain && c == '\\';
        depth += i32::from(is_plain && "([".contains(c)) - i32::from(is_plain && ")]".contains(c));
        is_plain && depth == 0 && is_sought(c)
    })
}

fn matcher(css: &str) -> Result<Matcher, String> {
    // CSS closes what is left open at the end, which would hide a slip.
    let is_open =
        |(open, close)| css.matches(open).count() > css.matches(close).count() && !css.contains(['"', '\'', '\\']);
    match Matcher::new(css) {
        Ok(matcher) if ![('[', ']'), ('(', ')')].into_iter().any(is_open) => Ok(matcher),
        _ if css.contains("::") => {
            Err("not a CSS selector; text is taken by default, and an attribute is written a@href".into())
        }
        _ if css.starts_with('/') => Err("not a CSS selector; XPath is not understood".into()),
        _ => Err("not a CSS selector, such as `div.price` or `a@href`".into()),
    }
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
