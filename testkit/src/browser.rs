//! A Chromium with one tab, used as a person would use it.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::{PATIENCE, eventually};

/// A headless Chromium with one tab. It exits when dropped.
pub struct Browser {
    child: Child,
    messages: mpsc::Receiver<Value>,
    session: Option<Value>,
    last_id: u64,
    /// Script errors, refusals by the content security policy, and dialogs.
    pub complaints: Vec<String>,
    _profile: tempfile::TempDir,
}

impl Default for Browser {
    fn default() -> Self {
        let profile = tempfile::tempdir().unwrap();
        let script = r#"[ "$(id -u)" = 0 ] && sandbox=--no-sandbox
            exec "$(command -v chromium || command -v google-chrome)" $sandbox --headless --disable-gpu --no-first-run --disable-background-networking \
            '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --remote-debugging-pipe --user-data-dir="$0" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
        let mut child = Command::new("sh")
            .args(["-c", script])
            .arg(profile.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (sender, messages) = mpsc::channel();
        let output = BufReader::new(child.stdout.take().unwrap());
        std::thread::spawn(move || {
            output
                .split(0)
                .map_while(Result::ok)
                .all(|message| sender.send(serde_json::from_slice(&message).unwrap()).is_ok())
        });
        let mut browser =
            Self { child, messages, session: None, last_id: 0, complaints: Vec::new(), _profile: profile };
        let target = browser.call("Target.createTarget", &json!({ "url": "about:blank" }))["targetId"].take();
        browser.session = Some(
            browser.call("Target.attachToTarget", &json!({ "targetId": target, "flatten": true }))["sessionId"].take(),
        );
        for method in ["Log.enable", "Runtime.enable", "Page.enable"] {
            browser.call(method, &json!({}));
        }
        browser
    }
}

impl Browser {
    fn call(&mut self, method: &str, params: &Value) -> Value {
        self.last_id += 1;
        let mut command = json!({ "id": self.last_id, "method": method, "params": params });
        if let Some(session) = &self.session {
            command["sessionId"] = session.clone();
        }
        self.child.stdin.as_ref().unwrap().write_all(format!("{command}\0").as_bytes()).unwrap();
        loop {
            let mut message = self
                .messages
                .recv_timeout(PATIENCE)
                .unwrap_or_else(|_| panic!("no answer to {method}: {:?}", self.complaints));
            match message["method"].as_str() {
                None if message["id"] == self.last_id => return message["result"].take(),
                Some("Runtime.exceptionThrown" | "Page.javascriptDialogOpening") => {
                    self.complaints.push(message.to_string());
                }
                Some("Log.entryAdded") if message["params"]["entry"]["source"] == "security" => {
                    self.complaints.push(message.to_string());
                }
                _ => {}
            }
        }
    }

    /// Opens a URL, and waits until the page has loaded.
    pub fn open(&mut self, url: &str) {
        self.call("Page.navigate", &json!({ "url": url }));
        self.wait_until("document.readyState == 'complete' && location.protocol == 'http:'");
    }

    /// Evaluates a JavaScript expression in the page. Returns null if it throws.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", &json!({ "expression": expression, "returnByValue": true }))["result"]["value"]
            .take()
    }

    /// Waits until the expression is true.
    pub fn wait_until(&mut self, expression: &str) {
        eventually(expression, || (self.evaluate(expression) == true).then_some(()));
    }

    /// Waits until an element shows this text.
    pub fn wait_for_text(&mut self, selector: &str, text: &str) {
        self.wait_until(&format!("document.querySelector({}).innerText.includes({})", json!(selector), json!(text)));
    }

    /// Tabs until the focus is on such an element, and presses Enter.
    pub fn activate(&mut self, selector: &str) {
        self.wait_until(&format!("!!document.querySelector({})", json!(selector)));
        let has_focus = format!("document.activeElement.matches({})", json!(selector));
        let is_reached = (0..200).any(|_| {
            self.press("Tab", 9, "");
            self.evaluate(&has_focus) == true
        });
        assert!(is_reached, "the keyboard does not reach {selector}");
        self.press("Enter", 13, "\r");
    }

    fn press(&mut self, key: &str, code: u8, text: &str) {
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                &json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text }),
            );
        }
    }
}

impl Drop for Browser {
    /// Waits for the browser to exit. Waiting closes its input, which makes it exit.
    fn drop(&mut self) {
        let _already_gone = self.child.wait();
    }
}
