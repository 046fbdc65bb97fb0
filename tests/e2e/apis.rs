//! Paging APIs by their headers and by `while`, what handlers get of a response, and `check` without a source file.

use serde_json::json;
use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, listing, listing_rule};

const RULE: &str = "[[page]]\nformat = 'json'\nitems = '$[*]'";

#[test]
fn a_link_header_is_followed_or_else_pointed_out() {
    let site = Site::new(|hit| {
        let page = hit.number().unwrap_or(1);
        let next = if page < 3 {
            format!(r#", </api?a=1,2&page={}>; title="a, b"; REL="last next""#, page + 1)
        } else {
            String::new()
        };
        Reply::json(json!([{ "id": page }])).header("link", format!("</api>; rel=first{next}"))
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/api"), RULE);
    sandbox.run("holdfast check s.toml").exits(0).prints(r#"next = { header = "link" }"#);
    sandbox.crawl("s.toml").exits(0).says(r#"next = { header = "link" }"#);

    sandbox.source(&site.url("/api"), &format!("{RULE}\nnext = {{ header = 'Link' }}"));
    sandbox.crawl("s.toml --again --warc warc").exits(0);
    assert_eq!(sandbox.fields(), json!([{ "id": 1 }, { "id": 2 }, { "id": 3 }]));
    sandbox.run("holdfast reextract").exits(0);
    assert_eq!(sandbox.records().len(), 3);
}

#[test]
fn another_header_gives_a_cursor_in_each_cycle_of_a_monitor() {
    let site = Site::new(|hit| match hit.path.as_str() {
        _ if !hit.header("if-none-match").is_empty() => Reply::status(304),
        "/api" => Reply::json(json!([{ "id": 1 }])).header("x-cursor", "a/b+c").header("etag", "\"1\""),
        "/api?after=a%2Fb%2Bc" => Reply::json(json!([{ "id": 2 }])).header("x-cursor", ""),
        _ => Reply::status(404),
    });
    let sandbox = Sandbox::on_sqlite();
    sandbox
        .source(&site.url("/api"), &format!("watch = {{}}\n{RULE}\nnext = {{ header = 'X-Cursor', param = 'after' }}"));
    for _ in 0..2 {
        sandbox.run("holdfast watch s.toml --once").exits(0);
        assert_eq!(sandbox.fields(), json!([{ "id": 1 }, { "id": 2 }]));
    }
}

#[test]
fn while_ends_a_relay_listing_whose_last_page_still_has_a_cursor() {
    let site = Site::new(|hit| {
        let page =
            serde_json::from_str::<serde_json::Value>(hit.body()).unwrap()["variables"]["after"].as_u64().unwrap_or(0);
        let page_info = json!({ "hasNextPage": page < 2, "endCursor": page + 1 });
        Reply::json(
            json!({ "data": { "brands": { "pageInfo": { "hasNextPage": false, "endCursor": 9 } }, "lamps": { "nodes": [{ "id": page }], "pageInfo": page_info } } }),
        )
    });
    let sandbox = Sandbox::on_sqlite();
    let source = |sign: &str| {
        let start =
            format!("start = {{ url = '{}', json = {{ query = 'q', variables = {{}} }} }}", site.url("/graphql"));
        let next = format!("next = {{ body = '/variables/after', from = '$..endCursor', while = '$..{sign}' }}");
        sandbox.write(
            "s.toml",
            format!("{start}\n[[page]]\nformat = 'json'\nitems = '$..nodes[*]'\nfields = '*'\n{next}"),
        );
    };
    source("hasNextPage");
    sandbox.crawl("s.toml").exits(0);
    assert_eq!((sandbox.records().len(), site.count("/graphql")), (3, 3));
    source("hasNext");
    sandbox.crawl("s.toml --again --backoff none").exits(3).says("while `$..hasNext`: it is missing");
}

#[test]
fn a_handler_gets_headers_and_bytes_and_its_links_carry() {
    let site = Site::new(|_| Reply::ok("application/octet-stream", [0xff, 0, 0xfe]).header("X-Kind", "blob"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.write(
        "parse.py",
        "import base64, json, sys
for line in sys.stdin:
    page = json.loads(line)
    record = {'kind': page['headers']['x-kind'], 'bytes': base64.b64decode(page['body_base64']).hex()}
    answer = {'records': [record]} if page['data'] else {'links': [{'url': '/b', 'carry': {'shelf': 7}}]}
    print(json.dumps({'url': page['url'], **answer}), flush=True)",
    );
    sandbox.source(&site.url("/a"), "[[page]]\ncommand = ['python3', 'parse.py']");
    sandbox.crawl("s.toml").exits(0);
    assert_eq!(sandbox.fields(), json!([{ "shelf": 7, "kind": "blob", "bytes": "ff00fe" }]));
}

#[test]
fn check_needs_no_file_and_finds_the_rule_that_a_crawl_would_use() {
    let site =
        Site::new(|hit| if hit.path.starts_with("/list") { listing(0..2, "") } else { Reply::html("<h1>Lamp</h1>") });
    let sandbox = Sandbox::on_sqlite();
    let check = |arguments: String| sandbox.run(&format!("holdfast check {arguments}"));
    check(format!("{} --items //li --field title=a::text", site.url("/list"))).exits(0).prints(r#"{"title":"Item 1"}"#);
    check(format!("{} --items li --field title=h2", site.url("/list"))).exits(3).prints("field `title`");
    assert_eq!(sandbox.files(), [""; 0]);

    let rules = listing_rule("detail = { url = 'url', page = 'item' }") + "[[page]]\nname = 'item'\nfields.name = 'h1'";
    sandbox.source(&site.url("/list"), &rules);
    check(format!("s.toml --url {}", site.url("/item/1"))).exits(0).prints("by rule `item`");
    check(format!("s.toml --url {}", site.url("/list?page=9"))).exits(0).prints("by rule `list`");
    check(format!("s.toml --url {}", site.url("/item/99"))).exits(2).says("it could be `list` or `item`");
}
