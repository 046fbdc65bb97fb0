//! Deciding when a page's scripts have finished building it. The caller supplies the time, so this is pure.

use std::time::Duration;

use serde::Deserialize;

/// How long a page must be quiet, if there is no selector to wait for.
pub const QUIET: Duration = Duration::from_millis(500);
/// How long it must be quiet once an awaited selector matches.
const QUIET_ONCE_FOUND: Duration = Duration::from_millis(100);
/// How long it must be quiet after a request has failed, which leaves it time to try again.
const QUIET_AFTER_FAILURE: Duration = Duration::from_secs(2);

/// The state of a page at one poll, as page.js reports it.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageState {
    pub is_parsed: bool,
    pub is_loaded: bool,
    /// Whether an awaited selector matches. It is `None` if there are none.
    #[serde(skip)]
    pub has_awaited: Option<bool>,
    /// How many times the document has changed so far.
    pub changes: u64,
}

/// The state of a page's requests at one poll.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub started: usize,
    pub in_flight: usize,
    /// Whether a request in flight is for its own site's scripts or data.
    pub awaits_its_site: bool,
    pub has_errors: bool,
}

pub struct Readiness {
    timeout: Duration,
    /// When the page last changed, started a request or had one in flight.
    quiet_since: Duration,
    /// The page's count of changes at that time.
    changes: u64,
    /// The page's count of requests at that time.
    requests: usize,
    /// When it was first seen parsed, and with any awaited selector matching.
    usable_since: Option<Duration>,
}

impl Readiness {
    pub fn within(timeout: Duration) -> Self {
        Self { timeout, quiet_since: Duration::ZERO, changes: 0, requests: 0, usable_since: None }
    }

    /// Whether to take the page as it is. `now` is its age.
    pub fn is_ready(&mut self, state: PageState, traffic: Traffic, now: Duration) -> bool {
        if traffic.in_flight > 0 || state.changes != self.changes || traffic.started != self.requests {
            self.quiet_since = now;
            self.changes = state.changes;
            self.requests = traffic.started;
        }
        let quiet = now.saturating_sub(self.quiet_since);
        if !state.is_parsed || state.has_awaited == Some(false) {
            return now >= self.timeout || state.is_parsed && traffic.has_errors && quiet >= QUIET_AFTER_FAILURE;
        }
        // A page with a ticker or a long poll is never quiet, so it gets only a third of the time.
        let has_waited_enough = now >= *self.usable_since.get_or_insert(now) + self.timeout / 3
            && (state.has_awaited.is_some() || !traffic.awaits_its_site);
        let needed = match state.has_awaited {
            _ if traffic.has_errors => QUIET_AFTER_FAILURE,
            Some(_) => QUIET_ONCE_FOUND,
            None => QUIET,
        };
        state.is_loaded && quiet >= needed || has_waited_enough || now >= self.timeout
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first tenth of a second at which a page with 30 s is taken.
    fn taken_at(page: impl Fn(u64) -> (Option<bool>, u64, usize)) -> u64 {
        let mut readiness = Readiness::within(Duration::from_secs(30));
        let mut is_ready = |tick| {
            let (has_awaited, changes, in_flight) = page(tick);
            let state = PageState { is_parsed: true, is_loaded: true, has_awaited, changes };
            readiness.is_ready(state, Traffic { in_flight, ..Traffic::default() }, Duration::from_millis(100 * tick))
        };
        (0..1000).find(|&tick| is_ready(tick)).unwrap()
    }

    #[test]
    fn a_page_is_taken_once_it_is_still_or_has_had_its_chance() {
        assert_eq!(taken_at(|_| (None, 1, 0)), 5);
        assert_eq!(taken_at(|tick| (None, 1, usize::from(tick <= 20))), 25);
        assert_eq!(taken_at(|tick| (None, tick, 0)), 100);
    }

    #[test]
    fn what_is_awaited_is_waited_for_to_the_end() {
        assert_eq!(taken_at(|tick| (Some(tick >= 200), u64::from(tick >= 200), 0)), 201);
        assert_eq!(taken_at(|_| (Some(false), 1, 0)), 300);
    }
}
