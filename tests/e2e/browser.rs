//! Pages that are built by scripts, in real Chromium.

use std::process::Command;

use serde_json::json;
use testkit::{Gate, Hit, Reply, Site, eventually};

use crate::sandbox::{Sandbox, items, listing_rule, sorted};
use crate::warc;

const APP: &str = "const page = Number(new URLSearchParams(location.search).get('page'));
    fetch('/api/' + page).then((response) => response.json()).catch(() => []).then((items) => setTimeout(() => {
        const rows = items.map((item) => `<li><a href=/item/${item}>Item ${item}</a>`).join('');
        document.body.innerHTML = (rows || '<p class=none>') + (page < 2 && rows ? `<a rel=next href=?page=${page + 1}>` : '');
    }, 700));";

fn app(hit: &Hit) -> Reply {
    match (hit.path.as_str(), hit.number().unwrap_or(0)) {
        ("/app.js", _) => Reply::ok("text/javascript", APP),
        ("/logo.png" | "/font.woff", _) => Reply::ok("application/octet-stream", "x"),
        (path, page) if path.starts_with("/api/") => Reply::json(json!([2 * page, 2 * page + 1])),
        _ => Reply::html(
            "<style>@font-face { font-family: f; src: url(/font.woff) } * { font-family: f }</style>Loading<img \
             src=/logo.png><script src=/app.js></script>",
        ),
    }
}

fn app_rule(keys: &str) -> String {
    listing_rule(&format!("next = 'a[rel=next]'\nempty = '.none'\n{keys}"))
}

fn script(code: impl std::fmt::Display) -> Reply {
    Reply::html(format!("<title>Before</title><body><script>{code}</script>"))
}

/// Starts a crawl whose browser keeps its files in the sandbox. That path tells its processes from other browsers'.
fn start(sandbox: &Sandbox, arguments: &str) -> testkit::Process {
    sandbox.start(&format!("export TMPDIR=$PWD; holdfast crawl {arguments}"))
}

fn browsers_processes(sandbox: &Sandbox) -> Vec<String> {
    let listed =
        String::from_utf8(Command::new("ps").args(["-eww", "-o", "pid=,args="]).output().unwrap().stdout).unwrap();
    let mark = sandbox.path("holdfast-browser-");
    listed.lines().filter(|line| line.contains(mark.to_str().unwrap())).map(|line| line.trim().into()).collect()
}

fn signal_browser(sandbox: &Sandbox, signal: &str, is_meant: impl Fn(&str) -> bool) {
    let found = browsers_processes(sandbox);
    let pids: Vec<_> = found.iter().filter(|line| is_meant(line)).map(|line| line.split(' ').next().unwrap()).collect();
    assert!(!pids.is_empty(), "{found:?}");
    Command::new("sh").arg("-c").arg(format!("kill -s {signal} {}", pids.join(" "))).status().unwrap();
}

fn is_main(process: &str) -> bool {
    process.contains("--remote-debugging-pipe") && !process.contains("--type=")
}

fn wait_until_no_browser_is_left(sandbox: &Sandbox) {
    let has_profile = || sandbox.files().iter().any(|name| name.starts_with("holdfast-browser-"));
    eventually("the browser and its files are gone", || {
        (browsers_processes(sandbox).is_empty() && !has_profile()).then_some(())
    });
}

#[test]
fn a_script_built_listing_is_paged_to_its_end_without_its_pictures() {
    let site = Site::new(app);
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/list"), &app_rule(""));
    sandbox.run("holdfast check s.toml").exits(3).prints("try `browser = true`");

    sandbox.source(&site.url("/list"), &app_rule("browser = true\nwait_for = 'li'"));
    start(&sandbox, "s.toml").wait().exits(0);
    assert_eq!(sandbox.titles(), (0..6).map(|item| format!("Item {item}")).collect::<Vec<_>>());
    assert_eq!(
        sorted(site.paths()),
        ["/api/0", "/api/1", "/api/2", "/app.js", "/list", "/list", "/list?page=1", "/list?page=2"]
    );
    wait_until_no_browser_is_left(&sandbox);
}

#[test]
fn a_rendered_job_is_archived_with_its_pictures_and_reextracted_without_a_browser() {
    let site = Site::new(app);
    let sandbox = Sandbox::on_postgres();
    sandbox.source(
        &site.url("/list"),
        &format!("fetch = {{ browser = true, wait_for = 'li' }}\n{}[archive]", app_rule("")),
    );
    sandbox.crawl("s.toml").exits(0);
    let responses = warc::responses(&sandbox.path("warc"));
    let fields = sandbox.fields();
    assert!(
        ["/api/2 200", "/app.js 200", "/logo.png 200", "/font.woff 200"]
            .iter()
            .all(|one| responses.contains(&(*one).into())),
        "{responses:?}"
    );
    drop(site);
    sandbox.run("export HOLDFAST_CHROMIUM=/none; holdfast reextract").exits(0);
    assert_eq!(sandbox.fields(), fields);
}

#[test]
fn a_failed_request_for_data_is_never_no_results() {
    let site = Site::new(|hit| if hit.path == "/api/2" && hit.attempt == 1 { Reply::status(503) } else { app(hit) });
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/list?page=2"), &app_rule("browser = true\nwait_for = 'li'"));
    sandbox.crawl("s.toml").exits(0).says("/api/2 failed: HTTP 503");
    assert_eq!(
        (sandbox.records().len(), &sandbox.why(&site.url("/list?page=2"))["attempts"][0]["reason"]),
        (2, &json!("server_error"))
    );
}

#[test]
fn a_page_that_loops_for_ever_or_lacks_its_element_ends_and_its_neighbours_succeed() {
    let site = Site::new(|hit| match hit.number().unwrap() {
        0 => script("for (;;) {}"),
        1 => script("alert('Hello')"),
        _ => script("alert('Hello'); document.title = 'After'; document.body.append(document.createElement('main'))"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 6));
    start(&sandbox, "urls.txt --browser --wait-for main --timeout 12s --backoff none")
        .wait()
        .exits(3)
        .says("wait_for `main`");
    assert_eq!(
        [0, 1].map(|number| sandbox.fate(&site.url(format_args!("/item/{number}")))),
        ["dead timeout", "dead check_failed"]
    );
    assert_eq!(sandbox.titles(), ["After"; 4]);
    wait_until_no_browser_is_left(&sandbox);
}

/// From outside, this is the same as a tab that crashes while it navigates.
#[test]
fn a_tab_that_gives_no_answer_once_is_not_charged_to_its_page() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/app.js" if hit.attempt == 1 => {
            Reply::ok("text/javascript", "for (;;) {}").header("Cache-Control", "no-store")
        }
        "/app.js" => Reply::ok("text/javascript", "document.title = 'After'"),
        _ => Reply::html("<title>Before</title><script src=/app.js></script>"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox
        .crawl(format!("{} --browser --timeout 12s --backoff none", site.url("/")))
        .exits(0)
        .says("its tab gave no answer; rendering it again");
    assert_eq!(sandbox.titles(), ["After"]);
}

#[test]
fn a_browser_that_is_killed_crashes_or_hangs_is_replaced() {
    for (signal, is_meant) in [
        ("KILL", is_main as fn(&str) -> bool),
        ("KILL", |process| process.contains("--type=renderer")),
        ("STOP", is_main),
    ] {
        let site = Site::new(|hit| match hit.path.as_str() {
            "/data/1" if hit.attempt == 1 => Reply::silence(),
            path if path.starts_with("/data/") => {
                Reply::ok("text/javascript", "document.title = 'After'; document.write('<main>')")
            }
            _ => Reply::html(format!("<title>Before</title><script src=/data/{}></script>", hit.number().unwrap())),
        });
        let sandbox = Sandbox::on_sqlite();
        sandbox.list(items(&site, 3));
        let crawl = start(&sandbox, "urls.txt --browser --wait-for main --timeout 12s --backoff none");
        site.wait_for("/data/1");
        signal_browser(&sandbox, signal, is_meant);
        crawl.wait().exits(0).says("rendering it again");
        assert_eq!(sandbox.titles(), ["After"; 3]);
        wait_until_no_browser_is_left(&sandbox);
    }
}

#[test]
fn no_browser_outlives_a_kill_even_if_it_is_frozen() {
    let gate = Gate::default();
    let held = gate.clone();
    let site = Site::new(move |hit| {
        if hit.path == "/" {
            Reply::html("<script src=/slow></script>")
        } else {
            Reply::ok("text/javascript", "").once(&held)
        }
    });
    let sandbox = Sandbox::on_sqlite();
    let command = format!("{} --browser", site.url("/"));
    let crawl = start(&sandbox, &command);
    site.wait_for("/slow");
    signal_browser(&sandbox, "STOP", is_main);
    crawl.kill();
    wait_until_no_browser_is_left(&sandbox);
    gate.open();
    sandbox.crawl(&command).exits(0).says("resuming job 1");
}

#[test]
fn statuses_robots_and_challenges_hold_for_every_navigation() {
    let site = Site::with_robots(|hit| match hit.path.as_str() {
        "/robots.txt" => Reply::ok("text/plain", "User-agent: *\nDisallow: /staff"),
        "/item/0" => script("document.title = 'Fine'").with_status(404),
        "/item/1" => script("location = '/staff'"),
        "/item/2" => script("location = '/new#top'"),
        "/item/3" => {
            script("document.body.innerHTML = '<h1>Verify you are human</h1><div class=\"g-recaptcha\"></div>'")
        }
        "/item/4" => script("location.reload()"),
        _ => script(
            "document.title = 'After'; open('/staff/popup'); document.write('<iframe src=/staff/frame></iframe>')",
        ),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 5));
    sandbox.crawl("urls.txt --browser --backoff none").exits(3);
    let fates: Vec<_> = items(&site, 5).map(|url| sandbox.fate(&url)).collect();
    assert_eq!(fates, ["dead not_found", "dead robots_denied", "succeeded", "dead challenge", "dead redirect_loop"]);
    assert_eq!((sandbox.titles(), &sandbox.records()[0]["url"]), (vec!["After".into()], &json!(site.url("/new"))));
    assert!(site.paths().iter().all(|path| !path.starts_with("/staff")), "{:?}", site.paths());
}

#[test]
fn cookies_are_shared_with_scripts_and_with_plain_pages() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/" => Reply::page("Home", ["/app"]).header("Set-Cookie", "open=1").header("Set-Cookie", "closed=2; HttpOnly"),
        "/app" => script(
            "document.title = document.cookie; document.cookie = 'own=3'; fetch('/api', { method: 'POST', body: 'é' \
             }).then(() => document.body.innerHTML = '<a href=/end>')",
        ),
        "/api" => Reply::json("1").header("Set-Cookie", "closed=4; HttpOnly"),
        _ => Reply::leaf("End"),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(
        &site.url("/"),
        "scope.follow = true\n[[page]]\nmatch = '/app'\nbrowser = true\nwait_for = 'a'\nfields.title = 'title'",
    );
    sandbox.crawl("s.toml").exits(0);
    let hit = |path: &str| site.hits().into_iter().find(|hit| hit.path == path).unwrap();
    assert_eq!(sandbox.titles(), ["open=1"]);
    assert_eq!((hit("/api").message(), hit("/api").header("cookie")), (("POST", "é"), "open=1; closed=2; own=3"));
    assert_eq!(hit("/end").header("cookie"), "open=1; closed=4; own=3");
}

/// The test marks the job's seed as public, so the address guard forbids loopback except for the start URL's host.
#[test]
fn a_page_reaches_nothing_that_the_guard_forbids_and_no_untrusted_certificate() {
    let private = Site::with_robots(|_| Reply::leaf("Secret"));
    let untrusted = Site::secure(|_| Reply::leaf("Secret"));
    let tries = |target: &str| {
        format!(
            "const target = '{target}'; fetch(target, {{ mode: 'no-cors' }}); fetch('/hop'); navigator.sendBeacon(target); new WebSocket(target.replace('http', 'ws'));
             new Worker(URL.createObjectURL(new Blob([`fetch('${{target}}'); new WebSocket('${{target.replace('http', 'ws')}}')`]))); new EventSource(target); open(target);
             document.write(`<link rel=prefetch href=${{target}}><link rel=stylesheet href=${{target}}><iframe src=${{target}}></iframe><object data=${{target}}></object><script src=${{target}}><\\/script>`);"
        )
    };
    for (target, is_guarded) in [(&private, true), (&untrusted, false)] {
        let url = target.url("/");
        let code = tries(&target.url("/"));
        let site = Site::new(move |hit| if hit.path == "/hop" { Reply::redirect(&url) } else { script(&code) });
        let sandbox = Sandbox::on_sqlite();
        sandbox.crawl(format!("{} --browser --no-follow --detach", site.url("/"))).exits(0);
        sandbox.execute(&format!("UPDATE jobs SET seeds_private = {}", u8::from(!is_guarded)));
        sandbox.run("holdfast worker --until-idle -v").exits(0).says(if is_guarded {
            "failed as private_address"
        } else {
            "failed as tls"
        });
        assert_eq!((site.count("/hop"), target.hits().len()), (1, 0));
    }
}

#[test]
fn a_missing_or_broken_browser_is_explained() {
    let site = Site::new(|_| Reply::leaf("Home"));
    let sandbox = Sandbox::on_sqlite();
    let command = format!("holdfast crawl {} --browser --backoff none", site.url("/"));
    sandbox.run(&format!("PATH=/none; {command}")).exits(2).says("no Chromium is on the PATH");
    sandbox.run(&format!("export HOLDFAST_CHROMIUM=/none; {command}")).exits(2).says("/none is not a program");
    assert!(sandbox.files().is_empty());
    assert!(site.hits().is_empty());

    sandbox.write("broken", "#!/bin/sh\necho 'No usable sandbox!' >&2");
    sandbox
        .run(&format!("chmod +x broken; export HOLDFAST_CHROMIUM=./broken; {command}"))
        .exits(2)
        .says("It said: No usable sandbox!");

    sandbox.run(&format!("{command} --detach")).exits(0);
    sandbox.run("export HOLDFAST_CHROMIUM=./broken; holdfast worker --until-idle").exits(3);
    assert_eq!(sandbox.fate(&site.url("/")), "dead browser_failed");
}

#[test]
fn an_empty_page_proves_nothing_if_its_data_was_refused_and_a_full_one_is_counted() {
    let site = Site::new(|hit| match hit.path.as_str() {
        "/me" => Reply::status(401),
        path => script(format!(
            "fetch('/me').then(() => document.body.innerHTML = '{}')",
            if path == "/item/0" { "<p class=none>" } else { "<li><a href=/a>A</a>" }
        )),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(&site, 2));
    sandbox.write(
        "s.toml",
        format!("lists = 'urls.txt'\nretry.backoff = []\nfetch.browser = true\n{}[archive]", app_rule("")),
    );
    for command in ["crawl s.toml", "reextract"] {
        sandbox
            .run(&format!("holdfast {command}"))
            .exits(3)
            .says("may be incomplete, since its request for")
            .says("1 part left out as doubtful_render");
    }
}

#[test]
fn a_page_is_read_as_its_scripts_left_it_and_not_as_what_they_fetched() {
    let build = "const add = (parent, name, text = '') => { const child = document.createElement(name); child.append(text); parent.append(child); return child };
        fetch('/', { headers: { 'X-Token': 'for-the-script' } }).then((response) => response.json()).then((items) => items.forEach((item) => {
            const row = add(add(add(document.body, 'table'), 'div'), 'tr');
            add(add(add(row, 'td'), 'p', 'Item'), 'div', item);
        }))";
    let site =
        Site::new(move |hit| if hit.header("x-token").is_empty() { script(build) } else { Reply::json("[1, 2]") });
    let sandbox = Sandbox::on_sqlite();
    sandbox
        .crawl(format!("{} --browser --warc warc --items 'table > div > tr' --field title='td > p'", site.url("/")))
        .exits(0);
    assert_eq!(sandbox.titles(), ["Item 1", "Item 2"]);
    assert!(
        warc::all(&sandbox.path("warc"), "request").iter().all(|request| !request.text().contains("for-the-script"))
    );
    sandbox.run("holdfast reextract").exits(0);
    assert_eq!(sandbox.titles(), ["Item 1", "Item 2"]);
}
