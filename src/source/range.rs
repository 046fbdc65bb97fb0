//! A start URL with a number in it, which stands for a whole range of URLs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::request::RequestKind;
use crate::model::request_data::{NewRequest, RequestMeta};
use crate::model::url::CanonicalUrl;

/// The placeholder for the number, as it stands in a query and in a path.
const PLACEHOLDERS: [&str; 2] = ["{n}", "%7Bn%7D"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UrlRange {
    pub template: CanonicalUrl,
    pub first: u64,
    pub last: u64,
}

impl UrlRange {
    pub(super) fn has_placeholder(url: &CanonicalUrl) -> bool {
        PLACEHOLDERS.iter().any(|placeholder| url.path().contains(placeholder) || url.query().contains(placeholder))
    }

    /// The request for each number, made as it is needed. `index` is the range's place in its source.
    pub fn requests(self, index: usize) -> impl Iterator<Item = NewRequest> {
        let meta = Arc::new(RequestMeta { start: RequestMeta::NO_START, range: Some(index), ..RequestMeta::default() });
        (self.first..=self.last).filter_map(move |number| {
            let fill = |text: String, placeholder: &&str| text.replace(placeholder, &number.to_string());
            // Digits in a path or a query leave a valid URL valid.
            let url = PLACEHOLDERS.iter().fold(self.template.to_string(), fill).try_into().ok()?;
            Some(NewRequest { meta: Some(meta.clone()), ..NewRequest::plain(url, RequestKind::Listed) })
        })
    }
}

impl std::fmt::Display for UrlRange {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let template = self.template.as_str().replace(PLACEHOLDERS[1], PLACEHOLDERS[0]);
        write!(f, "{template} from {} to {}", self.first, self.last)
    }
}
