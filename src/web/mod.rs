//! The dashboard and the JSON API. Pages are rendered on the server, and their forms post to the API.
//!
//! `server` accepts connections. Every request then passes through `middleware`, which checks access, runs the
//! handler in `pages` or `api`, formats any error and masks the keys in URLs. Handlers reach the store through the
//! connection pools of [`App`], and fail with a `Problem`.

mod access;
mod api;
mod app;
mod chart;
mod download;
mod local_address;
mod lookup;
mod mask;
mod message;
mod middleware;
mod pages;
mod params;
mod problem;
mod render;
mod searches;
mod server;

pub use self::access::{Access, TOKEN_VARIABLE};
pub use self::app::App;
pub use self::server::serve;
