//! The tests that hold on either store.

mod bodies;
mod commands;
mod crash;
mod exports;
mod hosts;
mod links;
mod lists;
mod redirects;
mod retries;
mod robots;
mod sharing;
mod transport;
mod traps;
mod workers;

fn new_sandbox() -> crate::sandbox::Sandbox {
    super::SANDBOX()
}
