//! The tests of what the store does, which run on both stores. The others run on SQLite alone.

mod api;
mod archives;
mod attention;
mod catalogues;
mod commands;
mod crash;
mod cycles;
mod dashboard;
mod dedupe;
mod delivery;
mod edits;
mod evidence;
mod file_fields;
mod format_1;
mod hosts;
mod links;
mod lists;
mod omissions;
mod prices;
mod queue;
mod recovery;
mod redirects;
mod reextraction;
mod registry;
mod repairs;
mod reports;
mod retries;
mod robots;
mod rules;
mod search;
mod sharing;
mod sign_in;
mod sitemaps;
mod traps;
mod upkeep;
mod verdicts;
mod webhooks;
mod workers;

fn new_sandbox() -> crate::sandbox::Sandbox {
    super::SANDBOX()
}
