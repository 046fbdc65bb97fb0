//! What a mail says, and how it travels.

use testkit::{MailServer, Treatment};

use crate::board::{Board, RULE, numbers, offer, page};
use crate::sandbox::{Sandbox, sorted};

pub fn board_with_news(
    sandbox: Sandbox,
    notify: &str,
    script: impl Fn(&str, usize) -> Treatment + Send + Sync + 'static,
) -> Board {
    let board = Board::with_mail(sandbox, "", MailServer::new(script));
    board.edit(RULE, notify);
    board.list(0..3).once(0);
    board.list(0..4);
    board
}

#[test]
fn two_blocks_for_one_address_send_each_notice_once() {
    let board = Board::new(Sandbox::on_sqlite(), "watch.alert_after = 1");
    let source = board.sandbox.read("s.toml");
    let block = &source[source.find("[[notify]]").unwrap()..];
    board.sandbox.write("s.toml", format!("{source}{}", block.replace("me@example.org", "Me <ME@example.org>")));
    board.serve(|_| testkit::Reply::status(500)).once(3);
    assert_eq!(board.unread().len(), 1);
}

#[test]
fn without_a_250_the_same_bytes_are_sent_again() {
    let treatments = [Treatment::TakeAndClose, Treatment::TakeAndStall, Treatment::Accept];
    let board = board_with_news(Sandbox::on_sqlite(), "timeout = '2s'", move |_, offer| treatments[offer - 1]);
    board.once(4);
    board.sandbox.run("holdfast outbox send").exits(4).says("no answer within 2s");
    assert_eq!(board.outbox(), ["pending"]);
    board.once(0);
    let mails = board.unread();
    assert_eq!(mails.len(), 3);
    assert!(mails.iter().all(|mail| *mail == mails[0]));
}

#[test]
fn tls_and_a_login_are_used_and_the_password_is_kept_nowhere() {
    for (scheme, password) in [("smtp", "${PASSWORD}"), ("smtps", "hunter%402")] {
        let board = Board::with_mail(Sandbox::on_sqlite(), "", MailServer::secure(scheme == "smtps"));
        let sandbox = &board.sandbox;
        let url = format!("{scheme}://me:{password}@127.0.0.1");
        let source = sandbox.read("s.toml").replace("smtp://127.0.0.1", &url).replace("?tls=none", "");
        sandbox.write("s.toml", &source);
        let run = |arguments: &str| sandbox.run(&format!("export PASSWORD=hunter@2; holdfast {arguments} -v"));
        run("outbox test s.toml").exits(3).says("TLS with the mail server failed");
        sandbox.write("ca.pem", board.server.authority());
        sandbox.write("s.toml", source + "ca_file = 'ca.pem'");
        run("watch s.toml --once").exits(0);
        board.list(0..4);
        assert!(!run("watch s.toml --once").exits(0).stderr.contains("hunter"));
        assert!(!sandbox.store_holds("hunter"));
        let mail = board.unread().remove(0);
        assert_eq!((mail.is_encrypted, mail.auth.as_str()), (true, "AUTH PLAIN AG1lAGh1bnRlckAy"));
    }
}

#[test]
fn a_long_digest_is_split_and_lists_each_item_once() {
    let board = board_with_news(Sandbox::on_sqlite(), "", |_, _| Treatment::Accept);
    board.serve(|_| page(&(0..500).map(|item| offer(item, 30)).collect::<String>())).once(0);
    let mails = board.unread();
    assert!(mails.len() > 2);
    assert!(mails.iter().all(|mail| mail.html.len() < 100_000));
    assert!(mails[1].subject.contains("(part 2 of"));
    assert_eq!(sorted(mails.iter().flat_map(|mail| numbers(&mail.text))), (3..500).collect::<Vec<_>>());
}

#[test]
fn a_pages_text_stays_text() {
    let board = board_with_news(Sandbox::on_sqlite(), "", |_, _| Treatment::Accept);
    board
        .serve(|_| {
            page(&offer(9, 30).replace("Item 9", "&lt;script&gt;é&#13;&#10;Bcc: x@example.org\u{1b}[2J {{ 7 * 7 }}"))
        })
        .once(0);
    let mail = board.unread().remove(0);
    assert_eq!(mail.subject, "s: 1 new (<script>é Bcc: x@example.org [2J {{ 7 * 7 }})");
    assert!(mail.html.contains("&lt;script&gt;é"));
    assert!(!mail.html.contains("<script"));
    assert!(!mail.text.contains('\u{1b}'));
    assert!(mail.raw.is_ascii());
    assert!(!mail.raw.contains("\nBcc"));
}

#[test]
fn a_title_that_looks_encoded_is_shown_as_it_is() {
    let board = board_with_news(Sandbox::on_sqlite(), "", |_, _| Treatment::Accept);
    let title = "é =?UTF-8?B?UGF5IG5vdw==?= and more words";
    board.serve(move |_| page(&offer(9, 30).replace("Item 9", title))).once(0);
    assert_eq!(board.unread()[0].subject, format!("s: 1 new ({title})"));
}

#[test]
fn a_template_replaces_ours_and_one_that_fails_costs_no_alert() {
    let board = board_with_news(Sandbox::on_sqlite(), "", |_, _| Treatment::Accept);
    board.edit(RULE, "subject = '{{ new | length }} for you'\ntemplate = 'mine.txt'");
    board.sandbox.write("mine.txt", "{% for item in new %}{{ item.title }} costs {{ item.fields.price }}{% endfor %}");
    board.once(0);
    let mail = board.unread().remove(0);
    assert_eq!((mail.subject.as_str(), mail.text.trim()), ("1 for you", "Item 3 costs 30"));
    board.sandbox.write("mine.txt", "{{ new[0].feilds.price }}");
    board.sandbox.run("holdfast outbox test s.toml").exits(3).says("template failed");
    board.unread();
    assert_eq!(board.list(0..5).news(), [4]);
}

#[test]
fn a_worker_exits_3_when_a_message_fails_for_good() {
    let board =
        board_with_news(Sandbox::on_sqlite(), "", |_, offer| Treatment::Refuse(if offer == 1 { 451 } else { 550 }));
    board.once(4);
    board.sandbox.run("holdfast worker --until-idle").exits(3).says("1 message could not be delivered");
    board.sandbox.run("holdfast worker --until-idle").exits(0);
}
