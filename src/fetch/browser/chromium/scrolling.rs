//! Deciding when an infinitely scrolling listing has shown all its items. The caller supplies the time.

use std::time::Duration;

use serde::Deserialize;

use super::readiness::QUIET;
use crate::model::failure::{Failure, Reason};

/// How many batches of items a page may load if it also has a next page. Further batches are the next pages' items.
const MAX_BATCHES_PER_PAGE: u32 = 3;

/// The result of scrolling down once, as page.js reports it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub has_moved: bool,
    pub items: u64,
    /// The items that were at its top have been taken out of the page.
    pub has_dropped_items: bool,
}

pub struct Scrolling {
    time: Duration,
    has_next: bool,
    /// The number of items at the last step. It is `None` until the page has moved.
    items: Option<u64>,
    batches: u32,
    /// When it last moved or gained items.
    advanced_at: Duration,
    /// When it last moved, gained items or was waiting for data.
    busy_at: Duration,
}

impl Scrolling {
    pub fn within(time: Duration, has_next: bool) -> Self {
        Self { time, has_next, items: None, batches: 1, advanced_at: Duration::ZERO, busy_at: Duration::ZERO }
    }

    /// Whether the listing has reached its end. `now` counts from the first step.
    pub fn is_done(&mut self, step: Step, is_loading: bool, now: Duration) -> Result<bool, Failure> {
        let fail = |what: &str| {
            let remedy = "give a rule with `format = \"json\"` the URL that it loads them from, or exclude that URL";
            Err(Failure::new(Reason::CheckFailed, format!("{what}; {remedy}")))
        };
        if step.has_dropped_items {
            return fail("it keeps only the items that are in view");
        }
        if self.items.is_none() && !step.has_moved {
            return Ok(true);
        }
        let has_grown = self.items.replace(step.items).is_some_and(|before| step.items > before);
        if has_grown {
            self.batches += 1;
        }
        if step.has_moved || has_grown {
            self.advanced_at = now;
        }
        if step.has_moved || has_grown || is_loading {
            self.busy_at = now;
        }
        // A page that polls is never quiet.
        let has_ended = now >= self.busy_at + QUIET || now >= self.advanced_at + self.time / 3;
        if has_ended || self.has_next && self.batches > MAX_BATCHES_PER_PAGE {
            Ok(true)
        } else if now >= self.time {
            fail("it was still loading items as it was scrolled; unless the list is endless, raise --timeout")
        } else {
            Ok(false)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tenth of a second at which a page with 30 s is taken, given whether it moves, its items and whether it loads.
    fn taken_at(has_next: bool, page: impl Fn(u64) -> (bool, u64, bool)) -> Result<u64, Reason> {
        let mut scrolling = Scrolling::within(Duration::from_secs(30), has_next);
        for tick in 0..1000 {
            let (has_moved, items, is_loading) = page(tick);
            let step = Step { has_moved, items, has_dropped_items: false };
            if scrolling
                .is_done(step, is_loading, Duration::from_millis(100 * tick))
                .map_err(|failure| failure.reason)?
            {
                return Ok(tick);
            }
        }
        panic!("it is never taken");
    }

    #[test]
    fn a_listing_is_scrolled_until_nothing_more_comes() {
        assert_eq!(taken_at(false, |_| (false, 5, false)), Ok(0));
        assert_eq!(taken_at(false, |tick| (tick <= 3, 50, false)), Ok(8));
        assert_eq!(taken_at(false, |tick| (tick == 0, if tick < 20 { 10 } else { 20 }, tick < 20)), Ok(25));
        assert_eq!(taken_at(false, |tick| (tick == 0, 10, true)), Ok(100));
    }

    #[test]
    fn an_endless_listing_fails_unless_its_rule_pages_it() {
        assert_eq!(taken_at(false, |tick| (true, tick, false)), Err(Reason::CheckFailed));
        assert_eq!(taken_at(true, |tick| (true, tick, false)), Ok(3));
    }
}
