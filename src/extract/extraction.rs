//! The output of extraction: what one rule has found on one page.

use crate::model::clue::{Clue, Layout};
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request::Record;
use crate::model::request_data::NewRequest;
use crate::model::url::Fingerprint;

/// What a rule has found. It counts only if the checklist has no failure.
#[derive(Default)]
pub struct Extraction {
    pub records: Vec<Record>,
    pub new_requests: Vec<NewRequest>,
    /// The key of each distinct valid item. See [`super::keys::RecordKey::item`].
    pub item_keys: Vec<Fingerprint>,
    pub omissions: Vec<Omission>,
    pub clues: Vec<Clue>,
    pub layout: Option<Layout>,
    /// Its items are told apart by the fragments of their URLs.
    pub keeps_fragments: bool,
}

impl Extraction {
    /// Replaces each record that its detail page will give with the request that carries it there.
    pub fn hand_over_records(&mut self) {
        let is_carried = |record: &mut Record| record.detail.as_ref().is_some_and(|page| page.data.parent.is_some());
        self.new_requests.extend(self.records.extract_if(.., is_carried).filter_map(|record| record.detail));
    }

    pub(super) fn omitted_as(&self, loss: OmissionReason) -> u64 {
        self.omissions.iter().filter(|omission| omission.loss == loss).map(|omission| omission.count).sum()
    }
}
