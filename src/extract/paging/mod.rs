//! Pagination: finding a listing's next page, and telling its true end from pages that were lost.
//!
//! [`Listing::paginate`] (in `next`) is called once for each page. It adds the page to the listing's `PaginationState`
//! (`state`), and compares where the rule's `next` leads (`link`, `slot`) with what the page itself says (`hints`).
//! Then it either asks for the next page, with the state in that request, or ends the listing (`end`). Pages that seem
//! to be lost become omissions (`skips`, `end`).

mod control;
mod end;
mod hints;
mod html_hints;
mod json_hints;
mod link;
mod listing;
mod next;
mod position;
mod skips;
mod slot;
mod state;
#[cfg(test)]
mod tests;

pub use control::{Control, Direction, is_address, is_control};
pub use end::end_without_a_page;
pub use listing::Listing;
pub use position::Position;
