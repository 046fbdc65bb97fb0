//! Watching the text of pages and files.

use serde_json::json;
use testkit::{MailServer, Reply, Treatment};

use crate::editable::Editable;
use crate::sandbox::Sandbox;
use crate::server::Server;

const FILLER: &str = "These terms apply to every order that is placed in the shop, whether by a person or by a firm.";

fn terms(views: u32, days: u32) -> String {
    format!(
        "<title>Terms</title><nav>Viewed {views} times</nav><main><p>{FILLER}<p>Return <b>it</b> within {days} days.</main>"
    )
}

#[test]
fn a_url_needs_no_file_and_each_change_is_printed_or_sent() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    let watch = format!("holdfast watch {} --once", web.site.url("/terms"));
    web.html("/terms", terms(1, 30));
    sandbox.run(&watch).exits(0).says("is the baseline");
    for (old, new) in [(30, 14), (14, 30)] {
        web.html("/terms", terms(1, new));
        let run = sandbox.run(&watch).exits(0).prints(&format!("Return it within [-{old}-]{{+{new}+}} days."));
        assert!(!run.stdout.contains(FILLER) && !run.stdout.contains("length"), "{}", run.stdout);
    }
    assert_eq!(sandbox.run(&watch).exits(0).stdout, "");

    web.html("/terms", terms(2, 7));
    sandbox.run(&format!("{watch} --notify {}", web.site.url("/hook"))).exits(0);
    let diff = json!(["Viewed [-1-]{+2+} times", "Return it within [-30-]{+7+} days."]);
    assert_eq!(web.received()[0]["changed"][0]["_changes"]["text"]["diff"], diff);
    sandbox.run(&watch.replace("--once", "")).exits(2).says("--every 1h");
}

#[test]
fn a_mail_and_the_dashboard_mark_the_words_and_keep_them_text() {
    let web = Editable::new();
    let mail = MailServer::new(|_, _| Treatment::Accept);
    let sandbox = Sandbox::on_sqlite();
    let notify = format!("--notify 'smtp://127.0.0.1:{}?tls=none' --to me@example.org", mail.port());
    for html in [terms(1, 30), terms(1, 30).replace("30", "&lt;script&gt;")] {
        web.html("/terms", html);
        sandbox.run(&format!("holdfast watch {} --once --name terms {notify}", web.site.url("/terms"))).exits(0);
    }
    let mail = &mail.mails()[0];
    assert!(mail.text.contains("within [-30-]{+<script>+} days."), "{}", mail.text);
    assert!(mail.html.contains(">30</del><ins style=\"background:#bbf7d0\">&lt;script&gt;</ins>"), "{}", mail.html);
    let server = Server::new(&sandbox);
    for path in ["/monitors/terms", "/monitors/terms/items/1"] {
        assert!(server.page(path).body.contains("<del>30</del><ins>&lt;script&gt;</ins>"), "{path}");
    }
}

#[test]
fn noise_gets_a_tip_that_silences_it_and_selectors_narrow_the_page() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    let cycle = |settings: &str, views, days| {
        sandbox.source(&web.site.url("/terms"), &format!("[watch]\n{settings}"));
        web.html("/terms", terms(views, days));
        sandbox.run("holdfast watch s.toml --once").exits(0).stdout
    };
    let tip = r"ignore_text = ['Viewed \d+ times']";
    let has_tip: Vec<_> = (8..12).map(|views| cycle("", views, 30).contains(tip)).collect();
    assert_eq!(has_tip, [false, false, false, true]);
    assert_eq!(cycle(tip, 12, 30), "");
    let news = cycle(tip, 13, 14);
    assert!(news.contains("{+14+}") && !news.contains("Viewed"), "{news}");
    for settings in ["select = 'main'", "ignore = ['nav']"] {
        cycle(settings, 20, 14);
        assert_eq!(cycle(settings, 21, 14), "", "{settings}");
    }
    cycle("select = 'nav'", 21, 14);
    sandbox.source(&web.site.url("/terms"), "watch.select = 'article'");
    sandbox.run("holdfast watch s.toml --once").exits(3).says("matches `select` `article`");
}

#[test]
fn a_banner_is_told_each_time_that_it_appears() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&web.site.url("/school"), "watch.select = '.alert'");
    for (banner, code, is_told) in [
        ("", 3, false),
        ("<b class=alert>Closed", 0, true),
        ("<b class=alert>", 0, true),
        ("<b class=alert>Closed", 0, true),
    ] {
        web.html("/school", format!("<p>Welcome{banner}"));
        assert_eq!(
            sandbox.run("holdfast watch s.toml --once").exits(code).stdout.contains("Closed"),
            is_told,
            "{banner}"
        );
    }
}

#[test]
fn a_page_that_has_failed_is_no_change_until_the_user_accepts_it() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&web.site.url("/terms"), "watch = {}");
    let cycle = |html: &str, code| {
        web.html("/terms", html);
        sandbox.run("holdfast watch s.toml --once").exits(code)
    };
    cycle(&terms(1, 30), 0);
    for (html, why) in [
        ("<title>Terms</title><div id=app></div><script></script>", "no text"),
        ("<title>Terms</title>", "lost most of its text"),
        ("<p>Your session has expired.<form><input type=password></form>", "sign-in form"),
        ("<title>Shop</title><h1>Something went wrong</h1>", "error page"),
        (
            "<title>Just a moment...</title><noscript>Enable JavaScript and cookies to continue</noscript>",
            "let holdfast in",
        ),
        ("<title>Terms</title><p>Coming soon", "lost most of its text"),
    ] {
        assert_eq!(cycle(html, 3).says(why).stdout, "");
    }
    assert_eq!(cycle(&terms(1, 30), 0).stdout, "");
    cycle("<p>Closed for good", 3);
    sandbox.run("holdfast watch s.toml --once --accept").exits(0).prints("Closed for good");
}

fn pdf(content: &str) -> Reply {
    let objects = [
        "<< /Type /Catalog /Pages 2 0 R >>".into(),
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>".into(),
        "<< /Type /Page /Parent 2 0 R /Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>".into(),
        format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>".to_owned(),
    ];
    let mut file = String::from("%PDF-1.4\n");
    let mut index = String::from("xref\n0 6\n0000000000 65535 f \n");
    for (number, object) in (1..).zip(objects) {
        index = format!("{index}{:010} 00000 n \n", file.len());
        file = format!("{file}{number} 0 obj\n{object}\nendobj\n");
    }
    Reply::ok(
        "application/pdf",
        format!("{file}{index}trailer\n<< /Size 6 /Root 1 0 R >>\nstartxref\n{}\n%%EOF", file.len()),
    )
}

#[test]
fn a_pdf_and_a_text_file_are_compared_by_their_text() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    let cycle = |days: u32, comment: &str| {
        let lines = format!("(Terms) Tj 0 -14 Td [(Re) 20 (turn) -250 (it)] TJ 0 -14 Td (within {days} days.) Tj");
        web.set("/a.pdf", pdf(&format!("{comment}BT /F1 12 Tf 72 700 Td {lines} ET")));
        web.set("/a.txt", Reply::ok("text/plain", format!("Terms\r\nPay within {days} days.\r\n")));
        sandbox.run(&format!("holdfast watch {} {} --once", web.site.url("/a.pdf"), web.site.url("/a.txt"))).exits(0)
    };
    cycle(30, "");
    assert_eq!(cycle(30, "q Q ").stdout, "");
    cycle(14, "").prints("  Return it within [-30-]{+14+} days.").prints("Pay within [-30-]{+14+} days.");
}

#[test]
fn a_baseline_without_text_gains_it_with_no_alarm() {
    let web = Editable::new();
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&web.site.url("/terms"), "watch = {}");
    let cycle = |views, days| {
        web.html("/terms", terms(views, days));
        sandbox.run("holdfast watch s.toml --once").exits(0)
    };
    cycle(1, 30);
    sandbox.execute("UPDATE items SET item = json_remove(item, '$.told.listed.text')");
    assert_eq!(cycle(1000, 30).stdout, "");
    cycle(1000, 14).prints("{+14+}");
}
