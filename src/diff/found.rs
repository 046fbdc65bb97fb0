//! The items that a cycle has found on its pages.

use serde::{Deserialize, Serialize};

use super::item::Item;
use super::version::Version;
use crate::model::RequestId;
use crate::model::request_data::{CarryOrder, Object};
use crate::model::time::Timestamp;
use crate::model::url::Fingerprint;
use crate::source::WatchedByRule;

/// An item on one page of a cycle.
#[derive(Debug, Serialize, Deserialize)]
pub struct ItemOccurrence {
    pub request: RequestId,
    pub page: String,
    pub rule: Option<String>,
    pub listed: Object,
    /// The key of its detail page.
    pub detail: Option<Fingerprint>,
    /// The key of its record. `None` if format 1 has read it.
    #[serde(default)]
    pub record: Option<Fingerprint>,
    /// See [`crate::model::request::Record::row`].
    #[serde(default)]
    pub row: Option<(u64, u32)>,
    /// It is hidden on its page.
    #[serde(default)]
    pub is_hidden: bool,
    #[serde(default)]
    pub carried: CarryOrder,
}

/// An item that a cycle has met.
#[derive(Debug)]
pub struct FoundItem {
    pub key: Fingerprint,
    /// What the baseline has under that key.
    pub item: Option<Item>,
    /// Where it was found. There is at least one, and the first gives its values.
    pub occurrences: Vec<ItemOccurrence>,
    /// Its detail page's fields and when that was fetched, if this cycle has read it.
    pub detail: Option<(Object, Timestamp)>,
}

impl FoundItem {
    /// The occurrence that gives the item's values.
    pub fn best(&self) -> &ItemOccurrence {
        &self.occurrences[0]
    }

    /// The item's values in this cycle. If its detail page was not read, it keeps the baseline's detail.
    pub(super) fn to_version(&self, watched: &WatchedByRule<'_>) -> Version {
        let ItemOccurrence { page, rule, listed, detail, row, .. } = self.best();
        let (fields, detail_at) = self.detail.clone().unzip();
        let mut version = Version {
            page: page.clone(),
            rule: rule.clone(),
            listed: listed.clone(),
            terms: watched.get(rule.as_deref(), detail.is_some()).clone(),
            row: *row,
            lacks_detail: detail.is_some() && fields.is_none(),
            detail: fields,
            detail_at,
            upgraded_at: None,
        };
        if version.lacks_detail
            && let Some(old) = self.item.as_ref().and_then(|item| item.told.as_ref())
        {
            version.inherit_detail(old);
        }
        version
    }
}
