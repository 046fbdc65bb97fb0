//! What a chat service must say about itself.

use url::Url;

/// A service that takes short text messages by webhook. The defaults suit one that takes JSON.
pub trait ChatService: Sync {
    /// The longest message, as [`Self::length`] counts.
    fn max_length(&self) -> usize;

    fn length(&self, text: &str) -> usize {
        text.encode_utf16().count()
    }

    /// What to write for a character that the service would take for markup. A page's text must neither mention
    /// anyone nor format anything.
    fn escape(&self, character: char) -> Option<String>;

    /// A URL as it is written in a message.
    fn link(&self, url: &str) -> String {
        url.chars().map(|character| self.escape(character).unwrap_or_else(|| character.into())).collect()
    }

    /// The request body that posts an escaped text.
    fn body(&self, text: &str) -> String;

    fn content_type(&self) -> &'static str {
        "application/json"
    }

    /// The header that takes a message's subject, in lower case. Without one, the subject opens the text.
    fn subject_header(&self) -> Option<&'static str> {
        None
    }

    /// Adjusts the user's URL before anything is posted to it.
    fn prepare_url(&self, _url: &mut Url) {}

    /// Whether even the short parts of a webhook's path must not be shown.
    fn has_secret_path(&self) -> bool {
        false
    }
}
