//! The mouse and the keyboard. To a page, these events are a person's.

use serde_json::{Value, json};

use super::protocol::CallError;
use super::tab::Tab;
use crate::source::KeyPress;

pub async fn click(tab: &Tab, x: f64, y: f64) -> Result<(), CallError> {
    tab.call("Input.dispatchMouseEvent", json!({ "type": "mouseMoved", "x": x, "y": y })).await?;
    for kind in ["mousePressed", "mouseReleased"] {
        tab.call(
            "Input.dispatchMouseEvent",
            json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 }),
        )
        .await?;
    }
    Ok(())
}

/// Replaces what is in the focused field, a key at a time.
pub async fn type_text(tab: &Tab, text: &str) -> Result<(), CallError> {
    stroke(tab, json!({ "key": "a", "code": "KeyA", "modifiers": 2, "commands": ["selectAll"] })).await?;
    if text.is_empty() {
        return press(tab, KeyPress::Delete).await;
    }
    for character in text.chars() {
        if character.is_control() || character.len_utf16() > 1 {
            tab.call("Input.insertText", json!({ "text": character })).await?;
        } else {
            let has_own_key = character.is_ascii_alphanumeric() || character == ' ';
            let code = if has_own_key { u32::from(character.to_ascii_uppercase()) } else { 0 };
            stroke(tab, json!({ "key": character, "text": character, "windowsVirtualKeyCode": code })).await?;
        }
    }
    Ok(())
}

pub async fn press(tab: &Tab, key: KeyPress) -> Result<(), CallError> {
    let (code, text) = match key {
        KeyPress::Backspace => (8, ""),
        KeyPress::Tab => (9, ""),
        KeyPress::Enter => (13, "\r"),
        KeyPress::Escape => (27, ""),
        KeyPress::Space => (32, " "),
        KeyPress::PageUp => (33, ""),
        KeyPress::PageDown => (34, ""),
        KeyPress::End => (35, ""),
        KeyPress::Home => (36, ""),
        KeyPress::ArrowLeft => (37, ""),
        KeyPress::ArrowUp => (38, ""),
        KeyPress::ArrowRight => (39, ""),
        KeyPress::ArrowDown => (40, ""),
        KeyPress::Delete => (46, ""),
    };
    let name = key.to_string();
    let value = if key == KeyPress::Space { " " } else { &name };
    stroke(tab, json!({ "key": value, "code": name, "text": text, "windowsVirtualKeyCode": code })).await
}

/// Presses a key and lets it go.
async fn stroke(tab: &Tab, mut key: Value) -> Result<(), CallError> {
    for kind in ["keyDown", "keyUp"] {
        key["type"] = kind.into();
        tab.call("Input.dispatchKeyEvent", key.clone()).await?;
    }
    Ok(())
}
