//! The connection to the Python package, which runs this program with the hidden flag `--from-python`.
//!
//! Python writes a [`Call`] as the first line of stdin, and then a [`Message`] on each line. When stdin ends, the
//! command stops, so that it never outlives Python. The other end is `python/holdfast/_process.py`.

use std::io::{self, BufRead};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use serde::Deserialize;

use super::exit::Error;
use super::signals::Signals;
use crate::extract::handler::{Handler, Parent, Registry, Reply};
use crate::model::text::clip;
use crate::source::{HandlerRef, MAX_NAME_CHARS, Rule, Source, SourceFile};

/// What a rule's `handler` calls the function that Python was given.
const HANDLER: &str = "parse";

/// The arguments of `holdfast.crawl` that do not fit on a command line.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Call {
    /// A source in TOML, which takes the place of a source file.
    settings: Option<String>,
    /// A list of URLs, in JSON Lines.
    pub list: Option<String>,
    /// A hash that ends the source's name, and tells this call from others with the same targets.
    variant: Option<String>,
    /// The name under which Python's function is stored. It changes with the function's code.
    handler: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Reply(Reply),
    Stop,
}

/// Reads the call, registers its function, and goes on listening to Python on a thread.
pub fn connect(handlers: &mut Registry, signals: &Signals) -> Result<Call, Error> {
    let mut line = String::new();
    io::stdin().read_line(&mut line).map_err(|error| Error::Broken(format!("cannot read from Python: {error}")))?;
    let call: Call = serde_json::from_str(&line).map_err(|error| Error::Usage(not_understood(&error)))?;
    let (reply_sender, replies) = mpsc::channel();
    let no_thread = |error| Error::Broken(format!("cannot start a thread: {error}"));
    if let Some(name) = &call.handler {
        handlers.0.insert(name.clone(), Handler::Parent(Arc::new(Parent::new(replies).map_err(no_thread)?)));
    }
    let signals = signals.clone();
    let listener = std::thread::Builder::new().name("python".into()).spawn(move || {
        if let Err(why) = listen(&reply_sender, &signals) {
            tracing::error!("{why}");
        }
        signals.request_stop();
    });
    listener.map_err(no_thread)?;
    Ok(call)
}

fn listen(replies: &Sender<Reply>, signals: &Signals) -> Result<(), String> {
    for line in io::stdin().lock().lines() {
        let line = line.map_err(|error| format!("cannot read from Python: {error}"))?;
        match serde_json::from_str(&line).map_err(|error| not_understood(&error))? {
            Message::Reply(reply) => replies.send(reply).map_err(|_| "Python has answered, but was given no page")?,
            Message::Stop => signals.request_stop(),
        }
    }
    Ok(())
}

fn not_understood(error: &serde_json::Error) -> String {
    format!("cannot understand the Python package ({error}); use the package and the binary of one release")
}

impl Call {
    /// The source that was given as text, or an empty one. Its paths are relative to the working directory.
    pub fn source_file(&self) -> Result<SourceFile, Error> {
        let Some(text) = &self.settings else { return Ok(SourceFile::default()) };
        let directory = std::env::current_dir()
            .map_err(|error| Error::Broken(format!("cannot find the working directory: {error}")))?;
        SourceFile::of_text(text, &directory, "the settings, as TOML").map_err(Error::Usage)
    }

    /// The source's name, given the one that its targets or its file have.
    pub fn name(&self, of_targets: String) -> String {
        match &self.variant {
            Some(variant) => format!("{}-{variant}", clip(&of_targets, MAX_NAME_CHARS / 2)),
            None => of_targets,
        }
    }

    /// Gives Python's function to the rules that name it. A source without rules gets one that reads every page.
    pub fn attach_handler(&self, source: &mut Source) -> Result<(), Error> {
        let Some(name) = &self.handler else { return Ok(()) };
        let placeholder = Some(HandlerRef::Named(HANDLER.into()));
        if source.rules.is_empty() {
            source.rules.push(Rule { name: "page1".into(), handler: placeholder.clone(), ..Rule::default() });
        }
        if source.rules.iter().all(|rule| rule.handler != placeholder) {
            return Err(Error::Usage(format!(
                "no rule would call the function; give `handler = \"{HANDLER}\"` to each rule whose pages it reads"
            )));
        }
        for rule in source.rules.iter_mut().filter(|rule| rule.handler == placeholder) {
            rule.handler = Some(HandlerRef::Named(name.clone()));
        }
        Ok(())
    }
}
