//! What a redirect says about the webhook request that it answers.

use url::Url;

use crate::parse::block_page::looks_like_sign_in;

/// Words in the host or path of a sign-in service, in addition to those that [`looks_like_sign_in`] knows.
const GATEWAY_WORDS: &str = "account accounts auth authorize oauth oauth2 openid saml servicelogin session sessions";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redirect {
    /// The request has been handled.
    Delivered,
    /// The request has been handled, unless the page that it leads to asks for a login.
    SeeOther,
    SignIn,
    /// The webhook is elsewhere, or nothing shows that the request has been handled.
    Moved,
}

impl Redirect {
    pub fn classify(status: u16, from: &Url, to: &Url) -> Self {
        if matches!(status, 302 | 303) && is_apps_script_result(to) {
            Self::Delivered
        } else if is_same_resource(from, to) {
            Self::Moved
        } else if is_sign_in(from, to) {
            Self::SignIn
        } else if status == 303 && from.origin() == to.origin() {
            Self::SeeOther
        } else {
            Self::Moved
        }
    }
}

/// Whether a URL is where Google Apps Script keeps a script's output. It redirects there after running the script.
fn is_apps_script_result(url: &Url) -> bool {
    let has_content_key = url.query_pairs().any(|(name, _)| name == "user_content_key");
    let is_echo = url.path().ends_with("/macros/echo") || url.path().ends_with("/echo") && has_content_key;
    is_echo || url.host_str() == Some("script.googleusercontent.com")
}

/// Whether only the scheme, the host, the query, the case or a last slash differs.
fn is_same_resource(from: &Url, to: &Url) -> bool {
    from.path().trim_end_matches('/').eq_ignore_ascii_case(to.path().trim_end_matches('/'))
}

/// Whether `to` is named like a sign-in page, or has the path of `from` in its query, as a return address.
fn is_sign_in(from: &Url, to: &Url) -> bool {
    let words_of = |url: &Url| {
        let place = format!("{}{}", url.host_str().unwrap_or(""), url.path()).to_ascii_lowercase();
        place.split(|c: char| !c.is_ascii_alphanumeric()).map(String::from).collect::<Vec<_>>()
    };
    let old_words = words_of(from);
    let new_words = words_of(to);
    let is_new = |word: &str| new_words.iter().any(|new| new == word) && old_words.iter().all(|old| old != word);
    let leads_back = to.query_pairs().any(|(_, value)| value.contains(from.path()));
    looks_like_sign_in(to) || GATEWAY_WORDS.split(' ').any(is_new) || leads_back
}

#[cfg(test)]
mod tests {
    use super::Redirect::{Delivered, Moved, SeeOther, SignIn};
    use super::*;

    #[test]
    fn only_a_redirect_to_a_result_means_delivered() {
        let from = Url::parse("http://h.example/hook").unwrap();
        for (status, to, expected) in [
            (302, "https://script.googleusercontent.com/macros/echo?user_content_key=a&lib=b", Delivered),
            (302, "https://script.googleusercontent.com/a/macros/corp.example/echo?user_content_key=a", Delivered),
            (307, "https://script.googleusercontent.com/macros/echo", Moved),
            (302, "https://accounts.google.com/ServiceLogin?continue=https://script.googleusercontent.com/", SignIn),
            (302, "https://h.example/hook", Moved),
            (303, "https://h.example/hook", Moved),
            (303, "/hook/", Moved),
            (302, "/v2/hook", Moved),
            (301, "/receipts/7", Moved),
            (303, "/receipts/7", SeeOther),
            (303, "https://other.example/receipts/7", Moved),
            (303, "/users/sign_in", SignIn),
            (303, "/oauth2/start", SignIn),
            (303, "/gate?rd=%2Fhook", SignIn),
        ] {
            assert_eq!(Redirect::classify(status, &from, &from.join(to).unwrap()), expected, "{status} {to}");
        }
    }
}
