//! Turning a monitor's changes and notices into messages, each fitted to its destination.
//!
//! A [`Digest`] collects a cycle's changes, and [`MessageContext::notices`] words a notice. Both make a `MessageBody`
//! for each destination. `draft` splits that into parts that fit, and the destination's `Renderer` makes
//! each part a [`Draft`] for the outbox. Nothing here does I/O, so it can run in the transaction that ends a cycle.

mod atom;
mod body;
mod chat;
mod custom_body;
mod digest;
mod draft;
mod held;
mod item;
mod json;
mod long_item;
mod mail;
mod notice;
mod renderer;
#[cfg(test)]
mod testing;

pub use atom::atom_feed;
pub use body::MessageContext;
pub use digest::Digest;
pub use draft::Draft;
pub use held::{HeldNews, gather};
pub use item::{DigestItem, FieldChange, masked, noise_tip};
