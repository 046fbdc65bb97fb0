//! The checks of one rule on one page.

use serde::Serialize;

use crate::model::failure::{Failure, Reason};
use crate::model::text::clip;

/// The result of one check, as `holdfast check` shows it.
#[derive(Debug, Serialize)]
pub struct Check {
    #[serde(rename = "check")]
    pub name: String,
    pub passed: bool,
    pub detail: String,
}

/// Collects the results of a page's checks. It always keeps the first failure, and keeps every result if it was given a
/// list for them.
pub struct Checklist<'a> {
    rule: &'a str,
    results: Option<&'a mut Vec<Check>>,
    pub failure: Option<Failure>,
}

impl<'a> Checklist<'a> {
    pub fn new(rule: &'a str, results: Option<&'a mut Vec<Check>>) -> Self {
        Self { rule, results, failure: None }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether every result is kept, to be shown.
    pub(super) fn is_shown(&self) -> bool {
        self.results.is_some()
    }

    /// Adds a result that does not fail the page.
    pub(super) fn show(&mut self, passed: bool, check: &str, detail: impl FnOnce() -> String) {
        if let Some(results) = &mut self.results {
            results.push(Check { name: check.into(), passed, detail: detail() });
        }
    }

    /// Records a check, and fails the page if it has not passed. `check` must read the same for every page, since
    /// failures are counted by it.
    pub(super) fn expect(&mut self, passed: bool, check: impl FnOnce() -> String, otherwise: impl FnOnce() -> String) {
        if !passed {
            self.fail(Reason::CheckFailed, &check(), &otherwise());
        } else if let Some(results) = &mut self.results {
            results.push(Check { name: check(), passed, detail: String::new() });
        }
    }

    pub(super) fn fail(&mut self, reason: Reason, check: &str, detail: &str) {
        let failure = self.name_failure(Failure::new(reason, detail), check);
        self.failure.get_or_insert(failure);
    }

    /// Notes a failure, and gives it back with its rule and check named.
    pub fn name_failure(&mut self, failure: Failure, check: &str) -> Failure {
        if let Some(results) = &mut self.results {
            results.push(Check { name: check.into(), passed: false, detail: failure.detail.clone() });
        }
        let fault = format!("rule `{}`, {}", self.rule, clip(check, 200));
        Failure { detail: format!("{fault}: {}", failure.detail), fault: Some(fault.into()), ..failure }
    }

    /// Sets the detail of the last check, if that passed.
    pub(super) fn set_detail(&mut self, detail: impl FnOnce() -> String) {
        if let Some(results) = &mut self.results
            && let Some(last) = results.last_mut()
            && last.passed
        {
            last.detail = detail();
        }
    }
}
