//! ntfy, which takes plain text and pushes it to phones.

use super::service::ChatService;

pub struct Ntfy;

/// Whether a host is named as ntfy's servers usually are.
pub fn is_server(host: &str) -> bool {
    host.to_ascii_lowercase().starts_with("ntfy.")
}

impl ChatService for Ntfy {
    /// A message over 4,096 bytes would become an attachment.
    fn max_length(&self) -> usize {
        4000
    }

    fn length(&self, text: &str) -> usize {
        text.len()
    }

    fn body(&self, text: &str, _title: &str) -> String {
        text.into()
    }

    fn content_type(&self) -> &'static str {
        "text/plain; charset=utf-8"
    }

    fn subject_header(&self) -> Option<&'static str> {
        Some("title")
    }

    /// Whoever knows a topic can read it and post to it.
    fn has_secret_path(&self) -> bool {
        true
    }
}
