//! Connections on threads of their own, for async code to ask.

use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::store::db::{DbError, Location, OpenMode, Result, Store, StoreError};

type Task = Box<dyn FnOnce(Result<&mut Store>) + Send>;

/// A pool of connections, each on its own thread. The threads end with the pool's last clone. Each caller waits for its
/// answer, which bounds the queue.
#[derive(Clone)]
pub struct Pool {
    tasks: mpsc::Sender<Task>,
    location: Location,
}

impl Pool {
    /// Starts the threads. Each connects when it is first needed.
    pub fn new(location: &Location, mode: OpenMode, connections: usize) -> std::io::Result<Self> {
        let (tasks, queue) = mpsc::channel::<Task>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..connections {
            let queue = queue.clone();
            let location = location.clone();
            let next = move || queue.lock().recv();
            std::thread::Builder::new().name("store".into()).spawn(move || {
                let mut open = None;
                while let Ok(task) = next() {
                    // Its server may have restarted since, or its file been replaced.
                    let sound = open.take().and_then(|mut store: Store| store.now().is_ok().then_some(store));
                    match sound.map_or_else(|| Store::open(&location, mode), Ok) {
                        Ok(store) => task(Ok(open.insert(store))),
                        Err(error) => task(Err(error)),
                    }
                }
            })?;
        }
        Ok(Self { tasks, location: location.clone() })
    }

    /// Runs `work` on a free connection. It is skipped if the caller has stopped waiting by then.
    pub async fn run<T: Send + 'static, E: From<StoreError> + Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let (reply, answer) = oneshot::channel();
        // If either send fails, the other end sees a closed channel.
        let _ = self.tasks.send(Box::new(move |store| {
            if !reply.is_closed() {
                let _ = reply.send(store.map_err(E::from).and_then(work));
            }
        }));
        answer.await.map_err(|_| {
            StoreError::new(&self.location, DbError::Other("a bug in holdfast has ended a thread".into()))
        })?
    }
}
