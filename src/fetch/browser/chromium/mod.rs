//! Drives one job's Chromium.
//!
//! [`Browser`] starts the `process` for the first page, and limits how many tabs are open. Each page gets a `tab` of
//! its own, which is driven by the debugging `protocol`. `render` lists what is done there: the `page` is loaded, its
//! `steps` are taken, and its markup is read, while its `requests` are answered. `readiness`, `scrolling` and
//! `collector` are the pure decisions in that. If the browser or a tab dies or hangs, the page is rendered once more.

mod collector;
mod error;
mod input;
mod messages;
mod page;
mod parked;
mod process;
mod profile;
mod protocol;
mod readiness;
mod render;
mod requests;
mod scrolling;
mod steps;
mod tab;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, Semaphore};

use self::error::RenderError;
use self::parked::ParkedTabs;
use self::process::Chromium;
use self::render::OpenTab;
use super::interface::{ClickedPage, Network, RenderRequest, Rendering};
use crate::model::failure::Failure;
use crate::source::Fetch;

/// The names under which Chromium is looked for, in order.
const PROGRAM_NAMES: [&str; 5] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];
/// The environment variable that names Chromium's program.
const PROGRAM_VARIABLE: &str = "HOLDFAST_CHROMIUM";
/// How many pages a browser process renders before it is replaced, which frees whatever it has leaked.
const PAGES_PER_BROWSER: u32 = 500;

/// One job's browser, which is started for its first page.
pub struct Browser {
    program: PathBuf,
    tabs: Semaphore,
    parked: ParkedTabs,
    /// The current process, and the number of pages that it has been given.
    running: Mutex<Option<(Arc<Chromium>, u32)>>,
}

impl Browser {
    /// Finds Chromium, without starting it. The error says how to install or name it.
    pub fn new(settings: &Fetch) -> Result<Self, String> {
        let named = std::env::var_os(PROGRAM_VARIABLE)
            .filter(|path| !path.is_empty())
            .map(PathBuf::from)
            .or_else(|| settings.chromium.clone());
        let find =
            |name: &Path| crate::os::find_program(name, Path::new(".")).and_then(|path| std::path::absolute(path).ok());
        let program = match named {
            Some(name) => find(&name).ok_or_else(|| {
                format!(
                    "{} is not a program; give the path of Chromium in {PROGRAM_VARIABLE} or `chromium`",
                    name.display()
                )
            })?,
            None => PROGRAM_NAMES.iter().find_map(|name| find(name.as_ref())).ok_or_else(|| {
                let remedy = "install it (on Debian, `apt install chromium`), or name it";
                format!("no Chromium is on the PATH; {remedy} in {PROGRAM_VARIABLE}")
            })?,
        };
        Ok(Self {
            program,
            tabs: Semaphore::new(settings.tabs),
            parked: ParkedTabs::default(),
            running: Mutex::default(),
        })
    }

    /// Starts and stops Chromium, to check that it can run here. This blocks.
    pub fn try_out(&self) -> Result<(), String> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
        runtime.block_on(async { Chromium::start(&self.program).await.map(drop) })
    }

    /// Whether a tab is open at the page before this one, so that it can be rendered without a document.
    pub fn has_tab_for(&self, page: ClickedPage) -> bool {
        self.parked.has(page)
    }

    /// Renders a page. Its time limit starts once it has a tab.
    pub async fn render(&self, request: &RenderRequest<'_>, network: &impl Network) -> Result<Rendering, Failure> {
        let _tab = self.tabs.acquire().await;
        let attempt = || Box::pin(self.render_once(request, network));
        let mut result = attempt().await;
        let may_repeat = request.document.is_some() && request.is_repeatable;
        if may_repeat && let Some(why) = result.as_ref().err().and_then(RenderError::browser_fault) {
            tracing::warn!(topic = "browser", "{}: {why}; rendering it again", request.url);
            result = attempt().await;
        }
        result.map_err(|error| error.into_failure(request.time))
    }

    async fn render_once(&self, request: &RenderRequest<'_>, network: &impl Network) -> Result<Rendering, RenderError> {
        let parked = request.paging.and_then(|paging| self.parked.take(paging.page));
        let mut tab = match parked {
            _ if request.document.is_some() => OpenTab::new(self.chromium().await?, request.time).await?,
            Some(tab) => tab,
            None => return Err(RenderError::Broken("the tab of the page before has been closed".into())),
        };
        let rendering = tab.render(request, network).await?;
        if let Some(paging) = request.paging
            && tab.has_next
        {
            self.parked.park(paging.page, tab);
        }
        Ok(rendering)
    }

    /// Returns the process to render one more page in, starting a new one if need be.
    async fn chromium(&self) -> Result<Arc<Chromium>, RenderError> {
        let mut running = self.running.lock().await;
        running.take_if(|(chromium, pages)| chromium.has_ended() || *pages >= PAGES_PER_BROWSER);
        let (chromium, pages) = match &mut *running {
            Some(running) => running,
            none => none.insert((Arc::new(Chromium::start(&self.program).await.map_err(RenderError::Broken)?), 0)),
        };
        *pages += 1;
        Ok(chromium.clone())
    }
}
