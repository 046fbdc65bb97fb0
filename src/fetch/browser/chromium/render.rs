//! Rendering one page in a tab, from loading it to taking its markup.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::collector::Collector;
use super::error::RenderError;
use super::page::Page;
use super::process::Chromium;
use super::protocol::Event;
use super::requests::{Requests, serve};
use super::tab::Tab;
use crate::fetch::browser::interface::{Network, RenderRequest, Rendering, Snapshot};
use crate::source::Selector;

const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
/// The extra time for a command, beyond that of its page.
const GRACE: Duration = Duration::from_secs(1);

/// A tab, with all that must be kept in order to click on in it.
pub struct OpenTab {
    tab: Tab,
    events: mpsc::Receiver<Event>,
    collector: Collector,
    /// Whether its page has a `next` that can be clicked.
    pub has_next: bool,
}

impl OpenTab {
    pub async fn new(chromium: Arc<Chromium>, time: Duration) -> Result<Self, RenderError> {
        let Ok(opened) = timeout(OPEN_TIMEOUT, Tab::open(chromium.clone(), time + GRACE)).await else {
            chromium.kill_if_hung().await;
            return Err(hung());
        };
        let (tab, events) = opened?;
        Ok(Self { tab, events, collector: Collector::default(), has_next: false })
    }

    pub fn has_ended(&self) -> bool {
        self.tab.chromium().has_ended()
    }

    /// Renders a page. A request without a document is for the page after the one that this tab shows.
    pub async fn render(
        &mut self,
        request: &RenderRequest<'_>,
        network: &impl Network,
    ) -> Result<Rendering, RenderError> {
        match self.try_to_render(request, network).await {
            Err(RenderError::Unresponsive) if self.tab.chromium().kill_if_hung().await => Err(hung()),
            result => result,
        }
    }

    async fn try_to_render(
        &mut self,
        request: &RenderRequest<'_>,
        network: &impl Network,
    ) -> Result<Rendering, RenderError> {
        let tab = &self.tab;
        let requests = Mutex::new(Requests::default());
        requests.lock().may_navigate = request.document.is_none();
        if request.document.is_none() {
            network.note_old_cookies(tab.cookies().await?);
        }
        let mut page =
            Page { tab, request, network, requests: &requests, collector: std::mem::take(&mut self.collector) };
        self.has_next = false;
        let rendering = tokio::select! {
            moved = serve(tab, &mut self.events, request.document.as_ref(), &requests, network) => Rendering::Moved(moved?),
            read = read(&mut page) => {
                let (snapshot, has_next) = read?;
                self.has_next = has_next;
                Rendering::Page(snapshot)
            }
        };
        self.collector = page.collector;
        network.keep_cookies(tab.cookies().await?);
        if let Some((origin, storage)) = tab.storage().await? {
            network.keep_storage(&origin, storage);
        }
        Ok(rendering)
    }
}

/// Brings the tab to the page that is asked for, and takes that. Also gives whether its `next` can be clicked.
async fn read(page: &mut Page<'_, impl Network>) -> Result<(Snapshot, bool), RenderError> {
    let request = page.request;
    let mut cut = None;
    if request.document.is_some() {
        cut = load_and_act(page).await?;
    }
    if let Some(paging) = request.paging.filter(|paging| paging.page.clicks > 0) {
        // A new tab shows the first page, and a kept one shows the page before.
        let clicks = if request.document.is_some() { paging.page.clicks } else { 1 };
        click_through(page, paging.next, clicks).await?;
        // Any limit was reached on the first page, and has been reported with that.
        cut = None;
    }
    if let Some(auto_scroll) = request.auto_scroll.filter(|_| cut.is_none()) {
        page.scroll_automatically(auto_scroll).await?;
    }
    let mut has_next = false;
    if let Some(paging) = request.paging {
        page.find(paging.next).await?;
        has_next = page.tab.run("noteControls", json!([])).await?;
    }
    let doubt = page.requests.lock().doubt();
    Ok((Snapshot { html: page.snapshot().await?, doubt, cut }, has_next))
}

/// Loads the page and does its actions. Gives a description of the first that reached its limit, if any did.
async fn load_and_act(page: &mut Page<'_, impl Network>) -> Result<Option<String>, RenderError> {
    let request = page.request;
    if request.actions.is_empty() {
        page.load(&request.awaited).await?;
        return Ok(None);
    }
    page.load(&[]).await?;
    let cut = page.act(request.actions).await?;
    page.wait_until_ready(&request.awaited).await?;
    Ok(cut)
}

async fn click_through(page: &mut Page<'_, impl Network>, next: &Selector, clicks: u32) -> Result<(), RenderError> {
    for click in 0..clicks {
        if click > 0 {
            tokio::time::sleep(page.request.delay).await;
        }
        page.click_next(next).await?;
        page.wait_until_ready(&page.request.awaited).await?;
    }
    Ok(())
}

fn hung() -> RenderError {
    RenderError::Broken("the browser has hung".into())
}
