//! The page in a tab while it is rendered: waiting for it, finding its elements, and taking its markup.

use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::collector::{Collector, Movement};
use super::error::RenderError;
use super::readiness::{PageState, Readiness, Traffic};
use super::requests::Requests;
use super::tab::Tab;
use crate::extract::attribute_of_matches;
use crate::fetch::browser::interface::{Network, RenderRequest};
use crate::fetch::cookies::site_of;
use crate::model::failure::{Failure, Reason};
use crate::parse::compression::too_large;
use crate::source::Selector;

const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A wait for a poll that takes longer than this means that the process was frozen.
const LONGEST_POLL: Duration = Duration::from_secs(1);
/// The attribute by which page.js numbers the elements of a snapshot.
const NUMBER_ATTRIBUTE: &str = "data-holdfast";

pub struct Page<'a, N> {
    pub tab: &'a Tab,
    pub request: &'a RenderRequest<'a>,
    pub network: &'a N,
    pub requests: &'a Mutex<Requests>,
    pub collector: Collector,
}

/// Measures time, leaving out any for which this process was frozen.
///
/// The page's requests went unanswered then, so its being quiet would prove nothing.
pub struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    pub async fn wait_for_next_poll(&mut self) {
        let before = Instant::now();
        sleep(POLL_INTERVAL).await;
        if before.elapsed() > LONGEST_POLL {
            self.0 += before.elapsed();
        }
    }
}

impl<N: Network> Page<'_, N> {
    /// Loads the page, with the local storage that earlier ones have left, and waits until it is ready.
    pub async fn load(&self, awaited: &[&Selector]) -> Result<(), RenderError> {
        let url = self.request.url;
        let storage_script = self.tab.preset_storage(url, &self.network.storage()).await?;
        if let Some(error) = self.tab.call("Page.navigate", json!({ "url": url.as_str() })).await?["errorText"].as_str()
        {
            // A tab that crashes while it navigates reports only this.
            return Err(RenderError::Broken(format!("the browser would not show it: {error}")));
        }
        self.wait_until_ready(awaited).await?;
        if let Some(script) = storage_script {
            self.tab.call("Page.removeScriptToEvaluateOnNewDocument", script).await?;
        }
        Ok(())
    }

    /// Waits until the page shows one of `awaited`, or is quiet if there are none, or has had its time.
    pub async fn wait_until_ready(&self, awaited: &[&Selector]) -> Result<(), RenderError> {
        let mut readiness = Readiness::within(self.request.time);
        let mut stopwatch = Stopwatch::start();
        loop {
            stopwatch.wait_for_next_poll().await;
            let mut state = self.look().await?;
            for selector in awaited {
                state.has_awaited = Some(state.has_awaited == Some(true) || self.find(selector).await? > 0);
            }
            if !readiness.is_ready(state, self.traffic(), stopwatch.elapsed()) {
                continue;
            }
            if state.is_parsed {
                return Ok(());
            }
            let why = self.requests.lock().doubt().unwrap_or("it did not load in time".into());
            return Err(Failure::new(Reason::Timeout, why).into());
        }
    }

    pub async fn look(&self) -> Result<PageState, RenderError> {
        Ok(self.tab.run("look", json!([])).await?)
    }

    fn traffic(&self) -> Traffic {
        let has_errors = self.network.has_errors();
        let requests = self.requests.lock();
        Traffic {
            started: requests.started,
            in_flight: requests.in_flight(),
            awaits_its_site: requests.needed_after(0).any(|other| site_of(other) == site_of(self.request.url)),
            has_errors,
        }
    }

    /// Whether the page is waiting for anything that it has asked for after its request with this number.
    pub fn is_loading_after(&self, number: usize) -> bool {
        self.requests.lock().needed_after(number).next().is_some()
    }

    /// Has page.js take a selector's matches as its found elements, and gives their number.
    ///
    /// What the browser cannot match is matched here, in a snapshot: XPath, `:contains()`, and anything that may reach
    /// into a shadow root or a frame.
    pub async fn find(&self, selector: &Selector) -> Result<usize, RenderError> {
        if let Some(css) = selector.as_css()
            && let Some(count) = self.tab.run("find", json!([css])).await?
        {
            return Ok(count);
        }
        // The numbers take room too.
        let html = self.markup(json!({ "numbers": true, "limit": self.request.max_bytes.saturating_mul(4) })).await?;
        let numbers = attribute_of_matches(&html, selector, NUMBER_ATTRIBUTE, self.request.limits)?;
        let numbers: Vec<usize> = numbers.iter().filter_map(|number| number.parse().ok()).collect();
        Ok(self.tab.run("pick", json!([numbers])).await?)
    }

    /// Notes the items that are there now, and leaves them as the found elements. Gives how much the page has shown.
    pub async fn collect(&mut self, movement: Movement) -> Result<usize, RenderError> {
        let Some(items) = self.request.items else {
            self.tab.run::<usize>("pick", json!([[]])).await?;
            return Ok(self.tab.run("size", json!([])).await?);
        };
        self.find(items).await?;
        let on_page = self.tab.run("describeItems", json!([self.collector.next_id])).await?;
        self.collector.update(on_page, movement);
        if self.collector.departed.len() as u64 > self.request.max_bytes {
            return Err(too_large(self.request.max_bytes).into());
        }
        Ok(self.collector.distinct())
    }

    /// The page's markup, with the items that have left it before those that are there.
    pub async fn snapshot(&self) -> Result<String, RenderError> {
        let limit = self.request.max_bytes;
        let departed = &self.collector.departed;
        let Some(items) = self.request.items.filter(|_| !departed.is_empty()) else {
            return self.markup(json!({ "limit": limit })).await;
        };
        self.find(items).await?;
        let gap = uuid::Uuid::new_v4().to_string();
        let html = self.markup(json!({ "gap": gap, "limit": limit.saturating_sub(departed.len() as u64) })).await?;
        Ok(html.replacen(&format!("<!--{gap}-->"), departed, 1))
    }

    async fn markup(&self, mut options: Value) -> Result<String, RenderError> {
        options["url"] = self.request.url.as_str().into();
        let html: Option<String> = self.tab.run("snapshot", json!([options])).await?;
        Ok(html.ok_or_else(|| too_large(self.request.max_bytes))?)
    }
}
