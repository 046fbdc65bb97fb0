//! Matching a selector against an element of a page's tree.

use std::cell::RefCell;
use std::iter::successors;

use selectors::attr::{AttrSelectorOperation, CaseSensitivity, NamespaceConstraint};
use selectors::bloom::BloomFilter;
use selectors::context::{MatchingForInvalidation, SelectorCaches};
use selectors::matching::{
    ElementSelectorFlags, MatchingContext, MatchingMode, NeedsSelectorFlags, QuirksMode, matches_selector_list,
};
use selectors::parser::{Component, Selector};
use selectors::{Element, OpaqueElement};

use super::dialect::{Dialect, PseudoClass, PseudoElement, Selectors, SiblingCache, Word};
use crate::parse::tree::{NodeId, NodeRef};

/// What matching has worked out about one tree, such as each element's place among its siblings.
#[derive(Default)]
pub struct MatchCache {
    selectors: RefCell<SelectorCaches>,
    siblings: SiblingCache,
}

pub fn matches(selectors: &Selectors, node: &NodeRef<'_>, cache: &MatchCache) -> bool {
    if !node.is_element() || !selectors.slice().iter().any(|selector| may_match(selector, node)) {
        return false;
    }
    let mut caches = cache.selectors.borrow_mut();
    let mut context = MatchingContext::new(
        MatchingMode::Normal,
        None,
        &mut caches,
        QuirksMode::NoQuirks,
        NeedsSelectorFlags::No,
        MatchingForInvalidation::No,
    );
    context.extra_data = Some(&cache.siblings);
    matches_selector_list(selectors, node, &mut context)
}

/// A quick test of the name and the classes in a selector's last part, which rules out most elements.
fn may_match(selector: &Selector<Dialect>, element: &NodeRef<'_>) -> bool {
    selector.iter().all(|part| match part {
        Component::LocalName(wanted) => element.name().is_some_and(|name| name.eq_ignore_ascii_case(&wanted.name.0)),
        Component::Class(class) => element.has_class(&class.0),
        _ => true,
    })
}

/// Whether an earlier sibling matches. It looks back only as far as a sibling for which that is known.
fn is_after(element: &NodeRef<'_>, earlier: &Selectors, key: u64, context: &mut MatchingContext<'_, Dialect>) -> bool {
    let cache = context.extra_data;
    let known = |id| cache?.borrow().get(&(key, id)).copied();
    let mut passed = Vec::new();
    let mut current = *element;
    let result = loop {
        if let Some(result) = known(current.id) {
            break result;
        }
        passed.push(current.id);
        let Some(previous) = current.prev_element_sibling() else { break false };
        if context.nest(|context| matches_selector_list(earlier, &previous, context)) {
            break true;
        }
        current = previous;
    };
    if let Some(cache) = cache {
        cache.borrow_mut().extend(passed.into_iter().map(|id| ((key, id), result)));
    }
    result
}

fn is_checked(element: &NodeRef<'_>) -> bool {
    let can_be_checked = |kind: &str| kind.eq_ignore_ascii_case("checkbox") || kind.eq_ignore_ascii_case("radio");
    match element.name() {
        Some("input") => element.has_attr("checked") && element.attr("type").is_some_and(can_be_checked),
        Some("option") => element.has_attr("selected"),
        _ => false,
    }
}

/// Whether a form control is disabled, itself or by what is around it. `None` for other elements.
fn is_disabled(element: &NodeRef<'_>) -> Option<bool> {
    let is_inherited = match element.name()? {
        "option" | "optgroup" => {
            let group = element.ancestors().find(|node| node.has_name("optgroup") || node.has_name("select"));
            group.and_then(|group| is_disabled(&group)) == Some(true)
        }
        "button" | "fieldset" | "input" | "select" | "textarea" => {
            successors(Some(*element), NodeRef::parent).any(|node| is_disabled_by_parent(&node))
        }
        _ => return None,
    };
    Some(is_inherited || element.has_attr("disabled"))
}

/// A disabled `<fieldset>` disables all that is in it, except for its first `<legend>`.
fn is_disabled_by_parent(node: &NodeRef<'_>) -> bool {
    let Some(fieldset) = node.parent().filter(|it| it.has_name("fieldset") && it.has_attr("disabled")) else {
        return false;
    };
    !node.has_name("legend") || fieldset.children().find(|it| it.has_name("legend")).is_some_and(|it| it.id != node.id)
}

fn is_text_that_shows(node: &NodeRef<'_>) -> bool {
    node.own_text().is_some_and(|text| !text.trim().is_empty())
}

impl Element for NodeRef<'_> {
    type Impl = Dialect;

    fn opaque(&self) -> OpaqueElement {
        OpaqueElement::new(self.stored())
    }

    fn parent_element(&self) -> Option<Self> {
        self.parent().filter(Self::is_element)
    }

    fn prev_sibling_element(&self) -> Option<Self> {
        self.prev_element_sibling()
    }

    fn next_sibling_element(&self) -> Option<Self> {
        self.next_element_sibling()
    }

    fn first_element_child(&self) -> Option<Self> {
        NodeRef::first_element_child(self)
    }

    fn is_root(&self) -> bool {
        self.parent().is_some_and(|parent| parent.id == NodeId::ROOT)
    }

    /// White space does not count as content.
    fn is_empty(&self) -> bool {
        !self.children().any(|child| child.is_element() || is_text_that_shows(&child))
    }

    fn is_html_element_in_html_document(&self) -> bool {
        self.is_html()
    }

    fn has_local_name(&self, name: &Word) -> bool {
        self.has_name(&name.0)
    }

    fn is_same_type(&self, other: &Self) -> bool {
        self.name() == other.name() && self.is_html() == other.is_html()
    }

    fn has_id(&self, id: &Word, _: CaseSensitivity) -> bool {
        self.attr("id") == Some(&id.0)
    }

    fn has_class(&self, name: &Word, _: CaseSensitivity) -> bool {
        NodeRef::has_class(self, &name.0)
    }

    fn attr_matches(
        &self,
        namespace: &NamespaceConstraint<&Word>,
        name: &Word,
        test: &AttrSelectorOperation<&Word>,
    ) -> bool {
        let takes_any_prefix = matches!(namespace, NamespaceConstraint::Any);
        let mut named = self.attrs().iter().filter(|attribute| attribute.name == name.0);
        named.any(|attribute| (takes_any_prefix || attribute.prefix.is_none()) && test.eval_str(&attribute.value))
    }

    fn match_non_ts_pseudo_class(&self, class: &PseudoClass, context: &mut MatchingContext<'_, Dialect>) -> bool {
        match class {
            PseudoClass::Link => matches!(self.name(), Some("a" | "area" | "link")) && self.has_attr("href"),
            PseudoClass::Checked => is_checked(self),
            PseudoClass::Enabled => is_disabled(self) == Some(false),
            PseudoClass::Disabled => is_disabled(self) == Some(true),
            PseudoClass::Interactive => false,
            PseudoClass::OnlyText => {
                self.first_child().is_some_and(|child| child.next_sibling().is_none() && is_text_that_shows(&child))
            }
            PseudoClass::HasText(part) => self.descendants().filter_map(|it| it.own_text()).any(|it| it.contains(part)),
            PseudoClass::Contains(part) => self.text().contains(part),
            PseudoClass::After(earlier, key) => is_after(self, earlier, *key, context),
        }
    }

    // The rest is about what only a browser has: namespaces, pseudo-elements, shadow trees and styling.

    fn has_namespace(&self, _: &Word) -> bool {
        false
    }

    fn is_pseudo_element(&self) -> bool {
        false
    }

    fn match_pseudo_element(&self, _: &PseudoElement, _: &mut MatchingContext<'_, Dialect>) -> bool {
        false
    }

    fn parent_node_is_shadow_root(&self) -> bool {
        false
    }

    fn containing_shadow_host(&self) -> Option<Self> {
        None
    }

    fn is_html_slot_element(&self) -> bool {
        false
    }

    fn imported_part(&self, _: &Word) -> Option<Word> {
        None
    }

    fn is_part(&self, _: &Word) -> bool {
        false
    }

    fn has_custom_state(&self, _: &Word) -> bool {
        false
    }

    fn is_link(&self) -> bool {
        false
    }

    fn apply_selector_flags(&self, _: ElementSelectorFlags) {}

    fn add_element_unique_hashes(&self, _: &mut BloomFilter) -> bool {
        false
    }
}
