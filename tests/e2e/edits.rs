//! Edits of a monitor's source that leave its items' keys as they were.

use testkit::Reply;

use crate::board::{ALL, Board, RULE, offer, page};
use crate::sandbox::Sandbox;

pub const IN_DOUBT: &str = "PERHAPS DUE TO THE EDIT";

/// A listing of the items with these numbers. Those numbered below `halved` are at half price.
fn priced(items: std::ops::Range<usize>, halved: usize) -> Reply {
    page(&items.map(|item| offer(item, if item < halved { 15 } else { 30 })).collect::<String>())
}

/// Edits a source while its site changes, and edits it back while the site is quiet.
pub fn assert_quiet_and_hides_no_news(sandbox: Sandbox, before: &str, after: &str) {
    let board = Board::new(sandbox, "");
    let edit = |rule: &str| board.edit(&format!("{ALL}\n{rule}"), "");
    edit(before);
    board.serve(|_| priced(0..20, 0)).once(0);
    edit(after);
    board.serve(|_| priced(1..26, 8)).once(0);
    let [mail] = &board.unread()[..] else { panic!("{after}") };
    assert_eq!(mail.subject, "s: 6 new, 7 changed, 1 removed after an edit", "{after}");
    assert!(mail.text.contains(IN_DOUBT), "{after}");
    assert!(mail.html.contains("may be due to the edit"), "{after}");
    edit(before);
    board.once(0);
    assert_eq!(board.unread(), [], "{after}");
}

#[test]
fn an_edit_is_quiet_and_hides_no_news() {
    let edits = [
        (RULE.to_owned(), RULE.replace("'li'", "'ul > li'")),
        (RULE.into(), format!("{RULE}ignore = '.ad'")),
        (RULE.into(), RULE.replace("a[rel=next]", "a.next")),
        (RULE.into(), format!("start = 'SITE/list?lang=en'\n{RULE}")),
        (RULE.into(), RULE.replace("'b'", "'a + b'")),
        (RULE.into(), RULE.replace("'number'", "'number', required = false, null_if = 'ask'")),
        (RULE.into(), RULE.replace("type = 'number'", "type = 'text'")),
        (RULE.into(), RULE.replace("fields.price", "fields.cost")),
    ];
    for (before, after) in edits {
        assert_quiet_and_hides_no_news(Sandbox::on_sqlite(), &before, &after);
    }
}
