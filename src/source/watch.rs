//! The settings that make a source a monitor.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::selector::Selector;
use crate::model::diff::Event;
use crate::model::scope::Pattern;

/// The settings of `[watch]`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    /// The events that are announced.
    pub on: Vec<Event>,
    /// The listing is newest first, and is read only as far as it has news.
    pub window: bool,
    pub alert_after: u32,
    /// Each detail page is read again within this time.
    pub refresh_details: Duration,
    pub health_file: Option<PathBuf>,
    /// The heartbeat URL, with its variables unexpanded.
    pub heartbeat_url: Option<String>,
    /// For a monitor without rules, the parts of each page whose text is compared, and the parts left out of those.
    pub select: Vec<Selector>,
    pub ignore: Vec<Selector>,
    /// Text that is taken out of any value before it is compared.
    pub ignore_text: Vec<Pattern>,
    /// How long events are kept. `None` for the default.
    pub keep_history: Option<Duration>,
}

impl Default for Watch {
    fn default() -> Self {
        Self {
            on: vec![Event::New, Event::Changed],
            window: false,
            alert_after: 3,
            refresh_details: Duration::from_hours(24),
            health_file: None,
            heartbeat_url: None,
            select: Vec::new(),
            ignore: Vec::new(),
            ignore_text: Vec::new(),
            keep_history: None,
        }
    }
}
