//! robots.txt, by RFC 9309, with `Crawl-delay`.

use std::fmt::Write;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::retry::MAX_REQUESTED_WAIT;
use crate::model::url::CanonicalUrl;

/// How much of the file is read. The RFC asks for at least 500 KiB.
pub const MAX_BYTES: usize = 512 << 10;
/// How long the parsed rules may be used before the file is fetched again.
pub const LIFETIME: Duration = Duration::from_hours(24);
/// The products and platforms in browsers' own user agents.
const BROWSER_WORDS: &str = "mozilla compatible applewebkit khtml gecko chrome chromium safari firefox version mobile \
                             edg opr msie trident windows win64 x64 macintosh intel x11 linux android iphone ipad cpu";

/// The rules that apply to one crawler. The default allows everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Robots {
    /// In order of precedence: longest first, and `Allow` before an equal `Disallow`.
    rules: Vec<Rule>,
    pub crawl_delay: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Rule {
    pattern: String,
    allow: bool,
}

impl Robots {
    /// Reads the groups that name the crawler in `user_agent`, or else those for `*`.
    pub fn parse(body: &[u8], user_agent: &str) -> Self {
        let body = body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(body);
        // A long file is cut at the end of a line, since half a rule could say the opposite of the whole.
        let whole_lines = |start: &[u8]| start.iter().rposition(|&b| is_line_end(b)).unwrap_or(0);
        let body = &body[..body.get(..MAX_BYTES).map_or(body.len(), whole_lines)];

        let my_names = crawler_names(user_agent.as_bytes());
        let is_mine = |name: &&[u8]| my_names.iter().any(|mine| mine.eq_ignore_ascii_case(name));
        let mut mine: Option<Self> = None;
        let mut wildcard = Self::default();
        // Whom the current group is for. A `User-agent` line that follows a rule starts a new group.
        let mut for_me = false;
        let mut for_anyone = false;
        let mut in_rules = true;
        for (key, value) in body.split(|&b| is_line_end(b)).filter_map(field) {
            match key.as_slice() {
                b"user-agent" | b"useragent" | b"user agent" => {
                    if in_rules {
                        in_rules = false;
                        for_me = false;
                        for_anyone = false;
                    }
                    for_anyone |= value.split(u8::is_ascii_whitespace).next() == Some(b"*");
                    if crawler_names(value).iter().any(is_mine) {
                        for_me = true;
                        mine.get_or_insert_default();
                    }
                }
                b"allow" | b"disallow" | b"crawl-delay" => {
                    in_rules = true;
                    if for_me && let Some(mine) = &mut mine {
                        mine.add(&key, value);
                    }
                    if for_anyone {
                        wildcard.add(&key, value);
                    }
                }
                _ => {}
            }
        }
        let mut robots = mine.unwrap_or(wildcard);
        robots.rules.sort_by_key(|rule| std::cmp::Reverse((rule.pattern.len(), rule.allow)));
        robots
    }

    fn add(&mut self, key: &[u8], value: &[u8]) {
        if key == b"crawl-delay" {
            let seconds =
                str::from_utf8(value).ok().and_then(|text| text.parse::<f64>().ok()).filter(|seconds| *seconds > 0.0);
            let delay = Duration::try_from_secs_f64(seconds.unwrap_or(0.0)).unwrap_or(MAX_REQUESTED_WAIT);
            self.crawl_delay = self.crawl_delay.max(delay.min(MAX_REQUESTED_WAIT));
        } else if !value.is_empty() {
            let (path, anchor) = value.strip_suffix(b"$").map_or((value, ""), |path| (path, "$"));
            let parts: Vec<_> = path.split(|&b| b == b'*').map(normalize_escapes).collect();
            self.rules.push(Rule { pattern: parts.join("*") + anchor, allow: key == b"allow" });
        }
    }

    /// The `Disallow` pattern that forbids `url`, if one does.
    pub fn forbids(&self, url: &url::Url) -> Option<&str> {
        if self.rules.is_empty() || url.path() == "/robots.txt" {
            return None;
        }
        let target = normalize_escapes(url[url::Position::BeforePath..url::Position::AfterQuery].as_bytes());
        // In a query, a slash is the same however it is spelt.
        let unescape_query_slashes =
            |text: &str| text.split_once('?').map(|(path, query)| format!("{path}?{}", query.replace("%2F", "/")));
        let loose_target = unescape_query_slashes(&target);
        let applies = |Rule { pattern, .. }: &&Rule| {
            if matches(pattern, &target) {
                return true;
            }
            let Some(loose_target) = &loose_target else { return false };
            unescape_query_slashes(pattern).is_some_and(|pattern| matches(&pattern, loose_target))
        };
        let rule = self.rules.iter().find(applies)?;
        (!rule.allow).then_some(&rule.pattern)
    }

    /// Where the rules for the origin of `url` are kept.
    pub fn location(url: &CanonicalUrl) -> url::Url {
        let mut location = url.as_url().clone();
        location.set_path("/robots.txt");
        location.set_query(None);
        location
    }
}

fn is_line_end(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

fn field(line: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    let line = line.split(|&b| b == b'#').next()?;
    let colon = line.iter().position(|&b| b == b':')?;
    Some((line[..colon].trim_ascii().to_ascii_lowercase(), line[colon + 1..].trim_ascii()))
}

/// The product tokens by which a user agent names its crawler.
///
/// That is its first word, unless it poses as a browser: then it is each product or comment that is no browser's,
/// such as `ExampleBot` in `Mozilla/5.0 (compatible; ExampleBot/0.1)`.
fn crawler_names(agent: &[u8]) -> Vec<&[u8]> {
    let first = product(agent);
    let mut names = Vec::new();
    if first.eq_ignore_ascii_case(b"mozilla") {
        for part in agent.split(|byte| b"(;)".contains(byte)) {
            for (index, word) in part.trim_ascii().split(u8::is_ascii_whitespace).enumerate() {
                let name = product(word);
                let is_product = word.get(name.len()).map_or(index == 0, |&next| next == b'/');
                let is_browsers = BROWSER_WORDS.split(' ').any(|known| name.eq_ignore_ascii_case(known.as_bytes()));
                if is_product && !is_browsers {
                    names.push(name);
                }
            }
        }
    }
    if names.is_empty() {
        names.push(first);
    }
    names.retain(|name| !name.is_empty());
    names
}

/// The name that a user agent starts with: `holdfast` in `holdfast/1.0 (+https://…)`.
fn product(agent: &[u8]) -> &[u8] {
    agent.split(|&b| !(b.is_ascii_alphanumeric() || b == b'-' || b == b'_')).next().unwrap_or_default()
}

/// Normalizes the percent-encoding of a path or a pattern. Delimiters keep their spelling, since `/` and `%2F` differ.
fn normalize_escapes(mut bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    while let [first, rest @ ..] = bytes {
        let escape =
            bytes.get(..3).and_then(|escape| percent_encoding::percent_decode(escape).next().filter(|b| b != first));
        let (byte, escaped) = match escape {
            Some(byte) => (byte, true),
            None => (*first, bytes.starts_with(b"%25")),
        };
        bytes = if escaped { &rest[2..] } else { rest };
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || !escaped && b"/?&=;+".contains(&byte) {
            text.push(byte.into());
        } else {
            let _infallible = write!(text, "%{byte:02X}");
        }
    }
    text
}

/// Whether a pattern with `*` and `$` matches a path. Each literal part is taken at its first occurrence, so no pattern
/// is slow.
fn matches(pattern: &str, target: &str) -> bool {
    let (pattern, anchored) = pattern.strip_suffix('$').map_or((pattern, false), |pattern| (pattern, true));
    let mut parts = pattern.split('*');
    let Some(mut rest) = parts.next().and_then(|first| target.strip_prefix(first)) else { return false };
    if anchored {
        let Some(last) = parts.next_back() else { return rest.is_empty() };
        let Some(before) = rest.strip_suffix(last) else { return false };
        rest = before;
    }
    for part in parts {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(file: &str, path: &str) -> bool {
        let url = format!("http://h.example{path}").parse().unwrap();
        Robots::parse(file.as_bytes(), "holdfast/1.0 (+mail)").forbids(&url).is_none()
    }

    fn rule_allows(rules: &str, path: &str) -> bool {
        allows(&format!("User-agent: *\n{rules}"), path)
    }

    #[test]
    fn a_slash_in_a_query_may_be_escaped() {
        let robots = Robots::parse(b"User-agent: *\nDisallow: /a?to=https://b", "holdfast");
        assert!(robots.forbids(&"http://h.example/a?to=https%3A%2F%2Fb".parse().unwrap()).is_some());
    }

    #[test]
    fn groups_that_name_us_are_merged_and_replace_the_rest() {
        let file = "\u{feff}Disallow: /early\rUSER-AGENT: *\r\nDisallow: /star\n\nUser-agent: other\nUser-agent: HoldFast/2 # us\n\
                    Sitemap: /s.xml\nDisallow: /a\nUser-agent: holdfaster\nDisallow: /b\nUser-agent: holdfast\nDisallow: /c";
        let verdicts = ["/early", "/star", "/a", "/b", "/c"].map(|path| allows(file, path));
        assert_eq!(verdicts, [true, true, false, true, false]);
        assert!(allows("User-agent: *\nDisallow: /\nUser-agent: holdfast\nDisallow:", "/a"));
    }

    #[test]
    fn a_crawler_is_named_by_its_own_product_token_wherever_that_stands() {
        let file = b"User-agent: *\nDisallow: /star\nUser-agent: examplebot\nDisallow: /bot\n\
                     User-agent: Mozilla/4.0 (compatible; BullsEye; Windows 95)\nUser-agent: Chrome\nUser-agent: Mac\n\
                     User-agent: Linux\nUser-agent: https\nDisallow: /others";
        let chrome =
            "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120";
        for (agent, forbidden) in [
            ("ExampleBot/0.1", "/bot"),
            ("Mozilla/5.0 (compatible; ExampleBot/0.1)", "/bot"),
            ("Mozilla/5.0 (compatible;ExampleBot; +https://example.com/bot)", "/bot"),
            ("Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; ExampleBot/2.1) Chrome/120", "/bot"),
            (&format!("{chrome} ExampleBot/1.0"), "/bot"),
            (chrome, "/star"),
            ("Mozilla/5.0 (X11; Linux x86_64; compatible; ExampleBot-News/1; https://examplebot/)", "/star"),
            ("other/1.0 (like ExampleBot/0.1)", "/star"),
        ] {
            let patterns: Vec<_> = Robots::parse(file, agent).rules.into_iter().map(|rule| rule.pattern).collect();
            assert_eq!(patterns, [forbidden], "{agent}");
        }
    }

    #[test]
    fn the_longest_match_wins_and_allow_wins_a_tie() {
        assert!(rule_allows("Disallow: /a\nAllow: /a/b", "/a/b/c"));
        assert!(!rule_allows("Allow: /a\nDisallow: /a/b", "/a/b"));
        assert!(rule_allows("Disallow: /a\nAllow: /a", "/a"));
        assert!(rule_allows("Disallow: /a", "/A"));
        assert!(rule_allows("Disallow: /", "/robots.txt"));
    }

    #[test]
    fn wildcards_and_anchors() {
        for (pattern, hit, miss) in [
            ("/*.pdf$", "/a/b.pdf.pdf", "/a.pdf?x"),
            ("/$", "/", "/a"),
            ("*?sort=", "/a?sort=1", "/a?x=sort"),
            ("/a*b*a$", "/aba", "/ab"),
            ("/a$b", "/a$b", "/a"),
            ("/a%2A", "/a*", "/ab"),
        ] {
            let rule = format!("Disallow: {pattern}");
            assert!(!rule_allows(&rule, hit), "{pattern}");
            assert!(rule_allows(&rule, miss), "{pattern}");
        }
    }

    #[test]
    fn escapes_are_compared_by_what_they_mean() {
        for (pattern, path) in
            [("/ツ", "/%E3%83%84"), ("/%e3%83%84", "/ツ"), ("/%7Ea", "/~a"), ("/a b", "/a%20b"), ("/5%", "/5%25")]
        {
            assert!(!rule_allows(&format!("Disallow: {pattern}"), path), "{pattern}");
        }
        assert!(rule_allows("Disallow: /a%2Fb", "/a/b"));
    }

    #[test]
    fn a_rule_cut_by_the_size_limit_is_dropped() {
        let padding = "#".repeat(MAX_BYTES - "User-agent: *\nDisallow: /a\n\nDisallow: /".len());
        let rules = format!("Disallow: /a\n{padding}\nDisallow: /b");
        assert!(!rule_allows(&rules, "/a"));
        assert!(rule_allows(&rules, "/c"));
    }

    #[test]
    fn crawl_delay_is_bounded_and_may_be_a_fraction() {
        let delay =
            |value| Robots::parse(format!("User-agent: *\nCrawl-delay: {value}").as_bytes(), "holdfast").crawl_delay;
        assert_eq!(delay("0.5"), Duration::from_millis(500));
        assert_eq!(["-1", "NaN", "soon"].map(delay), [Duration::ZERO; 3]);
        assert_eq!(["1e30", "inf"].map(delay), [MAX_REQUESTED_WAIT; 2]);
    }
}
