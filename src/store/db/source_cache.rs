//! A cache of jobs' parsed settings.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::url::Fingerprint;
use crate::source::Source;

/// Parsed settings by their `settings_key`. They may be large, and parsing them compiles regular expressions.
#[derive(Default)]
pub struct SourceCache(HashMap<Fingerprint, Arc<Source>>);

impl SourceCache {
    /// At this size, the sources that nothing else is using are dropped.
    const CAPACITY: usize = 256;

    pub fn get(&self, key: Fingerprint) -> Option<Arc<Source>> {
        self.0.get(&key).cloned()
    }

    pub fn insert(&mut self, key: Fingerprint, source: Arc<Source>) {
        if self.0.len() >= Self::CAPACITY {
            self.0.retain(|_, source| Arc::strong_count(source) > 1);
        }
        self.0.insert(key, source);
    }
}
