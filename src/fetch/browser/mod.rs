//! Renders pages in Chromium.
//!
//! The browser has no network of its own. [`Browser::render`] is given a page that has already been downloaded, and
//! each request that the page makes is passed to the caller's [`Network`]. So the address guard, the certificates, the
//! cookies and the archive apply as they do to any other request.

#[cfg_attr(feature = "browser", path = "chromium/mod.rs")]
#[cfg_attr(not(feature = "browser"), path = "absent.rs")]
mod driver;
mod interface;

pub use driver::Browser;
pub use interface::{
    AutoScroll, ClickPaging, ClickedPage, Network, RenderRequest, Rendering, Snapshot, Subrequest, SubrequestKind,
    SubrequestResponse,
};
