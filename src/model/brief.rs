//! What a request is beyond its URL: its brief, which is part of its identity, and its place in a listing.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::request::Demand;
use super::url::{CanonicalUrl, Fingerprint};

pub type Object = Map<String, Value>;

/// The body of a POST.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payload {
    Json(Value),
    /// An object, whose values are scalars or lists of them.
    Form(Value),
}

/// Most requests have nothing here, and then it costs nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Brief(Option<Arc<Particulars>>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Particulars {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
    /// The user's own columns, which go into every record that the request leads to.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub data: Object,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Detail>,
    /// Being needed to replay a page is not being a page, so a URL that is both is two requests.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_requisite: bool,
    /// How often the same has been asked before, of a server that keeps a listing's position itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u32>,
}

/// Marks a page whose fields complete other records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detail {
    pub rule: String,
    /// What those records know it by, wherever it redirects.
    pub key: Fingerprint,
}

impl Brief {
    pub fn is_plain(&self) -> bool {
        self.0.is_none()
    }

    /// The identity of the request for `url` with this brief.
    pub fn identify(&self, url: &CanonicalUrl) -> Fingerprint {
        match &self.0 {
            None => url.fingerprint(),
            Some(particulars) => Fingerprint::of(format!("{url} {}", serde_json::json!(particulars)).as_bytes()),
        }
    }

    pub fn with_payload(&self, payload: Option<Payload>) -> Self {
        Particulars { payload, repeat: None, ..(**self).clone() }.into()
    }

    pub fn repeated(&self) -> Self {
        Particulars { repeat: Some(self.repeat.unwrap_or(0).saturating_add(1)), ..(**self).clone() }.into()
    }
}

impl From<Particulars> for Brief {
    fn from(particulars: Particulars) -> Self {
        Self((particulars != Particulars::default()).then(|| Arc::new(particulars)))
    }
}

impl std::ops::Deref for Brief {
    type Target = Particulars;

    fn deref(&self) -> &Particulars {
        static NONE: LazyLock<Particulars> = LazyLock::new(Particulars::default);
        self.0.as_deref().unwrap_or(&NONE)
    }
}

/// What a page rule says about a request that it asks for. The first rule to ask decides.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// The rule that is to read it, if not the first that matches.
    pub rule: Option<String>,
    /// The position of the start URL that it descends from.
    pub start: u16,
    pub trail: Option<Trail>,
    /// Reading the page without this would give another result.
    pub is_decisive: bool,
}

impl Place {
    /// For a request that descends from no start URL.
    pub const NO_START: u16 = u16::MAX;

    pub fn start_of(place: Option<&Self>) -> u16 {
        place.map_or(Self::NO_START, |place| place.start)
    }
}

/// What the earlier pages of a listing leave for the next. Pages and keys are held as short hashes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Trail {
    /// Its items so far, without repeats.
    pub distinct: u64,
    /// The least total that any page with items has claimed. One that grows meanwhile is not held against it.
    pub total: Option<u64>,
    /// The same, for as long as every page has claimed it and none has shown an item twice.
    pub exact_total: Option<u64>,
    /// A page has given it as such as "about 50" or "100+".
    pub is_rough: bool,
    /// The most items that one page has had.
    pub width: u64,
    /// It was joined in the middle, so the items before that are not counted.
    pub is_partial: bool,
    /// Pages in a row that had nothing new.
    pub stale: u32,
    /// The requests and the contents of the first page and of the latest few.
    pub pages: Vec<u64>,
    /// Some keys of the first page, and then the latest.
    pub keys: Vec<u64>,
}

impl Trail {
    /// Whether it has given as many items as it has firmly claimed, so that there need be no further page.
    pub fn is_accounted_for(&self) -> bool {
        !self.is_rough && self.total.is_some_and(|total| self.distinct >= total)
    }

    /// Further than advertisements could explain.
    pub fn is_far_past(&self, total: u64) -> bool {
        !self.is_rough && self.distinct > total.saturating_add(self.width).saturating_mul(2)
    }
}

/// A request that a seed, a sitemap or a rule asks for.
#[derive(Clone, Debug)]
pub struct Referral {
    pub url: CanonicalUrl,
    pub demand: Demand,
    pub brief: Brief,
    pub place: Option<Arc<Place>>,
}

impl Referral {
    pub fn plain(url: CanonicalUrl, demand: Demand) -> Self {
        Self { url, demand, brief: Brief::default(), place: None }
    }

    pub fn identity(&self) -> Fingerprint {
        self.brief.identify(&self.url)
    }
}
