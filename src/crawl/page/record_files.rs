//! The files that a page's records give: those that their fields name, and an article's Markdown.

use serde_json::Value;

use super::downloaded::Download;
use super::wanted_file::identity_of_content;
use crate::crawl::context::JobContext;
use crate::files::markdown_name;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request::{Page, RequestKind, SavedFile};
use crate::model::request_data::{NewRequest, Object};
use crate::model::text::{clip, plain_json};
use crate::model::url::{CanonicalUrl, Fingerprint};
use crate::source::{Preset, Rule};

impl Download {
    /// Requests the files that the page's records name, and gives it an article's Markdown to save.
    pub(super) fn add_files_of_records(&self, rule: Option<&Rule>, context: &JobContext, page: &mut Page) {
        let source = &*context.source;
        let Some((files, rule)) = source.files.as_ref().zip(rule) else { return };
        let mut urls = Vec::new();
        for record in &page.records {
            let mut fields: Object = serde_json::from_str(&record.fields).unwrap_or_default();
            urls.extend(source.file_values(Some(&rule.name), &mut fields).into_iter().map(|(url, _)| url));
            if rule.extract == Some(Preset::Article)
                && let Some(document) = markdown_document(&page.url, &fields)
            {
                let request = identity_of_content(&page.url, &self.attempt.data());
                let name = markdown_name(&page.url, request);
                let key = files.key(Fingerprint::of(name.as_bytes()));
                page.files.push(SavedFile { key, name, unwritten: Some(context.secrets.conceal(document.as_bytes())) });
            }
        }
        let (urls, excluded): (Vec<_>, Vec<_>) =
            urls.into_iter().partition(|url| source.scope.not_excluded(url).is_ok());
        page.new_requests.extend(urls.into_iter().map(|url| NewRequest::for_file(url, RequestKind::File)));
        page.omissions.extend(Omission::of_all(OmissionReason::Excluded, &excluded, |url| {
            format!("the file {} is excluded", clip(url.as_str(), 200))
        }));
    }
}

/// An article's Markdown, after a YAML front matter that says what it is and where it is from.
fn markdown_document(url: &CanonicalUrl, fields: &Object) -> Option<String> {
    let markdown = fields.get("markdown")?.as_str()?;
    let mut lines = vec!["---".into(), format!("url: {}", Value::from(url.as_str()))];
    for name in ["title", "author", "published", "language"] {
        if let Some(value) = fields.get(name).filter(|value| !value.is_null()) {
            lines.push(format!("{name}: {}", plain_json(&value.to_string())));
        }
    }
    Some(format!("{}\n---\n\n{markdown}\n", lines.join("\n")))
}
