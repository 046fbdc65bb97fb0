//! Telling a challenge or a sign-in form from the page that was asked for, on strong evidence only.
//!
//! A word or a widget proves nothing, since articles quote the one and footers hold the other. A block page
//! has next to nothing else on it.

use url::Url;

use super::tokens::{Name, Token, Tokens};

/// The most text that a block page has. A page with more text, or with more links, has content of its own.
const MAX_TEXT_BYTES: usize = 1500;
pub const MOST_LINKS: usize = 10;

const HEADERS: [(&str, &[&str]); 3] = [
    ("cf-mitigated", &["challenge"]),
    ("x-amzn-waf-action", &["challenge", "captcha"]),
    ("x-vercel-mitigated", &["challenge"]),
];
/// Strings that are found only in vendors' challenge pages, and not in the scripts that they add to ordinary pages.
const VENDOR_MARKERS: [&str; 7] = [
    "_cf_chl_opt",
    "cf-browser-verification",
    "captcha-delivery.com",
    "px-captcha",
    "gokuprops",
    "anubis_challenge",
    "/errors/validatecaptcha",
];
const WIDGETS: [&str; 3] = ["captcha", "cf-turnstile", "challenge-form"];
/// Phrases with which a challenge asks visitors to prove that they are human.
const CHALLENGE_PHRASES: [&str; 16] = [
    "you are human",
    "you are a human",
    "you are a person",
    "you are a real person",
    "you are not a robot",
    "you are not a bot",
    "i am not a robot",
    "are you a robot",
    "are you human",
    "are you a human",
    "checking your browser",
    "human verification",
    "complete the security check",
    "enable javascript and cookies to continue",
    "detected unusual traffic",
    "pardon our interruption",
];
const FILLER_WORDS: [&str; 6] = ["please", "to continue", "verify", "prove", "confirm", "that"];
const STALLING_HEADLINES: [&str; 4] = ["just a moment", "attention required", "security check", "one more step"];
const REQUEST_OPENERS: [&str; 7] = ["please", "verify", "prove", "confirm", "checking", "enable", "our systems"];
const SIGN_IN_WORDS: [&str; 9] =
    ["login", "log-in", "log_in", "logon", "signin", "sign-in", "sign_in", "sso", "authenticate"];

/// Names the header by which a server says that its answer is a challenge.
pub fn challenge_header<T: AsRef<str>>(header: impl Fn(&'static str) -> T) -> Option<String> {
    for (name, values) in HEADERS {
        for value in values {
            if header(name).as_ref().trim().eq_ignore_ascii_case(value) {
                return Some(format!("it answered {name}: {value}"));
            }
        }
    }
    None
}

/// The visible content of a page that has little of it.
#[derive(Default)]
struct Outline {
    text: String,
    /// Its title and headings.
    headlines: Vec<String>,
    links: usize,
    /// Whether it has a text area of its own, as a contact form does.
    has_message_box: bool,
}

/// Summarizes a page. Returns `None` if it has too much text or too many links to be a block page.
fn outline(html: &str) -> Option<Outline> {
    let mut outline = Outline::default();
    let mut in_heading = false;
    for token in Tokens::new(html, false) {
        match token {
            Token::Start(tag) if tag.name == Name::A => outline.links += 1,
            Token::Start(tag) if tag.name == Name::Heading => {
                in_heading = true;
                outline.headlines.push(String::new());
            }
            Token::Start(tag) if tag.name == Name::Opaque => {
                outline.has_message_box |= tag.attribute("name").is_some_and(|name| !name.contains("captcha"));
            }
            Token::End(Name::Heading) => in_heading = false,
            Token::Raw(Name::Title, title) => outline.headlines.push(title.into()),
            Token::Text(text) if !text.trim().is_empty() => {
                outline.text.extend([" ", text.trim()]);
                if in_heading && let Some(headline) = outline.headlines.last_mut() {
                    headline.push_str(text);
                }
            }
            _ => {}
        }
        if outline.text.len() > MAX_TEXT_BYTES || outline.links > MOST_LINKS {
            return None;
        }
    }
    Some(outline)
}

fn normalize(text: &str) -> String {
    let text =
        htmlize::unescape(text).to_lowercase().replace('’', "'").replace("you're", "you are").replace("i'm", "i am");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Like [`challenge`], but goes by vendors' marks alone.
pub fn interstitial(html: &str) -> Option<String> {
    let text = normalize(&outline(html)?.text);
    vendor_marker(&html.to_ascii_lowercase(), &text)
}

fn vendor_marker(markup: &str, text: &str) -> Option<String> {
    let mark = VENDOR_MARKERS.iter().find(|mark| markup.contains(*mark) && !text.contains(*mark))?;
    Some(format!("it is a bot check ({mark})"))
}

/// Says what shows the page to be a challenge, if anything does.
pub fn challenge(html: &str) -> Option<String> {
    let outline = outline(html)?;
    if outline.has_message_box {
        return None;
    }
    let markup = html.to_ascii_lowercase();
    let text = normalize(&outline.text);
    if let Some(why) = vendor_marker(&markup, &text) {
        return Some(why);
    }
    let has_widget = WIDGETS.iter().any(|widget| {
        markup.matches(widget).count() > text.matches(widget).count() + 1 || markup.contains(&format!("{widget}\""))
    });
    let headlines: Vec<_> = outline.headlines.iter().map(|headline| normalize(headline)).collect();
    let bot_check = |phrase| format!("it is a bot check, which says \"{phrase}\"");
    for headline in &headlines {
        if let Some(phrase) = find_phrase(headline)
            && (has_widget || text.len() < 600 && says_little_but(headline, phrase))
        {
            return Some(bot_check(phrase));
        }
    }
    let is_stalling =
        headlines.iter().any(|headline| STALLING_HEADLINES.iter().any(|start| headline.starts_with(start)));
    let is_bare = text.len() < 200 && outline.links <= 2 && !markup.contains("<article");
    if let Some(phrase) = find_phrase(&text)
        && (is_stalling || is_bare && (has_widget || asks_for_proof(&text)))
    {
        return Some(bot_check(phrase));
    }
    if has_widget && (is_stalling || text.is_empty() && markup.contains("<form")) {
        return Some("it is nothing but a CAPTCHA".into());
    }
    None
}

fn find_phrase(text: &str) -> Option<&'static str> {
    CHALLENGE_PHRASES.into_iter().find(|phrase| text.contains(phrase))
}

/// Whether a headline is little more than a challenge's phrase, apart from filler words.
fn says_little_but(headline: &str, phrase: &str) -> bool {
    let mut rest = headline.to_owned();
    for word in FILLER_WORDS {
        rest = rest.replace(word, "");
    }
    rest.trim().len() <= phrase.len() + 12
}

/// Whether a text has a challenge's phrase in a sentence that addresses the visitor, and does not merely quote it.
fn asks_for_proof(text: &str) -> bool {
    text.split(['.', '!', ',', '?']).any(|sentence| {
        REQUEST_OPENERS.iter().any(|start| sentence.trim().starts_with(start)) && find_phrase(sentence).is_some()
    })
}

pub fn looks_like_sign_in(url: &Url) -> bool {
    let place = format!("{}{}", url.host_str().unwrap_or(""), url.path()).to_ascii_lowercase();
    place.split(['/', '.']).any(|part| SIGN_IN_WORDS.contains(&part) || part.ends_with("login"))
}

/// Whether the page asks for a password and has little else, or is at a sign-in address and asks for anything.
pub fn is_sign_in(html: &str, url: &Url) -> bool {
    let has_input = |kinds: &[&str]| {
        let is_wanted = |kind: &str| kinds.iter().any(|wanted| kind.eq_ignore_ascii_case(wanted));
        Tokens::new(html, false).any(|token| match token {
            Token::Start(tag) if tag.name == Name::Input => is_wanted(tag.attribute("type").unwrap_or("text")),
            _ => false,
        })
    };
    let has_little = |most: usize| outline(html).is_some_and(|outline| outline.text.len() < most);
    if looks_like_sign_in(url) {
        // An article about signing in has such an address too, and a search box.
        let asks_for_a_name = has_input(&["email"]) || has_input(&["text"]) && has_little(1000);
        let leads_back = url.query_pairs().any(|(_, value)| value.starts_with('/') || value.contains("://"));
        let names_a_user = html.contains("=username") || html.contains("=\"username\"");
        has_input(&["password"])
            || asks_for_a_name && !html.contains("<article")
            || (leads_back || names_a_user) && has_input(&["email", "text"]) && has_little(3000)
    } else {
        has_little(500) && has_input(&["password"])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_that_is_only_a_test_of_the_visitor_is_a_challenge() {
        let pages = [
            "<title>Shop</title><h1>Please prove you are a person</h1><p>This helps us keep the site fair for everyone.",
            "<title>Just a moment...</title><noscript>Enable JavaScript and cookies to continue</noscript>",
            "<title>shop.example</title><script>window._cf_chl_opt = {}</script>",
            "<p>Please verify you&rsquo;re not a robot.<form><div class=\"g-recaptcha\"></div></form>",
            "<title>One more step</title><div class=\"h-captcha\"></div>",
            "<body>Verify you are human by completing the action below.</body>",
        ];
        assert_eq!(pages.iter().find(|page| challenge(page).is_none()), None);
    }

    #[test]
    fn a_page_that_merely_mentions_or_holds_one_is_not() {
        let items = "<li><a href=/i>Lamp</a> $5".repeat(3);
        let pages = [
            &format!(
                "<h1>Offers</h1>{items}<footer><div class=\"g-recaptcha\"></div>Please confirm you are not a robot</footer>"
            ),
            "<h1>How CAPTCHAs work</h1><p>A CAPTCHA asks you to prove you are human. Sites use them against spam.",
            "<h1>Are you a robot? A short history of the CAPTCHA</h1><p>It began in 1997.",
            "<h1>Contact</h1><form><textarea name=message></textarea><div class=\"g-recaptcha\"></div>I'm not a robot</form>",
            "<title>Error 500 T-shirt</title><h1>Error 500 T-shirt</h1>",
            "<title>App</title><div id=root></div><script src=/cdn-cgi/challenge-platform/scripts/jsd/main.js></script>",
            "<h1>Just a Moment: a novel</h1><p>$12",
        ];
        assert_eq!(pages.iter().find(|page| challenge(page).is_some()), None);
    }

    #[test]
    fn a_password_box_beside_real_content_is_no_wall() {
        let form = "<form><input type=PASSWORD></form>";
        let at = |path| format!("http://h.example{path}").parse().unwrap();
        let full = format!("{form}{}", "<p>Some words. ".repeat(200));
        assert!(is_sign_in(form, &at("/")));
        assert!(is_sign_in(&full, &at("/users/sign_in")));
        assert!(!is_sign_in(&full, &at("/news")));
        let article = "<article><h1>Signing in</h1><input type=email></article>";
        assert!(is_sign_in(article, &at("/login?next=/doc")));
        assert!(!is_sign_in(article, &at("/help/login")));
    }
}
