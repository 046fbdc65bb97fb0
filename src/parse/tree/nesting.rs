//! Which markup is well nested, so that its tree is just as it is written.
//!
//! The HTML standard repairs bad nesting in many ways: a `<div>` closes an open `<p>`, and an unclosed `<b>` is opened
//! again. Most of a page needs none of that, and is added to the tree several times faster without asking html5ever.
//! These rules allow only what is certain. Any other tag ends the [`Nesting`], whose open elements pass to html5ever.

use std::cell::Cell;

use html5ever::tree_builder::{Tracer, TreeBuilder};
use html5ever::{local_name, ns};

use super::sink::{Handle, Sink};
use super::storage::{NodeId, Tree};

/// The most elements that are open at once. Passing more to html5ever could take long, unseen by the time limit.
const MAX_DEPTH: usize = 64;

/// How an element nests. Those that have rules of their own, such as tables and forms, have no role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Void,
    Inline,
    /// An inline element that the standard opens again if it is left unclosed.
    Formatting,
    Block,
    Paragraph,
    Heading,
    List,
    ListItem,
    DescriptionList,
    Description,
}

impl Role {
    pub fn of(name: &str) -> Option<Self> {
        Some(match name {
            "area" | "br" | "img" | "input" | "link" | "meta" | "source" | "track" | "wbr" => Self::Void,
            "abbr" | "bdi" | "cite" | "data" | "del" | "ins" | "kbd" | "label" | "mark" | "picture" | "q" | "samp"
            | "span" | "sub" | "sup" | "time" | "var" => Self::Inline,
            "a" | "b" | "big" | "code" | "em" | "font" | "i" | "s" | "small" | "strike" | "strong" | "tt" | "u" => {
                Self::Formatting
            }
            "address" | "article" | "aside" | "blockquote" | "center" | "details" | "div" | "figcaption" | "figure"
            | "footer" | "header" | "main" | "nav" | "section" | "summary" => Self::Block,
            "p" => Self::Paragraph,
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => Self::Heading,
            "ol" | "ul" => Self::List,
            "li" => Self::ListItem,
            "dl" => Self::DescriptionList,
            "dd" | "dt" => Self::Description,
            custom if custom.contains('-') => Self::Inline,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy)]
struct OpenElement {
    id: NodeId,
    role: Role,
    /// Whether it is a `<p>`, or is inside one.
    is_in_paragraph: bool,
}

/// The elements that have been opened inside html5ever's current element, without its knowledge.
pub struct Nesting {
    base: OpenElement,
    open: Vec<OpenElement>,
}

impl Nesting {
    /// Starts in html5ever's current element, if that is plain. Also returns the cost of finding out, in elements.
    pub fn start(builder: &TreeBuilder<Handle, Sink<'_>>) -> (Option<Self>, usize) {
        let state = ParserState::default();
        builder.trace_handles(&state);
        let base = state.current.get().filter(|_| !state.has_obstacle.get()).and_then(|id| {
            let tree = builder.sink.tree.borrow();
            let role = match tree.node(id).name()? {
                "body" | "form" | "td" | "th" => Role::Block,
                name => Role::of(name)?,
            };
            Some(OpenElement { id, role, is_in_paragraph: state.has_paragraph.get() })
        });
        (base.map(|base| Self { base, open: Vec::new() }), state.count.get())
    }

    fn innermost(&self) -> OpenElement {
        *self.open.last().unwrap_or(&self.base)
    }

    /// The element that content goes into.
    pub fn current(&self) -> NodeId {
        self.innermost().id
    }

    /// Whether a start tag would do nothing but add its element to the current one.
    pub fn admits(&self, name: &str, role: Role, tree: &Tree<'_>) -> bool {
        let parent = self.innermost();
        let is_same = |open: &OpenElement| open.role == role && tree.node(open.id).has_name(name);
        match role {
            Role::Void => true,
            _ if self.open.len() == MAX_DEPTH => false,
            Role::Inline => true,
            Role::Formatting => !self.open.iter().any(is_same),
            _ if parent.is_in_paragraph => false,
            Role::Heading => parent.role != Role::Heading,
            Role::ListItem => parent.role == Role::List,
            Role::Description => parent.role == Role::DescriptionList,
            Role::Block | Role::Paragraph | Role::List | Role::DescriptionList => true,
        }
    }

    pub fn open(&mut self, id: NodeId, role: Role) {
        if role != Role::Void {
            let is_in_paragraph = role == Role::Paragraph || self.innermost().is_in_paragraph;
            self.open.push(OpenElement { id, role, is_in_paragraph });
        }
    }

    /// Closes the innermost open element if it has this name, and returns whether it had.
    pub fn close(&mut self, name: &str, tree: &Tree<'_>) -> bool {
        self.open.pop_if(|open| tree.node(open.id).has_name(name)).is_some()
    }

    /// The elements that are still open, from the outermost in.
    pub fn into_open_elements(self) -> impl Iterator<Item = NodeId> {
        self.open.into_iter().map(|open| open.id)
    }
}

/// What html5ever's handles show of its state. It lists its open elements, then the formatting elements that it would
/// open again, and then the page's `<head>`.
#[derive(Default)]
struct ParserState {
    count: Cell<usize>,
    /// The element that was listed last, if it is HTML.
    last: Cell<Option<NodeId>>,
    /// The innermost open element, if there is no obstacle.
    current: Cell<Option<NodeId>>,
    has_paragraph: Cell<bool>,
    /// Whether there is a formatting element or a `<select>`, which change what other tags do.
    has_obstacle: Cell<bool>,
}

impl Tracer for ParserState {
    type Handle = Handle;

    fn trace_handle(&self, Handle { id, name, .. }: &Handle) {
        self.count.set(self.count.get() + 1);
        let is_html = name.ns == ns!(html);
        let previous = self.last.replace(is_html.then_some(*id));
        match name.local {
            _ if !is_html => {}
            local_name!("head") => self.current.set(previous),
            local_name!("p") => self.has_paragraph.set(true),
            local_name!("select") | local_name!("nobr") => self.has_obstacle.set(true),
            _ if Role::of(&name.local) == Some(Role::Formatting) => self.has_obstacle.set(true),
            _ => {}
        }
    }
}
