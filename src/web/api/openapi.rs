//! The API, described in OpenAPI 3.1. The schemas are derived from the types that the handlers return.

#![expect(clippy::doc_markdown, reason = "OpenAPI is a name")]

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

use super::queue::PostedUrl;
use super::responses::{Error, Record, Requeued, Retried, RunRequested, Submission};
use crate::export::{CsvStyle, Format};
use crate::model::failure::Reason;
use crate::model::job::JobStatus;
use crate::model::message::MessageStatus;
use crate::model::request::RequestStatus;
use crate::model::time::Timestamp;
use crate::store::{MessageView, Paged, RequestHistory, RequestView, SourceView};
use crate::supervise::report::Report;
use crate::supervise::{JobOverview, Overview};
use crate::web::message::MessageDetail;

/// Gives a type's schema, or a reference to it.
type Describe = fn(&mut SchemaGenerator) -> Schema;

/// One method on one path.
struct Operation {
    method: &'static str,
    path: &'static str,
    summary: &'static str,
    query: Vec<(&'static str, Describe)>,
    status: &'static str,
    media_type: &'static str,
    response: Describe,
}

fn operations() -> Vec<Operation> {
    vec![
        get::<String>("/healthz", "Whether the store answers. It needs a token only if HOLDFAST_TOKEN is set.")
            .with_media_type("text/plain"),
        get::<String>("/metrics", "Metrics in Prometheus's text format").with_media_type("text/plain"),
        get::<Overview>("/api/status", "What `holdfast status` shows"),
        list::<JobOverview>("/api/jobs", "Jobs, newest first")
            .query::<JobStatus>("status")
            .query::<String>("source")
            .query::<String>("q")
            .query::<Timestamp>("since"),
        get::<JobOverview>("/api/jobs/{id}", "One job"),
        get::<Report>("/api/jobs/{id}/report", "Where its time, bytes and failures went"),
        list::<RequestView>("/api/jobs/{id}/urls", "Its requests, in the order found")
            .query::<RequestStatus>("status")
            .query::<Reason>("reason")
            .query::<String>("match")
            .query::<String>("q"),
        get::<RequestHistory>("/api/jobs/{id}/urls/{url}", "One request, by its id, with its failed attempts"),
        list::<Record>("/api/jobs/{id}/records", "Its records, in the order of their requests")
            .query::<String>("match")
            .query::<String>("q"),
        get::<String>("/api/jobs/{id}/export", "All its records, or all that match, as a file in this format")
            .query::<Format>("format")
            .query::<CsvStyle>("csv")
            .query::<String>("match")
            .query::<String>("q")
            .with_media_type("*/*"),
        post::<JobOverview>("/api/jobs/{id}/pause", "Stop it on every worker, until it is resumed"),
        post::<JobOverview>("/api/jobs/{id}/resume", "Let a paused job go on"),
        post::<JobOverview>("/api/jobs/{id}/cancel", "Stop it for good"),
        post::<Requeued>("/api/jobs/{id}/retry", "Queue its dead requests again")
            .query::<Reason>("reason")
            .query::<String>("match"),
        post::<JobOverview>("/api/jobs/{id}/recover", "Take a stalled or orphaned job from its workers"),
        post::<JobOverview>("/api/jobs/{id}/ack", "Stop a degraded job from needing attention"),
        get::<Paged<SourceView>>("/api/sources", "The registered sources, all in one page"),
        Operation {
            status: "202",
            ..post::<RunRequested>("/api/sources/{name}/run", "Make its next job or cycle due now")
        },
        post::<Submission>("/api/sources/{name}/urls", "Add URLs to its open job, or start one. It is safe to repeat."),
        list::<Record>(
            "/api/sources/{name}/records",
            "Its records with their data, in the order of their commits. `next` is never null.",
        ),
        list::<MessageView>("/api/outbox", "Messages, newest first")
            .query::<MessageStatus>("status")
            .query::<String>("source"),
        get::<MessageDetail>("/api/outbox/{id}", "One message, with what it says"),
        post::<Retried>("/api/outbox/{id}/retry", "Give an unsent message fresh attempts"),
    ]
}

pub fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut schemas = settings.for_serialize().into_generator();
    let mut paths = json!({});
    for operation in operations() {
        paths[operation.path][operation.method] = operation.describe(&mut schemas);
    }
    let posted = PostedUrl::json_schema(&mut SchemaGenerator::default());
    paths["/api/sources/{name}/urls"]["post"]["requestBody"] = json!({ "required": true, "content": { "application/json": { "schema": { "type": "array", "items": posted } } } });
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "holdfast",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Writes need the token, and so do reads off loopback or if HOLDFAST_TOKEN is set.",
        },
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
        },
    })
}

fn get<Response: JsonSchema>(path: &'static str, summary: &'static str) -> Operation {
    let response = SchemaGenerator::subschema_for::<Response>;
    Operation {
        method: "get",
        path,
        summary,
        query: Vec::new(),
        status: "200",
        media_type: "application/json",
        response,
    }
}

/// An operation that gives a list one page at a time.
fn list<Item: JsonSchema>(path: &'static str, summary: &'static str) -> Operation {
    get::<Paged<Item>>(path, summary).query::<String>("after").query::<u32>("limit")
}

fn post<Response: JsonSchema>(path: &'static str, summary: &'static str) -> Operation {
    Operation { method: "post", ..get::<Response>(path, summary) }
}

impl Operation {
    fn query<T: JsonSchema>(mut self, name: &'static str) -> Self {
        self.query.push((name, SchemaGenerator::subschema_for::<T>));
        self
    }

    fn with_media_type(self, media_type: &'static str) -> Self {
        Self { media_type, ..self }
    }

    fn describe(&self, schemas: &mut SchemaGenerator) -> Value {
        let Self { method, path, summary, query, status, media_type, response } = self;
        let mut parameters = Vec::new();
        for name in path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
            let kind = if name == "name" { "string" } else { "integer" };
            parameters.push(json!({ "name": name, "in": "path", "required": true, "schema": { "type": kind } }));
        }
        for (name, describe) in query {
            parameters.push(json!({ "name": name, "in": "query", "schema": describe(schemas) }));
        }
        let error = schemas.subschema_for::<Error>();
        json!({
            "summary": summary,
            "operationId": format!("{method}{}", path.trim_start_matches("/api").replace('/', "_").replace(['{', '}'], "")),
            "parameters": parameters,
            "security": if *method == "post" { json!([{ "token": [] }]) } else { json!([{}, { "token": [] }]) },
            "responses": {
                *status: { "description": "Done", "content": { *media_type: { "schema": response(schemas) } } },
                "default": { "description": "The cause, and the remedy", "content": { "application/json": { "schema": error } } },
            },
        })
    }
}
