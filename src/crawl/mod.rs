//! Running jobs: the crawl engine and everything that it drives.
//!
//! ```text
//!             claims, leases                requests
//! committer ◀───────────────▶ scheduler ◀───────────▶ download, page
//!  (thread)      reports        (pure)     results       (tasks)
//! ```
//!
//! The [`Engine`] owns all three and moves data between them. The scheduler decides what may be fetched and when,
//! and collects the outcomes. The committer writes those to the store in batches, one at a time, and brings back
//! more work. Nothing counts as done until its batch is committed.
//!
//! Each module uses only those above it:
//!
//! | module | its job |
//! | --- | --- |
//! | `blocking`, `clock` | Running blocking work; the store's time |
//! | `scheduler` | What to fetch and when, with no I/O |
//! | `archiving` | Recording to a job's archive, and replaying from one |
//! | `context` | The state that a job's requests share |
//! | `page` | From a downloaded body to records and links |
//! | `download` | From a request to a body or a redirect |
//! | `seed` | Adding start URLs and lists to a job |
//! | `engine` | The event loop, the committer and heartbeats |
//! | `launch`, `run`, `inspect` | Opening a job, running it, and trying one page |

mod archiving;
mod blocking;
mod clock;
mod context;
mod download;
mod engine;
mod inspect;
mod launch;
mod page;
mod run;
mod scheduler;
mod seed;
#[cfg(test)]
mod simulation;

pub use archiving::{ArchiveAudit, audit_archives, close_unused_files};
pub use context::{WorkerEnvironment, check_setup};
pub use engine::{Engine, EngineError, Progress, WorkerConfig};
pub use inspect::{Inspection, Inspector};
pub use launch::JobLaunch;
pub use page::CheckReport;
pub use run::{Order, WaitPolicy, run_jobs, run_to_end};
pub use seed::{
    InputFiles, NamedList, SeedError, SeedSources, Seeder, column_name, definition_of, load_definition, open_list,
    open_list_text, seed_unattended,
};
