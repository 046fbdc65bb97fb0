//! A fault on one page must not suppress news of the others, and a monitor that cannot see its site must say so.

use testkit::{Hit, Reply, eventually};

use crate::board::{ALL, Board, DETAIL, NOTHING, RULE, numbers, offer, offers, page};
use crate::sandbox::Sandbox;

/// Runs a number of cycles, asserts the exit code of each, and returns the text of each unread mail.
#[track_caller]
fn mails(board: &Board, cycles: usize, code: i32) -> Vec<String> {
    for _ in 0..cycles {
        board.once(code);
    }
    board.unread().into_iter().map(|mail| mail.text).collect()
}

#[track_caller]
fn assert_one(mails: &[String], phrases: &[&str]) {
    assert_eq!(mails.len(), 1, "{mails:#?}");
    assert!(phrases.iter().all(|phrase| mails[0].contains(phrase)), "{mails:#?}");
    assert!(!["rule `", "invalid_record", "job "].iter().any(|jargon| mails[0].contains(jargon)), "{mails:#?}");
}

/// A monitor of a URL list of twenty product pages.
fn shop(settings: &str) -> Board {
    let board = Board::new(Sandbox::on_sqlite(), &format!("start = []\nlists = 'urls.txt'\n{settings}"));
    board.sandbox.list((0..20).map(|item| board.site.url(format!("/p/{item}"))));
    board.serve(products(99, 30)).once(0);
    board
}

fn products(missing: usize, price_of_first: usize) -> impl Fn(&Hit) -> Reply {
    move |hit| match hit.number().unwrap() {
        item if item == missing => Reply::status(404),
        item => page(&offer(item, if item == 0 { price_of_first } else { 30 })),
    }
}

#[test]
fn a_missing_product_is_named_once_and_the_others_are_still_watched() {
    let board = shop(ALL);
    assert_one(
        &mails(board.serve(products(7, 25)), 1, 3),
        &["30 -> 25", "/p/7 could not be read", "take it out of your list"],
    );
    let next = mails(board.serve(products(7, 20)), 1, 3);
    assert!(next[0].contains("25 -> 20"), "{next:?}");
    assert!(!next[0].contains("/p/7"), "{next:?}");
    assert_one(&mails(&board, 3, 3), &["the monitor is degraded", "/p/7", "News is still sent"]);
    assert_one(
        &mails(board.serve(|_| Reply::status(500)), 3, 3),
        &["the monitor is degraded", "no news is sent", "HTTP 500"],
    );
    assert_one(&mails(board.serve(products(99, 20)), 1, 0), &["has recovered"]);
}

#[test]
fn a_tolerated_dead_product_and_a_dead_optional_feed_get_a_notice() {
    let board = shop("verify.tolerate = ['not_found']");
    assert_eq!(mails(board.serve(products(7, 30)), 2, 0), [""; 0]);
    assert_one(&mails(&board, 3, 0), &["some pages cannot be read", "/p/7"]);
    assert_one(&mails(board.serve(products(99, 30)), 2, 0), &["has recovered"]);

    let board = Board::new(
        Sandbox::on_sqlite(),
        "start = ['SITE/list', { url = 'SITE/mine', name = 'mine', optional = true }]",
    );
    board.serve(|hit| if hit.path == "/mine" { Reply::status(403) } else { offers(hit, 0..3) });
    assert_one(&mails(&board, 5, 0), &["some pages cannot be read", "\"mine\"", "HTTP 403"]);
}

#[test]
fn one_invalid_item_is_named_with_its_text_and_silences_nothing() {
    let listing = |items: &'static [usize]| {
        let odd = offer(50, 1).replace(">1<", ">Negotiable<");
        move |_: &Hit| page(&(items.iter().map(|&item| offer(item, 30)).collect::<String>() + &odd))
    };
    for (allowance, code) in [("", 3), ("max_invalid = 1", 0)] {
        let board = Board::new(Sandbox::on_sqlite(), "");
        board.edit(&format!("{ALL}\nwatch.alert_after = 9\n{RULE}{allowance}"), "");
        board.list(0..4).once(0);
        assert_one(&mails(board.serve(listing(&[0, 1, 2, 3])), 2, code), &["Item 50", "Negotiable", "null_if"]);
        for (items, subject) in [(&[0, 1, 2, 3, 4][..], "s: 1 new (Item 4)"), (&[0, 1, 2, 3], "s: 1 removed (Item 4)")]
        {
            let next = mails(board.serve(listing(items)), 1, code);
            assert_eq!(next.len(), 1, "{next:?}");
            assert!(next[0].starts_with(subject), "{next:?}");
            assert!(!next[0].contains("Negotiable"), "{next:?}");
        }
        let broken = (10..15).map(|item| offer(item, 30)).collect::<String>().replacen("b>", "em>", 6);
        assert_eq!(mails(board.serve(move |_| page(&broken)), 1, 3), [""; 0]);
    }
}

#[test]
fn a_failed_page_proves_no_removal_behind_it_and_hides_none_elsewhere() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    let rules = format!("[[page]]\nmatch = '/list'\nlinks = 'a@href'\n{}", RULE.replace("next =", "#"));
    board.edit(&format!("{ALL}\nwatch.alert_after = 9\n{rules}"), "");
    let serve = |linked: usize, failing: &'static str| {
        board.serve(move |hit| match hit.number() {
            _ if hit.path == failing => Reply::status(500),
            None => {
                Reply::html((0..linked).map(|item| format!("<a href=/p/{item}>See</a>")).collect::<Vec<_>>().concat())
            }
            Some(item) => page(&offer(item, 30)),
        })
    };
    serve(5, "").once(0);
    assert_eq!(mails(serve(5, "/list"), 1, 3), [""; 0]);
    assert_eq!(numbers(&mails(serve(4, "/p/1"), 1, 3)[0]), [4]);
    assert_eq!(serve(4, "").news(), NOTHING);
}

#[test]
fn a_listing_that_is_cut_short_reports_no_removals_and_one_that_shrinks_does() {
    let board = Board::new(Sandbox::on_sqlite(), ALL);
    board.list(0..25).once(0);
    assert_eq!(mails(board.list(0..20), 2, 3), [""; 0]);
    assert_eq!(board.list(0..25).news(), NOTHING);
    assert_eq!([board.list(5..25).news(), board.news()], [vec![], vec![0, 1, 2, 3, 4]]);
}

#[test]
fn each_feed_is_judged_for_a_drop() {
    let board = Board::new(Sandbox::on_sqlite(), &format!("start = ['SITE/list', 'SITE/small']\n{ALL}"));
    let serve = |small: usize| {
        board.serve(move |hit| {
            page(&if hit.path == "/small" { 100..small } else { 0..90 }.map(|item| offer(item, 30)).collect::<String>())
        })
    };
    serve(140).once(0);
    assert_one(&mails(serve(101), 3, 3), &["/small now gives only 1 item, down from 40", "--accept"]);
    board.sandbox.run("holdfast watch s.toml --once --accept").exits(0).says("39 removed");
}

#[test]
fn an_optional_field_that_breaks_degrades_and_keeps_its_values() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    let rule = RULE.replace("'number'", "'number', required = false");
    board.edit(&rule, "");
    board.list(0..8).once(0);
    board.serve(|_| {
        page(&(0..9).map(|item| offer(item, 30 + usize::from(item == 2))).collect::<String>().replace("b>", "em>"))
    });
    let digest = mails(&board, 2, 3);
    assert_one(&digest, &["`price` is now empty"]);
    assert_eq!(numbers(&digest[0]), [8]);
    board.edit(&rule.replace("'b'", "'em'"), "");
    assert_eq!(board.news(), [2, 8]);
}

#[test]
fn a_broken_detail_selector_gets_a_notice_and_its_items_say_what_they_lack() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.edit(&format!("{RULE}{DETAIL}"), "where.about.matches = 'Rust'");
    board.list(0..2).once(0);
    board.serve(|hit| if hit.path == "/list" { offers(hit, 0..3) } else { Reply::html("<div>Moved into a div</div>") });
    let told = mails(&board, 5, 0);
    assert_one(&told[..1], &["some pages cannot be read", "The detail page", "Field `about`"]);
    assert_one(&told[1..], &["Item 2", "no filter could check it"]);
    board.serve(|hit| if hit.path == "/list" { offers(hit, 0..3) } else { Reply::html("<p>Rust") });
    assert_one(&mails(&board, 2, 0), &["has recovered"]);
}

#[test]
fn details_are_read_again_and_exported_with_their_own_time() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    let serve = |state: &'static str| {
        board.serve(move |hit| match (hit.path.as_str(), state) {
            ("/list", _) => offers(hit, 0..1),
            (_, "down") => Reply::status(500),
            _ => Reply::html(format!("<p>{state}")),
        })
    };
    board.edit(&format!("watch.refresh_details = '3650d'\n{RULE}{DETAIL}"), "");
    serve("open").once(0);
    let first = board.sandbox.records().remove(0);
    serve("closed").once(0);
    assert_eq!((board.sandbox.records()[0]["about"].take(), board.site.count("/item/0")), ("open".into(), 1));
    let second_start = board.sandbox.job()["started_at"].take();
    assert!(board.sandbox.records()[0]["_fetched_at"].as_str() < second_start.as_str(), "{first}");

    board.edit(&format!("watch.refresh_details = '1ms'\n{RULE}{DETAIL}"), "");
    assert_eq!(serve("down").news(), NOTHING);
    assert_eq!(board.sandbox.records()[0]["about"], "open");
    assert_one(&mails(serve("closed"), 2, 0), &["about: open -> closed"]);
    board.sandbox.run("holdfast db check").exits(0);
}

#[test]
fn a_window_reads_past_a_page_of_pinned_items_and_again_after_a_failure() {
    let board = Board::new(Sandbox::on_sqlite(), "watch.window = true");
    board.list(0..60).once(0);
    assert_eq!(board.list((0..10).chain(100..103).chain(10..60)).news(), [100, 101, 102]);
    let flood = || (200..235).chain(0..60);
    board.serve(move |hit| if hit.path.ends_with("=3") { Reply::status(500) } else { offers(hit, flood()) });
    assert_eq!(numbers(&mails(&board, 1, 3)[0]).len(), 30);
    assert_eq!(board.list(flood()).news(), [230, 231, 232, 233, 234]);
}

#[test]
fn a_paused_cycle_gets_one_notice() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.once(0);
    let gate = testkit::Gate::default();
    let held = gate.clone();
    let watch = board.serve(move |hit| offers(hit, 0..4).once(&held)).sandbox.start("holdfast watch s.toml --once");
    eventually("the page is asked for", || (board.site.count("/list") == 2).then_some(()));
    watch.kill();
    gate.open();
    board.sandbox.run("holdfast jobs pause 2").exits(0);
    assert_one(&mails(&board, 2, 4), &["it is paused", "holdfast jobs resume 2"]);
}

#[test]
fn without_a_destination_the_items_are_printed() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.sandbox.source(&board.site.url("/list"), &format!("[watch]\n{RULE}"));
    let watch = || board.sandbox.run("holdfast watch s.toml --once").exits(0).stdout;
    assert_eq!(watch(), "");
    board.list(0..4);
    assert_eq!(watch(), format!("s: new: Item 3\n  price: 30\n  {}\n", board.site.url("/item/3")));
    assert_eq!(watch(), "");
}

#[test]
fn a_key_in_a_start_url_is_in_no_message() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.edit(
        &format!(
            "start = 'SITE/list?api_key=hunter'\nwatch.health_file = 'health.json'\n{}",
            RULE.replace("fields.url", "#")
        ),
        "",
    );
    board.once(0);
    let told = [mails(board.list(0..4), 1, 0), mails(board.serve(|_| Reply::status(500)), 3, 3)].concat();
    assert_eq!(told.len(), 2, "{told:?}");
    assert!(told.iter().all(|text| text.contains("api_key=***")), "{told:?}");
    assert!(!(told.concat() + &board.sandbox.read("health.json")).contains("hunter"));
}

#[test]
fn an_advertisement_is_named_once_and_hides_no_removal() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    let serve = |count: usize| {
        board.serve(move |hit| {
            let advertisement = format!("<li><h2>Sale</h2><b>ends in {}h {}m</b></li>", hit.attempt, hit.attempt);
            page(
                &((0..count).map(|item| offer(item, 30).replace("Item 3", "Sale")).collect::<String>()
                    + &advertisement),
            )
        })
    };
    board.edit(&format!("{ALL}\n{RULE}max_invalid = 1"), "");
    assert_eq!(mails(serve(4), 3, 0), [""; 0]);
    assert_one(&mails(serve(3), 2, 0), &["1 removed (Sale)"]);
}

#[test]
fn a_listing_that_ends_at_max_depth_reports_its_removals() {
    let board = Board::new(Sandbox::on_sqlite(), &format!("{ALL}\nscope.max_depth = 1"));
    let news = [0..15, 1..15, 1..15].map(|items| board.list(items).news());
    assert_eq!(news, [vec![], vec![], vec![0]]);
    assert_eq!(board.list((100..110).chain(1..15)).news().len(), 10);
    assert_eq!(board.news(), NOTHING);
}

#[test]
fn a_field_that_breaks_on_every_start_url_degrades() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    let rule = RULE.replace("'number'", "'number', required = false");
    board.edit(&format!("start = ['SITE/p/0', 'SITE/p/1', 'SITE/p/2', 'SITE/p/3']\n{rule}"), "");
    board.serve(products(99, 30)).once(0);
    board.serve(|hit| page(&offer(hit.number().unwrap(), 30).replace("b>", "em>")));
    assert_one(&mails(&board, 3, 3), &["`price` is now empty for every item, though 4 of 4"]);
}

#[test]
fn a_window_that_loses_its_pager_is_degraded() {
    let board = Board::new(Sandbox::on_sqlite(), "watch.window = true");
    assert_eq!([board.list(0..70).news(), board.news()], [NOTHING; 2]);
    assert_one(&mails(board.list(0..10), 3, 3), &["is full but has no next page"]);
}

#[test]
fn a_listing_that_outgrows_max_pages_gets_a_notice_and_one_that_is_cut_by_choice_does_not() {
    for (first, notices) in [(15, 1), (25, 0)] {
        let board = Board::new(Sandbox::on_sqlite(), "scope.max_pages = 2\nwatch.on = ['changed']");
        board.list(0..first).once(0);
        let told = mails(board.list(0..25), 4, 0);
        assert_eq!(told.len(), notices, "{told:?}");
        assert!(told.iter().all(|text| text.contains("`max_pages` of 2")), "{told:?}");
    }
}

#[test]
fn a_product_stays_one_item_wherever_it_redirects() {
    let board = Board::new(Sandbox::on_sqlite(), "");
    board.edit(&format!("start = 'SITE/lamp'\n{ALL}\n[[page]]\nfields.title = 'h2'\nfields.price = 'b'"), "");
    board.serve(|_| page(&offer(1, 30))).once(0);
    board.serve(|hit| {
        if hit.path == "/lamp" { Reply::redirect(format!("/lamp?v={}", hit.attempt)) } else { page(&offer(1, 15)) }
    });
    assert_one(&mails(&board, 3, 0), &["s: 1 changed", "30 -> 15"]);
}

#[test]
fn a_paused_recurring_crawl_gets_a_notice_once_it_has_cost_a_run() {
    let board = Board::new(Sandbox::on_sqlite(), "schedule.every = '1h'");
    board.serve(|_| Reply::silence()).sandbox.run("holdfast sources sync s.toml --apply").exits(0);
    let worker = board.sandbox.start("holdfast worker");
    board.site.wait_for("/list");
    board.sandbox.run("holdfast jobs pause 1").exits(0);
    worker.kill();
    board.sandbox.run("holdfast worker --until-idle");
    assert_eq!(board.unread(), []);
    board.sandbox.execute("UPDATE sources SET due_at = 1");
    board.sandbox.run("holdfast worker --until-idle");
    assert_eq!(board.unread().into_iter().map(|mail| mail.subject).collect::<Vec<_>>(), ["s: it is paused"]);
}

#[test]
fn a_long_run_of_broken_pages_does_not_stop_a_cycle_whose_rule_works() {
    let board = Board::new(Sandbox::on_sqlite(), "start = []\nlists = 'urls.txt'");
    board.sandbox.list((0..120).map(|item| board.site.url(format!("/p/{item}"))));
    board.serve(products(999, 30)).once(0);
    board.serve(|hit| match hit.number().unwrap() {
        5..50 => Reply::html("<p>Another layout"),
        item => page(&offer(item, if item == 119 { 15 } else { 30 })).after(2),
    });
    assert_eq!(numbers(&mails(&board, 1, 3)[0]), [119]);
}
