//! Rendering one page in a tab of its own, from opening the tab to taking the page's markup.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

use super::error::RenderError;
use super::messages::{cookie, describe_unsent, subrequest};
use super::process::Chromium;
use super::protocol::{CallError, Event};
use super::readiness::{Readiness, Traffic};
use super::scrolling::Scrolling;
use crate::fetch::browser::interface::{
    Network, RenderRequest, Rendering, ScrollTarget, SubrequestKind, SubrequestResponse,
};
use crate::fetch::cookies::{Cookie, site_of};
use crate::model::failure::{Failure, Reason};
use crate::model::text::clip;
use crate::model::units::duration;
use crate::model::url::drop_unsent_parts;
use crate::parse::compression::too_large;

const SCRIPT: &str = include_str!("page.js");
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const OPEN_TIMEOUT: Duration = Duration::from_secs(10);
/// The extra time for taking the markup of a page whose time is up.
const GRACE: Duration = Duration::from_secs(1);
const REQUESTS_AT_ONCE: usize = 12;
const MAX_REQUESTS: usize = 2000;

struct Tab<'a> {
    context: BrowserContext<'a>,
    /// The tab's target id, which is also the id of its main frame.
    target: Value,
    session: String,
    requests: Mutex<Requests>,
}

/// A browser context, whose cookies and storage no other page sees. Dropping it closes its tab, even a hung one.
struct BrowserContext<'a> {
    chromium: &'a Chromium,
    id: Value,
}

/// The requests that a page has made.
#[derive(Default)]
struct Requests {
    started: usize,
    /// The requests that have no response yet, by their number.
    unanswered: BTreeMap<usize, (Url, SubrequestKind)>,
    /// A description of the last request that was not sent although the page's content may depend on it.
    unsent: Option<String>,
}

impl Requests {
    /// Returns the URLs of the scripts and data that the page is waiting for, among its requests after `number`.
    fn needed_after(&self, number: usize) -> impl Iterator<Item = &Url> {
        let later = self.unanswered.range(number + 1..).map(|(_, request)| request);
        later.filter(|(_, kind)| kind.may_be_needed()).map(|(url, _)| url)
    }

    /// Describes something that the page has asked for and not got, if there is anything.
    fn doubt(&self) -> Option<String> {
        if let Some(unsent) = &self.unsent {
            return Some(unsent.clone());
        }
        let url = self.needed_after(0).next()?;
        Some(format!("it was still waiting for {}", clip(url.as_str(), 200)))
    }
}

/// Measures a page's age, leaving out any time for which this process was frozen.
///
/// The page's requests went unanswered then, so its being quiet would prove nothing.
struct Stopwatch(Instant);

impl Stopwatch {
    fn start() -> Self {
        Self(Instant::now())
    }

    fn elapsed(&self) -> Duration {
        self.0.elapsed()
    }

    async fn wait_for_next_poll(&mut self) {
        let before = Instant::now();
        sleep(POLL_INTERVAL).await;
        if before.elapsed() > GRACE {
            self.0 += before.elapsed();
        }
    }
}

pub(super) async fn render(
    chromium: &Chromium,
    render_request: &RenderRequest<'_>,
    network: &impl Network,
) -> Result<Rendering, RenderError> {
    let hung = || RenderError::Broken("the browser has hung".into());
    let Ok(opened) = timeout(OPEN_TIMEOUT, Tab::open(chromium)).await else {
        chromium.kill_if_hung().await;
        return Err(hung());
    };
    let (tab, events) = opened?;
    let work = async {
        let rendering = tokio::select! {
            moved = tab.serve_requests(events, render_request, network) => moved.map(Rendering::Moved),
            page = tab.load(render_request, network) => page,
        }?;
        network.keep_cookies(tab.cookies().await?);
        Ok(rendering)
    };
    let time = if render_request.listing.is_some() { 2 * render_request.time } else { render_request.time };
    match timeout(time + GRACE, work).await {
        Ok(result) => result,
        Err(_) if chromium.kill_if_hung().await => Err(hung()),
        Err(_) => Err(RenderError::Page(too_slow(time))),
    }
}

impl<'a> Tab<'a> {
    async fn open(chromium: &'a Chromium) -> Result<(Self, mpsc::Receiver<Event>), CallError> {
        let call = |method, params| chromium.connection.call(None, method, params);
        let context = BrowserContext {
            chromium,
            id: call("Target.createBrowserContext", json!({})).await?["browserContextId"].take(),
        };
        call("Browser.setDownloadBehavior", json!({ "behavior": "deny", "browserContextId": context.id })).await?;
        let blank = json!({
            "url": "about:blank",
            "browserContextId": context.id,
            "newWindow": true,
            "width": 1366,
            "height": 900,
        });
        let target = call("Target.createTarget", blank).await?["targetId"].take();
        let attached = call("Target.attachToTarget", json!({ "targetId": target, "flatten": true })).await?;
        let session = attached["sessionId"].as_str().unwrap_or("").to_owned();
        let events = chromium.connection.events(&session);
        let tab = Self { context, target, session, requests: Mutex::default() };
        let domains = ["Inspector.enable", "Page.enable", "Fetch.enable"];
        futures_util::future::try_join_all(domains.map(|method| tab.call(method, json!({})))).await?;
        Ok((tab, events))
    }

    fn call(&self, method: &'static str, params: Value) -> impl Future<Output = Result<Value, CallError>> + use<> {
        self.context.chromium.connection.call(Some(&self.session), method, params)
    }

    fn requests(&self) -> MutexGuard<'_, Requests> {
        self.requests.lock()
    }

    /// Answers the page's requests. It returns only if the page navigates away, and gives the new URL.
    async fn serve_requests(
        &self,
        mut events: mpsc::Receiver<Event>,
        render_request: &RenderRequest<'_>,
        network: &impl Network,
    ) -> Result<Url, RenderError> {
        let mut document = Some(&render_request.document);
        let mut waiting = VecDeque::new();
        let mut fetching = FuturesUnordered::new();
        loop {
            while fetching.len() < REQUESTS_AT_ONCE
                && let Some((number, id, request)) = waiting.pop_front()
            {
                fetching.push(async move {
                    self.answer(&id, network.fetch(request).await.as_ref()).await;
                    self.requests().unanswered.remove(&number);
                });
            }
            let event = tokio::select! {
                event = events.recv() => event.ok_or(CallError::Closed)?,
                Some(()) = fetching.next() => continue,
            };
            let Event { method, mut params } = event;
            match method.as_str() {
                "Fetch.requestPaused" => {}
                "Inspector.targetCrashed" | "Inspector.detached" => {
                    return Err(RenderError::Broken("its tab has crashed".into()));
                }
                "Page.javascriptDialogOpening" => {
                    drop(self.call("Page.handleJavaScriptDialog", json!({ "accept": params["type"] != "confirm" })));
                    continue;
                }
                _ => continue,
            }
            let id = params["requestId"].take();
            let is_navigation = params["resourceType"] == "Document" && params["frameId"] == self.target;
            if is_navigation && let Some(document) = document.take() {
                drop(self.answer(&id, Some(document)));
            } else if is_navigation
                && params["request"]["method"] == "GET"
                && let Ok(mut to) = Url::parse(params["request"]["url"].as_str().unwrap_or(""))
            {
                drop_unsent_parts(&mut to);
                return Ok(to);
            } else if let Some(request) = subrequest(&params) {
                let mut requests = self.requests();
                requests.started += 1;
                let number = requests.started;
                if number > MAX_REQUESTS {
                    return Err(RenderError::Page(Failure::new(
                        Reason::TooComplex,
                        format!("it makes more than {MAX_REQUESTS} requests"),
                    )));
                }
                requests.unanswered.insert(number, (request.url.clone(), request.kind));
                waiting.push_back((number, id, request));
            } else {
                if let Some(doubt) = describe_unsent(&params, is_navigation) {
                    self.requests().unsent = Some(doubt);
                }
                drop(self.answer(&id, None));
            }
        }
    }

    /// Gives a paused request its response, or fails it. The command is sent at once, even if the future is dropped.
    fn answer(&self, id: &Value, answer: Option<&SubrequestResponse>) -> impl Future<Output = ()> + use<> {
        let sent = match answer {
            // Unlike other errors, this one leaves the page in place if it was a navigation.
            None => self.call("Fetch.failRequest", json!({ "requestId": id, "errorReason": "Aborted" })),
            Some(SubrequestResponse { status, headers, body }) => {
                let headers: Vec<_> = headers
                    .iter()
                    .flat_map(|(name, value)| [name.as_ref(), &b": "[..], value.as_bytes(), b"\0"])
                    .flatten()
                    .copied()
                    .collect();
                let fulfilment = json!({
                    "requestId": id,
                    "responseCode": status.as_u16(),
                    "responsePhrase": status.canonical_reason().unwrap_or("Unknown"),
                    "binaryResponseHeaders": BASE64_STANDARD.encode(headers),
                    "body": BASE64_STANDARD.encode(body),
                });
                self.call("Fetch.fulfillRequest", fulfilment)
            }
        };
        // An error is ignored, since the page may have cancelled the request by now.
        async { drop(sent.await) }
    }

    /// Loads the page, and gives it once it is ready or its time is up.
    async fn load(&self, render_request: &RenderRequest<'_>, network: &impl Network) -> Result<Rendering, RenderError> {
        let RenderRequest { url, max_bytes, .. } = *render_request;
        let stopwatch = Stopwatch::start();
        if let Some(error) = self.call("Page.navigate", json!({ "url": url.as_str() })).await?["errorText"].as_str() {
            let why = format!("the browser would not show it: {error}");
            return Err(Failure::new(Reason::BrowserFailed, why).into());
        }
        self.wait_until_ready(render_request, network, stopwatch).await?;
        if let Some(listing) = render_request.listing {
            network.begin_scrolling();
            self.scroll_to_end(listing, render_request.time).await?;
        }
        let doubt = self.requests().doubt();
        match self.evaluate(&format!("snapshot({}, {max_bytes})", json!(url.as_str()))).await? {
            Value::String(html) => Ok(Rendering::Page { html, doubt }),
            _ => Err(too_large(max_bytes).into()),
        }
    }

    async fn wait_until_ready(
        &self,
        RenderRequest { url, awaited, time, .. }: &RenderRequest<'_>,
        network: &impl Network,
        mut stopwatch: Stopwatch,
    ) -> Result<(), RenderError> {
        let mut readiness = Readiness::within(*time);
        loop {
            stopwatch.wait_for_next_poll().await;
            let seen = match self.evaluate(&format!("look({})", json!(awaited))).await {
                // The tab is between two documents, so there is nothing to look at yet.
                Err(CallError::Refused(..)) => continue,
                seen => seen?,
            };
            let Ok(state) = serde_json::from_value(seen) else {
                let selectors = awaited.join(", ");
                let why = format!("the browser does not understand `{selectors}`; `wait_for` must be standard CSS");
                return Err(Failure::new(Reason::CheckFailed, why).into());
            };
            let has_errors = network.has_errors();
            let requests = self.requests();
            let traffic = Traffic {
                started: requests.started,
                in_flight: requests.unanswered.len(),
                awaits_its_site: requests.needed_after(0).any(|other| site_of(other) == site_of(url)),
                has_errors,
            };
            if !readiness.is_ready(state, traffic, stopwatch.elapsed()) {
                continue;
            }
            if state.is_parsed {
                return Ok(());
            }
            let why = requests.doubt().unwrap_or("it did not load in time".into());
            return Err(Failure::new(Reason::Timeout, why).into());
        }
    }

    async fn scroll_to_end(&self, listing: ScrollTarget<'_>, time: Duration) -> Result<(), RenderError> {
        let mut scrolling = Scrolling::within(time, listing.has_next);
        let mut stopwatch = Stopwatch::start();
        let earlier_requests = self.requests().started;
        loop {
            let step = self.evaluate(&format!("scrollDown({})", json!(listing.items))).await?;
            let step =
                serde_json::from_value(step).map_err(|_| RenderError::Broken("it could not be scrolled".into()))?;
            let is_loading = self.requests().needed_after(earlier_requests).next().is_some();
            if scrolling.is_done(step, is_loading, stopwatch.elapsed())? {
                return Ok(());
            }
            stopwatch.wait_for_next_poll().await;
        }
    }

    /// Calls a function of page.js, and gives its result.
    async fn evaluate(&self, call: &str) -> Result<Value, CallError> {
        let world = json!({ "frameId": self.target, "worldName": "holdfast" });
        let context = self.call("Page.createIsolatedWorld", world).await?["executionContextId"].take();
        let expression = format!("{}.{call}", SCRIPT.trim_end().trim_end_matches(';'));
        let evaluation = json!({ "expression": expression, "contextId": context, "returnByValue": true });
        Ok(self.call("Runtime.evaluate", evaluation).await?["result"]["value"].take())
    }

    async fn cookies(&self) -> Result<Vec<(Url, Cookie)>, CallError> {
        let params = json!({ "browserContextId": self.context.id });
        let found = self.context.chromium.connection.call(None, "Storage.getCookies", params).await?;
        Ok(found["cookies"].as_array().into_iter().flatten().filter_map(cookie).collect())
    }
}

impl Drop for BrowserContext<'_> {
    fn drop(&mut self) {
        drop(self.chromium.connection.call(
            None,
            "Target.disposeBrowserContext",
            json!({ "browserContextId": self.id }),
        ));
    }
}

fn too_slow(time: Duration) -> Failure {
    Failure::new(
        Reason::Timeout,
        format!("its scripts kept the browser busy for all of {}", duration(Duration::from_secs(time.as_secs() + 1))),
    )
}
