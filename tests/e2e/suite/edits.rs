//! Editing a monitor's source must never cost its user an alert, and an edit that changes no value must stay quiet.

use testkit::{Reply, eventually};

use super::new_sandbox;
use crate::board::{ALL, Board, NOTHING, RULE, numbers, offer, offers, page};
use crate::edits::{IN_DOUBT, assert_quiet_and_hides_no_news};
use crate::sandbox::sorted;

#[test]
fn an_edit_of_the_key_is_quiet_and_hides_no_news() {
    let without_url = RULE.replace("fields.url", "fields.link");
    let edits = [
        (RULE.to_owned(), format!("{RULE}fields.id = '@id'\nkey = 'id'")),
        (RULE.into(), format!("{}fields.id = '@id'\nkey = 'id'", RULE.replace("fields.url", "#"))),
        (without_url.clone(), format!("{without_url}fields.id = '@id'\nkey = 'id'")),
    ];
    for (before, after) in edits {
        assert_quiet_and_hides_no_news(new_sandbox(), &before, &after);
    }
}

#[test]
fn only_the_first_cycle_after_an_edit_is_in_doubt() {
    let board = Board::new(new_sandbox(), "");
    board.list(0..4).once(0);
    board.serve(|_| page(&[offer(0, 25), offer(1, 30), offer(4, 30)].concat().replace("b>", "em>"))).once(3);
    board.edit(&RULE.replace("'b'", "'em'"), "");
    assert_eq!(board.news(), [4, 0]);
    board.serve(|_| page(&offer(5, 30).replace("b>", "em>"))).once(0);
    assert!(!board.unread()[0].text.contains(IN_DOUBT));
}

#[test]
fn a_long_section_is_cut_to_a_count_and_a_command() {
    let board = Board::new(new_sandbox(), "");
    board.edit(&RULE.replace("next =", "# next ="), "");
    board.list(0..90).once(0);
    board.edit(RULE, "");
    board.once(0);
    let [mail] = &board.unread()[..] else { panic!() };
    assert_eq!(numbers(&mail.text), (10..60).collect::<Vec<_>>());
    assert!(mail.text.contains("30 are not shown. `holdfast export s --changes` lists them all"), "{}", mail.text);
    let events = board.sandbox.json("export s --changes");
    assert_eq!(events.len(), 80);
    for event in &events {
        assert_eq!(event["_event"], "new", "{event}");
        assert_eq!(event["_after_edit"], true, "{event}");
    }
    assert_eq!(board.sandbox.json("export 1 --changes").len(), 0);
}

#[test]
fn an_added_feed_says_what_it_brought_and_a_dropped_one_is_no_news() {
    let board = Board::new(new_sandbox(), ALL);
    let serve = |main: usize, other: usize| {
        board.serve(move |hit| offers(hit, if hit.path == "/other" { 100..other } else { 0..main }))
    };
    serve(5, 103).once(0);
    board.edit(&format!("start = ['SITE/other', 'SITE/list']\n{ALL}\n{RULE}"), "");
    assert_eq!(serve(6, 103).once(0)["cycle"]["adopted"], 3);
    let text = board.unread().remove(0).text;
    assert_eq!(numbers(&text), [5], "{text}");
    assert!(text.contains("/other, which brought 3 items"), "{text}");
    assert!(!text.contains(IN_DOUBT), "{text}");
    assert_eq!(serve(6, 104).news(), [103]);
    board.edit(&format!("start = 'SITE/other'\n{ALL}\n{RULE}"), "");
    board.once(0);
    board.once(0);
    assert_eq!(board.unread(), []);
}

#[test]
fn a_list_entry_is_watched_from_its_first_read_and_through_an_edit_of_its_cells() {
    let board = Board::new(new_sandbox(), "");
    board.edit(&format!("start = []\nlists = [{{ path = 'urls.csv', keep = ['target'] }}]\n{ALL}\n{RULE}"), "");
    let cycle = |count: usize, target: usize, price: usize| {
        let rows: Vec<_> =
            (0..count).map(|item| format!("{},{target}\n", board.site.url(format!("/p/{item}")))).collect();
        board.sandbox.write("urls.csv", format!("url,target\n{}", rows.concat()));
        board.serve(move |hit| page(&offer(hit.number().unwrap(), price))).once(0);
        board.unread().into_iter().map(|mail| mail.subject).collect::<Vec<_>>().join("; ")
    };
    assert_eq!(cycle(2, 10, 30), "");
    assert_eq!(cycle(4, 10, 30), "s: now watching more");
    assert_eq!(cycle(4, 11, 30), "");
    assert_eq!(cycle(4, 12, 25), "s: 4 changed after an edit");
    assert_eq!([cycle(3, 12, 25), cycle(3, 12, 25)], ["", ""]);
}

#[test]
fn a_new_page_of_a_sitemap_is_news_even_if_its_first_fetch_failed() {
    let board = Board::new(new_sandbox(), "start = []\nsitemaps = 'SITE/map.xml'");
    let serve = |count: usize, failing: usize| {
        let entries: Vec<_> =
            (0..count).map(|item| format!("<url><loc>{}</loc></url>", board.site.url(format!("/p/{item}")))).collect();
        board.serve(move |hit| match hit.number() {
            None => Reply::ok("application/xml", format!("<urlset>{}</urlset>", entries.concat())),
            Some(item) if item == failing => Reply::status(500),
            Some(item) => page(&offer(item, 30)),
        })
    };
    serve(3, 99).once(0);
    serve(4, 3).once(3);
    assert_eq!(serve(4, 99).news(), [3]);
}

#[test]
fn a_crawl_of_a_monitors_source_leaves_its_baseline_alone() {
    let board = Board::new(new_sandbox(), "watch = {}");
    board.list(0..2).once(0);
    board.sandbox.run("holdfast retry").exits(2).says("cycle");
    board.list(0..3).sandbox.crawl("s.toml").exits(0).says("3 records");
    assert_eq!(board.news(), [2]);
}

#[test]
fn a_parameter_that_is_stripped_from_some_keys_makes_no_new_items() {
    let board = Board::new(new_sandbox(), "watch.on = ['new', 'removed']");
    board
        .serve(|_| page(&(0..5).map(|item| offer(item, 30)).collect::<String>().replace("/item/1", "/item/1?ref=x")))
        .once(0);
    board.edit(&format!("watch.on = ['new', 'removed']\nscope.strip_params = 'ref'\n{RULE}"), "");
    assert_eq!([board.news(), board.news()], [NOTHING; 2]);
}

#[test]
fn a_running_monitor_takes_up_an_edit_and_outlives_a_broken_one() {
    let rule = format!("schedule.every = '50ms'\n{RULE}");
    let board = Board::new(new_sandbox(), "");
    board.edit(&rule, "where.title.matches = 'never'");
    let watch = board.sandbox.start("holdfast watch s.toml");
    watch.wait_to_say("is the baseline");
    let replace = |text: String| {
        board.sandbox.write("next.toml", text);
        std::fs::rename(board.sandbox.path("next.toml"), board.sandbox.path("s.toml")).unwrap();
    };
    let edited = board.sandbox.read("s.toml").replace("never", "Item");
    replace(edited.clone());
    watch.wait_to_say("has been edited");
    board.list(0..4);
    assert_eq!(numbers(&board.server.wait_for(1)[0].text), [3]);

    replace(edited.replace("items =", "itmes ="));
    let notice = board.server.wait_for(2).remove(1);
    assert_eq!(notice.subject, "s: its source file has an error", "{notice:?}");
    assert!(notice.text.contains("itmes"), "{notice:?}");
    board.list(0..5);
    assert_eq!(numbers(&board.server.wait_for(3)[2].text), [4]);
    eventually("all is sent", || (board.outbox() == ["sent"; 3]).then_some(()));
}

#[test]
fn a_broken_file_under_cron_says_when_its_store_cannot_be_opened_but_not_when_there_is_none() {
    let sandbox = new_sandbox();
    sandbox.write("s.toml", "start = ");
    assert!(!sandbox.run("holdfast watch s.toml --once").exits(2).stderr.contains("could not be sent"));
    sandbox.run("holdfast watch s.toml --once --db s.toml").exits(2).says("could not be sent");
}

#[test]
fn a_broken_file_under_cron_is_told_once() {
    let board = Board::new(new_sandbox(), "");
    board.once(0);
    board.sandbox.write("s.toml", "start = ");
    for _ in 0..2 {
        board.sandbox.run("holdfast watch s.toml --once").exits(2);
    }
    let [notice] = &board.unread()[..] else { panic!() };
    assert!(notice.text.contains("Nothing is checked"), "{}", notice.text);
}

#[test]
fn a_renamed_file_starts_from_a_copy_of_its_baseline() {
    let board = Board::new(new_sandbox(), ALL);
    let first = board.list(0..4).sandbox.run("holdfast watch s.toml --once --quiet").exits(0).says("is the baseline");
    assert!(first.stderr.contains(if board.sandbox.is_on_postgres() { "store is postgres" } else { "store is /" }));
    board.list(1..4).once(0);
    board.unread();
    let watch = |name: &str, text: &str, items| {
        board.sandbox.write(&format!("{name}.toml"), text);
        let run = board.list(items).sandbox.run(&format!("holdfast watch {name}.toml --once")).exits(0);
        (run, sorted(board.unread().into_iter().map(|mail| mail.subject)).join("; "))
    };
    let source = board.sandbox.read("s.toml");
    let (run, subjects) = watch("jobs", &source, 0..5);
    run.says("a copy of the baseline of s");
    assert_eq!(subjects, "jobs: 1 new, 1 returned");
    assert_eq!(watch("work", &source, 0..6).1, "work: 1 new (Item 5)");
    assert_eq!(watch("work", &source, 0..6).1, "");
    assert_eq!(watch("other", &source.replace("'h2'", "'li h2'"), 0..9).1, "");
    board.sandbox.run("holdfast watch --retire s").exits(0);
}

#[test]
fn what_a_killed_cycle_has_read_is_told_though_an_edit_replaces_it() {
    let board = Board::new(new_sandbox(), "");
    board.list(0..15).once(0);
    let gate = testkit::Gate::default();
    let held = gate.clone();
    board.serve(
        move |hit| if hit.path == "/list" { offers(hit, (0..16).rev()) } else { offers(hit, 0..15).once(&held) },
    );
    let watch = board.sandbox.start("holdfast watch s.toml --once");
    eventually("the second page is asked for", || (board.site.count("/list?page=1") == 2).then_some(()));
    watch.kill();
    gate.open();
    board.edit(&RULE.replace("'li'", "'ul > li'"), "");
    assert_eq!(board.list(0..15).news(), [15]);
}
