//! CSS that describes an element, in the order of how likely it is to outlast the site's next change.

use std::sync::LazyLock;

use regex::Regex;

use crate::parse::dom;
use crate::parse::tree::NodeRef;
use crate::source::Selector;

/// What each way of describing an element costs. The cheapest selector that works is chosen.
pub mod cost {
    pub const MEANING: u32 = 10;
    pub const DATA: u32 = 20;
    pub const ID: u32 = 25;
    pub const CLASS: u32 = 30;
    pub const LABEL: u32 = 40;
    pub const TAG: u32 = 45;
    pub const ANY_BOX: u32 = 60;
    /// A class for looks or for a state, such as `mt-2` or `active`.
    pub const STYLE: u32 = 70;
    pub const GENERATED: u32 = 95;
    pub const POSITION: u32 = 140;
}

const MAX_CLASSES: usize = 8;
const MAX_ANCESTORS: usize = 6;
const MAX_PATH: usize = 40;
const MAX_LABEL_CHARS: usize = 30;
const MEANINGFUL_TAGS: [&str; 13] =
    ["h1", "h2", "h3", "h4", "h5", "h6", "article", "time", "main", "address", "del", "ins", "footer"];

static WORDS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[\pL_][\pL\pN_-]{0,60}$").unwrap());
/// The `data-*` attributes whose value says what an element is, and not what it holds.
static NAMING_ATTRIBUTE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^data-(test.*|qa.*|cy|e2e|auto.*|component.*|role|field|hook|ui|selector|label|th|col|column)$")
        .unwrap()
});
static STYLE_CLASS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?x)^(
            -?[mp][trblxyse]?-.* | (min-|max-)?[wh]-.* | (col|span|large|medium|small)(-?([0-9]+|xs|sm|md|lg|xl).*)? | row | container(-fluid)?
          | (text|font|bg|border|flex|grid|gap|items|justify|align|rounded|shadow|d|fs|fw|space|leading|tracking|overflow|
             object|line|z|top|left|right|bottom|opacity|cursor|transition|duration|aspect|pull|float|self|u|fa|ng|is|has)-.*
          | flex | grid | block | inline(-.*)? | relative | absolute | group | border | rounded | shadow | truncate | clearfix
          | transition | uppercase | bold | small | left | right | center | lazy.* | loaded | fa[srb]? | btn(-.*)?
          | (.*[-_])?(active|selected) | current | odd | even | first | last | visible | featured | new | sale | (in|outof)-?stock
          | (status|type|category|tag|product_cat|product_tag)-.* | .*--.*
        )$",
    )
    .unwrap()
});
/// A CSS module's class, whose start is chosen by a person and whose end is a hash.
static MODULE_CLASS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^([A-Za-z][A-Za-z_-]{3,}[a-z](?:__|--|_|-))[A-Za-z0-9_-]{4,10}$").unwrap());

/// Whether class names that a build has generated may be used. They last only until the site's next release.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Generated {
    Never,
    BeforePositions,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub css: String,
    pub cost: u32,
}

impl Candidate {
    pub fn new(css: impl Into<String>, cost: u32) -> Self {
        Self { css: css.into(), cost }
    }

    pub fn parse(&self) -> Option<Selector> {
        self.css.parse().ok()
    }

    /// Whether it has only tags and positions, and so may come to match any part of a page.
    pub fn is_bare(&self) -> bool {
        !self.css.contains(['.', '#', '['])
    }

    /// A selector for `inner` within this one. `combinator` is a space or ` > `.
    pub fn then(&self, combinator: &str, inner: &Self) -> Self {
        Self::new(format!("{}{combinator}{}", self.css, inner.css), self.cost + inner.cost)
    }
}

/// Orders candidates from the cheapest, each once.
pub fn ranked(mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates.sort_by_key(|candidate| (candidate.cost, candidate.css.len()));
    let mut seen = foldhash::HashSet::default();
    candidates.retain(|candidate| seen.insert(candidate.css.clone()));
    candidates
}

/// Whether a class or an id looks as if a program made it up, or as if it holds one item's number.
pub fn is_generated(name: &str) -> bool {
    let is_random = |part: &str| {
        let changes =
            |is_it: fn(&u8) -> bool| part.as_bytes().windows(2).filter(|it| is_it(&it[0]) != is_it(&it[1])).count();
        let digits = part.bytes().filter(u8::is_ascii_digit).count();
        let has_no_vowel =
            part.len() >= 5 && part.is_ascii() && !part.to_ascii_lowercase().contains(['a', 'e', 'i', 'o', 'u', 'y']);
        let is_mixed =
            digits > 0 && part.len() >= 5 && (changes(u8::is_ascii_digit) > 1 || part.starts_with(char::is_numeric));
        digits >= 3 || is_mixed || has_no_vowel || part.len() <= 8 && changes(u8::is_ascii_uppercase) >= 4
    };
    ["css-", "sc-", "jsx-", "svelte-", "astro-", "data-v-"].iter().any(|prefix| name.starts_with(prefix))
        || name.contains("-sc-")
        || name.split(['-', '_']).any(is_random)
}

/// Like [`is_generated`]. Beside a class with `sc-`, styled-components puts one of a few random letters.
fn is_generated_on(element: NodeRef<'_>, class: &str) -> bool {
    let is_styled = || classes(element).any(|it| it.starts_with("sc-") || it.contains("-sc-"));
    is_generated(class) || (5..=7).contains(&class.len()) && !class.contains(['-', '_']) && is_styled()
}

/// The classes that say what an element is.
pub fn meaningful_classes(element: NodeRef<'_>) -> impl Iterator<Item = &str> {
    classes(element).filter(move |class| !is_generated_on(element, class) && !STYLE_CLASS.is_match(class))
}

pub fn classes(element: NodeRef<'_>) -> impl Iterator<Item = &str> {
    element.attr("class").unwrap_or("").split_ascii_whitespace().filter(|class| WORDS.is_match(class)).take(MAX_CLASSES)
}

/// Text as a CSS string.
pub fn string(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}

fn tag(element: NodeRef<'_>) -> &str {
    element.name().filter(|name| WORDS.is_match(name)).unwrap_or("*")
}

/// Selectors for an element by itself, cheapest first.
pub fn simple(element: NodeRef<'_>, generated: Generated) -> Vec<Candidate> {
    let tag = tag(element);
    let mut found = vec![Candidate::new(
        tag,
        match tag {
            _ if MEANINGFUL_TAGS.contains(&tag) || tag.contains('-') => cost::MEANING + 5,
            "div" | "span" | "p" | "li" | "b" | "i" | "ul" | "section" | "*" => cost::ANY_BOX,
            _ => cost::TAG,
        },
    )];
    for attribute in element.attrs() {
        let name = &*attribute.name;
        let value = &*attribute.value;
        let is_a_name = WORDS.is_match(value) && !is_generated(value);
        let with_value = |cost| Candidate::new(format!("[{name}={value}]"), cost);
        found.push(match name {
            "itemprop" if is_a_name => with_value(cost::MEANING),
            "rel" if matches!(value, "next" | "author") => {
                Candidate::new(format!("{tag}[rel={value}]"), cost::MEANING - 1)
            }
            "itemtype" => {
                Candidate::new(format!("[itemtype$={}]", string(value.rsplit('/').next().unwrap_or(""))), cost::MEANING)
            }
            "id" if is_a_name && !value.ends_with(char::is_numeric) => Candidate::new(format!("#{value}"), cost::ID),
            _ if !name.starts_with("data-") || !WORDS.is_match(name) || is_generated(name) => continue,
            _ if is_a_name && NAMING_ATTRIBUTE.is_match(name) && !value.ends_with(char::is_numeric) => {
                with_value(cost::DATA)
            }
            _ if !NAMING_ATTRIBUTE.is_match(name)
                && (name.ends_with("-id") || name.ends_with("sku") || name == "data-price") =>
            {
                Candidate::new(format!("[{name}]"), cost::DATA + 2)
            }
            _ => Candidate::new(format!("[{name}]"), cost::STYLE),
        });
    }
    for (index, class) in (0..).zip(classes(element)) {
        let cost = if !is_generated_on(element, class) {
            if STYLE_CLASS.is_match(class) { cost::STYLE } else { cost::CLASS }
        } else if let Some(start) =
            MODULE_CLASS.captures(class).map(|found| found[1].to_owned()).filter(|it| !is_generated(it))
        {
            found.push(Candidate::new(format!("[class*={}]", string(&start)), cost::LABEL));
            continue;
        } else if generated == Generated::Never {
            continue;
        } else {
            cost::GENERATED
        };
        found.push(Candidate::new(format!(".{class}"), cost + index));
        found.push(Candidate::new(format!("{tag}.{class}"), cost + index + 4));
    }
    ranked(found)
}

/// Selectors that find an element when they are applied to `scope`, cheapest first. They may find others too.
pub fn within(scope: NodeRef<'_>, element: NodeRef<'_>, generated: Generated) -> Vec<Candidate> {
    if scope.id == element.id {
        return vec![Candidate::new(".", cost::TAG)];
    }
    let mut own = simple(element, generated);
    own.extend(without_look_alikes(element, &own));
    let own = ranked(own);
    let tag = tag(element);
    let mut places = vec![Candidate::new(format!("{tag}:nth-of-type({})", position(element)), cost::POSITION)];
    if !std::iter::successors(element.next_element_sibling(), NodeRef::next_element_sibling).any(|it| it.has_name(tag))
    {
        places.push(Candidate::new(format!("{tag}:last-of-type"), cost::POSITION + 1));
    }

    let mut found = own.clone();
    found.extend(by_label(element));
    let ancestors = element.ancestors().take_while(|it| it.id != scope.id && it.is_element()).take(MAX_ANCESTORS);
    for (level, ancestor) in (0..).zip(ancestors) {
        for mut outer in simple(ancestor, generated).into_iter().take(3) {
            outer.cost += level;
            found.extend(own.iter().take(4).map(|inner| outer.then(" ", inner)));
            if level == 0 {
                outer.cost += 2;
                found.extend(own.iter().take(4).chain(&places).map(|inner| outer.then(" > ", inner)));
            }
        }
    }
    if element.parent().is_some_and(|parent| parent.id == scope.id) {
        found.extend(own.iter().take(4).chain(&places).map(|it| Candidate::new(format!("> {}", it.css), it.cost + 10)));
    }
    found.extend(path(scope, element));
    ranked(found)
}

/// Selectors such as `.price:not(.old)`, for an element that has a sibling with its classes and more.
fn without_look_alikes(element: NodeRef<'_>, own: &[Candidate]) -> Vec<Candidate> {
    let mut found = Vec::new();
    for sibling in [element.prev_element_sibling(), element.next_element_sibling()].into_iter().flatten() {
        let Some(extra) = classes(sibling).find(|class| !element.has_class(class) && !is_generated(class)) else {
            continue;
        };
        let fits_sibling = |it: &&Candidate| {
            sibling.has_name(&it.css) || it.css.strip_prefix('.').is_some_and(|class| sibling.has_class(class))
        };
        let narrowed = |it: &Candidate| Candidate::new(format!("{}:not(.{extra})", it.css), it.cost + cost::DATA);
        found.extend(own.iter().filter(fits_sibling).map(narrowed));
    }
    found
}

/// Whether a text could be the label of a value, as `Colour:` could.
fn is_label_like(text: &str) -> bool {
    text.contains(char::is_alphabetic) && !text.contains(char::is_numeric) && text.chars().count() <= MAX_LABEL_CHARS
}

/// The element just before a value that names it, with its text.
pub fn label_before(element: NodeRef<'_>) -> Option<(NodeRef<'_>, String)> {
    let label = element.prev_element_sibling()?;
    let text = dom::start_of_text(&label, 5, MAX_LABEL_CHARS + 1);
    let is_marked = matches!(label.name(), Some("dt" | "th" | "label"))
        || text.ends_with(':')
        || label.attr("class").is_some_and(|class| class.contains("label"));
    (is_marked && is_label_like(&text)).then_some((label, text))
}

/// The label that a value's own text starts with, without its colon.
pub fn label_inside(text: &str) -> Option<&str> {
    text.split_once(": ").map(|(label, _)| label).filter(|label| is_label_like(label))
}

fn by_label(element: NodeRef<'_>) -> Option<Candidate> {
    if let Some((label, text)) = label_before(element) {
        let css = format!("{}:contains({}) + {}", tag(label), string(&text), tag(element));
        return Some(Candidate::new(css, cost::LABEL));
    }
    let text = dom::start_of_text(&element, 5, 2 * MAX_LABEL_CHARS);
    let label = format!("{}:", label_inside(&text)?);
    Some(Candidate::new(format!("{}:contains({})", tag(element), string(&label)), cost::LABEL))
}

fn position(element: NodeRef<'_>) -> usize {
    let earlier = std::iter::successors(element.prev_element_sibling(), NodeRef::prev_element_sibling);
    1 + earlier.filter(|it| it.name() == element.name()).count()
}

/// The steps from `scope` down to an element, with a position wherever the tag alone does not decide.
pub fn path(scope: NodeRef<'_>, element: NodeRef<'_>) -> Option<Candidate> {
    let mut steps = Vec::new();
    let mut cost = cost::POSITION;
    for node in std::iter::once(element).chain(element.ancestors()).take_while(|it| it.id != scope.id) {
        if node.has_name("body") {
            return Some(Candidate::new(format!("body{}", steps.into_iter().rev().collect::<String>()), cost));
        }
        let has_twin = node.parent()?.children().any(|it| it.name() == node.name() && it.id != node.id);
        steps.push(if has_twin {
            format!(" > {}:nth-of-type({})", tag(node), position(node))
        } else {
            format!(" > {}", tag(node))
        });
        cost += if has_twin { cost::CLASS } else { cost::MEANING };
        if steps.len() > MAX_PATH {
            return None;
        }
    }
    Some(Candidate::new(steps.into_iter().rev().collect::<String>().trim_start(), cost))
}

#[test]
fn names_that_a_build_has_made_up_are_told_from_words() {
    for name in ["css-1x2y3z", "sc-bdVaJa", "kDjRxe", "Card_price__3xK9a", "post-1234", "a8f3c2", "_1AtVb"] {
        assert!(is_generated(name), "{name}");
    }
    for name in ["price", "product_pod", "productCard", "card__title", "col-md-4", "h2", "titleline", "athing"] {
        assert!(!is_generated(name), "{name}");
    }
}
