//! Turning a monitor's changes and notices into messages, each fitted to its destination.
//!
//! A [`Digest`] collects a cycle's changes, and [`MessageContext::notices`] words a notice. Both make a `MessageBody`
//! for each destination. `draft` splits that into parts that fit, and a `Renderer` in `mail`, `chat` or `json` makes
//! each part a [`Draft`] for the outbox. Nothing here does I/O, so it can run in the transaction that ends a cycle.

mod body;
mod chat;
mod digest;
mod draft;
mod item;
mod json;
mod mail;
mod notice;
mod renderer;
#[cfg(test)]
mod testing;

pub use body::MessageContext;
pub use digest::Digest;
pub use draft::Draft;
pub use item::{DigestItem, masked};
