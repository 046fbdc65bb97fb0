//! Recognising the parts of a page that are not its content, by their markup.

use std::sync::LazyLock;

use regex::Regex;

use crate::parse::dom;
use crate::parse::tree::NodeRef;

/// Words of a class or an id, for a part that is never the content, however much text it has.
static DISCUSSION: LazyLock<Regex> =
    LazyLock::new(|| word_regex("comments?|commentlist|disqus|replies|respond|cookies?|consent|gdpr|footer"));
/// Words of a class or an id, for a part that usually is not the content. A wrapper around the content may have them.
static FURNITURE: LazyLock<Regex> = LazyLock::new(|| {
    word_regex(
        "nav|navbar|navigation|menu|breadcrumbs?|sidebar|masthead|toolbar|toc|pagination|pager|\
         related|relatedposts|recommend[a-z]*|popular|trending|recirc[a-z]*|teasers?|read.?more|prev|ticker|notifications?|outbrain|taboola|\
         share|shares|sharing|sharedaddy|social|newsletter|subscribe|subscription|signup|login|paywall|cta|\
         ads?|advert[a-z]*|sponsor[a-z]*|promo|promotion|banner|modal|popup|\
         byline|author|bio|meta|dateline|timestamp|date|tags|copyright|disclaimer|\
         credits?|[a-z]*gallery|slideshow|carousel|skip|noprint",
    )
});
static CAPTION: LazyLock<Regex> = LazyLock::new(|| word_regex("captions?|figcaption"));
/// Classes that say what an article is about, or what is beside it, and not what the element is.
const DESCRIPTIVE_PREFIXES: [&str; 7] = ["tag-", "category-", "has-", "with-", "no-", "post_tag-", "is-"];
const LANDMARK_ROLES: [&str; 8] =
    ["navigation", "banner", "contentinfo", "complementary", "search", "dialog", "alertdialog", "menu"];
const MAX_NAME_BYTES: usize = 500;

/// How sure the markup makes it that an element is not content.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Boilerplate {
    #[default]
    No,
    /// A link with some lines from the page that it leads to. It may be part of an article, and does not make one.
    Excerpt,
    Caption,
    Likely,
    Certain,
}

fn word_regex(words: &str) -> Regex {
    Regex::new(&format!("(?:^|[^a-z])(?:{words})(?:$|[^a-z])")).unwrap()
}

pub fn classify(element: NodeRef<'_>, name: &str) -> Boilerplate {
    match name {
        "html" | "body" | "main" => return Boilerplate::No,
        "nav" | "dialog" => return Boilerplate::Certain,
        "figcaption" => return Boilerplate::Caption,
        _ => {}
    }
    let names = names_of(element, name);
    let is_a_note = ["note", "tip", "warning", "caution", "danger", "important", "admonition", "callout"]
        .iter()
        .any(|word| names.contains(word));
    if DISCUSSION.is_match(&names) {
        Boilerplate::Certain
    } else if name == "aside" && !is_a_note
        || matches!(name, "footer" | "form")
        || element.attr("role").is_some_and(|role| LANDMARK_ROLES.contains(&role))
        || FURNITURE.is_match(&names)
    {
        Boilerplate::Likely
    } else if CAPTION.is_match(&names) {
        Boilerplate::Caption
    } else {
        Boilerplate::No
    }
}

/// An element's classes and id in lower case, with a gap where a capital starts a word.
fn names_of(element: NodeRef<'_>, name: &str) -> String {
    let classes = element.attr("class").unwrap_or("").split_ascii_whitespace();
    let classes = classes.filter(|class| !DESCRIPTIVE_PREFIXES.iter().any(|prefix| class.starts_with(prefix)));
    let id = element.attr("id").filter(|id| !is_named_after_its_heading(element, name, id));
    let mut names = String::new();
    for name in classes.chain(id) {
        for c in name.chars() {
            if c.is_ascii_uppercase() && names.ends_with(|last: char| last.is_ascii_lowercase()) {
                names.push(' ');
            }
            names.push(c.to_ascii_lowercase());
        }
        names.push(' ');
        if names.len() > MAX_NAME_BYTES {
            break;
        }
    }
    names
}

/// Whether an id is only an anchor for links, as that of a manual's section on "Cookies" or "Navigation" is.
fn is_named_after_its_heading(element: NodeRef<'_>, name: &str, id: &str) -> bool {
    let links_to_it = |it: NodeRef<'_>| it.attr("href").and_then(|href| href.strip_prefix('#')) == Some(id);
    let is_a_section = name == "section" && !element.has_attr("class") || element.has_class("section");
    !dom::is_block(name)
        || is_heading(name)
        || name == "dt"
        || is_a_section
            && (id != "comments"
                || element.parent().is_some_and(|parent| parent.has_name("section") && parent.has_attr("id")))
        || element
            .first_element_child()
            .is_some_and(|first| first.name().is_some_and(is_heading) && first.children().any(links_to_it))
}

pub fn is_heading(name: &str) -> bool {
    matches!(name, "h1" | "h2" | "h3" | "h4" | "h5" | "h6")
}
