//! One HTTP exchange at a time. Redirects, retries and politeness are the caller's business.

mod ask;
pub mod browser;
mod budget;
mod channel;
mod cookie_file;
mod cookies;
mod error;
mod resolve;
mod response;
mod spooling;
pub mod tls;

pub use ask::{Ask, Content};
pub use budget::{Budget, Meter, Share, Unmetered};
pub use channel::{Channel, Fetcher, Route, SetupError};
pub use cookie_file::CookieFile;
pub use cookies::{Jar, StoredCookie, site_of};
pub use error::FetchError;
pub use resolve::zone_of;
pub use response::{Body, Head, Response};
pub use spooling::Limits;
