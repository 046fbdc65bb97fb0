//! CSS selectors, with `> child` steps from the item.

mod dialect;
mod matching;
mod siblings;
#[cfg(test)]
mod tests;

use dialect::Selectors;
pub use matching::MatchCache;

use super::brackets::outside_brackets;
use crate::parse::tree::NodeRef;

/// HTML elements whose names are unlikely to be those of JSON members.
const TAGS: &str = "a abbr article aside b blockquote br button dd del div dl dt em fieldset figcaption h1 h2 h3 h4 h5 h6 hgroup hr \
                    i iframe img ins li nav noscript ol p pre q s small span strong sub sup svg tbody td textarea tfoot th thead \
                    tr u ul";
/// HTML elements whose names may well be those of JSON members too.
const AMBIGUOUS_TAGS: &str = "address area audio base body canvas caption center cite code col data details dialog embed figure font footer \
                     form frame head header html input label legend link main map mark menu meta meter object option output path \
                     picture progress samp script search section select source style summary table template time title track \
                     var video";

/// A compiled CSS selector.
#[derive(Clone, Debug)]
pub struct Css {
    /// For `> a > b c`: down to the item's children that match `a`, and to theirs that match `b`.
    steps: Vec<Selectors>,
    /// What is sought below the steps. Without one, it is those elements themselves.
    matcher: Option<Selectors>,
    /// Whether the item itself matches if nothing in it does, as `a@href` does where the items are links.
    may_match_item: bool,
}

impl Css {
    pub(super) fn itself() -> Self {
        Self { steps: Vec::new(), matcher: None, may_match_item: true }
    }

    /// `may_match_item` is for a selector that takes an attribute or the own text of its elements.
    pub(super) fn parse(css: &str, may_match_item: bool) -> Result<Self, String> {
        if css == "." || css.is_empty() && may_match_item {
            return Ok(Self::itself());
        }
        let mut steps = Vec::new();
        let mut rest = css.strip_prefix(":scope").filter(|rest| rest.starts_with([' ', '>'])).unwrap_or(css).trim();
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
        let matcher = if steps.is_empty() || !rest.is_empty() { Some(matcher(rest)?) } else { None };
        Ok(Self { steps, matcher, may_match_item })
    }

    /// The elements below `item` that match, hidden or not. It searches no further than it is asked to.
    pub fn elements<'a: 's, 's>(
        &'s self,
        item: NodeRef<'a>,
        cache: &'s MatchCache,
    ) -> Box<dyn Iterator<Item = NodeRef<'a>> + 's> {
        let fits = |selectors: &'s Selectors| move |node: &NodeRef<'_>| matching::matches(selectors, node, cache);
        let mut roots = vec![item];
        for step in &self.steps {
            roots = roots.iter().flat_map(NodeRef::children).filter(fits(step)).collect();
        }
        let Some(matcher) = &self.matcher else { return Box::new(roots.into_iter().filter(NodeRef::is_element)) };
        let mut below = roots.into_iter().flat_map(|root| root.descendants()).filter(fits(matcher));
        let itself = || (self.may_match_item && self.steps.is_empty()).then_some(item).filter(fits(matcher));
        Box::new(below.next().or_else(itself).into_iter().chain(below))
    }
}

/// Whether `name` is that of an HTML element.
pub(super) fn is_tag(name: &str) -> bool {
    TAGS.split(' ').chain(AMBIGUOUS_TAGS.split(' ')).any(|tag| tag == name)
}

/// Whether `name` is that of an HTML element, and unlikely to be that of a JSON member.
pub(super) fn is_only_a_tag(name: &str) -> bool {
    TAGS.split(' ').any(|tag| tag == name)
}

fn matcher(css: &str) -> Result<Selectors, String> {
    // CSS closes what is left open at the end, which would hide a slip.
    let is_open =
        |(open, close)| css.matches(open).count() > css.matches(close).count() && !css.contains(['"', '\'', '\\']);
    match dialect::parse(css).and_then(|_| dialect::parse(&siblings::rewrite(css))) {
        Some(selectors) if ![('[', ']'), ('(', ')')].into_iter().any(is_open) => Ok(selectors),
        _ if css.contains("::") => Err("not a CSS selector; it may end in `::text` or `::attr(name)`".into()),
        _ if css.contains('/') || css.contains("[@") => {
            Err("not a CSS selector; if it is XPath, start it with `./`".into())
        }
        _ => Err("not a CSS selector, such as `div.price` or `a@href`".into()),
    }
}
