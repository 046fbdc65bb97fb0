//! What a monitor carries from one cycle to the next, beside its items and its pages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::diff::{DegradedStreak, FieldHistory, KnownProblems};
use crate::model::JobId;
use crate::model::diff::Stamp;
use crate::model::url::Fingerprint;
use crate::store::db::{DbError, Result, Row, Tx, values};

/// A start URL that a verified cycle had read.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct OldFeed {
    pub pages_to_reread: u32,
    pub far_end: Option<u64>,
}

/// A monitor's state between cycles, stored as JSON in `monitors.memory`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MonitorState {
    /// The last verified cycle.
    pub baseline: Option<JobId>,
    /// Some cycle has read something.
    pub has_baseline: bool,
    pub trouble: DegradedStreak,
    /// See [`crate::source::Source::key_stamp`], as of the last cycle.
    #[serde(rename = "keying")]
    pub(super) key_stamp: Option<Stamp>,
    /// The page limit of the last cycle.
    pub(super) max_pages: Option<u64>,
    /// That limit has cut every cycle since it was set, so the user has chosen to see only part of the site.
    pub(super) is_cut_by_choice: bool,
    /// The monitors that its baseline has been copied from, oldest first. They are part of its items' keys.
    pub(super) former_names: Vec<String>,
    /// Only format 1 has these two.
    #[serde(skip_serializing)]
    pub(super) feeds: BTreeMap<Stamp, OldFeed>,
    #[serde(skip_serializing)]
    pub(super) unread: Vec<Fingerprint>,
}

impl MonitorState {
    /// Locks the monitor and reads its state as stored, which may be in format 1. Callers want `load_state`.
    pub(super) fn lock(tx: &mut Tx<'_>, name: &str) -> Result<Self, DbError> {
        let sql = "SELECT memory FROM monitors WHERE source = $1 /*! FOR UPDATE */";
        Ok(tx.rows(sql, &values![name], Row::json)?.pop().unwrap_or_default())
    }

    pub(super) fn save(&self, tx: &mut Tx<'_>, name: &str) -> Result<(), DbError> {
        let row = values![name, serde_json::to_string(self)?];
        tx.execute("UPDATE monitors SET memory = $2 WHERE source = $1", &row).map(drop)
    }

    /// The key of a record's item. It is unique in the whole store, so that one index finds an item and the planner
    /// cannot choose another.
    pub(super) fn item_key(&self, name: &str, record: Fingerprint) -> Fingerprint {
        self.former_names.iter().map(String::as_str).chain([name]).fold(record, key_under)
    }
}

pub fn key_under(key: Fingerprint, name: &str) -> Fingerprint {
    Fingerprint::of(&[&key.0, name.as_bytes()].concat())
}

/// It has an entry for each feed, so it is kept out of [`MonitorState`], which every commit reads.
pub fn load_field_history(tx: &mut Tx<'_>, name: &str) -> Result<Vec<FieldHistory>, DbError> {
    tx.one("SELECT field_history FROM monitors WHERE source = $1", &values![name])?.json()
}

pub fn save_field_history(tx: &mut Tx<'_>, name: &str, history: &[FieldHistory]) -> Result<(), DbError> {
    let row = values![name, serde_json::to_string(history)?];
    tx.execute("UPDATE monitors SET field_history = $2 WHERE source = $1", &row).map(drop)
}

pub fn load_problems(tx: &mut Tx<'_>, name: &str) -> Result<KnownProblems, DbError> {
    tx.one("SELECT problems FROM monitors WHERE source = $1", &values![name])?.json()
}

pub fn save_problems(tx: &mut Tx<'_>, name: &str, problems: &KnownProblems) -> Result<(), DbError> {
    let row = values![name, serde_json::to_string(problems)?];
    tx.execute("UPDATE monitors SET problems = $2 WHERE source = $1", &row).map(drop)
}
