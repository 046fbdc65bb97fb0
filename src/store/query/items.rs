//! A monitor's items one by one, and the history of each.

use crate::diff::{Item, Version};
use crate::model::diff::Change;
use crate::model::time::Timestamp;
use crate::store::db::{DbError, PageRequest, Paged, Result, Row, Store, values};

/// How many of an item's latest events are read.
const MAX_EVENTS: usize = 1000;

pub struct ItemView {
    pub id: i64,
    pub version: Version,
    pub is_listed: bool,
    pub first_seen: Timestamp,
    pub last_seen: Timestamp,
}

const SELECT_VIEWS: &str = "SELECT id, item, first_seen, last_seen FROM items WHERE source = $1";

fn read_view(row: &mut Row) -> Result<ItemView, DbError> {
    let id = row.take()?;
    // An item of format 1 has other members beside these.
    let mut members: serde_json::Value = row.json()?;
    let is_listed = !matches!(members["presence"].as_str(), Some("removed" | "unwatched" | "gone"));
    let held: Option<(Version, u32)> = serde_json::from_value(members["held"].take())?;
    let item = Item { told: serde_json::from_value(members["told"].take())?, held, ..Item::default() };
    let version = item.latest().cloned().unwrap_or_default();
    Ok(ItemView { id, version, is_listed, first_seen: row.take()?, last_seen: row.take()? })
}

impl Store {
    /// One page of a monitor's items, in the order in which it met them.
    pub fn find_items(&mut self, source: &str, page: PageRequest) -> Result<Paged<ItemView>> {
        let sql = format!("{SELECT_VIEWS} AND id > $2 ORDER BY id LIMIT $3");
        let parameters = values![source, page.after.map_or(0, |after| after.0), page.limit + 1];
        Ok(Paged::of(self.read(|tx| tx.rows(&sql, &parameters, read_view))?, page.limit, |item| item.id))
    }

    pub fn item(&mut self, source: &str, id: i64) -> Result<Option<ItemView>> {
        self.read(|tx| Ok(tx.rows(&format!("{SELECT_VIEWS} AND id = $2"), &values![source, id], read_view)?.pop()))
    }

    /// An item's events, newest first. `keep` is given each, and returns what is to be kept of it.
    pub fn item_history<T>(&mut self, id: i64, keep: impl Fn(Timestamp, Change) -> T) -> Result<Vec<T>> {
        let sql = "SELECT at, event FROM changes WHERE item_id = $1 ORDER BY id DESC LIMIT $2";
        self.read(|tx| tx.rows(sql, &values![id, MAX_EVENTS], |row| Ok(keep(row.take()?, row.json()?))))
    }
}
