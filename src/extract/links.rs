//! The further pages that a rule's `links`, or its handler, ask for.

use super::carry;
use super::checklist::Checklist;
use super::context::PageContext;
use super::extraction::Extraction;
use super::paging::is_address;
use super::parsed_page::ParsedPage;
use super::select::Node;
use crate::model::failure::Failure;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::request_data::{NewRequest, Object};
use crate::model::scope::ScopeRejection;
use crate::model::text::clip;
use crate::model::url::{CanonicalUrl, route};
use crate::source::{LinkRule, Rule, Take};

/// A page that a rule or its handler asks for.
pub struct WantedPage<'a> {
    pub url: CanonicalUrl,
    /// The rule that is to read it, if not the first that matches.
    pub rule: Option<&'a str>,
    pub carry: Object,
}

/// Adds the requests for one entry of a rule's `links`. `may_be_none` says that the page has proved that it has no
/// items, and so needs no links.
pub fn follow(
    rule: &Rule,
    link: &LinkRule,
    parsed: &ParsedPage<'_>,
    may_be_none: bool,
    context: &PageContext<'_>,
    extraction: &mut Extraction,
    checks: &mut Checklist<'_>,
) -> Result<(), Failure> {
    let links = parsed.links(&link.select);
    let handlers = click_handlers(link, parsed);
    crate::parse::page::check_base(context.base.as_str().len(), links.len(), context.source.fetch.limits())?;
    let is_rendered_route =
        |href: &str| context.resolve_for(href, link.page.as_deref()).is_some_and(|url| url.has_route());
    let (scripts, mut addresses): (Vec<_>, Vec<_>) =
        links.into_iter().partition(|(href, _)| needs_a_script(href) && !is_rendered_route(href));
    addresses.retain(|(href, _)| is_address(href) || route(href).is_some());
    let scripts: Vec<_> = scripts.into_iter().map(|(href, _)| href).chain(handlers).collect();
    extraction.omissions.extend(Omission::of_all(OmissionReason::ScriptLink, &scripts, |href| {
        let selector = &link.select;
        let href = clip(href, 100);
        format!("`links` {selector} matches \"{href}\", which works only in a browser; narrow it, or use a handler")
    }));
    let (urls, owners): (Vec<_>, Vec<_>) = resolve_all(link, addresses, context, extraction).into_iter().unzip();
    let is_usable = urls.iter().any(|url| matches!((context.admits)(url), Ok(()) | Err(ScopeRejection::Excluded(_))));
    let found = || urls.first().map_or("there are none".into(), |url| format!("all are on other hosts, such as {url}"));
    checks.expect(is_usable || may_be_none, || format!("links {}", link.select), found);
    let pages = carry::read(rule, link, urls, &owners, parsed, context, checks)?;
    let wanted = pages.into_iter().map(|(url, carry)| WantedPage { url, rule: link.page.as_deref(), carry });
    request_in_scope(wanted, context, extraction);
    Ok(())
}

/// Resolves links to URLs. Those that give none are added as omissions.
fn resolve_all<'a>(
    link: &LinkRule,
    links: Vec<(String, Node<'a>)>,
    context: &PageContext<'_>,
    extraction: &mut Extraction,
) -> Vec<(CanonicalUrl, Node<'a>)> {
    let mut urls = Vec::new();
    let mut other_schemes = Vec::new();
    let mut malformed = Vec::new();
    for (href, owner) in links {
        match context.resolve_for(&href, link.page.as_deref()) {
            Some(url) => urls.push((url, owner)),
            None if url::Url::parse(&href).is_ok_and(|url| !url.scheme().starts_with("http")) => {
                other_schemes.push(href);
            }
            None => malformed.push(href),
        }
    }
    extraction.omissions.extend(Omission::of_all(OmissionReason::OtherHost, &other_schemes, |href| {
        format!("{} is not an http or https URL", clip(href, 100))
    }));
    extraction.omissions.extend(Omission::of_all(OmissionReason::UnusableEntry, &malformed, |href| {
        let selector = &link.select;
        let href = clip(href, 100);
        format!(
            "`links` {selector} matches \"{href}\", which is not a URL; narrow it, or add unusable_entry to \
                 `tolerate`"
        )
    }));
    urls
}

/// For each match that has no address of its own, the `onclick` or `data-href` by which it stands for some page.
fn click_handlers(link: &LinkRule, parsed: &ParsedPage<'_>) -> Vec<String> {
    // Any other attribute is the address itself.
    let takes_the_link = link.select.take == Take::Match || link.select.attribute() == Some("href");
    let elements =
        if link.select.is_html() && takes_the_link { parsed.select(&link.select.of_elements()) } else { Vec::new() };
    let mut handlers = Vec::new();
    for node in elements {
        let Node::Element(element) = &node else { continue };
        let code = element.attr("onclick").filter(|code| names_a_page(code));
        let target = || element.attr("data-href").or_else(|| element.attr("data-url")).filter(|url| is_address(url));
        if let Some(handler) = code.or_else(target)
            && node.href().is_none_or(|href| !is_address(&href) && !needs_a_script(&href))
        {
            handlers.push(handler.to_string());
        }
    }
    handlers
}

/// Asks for the URLs that are in scope, and counts the others.
pub fn request_in_scope<'a>(
    links: impl IntoIterator<Item = WantedPage<'a>>,
    context: &PageContext<'_>,
    extraction: &mut Extraction,
) {
    let mut excluded = Vec::new();
    let mut offsite = Vec::new();
    for WantedPage { url, rule, carry } in links {
        match (context.admits)(&url) {
            Ok(()) => {
                let data = context.data.for_link(carry);
                extraction.new_requests.push(NewRequest { data, ..context.new_request(url, rule) });
            }
            Err(ScopeRejection::Excluded(_)) => excluded.push(url),
            Err(_) => offsite.push(url),
        }
    }
    extraction
        .omissions
        .extend(Omission::of_all(OmissionReason::Excluded, &excluded, |url| format!("{url} is excluded")));
    extraction.omissions.extend(Omission::of_all(OmissionReason::OtherHost, &offsite, |url| {
        format!("{url} is on another host; `include` can allow it")
    }));
}

/// Whether it stands for some page, as `javascript:open(7)` and `#/item/7` do, and `javascript:void(0)` does not.
fn needs_a_script(href: &str) -> bool {
    href.to_ascii_lowercase().starts_with("javascript:") && names_a_page(href) || route(href).is_some()
}

/// Whether code passes something to a function or sets `location`, as `print()` and `toggle(this)` do not.
fn names_a_page(code: &str) -> bool {
    let code = code.to_ascii_lowercase().replace(' ', "").replace("void(0)", "");
    let is_argument = |rest: &str| ![")", "this)", "event)"].iter().any(|none| rest.starts_with(none));
    code.split('(').skip(1).any(is_argument) || code.contains("location=") || code.contains("location.href=")
}

#[cfg(test)]
mod tests {
    use crate::extract::testing::read;

    #[test]
    fn a_link_that_cannot_be_followed_is_counted_unless_it_names_no_page() {
        for (link, losses) in [
            ("<a href=# onclick='open(7)'>", "1 script_link"),
            ("<a onclick=\"location.href = '/7'\">", "1 script_link"),
            ("<a href='javascript:;' data-href=/7>", "1 script_link"),
            ("<a href='javascript:go(7)' onclick='track(7)'>", "1 script_link"),
            ("<a href='http://[bad/7'>", "1 unusable_entry"),
            ("<a href=mailto:a@b.example>", "1 other_host"),
            ("<a href=/7 onclick='track(7)'>", ""),
            ("<a href=# onclick='toggle(this); return false'>", ""),
            ("<a href=#top></a><a href='javascript:void(0)'>", ""),
        ] {
            for select in ["a", "a@href"] {
                let page = read(&format!("links = '{select}'"), &format!("<a href=/1></a>{link}"));
                assert_eq!(page.losses, losses, "{select} {link}");
            }
        }
    }

    #[test]
    fn a_script_link_is_a_loss_if_it_names_something() {
        for href in ["javascript:open(7)", "JavaScript:void(show('a'))", "#/item/7", "#!item=7"] {
            assert!(super::needs_a_script(href), "{href}");
        }
        for href in ["javascript:void(0)", "javascript:;", "javascript:print()", "#", "#top", "#/", "/item(7)"] {
            assert!(!super::needs_a_script(href), "{href}");
        }
    }
}
