//! A site with a login, whose sessions can be made to end.

use std::sync::{Arc, Mutex};

use testkit::{Hit, Reply, Site};

use crate::sandbox::{Sandbox, items};

pub const PASSWORD: &str = "c0rrect horse&staple";
const SENT_PASSWORD: &str = "c0rrect+horse%26staple";

pub struct Members {
    pub site: Site,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// The number of the only session that is valid, or 0.
    pub session: usize,
    /// After how many pages a session ends, if it does.
    pub pages_per_session: Option<usize>,
    pages: usize,
    sessions: usize,
    /// How often the form has been sent.
    pub tries: usize,
    /// What to answer a guest, in place of a redirect to the form.
    pub guest_status: Option<u16>,
}

impl Members {
    pub fn new() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self { site: Site::new(move |hit| shared.lock().unwrap().answer(hit)), state }
    }

    /// Another host of the same site.
    pub fn second_host(&self) -> Site {
        let shared = self.state.clone();
        Site::new(move |hit| shared.lock().unwrap().answer(hit))
    }

    pub fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// Writes `s.toml`, which lists so many members' pages.
    pub fn source(&self, sandbox: &Sandbox, pages: usize, rest: &str) {
        sandbox.list(items(&self.site, pages));
        let login =
            format!("url = '{}'\nform = {{ user = 'me', password = '${{PASSWORD}}' }}", self.site.url("/login"));
        sandbox.write("s.toml", format!("lists = 'urls.txt'\n{rest}\n[[page]]\nfields.title = 'h1'\n[login]\n{login}"));
    }
}

impl State {
    pub fn answer(&mut self, hit: &Hit) -> Reply {
        if hit.path.starts_with("/login") {
            return self.answer_login(hit);
        }
        if hit.path == "/missing-profile" {
            return Reply::status(404);
        }
        let is_member = self.session > 0 && hit.header("cookie").contains(&format!("sid=s{}x", self.session));
        if !is_member || hit.path == "/staff" {
            let refusal =
                self.guest_status.map_or_else(|| Reply::redirect(format!("/login?next={}", hit.path)), Reply::status);
            return refusal.header("set-cookie", "sid=guest; Path=/");
        }
        self.pages += 1;
        if self.pages_per_session == Some(self.pages) {
            self.session = 0;
        }
        Reply::html(format!(
            "<h1>Item {}</h1><a href=/logout>Sign out</a><a href=/item/0>Home</a>",
            hit.number().unwrap_or(0)
        ))
    }

    fn answer_login(&mut self, hit: &Hit) -> Reply {
        let form = |note: &str| {
            let fields = "<input type=hidden name=csrf value=t0k><input name=user><input type=password name=password>";
            Reply::html(format!("<h1>Sign in</h1>{note}<form method=post>{fields}<button>Go</button></form>"))
                .header("set-cookie", "csrf=t0k; Path=/")
        };
        if hit.method() != "POST" {
            return form("");
        }
        self.tries += 1;
        if hit.body() != format!("csrf=t0k&user=me&password={SENT_PASSWORD}")
            || !hit.header("cookie").contains("csrf=t0k")
        {
            return form(&format!("<p class=error>Wrong password. You sent {}</p>", hit.body()));
        }
        self.sessions += 1;
        self.session = self.sessions;
        self.pages = 0;
        Reply::redirect("/missing-profile").header("set-cookie", format!("sid=s{}x; Path=/; HttpOnly", self.session))
    }
}

/// A command line that runs holdfast with this password.
pub fn with_password(password: &str, arguments: &str) -> String {
    format!("export PASSWORD='{password}'; holdfast {arguments}")
}
