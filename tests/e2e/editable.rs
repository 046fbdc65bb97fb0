//! A site whose pages a test can edit, and a webhook that it can read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use testkit::{Reply, Site};

pub struct Editable {
    pub site: Site,
    replies: Arc<Mutex<HashMap<String, Reply>>>,
    read: Mutex<usize>,
}

impl Editable {
    /// Each path answers with an empty 200 until it is set.
    pub fn new() -> Self {
        let replies = Arc::<Mutex<HashMap<String, Reply>>>::default();
        let shared = replies.clone();
        let site = Site::new(move |hit| {
            let path = hit.path.split('?').next().unwrap();
            shared.lock().unwrap().get(path).cloned().unwrap_or(Reply::status(200))
        });
        Self { site, replies, read: Mutex::default() }
    }

    pub fn set(&self, path: &str, reply: Reply) {
        self.replies.lock().unwrap().insert(path.into(), reply);
    }

    pub fn html(&self, path: &str, html: impl AsRef<str>) {
        self.set(path, Reply::html(html.as_ref()));
    }

    /// The JSON that has been sent to it since the last call.
    pub fn received(&self) -> Vec<Value> {
        let hits = self.site.hits();
        let start = std::mem::replace(&mut *self.read.lock().unwrap(), hits.len());
        let sent = hits[start..].iter().filter(|hit| hit.method() != "GET");
        sent.map(|hit| serde_json::from_str(hit.body()).unwrap()).collect()
    }
}
