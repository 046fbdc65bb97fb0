//! What a caller gives the browser, what it gets back, and the network that it provides meanwhile.

use std::time::Duration;

use http::{HeaderMap, Method, StatusCode};
use url::Url;

use crate::fetch::cookies::{Cookie, LocalStorage};
use crate::model::url::Fingerprint;
use crate::parse::bounded::Limits;
use crate::source::{Action, Selector};

/// A page to render, what to do on it, and how to tell that it is ready.
pub struct RenderRequest<'a> {
    pub url: &'a Url,
    /// The page's response, which has already been downloaded. There is none if [`super::Browser::has_tab_for`] it.
    pub document: Option<SubrequestResponse>,
    pub actions: &'a [Action],
    /// Whether its actions may be done a second time, if the browser dies. Those of a login may not.
    pub is_repeatable: bool,
    /// The page is ready once it matches any of these after its actions, or if there are none, once it is quiet.
    pub awaited: Vec<&'a Selector>,
    /// Its items. Those that leave the page as it is scrolled or clicked are put back into its markup.
    pub items: Option<&'a Selector>,
    /// Set if it is to be scrolled until it has shown all its items.
    pub auto_scroll: Option<AutoScroll>,
    pub paging: Option<ClickPaging<'a>>,
    /// The time allowed for loading it, and for each step after that.
    pub time: Duration,
    /// The least time between two clicks on the same control.
    pub delay: Duration,
    pub max_bytes: u64,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub struct AutoScroll {
    /// Whether its rule goes on to a next page.
    pub has_next: bool,
}

/// A page of a listing whose pages are reached by clicks.
#[derive(Clone, Copy)]
pub struct ClickPaging<'a> {
    pub next: &'a Selector,
    pub page: ClickedPage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ClickedPage {
    /// The identity of the listing's first request.
    pub listing: Fingerprint,
    pub clicks: u32,
}

/// The result of rendering a page.
pub enum Rendering {
    Page(Snapshot),
    /// A script or a refresh has taken the browser here.
    Moved(Url),
}

/// A rendered page.
pub struct Snapshot {
    pub html: String,
    /// Names something that the page asked for and did not get.
    pub doubt: Option<String>,
    /// Names the step that was still getting more when it reached its limit.
    pub cut: Option<String>,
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
    /// The page that a step has led to.
    Navigation,
    Frame,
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
        matches!(self, Self::Script | Self::Data) || self.is_document()
    }

    pub fn is_document(self) -> bool {
        matches!(self, Self::Navigation | Self::Frame)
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

    /// Notes that the browser is about to ask for more items. From now on, requests to the page's site for data carry
    /// items, so none may fail.
    fn begin_collecting(&self);

    /// The local storage that the page starts with.
    fn storage(&self) -> LocalStorage;

    /// Stores the local storage that the page has left for the origin of `url`.
    fn keep_storage(&self, url: &Url, storage: LocalStorage);

    /// Notes the cookies that a tab has from its earlier pages, so that they are not taken for new ones.
    fn note_old_cookies(&self, cookies: Vec<(Url, Cookie)>);

    /// Stores the cookies that the page has when it is done. Each comes with a URL of the host that it belongs to.
    fn keep_cookies(&self, cookies: Vec<(Url, Cookie)>);
}
