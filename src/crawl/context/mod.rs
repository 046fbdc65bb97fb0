//! The state that all of one job's requests share on one worker.
//!
//! The engine builds a [`JobContext`] when it starts a job, and gives each request task a reference to it. It holds
//! the job's settings, fetcher, handlers, archive and caches. Nothing in it is durable: the engine drops it when the
//! job stops or the worker rejoins, and builds a new one from the store.

mod job_context;
mod render_cache;
mod seen_links;
mod sessions;
mod sign_in_pages;
mod start_urls;

pub use job_context::{JobContext, Renderer, WorkerEnvironment, check_setup};
pub use seen_links::SeenLinks;
pub use sessions::{Credentials, Session, Sessions, SignInError};
pub use start_urls::StartUrls;
