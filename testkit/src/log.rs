//! The log of the requests that a site has received.

use std::collections::HashMap;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Instant;

use crate::{PATIENCE, Reply};

/// One request, as the server saw it.
#[derive(Clone, Debug)]
pub struct Hit {
    /// The path and query, or the whole URL if the site is being used as a proxy.
    pub path: String,
    /// Counts the requests for this path, from 1.
    pub attempt: usize,
    /// When its head arrived.
    pub at: Instant,
    /// How many requests were being answered, this one included.
    pub concurrent: usize,
    /// Whether it came over HTTP/2.
    pub is_http2: bool,
    headers: Vec<(String, Vec<u8>)>,
}

impl Hit {
    /// A header's value, or an empty string if it was not sent.
    pub fn header(&self, name: &str) -> &str {
        str::from_utf8(self.raw_header(name)).expect("the header is UTF-8")
    }

    /// A header's value as bytes, for one that may not be UTF-8.
    pub fn raw_header(&self, name: &str) -> &[u8] {
        self.headers.iter().find(|(sent, _)| sent.eq_ignore_ascii_case(name)).map_or(&[], |(_, value)| value)
    }

    /// The request's method and body. They are recorded for HTTP/1.1 only.
    pub fn message(&self) -> (&str, &str) {
        (self.method(), self.body())
    }

    /// The request's method.
    pub fn method(&self) -> &str {
        self.header(":method")
    }

    /// The request's body, or an empty string if that is not UTF-8.
    pub fn body(&self) -> &str {
        str::from_utf8(self.raw_header(":body")).unwrap_or_default()
    }

    /// The number that the path ends in.
    pub fn number(&self) -> Option<usize> {
        self.path.rsplit(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
    }
}

type Script = dyn Fn(&Hit) -> Reply + Send + Sync;

pub struct Log {
    script: Box<Script>,
    state: Mutex<State>,
    hit_added: Condvar,
}

#[derive(Default)]
struct State {
    hits: Vec<Hit>,
    attempts: HashMap<String, usize>,
    answering: usize,
}

/// Counts a request as being answered until it is dropped.
pub struct InFlightGuard(Arc<Log>);

impl Log {
    pub fn new(script: Box<Script>) -> Self {
        Self { script, state: Mutex::default(), hit_added: Condvar::new() }
    }

    pub fn handle(
        self: &Arc<Self>,
        path: String,
        headers: Vec<(String, Vec<u8>)>,
        is_http2: bool,
    ) -> (Reply, InFlightGuard) {
        let mut state = self.state.lock().unwrap();
        let attempt = *state.attempts.entry(path.clone()).and_modify(|attempts| *attempts += 1).or_insert(1);
        state.answering += 1;
        let hit = Hit { path, attempt, at: Instant::now(), concurrent: state.answering, is_http2, headers };
        let reply = (self.script)(&hit);
        state.hits.push(hit);
        self.hit_added.notify_all();
        (reply, InFlightGuard(self.clone()))
    }

    pub fn hits(&self) -> Vec<Hit> {
        self.state.lock().unwrap().hits.clone()
    }

    pub fn total(&self) -> usize {
        self.state.lock().unwrap().hits.len()
    }

    pub fn answering(&self) -> usize {
        self.state.lock().unwrap().answering
    }

    pub fn wait_until(&self, is_met: impl Fn(&[Hit]) -> bool) {
        let (state, wait) = self
            .hit_added
            .wait_timeout_while(self.state.lock().unwrap(), PATIENCE, |state| !is_met(&state.hits))
            .unwrap();
        let seen = state.hits.len();
        drop(state);
        assert!(!wait.timed_out(), "gave up waiting for requests, after {seen}");
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        if let Ok(mut state) = self.0.state.lock() {
            state.answering -= 1;
        }
    }
}
