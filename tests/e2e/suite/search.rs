//! Searching a job in the dashboard.

use serde_json::{Value, json};
use testkit::{Answer, Reply, Site, eventually};

use super::new_sandbox;
use crate::sandbox::{Sandbox, items, json_lines};
use crate::server::Server;

/// Crawls one page that gives these records.
fn job_with(records: Value) -> Sandbox {
    let site = Site::new(move |_| Reply::json(&records));
    let sandbox = new_sandbox();
    sandbox.source(&site.url("/?api_key=s3cr3t"), "[[page]]\nformat = 'json'\nitems = '$[*]'");
    sandbox.crawl("s.toml --name Lamp-Shop").exits(0);
    sandbox
}

/// Asks for a page until its search has ended.
fn searched(server: &Server, path: &str) -> Answer {
    eventually("the search ends", || {
        Some(server.page(path).is(200)).filter(|page| !page.body.contains("keep searching"))
    })
}

/// The address of the first link that comes after `marker`.
fn link_after(page: &Answer, marker: &str) -> String {
    let rest = page.body.split_once(marker).unwrap().1;
    htmlize::unescape(rest.split("href=\"").nth(1).unwrap().split('"').next().unwrap()).into()
}

#[test]
fn matches_are_counted_fill_their_pages_and_are_all_that_is_downloaded() {
    let name = |number: usize| if number % 200 == 7 { "rare item" } else { "item" };
    let sandbox = job_with((0..11_000).map(|number| json!({ "id": number, "name": name(number) })).collect());
    let server = Server::new(&sandbox);
    let first = searched(&server, "/jobs/1/records?q=RARE").has("55 records match").has("This page has 1 to 50");
    assert_eq!(first.body.matches("<mark>rare</mark>").count(), 50);
    let last = searched(&server, &format!("/jobs/1/records{}", link_after(&first, "rel=\"next\""))).has("51 to 55");
    assert!(!last.has("10807").body.contains("Next page"));

    let file = server.get(&link_after(&first, "Download the matches").replace("=xlsx", "=jsonl")).is(200);
    assert_eq!(file.header("content-disposition"), "attachment; filename=\"job-1-matches.jsonl\"");
    let ids = |records: Vec<Value>| records.iter().map(|record| record["id"].as_u64().unwrap()).collect::<Vec<_>>();
    assert_eq!(ids(json_lines(&file.body)), (7..11_000).step_by(200).collect::<Vec<_>>());

    // The server remembers only the first 10,000 matches of a search.
    searched(&server, "/jobs/1/records?q=item").has("11,000 records match");
    searched(&server, "/jobs/1/records?q=item&after=1-9980").has("This page has 9,981 to 10,030");
}

#[test]
fn all_that_a_search_matches_is_shown_and_a_record_opens_whole() {
    let long = format!("{} needle {}END", "a".repeat(500), "b".repeat(500));
    let mut record: Value = (0..35).map(|number| (format!("field{number}"), json!("value"))).collect();
    record["nothing"] = Value::Null;
    record["link"] = "javascript:alert(1)".into();
    record["last"] = long.as_str().into();
    let sandbox = job_with(json!([record]));
    let server = Server::new(&sandbox);
    assert!(!server.page("/jobs/1/records").has("leaves out 8 more fields").body.contains("needle"));
    let found = server.page("/jobs/1/records?q=needle").has("aaa <mark>needle</mark> bbb").has(">more</a>");
    server.page("/jobs/1/records?q=api_key").has("<mark>api_key</mark>=***");
    server.page("/jobs/1/records?match=%5Evalue$").has("1 record matches");
    for hidden in ["null", "field3", "s3cr3t"] {
        server.page(&format!("/jobs/1/records?q={hidden}")).has("0 records match");
    }
    server.page("/jobs/1/urls?q=s3cr3t").has("0 URLs match");
    server.page("/jobs/1/urls?q=%3Fapi_key%3Ds3cr3t").has("1 URL matches");

    let whole = server.page(&link_after(&found, "<tbody>")).is(200).has(&long).has("field34");
    assert!(!whole.body.contains("s3cr3t") && !whole.body.contains("href=\"javascript"));
    server.page("/jobs/1/records/9-9").is(404).has("has no record");

    server.page("/jobs?q=p-sh").has("Lamp-Shop");
    assert_eq!(["p-sh", "%25", "%00"].map(|text| server.list(&format!("/api/jobs?q={text}&")).len()), [1, 0, 0]);
}

#[test]
fn a_search_that_is_remembered_follows_its_job() {
    let site = Site::new(|_| Reply::leaf("Lamp"));
    let sandbox = new_sandbox();
    let server = Server::new(&sandbox);
    for count in [2, 3] {
        sandbox.list(items(&site, count));
        sandbox.crawl("urls.txt").exits(0);
        for (path, noun) in [("/jobs/1/records?q=lamp", "records"), ("/jobs/1/urls?status=succeeded", "URLs")] {
            let counted = format!("{count} {noun} match");
            eventually(&counted, || server.page(path).body.contains(&counted).then_some(()));
        }
    }
}
