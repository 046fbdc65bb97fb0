//! The user's own extraction code, as a command.

use serde_json::json;
use testkit::{Reply, Site};

use crate::sandbox::{Sandbox, items};

/// A handler that runs each page's body as Python code.
const EXEC_HANDLER: &str = r#"
import json, os, sys, time
for line in sys.stdin:
    page = json.loads(line)
    exec(page["body"])
"#;
const VALID_ANSWER: &str =
    r#"print(json.dumps({"url": page["url"], "records": [{"url": page["url"], "pid": os.getpid()}]}))"#;

fn with_handler(site: &Site, pages: usize, keys: &str) -> Sandbox {
    let sandbox = Sandbox::on_sqlite();
    sandbox.list(items(site, pages));
    sandbox.write("obey.py", EXEC_HANDLER);
    let settings = "lists = ['urls.txt']\nretry.backoff = ['10ms', '10ms']\nfetch.timeout = '3s'";
    sandbox.write("s.toml", format!("{settings}\n[[page]]\ncommand = ['python3', 'obey.py']\n{keys}"));
    sandbox
}

#[test]
fn a_handler_that_crashes_hangs_or_prints_rubbish_costs_one_attempt_and_is_restarted() {
    let faults = [
        ("raise ValueError('no price')", "ValueError: no price"),
        ("time.sleep(3600)", "no answer within 3s"),
        ("print('debugging')", "which is not an answer"),
        ("print(json.dumps(dict(url=page['url'], record=[])))", "unknown member `record`"),
        (
            "[print(json.dumps(dict(url=page['url'], records=[dict(n=n)]))) or time.sleep(0.05) for n in (1, 2)]",
            "several answers",
        ),
        ("print('{\"url\": \"http://other.invalid/\", \"empty\": true}')", "must repeat the page's `url`"),
    ];
    let site = Site::new(move |hit| {
        Reply::html(
            faults.get(hit.number().unwrap()).filter(|_| hit.attempt == 1).map_or(VALID_ANSWER, |fault| fault.0),
        )
    });
    let sandbox = with_handler(&site, 40, "");
    sandbox.crawl("s.toml").exits(0);
    for (url, (_, complaint)) in items(&site, faults.len()).zip(faults) {
        let attempts = sandbox.why(&url)["attempts"].take();
        assert_eq!(attempts[0]["reason"], "handler_failed", "{attempts}");
        assert!(attempts[0]["error"].as_str().unwrap().contains(complaint), "{attempts}");
    }
    let processes: std::collections::HashSet<_> =
        sandbox.records().iter().map(|record| record["pid"].as_u64()).collect();
    assert_eq!(sandbox.records().len(), 40);
    assert!(processes.len() < 20);
    assert_eq!(sandbox.job()["retries"], faults.len());
}

#[test]
fn a_handler_that_says_it_is_ready_may_print_other_lines_before_and_after() {
    let site = Site::new(|_| Reply::html(format!("print('debugging')\n{VALID_ANSWER}")));
    let sandbox = with_handler(&site, 5, "");
    let start = r#"print('loading'); print('{"url": "x"}'); print('{"ready":true}')"#;
    sandbox.write("obey.py", format!("{start}{EXEC_HANDLER}"));
    sandbox.crawl("s.toml -v").exits(0).says("handler, on stdout: loading").says("handler, on stdout: debugging");
    assert_eq!((sandbox.records().len(), &sandbox.job()["retries"]), (5, &json!(0)));
}

#[test]
fn a_handlers_answer_is_held_to_its_rules_checks() {
    let answers = [
        (r#"{"records": [{"id": 1, "price": "$5", "other": 0}]}"#, "succeeded"),
        (r#"{"empty": true}"#, "succeeded"),
        (r#"{"links": ["/item/0"]}"#, "succeeded"),
        (r#"{"records": []}"#, "dead check_failed"),
        (r#"{"records": [{"id": 2, "price": "$5"}, {"id": 3, "price": "free"}]}"#, "dead invalid_record"),
        (r#"{"records": [{"id": 4, "price": 5}, {"id": 4, "price": 6}]}"#, "dead invalid_record"),
        (r#"{"failure": "not a product"}"#, "dead check_failed"),
        (r#"{"failure": {"reason": "login_required", "message": "signed out"}}"#, "dead login_required"),
    ];
    let site = Site::new(move |hit| {
        Reply::html(format!(
            "print(json.dumps(dict(json.loads('{}'), url=page['url'])))",
            answers[hit.number().unwrap()].0
        ))
    });
    let sandbox = with_handler(&site, answers.len(), "key = 'id'\nfields = { id = 'id', price = { type = 'number' } }");
    sandbox.crawl("s.toml").exits(3);
    assert_eq!(
        items(&site, answers.len()).map(|url| sandbox.fate(&url)).collect::<Vec<_>>(),
        answers.map(|answer| answer.1)
    );
    assert_eq!(sandbox.fields(), json!([{"id": "1", "price": 5}]));
}

#[test]
fn a_command_that_is_missing_is_refused_at_once_and_left_by_workers_to_others() {
    let site = Site::new(|_| Reply::html(VALID_ANSWER));
    let sandbox = with_handler(&site, 1, "");
    sandbox
        .run("sed s/python3/pithon/ s.toml > typo.toml; holdfast crawl typo.toml")
        .exits(2)
        .says("`pithon` is not a program");
    sandbox.crawl("s.toml --detach").exits(0);
    sandbox
        .run("mv obey.py away.py; holdfast worker --until-idle")
        .exits(4)
        .says("obey.py, which is not on this machine");
    sandbox.run("mv away.py obey.py; holdfast worker --until-idle").exits(0);
    sandbox.run("holdfast export --format csv").prints("url,pid,_url");
}

#[test]
fn like_records_of_two_pages_are_both_kept_and_links_to_other_hosts_are_counted() {
    let answer = "dict(url=page['url'], records=[dict(price=9.99)], links=['http://other.invalid/'])";
    let site = Site::new(move |_| Reply::html(format!("print(json.dumps({answer}))")));
    let sandbox = with_handler(&site, 2, "");
    sandbox.crawl("s.toml").exits(0).says("2 links left out as other_host");
    assert_eq!(sandbox.fields(), json!([{"price": 9.99}, {"price": 9.99}]));
}

#[test]
fn an_edit_of_its_script_reads_the_pages_again() {
    let site = Site::new(|_| Reply::leaf("Item"));
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/"), "[[page]]\ncommand = ['python3', 'parse.py']");
    for (title, hits) in [("Old", 1), ("Old", 1), ("New", 2)] {
        let answer = format!("{{'url': json.loads(line)['url'], 'records': [{{'title': '{title}'}}]}}");
        sandbox.write(
            "parse.py",
            format!("import json, sys\nfor line in sys.stdin: print(json.dumps({answer}), flush=True)"),
        );
        sandbox.crawl("s.toml").exits(0);
        assert_eq!((sandbox.titles(), site.count("/")), (vec![title.into()], hits));
    }
}
