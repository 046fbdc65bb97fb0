//! A running `holdfast serve`. Its API's JSON responses are checked against its own `openapi.json`.

use serde_json::Value;
use testkit::{Answer, Browser, Process, request};

use crate::json_schema::conforms;
use crate::sandbox::{Sandbox, text};

pub const BEARER: &str = "Authorization: Bearer a-token-for-the-tests";

pub struct Server {
    pub address: String,
    /// The URL that the server printed when it started.
    pub link: String,
    description: Value,
    pub process: Process,
}

impl Server {
    pub fn new(sandbox: &Sandbox) -> Self {
        Self::of(sandbox.start("export HOLDFAST_TOKEN=a-token-for-the-tests; holdfast serve --listen 127.0.0.1:0"))
    }

    /// Starts a server, and a browser that has opened the link that it printed.
    pub fn with_browser(sandbox: &Sandbox) -> (Self, Browser) {
        let server = Self::of(sandbox.start("holdfast serve --listen 0"));
        let mut browser = Browser::default();
        browser.open(&server.link);
        (server, browser)
    }

    pub fn of(process: Process) -> Self {
        let link = format!("http://{}", process.wait_for_line(" is at http://"));
        let address = link.split('/').nth(2).unwrap().to_owned();
        let bearer =
            link.split_once("?token=").map_or(BEARER.into(), |(_, token)| format!("Authorization: Bearer {token}"));
        Self {
            description: request(&address, "GET /api/openapi.json", &[&bearer], "").is(200).json(),
            address,
            link,
            process,
        }
    }

    pub fn send(&self, line: &str, headers: &[&str], body: &str) -> Answer {
        let answer = request(&self.address, line, headers, body);
        let (method, path) = line.split('?').next().unwrap().split_once(' ').unwrap();
        let fits = |route: &str| {
            route.split('/').count() == path.split('/').count()
                && route
                    .split('/')
                    .zip(path.split('/'))
                    .all(|(wanted, given)| wanted == given || wanted.starts_with('{'))
        };
        if path.starts_with("/api/") && answer.status == 200 && answer.header("content-disposition").is_empty() {
            let (_, route) = self.description["paths"]
                .as_object()
                .unwrap()
                .iter()
                .find(|(route, _)| fits(route))
                .expect("it is described");
            let schema = &route[method.to_lowercase()]["responses"]["200"]["content"]["application/json"]["schema"];
            assert!(conforms(&answer.json(), schema, &self.description), "{} is not {schema}", answer.body);
        }
        answer
    }

    pub fn get(&self, path: &str) -> Answer {
        self.read(path, "Accept: */*")
    }

    pub fn page(&self, path: &str) -> Answer {
        self.read(path, "Accept: text/html")
    }

    /// Sends a GET request. It carries the tests' token, unless the server has generated its own.
    fn read(&self, path: &str, accept: &str) -> Answer {
        let headers = if self.link.contains("token") { &[accept][..] } else { &[accept, BEARER] };
        self.send(&format!("GET {path}"), headers, "")
    }

    pub fn post(&self, path: &str, body: impl std::fmt::Display) -> Answer {
        self.send(&format!("POST {path}"), &[BEARER], &body.to_string())
    }

    /// Fetches every item of a paged list, three at a time. `path` must end in `?` or `&`.
    pub fn list(&self, path: &str) -> Vec<Value> {
        let mut items = Vec::new();
        let mut after = String::new();
        loop {
            let page = self.get(&format!("{path}limit=3&after={after}")).is(200).json();
            items.extend(page["items"].as_array().unwrap().iter().cloned());
            if page["next"].is_null() {
                return items;
            }
            after = text(&page["next"]);
        }
    }
}
