//! What a page shows of a login: a way to sign out, a link to sign in, or a refusal.

use std::sync::LazyLock;

use regex::Regex;
use url::Url;

use super::dom;
use super::tree::NodeRef;

const SIGN_OUT_WORDS: [&str; 9] =
    ["logout", "logoff", "signout", "signoff", "abmelden", "ausloggen", "déconnexion", "sedéconnecter", "cerrarsesión"];

static REFUSAL: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix)
        (invalid|incorrect|wrong|bad|unknown)\ (user|e-?mail|login|password|credentials)
      | (password|credentials|login)\ (is\ |are\ |was\ |were\ )?(invalid|incorrect|wrong|not\ (correct|valid))
      | (log[\ -]?[io]n|sign[\ -]?in|authentication)\ (has\ |was\ )?(failed|unsuccessful)
      | (could\ not|couldn.t|unable\ to)\ (log|sign)\ (you\ )?in
      | anmeldung\ fehlgeschlagen | falsches\ passwort | mot\ de\ passe\ incorrect | contraseña\ incorrecta";
    Regex::new(pattern).unwrap()
});

fn names_signing_out(text: &str) -> bool {
    SIGN_OUT_WORDS.contains(&text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "").as_str())
}

/// Whether a URL's last segment, or one of its parameters, names signing out.
pub fn looks_like_sign_out(url: &Url) -> bool {
    let last = url.path().rsplit('/').find(|segment| !segment.is_empty()).unwrap_or("");
    last.split('.').take(1).chain(url.query().unwrap_or("").split(['&', '='])).any(names_signing_out)
}

/// The links and buttons whose label or address says that they sign out.
pub fn sign_out_controls(page: NodeRef<'_>) -> impl Iterator<Item = NodeRef<'_>> {
    let signs_out = |control: &NodeRef<'_>| {
        let address = control.attr("href").or(control.attr("action")).unwrap_or("");
        let labels = ["value", "title", "aria-label"].into_iter().filter_map(|name| control.attr(name));
        labels.chain(address.split(['/', '?', '=', '&', '.'])).any(names_signing_out)
            || names_signing_out(&dom::start_of_text(control, 10, 40))
    };
    page.descendants().filter(|node| matches!(node.name(), Some("a" | "button" | "input" | "form"))).filter(signs_out)
}

/// Whether the answer to a login's form says that it has failed. `new_text` is what the form's page did not show.
pub fn is_refusal(page: NodeRef<'_>, new_text: &str) -> bool {
    REFUSAL.is_match(new_text) && sign_out_controls(page).next().is_none()
}

#[test]
fn a_refusal_is_told_from_a_members_page() {
    for (html, expected) in [
        ("<h1>Error</h1><p>Invalid username or password.", true),
        ("<p>Login failed. <a href=/login>Try again</a>", true),
        ("<p>Welcome back", false),
        ("<p>One login failed yesterday. <a href=/session/end><i></i>Sign out</a>", false),
        ("<p>Wrong password? Change it.<form action=/accounts/logout/></form>", false),
    ] {
        let page = dom::parse(html).unwrap();
        assert_eq!(is_refusal(page.root(), &dom::text(&page.root())), expected, "{html}");
    }
}
