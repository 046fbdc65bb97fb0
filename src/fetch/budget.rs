//! A limit on the bytes held by all downloads together.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const BUDGET_BYTES: usize = 32 << 20;
/// What each download may hold outside the budget, so that a few huge ones that stall hold up no ordinary page.
const ALLOWANCE: usize = 512 << 10;

/// Accounts for a body's memory. It is called before each chunk is kept, and may make the download wait.
pub trait Meter: Send {
    fn grow(&mut self, bytes: usize) -> impl Future<Output = ()> + Send;
}

/// A meter that never waits, for downloads whose number is small and bounded.
pub struct Unmetered;

impl Meter for Unmetered {
    async fn grow(&mut self, _: usize) {}
}

/// The bytes that all downloads may hold together.
///
/// Downloads that each hold a part could wait on each other for ever, so one at a time may overdraw it. Bodies
/// therefore take at most the budget, their allowances and one `max_body`.
#[derive(Clone, Debug)]
pub struct Budget {
    bytes: Arc<Semaphore>,
    overdraft: Arc<Semaphore>,
}

/// One download's part of the budget, given back when dropped.
#[derive(Debug)]
pub struct BudgetShare {
    budget: Budget,
    size: usize,
    bytes: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedSemaphorePermit>,
}

impl Default for Budget {
    fn default() -> Self {
        Self { bytes: Arc::new(Semaphore::new(BUDGET_BYTES)), overdraft: Arc::new(Semaphore::new(1)) }
    }
}

impl Budget {
    pub fn share(&self) -> BudgetShare {
        BudgetShare { budget: self.clone(), size: 0, bytes: None, overdraft: None }
    }
}

impl Meter for BudgetShare {
    async fn grow(&mut self, bytes: usize) {
        self.size += bytes;
        if self.size <= ALLOWANCE || self.overdraft.is_some() {
            return;
        }
        let permits = bytes.try_into().unwrap_or(u32::MAX);
        tokio::select! {
            biased;
            Ok(more) = self.budget.bytes.clone().acquire_many_owned(permits) => match &mut self.bytes {
                Some(held) => held.merge(more),
                None => self.bytes = Some(more),
            },
            Ok(overdraft) = self.budget.overdraft.clone().acquire_owned() => self.overdraft = Some(overdraft),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::*;

    fn grows_at_once(share: &mut BudgetShare, bytes: usize) -> bool {
        std::pin::pin!(share.grow(bytes)).poll(&mut Context::from_waker(Waker::noop())).is_ready()
    }

    #[test]
    fn one_download_may_overdraw_and_the_rest_wait() {
        let budget = Budget::default();
        let mut first = budget.share();
        let mut second = budget.share();
        assert!(grows_at_once(&mut first, BUDGET_BYTES / 2));
        assert!(grows_at_once(&mut second, BUDGET_BYTES / 2));
        assert!(grows_at_once(&mut first, BUDGET_BYTES));
        assert!(grows_at_once(&mut first, 1));
        assert!(!grows_at_once(&mut second, 1));
        assert!(grows_at_once(&mut budget.share(), ALLOWANCE));
        drop(first);
        assert!(grows_at_once(&mut second, 1));
    }
}
