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
            '--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --remote-debugging-pipe --user-data-dir="$0" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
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
        self.wait_until("document.readyState == 'complete' && location.protocol.startsWith('http')");
    }

    /// Stops pages from running their own scripts. [`Self::evaluate`] still works.
    pub fn disable_scripts(&mut self) {
        self.call("Emulation.setScriptExecutionDisabled", &json!({ "value": true }));
    }

    /// Gives the tab the size of a small phone.
    pub fn act_as_phone(&mut self) {
        let size = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": true });
        self.call("Emulation.setDeviceMetricsOverride", &size);
    }

    /// Accepts the throwaway certificates of the tests' servers.
    pub fn trust_any_certificate(&mut self) {
        self.call("Security.setIgnoreCertificateErrors", &json!({ "ignore": true }));
    }

    /// The cookies that the browser holds for the page, as the debugging protocol describes them.
    pub fn cookies(&mut self) -> Value {
        self.call("Network.getCookies", &json!({}))["cookies"].take()
    }

    /// Types into a form's field, and presses Enter.
    pub fn submit(&mut self, selector: &str, text: &str) {
        self.tab_to(selector);
        self.call("Input.insertText", &json!({ "text": text }));
        self.press("Enter", 13, "\r");
    }

    /// Presses the right arrow key.
    pub fn press_right(&mut self) {
        self.press("ArrowRight", 39, "");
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
        self.tab_to(selector);
        self.press("Enter", 13, "\r");
    }

    /// Tabs until the focus is on such an element.
    pub fn tab_to(&mut self, selector: &str) {
        self.wait_until(&format!("document.readyState == 'complete' && !!document.querySelector({})", json!(selector)));
        let has_focus = format!("document.activeElement.matches({})", json!(selector));
        let is_reached = (0..200).any(|_| {
            self.press("Tab", 9, "");
            self.evaluate(&has_focus) == true
        });
        assert!(is_reached, "the keyboard does not reach {selector}");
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
