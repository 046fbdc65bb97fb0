//! Messages on stderr, as plain text or as JSON, with the keys in their URLs masked.
//!
//! An event with a `topic` field is one of a kind that may come by the thousand. Only the first few of each
//! topic are shown, unless `-v` is given; the store has them all.

use std::collections::HashMap;
use std::fmt::Debug;
use std::io::{self, Write};
use std::time::{Duration, Instant, SystemTime};

use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::{Context, SubscriberExt};

use super::global::{Global, LogFormat};
use crate::model::mask::{mask_keys, mask_keys_in_json};
use crate::model::text::{plain, plain_json};
use crate::model::time::Timestamp;

const SHOWN_PER_TOPIC: u32 = 5;
const TOPIC_SHOWN_AGAIN_AFTER: Duration = Duration::from_mins(10);

/// The bar that is on the screen, which messages must go above.
static BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

struct Log {
    format: LogFormat,
    level: Level,
    /// When each topic's count began, and that count.
    topics: Mutex<HashMap<String, (Instant, u32)>>,
}

pub fn install(global: &Global) {
    let level = match (global.quiet, global.verbose) {
        (true, _) => Level::WARN,
        (false, 0) => Level::INFO,
        (false, _) => Level::DEBUG,
    };
    let log = Log { format: global.log_format, level, topics: Mutex::default() };
    // A program that embeds this one may have its own subscriber, which then gets the messages.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(log));
}

/// Logs an essential message, even under `-q`. It is not masked, so that a link in it works.
pub fn announce(global: &Global, message: &str) {
    Log { format: global.log_format, level: Level::INFO, topics: Mutex::default() }.write(Level::INFO, message);
}

pub fn set_bar(bar: Option<ProgressBar>) {
    *BAR.lock() = bar;
}

/// Writes one line of JSON, in the form of Browsertrix Crawler's logs.
pub fn write_json(level: Level, context: &str, message: &str, details: &Value) {
    let mut details = details.clone();
    mask_keys_in_json(&mut details);
    let line = json!({
        "timestamp": Timestamp::from(SystemTime::now()),
        "logLevel": level.as_str().to_ascii_lowercase(),
        "context": context,
        "message": message,
        "details": details,
    });
    write_line(&plain_json(&line.to_string()));
}

fn write_line(line: &str) {
    // If stderr is gone there is nowhere to say so, and no reason to stop.
    let write = || drop(io::stderr().write_all(format!("{line}\n").as_bytes()));
    match &*BAR.lock() {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

impl Log {
    /// How many of this topic have come lately, this one included.
    fn count(&self, topic: &str) -> u32 {
        let mut topics = self.topics.lock();
        let (since, count) = topics.entry(topic.into()).or_insert((Instant::now(), 0));
        if since.elapsed() > TOPIC_SHOWN_AGAIN_AFTER {
            *since = Instant::now();
            *count = 0;
        }
        *count = count.saturating_add(1);
        *count
    }

    fn write(&self, level: Level, message: &str) {
        match (self.format, level) {
            (LogFormat::Json, _) => write_json(level, "general", message.trim_start(), &json!({})),
            (LogFormat::Text, Level::ERROR) => {
                // An error that quotes a source file has several lines.
                write_line(&format!("error: {}", message.lines().map(plain).collect::<Vec<_>>().join("\n")));
            }
            (LogFormat::Text, Level::WARN) => write_line(&format!("warning: {}", plain(message))),
            (LogFormat::Text, _) => write_line(&plain(message)),
        }
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        *metadata.level() <= self.level && metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let level = *event.metadata().level();
        let mut fields = Fields::default();
        event.record(&mut fields);
        match fields.topic {
            Some(_) if self.level == Level::WARN => {}
            Some(topic) if self.level == Level::INFO => match self.count(&topic) {
                ..=SHOWN_PER_TOPIC => self.write(level, &fields.message),
                count if count == SHOWN_PER_TOPIC + 1 => {
                    self.write(Level::INFO, &format!("more messages about {topic} are left out; -v shows them all"));
                }
                _ => {}
            },
            _ => self.write(level, &fields.message),
        }
    }
}

#[derive(Default)]
struct Fields {
    message: String,
    topic: Option<String>,
}

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "topic" && self.topic.is_none() {
            self.topic = Some(mask_keys(value).into());
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.name() == "message" {
            self.message = mask_keys(&format!("{value:?}")).into();
        }
    }
}
