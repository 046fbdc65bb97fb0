//! The ways of signing in, and the logins that must not be tried.

use serde_json::json;
use testkit::{Reply, Site};

use crate::members::{Members, PASSWORD, with_password};
use crate::sandbox::{Sandbox, listing_rule};

const FIELDS: &str = "<input name=user><input type=password name=password>";

fn source_with_login(sandbox: &Sandbox, site: &Site, rest: &str) {
    let login =
        format!("login = {{ url = '{}', form = {{ user = 'me', password = '${{PASSWORD}}' }} }}", site.url("/login"));
    sandbox.source(&site.url("/item/1"), &format!("{login}\n{rest}"));
}

fn posts(site: &Site) -> usize {
    site.hits().iter().filter(|hit| hit.method() == "POST").count()
}

#[test]
fn a_401_renews_the_session_and_a_page_for_other_accounts_dies_alone() {
    let sandbox = Sandbox::on_sqlite();
    let members = Members::new();
    members.state().guest_status = Some(401);
    members.state().pages_per_session = Some(6);
    members.source(&sandbox, 10, "");
    sandbox.write("urls.txt", format!("{}{}\n", sandbox.read("urls.txt"), members.site.url("/staff")));
    sandbox.run(&with_password(PASSWORD, "crawl s.toml --per-host 1")).exits(3).says("even after signing in again");
    assert_eq!((sandbox.fate(&members.site.url("/staff")).as_str(), members.state().tries), ("dead login_required", 3));
    assert_eq!(sandbox.job()["records"], 10);
}

#[test]
fn a_session_is_renewed_however_the_site_shows_that_it_has_ended() {
    for guests_page in [
        Reply::status(403),
        Reply::html("<meta http-equiv=refresh content='0; url=/login'>"),
        Reply::html("<h1>Lamp</h1><a href=/login>Members pay less</a>"),
    ] {
        let site = Site::new(move |hit| match (hit.path.as_str(), hit.method()) {
            ("/login", "POST") => Reply::html("Welcome").header("set-cookie", format!("sid={}", hit.attempt)),
            ("/login", _) => Reply::html(format!("<form method=post>{FIELDS}")),
            _ if hit.header("cookie") == "sid=2" => guests_page.clone(),
            _ => Reply::html("<h1>Lamp</h1><nav><a href=/session/end>Sign out</a><a href=/item/1>Lamp</a></nav>"),
        });
        let sandbox = Sandbox::on_sqlite();
        source_with_login(&sandbox, &site, "[[page]]\nrequire = 'nav'\nlinks = 'nav a'\nfields.title = 'h1'");
        sandbox.run(&with_password(PASSWORD, "crawl s.toml")).exits(0);
        assert_eq!((posts(&site), site.count("/session/end")), (2, 0));
    }
}

#[test]
fn check_and_a_monitor_sign_in_and_a_crawl_leaves_the_sign_out_link_alone() {
    let sandbox = Sandbox::on_sqlite();
    let members = Members::new();
    members.source(&sandbox, 2, "scope = { follow = true, include = '.' }\nwatch = {}");
    sandbox.run(&with_password(PASSWORD, "check s.toml")).exits(0).prints("Item 0");
    sandbox.run(&with_password("wrong", "check s.toml")).exits(3).prints("Wrong password");
    for _ in 0..2 {
        sandbox.run(&with_password(PASSWORD, "watch s.toml --once")).exits(0);
    }
    assert_eq!((sandbox.titles(), members.site.count("/logout")), (vec!["Item 0".into(), "Item 1".into()], 0));
}

#[test]
fn a_password_that_is_written_out_works_and_is_not_stored() {
    let sandbox = Sandbox::on_sqlite();
    let members = Members::new();
    members.source(&sandbox, 2, "");
    sandbox.write("s.toml", sandbox.read("s.toml").replace("${PASSWORD}", PASSWORD));
    sandbox.crawl("s.toml --detach").exits(2).says("write it as '${VARIABLE}'");
    sandbox.crawl("s.toml").exits(0);
    assert!(!sandbox.store_holds("c0rrect"));
}

#[test]
fn the_password_goes_to_no_other_origin_and_past_no_wall() {
    let other = Site::new(|_| Reply::html(format!("<form method=post>{FIELDS}</form>")));
    let away = other.url("/login");
    let form = format!("<form method=post>{FIELDS}");
    let code = "<p>Enter your code<form method=post><input name=otp>";
    for (page, answer, message, sent) in [
        (Reply::redirect(&away), Reply::status(500), "goes only to the origin", 0),
        (
            Reply::html(format!("<form method=post action={away}>{FIELDS}")),
            Reply::status(500),
            "goes only to the origin",
            0,
        ),
        (Reply::html(form.clone()), Reply::redirect(&away).with_status(307), "would take the password", 2),
        (Reply::html(format!("{form}<div class=g-recaptcha></div>")), Reply::status(500), "has a CAPTCHA", 0),
        (Reply::html(form.clone()), Reply::html(code).header("set-cookie", "half=1"), "second factor", 1),
        (Reply::html("<form><input name=email><input name=pw>"), Reply::status(500), "its fields are email, pw", 0),
        (Reply::html(form.clone()), Reply::html("Login failed").header("set-cookie", "a=1"), "Login failed", 2),
        (Reply::html(form.clone()), Reply::status(502), "HTTP 502", 2),
        (Reply::html(form.clone()), Reply::html("Hm.").header("set-cookie", "a=1"), "even after signing in again", 2),
    ] {
        let site = Site::new(move |hit| match (hit.path.as_str(), hit.method()) {
            ("/login", "POST") => answer.clone(),
            ("/login", _) => page.clone(),
            _ => Reply::redirect("/login"),
        });
        let sandbox = Sandbox::on_sqlite();
        source_with_login(&sandbox, &site, "");
        sandbox.run(&with_password(PASSWORD, "crawl s.toml")).exits(3).says(message);
        assert_eq!((posts(&site), posts(&other)), (sent, 0), "{message}");
    }
}

#[test]
fn a_command_gives_cookies_or_headers_and_is_run_again_when_they_end() {
    for (line, header, first) in
        [("Authorization: Bearer t0ken", "authorization", "Bearer t0ken1"), ("sid=t0ken", "cookie", "sid=t0ken1")]
    {
        let site = Site::new(move |hit| match hit.header(header) {
            "" => Reply::status(401),
            sent if sent == first && hit.number() >= Some(3) => Reply::status(401),
            _ => Reply::leaf("Private"),
        });
        let sandbox = Sandbox::on_sqlite();
        sandbox.list(crate::sandbox::items(&site, 6));
        sandbox.write("login.sh", format!("echo >> runs; echo \"{line}$(wc -l < runs)\""));
        let login = format!("login = {{ url = '{}', command = ['sh', 'login.sh'] }}", site.url("/"));
        sandbox.write("s.toml", format!("lists = 'urls.txt'\narchive.dir = 'warc'\n{login}"));
        sandbox.crawl("s.toml").exits(0);
        assert_eq!((sandbox.records().len(), sandbox.read("runs").len()), (6, 2), "{line}");
        assert!(!sandbox.store_holds("Bearer t0ken"));

        sandbox.write("login.sh", "echo >> runs; echo 'no such user' >&2; exit 1");
        sandbox.crawl("s.toml --again").exits(3).says("no such user");
        assert_eq!(sandbox.read("runs").len(), 4);
    }
}

#[test]
fn a_browser_signs_in_to_an_app_that_keeps_its_token_in_local_storage() {
    let tracker = Site::new(|_| Reply::status(204));
    let login = format!(
        "<div id=app></div><script>app.innerHTML = '{FIELDS}<button>Go</button><p id=note></p>';
        app.querySelector('button').onclick = async () => {{
            const password = app.querySelector('[name=password]').value;
            fetch('{}', {{ method: 'POST', body: password, mode: 'no-cors' }}).catch(() => 0);
            const reply = await fetch('/session', {{ method: 'POST', body: password }});
            if (!reply.ok) return note.textContent = 'No such login';
            Object.assign(localStorage, {{ token: await reply.text(), remembered: password }});
            location = '/welcome';
        }}</script>",
        tracker.url("/keys")
    );
    let list = "<body><script>fetch('/api', { headers: { authorization: localStorage.token } }).then((it) => it.text())
                .then((html) => document.body.innerHTML = html)</script>";
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/login" => Reply::html(login.clone()),
        "/session" if hit.body() == PASSWORD => Reply::ok("text/plain", format!("token{}", hit.attempt)),
        "/api" if hit.header("authorization").starts_with("token") && hit.attempt > 1 => {
            Reply::html("<li><a href=/1>Lamp</a>")
        }
        "/session" | "/api" => Reply::status(401),
        "/welcome" => Reply::html("Welcome"),
        _ => Reply::html(list),
    });
    let sandbox = Sandbox::on_sqlite();
    source_with_login(&sandbox, &site, &format!("fetch.browser = true\n{}", listing_rule("")));
    sandbox.run(&with_password(PASSWORD, "crawl s.toml")).exits(0);
    assert_eq!(sandbox.fields(), json!([{ "title": "Lamp", "url": site.url("/1") }]));
    assert_eq!((site.count("/session"), tracker.total(), sandbox.store_holds("c0rrect")), (2, 0, false));

    sandbox.run(&with_password("wr0ng-one", "crawl s.toml --again")).exits(3).says("No such login");
    assert_eq!(site.count("/session"), 4);
}
