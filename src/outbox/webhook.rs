//! One message as one POST, signed as Standard Webhooks describes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use ring::hmac;
use url::Url;

use super::encoded_word::encoded_word;
use super::redirect::Redirect;
use crate::chat::ChatService;
use crate::fetch::{self, FetchError, Fetcher, HttpRequest, OriginClient, Response, Unmetered};
use crate::model::address::Reach;
use crate::model::failure::{Reason, RetryClass};
use crate::model::message::{DeliveryError, ErrorScope, MessageContent};
use crate::model::time::Timestamp;
use crate::parse::block_page;
use crate::source::{Fetch, Route, Webhook, signing_keys, web_address};

/// Enough of a page to tell whether it asks for a login.
const RESULT_PAGE_BYTES: u64 = 256 << 10;
const MOVED_ADVICE: &str =
    "; a redirect is not followed, so the message may not have arrived; give the URL that it leads to";
const SIGN_IN_ADVICE: &str = " to a sign-in page; let anyone post to the webhook, or give it `headers` that sign in";

pub struct WebhookClient {
    url: Url,
    client: OriginClient,
    content_type: &'static str,
    keys: Vec<Vec<u8>>,
    /// The header in which a chat service takes the subject, unless the user has set that header.
    subject_header: Option<&'static str>,
}

impl WebhookClient {
    pub fn new(hook: &Webhook, route: &Route) -> Result<Self, String> {
        let mut url = web_address(&hook.url)?;
        let service = hook.format.chat_service();
        if let Some(service) = service {
            service.prepare_url(&mut url);
        }
        let is_set = |name: &str| hook.headers.iter().any(|header| header.resolve().is_ok_and(|(own, _)| own == name));
        let secret = match &hook.secret {
            Some(secret) => Some(secret.template().map_err(|error| error.to_string())?),
            None => None,
        };
        let settings = Fetch {
            headers: hook.headers.clone(),
            certificates: route.certificates.clone(),
            timeout: route.timeout,
            ..Fetch::default()
        };
        Ok(Self {
            client: client_for(&url, &settings)?,
            url,
            content_type: service.map_or("application/json", ChatService::content_type),
            keys: secret.map_or(Ok(Vec::new()), signing_keys)?,
            subject_header: service.and_then(ChatService::subject_header).filter(|name| !is_set(name)),
        })
    }

    pub async fn send(&self, MessageContent { id, subject, body, .. }: &MessageContent) -> Result<(), DeliveryError> {
        let now = (Timestamp::from(SystemTime::now()).0 / 1000).to_string();
        let signatures: Vec<_> = self.keys.iter().map(|key| sign(key, id, &now, body)).collect();
        let mut fields = vec![("webhook-id", id.clone()), ("idempotency-key", id.clone()), ("webhook-timestamp", now)];
        if !signatures.is_empty() {
            fields.push(("webhook-signature", signatures.join(" ")));
        }
        if let Some(name) = self.subject_header {
            fields.push((name, as_header(subject)));
        }
        let mut headers = HeaderMap::new();
        for (name, value) in fields {
            if let Ok(value) = HeaderValue::try_from(value) {
                headers.insert(HeaderName::from_static(name), value);
            }
        }
        call(&self.client, &self.url, headers, Some((self.content_type, body.clone()))).await
    }
}

/// Requests a heartbeat URL, which tells an outside monitoring service that all is well.
pub async fn ping(url: &str, certificates: Option<String>) -> Result<(), String> {
    let url = &web_address(url)?;
    let client = client_for(url, &Fetch { certificates, timeout: Duration::from_secs(10), ..Fetch::default() })?;
    let _points = crate::crash::around("send");
    call(&client, url, HeaderMap::new(), None).await.map_err(|error| error.detail)
}

/// Makes a client for a webhook. The user has named its URL, so the address guard does not apply.
fn client_for(url: &Url, settings: &Fetch) -> Result<OriginClient, String> {
    let fetcher = Fetcher::new(settings, None).map_err(|error| error.to_string())?;
    Ok(fetcher.client_for(
        url,
        fetch::OriginAccess { reach: Reach::Anywhere, named: true, http1_only: true, keeps_one_connection: false },
        Arc::default(),
    ))
}

/// Sends one request, and judges from the response whether it was delivered.
///
/// No error quotes the URL or the response, since either may hold a secret.
async fn call(
    client: &OriginClient,
    url: &Url,
    headers: HeaderMap,
    body: Option<(&'static str, String)>,
) -> Result<(), DeliveryError> {
    let content = match body {
        Some((content_type, body)) => fetch::RequestBody::Bytes(Some(content_type), body.into()),
        None => fetch::RequestBody::None,
    };
    let request = HttpRequest { headers, ..HttpRequest::new(url, content) };
    let response = client.perform(&request, Duration::ZERO).await.map_err(connection_error)?;
    let status = response.status();
    if (200..300).contains(&status) {
        return Ok(());
    }
    let Ok(Some(target)) = response.redirect() else { return Err(status_error(&response)) };
    let mut redirect = Redirect::classify(status, url, &target);
    if redirect == Redirect::SeeOther {
        redirect = check_result_page(client, &target).await?;
    }
    let remark = match redirect {
        Redirect::Delivered => return Ok(()),
        Redirect::SignIn => SIGN_IN_ADVICE,
        Redirect::SeeOther | Redirect::Moved => MOVED_ADVICE,
    };
    Err(DeliveryError::new(ErrorScope::Permanent, format!("HTTP {status}{remark}")))
}

/// Fetches the page that a 303 names, since a login gateway answers a POST with 303 too.
async fn check_result_page(client: &OriginClient, url: &Url) -> Result<Redirect, DeliveryError> {
    let response = client.perform(&HttpRequest::get(url), Duration::ZERO).await.map_err(connection_error)?;
    match response.status() {
        300..=399 => return Ok(Redirect::Moved),
        401 | 403 | 407 => return Ok(Redirect::SignIn),
        // It may be a maintenance page, to which every request is sent.
        429 | 502..=504 => return Err(status_error(&response)),
        _ => {}
    }
    let start = response.start(RESULT_PAGE_BYTES, &mut Unmetered).await.map_err(connection_error)?;
    let asks_for_login = block_page::is_sign_in(&String::from_utf8_lossy(&start), url);
    Ok(if asks_for_login { Redirect::SignIn } else { Redirect::Delivered })
}

fn connection_error(error: FetchError) -> DeliveryError {
    DeliveryError::new(ErrorScope::Destination, error.into_failure().to_string())
}

fn status_error(response: &Response) -> DeliveryError {
    let status = response.status();
    let retry_after = response.redirect().err().and_then(|failure| failure.retry_after);
    let scope = if (300..400).contains(&status) || Reason::of_status(status).retry_class() != RetryClass::Scheduled {
        ErrorScope::Permanent
    } else if status == 429 || retry_after.is_some() {
        ErrorScope::Destination
    } else {
        ErrorScope::Message
    };
    DeliveryError { retry_after, is_quota: status == 429, ..DeliveryError::new(scope, format!("HTTP {status}")) }
}

fn sign(key: &[u8], id: &str, timestamp: &str, body: &str) -> String {
    let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), format!("{id}.{timestamp}.{body}").as_bytes());
    format!("v1,{}", BASE64_STANDARD.encode(tag))
}

/// Encodes a text for a header by RFC 2047, unless it is safe as it is.
fn as_header(text: &str) -> String {
    if text.is_ascii() && !text.contains("=?") { text.into() } else { encoded_word(text) }
}
