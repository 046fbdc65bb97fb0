//! Tabs that are kept open between the pages of a listing whose `next` is clicked.
//!
//! Each such page is a request of its own. If its tab is not here, as after a restart, it is reached by clicking from
//! the first page.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::render::OpenTab;
use crate::fetch::browser::interface::ClickedPage;

const MAX_TABS: usize = 16;
/// How long a tab keeps its place when there are more listings than places. Taking turns would serve none of them.
const KEPT_FOR: Duration = Duration::from_mins(5);

/// Each tab, with the page that one more click leads to. The oldest is first.
#[derive(Default)]
pub struct ParkedTabs(Mutex<Vec<(ClickedPage, Instant, OpenTab)>>);

impl ParkedTabs {
    pub fn has(&self, page: ClickedPage) -> bool {
        self.0.lock().iter().any(|(next, _, tab)| *next == page && !tab.has_ended())
    }

    /// Takes a listing's tab, and gives it if it leads to this page.
    pub fn take(&self, page: ClickedPage) -> Option<OpenTab> {
        let mut tabs = self.0.lock();
        let index = tabs.iter().position(|(next, ..)| next.listing == page.listing)?;
        let (next, _, tab) = tabs.remove(index);
        (next == page).then_some(tab)
    }

    /// Keeps a tab that shows this page, if there is room.
    pub fn park(&self, shown: ClickedPage, tab: OpenTab) {
        let mut tabs = self.0.lock();
        if tabs.len() == MAX_TABS && tabs[0].1.elapsed() > KEPT_FOR {
            tabs.remove(0);
        }
        if tabs.len() < MAX_TABS {
            tabs.push((ClickedPage { clicks: shown.clicks.saturating_add(1), ..shown }, Instant::now(), tab));
        }
    }
}
