//! A handler in the process that has started this one, such as the function in Python's `crawl(parse=…)`.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::protocol::{Answer, Page, timeout_message};

/// The parent process. It is given one page at a time, on this process's stdout.
pub struct Parent(Mutex<Exchange>);

struct Exchange {
    last_call: u64,
    /// To the thread that writes to stdout, which may block.
    lines: SyncSender<Vec<u8>>,
    replies: Receiver<Reply>,
}

#[derive(Serialize)]
struct Request<'a> {
    call: u64,
    page: &'a Page,
}

/// The parent's answer, with the number of the call that it is for.
#[derive(Deserialize)]
pub struct Reply {
    call: u64,
    answer: Box<RawValue>,
}

impl Parent {
    /// Whoever closes `replies` must also stop this process.
    pub fn new(replies: Receiver<Reply>) -> io::Result<Self> {
        let (lines, to_write) = mpsc::sync_channel::<Vec<u8>>(1);
        // Writing fails only if the parent has gone, and then `replies` is about to close.
        let write = move || to_write.iter().try_for_each(|line| io::stdout().write_all(&line));
        std::thread::Builder::new().name("python pages".into()).spawn(write)?;
        Ok(Self(Mutex::new(Exchange { last_call: 0, lines, replies })))
    }

    /// Sends a page and waits for its answer. The timeout starts when it is this page's turn.
    pub(super) fn ask(&self, page: &Page, timeout: Duration) -> Result<Answer, String> {
        let mut exchange = self.0.lock();
        exchange.last_call += 1;
        let call = exchange.last_call;
        let mut line = serde_json::to_vec(&Request { call, page }).map_err(|error| error.to_string())?;
        line.push(b'\n');
        // If the parent is not reading, an earlier page is still waiting, and this one times out unsent.
        if exchange.lines.try_send(line).is_err() {
            tracing::debug!("call {call} cannot be sent");
        }
        let deadline = Instant::now() + timeout;
        loop {
            match exchange.replies.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(reply) if reply.call == call => return Answer::parse(reply.answer.get().as_bytes(), &page.url),
                Ok(late) => tracing::debug!("the answer to call {} has come too late", late.call),
                Err(RecvTimeoutError::Timeout) => return Err(timeout_message(timeout)),
                Err(RecvTimeoutError::Disconnected) => wait_for_exit(),
            }
        }
    }
}

/// Blocks until this process, which is stopping, has ended. A failure would charge the page for the parent's death.
fn wait_for_exit() -> ! {
    loop {
        std::thread::park();
    }
}
