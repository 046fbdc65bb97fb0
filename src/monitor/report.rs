//! What a monitor says after each cycle: on stdout, in its health file and to its heartbeat URL.

use serde::Serialize;

use crate::export::{Destination, ExportError};
use crate::model::cycle::Cycle;
use crate::model::time::Timestamp;
use crate::source::Source;
use crate::store::Backlog;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Once,
    Loop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Success,
    Degraded,
    /// holdfast itself could not work.
    Error,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub service: String,
    pub mode: Mode,
    pub status: Status,
    pub updated_at: Timestamp,
    pub consecutive_degraded: u32,
    pub cycle: Option<ReportedCycle>,
    pub next_cycle_at: Option<Timestamp>,
    pub outbox: Backlog,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ReportedCycle {
    #[serde(flatten)]
    pub cycle: Cycle,
    /// The items in messages that were accepted during it.
    pub emailed: u64,
}

impl Report {
    pub fn of_error(service: &str, mode: Mode, error: &str) -> Self {
        Self {
            service: service.into(),
            mode,
            status: Status::Error,
            updated_at: std::time::SystemTime::now().into(),
            consecutive_degraded: 0,
            cycle: None,
            next_cycle_at: None,
            outbox: Backlog::default(),
            error: Some(error.into()),
        }
    }

    pub fn write_health_file(&self, source: &Source) -> Result<(), ExportError> {
        health_file(source).map_or(Ok(()), |file| file.write_all(format!("{}\n", serde_json::json!(self)).as_bytes()))
    }
}

pub fn health_file(source: &Source) -> Option<Destination> {
    Some(Destination::at(source.watch.as_ref()?.health_file.0.as_ref()?))
}
