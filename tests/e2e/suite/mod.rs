//! The tests that hold on either store.

mod bodies;
mod commands;
mod crash;
mod exports;
mod handlers;
mod hosts;
mod links;
mod lists;
mod paging;
mod redirects;
mod retries;
mod robots;
mod rules;
mod sharing;
mod sitemaps;
mod transport;
mod traps;
mod verdicts;
mod walls;
mod workers;

fn new_sandbox() -> crate::sandbox::Sandbox {
    super::SANDBOX()
}
