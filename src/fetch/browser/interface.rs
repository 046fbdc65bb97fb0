//! What a caller gives the browser, what it gets back, and the network that it provides meanwhile.

use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use url::Url;

use crate::fetch::cookies::Cookie;

/// A page to render, and how to tell that it is ready.
pub struct RenderRequest<'a> {
    pub url: &'a Url,
    /// The page's response, which has already been downloaded.
    pub document: SubrequestResponse,
    /// CSS selectors to wait for. The page is ready once it matches any of them, or if there are none, once it is
    /// quiet.
    pub awaited: Vec<&'a str>,
    /// The listing to scroll until it has shown all its items, if any. Scrolling gets its own `time`.
    pub listing: Option<ScrollTarget<'a>>,
    pub time: Duration,
    pub max_bytes: u64,
}

/// A list of items that may grow as its page is scrolled.
#[derive(Clone, Copy)]
pub struct ScrollTarget<'a> {
    /// The CSS selector of its items.
    pub items: &'a str,
    /// Whether its rule goes on to a next page.
    pub has_next: bool,
}

/// The result of rendering a page.
pub enum Rendering {
    /// The page's markup. `doubt` names something that the page asked for and did not get.
    Page { html: String, doubt: Option<String> },
    /// A script or a refresh has taken the browser here.
    Moved(Url),
}

/// A request that a page makes.
pub struct Subrequest {
    pub kind: SubrequestKind,
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Option<Vec<u8>>,
}

/// What a page wants a subrequest for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubrequestKind {
    Script,
    /// What a script asks for.
    Data,
    Style,
    /// Images, media and fonts.
    Decoration,
}

impl SubrequestKind {
    /// Whether the page's content could depend on it.
    pub fn may_be_needed(self) -> bool {
        matches!(self, Self::Script | Self::Data)
    }
}

/// A response, with its body decoded.
#[derive(Clone)]
pub struct SubrequestResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: bytes::Bytes,
}

/// Answers the requests that a page makes while it is rendered.
pub trait Network: Sync {
    /// Performs a request. Returning `None` makes it fail in the page.
    fn fetch(&self, request: Subrequest) -> impl Future<Output = Option<SubrequestResponse>> + Send;

    /// Whether something that the page needs has failed, so that waiting for it is of little use.
    fn has_errors(&self) -> bool;

    /// Notes that scrolling has begun. From now on, requests to the page's site for data carry items, so none may fail.
    fn begin_scrolling(&self);

    /// Stores the cookies that the page has when it is done. Each comes with a URL of the host that it belongs to.
    fn keep_cookies(&self, cookies: Vec<(Url, Cookie)>);
}
