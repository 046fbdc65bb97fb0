//! Where a request came from, which decides its scope and whether its failure counts.

use schemars::JsonSchema;
use serde::Serialize;

/// Where a request came from. If a URL is asked for in several ways, the later variant wins.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::EnumString, strum::IntoStaticStr, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequestKind {
    /// A page shows it or links to it, and it is wanted only for the archive or as a saved file.
    Requisite,
    /// A page links to it.
    Discovered,
    /// A sitemap lists it.
    Mapped,
    /// A rule's `links`, `next` or `detail` asks for it.
    Linked,
    /// A field of `type = "file"` names it.
    File,
    /// It is in one of the user's lists, or such an entry redirects to it.
    Listed,
    /// It is a start URL, or one redirects to it.
    Start,
    /// It is a sitemap, which gives URLs and no records.
    Sitemap,
}

impl RequestKind {
    /// Whether the user or a rule asked for it explicitly, so that a missing page counts against the job.
    pub fn is_required(self) -> bool {
        self > Self::Mapped
    }

    /// Whether it is fetched for another page's sake. It may then be on any host, counts towards no limit on pages, and
    /// gives no record.
    pub fn is_subresource(self) -> bool {
        matches!(self, Self::Requisite | Self::File)
    }

    /// Whether it is read as a page, for records and links.
    pub fn is_page(self) -> bool {
        !self.is_subresource() && self != Self::Sitemap
    }

    /// Whether the user named this page.
    pub fn is_named(self) -> bool {
        matches!(self, Self::Listed | Self::Start)
    }
}
