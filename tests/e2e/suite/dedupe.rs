//! Revisit records, and checking and packaging the archives that have them.

use std::io::Read;

use testkit::{Reply, Site};

use super::new_sandbox;
use crate::sandbox::{Sandbox, sorted};
use crate::warc;

/// A site of two pages, of which the first changes with each visit.
fn changing_site() -> Site {
    Site::new(|hit| match hit.path.as_str() {
        "/" => Reply::page(format_args!("Visit {}", hit.attempt), ["/same", "/gone"]),
        "/same" => Reply::leaf("Same").header("X-Visit", hit.attempt),
        _ => Reply::status(404),
    })
}

fn flip_a_byte(sandbox: &Sandbox, folder: &str, path: &str) {
    let file = warc::files(&sandbox.path(folder)).remove(0);
    let is_wanted = |record: &&warc::Record| record.field("WARC-Target-URI").ends_with(path);
    let records = warc::records(&file);
    let record = records.iter().rfind(is_wanted).unwrap();
    let mut bytes = std::fs::read(&file).unwrap();
    bytes[record.offset + record.length - 30] ^= 4;
    std::fs::write(file, bytes).unwrap();
}

#[test]
fn what_an_earlier_archive_holds_is_written_once_and_read_from_there() {
    let site = changing_site();
    let sandbox = new_sandbox();
    let crawl = |flags: &str| sandbox.crawl(format!("{} --again {flags}", site.url("/")));
    crawl("--dedupe").exits(2).says("add --warc");
    crawl("--warc 2025").exits(0);
    crawl("--warc 2026 --dedupe").exits(0);
    sandbox.run("holdfast db prune --keep 1 --apply").exits(0);
    crawl("--warc 2026 --dedupe").exits(0);
    assert_eq!(warc::responses(&sandbox.path("2026")), ["/ 200", "/ 200", "/gone 404", "/gone 404"]);
    let original =
        warc::all(&sandbox.path("2025"), "response").into_iter().find(|one| one.text().contains("Same")).unwrap();
    let revisits = warc::all(&sandbox.path("2026"), "revisit");
    assert_eq!(revisits.len(), 2);
    for (revisit, visit) in revisits.iter().zip(2..) {
        assert_eq!(revisit.field("WARC-Refers-To"), original.field("WARC-Record-ID"));
        assert_eq!(revisit.field("WARC-Payload-Digest"), original.field("WARC-Payload-Digest"));
        assert!(revisit.text().contains(&format!("x-visit: {visit}")));
        assert_eq!(revisit.payload(), b"");
    }
    sandbox.run("holdfast db check --archives").exits(0).says("14 records in 2 WARC files");
    sandbox.run("holdfast reextract").exits(0);
    assert_eq!(sandbox.titles(), ["Same", "Visit 3"]);

    sandbox.run("holdfast export -o site.wacz").exits(0).says("wrote 2 pages and 1 other response");
    let mut package = zip::ZipArchive::new(std::fs::File::open(sandbox.path("site.wacz")).unwrap()).unwrap();
    let mut pages = String::new();
    package.by_name("pages/pages.jsonl").unwrap().read_to_string(&mut pages).unwrap();
    assert!(pages.contains(r#""title":"Same""#), "{pages}");
    package.extract(sandbox.path("unpacked")).unwrap();
    let packed = warc::files(&sandbox.path("unpacked/archive")).into_iter().flat_map(|file| warc::records(&file));
    let of_same = packed.filter(|record| record.field("WARC-Target-URI").ends_with("/same"));
    assert_eq!(sorted(of_same.map(|record| record.field("WARC-Type").to_owned())), ["request", "response", "revisit"]);

    std::fs::remove_dir_all(sandbox.path("2025")).unwrap();
    sandbox.run("holdfast db check --archives").exits(1).prints("its content is in");
    sandbox.run("holdfast export -o site.wacz").exits(1).says("its content is in");
    crawl("--warc 2026 --dedupe").exits(0).says("archiving its content again");
    assert!(warc::responses(&sandbox.path("2026")).contains(&"/same 200".into()));
}

#[test]
fn a_flipped_byte_is_found_even_in_a_pruned_job_and_is_never_referred_to() {
    let site = changing_site();
    let sandbox = new_sandbox();
    let command = format!("{} --again --warc warc --dedupe --per-host 1", site.url("/"));
    sandbox.crawl(&command).exits(0);
    flip_a_byte(&sandbox, "warc", "/same");
    sandbox.run("holdfast db check").exits(0);
    sandbox.run("holdfast db check --archives").exits(1).prints("job 1: the archive's file").prints("is damaged");
    sandbox.run("holdfast export -o site.wacz").exits(1).says("is damaged");
    assert!(!sandbox.path("site.wacz").exists());

    sandbox.crawl(&command).exits(0).says("archiving its content again");
    sandbox.run("holdfast reextract").exits(0);
    sandbox.run("holdfast db prune --keep 1 --apply").exits(0);
    sandbox.run("holdfast db check --archives").exits(1).prints("is damaged").says("1 of its 2 WARC files");
}

#[test]
fn an_older_job_s_archive_is_found_after_a_move_and_needs_its_index() {
    let site = changing_site();
    let sandbox = new_sandbox();
    let command = |folder: &str| format!("{} --again --warc {folder} --dedupe", site.url("/"));
    sandbox.crawl(command("old")).exits(0);
    sandbox.run("mv old/*.cdxj index").exits(0);
    sandbox.run("holdfast db check --archives").exits(1).prints("`holdfast reextract 1` writes it again");
    sandbox.run("holdfast reextract 1").exits(0);

    sandbox.run("mv old new").exits(0);
    sandbox.crawl(command("new")).exits(0);
    assert_eq!(warc::all(&sandbox.path("new"), "revisit").len(), 1);
    sandbox.run("holdfast db check --archives").exits(0);
    sandbox.run("holdfast export 1 -o first.wacz").exits(0);
}
