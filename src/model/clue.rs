//! Facts about one page that mean something only beside other pages, and so are judged when the job ends.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::request_data::Object;
use super::url::Fingerprint;

/// A fact about one page, which is stored with it and judged against other pages when the job ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clue {
    Landing(RedirectTarget),
    ListingEnd(ListingEnd),
    /// Some pages that repeat earlier items were at the listing's end, and so not stale.
    /// This is a hash of the listing, of how far it had come, and of what was repeated.
    PastTheEnd(u64),
    InvalidItem(InvalidItem),
}

impl Clue {
    /// The key that groups clues. Those with the same key are judged together.
    pub fn key(&self) -> Fingerprint {
        match self {
            Self::Landing(landing) => Fingerprint::of(landing.url.as_bytes()),
            Self::ListingEnd(end) => Fingerprint::of(&end.listing.to_le_bytes()),
            Self::PastTheEnd(hash) => Fingerprint::of(&hash.to_le_bytes()),
            Self::InvalidItem(item) => Fingerprint::of(item.check.as_bytes()),
        }
    }
}

/// An item that a monitor could not read, on a page whose other items it could.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InvalidItem {
    /// The key of its record, if that can be read and is not made of all its values.
    pub key: Option<Fingerprint>,
    /// Those of its watched fields that are valid and have a value.
    pub fields: Object,
    /// Whether `fields` has at least half of the watched fields, which is enough to recognise the item. An
    /// advertisement has fewer.
    pub is_recognisable: bool,
    /// The check that it fails, such as one field's.
    pub check: String,
    /// What is wrong, with the raw text.
    pub detail: String,
    /// The source allows it.
    pub is_tolerated: bool,
}

/// Where on a page a whole-page record was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Layout {
    /// A hash of the tags above each required field.
    pub paths: u64,
    /// A required field was read from the first of several like elements, as on a category's page.
    pub is_list: bool,
    /// The number of segments in the page's path.
    #[serde(default)]
    pub depth: Option<usize>,
}

/// A redirect to a page with another name, from which a record was taken. It may be a soft 404.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RedirectTarget {
    pub rule: String,
    pub url: String,
    /// The name of the page that was asked for.
    pub asked: String,
    /// The new name may be an edit of the old one. Each [`RedirectEvidence::SameName`] is that too.
    pub is_related: bool,
    #[serde(default)]
    pub relation: RedirectEvidence,
    pub layout: Layout,
}

/// What a redirect itself shows about the page that it leads to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RedirectEvidence {
    #[default]
    Unknown,
    /// Its URL or its heading has the name or the number that was asked for.
    SameName,
    /// An id or a short code has moved for good to a name in words.
    Alias,
    /// The redirect is temporary, and leads to another name in the same directory.
    Substitute,
    /// Its path is that of a category or a search.
    Category,
}

/// What the rest of the job knows about the page that a redirect has led to.
#[derive(Clone, Copy, Debug, Default)]
pub struct RedirectStats {
    /// How many different names have been redirected to it.
    pub names: usize,
    /// It was also asked for by its own URL.
    pub is_asked_for: bool,
}

impl RedirectTarget {
    /// Why this is not the page that was asked for, if it is not.
    ///
    /// `usual` are the layouts of the rule's pages that were where they were asked for.
    pub fn fault(&self, usual: &BTreeSet<Layout>, arrivals: RedirectStats) -> Option<&'static str> {
        let Layout { paths, is_list, depth } = self.layout;
        let has_usual_markup = usual.iter().any(|other| (other.paths, other.is_list) == (paths, is_list));
        let is_higher_up = depth.is_some() && usual.iter().all(|other| other.depth > depth);
        let is_unlike = !usual.is_empty() && (!has_usual_markup || is_higher_up && !self.is_related);
        let is_odd_list = is_list && !usual.iter().any(|other| other.is_list);
        match self.relation {
            RedirectEvidence::Category => Some("which is a category or a search"),
            _ if is_odd_list && (is_unlike || !self.is_related) => Some("which lists several things"),
            RedirectEvidence::SameName => None,
            RedirectEvidence::Alias if has_usual_markup && !is_unlike => None,
            _ if arrivals.is_asked_for => Some("which the job asks for as another page"),
            _ if self.is_related => None,
            _ if arrivals.names > 1 => Some("as other URLs do"),
            RedirectEvidence::Substitute => Some("which seems to be a substitute with a different name"),
            _ => is_unlike.then_some("which is unlike the rule's other pages"),
        }
    }
}

/// How a paginated listing ended, for comparison with the source's last job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListingEnd {
    /// A short hash of its first request.
    pub listing: u64,
    /// Its pages that had new items.
    pub pages: u32,
    /// The items on the last of those.
    pub last_count: u64,
    /// The items on its fullest page.
    pub width: u64,
    /// Whether the site said that this is the end. Otherwise it only gave no next page.
    pub is_proven: bool,
}

impl ListingEnd {
    /// Whether it may have been cut short: it had more pages before, and now stops on a full one.
    pub fn is_short_of(&self, earlier: &Self) -> bool {
        !self.is_proven && self.pages < earlier.pages && self.last_count >= earlier.width
    }

    /// Whether the loss of less than a page of items would explain that.
    pub fn has_only_shrunk_from(&self, earlier: &Self) -> bool {
        self.pages > 1 && self.pages + 1 == earlier.pages && earlier.last_count < earlier.width
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRODUCT: Layout = Layout { paths: 1, is_list: false, depth: Some(2) };
    const ON_SALE: Layout = Layout { paths: 2, ..PRODUCT };
    const CATEGORY: Layout = Layout { paths: 3, is_list: true, ..PRODUCT };
    const SECTION: Layout = Layout { depth: Some(1), ..PRODUCT };

    #[test]
    fn a_landing_is_judged_by_its_name_its_layout_and_what_else_leads_to_it() {
        use RedirectEvidence::*;
        let alone = RedirectStats { names: 1, is_asked_for: false };
        let several = RedirectStats { names: 2, ..alone };
        let asked_for = RedirectStats { is_asked_for: true, ..alone };
        let cases: [(_, _, _, &[Layout], _, _, _); 16] = [
            (PRODUCT, false, Unknown, &[PRODUCT], alone, false, "a new slug"),
            (PRODUCT, false, Unknown, &[], alone, false, "a short link"),
            (ON_SALE, true, Unknown, &[PRODUCT], alone, false, "an edited slug, on sale"),
            (CATEGORY, false, Unknown, &[CATEGORY], alone, false, "a rule that reads lists"),
            (PRODUCT, false, Alias, &[PRODUCT], several, false, "the ids of two variants"),
            (PRODUCT, true, SameName, &[PRODUCT], asked_for, false, "an old slug that is listed beside the new"),
            (SECTION, false, Unknown, &[PRODUCT, SECTION], alone, false, "a site with pages at every depth"),
            (CATEGORY, true, Unknown, &[PRODUCT], alone, true, "a lamp that is sent to the lamps"),
            (CATEGORY, false, Unknown, &[], alone, true, "a lone entry that is sent to a category"),
            (PRODUCT, false, Category, &[PRODUCT], alone, true, "a category of one"),
            (SECTION, false, Unknown, &[PRODUCT], alone, true, "a page above all the others"),
            (PRODUCT, false, Unknown, &[PRODUCT], several, true, "two entries that are sent to one page"),
            (PRODUCT, false, Alias, &[], several, true, "two ids, and no page to compare theirs with"),
            (PRODUCT, true, Unknown, &[PRODUCT], asked_for, true, "a red lamp that is sent to the blue one"),
            (PRODUCT, false, Substitute, &[PRODUCT], alone, true, "a kettle that is sent to a lamp for now"),
            (ON_SALE, false, Unknown, &[PRODUCT], alone, true, "another name and another layout"),
        ];
        for (layout, is_related, relation, usual, arrivals, is_wrong, case) in cases {
            let [rule, url, asked] = Default::default();
            let landing = RedirectTarget { rule, url, asked, is_related, relation, layout };
            assert_eq!(landing.fault(&usual.iter().copied().collect(), arrivals).is_some(), is_wrong, "{case}");
        }
    }

    #[test]
    fn a_listing_is_short_if_it_has_fewer_pages_and_stops_on_a_full_one() {
        let end = |pages, last_count| ListingEnd { listing: 0, pages, last_count, width: 10, is_proven: false };
        assert!(end(3, 10).is_short_of(&end(5, 4)));
        assert!(!end(3, 9).is_short_of(&end(5, 4)));
        assert!(!end(5, 10).is_short_of(&end(5, 4)));
        assert!(!ListingEnd { is_proven: true, ..end(3, 10) }.is_short_of(&end(5, 4)));
    }
}
