//! Answering the requests that a tab makes.

use std::collections::{BTreeMap, VecDeque};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::{FuturesUnordered, StreamExt};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use url::Url;

use super::error::RenderError;
use super::messages::{describe_unsent, subrequest};
use super::protocol::{CallError, Event};
use super::tab::Tab;
use crate::fetch::browser::interface::{Network, SubrequestKind, SubrequestResponse};
use crate::model::failure::{Failure, Reason};
use crate::model::text::clip;
use crate::model::url::drop_unsent_parts;

const REQUESTS_AT_ONCE: usize = 12;
/// The most requests for loading a page, or for one step on it.
const MAX_REQUESTS: usize = 2000;

/// The requests that a page has made.
#[derive(Default)]
pub struct Requests {
    pub started: usize,
    /// How many had started before the latest step.
    pub before_step: usize,
    /// Whether the page may navigate, as it may once it has been clicked or typed into.
    pub may_navigate: bool,
    /// The requests that have no response yet, by their number.
    unanswered: BTreeMap<usize, (Url, SubrequestKind)>,
    /// A description of the last request that was not sent although the page's content may depend on it.
    unsent: Option<String>,
}

impl Requests {
    pub fn in_flight(&self) -> usize {
        self.unanswered.len()
    }

    pub fn begin_step(&mut self) {
        self.before_step = self.started;
    }

    /// Returns the URLs of the scripts and data that the page is waiting for, among its requests after `number`.
    pub fn needed_after(&self, number: usize) -> impl Iterator<Item = &Url> {
        let later = self.unanswered.range(number + 1..).map(|(_, request)| request);
        later.filter(|(_, kind)| kind.may_be_needed()).map(|(url, _)| url)
    }

    /// Describes something that the page has asked for and not got, if there is anything.
    pub fn doubt(&self) -> Option<String> {
        if let Some(unsent) = &self.unsent {
            return Some(unsent.clone());
        }
        let url = self.needed_after(0).next()?;
        Some(format!("it was still waiting for {}", clip(url.as_str(), 200)))
    }

    /// Notes a request, and gives its number.
    fn add(&mut self, url: &Url, kind: SubrequestKind) -> Result<usize, Failure> {
        self.started += 1;
        if self.started - self.before_step > MAX_REQUESTS {
            return Err(Failure::new(Reason::TooComplex, format!("it makes more than {MAX_REQUESTS} requests")));
        }
        self.unanswered.insert(self.started, (url.clone(), kind));
        Ok(self.started)
    }
}

/// Answers a tab's requests, the first with `document`. It returns only if the page navigates away by itself, and gives
/// the new URL.
pub async fn serve(
    tab: &Tab,
    events: &mut mpsc::Receiver<Event>,
    mut document: Option<&SubrequestResponse>,
    requests: &Mutex<Requests>,
    network: &impl Network,
) -> Result<Url, RenderError> {
    let mut waiting = VecDeque::new();
    let mut fetching = FuturesUnordered::new();
    loop {
        while fetching.len() < REQUESTS_AT_ONCE
            && let Some((number, id, request)) = waiting.pop_front()
        {
            fetching.push(async move {
                answer(tab, &id, network.fetch(request).await.as_ref()).await;
                requests.lock().unanswered.remove(&number);
            });
        }
        let Event { method, mut params } = tokio::select! {
            event = events.recv() => event.ok_or(CallError::Closed)?,
            Some(()) = fetching.next() => continue,
        };
        match method.as_str() {
            "Fetch.requestPaused" => {}
            "Inspector.targetCrashed" | "Inspector.detached" => {
                return Err(RenderError::Broken("its tab has crashed".into()));
            }
            "Page.javascriptDialogOpening" => {
                drop(tab.send("Page.handleJavaScriptDialog", json!({ "accept": params["type"] != "confirm" })));
                continue;
            }
            _ => continue,
        }
        let id = params["requestId"].take();
        let is_main_frame = tab.is_main_frame(&params["frameId"]);
        let leaves_by_itself = is_main_frame && params["resourceType"] == "Document" && !requests.lock().may_navigate;
        if leaves_by_itself && let Some(document) = document.take() {
            drop(answer(tab, &id, Some(document)));
        } else if !leaves_by_itself && let Some(request) = subrequest(&params, is_main_frame) {
            let number = requests.lock().add(&request.url, request.kind)?;
            waiting.push_back((number, id, request));
        } else {
            drop(answer(tab, &id, None));
            if leaves_by_itself && let Some(to) = target_of_get(&params["request"]) {
                return Ok(to);
            }
            if let Some(doubt) = describe_unsent(&params, leaves_by_itself) {
                requests.lock().unsent = Some(doubt);
            }
        }
    }
}

/// Where a request goes, with its fragment, if it is a GET.
fn target_of_get(request: &Value) -> Option<Url> {
    let mut url = Url::parse(request["url"].as_str().filter(|_| request["method"] == "GET")?).ok()?;
    drop_unsent_parts(&mut url);
    url.set_fragment(request["urlFragment"].as_str().and_then(crate::model::url::route));
    Some(url)
}

/// Gives a paused request its response, or fails it. The command is sent at once, even if the future is dropped.
fn answer(tab: &Tab, id: &Value, answer: Option<&SubrequestResponse>) -> impl Future<Output = ()> + use<> {
    let sent = match answer {
        // Unlike other errors, this one leaves the page in place if it was a navigation.
        None => tab.send("Fetch.failRequest", json!({ "requestId": id, "errorReason": "Aborted" })),
        Some(SubrequestResponse { status, headers, body }) => {
            let lines = headers.iter().flat_map(|(name, value)| [name.as_ref(), &b": "[..], value.as_bytes(), b"\0"]);
            let fulfilment = json!({
                "requestId": id,
                "responseCode": status.as_u16(),
                "responsePhrase": status.canonical_reason().unwrap_or("Unknown"),
                "binaryResponseHeaders": BASE64_STANDARD.encode(lines.collect::<Vec<_>>().concat()),
                "body": BASE64_STANDARD.encode(body),
            });
            tab.send("Fetch.fulfillRequest", fulfilment)
        }
    };
    // An error is ignored, since the page may have cancelled the request by now.
    async { drop(sent.await) }
}
