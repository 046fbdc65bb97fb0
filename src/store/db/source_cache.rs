//! A cache of jobs' parsed settings.

use std::collections::HashMap;
use std::sync::Arc;

use super::error::{DbError, Result};
use super::settings::parse_settings;
use crate::source::Source;

/// Parsed settings by their stored text, since parsing compiles regular expressions.
#[derive(Default)]
pub struct SourceCache(HashMap<String, Arc<Source>>);

impl SourceCache {
    const CAPACITY: usize = 256;

    pub fn parse(&mut self, settings: String) -> Result<Arc<Source>, DbError> {
        if let Some(source) = self.0.get(&settings) {
            return Ok(source.clone());
        }
        if self.0.len() == Self::CAPACITY {
            self.0.clear();
        }
        let source: Arc<Source> = Arc::new(parse_settings(&settings)?);
        self.0.insert(settings, source.clone());
        Ok(source)
    }
}
