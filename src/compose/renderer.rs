//! What every format of message implements.

use super::body::MessageBody;
use super::item::DigestItem;
use crate::model::message::MessageContent;
use crate::source::Templates;

/// Writes messages for one kind of destination.
pub trait Renderer {
    /// The room for items and notes in one message, in the unit of [`Self::size`].
    fn max_size(&self) -> usize;

    fn size(&self, item: &DigestItem<'_>) -> usize;

    /// Whether an item that is too large may be spread over several messages. A program wants it in one.
    fn splits_items(&self) -> bool {
        true
    }

    /// Renders a body that fits into `content`. If the user's template could not be used, it returns why.
    fn render(
        &self,
        body: &MessageBody<'_>,
        templates: Option<&Templates>,
        content: &mut MessageContent,
    ) -> Option<String>;
}
