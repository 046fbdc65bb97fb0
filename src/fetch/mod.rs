//! One HTTP exchange at a time. Redirects, retries and politeness are the caller's business.

mod budget;
mod channel;
mod cookie_file;
mod cookies;
mod error;
mod resolve;
mod response;
pub mod tls;

pub use budget::{Budget, Meter, Share};
pub use channel::{Channel, Fetcher, Route, SetupError};
pub use cookie_file::CookieFile;
pub use cookies::{Jar, StoredCookie, site_of};
pub use error::FetchError;
pub use resolve::zone_of;
pub use response::{Body, Response};
