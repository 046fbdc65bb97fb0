//! From bytes to meaning. Nothing here touches the network or the store.

pub mod charset;
pub mod compression;
pub mod list;
pub mod media;
pub mod page;
pub mod robots;
mod tokens;
