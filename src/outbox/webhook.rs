//! One message as one POST, signed as Standard Webhooks describes.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use ring::hmac;
use url::Url;

use super::encoded_word::encoded_word;
use super::redirect::Redirect;
use crate::chat::{ChatRequest, ChatService, Refusal};
use crate::fetch::{self, FetchError, Fetcher, HttpRequest, OriginClient, Response, Unmetered};
use crate::model::address::Reach;
use crate::model::failure::{Reason, RetryClass};
use crate::model::message::{DeliveryError, ErrorScope, MessageContent};
use crate::model::redact::Redactor;
use crate::model::text::clip;
use crate::model::time::Timestamp;
use crate::parse::block_page;
use crate::source::{Fetch, Route, Webhook, expand, expand_in_json, signing_keys, web_address};

/// Enough of a page to tell whether it asks for a login.
const RESULT_PAGE_BYTES: u64 = 256 << 10;
/// Enough of a chat service's answer to hold its error.
const ANSWER_BYTES: u64 = 16 << 10;
/// The longest wait that an answer's body can ask for.
const MAX_WAIT: Duration = Duration::from_hours(24);
const MOVED_ADVICE: &str =
    "; a redirect is not followed, so the message may not have arrived; give the URL that it leads to";
const SIGN_IN_ADVICE: &str = " to a sign-in page; let anyone post to the webhook, or give it `headers` that sign in";

pub struct WebhookClient {
    url: Url,
    client: OriginClient,
    service: Option<&'static dyn ChatService>,
    /// Whether its messages come from the user's template, which may name variables.
    has_own_body: bool,
    keys: Vec<Vec<u8>>,
    /// The header in which a chat service takes the subject, unless the user has set that header.
    subject_header: Option<&'static str>,
}

impl WebhookClient {
    pub fn new(hook: &Webhook, route: &Route) -> Result<Self, String> {
        let url = web_address(&hook.url)?;
        let service = hook.format.chat_service();
        hook.body.as_deref().map(expand).transpose().map_err(|error| error.to_string())?;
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
            service,
            has_own_body: hook.body.is_some(),
            keys: secret.map_or(Ok(Vec::new()), signing_keys)?,
            subject_header: service.and_then(ChatService::subject_header).filter(|name| !is_set(name)),
        })
    }

    pub async fn send(&self, MessageContent { id, subject, body, .. }: &MessageContent) -> Result<(), DeliveryError> {
        let mut post = ChatRequest { method: Method::POST, url: self.url.clone(), body: body.clone() };
        if let Some(service) = self.service {
            service.prepare(&mut post, id);
        } else if self.has_own_body {
            post.body =
                expand_in_json(body).map_err(|error| DeliveryError::new(ErrorScope::Message, error.to_string()))?;
        }
        let ChatRequest { method, url, body } = post;
        let now = (Timestamp::from(SystemTime::now()).0 / 1000).to_string();
        let signatures: Vec<_> = self.keys.iter().map(|key| sign(key, id, &now, &body)).collect();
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
        let content_type = self.service.map_or("application/json", ChatService::content_type);
        let content = fetch::RequestBody::Bytes(Some(content_type), body.into());
        call(&self.client, &HttpRequest { method, headers, ..HttpRequest::new(&url, content) }, self.service).await
    }
}

/// Requests a heartbeat URL, which tells an outside monitoring service that all is well.
pub async fn ping(url: &str, certificates: Option<String>) -> Result<(), String> {
    let url = &web_address(url)?;
    let client = client_for(url, &Fetch { certificates, timeout: Duration::from_secs(10), ..Fetch::default() })?;
    let _points = crate::crash::around("send");
    call(&client, &HttpRequest::get(url), None).await.map_err(|error| error.detail)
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
/// No error quotes the URL, which may hold a secret. Of the response, it quotes only a chat service's own reason.
async fn call(
    client: &OriginClient,
    request: &HttpRequest<'_>,
    service: Option<&dyn ChatService>,
) -> Result<(), DeliveryError> {
    let url = request.url;
    let response = client.perform(request, Duration::ZERO).await.map_err(connection_error)?;
    let status = response.status();
    let Ok(Some(target)) = response.redirect() else { return judge(response, url, service).await };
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
        429 | 502..=504 => return Err(status_error(response.status(), retry_after(&response))),
        _ => {}
    }
    let start = response.start(RESULT_PAGE_BYTES, &mut Unmetered).await.map_err(connection_error)?;
    let asks_for_login = block_page::is_sign_in(&String::from_utf8_lossy(&start), url);
    Ok(if asks_for_login { Redirect::SignIn } else { Redirect::Delivered })
}

fn connection_error(error: FetchError) -> DeliveryError {
    DeliveryError::new(ErrorScope::Destination, error.into_failure().to_string())
}

/// Judges an answer that is no redirect.
async fn judge(response: Response, url: &Url, service: Option<&dyn ChatService>) -> Result<(), DeliveryError> {
    let mut status = response.status();
    let retry_after = retry_after(&response);
    let mut refusal = Refusal::default();
    // If the body cannot be read, the status stands.
    if let Some(service) = service
        && let Ok(answer) = response.start(ANSWER_BYTES, &mut Unmetered).await
    {
        refusal = service.refusal(&answer);
    }
    if (200..300).contains(&status) {
        let Some(real_status) = refusal.status else { return Ok(()) };
        status = real_status;
    }
    let mut error = status_error(status, retry_after.max(refusal.retry_after.map(|wait| wait.min(MAX_WAIT))));
    if let Some(why) = refusal.why {
        let mut redactor = Redactor::default();
        let parts = url.as_str().split(['/', '?', '&', '=']).skip(3);
        for secret in parts.filter(|part| part.contains(|c: char| c.is_ascii_digit()) && part.len() > 5) {
            redactor.add(secret);
        }
        error.detail = format!("{}: {}", error.detail, clip(&redactor.redact(&why), 200));
    }
    Err(error)
}

fn retry_after(response: &Response) -> Option<Duration> {
    response.redirect().err().and_then(|failure| failure.retry_after)
}

fn status_error(status: u16, retry_after: Option<Duration>) -> DeliveryError {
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
