//! Signing in by a form, over plain HTTP.

use std::time::Duration;

use encoding_rs::Encoding;
use http::HeaderValue;
use http::header::{CONTENT_TYPE, ORIGIN, REFERER};
use url::Url;

use super::attempt::{LoginAttempt, after_submitting, before_submitting, failed};
use crate::crawl::context::{Credentials, SignInError};
use crate::fetch::{Body, FetchError, HttpRequest, RequestBody, Response, Unmetered};
use crate::model::failure::{Failure, Reason, RetryClass};
use crate::model::login::LoginFailureKind::Unusable;
use crate::model::request::RedirectChain;
use crate::parse::block_page;
use crate::parse::charset::{self, Hints};
use crate::parse::form::Form;
use crate::parse::page::{Document, resolve};

/// The page at the end of a request's redirects.
pub struct LoginPage {
    pub url: Url,
    pub response: Response,
    pub html: String,
    encoding: &'static Encoding,
    was_redirected: bool,
}

/// A request's body, with its content type.
type Content = (String, Vec<u8>);

pub async fn sign_in(attempt: &LoginAttempt<'_>) -> Result<Credentials, SignInError> {
    let page = fetch_login_page(attempt, attempt.login.url.as_url().clone()).await?;
    let (url, content) = {
        let tree = attempt.parse(&page.html).map_err(before_submitting)?;
        submission(attempt, &attempt.find_form(&page.html, &tree)?, &page)?
    };
    let answer = fetch(attempt, url, content, Some(&page.url)).await.map_err(after_submitting)?;
    let refusal = match answer.response.redirect() {
        Ok(_) => None,
        // The page that a site shows after a login is often missing, or not for this account.
        Err(failure) if answer.was_redirected && failure.http_status != Some(401) => None,
        Err(failure) if failure.reason.retry_class() == RetryClass::Scheduled => return Err(after_submitting(failure)),
        Err(failure) => failure.http_status,
    };
    attempt.judge(&attempt.parse(&page.html).map_err(before_submitting)?, &answer.html, refusal)
}

/// Fetches the page with the form, which must be on the login's own origin.
pub async fn fetch_login_page(attempt: &LoginAttempt<'_>, url: Url) -> Result<LoginPage, SignInError> {
    let page = fetch(attempt, url, None, None).await.map_err(before_submitting)?;
    attempt.check_origin(&page.url, "its page redirects to")?;
    match page.response.redirect() {
        // Some sites send their form with a status that says why it is shown.
        Err(failure) if !matches!(failure.http_status, Some(401 | 403)) => Err(before_submitting(failure)),
        _ => Ok(page),
    }
}

/// Where the filled form goes, and its body unless it is sent in the query.
fn submission(
    attempt: &LoginAttempt<'_>,
    form: &Form<'_>,
    page: &LoginPage,
) -> Result<(Url, Option<Content>), SignInError> {
    let needs_a_script = || failed(Unusable, "its fields are sent by a script; add `browser = true`");
    let document =
        Document::read(&page.html, false, attempt.context.source.fetch.limits()).map_err(before_submitting)?;
    let mut url = match form.setting("action") {
        _ if form.element.is_none() => return Err(needs_a_script()),
        "" => page.url.clone(),
        action => {
            resolve(&document.base(&page.url, page.encoding), action, page.encoding).ok_or_else(needs_a_script)?
        }
    };
    // A form with neither is there for its script, and sending it would put the password in a URL.
    if url.scheme() == "javascript" || form.setting("method").is_empty() && form.setting("action").is_empty() {
        return Err(needs_a_script());
    }
    attempt.check_origin(&url, "its form is sent to")?;
    let entries = form.entries(&attempt.values);
    let encoding = Encoding::for_label(form.setting("accept-charset").as_bytes()).unwrap_or(page.encoding);
    let encode: &dyn Fn(&str) -> std::borrow::Cow<'_, [u8]> = &|text| encoding.encode(text).0;
    let query = url::form_urlencoded::Serializer::new(String::new())
        .encoding_override(Some(encode))
        .extend_pairs(&entries)
        .finish();
    if !form.setting("method").eq_ignore_ascii_case("post") {
        url.set_query(Some(&query));
        return Ok((url, None));
    }
    if form.setting("enctype").eq_ignore_ascii_case("multipart/form-data") {
        return Ok((url, Some(multipart(&entries, encoding))));
    }
    Ok((url, Some(("application/x-www-form-urlencoded".into(), query.into()))))
}

fn multipart(entries: &[(String, String)], encoding: &'static Encoding) -> Content {
    let boundary = uuid::Uuid::new_v4().simple();
    let mut parts = Vec::new();
    for (name, value) in entries {
        let name = name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
        parts.push(format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n"));
    }
    parts.push(format!("--{boundary}--\r\n"));
    (format!("multipart/form-data; boundary={boundary}"), encoding.encode(&parts.concat()).0.into())
}

/// Sends a request from the page at `from`, and follows its redirects.
async fn fetch(
    attempt: &LoginAttempt<'_>,
    mut url: Url,
    mut content: Option<Content>,
    from: Option<&Url>,
) -> Result<LoginPage, FetchError> {
    let settings = &attempt.context.source.fetch;
    let mut chain = RedirectChain::default();
    loop {
        tokio::time::sleep(settings.delay_for(&attempt.login.url)).await;
        let mut response = send(attempt, &url, content.as_ref(), from).await?;
        if let Some(why) = block_page::challenge_header(|name| response.header(name)) {
            return Err(Failure::new(Reason::Challenge, why).into());
        }
        if let Ok(Some(next)) = response.redirect() {
            content = content.filter(|_| matches!(response.status(), 307 | 308));
            let holds_password =
                content.is_some() || attempt.traffic.passwords.finds_secret_in(next.as_str().as_bytes());
            if holds_password && !attempt.is_own_origin(&next) {
                let why = format!("a redirect that would take the password to {}", next.origin().ascii_serialization());
                return Err(Failure::new(Reason::OutOfScope, why).into());
            }
            chain.push(&url, next.clone())?;
            url = next;
            continue;
        }
        let bytes = match response.body(settings.max_body, true, &mut Unmetered).await? {
            Body::Whole(bytes, codings) => codings.decode(&bytes, settings.max_body)?.into_owned(),
            Body::Unread { .. } => Vec::new(),
        };
        let content_type = response.header(CONTENT_TYPE).into_owned();
        let hints = Hints {
            forced: settings.forced_encoding(),
            content_type: &content_type,
            host: url.host_str().unwrap_or(""),
        };
        let (html, encoding) = charset::decode(&bytes, hints);
        return Ok(LoginPage { html: html.into_owned(), url, response, encoding, was_redirected: !chain.0.is_empty() });
    }
}

async fn send(
    attempt: &LoginAttempt<'_>,
    url: &Url,
    content: Option<&Content>,
    from: Option<&Url>,
) -> Result<Response, FetchError> {
    let body = content.map_or(RequestBody::None, |(_, bytes)| RequestBody::Bytes(None, bytes.clone()));
    let mut request = HttpRequest::new(url, body);
    let mut headers = Vec::new();
    // A site checks these against forged requests.
    if let Some(from) = from.filter(|_| attempt.is_own_origin(url)) {
        headers.push((REFERER, from.to_string()));
    }
    if let Some((content_type, _)) = content {
        headers.extend([(ORIGIN, url.origin().ascii_serialization()), (CONTENT_TYPE, content_type.clone())]);
    }
    request
        .headers
        .extend(headers.into_iter().filter_map(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?))));
    attempt.client_for(url)?.perform(&request, Duration::ZERO).await
}
