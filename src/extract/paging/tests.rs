//! Whole listings, each break beside its honest twin.

use std::ops::Range;

use serde_json::{Value, json};

use crate::extract::PagingHeaders;
use crate::extract::testing::{Visit, read, read_visit};
use crate::model::clue::Clue;
use crate::model::request::RequestKind;
use crate::model::request_data::NewRequest;
use crate::model::url::url;

const LINKED: &str = "items = 'li'\nempty = '.none'\nfields.url = { select = 'a', type = 'url' }\nnext = '.next'\n";
const API: &str = "format = 'json'\nitems = '$.rows[*]'\nfields.id = 'id'\nnext = { param = 'page' }\n";

/// Follows a listing from `start`, and gives its failure or its first loss. It is empty if the job would verify.
///
/// `site` is given the number that a URL ends in. It answers with a body, with `-> PATH` for a redirect, or with
/// `NAME: VALUE`, a line break and a body.
fn crawl_from(start: &str, keys: &str, site: impl Fn(usize) -> String) -> String {
    let answer = |url: &str| site(url.rsplit(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap_or(1));
    let at = |path: &str| url(&format!("http://shop.example{path}"));
    let mut next = Some(NewRequest::plain(at(start), RequestKind::Start));
    let mut omissions = Vec::new();
    let mut clues = Vec::new();
    while let Some(request) = next {
        let landing = answer(request.url.as_str()).strip_prefix("-> ").map(at);
        let reply = answer(landing.as_ref().unwrap_or(&request.url).as_str());
        let (header, text) = reply.split_once('\n').unwrap_or(("", &reply));
        let header = header.split_once(": ").map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        let headers = PagingHeaders::of(&header.into_iter().collect::<http::HeaderMap>());
        let mut page = read_visit(keys, &Visit { request: &request, landing, headers, text });
        if let Some(failure) = page.failure {
            return failure;
        }
        omissions.extend(page.extraction.omissions);
        clues.extend(page.extraction.clues.iter().map(Clue::key));
        next = page.extraction.new_requests.pop();
    }
    omissions.retain(|it| it.loss.degrades() && it.unless_found.is_none_or(|key| !clues.contains(&key)));
    omissions.first().map(|first| format!("{}: {}", first.loss, first.detail)).unwrap_or_default()
}

fn crawl(keys: &str, site: impl Fn(usize) -> String) -> String {
    crawl_from("/list", keys, site)
}

#[track_caller]
fn assert_says(found: &str, expected: &str, case: &str) {
    assert!(found.contains(expected), "{case}: {found}");
    assert_eq!(found.is_empty(), expected.is_empty(), "{case}: {found}");
}

fn items(ids: impl IntoIterator<Item = usize>) -> String {
    ids.into_iter().fold(String::new(), |all, id| all + &format!("<li><a href=/item/{id}>Lamp</a></li>"))
}

/// The items of one page in a listing of `total`, four to a page.
fn ids(page: usize, total: usize) -> Range<usize> {
    4 * page - 4..total.min(4 * page)
}

fn link(to: usize) -> String {
    format!("<a class=next href=/list?page={to}>Next</a>")
}

/// A page of a listing with 18 items on 5 pages.
fn page(number: usize) -> String {
    items(ids(number, 18)) + &if number < 5 { link(number + 1) } else { String::new() }
}

#[test]
fn a_total_is_not_met_by_pages_that_overlap() {
    for (second, expected) in [(400..800, ""), (350..750, "only 750 of 800"), (150..550, "only 550 of 800")] {
        let site = |page| if page == 1 { items(0..400) + "<p>800</p>" + &link(2) } else { items(second.clone()) };
        assert_says(&crawl(&format!("{LINKED}total = 'p'"), site), expected, &format!("{second:?}"));
    }
}

#[test]
fn p_is_a_page_number_only_if_next_counts_it_up() {
    for (next, expected) in [("", "only 4 of 50"), ("<a class=next href=?p=8>Next</a>", "")] {
        let site = |page| items(ids(page, 50)) + "<p>50</p>" + if page == 7 { next } else { "" };
        assert_says(&crawl_from("/list?p=7", &format!("{LINKED}total = 'p'"), site), expected, next);
    }
}

#[test]
fn a_first_page_is_the_last_unless_something_on_it_leads_on() {
    let lost = [
        "<a class=next href='javascript:void(0)'>Next</a>",
        "<a class=next href=#>Next</a>",
        "<a class=next href=''>Next</a>",
        "<a class=next role=button>Next</a>",
        "<a class=next href=/list data-page=2>Next</a>",
        "<nav>1 2 <a class=next href=#>Next</a></nav>",
        "<a href=/list?after=abc>Next page »</a>",
        "<a href=/list?before=2020>Older posts</a>",
        "<a href=/list-2.html>2</a>",
        "<button data-url=/more>Load more</button>",
        "<form><input type=submit value='Next page'></form>",
        "<div class=pagination><button>Next</button></div>",
        "<select name=page><option>1<option>2</select>",
        "<p>Showing 4 of 18 results",
        "<aside><a href=/list?page=2>2</a></aside>",
    ];
    let whole = [
        "<a class=next>Next</a>",
        "<a class='next disabled' href=#>Next</a>",
        "<a class='next pointer-events-none' href=/list?page=2>Next</a>",
        "<a class=next href=/list data-page=1>Next</a>",
        "<nav><b>1</b><a class=next href=#>Next</a></nav>",
        "<p>Page 1 of 1</p><a class=next href=#>Next</a>",
        "<p>Showing 4 of 4 results</p><button>Load more</button>",
        "<li hidden><a href=/item/9>Lamp</a></li><button>Load more</button>",
        "<a href=/list?delivery=1>Next day delivery</a><a href=/chairs>Next</a><a href=/list?beds=2>2</a>",
        "<button>Next</button><button>Show more</button><p>Rated 4 of 5",
        "<div class=carousel><button>Next page</button></div>",
        "<select name=per_page><option>1<option>2</select>",
        "<aside><span>Page 1 of 3</span><a href=/list?reviews_page=2>2</a></aside>",
        "<div class=reviews><p>Page 1 of 3</p><button>Load more</button></div>",
        "<span>Page 1 of 1</span><a href=/sale>2 for 1</a>",
    ];
    for (pager, expected) in lost.map(|it| (it, "next_page")).into_iter().chain(whole.map(|it| (it, ""))) {
        assert_says(&crawl(LINKED, |_| items(0..4) + pager), expected, pager);
    }
    for (rel, expected) in [("next", "next_page"), ("preload", "")] {
        assert_says(&crawl(LINKED, |_| format!("link: </more>; rel={rel}\n{}", items(0..4))), expected, rel);
    }
}

#[test]
fn a_last_page_may_have_links_that_lead_to_no_more_items() {
    for (total, pager) in [
        (20, "<a class=next href=#>Next</a>"),
        (20, "<a rel=next href=/chairs>Next category</a>"),
        (20, "<div class=carousel><a class=next href=#slides>Next</a></div>"),
        (20, "<p>Page 5 of 5</p><a class=next href=?page=6>Next</a>"),
        (18, "<link rel=next href=?page=6>"),
        (18, "<button>Load more</button>"),
    ] {
        let site = |number| match number {
            ..5 => page(number),
            5 => items(ids(5, total)) + pager,
            _ => "Nothing".into(),
        };
        assert_says(&crawl(LINKED, site), "", pager);
    }
}

#[test]
fn a_link_that_next_misses_on_a_short_page_is_tried() {
    let site = |number| match number {
        2 => items(4..7) + "<a href=?page=3>Next</a>",
        3 => items(8..12) + "<a href=?page=4>Next</a>",
        _ => page(number),
    };
    assert_says(&crawl(LINKED, site), "a link to http://shop.example/list?page=4", "");
}

#[test]
fn a_listing_is_held_to_the_length_that_its_pages_have_shown() {
    for before in ["<p>Page N of 5</p>", "<a href=?page=5>5</a>", "<p>Showing 4 of 18</p>"] {
        for (third, expected) in
            [(page(3), ""), (items(8..12), "next_page: it ends"), ("<p class=none>".into(), "retry")]
        {
            let site = |number: usize| match number {
                ..3 => page(number) + &before.replace('N', &number.to_string()),
                3 => third.clone(),
                _ => page(number),
            };
            assert_says(&crawl(LINKED, site), expected, before);
        }
    }
    let shrunk = |n| if n < 3 { page(n) + &format!("<p>Page {n} of 5") } else { items(8..12) + "<p>Page 3 of 3" };
    assert_says(&crawl(LINKED, shrunk), "", "it has shrunk");
}

#[test]
fn a_page_in_the_middle_must_be_the_one_that_was_asked_for() {
    for (third, expected) in [
        ("-> /list?page=5".into(), "it redirects to"),
        ("-> /sale/105".into(), "it redirects to"),
        (page(4), "skips http://shop.example/list?page=4"),
        (items(12..16) + "<p>Page 4 of 5</p>" + &link(4), "it says that it is page 4"),
        (items([4, 5, 6, 7, 99]) + &link(4), "repeated_page: only 1 of its 5"),
        (items(6..10) + &link(4), ""),
        ("-> /list/3/all/103".into(), ""),
    ] {
        let site = |number| match number {
            1 => page(1) + "<p>Page 1 of 5",
            3 => third.clone(),
            _ => page(number % 100),
        };
        assert_says(&crawl(LINKED, site), expected, &third);
    }
    let counted = LINKED.replace("'.next'", "{ param = 'page' }");
    let sent_away =
        |number| if number == 6 { "-> /sale/107".into() } else { items(ids(number, 18).chain(107..=number)) };
    assert_says(&crawl(&counted, sent_away), "", "the page after the last redirects to another listing");
    let padded = |number| if number < 5 { page(number) } else { items(13..17) };
    assert_says(&crawl(LINKED, padded), "", "a last page that is padded with earlier items");
    let pinned = |number| items(100..120) + &page(number);
    assert_says(&crawl(LINKED, pinned), "", "many items that are on every page");
}

fn rows(ids: Range<usize>, more: &Value) -> String {
    let mut reply = more.clone();
    reply["rows"] = ids.map(|id| json!({ "id": id })).collect();
    reply.to_string()
}

#[test]
fn an_api_is_held_to_the_total_that_it_states() {
    for (header, more, given, expected) in [
        ("", json!({"total": 18}), 8, "after 8 items, but the site stated a total of 18"),
        ("", json!({"meta": {"pagination": {"total_count": 18}}}), 16, "next_page"),
        ("x-total-count: 18\n", json!({}), 8, "next_page"),
        ("x-wp-totalpages: 5\n", json!({}), 8, "next_page"),
        ("x-total-count: 18\n", json!({"total": 18}), 18, ""),
        ("", json!({"count": 4, "stats": {"total": 900}}), 8, ""),
        ("", json!({"total": 5, "has_more": false}), 4, ""),
    ] {
        let site = |page| format!("{header}{}", rows(ids(page, given), &more));
        assert_says(&crawl(API, site), expected, &format!("{header}{more}"));
    }
    let growing = |page| rows(ids(page, 8), &json!({ "total": 7 + page }));
    assert_says(&crawl(API, growing), "", "a total that grows");
    let filtered = API.replace("[*]", "[?@.id != 2]");
    assert_says(
        &crawl(&format!("{filtered}empty = '$.rows'"), |page| rows(ids(page, 8), &json!({"total": 8}))),
        "",
        "",
    );
}

#[test]
fn a_site_that_counts_from_zero_needs_start() {
    let counted = LINKED.replace("'.next'", "{ param = 'page' }");
    for (keys, text, is_refused) in [
        (counted.clone(), items(0..4) + &link(1), true),
        (counted.replace("'page'", "'page', start = 0"), items(0..4) + &link(1), false),
        (counted, items(0..4) + "<a href=?page=1>1</a>" + &link(2), false),
        (API.into(), rows(0..4, &json!({"number": 0, "totalPages": 5})), true),
        (API.into(), rows(0..4, &json!({"number": 0, "totalPages": 1})), false),
        (API.into(), rows(0..4, &json!({"number": 1, "totalPages": 5})), false),
    ] {
        let failure = read(&keys, &text).failure;
        assert_eq!(failure.map(|why| why.contains("`start = 0`")), is_refused.then_some(true), "{text}");
    }
}

#[test]
fn a_lone_item_on_a_later_page_keeps_its_fragment() {
    let first = read(LINKED, &format!("<li><a href=/app#a></a><li><a href=/app#b></a></li>{}", link(2)));
    let request = &first.extraction.new_requests[0];
    let text = "<li><a href=/app#c></a>";
    let second = read_visit(LINKED, &Visit { request, landing: None, headers: None, text });
    assert_eq!(second.records, json!([{ "url": "http://shop.example/app#c" }]));
}

#[test]
fn a_label_is_read_only_so_far() {
    let html = "<button><object>some text here ".repeat(1000);
    let page = crate::parse::dom::parse(&html).unwrap();
    let label = super::control::Control::of(page.named("button")[0]).label();
    assert_eq!((label.len(), &label[..14]), (100, "some text here"));
}
