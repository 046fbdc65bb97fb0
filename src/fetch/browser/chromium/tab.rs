//! One tab, and the commands that read its page.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;
use url::Url;

use super::messages::cookie;
use super::process::Chromium;
use super::protocol::{CallError, Event};
use crate::fetch::cookies::{Cookie, LocalStorage};

const SCRIPT: &str = include_str!("page.js");
/// How often a call is made again because the tab was between two documents.
const TRIES_ACROSS_NAVIGATIONS: u32 = 100;
const NAVIGATION_PAUSE: Duration = Duration::from_millis(20);

/// A tab in a browser context of its own, whose cookies and storage no other page sees.
pub struct Tab {
    context: BrowserContext,
    /// The tab's target id, which is also the id of its main frame.
    target: Value,
    session: String,
    /// How long a command may take.
    patience: Duration,
}

/// Dropping it closes its tab, even a hung one.
struct BrowserContext {
    chromium: Arc<Chromium>,
    id: Value,
}

impl Tab {
    /// Opens a blank tab, and gives it with its events. Each request that it makes is paused, and is one of those.
    pub async fn open(chromium: Arc<Chromium>, patience: Duration) -> Result<(Self, mpsc::Receiver<Event>), CallError> {
        let call = |method, params| chromium.connection.call(None, method, params);
        let id = call("Target.createBrowserContext", json!({})).await?["browserContextId"].take();
        let context = BrowserContext { chromium: chromium.clone(), id };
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
        let tab = Self { context, target, session, patience };
        let domains = ["Inspector.enable", "Page.enable", "Fetch.enable"];
        futures_util::future::try_join_all(domains.map(|method| tab.send(method, json!({})))).await?;
        Ok((tab, events))
    }

    pub fn chromium(&self) -> &Chromium {
        &self.context.chromium
    }

    pub fn is_main_frame(&self, frame: &Value) -> bool {
        *frame == self.target
    }

    /// Sends a command at once, whether or not its reply is awaited. The caller sets the deadline.
    pub fn send(&self, method: &'static str, params: Value) -> impl Future<Output = Result<Value, CallError>> + use<> {
        self.chromium().connection.call(Some(&self.session), method, params)
    }

    pub async fn call(&self, method: &'static str, params: Value) -> Result<Value, CallError> {
        timeout(self.patience, self.send(method, params)).await.map_err(|_| CallError::Timeout)?
    }

    /// Calls a function of page.js with these arguments, and gives its result.
    pub async fn run<T: DeserializeOwned>(&self, function: &str, arguments: Value) -> Result<T, CallError> {
        let expression = format!("if (!globalThis.holdfast?.look) {{\n{SCRIPT}}}\nholdfast.{function}(...{arguments})");
        let mut tries = 1;
        let mut reply = loop {
            match self.evaluate(&expression).await {
                Err(CallError::Refused(..)) if tries < TRIES_ACROSS_NAVIGATIONS => tries += 1,
                reply => break reply?,
            }
            tokio::time::sleep(NAVIGATION_PAUSE).await;
        };
        if let Some(thrown) = reply.get("exceptionDetails") {
            let description = thrown["exception"]["description"].as_str().and_then(|text| text.lines().next());
            return Err(CallError::Threw(description.unwrap_or("a script has failed").into()));
        }
        serde_json::from_value(reply["result"]["value"].take()).map_err(|error| CallError::Threw(error.to_string()))
    }

    async fn evaluate(&self, expression: &str) -> Result<Value, CallError> {
        let world = json!({ "frameId": self.target, "worldName": "holdfast" });
        let context = self.call("Page.createIsolatedWorld", world).await?["executionContextId"].take();
        self.call("Runtime.evaluate", json!({ "expression": expression, "contextId": context, "returnByValue": true }))
            .await
    }

    /// A PNG of what is in view.
    pub async fn screenshot(&self) -> Result<Option<Vec<u8>>, CallError> {
        let reply = self.call("Page.captureScreenshot", json!({})).await?;
        Ok(reply["data"].as_str().and_then(|data| BASE64_STANDARD.decode(data).ok()))
    }

    pub async fn cookies(&self) -> Result<Vec<(Url, Cookie)>, CallError> {
        let params = json!({ "browserContextId": self.context.id });
        let reply = self.chromium().connection.call(None, "Storage.getCookies", params);
        let found = timeout(self.patience, reply).await.map_err(|_| CallError::Timeout)??;
        Ok(found["cookies"].as_array().into_iter().flatten().filter_map(cookie).collect())
    }

    /// Has each page of this origin start with this local storage. Gives the id of the script that does that.
    pub async fn preset_storage(&self, url: &Url, storage: &LocalStorage) -> Result<Option<Value>, CallError> {
        if storage.is_empty() {
            return Ok(None);
        }
        let origin = json!(url.origin().ascii_serialization());
        let entries = json!(storage.iter().collect::<Vec<_>>());
        let source = format!(
            "if (window === top && location.origin === {origin}) for (const entry of {entries}) localStorage.setItem(...entry)"
        );
        let script = json!({ "source": source, "worldName": "holdfast-storage" });
        self.call("Page.addScriptToEvaluateOnNewDocument", script).await.map(Some)
    }

    /// The page's origin and its local storage, if it has any.
    pub async fn storage(&self) -> Result<Option<(Url, LocalStorage)>, CallError> {
        #[derive(Deserialize)]
        struct Storage {
            origin: String,
            entries: LocalStorage,
        }
        let storage: Option<Storage> = self.run("readStorage", json!([])).await?;
        Ok(storage.and_then(|Storage { origin, entries }| Some((origin.parse().ok()?, entries))))
    }
}

impl Drop for BrowserContext {
    fn drop(&mut self) {
        let params = json!({ "browserContextId": self.id });
        drop(self.chromium.connection.call(None, "Target.disposeBrowserContext", params));
    }
}
