//! Running monitors: opening each cycle when it is due, and reporting it once its messages have been tried.
//!
//! A [`Watcher`] waits until a cycle is due, opens and seeds it, and hands it to the engine. When the cycle has ended,
//! it lets the sender try the messages, writes a [`Report`] and pings the heartbeat URL. The engine runs the cycles and
//! the store concludes them, so nothing here can lose or repeat an alert. A [`Folder`] gives it monitors while it runs.

mod broken_file;
mod folder;
mod report;
mod source_file;
mod watcher;

pub use broken_file::announce as announce_broken_file;
pub use folder::{Folder, same_name};
pub use report::{Mode, Report, ReportedCycle, event_lines, health_file};
pub use source_file::{SourceFile, file_key};
pub use watcher::{CycleExit, Listener, Monitor, Options, Watcher};
