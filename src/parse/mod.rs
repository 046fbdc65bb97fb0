//! Turns bytes into meaning: compression, charsets, HTML, robots.txt, sitemaps, feeds, lists and numbers.
//!
//! Nothing here touches the network or the store. Any input may be hostile, so the readers work within limits
//! (`bounded`), and fail past them instead of returning a part. HTML is read in two ways: `page` takes the title and
//! links straight from the tokenizer, and `dom` builds a tree for rules to select from.

pub mod account;
pub mod address;
pub mod block_page;
pub mod bounded;
pub mod charset;
pub mod cldr;
pub mod compression;
mod deferred;
pub mod dom;
pub mod feed;
pub mod form;
pub mod json;
pub mod list;
pub mod main_content;
pub mod markdown;
pub mod media;
pub mod number;
pub mod page;
pub mod pdf;
pub mod readable;
pub mod requisites;
pub mod robots;
pub mod script;
pub mod sitemap;
mod tokens;
pub mod tree;
pub mod user_text;
pub mod visibility;
