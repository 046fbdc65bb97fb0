//! The real binary, end to end, against servers on loopback.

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
mod sandbox;
mod sharing;
mod store_file;
mod transport;
mod traps;
