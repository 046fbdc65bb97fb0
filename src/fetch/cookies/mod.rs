//! Cookies, by RFC 6265.
//!
//! A [`Cookie`] comes from a response, a page's script or the user's [`CookieFile`], and is kept in the [`Jar`] of its
//! site. The jar builds each request's `Cookie` header, and gives up its changes to be saved in the store. Names and
//! values are bytes, and go back to a server exactly as they came.

mod cookie;
mod date;
mod file;
mod jar;
mod syntax;

pub use cookie::Cookie;
pub use file::CookieFile;
pub use jar::{Jar, LocalStorage, StoredCookie};
pub use syntax::{cookie_pairs, site_of};
