//! Challenges, sign-in forms, and being signed in.

use testkit::{Gate, Reply, Site};

use crate::sandbox::{Sandbox, items, listing, listing_rule};

const CHALLENGE_PAGE: &str = "<title>Shop</title><h1>Please prove you are a person</h1>";
const SIGN_IN: &str = "<title>Sign in</title><form><input name=me><input type=password></form>";

#[test]
fn a_challenge_is_named_with_or_without_rules_and_not_tried_again() {
    let challenges = [
        Reply::html(CHALLENGE_PAGE),
        Reply::html(CHALLENGE_PAGE).with_status(503),
        Reply::status(202).header("x-amzn-waf-action", "challenge"),
        Reply::status(403).header("cf-mitigated", "challenge"),
    ];
    for flags in ["", "--field title=title", "--items li --field title=a"] {
        let replies = challenges.clone();
        let sandbox = Sandbox::on_sqlite();
        let site = Site::new(move |hit| replies[hit.number().unwrap()].clone());
        sandbox.list(items(&site, 4));
        sandbox.crawl(format!("urls.txt {flags}")).exits(3).says("4 requests dead as challenge");
        assert_eq!(site.paths().len(), 4);
    }
}

#[test]
fn a_host_that_keeps_challenging_is_left_alone() {
    let site = Site::new(|_| Reply::html(CHALLENGE_PAGE));
    let other = Site::new(|_| Reply::leaf("Fine"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 500).chain(items(&other, 20)));
    sandbox.crawl("urls.txt").exits(3).says("500 requests dead as challenge");
    assert!(site.paths().len() < 30, "{}", site.paths().len());
    assert_eq!(sandbox.records().len(), 20);
}

#[test]
fn pages_that_only_mention_or_hold_a_captcha_or_a_password_box_are_accepted() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/" => Reply::page("Home", ["offers", "article", "shirt", "login", "signin"]),
        "/offers" => listing(0..3, "<footer><div class=\"g-recaptcha\"></div>Verify you are human</footer>"),
        "/article" => Reply::html("<h1>About CAPTCHAs</h1><p>They ask you to prove you are a person."),
        "/signin" => Reply::redirect("/login"),
        "/login" => Reply::html(SIGN_IN),
        _ => Reply::leaf("Error 500 T-shirt"),
    });
    Sandbox::on_sqlite().crawl(site.url("/")).exits(0);
}

#[test]
fn a_jar_outlives_restarts_and_its_file_and_a_lost_session_is_login_required() {
    let expired = Gate::default();
    let gate = expired.clone();
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/account/login" => Reply::html(SIGN_IN),
        _ if hit.header("cookie") == "session=fresh"
            || !gate.is_open() && hit.header("cookie") == format!("session={}", hit.attempt) =>
        {
            listing([1], "").header("Set-Cookie", format!("session={}; Path=/", hit.attempt + 1))
        }
        _ => Reply::redirect("/account/login"),
    });
    let sandbox = Sandbox::on_sqlite();
    let export = |value| {
        sandbox.write(
            "cookies.txt",
            format!("# Netscape\r\n#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\tsession\t{value}\r\n"),
        );
    };
    export("1");
    sandbox.source(&site.url("/offers/"), &("fetch.cookies = 'cookies.txt'\n".to_owned() + &listing_rule("")));
    for _ in 0..3 {
        sandbox.crawl("s.toml --again").exits(0);
    }
    expired.open();
    sandbox.crawl("s.toml --again").exits(3).says("dead as login_required");
    export("fresh");
    sandbox.crawl("s.toml --again").exits(0);

    sandbox.write("cookies.txt", "session=hunter2");
    assert!(!sandbox.crawl("s.toml").exits(2).says("cookies.txt, line 1").stderr.contains("hunter2"));
}

#[test]
fn a_signed_in_crawl_that_is_sent_out_of_scope_to_sign_in_is_not_verified() {
    let site =
        Site::new(
            |hit| if hit.path == "/docs/" { Reply::page("Docs", ["a"]) } else { Reply::redirect("/login?next=a") },
        );
    Sandbox::on_sqlite().crawl(site.url("/docs/")).exits(0);
    Sandbox::on_sqlite()
        .crawl(format!("{} --header 'Cookie: session=1'", site.url("/docs/")))
        .exits(3)
        .says("login_required");
}

#[test]
fn a_wall_is_not_exported_as_data_by_a_rule_that_any_page_would_pass() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/in-place" => Reply::html(format!("{SIGN_IN}<footer>")),
        "/sent" => Reply::redirect("/login"),
        "/login" => Reply::html("<title>Welcome</title><form><input type=email></form><footer>"),
        "/vendor" => Reply::html("<title>Wait</title><script>_cf_chl_opt = 1</script><footer>"),
        "/gone" => Reply::redirect("/"),
        "/" => Reply::html("<title>Welcome</title><footer>"),
        _ => Reply::html("<title>Are You Human?</title><b>$12</b><footer>"),
    });
    let cases = [
        ("/in-place", "", "dead login_required"),
        ("/sent", "require = 'footer'", "dead login_required"),
        ("/vendor", "require = 'footer'", "dead challenge"),
        ("/gone", "require = 'footer'", "dead no_rule"),
        ("/book", "fields.price = { select = 'b', type = 'number' }", "succeeded"),
    ];
    for (path, keys, fate) in cases {
        let sandbox = Sandbox::on_sqlite();
        sandbox.source(
            &site.url(path),
            &format!("fetch.headers.Cookie = 'session=1'\n[[page]]\nfields.title = 'title'\n{keys}"),
        );
        sandbox.crawl("s.toml");
        assert_eq!(sandbox.fate(&site.url(path)), fate, "{path}");
    }
}

#[test]
fn a_secret_that_a_failing_page_echoes_is_neither_shown_nor_kept() {
    let site = Site::new(|hit| Reply::html(format!("{} {} is wrong", " -".repeat(24), hit.header("authorization"))));
    for header in ["Bearer ${TOKEN}", "Bearer sEcr3t-and-then-some"] {
        let sandbox = Sandbox::on_sqlite();
        sandbox.source(
            &site.url("/"),
            &format!("fetch.headers.Authorization = '{header}'\n[[page]]\nformat = 'json'\nfields.id = 'id'"),
        );
        let said =
            sandbox.run("export TOKEN=sEcr3t-and-then-some; holdfast crawl s.toml").exits(3).says("Bearer").stderr;
        assert!(
            !(said + &sandbox.run(&format!("holdfast why {} -o -", site.url("/"))).exits(0).stdout).contains("sEcr")
        );
    }
}
