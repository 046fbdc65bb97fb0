//! Downloading: from a request that the scheduler has released to a page, a redirect or a failure.
//!
//! The engine runs [`process_request`] or [`fetch_robots`] as one task for each request. [`download`] gets the
//! response from the network or an archive, records it, and renders it if the job uses a browser. It follows no
//! redirect: it checks the target and returns it, so that the scheduler applies delays and robots.txt to every hop.
//! `login` signs a request in first, if its job asks for that.
//! The [`ParseLimiter`] bounds the memory and processor time that all tasks use together.

mod body;
mod error_response;
mod fetch;
mod login;
mod login_traffic;
mod parse_limiter;
mod process;
mod redirect;
mod render;
mod robots;
mod save;
mod subrequests;

pub use fetch::{DownloadResult, download};
pub use login::use_session;
pub use parse_limiter::{Isolation, MarkRequest, ParseLimiter};
pub use process::process_request;
pub use robots::fetch_robots;
