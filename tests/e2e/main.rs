//! The real binary, end to end, against servers on loopback.

#![expect(clippy::disallowed_methods, reason = "a test needs no crash points of its own")]

mod access;
mod actions;
mod apis;
mod architecture;
mod archives;
mod blind_spots;
mod board;
mod bodies;
mod browser;
mod catalogue;
mod channels;
mod check;
mod commands;
mod crash;
mod crash_points;
mod dashboard;
mod data_tools;
mod delivery;
mod deploy;
mod disk;
mod django;
mod editable;
mod edits;
mod endurance;
mod examples;
mod exports;
mod extraction;
mod feeds;
mod files;
mod folders;
mod handlers;
mod healing;
mod hosts;
mod json_schema;
mod leaks;
mod library;
mod links;
mod listing_ends;
mod lists;
mod logins;
mod members;
mod monitor_model;
mod news;
mod numbers;
mod own_server;
mod page_text;
mod paging;
mod postgres_schema;
mod proposals;
mod real_servers;
mod recipes;
mod redirects;
mod replay_tools;
mod reports;
mod retries;
mod robots;
mod rules;
mod sandbox;
mod saved_files;
mod server;
mod sign_in;
mod sitemaps;
mod soak;
mod source_file;
mod sqlite_file;
mod transport;
mod traps;
mod verdicts;
mod walls;
mod warc;
mod webhooks;

#[path = "."]
mod sqlite {
    mod suite;
    const SANDBOX: fn() -> crate::sandbox::Sandbox = crate::sandbox::Sandbox::on_sqlite;
}

#[path = "."]
#[expect(clippy::duplicate_mod, reason = "one suite runs on both stores")]
mod postgres {
    mod suite;
    const SANDBOX: fn() -> crate::sandbox::Sandbox = crate::sandbox::Sandbox::on_postgres;
}
