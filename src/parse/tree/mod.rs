//! A page's tree, whose names and texts borrow from the page.
//!
//! A [`Builder`] reads the page once. It adds well-nested markup to the [`Tree`] itself, by the rules in `nesting`, and
//! gives all else to html5ever's tree builder, which adds to the same tree through `sink`. Property tests hold the
//! result to what html5ever makes of the page alone. A [`NodeRef`] is for walking the tree, and an
//! [`XPathNode`] for evaluating XPath on it.

mod builder;
mod nesting;
mod node;
mod serialize;
mod sink;
mod storage;
#[cfg(test)]
mod tests;
mod xpath;

pub use builder::{Builder, TooManyAttributes};
pub use node::NodeRef;
pub use serialize::{VOID, inner_html};
pub use storage::{NodeId, Tree};
pub use xpath::XPathNode;

/// The elements whose content is not part of a page's text.
pub const NOT_TEXT: [&str; 5] = ["script", "style", "template", "noscript", "svg"];
