//! A webhook's `body`: JSON from the user's own template.
//!
//! The template is rendered with marks around each value. A second pass then knows whether a value stands inside a
//! JSON string, so that both `"{{ subject }}"` and `{{ subject }}` give valid JSON.

use std::sync::LazyLock;

use minijinja::value::Serde;
use regex::Regex;
use serde_json::{Value, json};

use super::body::MessageBody;
use super::item::{DigestItem, one_line};
use super::json::JsonRenderer;
use super::mail::{environment, variables};
use super::renderer::Renderer;
use crate::model::message::MessageContent;
use crate::source::Templates;

/// The mark before and after a value's JSON, which cannot hold it.
const MARK: char = '\u{1}';

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\$\{\w+\}").unwrap());

pub struct CustomBodyRenderer<'a>(pub &'a str);

impl Renderer for CustomBodyRenderer<'_> {
    fn max_size(&self) -> usize {
        JsonRenderer.max_size()
    }

    fn size(&self, item: &DigestItem<'_>) -> usize {
        item.as_text().len()
    }

    /// If the template fails, holdfast's own JSON is sent, so that no alert is lost.
    fn render(&self, body: &MessageBody<'_>, _: Option<&Templates>, content: &mut MessageContent) -> Option<String> {
        let mut variables = variables(body, &body.all_notes());
        variables["id"] = content.id.as_str().into();
        variables["text"] = body.as_text().into();
        let error = fill(self.0, &variables).map(|json| content.body = json).err()?;
        let fault = format!("the source's own `body` failed: {error}");
        let notes = &[body.notes, &[one_line(&fault, 500)]].concat();
        JsonRenderer.render(&MessageBody { notes, ..*body }, None, content);
        content.body = without_variables(&content.body);
        Some(fault)
    }
}

fn fill(template: &str, variables: &Value) -> Result<String, String> {
    let mut environment = environment();
    environment.add_filter("tojson", |value: minijinja::Value| value);
    environment.set_formatter(|out, _, value| {
        // The output of a macro or a `set` block comes here a second time.
        let json = value.as_str().map_or_else(|| json!(value), |text| json!(without_marks(text)));
        Ok(write!(out, "{MARK}{json}{MARK}")?)
    });
    let marked = environment.render_named_str("body", template, Serde(variables)).map_err(|error| error.to_string())?;
    let mut filled = String::new();
    let mut is_in_a_string = false;
    for (index, piece) in marked.split(MARK).enumerate() {
        if index % 2 == 0 {
            let quotes = piece.replace(r"\\", "").replace(r#"\""#, "").matches('"').count();
            is_in_a_string ^= quotes % 2 == 1;
            filled.push_str(piece);
        } else if is_in_a_string {
            let quoted = json!(as_text(piece)).to_string();
            // Either could make a variable with what stands beside it.
            filled.push_str(&quoted[1..quoted.len() - 1].replace('$', r"\u0024").replace('{', r"\u007b"));
        } else {
            filled.push_str(&without_variables(piece));
        }
    }
    match serde_json::from_str::<Value>(&VARIABLE.replace_all(&filled, "0")) {
        Ok(_) => Ok(filled),
        Err(error) => Err(format!("it does not give JSON: {error}")),
    }
}

/// A value's JSON as it reads inside a sentence.
fn as_text(json: &str) -> String {
    serde_json::from_str::<Option<String>>(json).map_or_else(|_| json.into(), Option::unwrap_or_default)
}

fn without_marks(text: &str) -> String {
    text.split(MARK)
        .enumerate()
        .map(|(index, piece)| if index % 2 == 0 { piece.into() } else { as_text(piece) })
        .collect()
}

/// The same JSON, in which no `${NAME}` from a page will be expanded when the message is sent.
fn without_variables(json: &str) -> String {
    json.replace("${", r"\u0024{")
}

#[test]
fn values_are_escaped_for_where_they_stand_and_name_no_variable() {
    let variables = json!({ "a": "x\"\n${HOME}", "n": 5, "list": ["b"], "nothing": null });
    let text = variables["a"].as_str().unwrap();
    for (template, expected) in [
        (r#"{"t": "say \"{{ a }}"}"#, json!({ "t": format!("say \"{text}") })),
        (r#"{"t": {{ a }}, "u": {{ a | tojson }}}"#, json!({ "t": text, "u": text })),
        (r#"[{{ n }}, "{{ n }}{{ nothing }}", {{ list }}, "{{ list }}"]"#, json!([5, "5", ["b"], "[\"b\"]"])),
        (r#"{% set both %}{{ a }} "{{ n }}"{% endset %}[{{ both }}]"#, json!([format!("{text} \"5\"")])),
    ] {
        let filled = fill(template, &variables).unwrap();
        assert!(!filled.contains("${"), "{filled}");
        assert_eq!(serde_json::from_str::<Value>(&filled).unwrap(), expected);
    }
    assert_eq!(fill(r#"{"chat": ${CHAT}}"#, &variables).unwrap(), r#"{"chat": ${CHAT}}"#);
    assert!(!fill(r#"["${{ a }}"]"#, &json!({ "a": "{HOME}" })).unwrap().contains("${"));
    assert!(fill("text={{ a }}", &variables).unwrap_err().contains("does not give JSON"));
}
