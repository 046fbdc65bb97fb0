//! What one element of a pager says about itself: where it leads, and whether it works.

use std::sync::LazyLock;

use regex::Regex;

use super::position::Position;
use crate::parse::dom;
use crate::parse::tree::NodeRef;

const NEXT_WORDS: [&str; 14] = [
    "next",
    "older",
    "weiter",
    "nächste",
    "suivant",
    "siguiente",
    "successiv",
    "próxim",
    "volgende",
    "następn",
    "далее",
    "次",
    "下一",
    "다음",
];
const BACK_WORDS: [&str; 12] =
    ["prev", "newer", "first", "zurück", "vorherige", "précédent", "anterior", "vorige", "назад", "前", "上一", "이전"];
/// A whole label that means the next page of a listing, as "Next day delivery" and "Next category" do not.
static NEXT_PAGE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) ^(?:
        (?:go\ to\ )? (?:the\ )? (?:next|older) (?:\ [0-9]+)? (?:\ (?:page|posts|entries|results|items|products))?
      | load\ more (?:\ (?:posts|results|items|products|articles|jobs))? | (?:show\ )? more\ results | mehr\ laden
      | (?:(?:page|p[aá]gina)\ )? (?:weiter|nächste|suivante?|siguiente|successiv[ao]|próxim[ao]|volgende|następna)
        (?:\ (?:seite|p[aá]gina|strona))?
      | далее | следующая(?:\ страница)? | 次へ | 次のページ | 下一[页頁] | 다음(?:\ 페이지)? )$";
    Regex::new(pattern).unwrap()
});
/// A label is read this far, so that controls inside each other cost no more than others.
const MAX_LABEL_NODES: usize = 30;
const MAX_LABEL_CHARS: usize = 100;
/// Classes that keep a link from being pressed.
const DISABLING_CLASSES: [&str; 3] = ["inactive", "pointer-events-none", "cursor-not-allowed"];
const PAGER_NAMES: [&str; 4] = ["pagin", "pager", "page-numbers", "page-link"];
const SLIDE_SHOW_NAMES: [&str; 5] = ["swiper", "slid", "splide", "slick", "carousel"];
/// Attributes that give a script something to do.
const ACTIONS: [&str; 10] = ["click", "page", "url", "href", "cursor", "offset", "next", "action", "hx-get", "hx-post"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Next,
    Back,
    Unknown,
}

/// A link, a button, or whatever stands in for one.
#[derive(Clone, Copy)]
pub struct Control<'a> {
    element: NodeRef<'a>,
}

impl<'a> Control<'a> {
    /// The control for an element. For a wrapper, such as an `<li>`, that is the link or button inside it.
    pub fn of(element: NodeRef<'a>) -> Self {
        let is_link = |node: &NodeRef<'_>| node.has_name("a") || node.has_name("button") || node.has_attr("href");
        let inner = if is_link(&element) { None } else { element.descendants().take(MAX_LABEL_NODES).find(is_link) };
        Self { element: inner.unwrap_or(element) }
    }

    pub fn href(&self) -> Option<String> {
        Some(self.element.attr("href")?.trim().to_owned())
    }

    pub fn label(&self) -> String {
        if self.element.has_name("input")
            && let Some(value) = self.element.attr("value")
        {
            return dom::collapse_whitespace(value);
        }
        dom::start_of_text(&self.element, MAX_LABEL_NODES, MAX_LABEL_CHARS)
    }

    pub fn element(&self) -> NodeRef<'a> {
        self.element
    }

    /// Whether its label says that it leads to the next page, and nothing else.
    pub fn says_next_page(&self) -> bool {
        let attributes = ["aria-label", "title"].into_iter().filter_map(|name| self.element.attr(name));
        let mut labels = attributes.map(String::from).chain([self.label()]);
        labels.any(|label| NEXT_PAGE.is_match(label.to_lowercase().trim_matches(|c: char| !c.is_alphanumeric())))
    }

    pub fn is_rel_next(&self) -> bool {
        self.element.attr("rel").is_some_and(|rel| rel.split_whitespace().any(|rel| rel.eq_ignore_ascii_case("next")))
    }

    /// Whether it is an option of a `<select name=page>`.
    pub fn is_a_page_option(&self) -> bool {
        let name = self.element.parent().filter(|parent| parent.has_name("select")).and_then(|it| it.attr("name"));
        name.is_some_and(Position::is_page_parameter)
    }

    /// The page number that it shows.
    pub fn number(&self) -> Option<u32> {
        let label = self.label().to_lowercase();
        label.trim_start_matches("page").trim().parse().ok()
    }

    pub fn direction(&self) -> Direction {
        let attributes = ["rel", "aria-label", "title"].into_iter().filter_map(|name| self.element.attr(name));
        let words = attributes.fold(self.label(), |all, more| format!("{all} {more}")).to_lowercase();
        if BACK_WORDS.iter().any(|word| words.contains(word)) || words.starts_with(['‹', '«', '<', '←']) {
            Direction::Back
        } else if NEXT_WORDS.iter().any(|word| words.contains(word)) || words.starts_with(['›', '>', '→']) {
            Direction::Next
        } else {
            Direction::Unknown
        }
    }

    pub fn is_disabled(&self) -> bool {
        let says_so = |node: NodeRef<'_>| {
            let classes = start_of_attribute(&node, "class");
            // `disabled:opacity-50` is a style for that state, and not the state.
            let is_named =
                |class: &str| !class.contains(':') && class.ends_with("disabled") || DISABLING_CLASSES.contains(&class);
            let style = start_of_attribute(&node, "style").replace(' ', "");
            node.has_attr("disabled")
                || node.attr("aria-disabled").is_some_and(|value| value == "true")
                || classes.split_whitespace().any(is_named)
                || style.contains("pointer-events:none")
        };
        // An overlay that ignores the pointer turns it on again for its links.
        let takes_the_pointer = self.element.has_class("pointer-events-auto");
        says_so(self.element) || !takes_the_pointer && self.element.parent().is_some_and(says_so)
    }

    /// Whether its markup shows that pressing it would run a script or send a form. A bare `href="#"` does not.
    pub fn runs_a_script(&self) -> bool {
        let is_button = self.element.has_name("button") || self.element.has_name("input");
        is_button || self.actions().next().is_some() || self.href().is_some_and(|href| !is_inert(&href))
    }

    /// The values of the attributes that give a script something to do, such as `onclick` and `data-page`.
    pub fn actions(&self) -> impl Iterator<Item = String> {
        self.element.attrs().iter().filter_map(|attribute| {
            let name = &*attribute.name;
            let is_action = name != "href" && ACTIONS.iter().any(|word| name.contains(word));
            (is_action && !is_inert(&attribute.value)).then(|| attribute.value.to_string())
        })
    }

    /// Whether a reader can press it, so that a script may be listening. A `<span>` or a bare `<a>` is only text.
    pub fn can_be_pressed(&self) -> bool {
        ["href", "role", "tabindex"].iter().any(|name| self.element.has_attr(name))
    }

    /// Whether it is inside something that is named as a pager.
    pub fn is_in_a_pager(&self) -> bool {
        self.is_within(is_pager)
    }

    pub fn is_in_a_slide_show(&self) -> bool {
        self.is_within(is_slide_show)
    }

    fn is_within(&self, is_it: fn(&NodeRef<'_>) -> bool) -> bool {
        is_it(&self.element) || self.element.ancestors().take(3).any(|ancestor| is_it(&ancestor))
    }

    /// Whether the pager around it shows the number 1 and no other.
    pub fn has_only_page_one_beside_it(&self) -> bool {
        let mut pagers = self.element.ancestors().take(3).filter(|node| is_pager(node) || node.has_name("nav"));
        pagers.any(|pager| {
            let text = dom::start_of_text(&pager, 4 * MAX_LABEL_NODES, MAX_LABEL_CHARS);
            text.split(|c: char| !c.is_ascii_digit()).filter(|digits| !digits.is_empty()).eq(["1"])
        })
    }
}

/// Whether an element is a link, a button, or an option to choose.
pub fn is_control(element: &NodeRef<'_>) -> bool {
    let has = |name, value: &str| element.attr(name).is_some_and(|found| found.eq_ignore_ascii_case(value));
    ["a", "button", "option"].iter().any(|name| element.has_name(name))
        || has("role", "button")
        || element.has_name("input") && (has("type", "submit") || has("type", "button"))
}

/// Whether its class, id or label contains one of these words.
fn is_named(element: &NodeRef<'_>, words: &[&str]) -> bool {
    let mut names = ["class", "id", "aria-label"].into_iter().map(|name| start_of_attribute(element, name));
    names.any(|name| words.iter().any(|word| name.contains(word)))
}

/// The start of an attribute, in lower case. It is limited because a parent's is read again for each control inside it.
fn start_of_attribute(element: &NodeRef<'_>, name: &str) -> String {
    const MAX_BYTES: usize = 1000;
    let value = element.attr(name).unwrap_or_default();
    value[..value.floor_char_boundary(MAX_BYTES)].to_ascii_lowercase()
}

pub fn is_pager(element: &NodeRef<'_>) -> bool {
    is_named(element, &PAGER_NAMES) && !is_slide_show(element)
}

pub fn is_slide_show(element: &NodeRef<'_>) -> bool {
    is_named(element, &SLIDE_SHOW_NAMES)
}

/// Whether an `href` names another page, and is not a script or a place on this one.
pub fn is_address(href: &str) -> bool {
    !href.is_empty() && !href.starts_with('#') && !href.to_ascii_lowercase().starts_with("javascript:")
}

/// Whether an `href` or a handler is one of the usual ways of doing nothing.
fn is_inert(code: &str) -> bool {
    let code: String = code.to_ascii_lowercase().chars().filter(char::is_ascii_alphanumeric).collect();
    let code = code.trim_start_matches("javascript");
    matches!(code, "" | "0" | "void" | "void0" | "returnfalse" | "eventpreventdefault" | "false" | "null" | "top")
}
