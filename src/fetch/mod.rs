//! Performs single HTTP exchanges, and renders pages in a browser.
//!
//! A [`Fetcher`] holds one job's settings, and makes an [`OriginClient`] for each origin. That sends an
//! [`HttpRequest`], with cookies and through the address guard, and returns a [`Response`] as soon as the head has
//! arrived. The caller then reads, spools or discards the body, within the same deadline. Redirects, retries and
//! politeness are left to the caller.

pub mod browser;
mod budget;
mod cookies;
mod deadline;
mod ending;
mod error;
mod http_request;
mod origin_client;
mod rate_limit;
mod resolve;
mod response;
mod spooling;
pub mod tls;

pub use budget::{Budget, BudgetShare, Meter, Unmetered};
pub use cookies::{Cookie, CookieFile, Jar, LocalStorage, StoredCookie, cookie_pairs, site_of};
pub use ending::{Ending, RefetchCheck, cut_short};
pub use error::FetchError;
pub use http_request::{Accept, HttpRequest, RequestBody};
pub use origin_client::{Fetcher, OriginAccess, OriginClient, SetupError};
pub use resolve::zone_of;
pub use response::{Body, Head, Response};
pub use spooling::{LongDownload, SpoolLimits};
