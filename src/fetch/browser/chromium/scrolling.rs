//! Deciding when an infinitely scrolling listing has shown all its items. The caller supplies the time.

use std::time::Duration;

use super::readiness::QUIET;

/// How many batches of items a page may load if it also has a next page. Further batches are the next pages' items.
const MAX_BATCHES_PER_PAGE: u32 = 3;

/// The state of a page after it has been scrolled down once.
#[derive(Clone, Copy, Debug)]
pub struct ScrollStep {
    pub has_moved: bool,
    /// How much it has shown so far, by any measure that grows when more comes.
    pub amount: usize,
    /// Whether it is waiting for data.
    pub is_loading: bool,
    /// Whether items have left it.
    pub is_virtual: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScrollState {
    Going,
    Ended,
    /// More was still coming when the time was up.
    OutOfTime,
}

pub struct Scrolling {
    limit: Duration,
    /// How long it must be still to have ended.
    quiet: Duration,
    /// How long it may wait for data without anything coming.
    max_wait: Duration,
    max_batches: u32,
    /// The amount at the last step. It is `None` until a page that need not be scrollable has moved.
    amount: Option<usize>,
    batches: u32,
    /// When it last moved or gained items.
    advanced_at: Duration,
    /// When it last moved, gained items or was waiting for data.
    busy_at: Duration,
}

impl Scrolling {
    /// For a listing that nobody has asked to be scrolled. Most load nothing more, so little time is spent on it.
    pub fn automatic(time: Duration, has_next: bool) -> Self {
        Self {
            limit: time,
            quiet: QUIET,
            max_wait: time / 3,
            max_batches: if has_next { MAX_BATCHES_PER_PAGE } else { u32::MAX },
            amount: None,
            batches: 1,
            advanced_at: Duration::ZERO,
            busy_at: Duration::ZERO,
        }
    }

    /// For a `scroll` step.
    pub fn on_request(time: Duration, limit: Duration, quiet: Duration) -> Self {
        Self { limit, quiet, max_wait: time.max(quiet), amount: Some(0), ..Self::automatic(time, false) }
    }

    /// Takes the result of a step. `now` counts from the first.
    pub fn advance(&mut self, step: ScrollStep, now: Duration) -> ScrollState {
        if self.amount.is_none() && !step.has_moved {
            return ScrollState::Ended;
        }
        let has_grown = self.amount.is_some_and(|before| step.amount > before);
        self.amount = self.amount.max(Some(step.amount));
        // A virtual list shows more with each step, and that is no new batch.
        if has_grown && !step.is_virtual {
            self.batches += 1;
        }
        if step.has_moved || has_grown {
            self.advanced_at = now;
        }
        if step.has_moved || has_grown || step.is_loading {
            self.busy_at = now;
        }
        // A page that polls is never quiet.
        if now >= self.busy_at + self.quiet
            || now >= self.advanced_at + self.max_wait
            || self.batches > self.max_batches
        {
            ScrollState::Ended
        } else if now >= self.limit {
            ScrollState::OutOfTime
        } else {
            ScrollState::Going
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The tenth of a second at which a page with 30 s is taken, given whether it moves, its items and whether it
    /// loads.
    fn taken_at(has_next: bool, page: impl Fn(usize) -> (bool, usize, bool)) -> Option<u16> {
        let mut scrolling = Scrolling::automatic(Duration::from_secs(30), has_next);
        for tick in 0..1000_u16 {
            let (has_moved, amount, is_loading) = page(tick.into());
            let step = ScrollStep { has_moved, amount, is_loading, is_virtual: false };
            match scrolling.advance(step, Duration::from_millis(100) * tick.into()) {
                ScrollState::Going => {}
                ScrollState::Ended => return Some(tick),
                ScrollState::OutOfTime => return None,
            }
        }
        panic!("it is never taken");
    }

    #[test]
    fn a_listing_is_scrolled_until_nothing_more_comes() {
        assert_eq!(taken_at(false, |_| (false, 5, false)), Some(0));
        assert_eq!(taken_at(false, |tick| (tick <= 3, 50, false)), Some(8));
        assert_eq!(taken_at(false, |tick| (tick == 0, if tick < 20 { 10 } else { 20 }, tick < 20)), Some(25));
        assert_eq!(taken_at(false, |tick| (tick == 0, 10, true)), Some(100));
    }

    #[test]
    fn an_endless_listing_fails_unless_its_rule_pages_it() {
        assert_eq!(taken_at(false, |tick| (true, tick, false)), None);
        assert_eq!(taken_at(true, |tick| (true, tick, false)), Some(3));
    }
}
