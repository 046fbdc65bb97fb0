//! Reading the requests and cookies that Chromium describes.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderName, HeaderValue};
use serde_json::Value;
use url::Url;

use crate::fetch::browser::interface::{Subrequest, SubrequestKind};
use crate::fetch::cookies::Cookie;
use crate::model::text::clip;

/// Reads a cookie of Chromium's, and gives it with a URL of its host.
pub fn cookie(described: &Value) -> Option<(Url, Cookie)> {
    let text = |name: &str| described[name].as_str().unwrap_or("");
    let url = Url::parse(&format!("https://{}/", text("domain").trim_start_matches('.'))).ok()?;
    let mut parts = vec![format!("{}={}", text("name"), text("value")), format!("Path={}", text("path"))];
    if text("domain").starts_with('.') {
        parts.push(format!("Domain={}", text("domain")));
    }
    if let Some(expiry) = described["expires"].as_f64().filter(|&expiry| expiry > 0.0) {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        parts.push(format!("Max-Age={:.0}", expiry - now));
    }
    if described["secure"] == true {
        parts.push("Secure".into());
    }
    let cookie = Cookie::parse(parts.join("; ").as_bytes(), &url)?;
    Some((url, cookie))
}

/// Reads a paused request. Returns `None` for a kind that is never sent, such as a beacon or an event stream.
pub fn subrequest(paused: &Value, is_main_frame: bool) -> Option<Subrequest> {
    let request = &paused["request"];
    let kind = match paused["resourceType"].as_str()? {
        "Document" if is_main_frame => SubrequestKind::Navigation,
        "Document" => SubrequestKind::Frame,
        "Script" => SubrequestKind::Script,
        "XHR" | "Fetch" | "Preflight" | "Other" => SubrequestKind::Data,
        "Stylesheet" => SubrequestKind::Style,
        "Image" | "Media" | "Font" | "TextTrack" => SubrequestKind::Decoration,
        _ => return None,
    };
    let header = |(name, value): (&String, &Value)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::from_bytes(value.as_str()?.as_bytes()).ok()?))
    };
    let headers: http::HeaderMap = request["headers"].as_object()?.iter().take(200).filter_map(header).collect();
    let accepts = |start: &str| {
        headers.get(http::header::ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(start.as_bytes()))
    };
    // The browser's own request for the site's icon has no type.
    if accepts("text/event-stream") || kind == SubrequestKind::Data && accepts("image/") {
        return None;
    }
    let body = match request["postDataEntries"].as_array() {
        Some(pieces) => Some(join_pieces(pieces)?),
        None if request["hasPostData"] == true => return None,
        None => None,
    };
    let url = Url::parse(request["url"].as_str()?).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    Some(Subrequest { kind, method: request["method"].as_str()?.parse().ok()?, url, headers, body })
}

/// Joins the pieces of a request's body. Returns `None` if Chromium withholds one, as it does for a stream.
fn join_pieces(pieces: &[Value]) -> Option<Vec<u8>> {
    let mut body = Vec::new();
    for piece in pieces {
        BASE64_STANDARD.decode_vec(piece["bytes"].as_str()?, &mut body).ok()?;
    }
    Some(body)
}

/// Describes a request that is not sent, if the page's own markup could depend on it.
pub fn describe_unsent(paused: &Value, is_navigation: bool) -> Option<String> {
    let request = &paused["request"];
    let url = clip(request["url"].as_str()?, 200);
    let is_for_data = matches!(paused["resourceType"].as_str()?, "XHR" | "Fetch" | "EventSource");
    if is_navigation {
        Some(format!("it tries to submit a form to {url}, which holdfast allows only in a step of `actions`"))
    } else if is_for_data && (request["headers"]["Accept"] == "text/event-stream" || request["hasPostData"] == true) {
        Some(format!("it tries to open a stream to {url}, which holdfast does not allow"))
    } else {
        None
    }
}
