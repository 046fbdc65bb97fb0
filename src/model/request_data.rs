//! What a request carries besides its URL: data that is part of its fingerprint, and metadata that is not.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::request_kind::RequestKind;
use super::url::{CanonicalUrl, Fingerprint};

/// A JSON object, such as a record's fields.
pub type Object = Map<String, Value>;

/// The body of a POST.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Json(Value),
    /// An object, whose values are scalars or lists of them.
    Form(Value),
}

/// A request's POST body and user data, if any. Both are part of its fingerprint.
///
/// Most requests have none, so the fields are behind an `Option` and the empty case allocates nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestData(Option<Arc<RequestDataFields>>);

/// The contents of a [`RequestData`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestDataFields {
    /// The body, if the request is a POST.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
    /// The user's own columns, which go into every record that the request leads to.
    #[serde(rename = "data", skip_serializing_if = "Map::is_empty")]
    pub columns: Object,
    /// Set if the request is for a detail page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
    /// Whether an archived page needs this URL in order to replay. A URL that is also a page is two requests.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_requisite: bool,
    /// How often the same request has been made before, to a server that keeps a listing's position itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u32>,
    /// Fields from the links and the listings that have led here, sorted by name. They go into every record below.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub carried: Object,
    /// Set if the request is for a detail page that gives records in the place of a listing's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<ParentRecord>,
    /// How often the browser clicks `next` to get from the URL to this page.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clicks: Option<u32>,
    /// Set if the request is made only to save a file: the URL that the page gave, which a redirect does not change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<CanonicalUrl>,
}

/// The identity of a listing's record, whose fields a request carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParentRecord {
    pub key: Fingerprint,
    /// See [`super::request::Record::content`].
    pub content: Option<Fingerprint>,
}

/// Marks a request for a detail page, whose fields complete the records of a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detail {
    pub rule: String,
    /// The key by which those records refer to the page. A redirect does not change it.
    pub key: Fingerprint,
}

impl RequestData {
    pub fn is_plain(&self) -> bool {
        self.0.is_none()
    }

    /// The fingerprint of the request for `url` with this data.
    pub fn identify(&self, url: &CanonicalUrl) -> Fingerprint {
        match &self.0 {
            None => url.fingerprint(),
            Some(fields) => Fingerprint::of(format!("{url} {}", fields.identity_json()).as_bytes()),
        }
    }

    pub fn with_payload(&self, payload: Option<Payload>) -> Self {
        RequestDataFields { payload, repeat: None, ..(**self).clone() }.into()
    }

    /// The data for a link from this page, which carries `more` too.
    pub fn for_link(&self, more: Object) -> Self {
        let mut carried = self.carried.clone();
        carried.extend(more);
        carried.sort_keys();
        RequestDataFields { carried, parent: None, clicks: None, ..(*self.with_payload(None)).clone() }.into()
    }

    /// The same data with `repeat` counted up, so that the request is not dropped as a duplicate.
    pub fn repeated(&self) -> Self {
        RequestDataFields { repeat: Some(self.repeat.unwrap_or(0).saturating_add(1)), ..(**self).clone() }.into()
    }
}

impl RequestDataFields {
    /// Whether the page is wanted for the details of a listing's record.
    pub fn is_for_details(&self) -> bool {
        self.detail.is_some() || self.parent.is_some()
    }

    /// See [`RequestKind::is_subresource`].
    pub fn is_subresource(&self) -> bool {
        self.is_requisite || self.file.is_some()
    }

    pub fn carry_order(&self) -> CarryOrder {
        CarryOrder::of(&self.carried)
    }

    /// What is hashed into a request's identity. Identities are stored, so these names and their order must never
    /// change.
    fn identity_json(&self) -> Value {
        let mut members = Map::new();
        if let Some(payload) = &self.payload {
            let tagged = match payload {
                Payload::Json(body) => json!({ "json": body }),
                Payload::Form(body) => json!({ "form": body }),
            };
            members.insert("payload".into(), tagged);
        }
        if !self.columns.is_empty() {
            members.insert("data".into(), self.columns.clone().into());
        }
        if let Some(Detail { rule, key }) = &self.detail {
            members.insert("detail".into(), json!({ "rule": rule, "key": key.0 }));
        }
        if self.is_requisite {
            members.insert("is_requisite".into(), true.into());
        }
        if let Some(repeat) = self.repeat {
            members.insert("repeat".into(), repeat.into());
        }
        if !self.carried.is_empty() {
            members.insert("carried".into(), self.carried.clone().into());
        }
        if let Some(ParentRecord { key, content }) = &self.parent {
            members.insert("parent".into(), json!({ "key": key.0, "content": content.map(|content| content.0) }));
        }
        if let Some(clicks) = self.clicks {
            members.insert("clicks".into(), clicks.into());
        }
        if let Some(file) = &self.file {
            members.insert("file".into(), file.as_str().into());
        }
        members.into()
    }
}

/// Decides between two records with one key that different links have led to. The lesser stays, so that the result does
/// not depend on which page was faster.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CarryOrder {
    /// The carried values as text, in the order of their names.
    Values(Vec<String>),
    #[default]
    Nothing,
}

impl CarryOrder {
    fn of(carried: &Object) -> Self {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        if carried.values().all(Value::is_null) {
            Self::Nothing
        } else {
            Self::Values(carried.values().map(text).collect())
        }
    }
}

impl From<RequestDataFields> for RequestData {
    fn from(fields: RequestDataFields) -> Self {
        Self((fields != RequestDataFields::default()).then(|| Arc::new(fields)))
    }
}

impl std::ops::Deref for RequestData {
    type Target = RequestDataFields;

    fn deref(&self) -> &RequestDataFields {
        static NONE: LazyLock<RequestDataFields> = LazyLock::new(RequestDataFields::default);
        self.0.as_deref().unwrap_or(&NONE)
    }
}

/// A request's metadata, set by the page rule that asked for it. It is not part of the fingerprint, so if several rules
/// ask for one request, the first one's is kept.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RequestMeta {
    /// The rule that is to read it, if not the first that matches.
    pub rule: Option<String>,
    /// The index of the start URL that the request descends from.
    pub start: u16,
    /// Set if the request is for a further page of a listing.
    #[serde(rename = "trail")]
    pub pagination: Option<PaginationState>,
    /// Whether reading the page without this metadata would give another result.
    pub is_decisive: bool,
    /// The index of the range that the request is one of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<usize>,
}

impl RequestMeta {
    /// For a request that descends from no start URL.
    pub const NO_START: u16 = u16::MAX;

    /// Whether a request is one of a range, in which gaps are expected.
    pub fn is_in_a_range(meta: Option<&Self>) -> bool {
        meta.is_some_and(|meta| meta.range.is_some())
    }

    pub fn start_of(meta: Option<&Self>) -> u16 {
        meta.map_or(Self::NO_START, |meta| meta.start)
    }
}

/// What the pages of a listing have shown so far. It travels in the request for the next page, and so is committed with
/// the page before. Pages and keys are held as short hashes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[expect(clippy::struct_excessive_bools, reason = "they are stored as they are")]
pub struct PaginationState {
    /// A hash of the listing's first request. A listing that was begun in store format 1 has none.
    pub listing: Option<u64>,
    /// Whether that request is a start URL, or was found by following plain links.
    pub is_from_start: bool,
    /// The number of its latest page with new items, counted from its first. It is 0 where `listing` is `None`.
    pub number: u32,
    /// The number of items on that page.
    pub last_count: u64,
    /// What that page said of further ones.
    pub outlook: MorePages,
    /// Why the request that carries this was made.
    pub intent: PagePurpose,
    /// The counter in that request.
    pub counter: Option<i64>,
    /// The number of items so far, without repeats.
    pub distinct: u64,
    /// The lowest `total` that any page with items has claimed. The lowest counts, since a listing may grow while it is
    /// read.
    pub total: Option<u64>,
    /// The total, for as long as every page has claimed the same one and none has shown an item twice.
    pub exact_total: Option<u64>,
    /// Whether a page has given the total only roughly, as in "about 50" or "100+".
    pub is_rough: bool,
    /// The most items that one page has had.
    pub width: u64,
    /// Whether the crawl entered the listing after its first page, so that earlier items are not counted.
    pub is_partial: bool,
    /// The number of pages that the listing last said it has, as with "Page 2 of 5" or a link to page 5.
    pub stated_pages: Option<u64>,
    /// The least number of items that a page has stated by itself, without the rule's `total`.
    pub stated_items: Option<u64>,
    /// The number of items that have been reported as lost already.
    pub reported_items: u64,
    /// Set while the latest pages have had hardly any new items. It is the key of the clue that withdraws their
    /// omissions if the listing ends there.
    pub near_copy: Option<u64>,
    /// Its items are told apart by the fragments of their URLs.
    pub keeps_fragments: bool,
    /// Pages in a row that had nothing new.
    pub stale: u32,
    /// In a monitor's window, the page before had only known items.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follows_known_page: bool,
    /// The requests and the contents of the first page and of the latest few.
    pub pages: Vec<u64>,
    /// Some keys of the first page, and then the latest.
    pub keys: Vec<u64>,
}

/// What a page says about the pages after it. When a page says several things, the later variant wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MorePages {
    #[default]
    Unknown,
    /// It links to a next page, as some sites' last pages do too.
    Link,
    /// It says that there are none, as with "Page 5 of 5".
    End,
    /// It says that there are more, as with a link that is numbered higher.
    More,
    /// It shows the rule's `last`.
    Last,
}

/// Why a further page of a listing is requested.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PagePurpose {
    /// The rule's `next` leads here.
    #[default]
    Page,
    /// A doubtful link leads here, such as a hidden one. If there is nothing new, nothing is lost.
    Guess,
    /// The request is for a page far ahead. If that gives the same copy as the pages before, they were past the end and
    /// not stale.
    Probe,
}

impl PaginationState {
    /// A short hash of its first request.
    pub fn id(&self) -> u64 {
        self.listing.or(self.pages.first().copied()).unwrap_or(0)
    }

    /// [`Self::number`], if that is the site's own number for the page.
    pub fn page_number(&self) -> Option<u32> {
        (self.number > 0 && !self.is_partial).then_some(self.number)
    }

    /// Whether its request was made only to make sure, so that a blank or missing page is the end and no fault.
    pub fn may_find_nothing(&self, is_counter: bool) -> bool {
        self.intent != PagePurpose::Page
            || is_counter && self.listing.is_some() && self.expects_its_end()
            || is_counter && self.is_accounted_for()
    }

    /// Whether a further page with nothing new would be no surprise.
    pub fn expects_its_end(&self) -> bool {
        let is_short = self.last_count < self.width;
        let by_its_pages = match self.outlook {
            MorePages::More => false,
            MorePages::End | MorePages::Last => true,
            MorePages::Unknown | MorePages::Link => is_short || self.intent != PagePurpose::Page,
        };
        by_its_pages || self.is_accounted_for()
    }

    /// Whether the listing has given as many items as its exact total, so that no further page is needed.
    pub fn is_accounted_for(&self) -> bool {
        !self.is_rough && self.total.is_some_and(|total| self.distinct >= total)
    }

    /// A message, if the listing has so far given fewer pages or items than its pages have stated.
    pub fn unmet_statement(&self) -> Option<String> {
        let pages = u64::from(self.page_number()?) + u64::from(self.stale);
        if let Some(stated) = self.stated_pages.filter(|&stated| pages < stated) {
            return Some(format!("it ends at page {pages}, but the site showed that there are {stated} pages"));
        }
        let stated = self.stated_items?;
        let missing = stated.saturating_sub(self.distinct + self.reported_items);
        // A site may count a few items that it does not show.
        let is_excused = self.outlook == MorePages::End && missing < self.width;
        if missing == 0 || is_excused {
            return None;
        }
        Some(format!("it ends after {} items, but the site stated a total of {stated}", self.distinct))
    }

    /// Whether the items so far exceed `total` by more than advertisements among them could explain.
    pub fn is_far_past(&self, total: u64) -> bool {
        !self.is_rough && self.distinct > total.saturating_add(self.width).saturating_mul(2)
    }
}

/// A request that is not yet in the store, as a seed, a sitemap or a rule asks for it.
#[derive(Clone, Debug)]
pub struct NewRequest {
    pub url: CanonicalUrl,
    pub kind: RequestKind,
    pub data: RequestData,
    pub meta: Option<Arc<RequestMeta>>,
}

impl NewRequest {
    pub fn plain(url: CanonicalUrl, kind: RequestKind) -> Self {
        Self { url, kind, data: RequestData::default(), meta: None }
    }

    /// A request for something that an archive needs beside a page.
    pub fn for_requisite(url: CanonicalUrl) -> Self {
        let data = RequestDataFields { is_requisite: true, ..RequestDataFields::default() }.into();
        Self { url, kind: RequestKind::Requisite, data, meta: None }
    }

    /// A request to save the file at `url`.
    pub fn for_file(url: CanonicalUrl, kind: RequestKind) -> Self {
        let data = RequestDataFields { file: Some(url.clone()), ..RequestDataFields::default() }.into();
        Self { url, kind, data, meta: None }
    }

    /// A request for the same response, made only to save it as the file that `file` names.
    pub fn to_save_as(&self, file: CanonicalUrl) -> Self {
        let payload = self.data.payload.clone();
        let data = RequestDataFields { file: Some(file), payload, ..RequestDataFields::default() }.into();
        Self { url: self.url.clone(), kind: RequestKind::Requisite, data, meta: None }
    }

    pub fn identity(&self) -> Fingerprint {
        self.data.identify(&self.url)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::url::url;

    /// Each text is both how the store holds it and, after the URL, what its identity is a hash of.
    #[test]
    fn stored_identities_stay_as_they_are() {
        let page = url("http://shop.example/a");
        assert_eq!(RequestData::default().identify(&page), Fingerprint::of(b"http://shop.example/a"));
        for text in [
            r#"{"payload":{"json":{"page":2}}}"#,
            r#"{"payload":{"form":{"q":"lamp"}},"data":{"sku":"A1"},"repeat":3}"#,
            r#"{"detail":{"rule":"item","key":[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16]}}"#,
            r#"{"is_requisite":true}"#,
            r#"{"carried":{"category":"Lamps"},"parent":{"key":[1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16],"content":null}}"#,
            r#"{"clicks":2}"#,
            r#"{"file":"http://shop.example/a.pdf"}"#,
        ] {
            let data: RequestData = serde_json::from_str(text).unwrap();
            assert_eq!(data.identify(&page), Fingerprint::of(format!("{page} {text}").as_bytes()), "{text}");
            assert_eq!(json!(data).to_string(), text);
        }
    }

    #[test]
    fn a_stored_position_in_a_listing_is_read_back() {
        let stored = r#"{"rule":"list","start":1,"trail":{"distinct":40,"width":20},"is_decisive":true}"#;
        let meta: RequestMeta = serde_json::from_str(stored).unwrap();
        assert_eq!(meta.pagination.map(|pagination| (pagination.distinct, pagination.width)), Some((40, 20)));
    }
}
