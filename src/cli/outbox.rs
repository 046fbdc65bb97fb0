//! `holdfast outbox`.

use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::json;
use tracing::{info, warn};

use super::exit::{Error, Exit};
use super::global::Global;
use super::parsers::one_of;
use super::print::print;
use super::runtime::Runtime;
use crate::compose::MessageContext;
use crate::model::MessageId;
use crate::model::message::MessageStatus;
use crate::model::time::Timestamp;
use crate::model::units::{counted, relative};
use crate::outbox::{Sender, Transport};
use crate::source::SourceFile;
use crate::store::{MessageView, OpenMode};

/// List, send, retry or test the messages of monitors
#[derive(clap::Subcommand)]
pub enum Command {
    /// List messages, oldest first
    #[command(after_help = "Example:\n  holdfast outbox list --status failed")]
    List {
        /// Only those with this status
        #[arg(long, value_parser = one_of::<MessageStatus>())]
        status: Option<MessageStatus>,
    },
    /// Send every pending message now. The exit code is 4 if any is still pending, or else 3 if any has failed
    #[command(after_help = "Example:\n  holdfast outbox send")]
    Send,
    /// Make failed messages pending again, for `outbox send`, `watch` or a worker to send
    #[command(after_help = "Example:\n  holdfast outbox retry 3")]
    Retry {
        /// Only this one [default: all that have failed]
        #[arg(value_parser = parse_id)]
        id: Option<i64>,
    },
    /// Delete a message that has not been sent. The changes that it reports will not be sent again
    #[command(after_help = "Example:\n  holdfast outbox drop 3")]
    Drop {
        /// The message's id, as `outbox list` shows it
        #[arg(value_parser = parse_id)]
        id: i64,
    },
    /// Send a test message to each [[notify]] destination of a source file. Nothing is stored. The exit code is 3 if
    /// any of them fails
    #[command(after_help = "Example:\n  holdfast outbox test offers.toml")]
    Test {
        /// The source file whose destinations to test
        #[arg(value_name = "SOURCE.toml")]
        source: PathBuf,
    },
}

impl Command {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let unknown = |id| {
            Error::Usage(format!(
                "there is no unsent message {id}; `{}` shows the messages",
                global.suggest("outbox list")
            ))
        };
        match self {
            Self::List { status } => list(status, global)?,
            Self::Send => return send(global),
            Self::Retry { id } => {
                let mut store = global.open(OpenMode::Write)?;
                let requeued = store.retry_messages(id.map(MessageId))?;
                store.close()?;
                match (requeued, id) {
                    (0, Some(id)) => return Err(unknown(id)),
                    (0, None) => info!("no message has failed"),
                    _ => info!(
                        "made {} pending again; run `{}` to send now, or `watch` if you have changed the source file",
                        counted(requeued, "message"),
                        global.suggest("outbox send")
                    ),
                }
                if global.json {
                    print(|out| out.json(&json!({ "requeued": requeued })))?;
                }
            }
            Self::Drop { id } => {
                let mut store = global.open(OpenMode::Write)?;
                if !store.drop_message(MessageId(id))? {
                    return Err(unknown(id));
                }
                store.close()?;
                info!("message {id} is deleted");
            }
            Self::Test { source } => return test(&SourceFile::load(&source).map_err(Error::Usage)?, global),
        }
        Ok(Exit::Done)
    }
}

fn list(status: Option<MessageStatus>, global: &Global) -> Result<(), Error> {
    let mut store = global.open(OpenMode::Read)?;
    let now = store.now()?;
    let mut messages = store.messages(status).peekable();
    if messages.peek().is_none() {
        info!("no messages match");
        return Ok(());
    }
    if global.json {
        return print(|out| {
            for message in messages {
                out.json(&message?)?;
            }
            Ok(())
        });
    }
    let heading =
        ["ID", "STATUS", "KIND", "ITEMS", "ATTEMPTS", "WRITTEN", "SOURCE", "DESTINATION", ""].map(String::from);
    let rows = messages.map(|message| Ok(row(message?, now))).collect::<Result<Vec<_>, Error>>()?;
    print(|out| out.table([heading].into_iter().chain(rows)))
}

fn row(message: MessageView, now: Timestamp) -> [String; 9] {
    let MessageView { id, source, kind, destination, status, attempts, items, created_at, .. } = message;
    let due = message.next_attempt_at.map(|due| format!("due {}", relative(due.max(now), now)));
    let remark = due.into_iter().chain(message.last_error).collect::<Vec<_>>().join("; ");
    [
        id.to_string(),
        status.to_string(),
        kind.to_string(),
        items.to_string(),
        attempts.to_string(),
        relative(created_at, now),
        source,
        destination,
        remark,
    ]
}

fn send(global: &Global) -> Result<Exit, Error> {
    let mut store = global.open(OpenMode::Write)?;
    let runtime = Runtime::new()?;
    let mut sender = Sender::new(runtime.handle(), Sender::LEASE, None);
    let failed_before = store.backlog(None)?.failed;
    store.make_messages_due(None)?;
    sender.drain(&mut store)?;
    let backlog = store.backlog(None)?;
    store.close()?;
    info!("{} pending, and {} failed", counted(backlog.pending, "message"), backlog.failed);
    if global.json {
        print(|out| out.json(&backlog)).or_else(Error::unless_closed_pipe)?;
    }
    Ok(match backlog.pending {
        1.. => Exit::Unfinished,
        0 if backlog.failed > failed_before => Exit::Degraded,
        0 => Exit::Done,
    })
}

fn test(file: &SourceFile, global: &Global) -> Result<Exit, Error> {
    let mut source = file.source.clone();
    for (_, options) in &file.lists {
        source.keep(&options.keep);
    }
    let context = MessageContext {
        name: file.name.as_deref().unwrap_or(""),
        source: &source,
        job: None,
        now: SystemTime::now().into(),
    };
    let drafts = context.tests();
    let runtime = Runtime::new()?;
    let mut exit = Exit::Done;
    if drafts.is_empty() {
        return Err(Error::Usage("the source has no [[notify]] to test".into()));
    }
    for draft in drafts {
        let destination = draft.route.destination();
        let transport = Transport::new(draft.route).map_err(Error::Usage)?;
        let error = match runtime.wait(transport.test(&draft.content)) {
            Ok(()) => draft.fault,
            Err(error) => Some(error.detail),
        };
        match &error {
            None => info!("{destination} has accepted the test"),
            Some(why) => {
                warn!("{destination}: {why}");
                exit = Exit::Degraded;
            }
        }
        if global.json {
            print(|out| out.json(&json!({ "destination": destination, "passed": error.is_none(), "error": error })))
                .or_else(Error::unless_closed_pipe)?;
        }
    }
    Ok(exit)
}

fn parse_id(text: &str) -> Result<i64, &'static str> {
    text.parse().map_err(|_| "write a message's number, as `holdfast outbox list` shows it")
}
