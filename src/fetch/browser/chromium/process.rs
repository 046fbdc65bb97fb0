//! A Chromium process that cannot outlive holdfast.

use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};

use super::profile::Profile;
use super::protocol::Connection;

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a browser may take over a trivial command before it counts as hung.
const REPLY_TIMEOUT: Duration = Duration::from_secs(5);
/// The script that starts Chromium with its commands on descriptor 3 and its replies on 4. Unlike a port, those are
/// open to no other process.
const LAUNCH_SCRIPT: &str = r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#;
/// The script that kills Chromium and removes its profile. It waits for its input to end, which happens however
/// holdfast ends.
const CLEANUP_SCRIPT: &str = r#"read -r _; kill -s KILL -- "-$0"; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;
const FLAGS: [&str; 20] = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    // What is not intercepted, such as a WebSocket or a prefetch, can reach nothing.
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-proxy-server",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    // It would show a public http:// page as https://, and resolve the page's links against that.
    "--disable-features=HttpsUpgrades,HttpsFirstBalancedMode,HttpsFirstBalancedModeAutoEnable,HttpsFirstModeV2,\
     HttpsFirstModeV2ForEngagedSites,HttpsFirstModeV2ForTypicallySecureUsers,HttpsFirstModeIncognito",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-extensions",
    "--disable-breakpad",
    "--disable-gpu",
    "--no-first-run",
    "--block-new-web-contents",
    // Each tab must run as if it were in front.
    "--disable-background-timer-throttling",
    "--disable-renderer-backgrounding",
    "--js-flags=--max-old-space-size=1024",
];
/// The environment variables that Chromium is given. The others may hold the user's secrets.
const INHERITED_VARIABLES: [&str; 7] =
    ["PATH", "LANG", "TZ", "LD_LIBRARY_PATH", "FONTCONFIG_PATH", "FONTCONFIG_FILE", "CHROME_DEVEL_SANDBOX"];
/// Set to `off`, this variable turns Chromium's sandbox off, for a container that allows no user namespaces.
const SANDBOX_VARIABLE: &str = "HOLDFAST_CHROMIUM_SANDBOX";

pub struct Chromium {
    pub connection: Connection,
    /// The process. It is not waited for until this is dropped, so its id cannot be reused before it is killed.
    child: Child,
    _cleanup: Child,
    _profile: Profile,
    /// The line of its stderr that best explains a failure to start.
    last_error: Arc<Mutex<String>>,
}

impl Chromium {
    pub async fn start(program: &Path) -> Result<Self, String> {
        let failed = |why: &dyn std::fmt::Display| format!("{} did not start: {why}", program.display());
        let chromium = Self::spawn(program).map_err(|error| failed(&error))?;
        match tokio::time::timeout(START_TIMEOUT, chromium.connection.call(None, "Browser.getVersion", json!({}))).await
        {
            Ok(Ok(_)) => Ok(chromium),
            Ok(Err(_)) => {
                // Leave time for the last of its stderr to be read.
                tokio::time::sleep(Duration::from_millis(200)).await;
                Err(failed(&with_remedy(&chromium.last_error.lock())))
            }
            Err(_) => Err(failed(&"it gave no answer")),
        }
    }

    fn spawn(program: &Path) -> std::io::Result<Self> {
        let profile = Profile::create()?;
        let mut command = shell(LAUNCH_SCRIPT)?;
        command.arg(program).args(FLAGS).arg(format!("--user-data-dir={}", profile.path().display()));
        if crate::os::is_root() || std::env::var_os(SANDBOX_VARIABLE).is_some_and(|value| value == "off") {
            command.arg("--no-sandbox");
        }
        // Chromium makes a socket in TMPDIR, and a socket's path may not be long.
        command.env("HOME", profile.path()).current_dir(profile.path()).env("TMPDIR", ".");
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let id = child.id().ok_or(std::io::ErrorKind::BrokenPipe)?;
        let commands = child.stdin.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
        let replies = child.stdout.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
        let stderr = child.stderr.take().ok_or(std::io::ErrorKind::BrokenPipe)?;
        let cleanup = shell(CLEANUP_SCRIPT)?.arg(id.to_string()).arg(profile.path()).spawn()?;
        let last_error = Arc::new(Mutex::new("it exited without an error message".into()));
        tokio::spawn(read_stderr(stderr, last_error.clone()));
        Ok(Self {
            connection: Connection::new(commands, replies),
            child,
            _cleanup: cleanup,
            _profile: profile,
            last_error,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.connection.is_closed()
    }

    /// Kills the browser unless it answers a trivial command. Returns `true` if it was killed.
    pub async fn kill_if_hung(&self) -> bool {
        let answer =
            tokio::time::timeout(REPLY_TIMEOUT, self.connection.call(None, "Browser.getVersion", json!({}))).await;
        if matches!(answer, Ok(Ok(_))) {
            return false;
        }
        self.kill();
        true
    }

    fn kill(&self) {
        self.connection.close();
        if let Some(Err(error)) = self.child.id().map(crate::os::kill_group) {
            tracing::debug!("cannot end the browser: {error}");
        }
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Adds the remedy to an error of Chromium's sandbox. Chromium tells the cause only in words.
fn with_remedy(error: &str) -> String {
    if !error.contains("sandbox") && !error.contains("zygote_host") {
        return error.into();
    }
    format!(
        "its sandbox needs user namespaces; allow those, or set {SANDBOX_VARIABLE}=off if you trust the sites. \
         It said: {error}"
    )
}

fn shell(script: &str) -> std::io::Result<Command> {
    let mut command = crate::os::posix_shell()?;
    let inherited = INHERITED_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    crate::os::in_own_group(&mut command).args(["-c", script]).env_clear().envs(inherited);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command.into())
}

/// Reads Chromium's stderr. It keeps the first fatal line, or else the latest line, in `last`.
async fn read_stderr(stderr: ChildStderr, last: Arc<Mutex<String>>) {
    let mut stderr = BufReader::new(stderr);
    let mut line = Vec::new();
    let mut is_fatal = false;
    while let Ok(1..) = (&mut stderr).take(4096).read_until(b'\n', &mut line).await {
        let text = String::from_utf8_lossy(line.trim_ascii()).into_owned();
        line.clear();
        if !is_fatal && !text.is_empty() {
            is_fatal = text.contains("FATAL") || text.contains("sandbox");
            *last.lock() = text;
        }
    }
}
