//! Keeping a store's jobs running without anyone in the foreground.

mod worker;

pub use worker::{Ending, News, Worker};
