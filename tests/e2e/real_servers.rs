//! Cookies, headers and limits as real servers use them.

use std::time::Duration;

use serde_json::json;
use testkit::{Gate, Hit, Reply, Site};

use crate::sandbox::{Sandbox, items, sorted};

const PRICE: &str = "--field price:number=.price";
const SIGN_IN: &str = "<title>Sign in</title><form><input name=me><input type=password></form>";

fn last_hit(site: &Site, path: &str) -> Hit {
    site.hits().into_iter().rfind(|hit| hit.path == path).unwrap()
}

/// A 200 whose body ends when its connection closes. `headers` are whole lines.
fn without_length(headers: &[u8], body: &str) -> Reply {
    Reply::raw([b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n", headers, b"\r\n", body.as_bytes()].concat())
}

#[test]
fn cookies_and_headers_keep_their_bytes_through_a_restart() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/item/0" => without_length(b"Set-Cookie: old=Z\xfcrich; Path=/\r\nSet-Cookie: gone=1; Path=/\r\n", "</html>"),
        "/item/1" => Reply::leaf("One")
            .header("Set-Cookie", "city=Zürich; Path=/")
            .header("Set-Cookie", "gone=1; Path=/; Expires=Thu Jan 01 1970 01:00:00 GMT+0100"),
        _ => Reply::leaf("Two"),
    });
    for sandbox in [Sandbox::on_sqlite(), Sandbox::on_postgres()] {
        let flags = "--name s --again --per-host 1 --header 'X-City: Genève' --user-agent Bücherbot";
        sandbox.list(items(&site, 2));
        sandbox.crawl(format!("urls.txt {flags}")).exits(0);
        sandbox.crawl(format!("{} {flags}", site.url("/item/2"))).exits(0);
        let hit = last_hit(&site, "/item/2");
        assert_eq!(hit.raw_header("cookie"), b"old=Z\xfcrich; city=Z\xc3\xbcrich");
        assert_eq!([hit.header("x-city"), hit.header("user-agent")], ["Genève", "Bücherbot"]);
    }
}

#[test]
fn scripts_share_cookies_of_any_bytes_but_not_the_http_only_ones_of_a_file() {
    let app = "<meta charset=utf-8><body><script>document.title = document.cookie; document.cookie = 'own=Genève';
        document.cookie = 'sid=stolen'; fetch('/api')
        .then(() => document.body.innerHTML = '<a href=/end>')</script>";
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/app" => Reply::html(app),
        "/api" => without_length(b"Set-Cookie: old=Z\xfcrich\r\n", "{}"),
        _ => Reply::leaf("End"),
    });
    let sandbox = Sandbox::on_sqlite();
    let line = |rest: &str| format!("127.0.0.1\tFALSE\t/\tFALSE\t0\t{rest}\n");
    sandbox.write("cookies.txt", format!("#HttpOnly_{}an odd line\n{}", line("sid\t1"), line("city\tZürich")));
    let rule = "[[page]]\nmatch = '/app'\nbrowser = true\nwait_for = 'a'\nfields.title = 'title'";
    sandbox.source(&site.url("/app"), &format!("scope.follow = true\nfetch.cookies = 'cookies.txt'\n{rule}"));
    sandbox.crawl("s.toml").exits(0).says("cookies.txt, line 2");

    assert_eq!(sandbox.titles(), ["city=Zürich"]);
    let api = last_hit(&site, "/api");
    assert_eq!(sorted(api.header("cookie").split("; ")), ["city=Zürich", "own=Genève", "sid=1"]);
    let end = last_hit(&site, "/end").raw_header("cookie").escape_ascii().to_string();
    assert_eq!(sorted(end.split("; ")), [r"city=Z\xc3\xbcrich", r"old=Z\xfcrich", r"own=Gen\xc3\xa8ve", "sid=1"]);
}

#[test]
fn a_cookie_file_that_has_expired_is_refused_unless_the_site_has_renewed_it() {
    let site = Site::new(|_| Reply::leaf("Home").header("Set-Cookie", "sid=2; Max-Age=3600"));
    let sandbox = Sandbox::on_sqlite();
    let expiry = jiff::Timestamp::now().as_second() + 4;
    sandbox.write("cookies.txt", format!("127.0.0.1\tFALSE\t/\tFALSE\t{expiry}\tsid\t1"));
    sandbox.source(&site.url("/"), "fetch.cookies = 'cookies.txt'");
    sandbox.crawl("s.toml").exits(0);
    testkit::eventually("the file expires", || (jiff::Timestamp::now().as_second() > expiry).then_some(()));
    sandbox.crawl("s.toml --again").exits(0);
    sandbox.crawl("s.toml --name other").exits(2).says("cookies.txt has expired; sign in");
    assert_eq!((site.count("/"), last_hit(&site, "/").header("cookie")), (2, "sid=2"));
}

/// The site is its own proxy, and the public name is first met in a redirect, so nothing looks that name up.
#[test]
fn the_browser_leaves_a_public_http_page_on_http() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "http://shop.example.com/" => Reply::html("<a href=lamp>Lamp</a><script src=app.js></script>"),
        "http://shop.example.com/app.js" => Reply::ok("text/javascript", "document.title = location.protocol"),
        _ => Reply::redirect("http://shop.example.com/"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list([site.url("/go")]);
    let flags = "--allow-private --delay 0 --backoff none --browser --field title=title --field link:url=a@href";
    sandbox.crawl(format!("urls.txt --proxy {} {flags}", site.url(""))).exits(0);
    assert_eq!(sandbox.fields(), json!([{ "title": "http:", "link": "http://shop.example.com/lamp" }]));
}

#[test]
fn a_rule_asks_for_its_own_format_unless_the_user_says_otherwise() {
    let site = Site::new(|hit| match hit.header("accept").split(',').next().unwrap() {
        "application/json" => Reply::json(json!({ "title": "json" })),
        "application/vnd.mine" => Reply::json(json!({ "title": "mine" })),
        "application/atom+xml" => Reply::ok(
            "application/rss+xml",
            "<rss version='2.0'><channel><item><guid>1</guid><title>feed</title></item></channel></rss>",
        ),
        _ => Reply::leaf("html"),
    });
    let json = "[[page]]\nformat = 'json'\nfields.title = 'title'";
    for (source, title) in [
        (json, "json"),
        (&format!("fetch.headers.Accept = 'application/vnd.mine'\n{json}"), "mine"),
        ("[[page]]\nformat = 'feed'", "feed"),
        ("[[page]]\nfields.title = 'title'", "html"),
    ] {
        let sandbox = Sandbox::on_sqlite();
        sandbox.source(&site.url("/"), source);
        sandbox.crawl("s.toml").exits(0);
        assert_eq!(sandbox.titles(), [title]);
    }
}

#[test]
fn a_403_with_a_rate_limit_is_waited_out_and_a_plain_one_is_not() {
    let site = Site::new(|hit| match (hit.number().unwrap(), hit.attempt) {
        (0, 1) => Reply::status(403).header("Retry-After", 0),
        (1, 1) => Reply::status(403).header("X-RateLimit-Remaining", 0).header("X-RateLimit-Reset", 1),
        (2, _) => Reply::status(403).header("X-RateLimit-Remaining", 59),
        _ => Reply::leaf("Item").header("Content-Encoding", "aws-chunked"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 3));
    sandbox.crawl("urls.txt --backoff 10ms").exits(3);
    let fates: Vec<_> = items(&site, 3).map(|url| sandbox.fate(&url)).collect();
    assert_eq!(fates, ["succeeded", "succeeded", "dead forbidden"]);
    assert_eq!((sandbox.titles(), site.count("/item/2")), (vec!["Item".to_owned(); 2], 1));
    let limited = site.hits().into_iter().find(|hit| hit.path == "/item/1").unwrap();
    assert!(last_hit(&site, "/item/1").at - limited.at >= Duration::from_secs(1));
}

#[test]
fn robots_txt_binds_a_crawler_that_poses_as_a_browser_and_indexing_hints_do_not() {
    let site = Site::with_robots(|hit| match hit.path.as_str() {
        "/robots.txt" => Reply::ok("text/plain", "User-agent: ExampleBot\nDisallow: /staff"),
        "/" => {
            Reply::html("<meta name=robots content=noindex,nofollow><a href=/staff></a><a rel=nofollow href=/a></a>")
                .header("X-Robots-Tag", "none")
        }
        _ => Reply::leaf("Page"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("{} --user-agent 'Mozilla/5.0 (compatible; ExampleBot/0.1)'", site.url("/"))).exits(0);
    assert_eq!((site.paths(), sandbox.records().len()), (vec!["/".into(), "/a".into()], 2));
}

#[test]
fn a_host_whose_pages_redirect_to_a_sign_in_form_is_given_up_wherever_that_is() {
    let form = |hit: &Hit| match hit.path.strip_prefix("/authorize") {
        Some(query) => Reply::redirect(format!("/login{query}")),
        None => Reply::html(SIGN_IN),
    };
    let elsewhere = Site::new(form);
    for entrance in ["/login".into(), elsewhere.url("/authorize")] {
        let site = Site::new(move |hit| {
            if hit.path.starts_with("/item/") {
                Reply::redirect(format!("{entrance}?to={}", hit.path))
            } else {
                form(hit)
            }
        });
        let sandbox = Sandbox::on_sqlite();
        sandbox.list(items(&site, 200));
        sandbox.crawl(format!("urls.txt {PRICE} --delay 20ms")).exits(3).says("200 requests dead as login_required");
        assert!(site.total() + elsewhere.total() < 100, "{} and {}", site.total(), elsewhere.total());
    }
}

#[test]
fn a_host_with_some_walls_among_its_redirects_is_crawled_to_the_end() {
    let site = Site::new(|hit| match hit.number().unwrap_or(0) {
        _ if hit.path == "/login" => Reply::html(SIGN_IN),
        _ if hit.path.starts_with("/new/") => Reply::html("<b class=price>5</b>"),
        number if number % 4 == 0 => Reply::redirect(format!("/new/{number}")),
        _ => Reply::redirect("/login"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 20));
    sandbox.crawl(format!("urls.txt {PRICE} --per-host 1")).exits(3);
    assert_eq!((site.count("/login"), site.count("/new/16")), (15, 1));
}

#[test]
fn a_body_without_a_length_is_fetched_again_unless_it_ends_as_a_document_should() {
    let site = Site::new(|hit| {
        let token = "x".repeat(hit.attempt);
        let body = match (hit.number().unwrap(), hit.attempt) {
            (1, 1) | (3, _) => "<html><b class=price>12".into(),
            (2, _) => format!("<html><meta name={token}><p class=price>1299"),
            _ => "<html><b class=price>1299</b></html>\n".into(),
        };
        without_length(b"", &body)
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 4));
    sandbox.crawl(format!("urls.txt {PRICE} --backoff none --warc warc")).exits(3);
    assert_eq!([0, 1, 2, 3].map(|number| site.count(&format!("/item/{number}"))), [1, 2, 2, 2]);
    let assert_results = || {
        assert_eq!(sandbox.fields(), json!(vec![json!({ "price": 1299 }); 3]));
        assert_eq!(sandbox.fate(&site.url("/item/3")), "dead truncated");
    };
    assert_results();
    sandbox.run("holdfast reextract").exits(3);
    assert_results();
}

#[test]
fn a_script_is_not_given_data_that_was_cut() {
    let app = "<body><script>fetch('/price').then((response) => response.text())
        .then((price) => document.body.innerHTML = `<b class=price>${price}</b>`)</script>";
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/price" => without_length(b"", if hit.attempt == 1 { "12" } else { "1299" }),
        _ => Reply::html(app),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.crawl(format!("{} {PRICE} --browser --wait-for b", site.url("/"))).exits(0);
    assert_eq!(sandbox.fields(), json!([{ "price": 1299 }]));
}

#[test]
fn a_timeout_is_not_charged_to_a_request_if_the_process_was_frozen() {
    let thawed = Gate::default();
    let gate = thawed.clone();
    let site =
        Site::new(
            move |hit| if gate.is_open() && hit.number() == Some(0) { Reply::leaf("Item") } else { Reply::silence() },
        );
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 2));
    let crawl = sandbox.start_crawl("urls.txt --timeout 2s --backoff none");
    site.wait_for("/item/0");
    crawl.freeze();
    // The freeze itself has to outlast the timeout.
    std::thread::sleep(Duration::from_millis(2100));
    thawed.open();
    crawl.signal("CONT");
    crawl.wait().exits(3);
    assert_eq!(sandbox.why(&site.url("/item/0"))["attempts"], json!([]));
    assert_eq!((sandbox.titles(), sandbox.fate(&site.url("/item/1"))), (vec!["Item".into()], "dead timeout".into()));
}

#[test]
fn a_listing_is_scrolled_to_its_end_unless_the_site_refuses_the_rest() {
    let rows = "const rows = (from, to) => Array.from({ length: to - from }, (_, n) => `<li>${from + n}`).join('');";
    let growing = "list.innerHTML = rows(0, 20);
        new IntersectionObserver(async ([end]) => {
            const count = list.children.length;
            if (end.isIntersecting) list.innerHTML += rows(count, await (await fetch(`/more/${count}`)).json());
        }).observe(end)";
    let windowed = "(onscroll = () => {
            const first = Math.floor(scrollY / 100);
            list.style = `box-sizing: border-box; height: 5000px; padding-top: ${first * 100}px`;
            list.innerHTML = rows(first, Math.min(first + 10, 50));
        })()";
    let site = Site::new(move |hit| {
        let script = match hit.path.as_str() {
            "/item/0" => growing,
            "/item/2" => &growing.replace("/more/", "/refused/"),
            "/refused/20" => return Reply::status(403),
            "/item/1" => windowed,
            _ => return Reply::json(50.min(hit.number().unwrap_or(0) + 20)),
        };
        let page = "<!doctype html><style>li { height: 100px }</style><ul id=list></ul><p id=end>End</p>";
        Reply::html(format!("{page}<script>{rows}{script}</script>"))
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 3));
    let rule = "--items li --field n:integer=.";
    sandbox.crawl(format!("urls.txt --browser --wait-for li {rule} --backoff none")).exits(3).says("/refused/20");
    let both_listings = (0..50).chain(0..50).map(|number| json!({ "n": number }));
    assert_eq!(sandbox.fields(), both_listings.collect::<serde_json::Value>());
}
