//! Clicking, typing and scrolling in real Chromium, and the pages that only it can read.

use serde_json::json;
use testkit::{Hit, Reply, Site};

use crate::sandbox::{Sandbox, listing_rule, sorted};

/// A script's function that gives the markup of the items from `a` up to `b`.
const ROWS: &str = "const rows = (a, b) => Array.from({ length: b - a }, (_, i) => `<li style=height:30px><a href=/item/${a + i}>Item ${a + i}</a>`).join('');";

fn page(body: &str, script: &str) -> Reply {
    Reply::html(format!("<!doctype html><title>Shop</title><body>{body}<script>{ROWS}{script}</script>"))
}

fn titles(count: usize) -> Vec<String> {
    sorted((0..count).map(|number| format!("Item {number}")))
}

/// A sandbox whose source reads the site's `/list` in the browser, with these keys in its rule.
fn rendered(site: &Site, keys: &str) -> Sandbox {
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/list"), &format!("fetch.browser = true\n{}", listing_rule(keys)));
    sandbox
}

#[test]
fn a_search_is_typed_past_a_banner_and_its_results_are_clicked_open() {
    let site = Site::new(|hit| {
        match hit.path.as_str() {
        "/list" => page(
            "<form action=/search><input id=q name=q value=old><select name=in><option>all<option value=2>Lamps</select></form>\
             <div id=banner style='position:fixed;inset:0'><button>Accept all</button></div>",
            "banner.onclick = (event) => event.isTrusted && banner.remove()",
        ),
        "/search?q=l%C3%A4mp+1&in=2" => page(
            "<ul id=list></ul><button id=more>More</button>",
            "let shown = 0; const load = async () => { more.disabled = true; await fetch('/api');
             list.insertAdjacentHTML('beforeend', rows(shown, shown += 5)); more.disabled = false; more.hidden = shown == 20 };
             more.onclick = load; load()",
        ),
        "/api" => Reply::json("{}").after(150),
        _ => Reply::status(404),
    }
    });
    let steps = "{ click = 'button:contains(Accept)' }, { click = '#absent', optional = true }, { fill = '//select', text = 'Lamps' },\
                 { fill = '#q', text = 'lämp 1' }, { press = 'Enter' }, { wait_for = 'li' }, { click = '#more', repeat = true }";
    let sandbox = rendered(&site, &format!("actions = [{steps}]"));
    sandbox.crawl("s.toml --encoding utf-8 --warc warc").exits(0);
    assert_eq!(sandbox.titles(), titles(20));
    let hits = site.total();
    sandbox.run("holdfast reextract").exits(0);
    assert_eq!((sandbox.titles(), site.total()), (titles(20), hits));
}

#[test]
fn a_step_that_cannot_be_done_fails_its_page_with_a_screenshot() {
    let site = Site::with_robots(|hit| match hit.path.as_str() {
        "/robots.txt" => Reply::ok("text/plain", "User-agent: *\nDisallow: /private"),
        _ => page(
            "<a id=private href=/private>In</a><ul id=list></ul><p style=position:relative><button id=more>More</button>\
             <span id=veil style=position:absolute;inset:0></span>",
            "list.innerHTML = rows(0, 3)",
        ),
    });
    let sandbox = rendered(&site, "actions = [{ wait_for = 'li' }, { click = '#more' }]");
    let crawl = "s.toml --timeout 3s --backoff none";
    sandbox.crawl(crawl).exits(3).says(r#"step 2 (click `#more`): it is covered by <span id="veil">"#);
    sandbox.run(&format!("holdfast why {} -o shot.png", site.url("/list"))).exits(0).prints("screenshot");
    assert!(std::fs::read(sandbox.path("shot.png")).unwrap().starts_with(b"\x89PNG"));

    rendered(&site, "actions = [{ click = '#private' }]").crawl(crawl).exits(3).says("Disallow: /private");
    assert_eq!(site.count("/private"), 0);
}

#[test]
fn a_list_that_never_ends_degrades_the_job_and_keeps_its_items() {
    let site = Site::new(|_| {
        page(
            "<ul id=list></ul><button id=more>More</button>",
            "let n = 0; (more.onclick = () => list.insertAdjacentHTML('beforeend', rows(n, ++n)))()",
        )
    });
    let sandbox = rendered(&site, "actions = { click = '#more', repeat = true }");
    sandbox
        .crawl("s.toml --timeout 2s --backoff 10ms,10ms,10ms")
        .exits(3)
        .says("step 1 (click `#more`) was still getting more");
    let job = sandbox.job();
    assert_eq!(job["reasons"][0]["code"], "action_limit");
    assert!(job["records"].as_u64() > Some(3), "{job}");
}

#[test]
fn a_list_that_stops_for_an_error_or_a_banner_fails_its_page() {
    let veil = "document.body.insertAdjacentHTML('beforeend', rows(3, 6) + '<div style=position:fixed;inset:0></div>')";
    for (on_click, why) in [("fetch('/api')", "the reply has `error`"), (veil, "it is covered by <div>")] {
        let site = Site::new(move |hit| match hit.path.as_str() {
            "/api" => Reply::json(r#"{"error": "rate limited"}"#),
            _ => page(
                "<ul id=list></ul><button id=more>More</button>",
                &format!("list.innerHTML = rows(0, 3); more.onclick = () => {on_click}"),
            ),
        });
        let sandbox = rendered(&site, "actions = { click = '#more', repeat = true, optional = true }");
        sandbox.crawl("s.toml --backoff none").exits(3).says(why);
    }
}

#[test]
fn a_virtual_list_gives_every_item_whether_it_removes_its_rows_or_reuses_them() {
    let frame = "<div id=box style='height:300px;overflow:auto'><div style='height:4500px;position:relative'><ul id=list style='position:absolute;margin:0'></ul></div></div>";
    let removes = "list.innerHTML = rows(first, last)";
    let reuses = "list.innerHTML ||= rows(0, 12); [...list.children].forEach((row, i) => {
                  row.firstChild.textContent = `Item ${first + i}`; row.firstChild.href = `/item/${first + i}` })";
    for (draw, wait, keys) in [(removes, 20, ""), (reuses, 20, "actions = { scroll = 'end' }"), (removes, 400, "")] {
        let script = format!(
            "const draw = () => {{ const first = Math.min(Math.floor(box.scrollTop / 30), 138), last = first + 12;
             list.style.top = `${{first * 30}}px`; {draw} }}; let timer;
             box.onscroll = () => {{ clearTimeout(timer); timer = setTimeout(draw, {wait}) }}; draw()"
        );
        let site = Site::new(move |_| page(frame, &script));
        let sandbox = rendered(&site, keys);
        sandbox.crawl("s.toml").exits(0);
        assert_eq!((sandbox.titles(), &sandbox.job()["omissions"]), (titles(150), &json!([])), "{keys}");
    }
}

/// A listing of five pages whose `next` sends its form, as ASP.NET's does.
fn postback(hit: &Hit) -> Reply {
    let number: usize = hit.body().strip_prefix("page=").map_or(0, |number| number.parse().unwrap());
    let next = if number < 4 { "<a class=next href=\"javascript:document.forms[0].submit()\">Next</a>" } else { "" };
    let form = format!("<form method=post><input type=hidden name=page value={}>{next}</form>", number + 1);
    let items: Vec<_> =
        (3 * number..3 * number + 3).map(|item| format!("<li><a href=/item/{item}>Item {item}</a>")).collect();
    page(&format!("<ul>{}</ul>{form}", items.concat()), "")
}

#[test]
fn a_postback_is_paged_by_one_click_a_page_and_resumes_after_a_kill() {
    let site = Site::new(postback);
    rendered(&site, "next = 'a.next'").crawl("s.toml").exits(3).says("next = { click = ");

    let site = Site::new(postback);
    let sandbox = rendered(&site, "next = { click = 'a.next' }");
    sandbox.crawl("s.toml --warc warc").exits(0);
    assert_eq!((sandbox.titles(), site.count("/list")), (titles(15), 5));
    sandbox.run("holdfast reextract").exits(0);
    assert_eq!(sandbox.titles(), titles(15));

    let sandbox = rendered(&site, "next = { click = 'a.next' }");
    let crawl = sandbox.start_crawl("s.toml");
    sandbox.wait_for_job(|job| job["records"].as_u64() >= Some(6));
    crawl.kill();
    sandbox.crawl("s.toml").exits(0);
    assert_eq!(sandbox.titles(), titles(15));
}

#[test]
fn a_pager_in_a_script_ends_where_a_style_sheet_hides_its_button_or_it_does_nothing() {
    for at_the_end in ["next.className = 'gone'", ""] {
        let script = format!(
            "let n = 0; (next.onclick = () => {{ if (n < 8) list.innerHTML = rows(n, n = Math.min(n + 3, 8)); if (n == 8) {{ {at_the_end} }} }})()"
        );
        let site = Site::new(move |_| {
            page("<style>.gone { display: none }</style><ul id=list></ul><button id=next>Next</button>", &script)
        });
        let sandbox = rendered(&site, "next = { click = '#next' }");
        sandbox.crawl("s.toml").exits(0);
        assert_eq!(sandbox.titles(), titles(8));
    }
}

#[test]
fn each_route_is_a_page_of_its_own() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/app" => Reply::redirect("/app/"),
        _ => page(
            "<main id=app></main>",
            "const id = location.hash.match(/item.(\\d)/)?.[1];
             app.innerHTML = id ? `<h1>Detail ${id}</h1>` : '<li><a href=#/item/1>One</a><li><a href=#!item=2>Two</a>'",
        ),
    });
    let sandbox = Sandbox::on_sqlite();
    let detail = listing_rule("detail = { url = 'url', page = 'item' }");
    sandbox.source(
        &site.url("/app#/list"),
        &format!("fetch.browser = true\n{detail}[[page]]\nname = 'item'\nfields.title = 'h1'"),
    );
    sandbox.crawl("s.toml --warc warc").exits(0);
    let expected = json!([
        { "title": "Detail 1", "url": site.url("/app/#/item/1") },
        { "title": "Detail 2", "url": site.url("/app/#!item=2") },
    ]);
    assert_eq!(sandbox.fields(), expected);
    sandbox.run("holdfast reextract").exits(0);
    assert_eq!(sandbox.fields(), expected);

    sandbox.crawl(format!("'{}' --browser --field 'title=h1, a'", site.url("/app/#/list"))).exits(0);
    assert_eq!(sandbox.titles(), ["Detail 1", "Detail 2", "One"]);
}

#[test]
fn shadow_roots_and_own_frames_are_read_and_clicked_and_other_frames_are_not_loaded() {
    let other = Site::new(|_| Reply::html("<li><a href=/ad>Advert</a>"));
    let advert = other.url("/");
    let site = Site::new(move |hit| match hit.path.as_str() {
        "/inner/frame" => page(
            "<ul id=list></ul><button id=more>More</button>",
            "more.onclick = () => list.innerHTML = '<li><a href=2>Item 2</a>'",
        ),
        _ => page(
            &format!(
                "<x-list id=host><b>Item 1</b></x-list><iframe src=/inner/frame style=margin:40px></iframe><iframe src={advert}></iframe>"
            ),
            "host.attachShadow({ mode: 'open' }).innerHTML = rows(0, 1) + '<li><a href=/item/1><slot></slot></a>'",
        ),
    });
    let sandbox = rendered(&site, "actions = [{ wait_for = 'x-list li' }, { click = 'iframe #more' }]");
    sandbox.crawl("s.toml").exits(0);
    let urls: Vec<_> = sandbox.records().iter().map(|record| record["url"].clone()).collect();
    assert_eq!((sandbox.titles(), &urls[2], other.total()), (titles(3), &json!(site.url("/inner/2")), 0));
}

#[test]
fn local_storage_is_kept_from_page_to_page_and_from_run_to_run() {
    let site = Site::new(|_| page("", "document.title = localStorage.visits = Number(localStorage.visits ?? 0) + 1"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(crate::sandbox::items(&site, 2));
    for visits in [["1", "2"], ["3", "4"]] {
        sandbox.crawl("urls.txt --browser --per-host 1 --again").exits(0);
        assert_eq!(sandbox.titles(), visits);
    }
}

#[test]
fn a_binary_post_is_answered_and_trusted_types_do_not_stop_a_snapshot() {
    let site = Site::new(|hit| {
        match hit.path.as_str() {
        "/api" => Reply::ok("text/plain", "Item 0"),
        _ => page(
            "<p id=outer><a onclick='go()' id=link href=/item/0></a></p>",
            "fetch('/api', { method: 'POST', body: new Uint8Array([0xff, 0xed, 0xa0, 0x80]) }).then((it) => it.text()).then((text) => {
                link.textContent = text; outer.appendChild(document.createElement('li')).append(link);
                link.append(document.createElement('a'));
            })",
        )
        .header("content-security-policy", "require-trusted-types-for 'script'"),
    }
    });
    let sandbox = rendered(&site, "");
    sandbox.crawl("s.toml --backoff none").exits(0);
    assert_eq!(sandbox.titles(), titles(1));
}
