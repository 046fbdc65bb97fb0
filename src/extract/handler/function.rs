//! Calling a Rust handler on a thread of a pool, so that a hang or a panic costs only one page.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{io, thread};

use parking_lot::Mutex;

use super::protocol::{Answer, Output, Page, timeout_message};

/// The most handler calls that may run at once. A thread cannot be stopped, so those that hang are left behind.
const MAX_CALLS: usize = 256;

/// How many calls are running in this process, including those that were abandoned.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

pub type Function = dyn Fn(&Page, &mut Output) -> Result<(), Box<dyn std::error::Error + Send + Sync>> + Send + Sync;

/// A function with its idle threads. It starts a thread only when all the others are busy.
pub struct FunctionPool {
    function: Arc<Function>,
    idle: Mutex<Vec<HandlerThread>>,
}

/// A thread that calls the function for each page. Once this is dropped, the thread ends after its current call.
struct HandlerThread {
    pages: Sender<Page>,
    answers: Receiver<Result<Answer, String>>,
}

impl FunctionPool {
    pub fn new(function: Arc<Function>) -> Self {
        Self { function, idle: Mutex::default() }
    }

    /// Calls the function and waits for its answer. A thread that does not answer in time is never used again.
    pub fn ask(&self, page: Page, timeout: Duration) -> Result<Answer, String> {
        if RUNNING.load(Ordering::Relaxed) >= MAX_CALLS {
            return Err(format!("{MAX_CALLS} earlier calls have never returned"));
        }
        let idle = self.idle.lock().pop();
        let thread = match idle {
            Some(thread) => thread,
            None => self.start().map_err(|error| format!("no thread could be started for it: {error}"))?,
        };
        let ended = || "its thread has ended".to_owned();
        thread.pages.send(page).map_err(|_| ended())?;
        let answer = thread.answers.recv_timeout(timeout).map_err(|error| match error {
            RecvTimeoutError::Timeout => timeout_message(timeout),
            RecvTimeoutError::Disconnected => ended(),
        })?;
        self.idle.lock().push(thread);
        answer
    }

    fn start(&self) -> io::Result<HandlerThread> {
        let (pages, incoming) = mpsc::channel();
        let (outgoing, answers) = mpsc::channel();
        let function = self.function.clone();
        thread::Builder::new().name("handler".into()).spawn(move || {
            for page in incoming {
                if outgoing.send(call(&*function, &page)).is_err() {
                    break;
                }
            }
        })?;
        Ok(HandlerThread { pages, answers })
    }
}

fn call(function: &Function, page: &Page) -> Result<Answer, String> {
    let mut output = Output::default();
    RUNNING.fetch_add(1, Ordering::Relaxed);
    let result = catch_unwind(AssertUnwindSafe(|| function(page, &mut output)));
    RUNNING.fetch_sub(1, Ordering::Relaxed);
    match result {
        Ok(Ok(())) => Ok(output.0),
        Ok(Err(error)) => Err(error.to_string()),
        Err(panic) => {
            let literal = panic.downcast_ref::<&str>().copied();
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            Err(format!("it panicked: {}", literal.or(formatted).unwrap_or("with no message")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    /// A pool whose function gives its thread's id. It panics or waits for `release` if the page's body says so.
    fn pool(release: Receiver<()>) -> FunctionPool {
        let release = Mutex::new(release);
        FunctionPool::new(Arc::new(move |page, output| {
            assert!(page.body != "panic", "no price");
            if page.body == "hang" {
                release.lock().recv()?;
            }
            output.record(format!("{:?}", thread::current().id()).into());
            Ok(())
        }))
    }

    fn page(body: &str) -> Page {
        Page { body: body.into(), ..Page::default() }
    }

    #[test]
    fn one_thread_reads_page_after_page_and_outlives_a_panic() {
        let pool = pool(mpsc::channel().1);
        let first = pool.ask(page(""), PATIENCE).unwrap();
        assert_eq!(pool.ask(page("panic"), PATIENCE), Err("it panicked: no price".into()));
        assert_eq!(pool.ask(page(""), PATIENCE), Ok(first));
    }

    #[test]
    fn a_thread_that_is_too_slow_is_replaced_and_its_late_answer_goes_to_no_page() {
        let (release, released) = mpsc::channel();
        let pool = pool(released);
        let first = pool.ask(page(""), PATIENCE).unwrap();
        let timeout = Duration::from_millis(10);
        assert_eq!(pool.ask(page("hang"), timeout), Err(timeout_message(timeout)));
        release.send(()).unwrap();
        assert_ne!(pool.ask(page(""), PATIENCE).unwrap(), first);
    }
}
