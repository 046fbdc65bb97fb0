//! Connections on threads of their own, for async code to ask.

use std::sync::{Arc, Mutex, PoisonError, mpsc};

use tokio::sync::oneshot;

use super::{Cause, Location, Purpose, Result, Store, StoreError};

type Task = Box<dyn FnOnce(Result<&mut Store>) + Send>;

/// Its threads end with its last clone. Each caller waits for its answer, which is what bounds the queue.
#[derive(Clone)]
pub struct Pool {
    tasks: mpsc::Sender<Task>,
    location: Location,
}

impl Pool {
    /// Each connection is made when it is first needed.
    pub fn new(location: &Location, purpose: Purpose, connections: usize) -> std::io::Result<Self> {
        let (tasks, queue) = mpsc::channel::<Task>();
        let queue = Arc::new(Mutex::new(queue));
        for _ in 0..connections {
            let (queue, location) = (queue.clone(), location.clone());
            let next = move || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
            std::thread::Builder::new().name("store".into()).spawn(move || {
                let mut open = None;
                while let Ok(task) = next() {
                    // Its server may have restarted since, or its file been replaced.
                    let sound = open.take().and_then(|mut store: Store| store.now().is_ok().then_some(store));
                    match sound.map_or_else(|| Store::open(&location, purpose), Ok) {
                        Ok(store) => task(Ok(open.insert(store))),
                        Err(error) => task(Err(error)),
                    }
                }
            })?;
        }
        Ok(Self { tasks, location: location.clone() })
    }

    /// Work that nobody waits for any longer is not begun.
    pub async fn run<T: Send + 'static, E: From<StoreError> + Send + 'static>(
        &self,
        work: impl FnOnce(&mut Store) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let (reply, answer) = oneshot::channel();
        // Either failure to send shows as the other end's being gone.
        let _ = self.tasks.send(Box::new(move |store| {
            if !reply.is_closed() {
                let _ = reply.send(store.map_err(E::from).and_then(work));
            }
        }));
        answer
            .await
            .map_err(|_| StoreError::new(&self.location, Cause::Other("a bug in holdfast has ended a thread".into())))?
    }
}
