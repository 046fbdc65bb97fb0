//! From bytes to meaning. Nothing here touches the network or the store.

pub mod bounded;
pub mod charset;
pub mod compression;
pub mod dom;
pub mod feed;
pub mod json;
pub mod list;
pub mod media;
pub mod number;
pub mod page;
pub mod requisites;
pub mod robots;
pub mod sitemap;
mod tokens;
mod tree;
pub mod wall;
