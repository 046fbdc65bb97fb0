//! What one cycle of a monitor came to, and when to say that the monitor itself is broken.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::JobId;
use super::time::Timestamp;
use super::verdict::Finding;

const REMIND_EVERY: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cycle {
    pub job: JobId,
    /// It is the first that was verified.
    pub baseline: bool,
    pub degraded: bool,
    pub reasons: Vec<Finding>,
    pub discovered: u64,
    pub new: u64,
    pub changed: u64,
    pub removed: u64,
    /// Items that are waiting for their detail page.
    pub held: u64,
    /// Items that have joined the baseline unannounced, since they seem to have been there before.
    pub adopted: u64,
    pub detail_success: u64,
    pub detail_failure: u64,
    pub feeds: BTreeMap<String, FeedStatus>,
    /// What a person should know, though it did not degrade the cycle.
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FeedStatus {
    #[default]
    Ok,
    /// Some of its pages are dead, within what the source tolerates.
    Partial,
    Failed,
}

/// What a source says about itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Degraded {
        cycles: u32,
        since: Timestamp,
        reasons: Vec<Finding>,
        is_reminder: bool,
    },
    Recovered {
        cycles: u32,
        since: Timestamp,
    },
    Stalled {
        job: JobId,
        why: String,
    },
    Restarted {
        job: JobId,
        why: String,
    },
    /// A window has met no known item in this feed.
    Gap {
        feed: String,
    },
}

/// A run of degraded cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trouble {
    pub cycles: u32,
    since: Timestamp,
    told_at: Option<Timestamp>,
}

impl Trouble {
    /// Takes in a cycle's verdict.
    pub fn note(&mut self, reasons: &[Finding], alert_after: u32, now: Timestamp) -> Option<Notice> {
        if reasons.is_empty() {
            let Self { cycles, since, told_at } = std::mem::take(self);
            return told_at.map(|_| Notice::Recovered { cycles, since });
        } else if self.cycles == 0 {
            self.since = now;
        }
        self.cycles = self.cycles.saturating_add(1);
        let is_due = self.told_at.map_or(self.cycles >= alert_after, |told_at| now.since(told_at) >= REMIND_EVERY);
        is_due.then(|| {
            let is_reminder = self.told_at.replace(now).is_some();
            Notice::Degraded { cycles: self.cycles, since: self.since, reasons: reasons.into(), is_reminder }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::verdict::Code;

    #[test]
    fn trouble_is_told_once_then_daily_then_when_it_ends() {
        let (mut trouble, reasons) = (Trouble::default(), [Finding { code: Code::Deadline, message: String::new() }]);
        let hour = |hour| Timestamp::EPOCH + Duration::from_hours(hour);
        let told: Vec<_> = (0..60).filter(|&at| trouble.note(&reasons, 3, hour(at)).is_some()).collect();
        assert_eq!(told, [2, 26, 50]);
        assert_eq!(trouble.note(&[], 3, hour(60)), Some(Notice::Recovered { cycles: 60, since: hour(0) }));
        assert_eq!((trouble.note(&reasons, 3, hour(61)), trouble.note(&[], 3, hour(62))), (None, None));
    }
}
