//! One message as one POST, signed as Standard Webhooks describes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName};
use ring::hmac;
use url::Url;

use crate::fetch::{self, Ask, Channel, Fetcher};
use crate::model::address::Reach;
use crate::model::failure::{Reason, RetryClass};
use crate::model::message::{Content, Extent, Rebuff};
use crate::model::time::Timestamp;
use crate::source::{Fetch, HookFormat, Route, Webhook, signing_keys, web_address};

pub struct Poster {
    url: Url,
    channel: Channel,
    format: HookFormat,
    keys: Vec<Vec<u8>>,
    has_own_title: bool,
}

impl Poster {
    pub fn new(hook: &Webhook, route: &Route) -> Result<Self, String> {
        let mut url = web_address(&hook.url)?;
        // Or Discord answers before it knows whether it has kept the message.
        if hook.format == HookFormat::Discord
            && url.path().starts_with("/api/")
            && url.query_pairs().all(|(name, _)| name != "wait")
        {
            url.query_pairs_mut().append_pair("wait", "true");
        }
        let secret =
            hook.secret.as_ref().map(|secret| secret.template().map_err(|error| error.to_string())).transpose()?;
        let settings = Fetch {
            headers: hook.headers.clone(),
            certificates: route.certificates.clone(),
            timeout: route.timeout,
            ..Fetch::default()
        };
        Ok(Self {
            channel: channel(&url, &settings)?,
            url,
            format: hook.format,
            keys: secret.map_or(Ok(Vec::new()), signing_keys)?,
            has_own_title: hook.headers.iter().any(|header| header.resolve().is_ok_and(|(name, _)| name == "title")),
        })
    }

    pub async fn send(&self, Content { id, subject, body, .. }: &Content) -> Result<(), Rebuff> {
        let now = (Timestamp::from(SystemTime::now()).0 / 1000).to_string();
        let signatures: Vec<_> = self.keys.iter().map(|key| sign(key, id, &now, body)).collect();
        let is_ntfy = self.format == HookFormat::Ntfy;
        let headers = [
            ("webhook-id", Some(id.clone())),
            ("idempotency-key", Some(id.clone())),
            ("webhook-timestamp", Some(now)),
            ("webhook-signature", (!signatures.is_empty()).then(|| signatures.join(" "))),
            ("title", (is_ntfy && !self.has_own_title).then(|| as_header(subject))),
        ];
        let headers = headers
            .into_iter()
            .filter_map(|(name, value)| Some((HeaderName::from_static(name), value?.try_into().ok()?)));
        let kind = if is_ntfy { "text/plain; charset=utf-8" } else { "application/json" };
        call(&self.channel, &self.url, headers.collect(), Some((kind, body.clone()))).await
    }
}

/// Tells a service that watches for silence that all is well.
pub async fn ping(url: &str, certificates: Option<String>) -> Result<(), String> {
    let url = &web_address(url)?;
    let channel = channel(url, &Fetch { certificates, timeout: Duration::from_secs(10), ..Fetch::default() })?;
    let _points = crate::crash::around("send");
    call(&channel, url, HeaderMap::new(), None).await.map_err(|rebuff| rebuff.detail)
}

/// The user has named it, so it may be anywhere.
fn channel(url: &Url, settings: &Fetch) -> Result<Channel, String> {
    let fetcher = Fetcher::new(settings, None).map_err(|error| error.to_string())?;
    Ok(fetcher.channel(url, fetch::Route { reach: Reach::Anywhere, named: true, http1_only: true }, Arc::default()))
}

/// No error quotes the URL or the answer, since either may hold a secret.
async fn call(
    channel: &Channel,
    url: &Url,
    headers: HeaderMap,
    body: Option<(&'static str, String)>,
) -> Result<(), Rebuff> {
    let content = body
        .map_or(fetch::Content::None, |(content_type, body)| fetch::Content::Bytes(Some(content_type), body.into()));
    let response = channel.perform(&Ask { headers, ..Ask::new(url, content) }, Duration::ZERO).await;
    let response = response.map_err(|error| Rebuff::new(Extent::Destination, error.into_failure().to_string()))?;
    let (status, retry_after) = (response.status(), response.redirect().err().and_then(|failure| failure.retry_after));
    let (extent, remark) = match status {
        200..300 => return Ok(()),
        300..400 => (Extent::Permanent, "; redirects are not followed, so give the URL that it leads to"),
        _ if Reason::of_status(status).retry_class() != RetryClass::Scheduled => (Extent::Permanent, ""),
        _ if status == 429 || retry_after.is_some() => (Extent::Destination, ""),
        _ => (Extent::Message, ""),
    };
    Err(Rebuff { retry_after, ..Rebuff::new(extent, format!("HTTP {status}{remark}")) })
}

fn sign(key: &[u8], id: &str, timestamp: &str, body: &str) -> String {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), format!("{id}.{timestamp}.{body}").as_bytes());
    format!("v1,{}", BASE64_STANDARD.encode(tag))
}

/// By RFC 2047, where it has to be.
fn as_header(text: &str) -> String {
    if text.is_ascii() && !text.contains("=?") { text.into() } else { super::encoded_word(text) }
}
