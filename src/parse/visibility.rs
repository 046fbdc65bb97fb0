//! Which elements a page's markup hides, and which of those a reader can unfold. Style sheets are not consulted.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use regex::Regex;

use super::tree::{NOT_TEXT, NodeId, NodeRef};

/// The most text between a list and its "Show more", such as "Showing 20 of 100".
const MAX_GAP_CHARS: usize = 100;
/// How many of a control's nodes are searched for its label.
const MAX_LABEL_NODES: usize = 20;
/// The elements that a list does not continue across.
const LANDMARKS: [&str; 8] = ["h1", "h2", "h3", "header", "footer", "nav", "aside", "main"];
/// The attributes by which a control names the element that it shows.
const TARGET_ATTRIBUTES: [&str; 6] = ["aria-controls", "href", "data-target", "data-bs-target", "data-tab", "for"];

static SAYS_MORE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"\b(more|expand|(show|load|view|see) ?(more|all|rest|the rest|remaining)|mehr|weitere|alle anzeigen|voir (plus|tout)|afficher plus|plus de|más|ver tod[oa]s?|mais|altr[io]|di più|meer|mer|mere|fler|flere|lisää|więcej|více|viac|další|több|mai mult|ещё|еще|больше|показать все|ще|більше|fazla|lainnya|thêm|المزيد)\b|もっと|さらに|更多|더 ?보기",
    )
    .unwrap()
});
/// Words that show a control to unfold no list, as in "More filters" and "Learn more".
const OTHER_KINDS_OF_MORE: [&str; 7] = ["learn", "info", "information", "about", "filter", "filters", "options"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Shown,
    /// In a tab panel that is not the open one, or behind "Show more".
    Folded,
    Hidden,
}

/// The nearest elements that hide a node, which may be the node itself.
#[derive(Clone, Copy, Default)]
struct Hiders {
    any: Option<NodeId>,
    other_than_tabs: Option<NodeId>,
}

/// Answers questions about visibility in one tree, which must not change. Each ancestor is examined only once.
#[derive(Default)]
pub struct VisibilityCache {
    of_ancestors: HashMap<NodeId, Hiders>,
    /// The ids that the page's tabs name.
    tab_targets: Option<HashSet<String>>,
}

/// Whether an element's own attributes hide it.
pub fn hides_itself(node: &NodeRef<'_>) -> bool {
    let by_style = |style: &str| {
        let style = style.to_ascii_lowercase().replace(char::is_whitespace, "").replace("!important", "");
        let last = |property| style.rsplit(';').find_map(|rule| rule.strip_prefix(property));
        last("display:") == Some("none") || last("visibility:") == Some("hidden")
    };
    node.is_element()
        && (node.attr("hidden").is_some_and(|value| !value.eq_ignore_ascii_case("until-found"))
            || node.attr("style").is_some_and(by_style)
            || node.has_name("dialog") && !node.has_attr("open"))
        // Pages hide their whole body until a script has run, to keep it from flickering.
        && !node.has_name("body")
        && !node.has_name("html")
}

/// Whether an element is no part of a document that is read whole: a control, or hidden other than as a closed tab.
pub fn is_outside_the_text(element: &NodeRef<'_>) -> bool {
    let is_in_a_heading =
        || element.parent().and_then(|it| it.name()).is_some_and(|it| matches!(it, "h2" | "h3" | "h4" | "h5" | "dt"));
    match element.name() {
        None | Some("head" | "select" | "textarea" | "iframe" | "video" | "audio") => true,
        // The questions of an accordion are buttons.
        Some("button") if !is_in_a_heading() => true,
        Some(name) => NOT_TEXT.contains(&name) || hides_itself(element) && !has_role(element, "tabpanel"),
    }
}

/// Whether it or an ancestor hides it. To ask about many elements, use a [`VisibilityCache`].
pub fn is_hidden(element: &NodeRef<'_>) -> bool {
    hides_itself(element) || element.ancestors().any(|ancestor| hides_itself(&ancestor))
}

/// Whether part of an element is hidden, with a control such as "Read more" inside it or right after it.
pub fn has_folded_text(element: &NodeRef<'_>) -> bool {
    if !element.descendants().any(|inner| hides_itself(&inner)) {
        return false;
    }
    let after = element.next_element_sibling().into_iter();
    let after = after.flat_map(|next| std::iter::once(next).chain(next.first_element_child()));
    let mut controls = element.descendants().filter(NodeRef::is_element).chain(after);
    controls.any(|control| !hides_itself(&control) && is_show_more(&control, &HashSet::default()))
}

/// The words of an element's class and id, in lower case. Those of `tabPanel-2` are `tab` and `panel`.
pub fn name_words(element: &NodeRef<'_>) -> Vec<String> {
    let mut spaced = String::new();
    for name in ["class", "id"].iter().filter_map(|attribute| element.attr(attribute)) {
        for c in name.chars() {
            if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
                spaced.push(' ');
            }
            spaced.push(if c.is_alphabetic() { c } else { ' ' });
        }
        spaced.push(' ');
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

impl VisibilityCache {
    /// Whether anything inside `scope` hides `element`.
    pub fn is_hidden_within(&mut self, scope: &NodeRef<'_>, element: &NodeRef<'_>) -> bool {
        let hider = self.hiders(element).any;
        hider.is_some() && hider != self.hiders(scope).any
    }

    /// Whether nothing but tab panels hides it.
    pub fn is_only_in_a_closed_tab(&mut self, element: &NodeRef<'_>) -> bool {
        let hiders = self.hiders(element);
        hiders.any.is_some() && hiders.other_than_tabs.is_none()
    }

    /// The visibility of each of a selector's matches, to a reader who sees `scope`.
    pub fn classify(&mut self, scope: &NodeRef<'_>, matches: &[NodeRef<'_>]) -> Vec<Visibility> {
        let outer = self.hiders(scope);
        let mut hiding_ids = HashSet::default();
        let mut visibilities = Vec::with_capacity(matches.len());
        for element in matches {
            let hiders = self.hiders(element);
            visibilities.push(if hiders.any.is_none() || hiders.any == outer.any {
                Visibility::Shown
            } else if hiders.other_than_tabs == outer.other_than_tabs {
                Visibility::Folded
            } else {
                let id = hiders.other_than_tabs.and_then(|hider| scope.tree.node(hider).attr("id"));
                if let Some(id) = id {
                    hiding_ids.insert(id.to_string());
                }
                Visibility::Hidden
            });
        }
        let hidden = visibilities.iter().filter(|&&visibility| visibility == Visibility::Hidden).count();
        if hidden > 0 && hidden < matches.len() {
            for index in self.behind_show_more(scope, matches, &hiding_ids) {
                visibilities[index] = Visibility::Folded;
            }
        }
        visibilities
    }

    fn hiders(&mut self, node: &NodeRef<'_>) -> Hiders {
        let mut hiders = Hiders::default();
        let mut unknown = Vec::new();
        for ancestor in node.ancestors() {
            if let Some(known) = self.of_ancestors.get(&ancestor.id) {
                hiders = *known;
                break;
            }
            unknown.push(ancestor);
        }
        for ancestor in unknown.iter().rev() {
            hiders = self.add_hider(hiders, ancestor);
            self.of_ancestors.insert(ancestor.id, hiders);
        }
        self.add_hider(hiders, node)
    }

    fn add_hider(&mut self, outer: Hiders, node: &NodeRef<'_>) -> Hiders {
        if !hides_itself(node) {
            return outer;
        }
        let other_than_tabs = if self.is_tab_panel(node) { outer.other_than_tabs } else { Some(node.id) };
        Hiders { any: Some(node.id), other_than_tabs }
    }

    fn is_tab_panel(&mut self, element: &NodeRef<'_>) -> bool {
        if has_role(element, "tabpanel") || is_named_as_tab(element) {
            return true;
        }
        let Some(id) = element.attr("id") else { return false };
        self.tab_targets.get_or_insert_with(|| tab_targets(&element.tree.root())).contains(id)
    }

    /// The indexes of the hidden matches that continue a visible list, and have a "Show more" control beside them.
    fn behind_show_more(
        &mut self,
        scope: &NodeRef<'_>,
        matches: &[NodeRef<'_>],
        hiding_ids: &HashSet<String>,
    ) -> Vec<usize> {
        let indexes: HashMap<_, _> = matches.iter().enumerate().map(|(index, element)| (element.id, index)).collect();
        let mut runs = Runs::default();
        // Each node comes with whether it is hidden, and whether it is inside a match.
        let mut pending: Vec<_> = scope.children_reversed().map(|child| (child, false, false)).collect();
        while let Some((node, is_parent_hidden, is_in_match)) = pending.pop() {
            if is_dialog(&node) || NOT_TEXT.iter().any(|name| node.has_name(name)) {
                continue;
            }
            let is_hidden = is_parent_hidden || hides_itself(&node) && !self.is_tab_panel(&node);
            let index = indexes.get(&node.id);
            if let Some(&index) = index {
                runs.add_match(index, is_hidden);
            } else if !is_hidden && !is_in_match {
                if node.is_text() {
                    runs.add_gap(node.text().trim().chars().count());
                } else if LANDMARKS.iter().any(|name| node.has_name(name)) {
                    runs.end();
                } else if is_show_more(&node, hiding_ids) {
                    runs.has_control = true;
                }
            }
            pending.extend(node.children_reversed().map(|child| (child, is_hidden, is_in_match || index.is_some())));
        }
        runs.end();
        runs.unfolded
    }
}

/// Divides a page into runs: matches and controls with next to nothing between them.
#[derive(Default)]
struct Runs {
    has_shown_match: bool,
    has_control: bool,
    /// The hidden matches of this run that follow a visible one.
    hidden: Vec<usize>,
    /// The length of the text since the last match.
    gap: usize,
    /// The hidden matches of the earlier runs that had a control.
    unfolded: Vec<usize>,
}

impl Runs {
    fn add_match(&mut self, index: usize, is_hidden: bool) {
        self.gap = 0;
        if !is_hidden {
            self.has_shown_match = true;
        } else if self.has_shown_match {
            self.hidden.push(index);
        }
    }

    fn add_gap(&mut self, chars: usize) {
        self.gap += chars;
        if self.gap > MAX_GAP_CHARS {
            self.end();
        }
    }

    fn end(&mut self) {
        if self.has_control {
            self.unfolded.append(&mut self.hidden);
        }
        *self = Self { unfolded: std::mem::take(&mut self.unfolded), ..Self::default() };
    }
}

fn has_role(element: &NodeRef<'_>, role: &str) -> bool {
    element.attr("role").is_some_and(|found| found.eq_ignore_ascii_case(role))
}

fn is_dialog(node: &NodeRef<'_>) -> bool {
    node.has_name("dialog") || has_role(node, "dialog") || node.has_attr("aria-modal")
}

fn is_named_as_tab(element: &NodeRef<'_>) -> bool {
    name_words(element).iter().any(|word| matches!(&**word, "tab" | "tabs" | "tabpanel" | "tabpane" | "tabcontent"))
}

fn targets(control: &NodeRef<'_>) -> Vec<String> {
    let values: Vec<_> = TARGET_ATTRIBUTES.iter().filter_map(|name| control.attr(name)).collect();
    values.iter().flat_map(|ids| ids.split_whitespace()).map(|id| id.trim_start_matches('#').into()).collect()
}

fn tab_targets(root: &NodeRef<'_>) -> HashSet<String> {
    let is_tab = |element: &NodeRef<'_>| {
        let toggles = ["data-toggle", "data-bs-toggle"].into_iter().filter_map(|name| element.attr(name));
        has_role(element, "tab")
            || element.has_attr("data-tab")
            || toggles.into_iter().any(|toggle| matches!(toggle, "tab" | "pill"))
            || element.attr("href").is_some_and(|href| href.starts_with('#'))
                && element.ancestors().take(2).any(|bar| has_role(&bar, "tablist") || is_named_as_tab(&bar))
    };
    root.descendants().filter(is_tab).flat_map(|tab| targets(&tab)).collect()
}

/// Whether an element is a control that stays on the page, and says "more" or names one of `hiding_ids`.
fn is_show_more(element: &NodeRef<'_>, hiding_ids: &HashSet<String>) -> bool {
    let stays = |href: &str| href.is_empty() || href.starts_with('#') || href.starts_with("javascript:");
    let is_control = ["button", "summary", "label", "input"].iter().any(|name| element.has_name(name))
        || element.has_name("a") && element.attr("href").is_none_or(|href| stays(href.trim()))
        || has_role(element, "button")
        || element.has_attr("onclick");
    if !is_control && element.first_element_child().is_some() {
        return false;
    }
    let words = name_words(element);
    let is_named_more = words.iter().any(|word| word.ends_with("more")) && !element.has_attr("href");
    if !is_control && !is_named_more {
        return false;
    }
    if element.has_attr("aria-expanded") && targets(element).iter().any(|id| hiding_ids.contains(id)) {
        return true;
    }
    let texts = element.descendants().take(MAX_LABEL_NODES).filter_map(|text| text.own_text());
    let labels = texts.chain(["aria-label", "value"].iter().filter_map(|name| element.attr(name)));
    let label = labels.map(str::to_lowercase).chain(words).collect::<Vec<_>>().join(" ");
    SAYS_MORE.is_match(&label) && !label.split_whitespace().any(|word| OTHER_KINDS_OF_MORE.contains(&word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parse::dom;

    /// The first letter of the visibility of each `li`.
    fn classify(html: &str) -> String {
        let page = dom::parse(html).unwrap();
        let visibilities = VisibilityCache::default().classify(&page.root(), &page.named("li"));
        visibilities.iter().filter_map(|visibility| format!("{visibility:?}").chars().next()).collect()
    }

    #[test]
    fn a_list_is_folded_if_a_control_beside_it_says_that_there_is_more() {
        let list = "<ul><li>a<li style='display: none'>b<li hidden>c</ul>";
        let controls = [
            "<button>Show more</button>",
            "<p>Showing 1 of 3</p><div><a href='#'><b>Show all 3</b></a></div>",
            "<a href='javascript:void(0)'>Mehr anzeigen</a>",
            "<span role=button>もっと見る</span>",
            "<input type=button value='Показать ещё'>",
            "<button class=js-loadMore>+</button>",
            "<div class=show-more>▾</div>",
        ];
        for control in controls {
            assert_eq!(classify(&format!("{list}{control}")), "SFF", "{control}");
            assert_eq!(classify(&format!("{control}{list}")), "SFF", "{control}");
        }
        let others = [
            "",
            "<button>Add to cart</button>",
            "<button>More filters</button>",
            "<a class=more href='?page=2'>Show more</a>",
            "<button hidden>Show more</button>",
            "<footer><button>More</button></footer>",
            &format!("<p>{}</p><button>Show more</button>", "Words about us. ".repeat(10)),
        ];
        for other in others {
            assert_eq!(classify(&format!("{list}{other}")), "SHH", "{other}");
        }
    }

    #[test]
    fn only_what_continues_the_list_is_behind_its_control() {
        let cases = [
            ("<ul><li>a</ul><button>More</button><ul hidden><li>b</ul>", "SF"),
            ("<ul><li>a</ul><ul id=x hidden><li>b</ul><button aria-expanded=false aria-controls=x>Još</button>", "SF"),
            ("<ul hidden><li>old</ul><ul><li>a<li hidden>b</ul><button>More</button>", "HSF"),
            ("<ul><li>a</ul><button>More</button><dialog><li>b</dialog>", "SH"),
            ("<ul><li>a</ul><button>More</button><h2>Seen lately</h2><ul hidden><li>b</ul>", "SH"),
            ("<ul><li>a <button>Read more</button><li hidden>b</ul>", "SH"),
        ];
        for (html, expected) in cases {
            assert_eq!(classify(html), expected, "{html}");
        }
    }

    #[test]
    fn a_closed_tab_is_folded_and_what_is_hidden_inside_it_is_not() {
        let cases = [
            ("<div role=tabpanel><li>a</div><div role=tabpanel hidden><li>b<li hidden>c</div>", "SFH"),
            ("<div class='tab-pane fade' style=display:none><li>b</div>", "F"),
            (
                "<button role=tab aria-controls=p>2</button><div id=p hidden><li>b</div><div id=q hidden><li>c</div>",
                "FH",
            ),
            ("<p class=tabs><a href='#p'>2</a></p><div id=p hidden><li>b</div>", "F"),
            ("<div hidden><div role=tabpanel hidden><li>b</div></div>", "H"),
            ("<div class='table tablet' hidden><li>b</div>", "H"),
            ("<body hidden><li style='display:none;display:block'>a<li hidden=until-found>b", "SS"),
        ];
        for (html, expected) in cases {
            assert_eq!(classify(html), expected, "{html}");
        }
    }
}
