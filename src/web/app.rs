//! The state that all request handlers share.

use std::sync::Arc;
use std::time::SystemTime;

use axum::response::Html;
use minijinja::value::Serde;
use serde_json::json;
use tokio::sync::Semaphore;

use super::access::{Access, Visit};
use super::mask::mask_context;
use super::problem::{Problem, Result};
use super::render;
use super::searches::Searches;
use crate::model::text::steers_terminal;
use crate::model::time::Timestamp;
use crate::store::{Location, OpenMode, Pool};

/// The server's connections to the store, its access rules and its templates.
pub struct App {
    pub(super) location: Location,
    /// Connections for reading. They have their own pool, so that a write which waits for a lock delays no page.
    pub(super) readers: Pool,
    pub(super) writers: Pool,
    /// Limits how many downloads run at once.
    pub(super) downloads: Arc<Semaphore>,
    pub(super) access: Access,
    pub(super) searches: Searches,
    templates: minijinja::Environment<'static>,
}

/// The extractor that gives a handler the [`App`].
pub type Shared = axum::extract::State<Arc<App>>;

impl App {
    pub fn new(location: Location, access: Access) -> std::io::Result<Self> {
        Ok(Self {
            readers: Pool::new(&location, OpenMode::Read, 3)?,
            writers: Pool::new(&location, OpenMode::Write, 2)?,
            downloads: Arc::new(Semaphore::new(4)),
            templates: render::environment().map_err(std::io::Error::other)?,
            searches: Searches::default(),
            location,
            access,
        })
    }

    /// Renders the sign-in form, which leads on to the visit's address.
    pub(super) fn render_sign_in(&self, visit: &Visit, has_failed: bool) -> Result<Html<String>> {
        let context = json!({ "has_failed": has_failed, "is_token_set": self.access.is_token_set() });
        self.render("sign_in.html", visit, SystemTime::now().into(), context)
    }

    /// Renders a template with `context`, after masking the keys in its URLs.
    pub(super) fn render(
        &self,
        name: &str,
        visit: &Visit,
        now: Timestamp,
        mut context: serde_json::Value,
    ) -> Result<Html<String>> {
        context["visit"] = json!(visit);
        mask_context(&mut context);
        context["now"] = json!(now);
        context["version"] = json!(env!("CARGO_PKG_VERSION"));
        let template = self.templates.get_template(name).map_err(Problem::bug)?;
        let page = template.render(Serde(&context)).map_err(Problem::bug)?;
        // Control characters would let a crawled title reverse or hide the text around it.
        Ok(Html(page.replace(|c| steers_terminal(c) && !matches!(c, '\n' | '\r' | '\t'), "\u{fffd}")))
    }
}
