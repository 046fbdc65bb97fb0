//! What a monitor announces, and what it does not.

use serde_json::json;
use testkit::Reply;

use crate::board::{ALL, Board, DETAIL, NOTHING, RULE, numbers, offer, offers, page};
use crate::sandbox::Sandbox;

#[test]
fn broken_cycles_announce_nothing_and_leave_the_baseline() {
    let board = Board::new(Sandbox::on_sqlite(), ALL);
    assert_eq!(board.list(0..10).once(0)["cycle"]["baseline"], true);
    for (reply, code) in [(Reply::status(429), "rate_limited"), (Reply::html(""), "check_failed")] {
        let report = board.serve(move |_| reply.clone()).once(3);
        assert_eq!((&report["status"], &report["cycle"]["reasons"][0]["code"]), (&json!("degraded"), &json!(code)));
        assert_eq!(board.list(0..10).once(0)["cycle"]["discovered"], 10);
    }
    assert_eq!(board.unread(), []);
    let cycle = board.list(1..11).once(0)["cycle"].take();
    assert_eq!(
        [&cycle["new"], &cycle["removed"], &cycle["emailed"], &cycle["feeds"]["primary"]],
        [&json!(1), &json!(1), &json!(2), &json!("ok")]
    );
    assert_eq!(board.unread()[0].subject, "s: 1 new, 1 removed");
}

#[test]
fn each_change_of_a_watched_field_is_an_alert_with_both_values() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.edit(&format!("watch.on = ['changed']\n{RULE}fields.views = {{ select = 'i', watch = false }}"), "");
    for (views, price) in [30, 25, 30, 25, 25].into_iter().enumerate() {
        board.serve(move |_| page(&offer(1, price).replace("<b>", &format!("<i>{views}</i><b>")))).once(0);
    }
    let changes: Vec<_> = board
        .unread()
        .iter()
        .map(|mail| mail.text.lines().find(|line| line.contains("->")).unwrap().to_owned())
        .collect();
    assert_eq!(changes, ["  price: 30 -> 25", "  price: 25 -> 30", "  price: 30 -> 25"]);
}

#[test]
fn a_filter_lets_nulls_pass_and_the_rest_still_count_as_seen() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    let rule = RULE.replace("type = 'number'", "type = 'number', required = false");
    board.edit(&rule, "where = { title = { not_matches = '4' }, price = { min = 50 } }");
    board.list([0]).once(0);
    board.serve(|_| page(&[offer(1, 49), offer(2, 50), offer(3, 7).replace('7', ""), offer(4, 99)].concat()));
    assert_eq!(board.news(), [2, 3]);
    board.edit(&rule, "");
    assert_eq!(board.news(), NOTHING);
}

#[test]
fn a_removal_needs_a_whole_listing_and_on_several_pages_two_cycles() {
    let board = Board::new(Sandbox::on_sqlite(), ALL);
    let without = |gone: usize| (0..25).filter(move |&item| item != gone);
    let news = [99, 10, 99, 7, 7, 7].map(|gone| board.list(without(gone)).news());
    assert_eq!(news, [vec![], vec![], vec![], vec![], vec![7], vec![]]);

    let board = Board::new(Sandbox::on_sqlite(), &format!("{ALL}\nscope.max_pages = 1"));
    assert_eq!([0..25, 0..25].map(|items| board.list(items).news()), [NOTHING; 2]);
    assert_eq!(board.list([99].into_iter().chain(0..25)).news(), [99]);
    assert_eq!(board.news(), NOTHING);
}

#[test]
fn a_drop_degrades_until_it_is_accepted() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.list(0..20).once(0);
    for _ in 0..2 {
        assert_eq!(board.list(18..21).once(3)["cycle"]["reasons"][0]["code"], "records_dropped");
    }
    board.sandbox.run("holdfast watch s.toml --once --accept").exits(0);
    assert_eq!(board.news(), [20]);
}

#[test]
fn a_window_stops_at_known_items_and_misses_none_that_slip_in() {
    let board = Board::new(Sandbox::on_sqlite(), &format!("{ALL}\nwatch.window = true"));
    board.list((0..1000).rev()).once(0);
    assert_eq!(board.site.paths().len(), 20);
    // A new item appears at the top once the first page has been read.
    board.serve(|hit| offers(hit, (0..if hit.path == "/list" { 1025 } else { 1026 }).rev()));
    assert_eq!(board.news(), (1000..1025).rev().collect::<Vec<_>>());
    assert_eq!(board.list((0..1026).rev()).news(), [1025]);
    assert_eq!((board.news(), board.site.paths().len()), (vec![], 20 + 5 + 3 + 2));

    board.list(2000..2003).once(0);
    let subjects = crate::sandbox::sorted(board.unread().into_iter().map(|mail| mail.subject));
    assert_eq!(subjects, ["s: 3 new", "s: a possible gap in the news"]);
}

#[test]
fn an_optional_feed_that_fails_keeps_its_items_and_a_required_one_degrades() {
    let settings = format!(
        "start = ['SITE/list', {{ url = 'SITE/mine', name = 'personal', optional = true }}]\nretry.backoff = ['1h']\n{ALL}"
    );
    let board = Board::new(Sandbox::on_sqlite(), &settings);
    let serve = |main: Option<Vec<usize>>, mine: Option<Vec<usize>>| {
        board.serve(move |hit| {
            if hit.path == "/mine" { &mine } else { &main }
                .clone()
                .map_or(Reply::status(503), |items| offers(hit, items))
        })
    };
    serve(Some(vec![1, 2, 3]), Some(vec![3, 50])).once(0);
    let report = serve(Some(vec![1, 4]), None).once(0);
    assert_eq!(report["cycle"]["feeds"], json!({"primary": "ok", "personal": "failed"}));
    assert_eq!(numbers(&board.unread()[0].text), [4, 2]);
    let report = serve(None, Some(vec![51])).once(3);
    assert!(report["cycle"]["reasons"][0]["message"].as_str().unwrap().contains("longer than max_wait"));
    assert_eq!(numbers(&board.unread()[0].text), [51, 50]);
    assert_eq!(serve(Some(vec![1, 4]), Some(vec![51])).news(), [3]);
}

#[test]
fn details_are_fetched_for_news_alone_and_hold_up_only_their_own_item() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.edit(&format!("retry.backoff = ['1h']\nscope.max_pages = 1\n{RULE}{DETAIL}"), "");
    board.list(0..2).once(0);
    board.serve(|hit| {
        if hit.path == "/item/3" || hit.path == "/item/4" && hit.attempt == 1 {
            Reply::status(503)
        } else {
            offers(hit, 0..5)
        }
    });
    let cycle = board.once(0)["cycle"].take();
    assert_eq!([&cycle["new"], &cycle["held"], &cycle["detail_success"], &cycle["detail_failure"]], [1, 2, 1, 2]);
    assert!(board.unread()[0].text.contains("about: About 2"));
    assert_eq!([board.news(), board.news(), board.news()], [vec![4], vec![3], vec![]]);
    assert_eq!([0, 2, 3, 4].map(|item| board.site.count(&format!("/item/{item}"))), [1, 1, 4, 2]);
    assert_eq!(board.sandbox.records()[0]["about"], "About 0");

    board.serve(|hit| if hit.path == "/list" { page(&offer(0, 20)) } else { Reply::html("<p>Cheaper") }).once(0);
    assert!(board.unread().last().unwrap().text.contains("price: 30 -> 20\n  about: About 0 -> Cheaper"));
}

#[test]
fn an_item_that_is_gone_before_its_detail_is_had_is_still_announced() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.edit(&format!("{RULE}{DETAIL}"), "");
    board.list([0]).once(0);
    assert_eq!(
        board.serve(|hit| if hit.path == "/list" { offers(hit, 0..2) } else { Reply::status(404) }).news(),
        NOTHING
    );
    assert_eq!([board.list([0]).news(), board.news(), board.news()], [vec![], vec![1], vec![]]);
}

#[test]
fn a_session_id_makes_no_new_item_and_a_challenge_no_empty_listing() {
    let board = Board::new(Sandbox::on_sqlite(), ALL);
    board
        .serve(|hit| page(&offer(7, 30).replace("/item/7", &format!("/item;jsessionid=AB{}.node3?id=7", hit.attempt))));
    assert_eq!([board.news(), board.news()], [NOTHING; 2]);
    board.serve(|_| Reply::status(202).header("x-amzn-waf-action", "challenge"));
    assert_eq!(board.once(3)["cycle"]["reasons"][0]["code"], "challenge");
    assert_eq!(board.unread(), []);
}

#[test]
fn a_window_goes_by_what_its_own_feed_has_listed() {
    let board = Board::new(
        Sandbox::on_sqlite(),
        "start = ['SITE/list', { url = 'SITE/mine', optional = true }]\nwatch.window = true",
    );
    board.list(0..3).once(0);
    let shared = || (10..20).chain(0..3);
    assert_eq!(
        board
            .serve(move |hit| if hit.path == "/mine" { Reply::status(500) } else { offers(hit, shared()) })
            .news()
            .len(),
        10
    );
    board.serve(move |hit| {
        if hit.path.starts_with("/mine") { offers(hit, (10..20).chain([50, 0])) } else { offers(hit, shared()) }
    });
    assert_eq!(board.news(), [50]);
}

#[test]
fn a_limited_window_takes_no_old_item_for_new_and_no_pinned_one_for_its_edge() {
    let board = Board::new(Sandbox::on_sqlite(), "watch.window = true\nscope.max_pages = 1");
    board.list((0..50).rev()).once(0);
    assert_eq!(board.list([50].into_iter().chain((0..46).rev())).news(), [50]);
    board.list([50].into_iter().chain((100..140).rev())).once(0);
    assert_eq!(board.unread().iter().filter(|mail| mail.subject.contains("gap")).count(), 1);
}

#[test]
fn a_page_that_the_baseline_could_not_read_holds_no_news_when_it_first_is() {
    let board = Board::new(Sandbox::on_sqlite(), "verify.max_dead = 1");
    board
        .serve(|hit| if hit.path.ends_with("=1") && hit.attempt < 3 { Reply::status(500) } else { offers(hit, 0..25) });
    assert_eq!([board.news(), board.news(), board.news()], [NOTHING; 3]);
    assert_eq!(board.list(0..26).news(), [25]);
}

#[test]
fn a_change_is_announced_though_its_item_enters_another_feed_and_so_is_each_coming_and_going() {
    let board = Board::new(Sandbox::on_sqlite(), &format!("start = ['SITE/sale', 'SITE/list']\n{ALL}"));
    board.serve(|hit| page(&if hit.path == "/sale" { String::new() } else { offer(1, 10) })).once(0);
    assert_eq!(board.serve(|_| page(&offer(1, 5))).news(), [1]);
    let news =
        [false, true, false].map(|is_there| board.serve(move |_| page(&offer(1, 5).repeat(is_there.into()))).news());
    assert_eq!(news, [[1]; 3]);
}

#[test]
fn an_item_that_turns_invalid_as_another_is_mended_is_not_removed() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.edit(&format!("{ALL}\n{RULE}max_invalid = 1\n"), "");
    let with_bad = |bad: usize| {
        (0..3).map(|item| offer(item, 30).replace("30", if item == bad { "ask" } else { "30" })).collect::<String>()
    };
    let news = [0, 1].map(with_bad).map(|items| board.serve(move |_| page(&items)).news());
    assert_eq!(news, [vec![], vec![0]]);
}

#[test]
fn a_new_link_that_robots_txt_denies_hides_no_removal() {
    let board = Board::new(Sandbox::on_sqlite(), &format!("{ALL}\nscope = {{ follow = true, include = '/private/' }}"));
    for (items, links, expected) in [(0..3, "", vec![]), (0..2, "<a href=/private/1></a>", vec![2])] {
        let items: String = items.map(|item| offer(item, 30)).collect();
        board.serve(move |_| page(&format!("{items}{links}")));
        assert_eq!(board.news(), expected);
    }
}

#[test]
fn pinned_items_do_not_hide_a_page_of_news() {
    let board = Board::new(Sandbox::on_sqlite(), "watch.window = true\nscope.max_pages = 1");
    board.list(0..30).once(0);
    assert_eq!(board.list((0..5).chain(100..130)).news(), [100, 101, 102, 103, 104]);
    assert_eq!(board.list((0..5).chain(100..104).chain(200..230)).news(), [200]);
    assert_eq!(board.list((0..5).chain(200..230)).news(), NOTHING);
}

#[test]
fn a_start_url_that_is_mended_after_an_outage_announces_what_was_missed() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.list(0..4).once(0);
    board.serve(|hit| if hit.path == "/list" { Reply::status(404) } else { offers(hit, 0..10) }).once(3);
    board.edit(&format!("start = 'SITE/moved'\n{RULE}"), "");
    assert_eq!(board.news(), [4, 5, 6, 7, 8, 9]);
}
