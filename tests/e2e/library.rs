//! The crate as a library, and what the binary gives to other programs.

use holdfast::{CancelToken, Crawl, Program};
use serde_json::json;
use testkit::{Reply, Site};

use crate::sandbox::Sandbox;

#[test]
fn a_program_runs_a_crawl_with_its_own_handler_and_reads_the_records() {
    let site = Site::new(|hit| if hit.path == "/gone" { Reply::status(404) } else { Reply::html(hit.path.clone()) });
    let sandbox = Sandbox::on_sqlite();
    sandbox
        .source(&site.url("/"), "[[page]]\nhandler = 'index'\nmatch = '/$'\n[[page]]\nname = 'leaf'\nhandler = 'echo'");
    let program = |second: &'static str| {
        let program = Program::new().handler("index", move |_, output| {
            output.link_for("/a", "leaf").link(second);
            Ok(())
        });
        program.handler("echo", |page, output| {
            output.record(json!({ "url": page.url, "body": page.body }));
            Ok(())
        })
    };
    let source = sandbox.path("s.toml");
    let store = sandbox.path("holdfast.db");
    let mut job = program("/b").crawl(&source, &store).unwrap();
    let bodies: Vec<_> = job.records().map(|record| record.unwrap()["body"].clone()).collect();
    assert_eq!((job.id(), job.is_verified(), bodies), (1, true, vec![json!("/a"), json!("/b")]));

    let job = program("/gone").crawl(&source, &store).unwrap();
    let reasons: Vec<_> =
        job.reasons().map(|reason| json!({ "code": reason.code, "message": reason.message })).collect();
    assert_eq!((job.is_verified(), &reasons[0]["code"]), (false, &json!("not_found")));
    assert_eq!(json!(reasons), sandbox.job()["reasons"]);
    let refusal = Program::new().crawl(&source, &store).unwrap_err();
    assert!(refusal.to_string().contains("no handler named `index`"), "{refusal}");
}

#[test]
fn a_source_given_as_text_reports_its_progress_and_resumes_after_it_is_cancelled() {
    let site = Site::new(|hit| Reply::html(hit.path.clone()));
    let sandbox = Sandbox::on_sqlite();
    let store = sandbox.path("holdfast.db");
    let text = format!("start = [{{ url = '{}/item/{{n}}', range = [1, 20] }}]", site.url(""));

    // The delay keeps the job from ending before it is cancelled.
    let token = CancelToken::new();
    let slow =
        Crawl::text("shop", format!("{text}\nfetch.delay = '500ms'")).cancel_on(&token).on_progress(|progress| {
            if progress.records > 0 {
                token.cancel();
            }
        });
    let mut job = Program::new().crawl(slow, &store).unwrap();
    let saved = job.records().count();
    assert!(!job.is_finished() && !job.is_verified() && (1..20).contains(&saved), "{job:?} has {saved} records");

    let mut reports = Vec::new();
    let crawl = Crawl::text("shop", &text).on_progress(|progress| reports.push((progress.done, progress.total)));
    let mut job = Program::new().crawl(crawl, &store).unwrap();
    assert_eq!((job.id(), job.is_finished(), job.is_verified(), job.records().count()), (1, true, true, 20));
    assert!(reports.is_sorted() && reports.last() == Some(&(20, 20)), "{reports:?}");
    assert_eq!((site.paths().len(), &sandbox.job()["source"]), (20, &json!("shop")));

    for (name, text, complaint) in
        [("shop", "strat = []", "shop:1"), ("7", "", "a job's id"), ("shop", "", "nothing to fetch")]
    {
        let refusal = Program::new().crawl(Crawl::text(name, text), &store).unwrap_err();
        assert!(refusal.to_string().contains(complaint), "{refusal}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::on_sqlite();
    sandbox.write("completions", sandbox.run("holdfast completions bash").exits(0).stdout);
    let complete = |words: &str, last: usize| {
        let script = format!(
            ". ./completions; COMP_WORDS=({words}); COMP_CWORD={last}; _holdfast holdfast ${{COMP_WORDS[{last}]}}; \
             echo ${{COMPREPLY[@]}}"
        );
        sandbox.run(&format!("exec bash -c '{script}'")).exits(0).stdout
    };
    assert_eq!(
        (complete("holdfast ree", 1), complete("holdfast crawl --per", 2)),
        ("reextract\n".into(), "--per-host\n".into())
    );
}
