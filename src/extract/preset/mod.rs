//! Reading an article or a product from a page, with no selectors.
//!
//! `structured` gathers what the page says of itself for programs. `article` adds the main content to that. `product`
//! checks it against the page's visible `price_tags` and `stock`. A value that is in doubt is null.

mod article;
mod price_tags;
mod product;
mod stock;
mod structured;
#[cfg(test)]
mod tests;

use super::context::PageContext;
use crate::model::failure::Failure;
use crate::model::request_data::Object;
use crate::parse::tree::NodeRef;
use crate::source::Preset;
pub use price_tags::{
    is_former_price, is_labelled_as_former, is_named_as_current, names_a_current_price, names_a_former_price,
};
use structured::Structured;

/// The values of a preset's fields. The error says why the page is not such a thing.
pub type Reading = Result<Object, &'static str>;

pub fn read(
    preset: Preset,
    root: NodeRef<'_>,
    language: Option<&str>,
    context: &PageContext<'_>,
) -> Result<Reading, Failure> {
    let data = Structured::read(root, context.source.fetch.limits())?;
    Ok(match preset {
        Preset::Article => article::read(root, &data, language, context),
        Preset::Product => product::read(root, &data, language, context),
    })
}

/// The kind of page that a page declares itself to be.
pub fn declared(root: NodeRef<'_>, context: &PageContext<'_>) -> Option<Preset> {
    let data = Structured::read(root, context.source.fetch.limits()).ok()?;
    if product::is_declared(root, &data) {
        Some(Preset::Product)
    } else {
        article::is_declared(&data).then_some(Preset::Article)
    }
}
