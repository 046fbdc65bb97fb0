//! Detecting errors that an API reports in the body of a 200 response, with no items or with only some.

use serde_json::{Map, Value};

use super::checklist::Checklist;
use super::context::PageContext;
use super::extraction::Extraction;
use super::parsed_page::ParsedPage;
use crate::model::omission::{Omission, OmissionReason};
use crate::model::text::clip;
use crate::source::{Format, Next, Rule, Selector};

/// Members of a reply, in lower case and without `_`.
const ERROR_MEMBERS: [&str; 6] = ["error", "errors", "usererrors", "errormessage", "errorcode", "errcode"];
const PARTIAL_FLAGS: [&str; 2] = ["timedout", "incompleteresults"];
/// What APIs put in such a member when all is well.
const NO_ERROR_VALUES: [&str; 11] =
    ["", "0", "200", "ok", "none", "null", "nil", "false", "success", "noerror", "noerrors"];
const FAILURE_STATUSES: [&str; 4] = ["error", "fail", "failed", "failure"];
/// How far down an error is looked for in a reply that has no items, as in `data.search.userErrors`.
const MAX_DEPTH: usize = 3;

/// Fails a reply that reports an error and has no items. With items, the error is an omission.
pub fn check(
    rule: &Rule,
    parsed: &ParsedPage<'_>,
    context: &PageContext<'_>,
    extraction: &mut Extraction,
    checks: &mut Checklist<'_>,
) {
    let [Value::Object(reply)] = parsed.documents() else { return };
    if rule.format != Format::Json {
        return;
    }
    if !extraction.records.is_empty() || !extraction.new_requests.is_empty() {
        if let Some((name, value)) = reply.iter().find(|(name, value)| shows_a_gap(rule, name, value)) {
            let why =
                format!("{}; to accept the partial results, add reported_error to `tolerate`", describe(name, value));
            extraction.omissions.push(Omission::new(OmissionReason::ReportedError, 1, why));
        }
        return;
    }
    let failure = reply.iter().find(|(name, value)| shows_failure(name, value));
    let Some((name, value)) = failure.or_else(|| find_error(reply, MAX_DEPTH)) else { return };
    // Some APIs say in this way that there are no more pages.
    let is_counter = matches!(rule.next, Some(Next::Counter { .. }));
    let names_it = |empty: String| empty.contains("error") || empty.contains(name.as_str());
    let is_expected = rule.empty.as_ref().is_some_and(|empty| names_it(empty.to_string()))
        || context.meta.pagination.as_ref().is_some_and(|pagination| pagination.may_find_nothing(is_counter));
    let remedy = "if that only means that there are no results, make `empty` select it";
    let why = || format!("{}, so it may be an error and not an empty listing; {remedy}", describe(name, value));
    checks.expect(is_expected, || "errors".into(), why);
}

/// The error that a reply to a page's script reports, unless that only says that there are no more items.
pub fn reported_error(body: &[u8]) -> Option<String> {
    // A long reply has items in it.
    if body.len() > 1000 {
        return None;
    }
    let reply: Map<String, Value> = serde_json::from_slice(body).ok()?;
    let (name, value) = reply.iter().find(|(name, value)| is_error(name, value))?;
    let is_the_end = normalise(&String::from_utf8_lossy(body)).contains("nomore");
    (!is_the_end).then(|| describe(name, value))
}

fn describe(name: &str, value: &Value) -> String {
    format!("the reply has `{name}` as {}", clip(&value.to_string(), 200))
}

/// Whether a member of a reply that has records shows that some may be missing.
fn shows_a_gap(rule: &Rule, name: &str, value: &Value) -> bool {
    if !is_error(name, value) {
        return false;
    }
    // A reply that is one record may have an `error` of its own, as a failed build has.
    let is_about_the_reply = rule.is_listing() || value.is_array();
    let starts_there = |selector: &Selector| selector.member_names().first() == Some(&name);
    let is_read = match &rule.items {
        Some(items) => starts_there(items),
        None => rule.fields.iter().any(|field| starts_there(&field.select)),
    };
    is_about_the_reply && !is_read
}

fn find_error(object: &Map<String, Value>, depth: usize) -> Option<(&String, &Value)> {
    if let Some(own) = object.iter().find(|(name, value)| is_error(name, value)) {
        return Some(own);
    }
    if depth <= 1 {
        return None;
    }
    object.values().filter_map(Value::as_object).find_map(|inner| find_error(inner, depth - 1))
}

fn is_error(name: &str, value: &Value) -> bool {
    let name = normalise(name);
    ERROR_MEMBERS.contains(&name.as_str()) && !is_no_error(value)
        || PARTIAL_FLAGS.contains(&name.as_str()) && *value == true
}

/// Whether it is such as `"success": false`, `"status": "error"` or `"code": 500`.
fn shows_failure(name: &str, value: &Value) -> bool {
    match (normalise(name).as_str(), value) {
        ("success" | "ok", _) => *value == false,
        ("status" | "code" | "statuscode", Value::Number(code)) => code.as_u64().is_some_and(is_error_status),
        ("status" | "code" | "statuscode" | "result", Value::String(status)) => {
            FAILURE_STATUSES.contains(&normalise(status).as_str()) || status.parse().is_ok_and(is_error_status)
        }
        _ => false,
    }
}

fn is_error_status(status: u64) -> bool {
    (400..600).contains(&status)
}

fn is_no_error(error: &Value) -> bool {
    match error {
        Value::Array(errors) => errors.iter().all(is_no_error),
        Value::Object(members) => {
            members.get("code").is_some_and(|code| *code == 0 || *code == 200) || members.values().all(is_no_error)
        }
        Value::String(text) => NO_ERROR_VALUES.contains(&normalise(text).as_str()),
        scalar => NO_ERROR_VALUES.contains(&scalar.to_string().as_str()),
    }
}

fn normalise(text: &str) -> String {
    text.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}

#[cfg(test)]
mod tests {
    use crate::extract::testing::read;

    const RULE: &str = "format = 'json'\nitems = '$.data.rows[*]'\nempty = '$.data.rows'\nfields.id = 'id'";

    #[test]
    fn an_error_fails_an_empty_reply_and_degrades_one_with_items() {
        // Each member comes with whether it fails a reply without items, and whether it degrades one with them.
        for (member, fails, degrades) in [
            (r#""errors":[{"message":"shard 2 failed"}]"#, true, true),
            (r#""error":"timeout""#, true, true),
            (r#""error":{"code":7}"#, true, true),
            (r#""timed_out":true"#, true, true),
            (r#""success":false"#, true, false),
            (r#""status":"error""#, true, false),
            (r#""code":500"#, true, false),
            (r#""search":{"userErrors":[{"message":"x"}]}"#, true, false),
            (r#""error":"none""#, false, false),
            (r#""error":"OK","errors":[]"#, false, false),
            (r#""errors":0,"error":false,"timed_out":false"#, false, false),
            (r#""error":{"code":0,"message":"done"}"#, false, false),
            (r#""success":true,"status":"ZERO_RESULTS","code":200"#, false, false),
        ] {
            let reply = |rows| read(RULE, &format!(r#"{{"data":{{"rows":[{rows}]}},{member}}}"#));
            assert_eq!(reply("").failure.is_some(), fails, "{member}");
            let page = reply(r#"{"id":1}"#);
            assert_eq!((page.failure, page.losses == "1 reported_error"), (None, degrades), "{member}");
        }
    }

    #[test]
    fn an_error_that_the_rule_asks_for_is_data() {
        for (keys, reply) in [
            ("items = '$.errors[*]'\nfields.id = 'id'", r#"{"errors":[{"id":1}]}"#),
            ("fields.errors = { all = true }", r#"{"errors":["a"]}"#),
            ("fields.id = 'id'", r#"{"id":1,"status":"failed","error":"disk full"}"#),
            ("items = '$.rows[*]'\nempty = '$.code'\nfields.id = 'id'", r#"{"code":404}"#),
        ] {
            let page = read(&format!("format = 'json'\n{keys}"), reply);
            assert_eq!((page.failure, &*page.losses), (None, ""), "{keys}");
        }
    }
}
