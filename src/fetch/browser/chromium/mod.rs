//! Drives one job's Chromium.
//!
//! [`Browser`] starts the process for the first page, and limits how many tabs are open. Each page gets a tab of its
//! own (`tab`), which is driven by the debugging protocol (`protocol`) until `readiness` and `scrolling` say that it is
//! complete. If the browser dies or hangs, the page is rendered once more.

mod error;
mod messages;
mod process;
mod protocol;
mod readiness;
mod scrolling;
mod tab;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::{Mutex, Semaphore};

use self::error::RenderError;
use self::process::Chromium;
use super::interface::{Network, RenderRequest, Rendering};
use crate::model::failure::{Failure, Reason};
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
        Ok(Self { program, tabs: Semaphore::new(settings.tabs), running: Mutex::default() })
    }

    /// Starts and stops Chromium, to check that it can run here. This blocks.
    pub fn try_out(&self) -> Result<(), String> {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| error.to_string())?;
        runtime.block_on(async { Chromium::start(&self.program).await.map(drop) })
    }

    /// Renders a page. Its time limit starts once it has a tab.
    pub async fn render(&self, assignment: &RenderRequest<'_>, network: &impl Network) -> Result<Rendering, Failure> {
        let _tab = self.tabs.acquire().await;
        let attempt = || async { Box::pin(tab::render(&*self.chromium().await?, assignment, network)).await };
        let result = match attempt().await {
            Err(RenderError::Broken(why)) => {
                tracing::warn!(topic = "browser", "{}: {why}; rendering it again", assignment.url);
                attempt().await
            }
            result => result,
        };
        result.map_err(|error| match error {
            RenderError::Broken(why) => Failure::new(Reason::BrowserFailed, why),
            RenderError::Page(failure) => failure,
        })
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
