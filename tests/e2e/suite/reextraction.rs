//! New rules over an archive, with the site switched off.

use serde_json::Value;
use testkit::{Hit, Reply, Site};

use super::new_sandbox;
use crate::sandbox::{Sandbox, items, listing, listing_rule, sorted, text, tree};

fn shop(hit: &Hit) -> Reply {
    match (hit.path.as_str(), hit.number().unwrap_or(0)) {
        ("/list", _) if hit.header("cookie").is_empty() => Reply::redirect("/list").header("Set-Cookie", "seen=1"),
        (path, page) if path.starts_with("/list") => listing(
            page * 20..page * 20 + 20,
            &if page < 2 { format!("<a rel=next href='/list?page={}'>", page + 1) } else { String::new() },
        ),
        (_, 7) if hit.attempt == 1 => Reply::status(503),
        ("/item/8", _) => Reply::redirect("/moved/8"),
        (_, number) => Reply::ok(
            "text/html; charset=windows-1252",
            [format!("<p class=price>{number}</p><p class=name>Caf").as_bytes(), b"\xe9"].concat(),
        ),
    }
}

fn rules(price: &str) -> String {
    let list = listing_rule("match = '/list'\nnext = 'a[rel=next]'\ndetail = { url = 'url', page = 'item' }");
    format!(
        "{list}[[page]]\nname = 'item'\nfields = {{ name = '.name', price = {{ select = '{price}', type = 'integer' }} }}\n"
    )
}

fn records_without_fetch_times(sandbox: &Sandbox) -> Vec<String> {
    sorted(sandbox.records().into_iter().map(|mut record| {
        record["_fetched_at"] = Value::Null;
        record.to_string()
    }))
}

fn request_outcomes(sandbox: &Sandbox) -> Vec<String> {
    sorted(sandbox.json("urls").iter().map(|one| ["url", "status", "reason"].map(|key| text(&one[key])).join(" ")))
}

#[test]
fn a_mended_selector_gives_what_a_live_crawl_with_it_gives() {
    let site = Site::new(shop);
    let sandbox = new_sandbox();
    let live = new_sandbox();
    sandbox.source(&site.url("/list"), &(rules(".cost") + "[archive]"));
    sandbox.crawl("s.toml").exits(3).says("holdfast reextract 1");
    live.source(&site.url("/list"), &rules(".price"));
    live.crawl("s.toml").exits(0);
    sandbox.source(&site.url("/list"), &(rules(".price") + "[archive]"));
    let asked = site.hits().len();
    let finished = text(&sandbox.job()["finished_at"]);

    sandbox.run("holdfast reextract --source s.toml -o out.csv").exits(0).says("job 2 is verified: 60 records");
    assert_eq!(site.hits().len(), asked);
    assert_eq!(records_without_fetch_times(&sandbox), records_without_fetch_times(&live));
    assert!(sandbox.records().iter().all(|record| text(&record["_fetched_at"]) < finished));
    assert!(sandbox.read("out.csv").contains("Café"));
    sandbox.run("holdfast status --check").exits(0);

    drop(site);
    sandbox
        .run("holdfast reextract s --source s.toml")
        .exits(0)
        .says("reading the archive of job 1")
        .says("job 3 is verified");
    assert_eq!(sandbox.json("jobs show 1")[0]["status"], "degraded");
}

#[test]
fn what_could_not_be_had_then_fails_now_as_it_did() {
    let site = Site::with_robots(|hit| match hit.path.as_str() {
        "/robots.txt" => Reply::ok("text/plain", "User-agent: *\nDisallow: /page/1$"),
        "/page/2" => Reply::status(404),
        "/page/10" => Reply::hang_up(),
        "/page/11" => Reply::status(429).header("Retry-After", 1),
        "/page/12" => Reply::ok("application/pdf", vec![0; 100_000]),
        _ => tree(hit, 13),
    });
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --warc warc --backoff none", site.url("/"))).exits(3);
    let before = (request_outcomes(&sandbox), records_without_fetch_times(&sandbox));
    drop(site);
    sandbox.run("holdfast reextract").exits(3).says("job 2 is degraded");
    assert_eq!((request_outcomes(&sandbox), records_without_fetch_times(&sandbox)), before);
}

#[test]
fn a_page_that_was_never_fetched_is_named_and_degrades_the_job() {
    let site = Site::new(shop);
    let sandbox = new_sandbox();
    sandbox.source(&site.url("/list"), &(listing_rule("") + "[archive]"));
    sandbox.crawl("s.toml").exits(0);
    sandbox.write("rules.toml", listing_rule("next = 'a[rel=next]'"));
    sandbox
        .run("holdfast reextract --source rules.toml")
        .exits(3)
        .says("not_archived")
        .says("job 1 has not fetched it");
    assert_eq!((sandbox.records().len(), site.count("/list?page=1")), (20, 0));
}

#[test]
fn list_entries_keep_their_data_though_the_list_is_gone() {
    let site = Site::new(shop);
    let sandbox = new_sandbox();
    let rows: Vec<_> = items(&site, 10).enumerate().map(|(number, url)| format!("{url},s{number}\n")).collect();
    sandbox.write("in.csv", format!("url,sku\n{}", rows.concat()));
    sandbox.crawl("in.csv --keep sku --warc warc --backoff 1ms").exits(0);
    std::fs::remove_file(sandbox.path("in.csv")).unwrap();
    std::fs::rename(sandbox.path("warc"), sandbox.path("moved")).unwrap();

    sandbox.run("holdfast reextract --field price:integer=.price").exits(1).says("is missing");
    sandbox.run("holdfast reextract --field price:integer=.price --warc moved").exits(0);
    let pairs = sandbox.records().into_iter().map(|record| format!("{} {}", text(&record["sku"]), record["price"]));
    assert_eq!(sorted(pairs), (0..10).map(|number| format!("s{number} {number}")).collect::<Vec<_>>());
}

#[test]
fn a_damaged_record_is_never_read_as_a_page() {
    let noise: String = std::iter::repeat_with(fastrand::alphanumeric).take(200_000).collect();
    let site = Site::new(move |_| Reply::html(format!("<title>T</title>{noise}")));
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --warc warc", site.url("/"))).exits(0);
    let file = crate::warc::files(&sandbox.path("warc")).remove(0);
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[100_000] ^= 1;
    std::fs::write(file, bytes).unwrap();
    sandbox.run("holdfast reextract").exits(3).says("its WARC record cannot be read");
}

#[test]
fn a_crawl_goes_on_with_its_own_job_and_one_without_an_archive_is_refused() {
    let site = Site::new(|hit| tree(hit, 4));
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --name plain", site.url("/"))).exits(0);
    sandbox.run("holdfast reextract").exits(2).says("job 1 has no archive");
    let command = format!("{} --warc warc", site.url("/"));
    sandbox.crawl(&command).exits(0);
    sandbox.run("holdfast reextract --field title=title").exits(0);
    sandbox.crawl(&command).exits(0).says("job 2 finished at");
}

#[test]
fn a_page_limit_excuses_missing_pages_only_while_it_holds() {
    let site = Site::new(|hit| tree(hit, 20));
    let sandbox = new_sandbox();
    sandbox.crawl(format!("{} --warc warc --max-pages 6", site.url("/"))).exits(0);
    sandbox.run("holdfast reextract").exits(0).says("6 records");
    sandbox.source(&site.url("/"), "scope.follow = true");
    sandbox.run("holdfast reextract --source s.toml").exits(3).says("not_archived");
}
