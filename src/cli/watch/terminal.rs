//! What `watch` prints after each cycle.

use tracing::{info, warn};

use crate::cli::exit::Error;
use crate::cli::global::Global;
use crate::cli::log::announce;
use crate::cli::print::print;
use crate::model::cycle::Cycle;
use crate::model::diff::Change;
use crate::model::units::{counted, relative};
use crate::monitor::{Listener, Mode, Report, ReportedCycle, event_lines, file_key};
use crate::source::Definition;

pub struct Terminal<'a> {
    pub global: &'a Global,
    /// Whether standard output is kept for an export.
    pub is_stdout_taken: bool,
}

impl Listener for Terminal<'_> {
    fn report(&mut self, report: &Report) {
        let global = self.global;
        // A closed pipe is ignored, so that the monitor outlives whoever was reading its output.
        if global.json
            && !self.is_stdout_taken
            && let Err(Error::Broken(why)) = print(|out| out.json(report))
        {
            warn!("{why}");
        }
        let Some(ReportedCycle { cycle, .. }) = &report.cycle else { return };
        let name = &report.service;
        let next = match report.next_cycle_at {
            Some(at) if report.mode == Mode::Loop => format!("; the next is {}", relative(at, report.updated_at)),
            _ => String::new(),
        };
        let job = cycle.job;
        if cycle.baseline {
            announce(global, &format!("{name}: {}{next}", self.describe_baseline(cycle)));
        }
        if cycle.degraded {
            let in_a_row = report.consecutive_degraded;
            warn!("{name}: cycle {job} is degraded ({in_a_row} in a row): {}{next}", describe_news(cycle));
        } else if !cycle.baseline || cycle.copied_from.is_some() {
            info!("{name}: cycle {job} is verified: {}{next}", describe_news(cycle));
        }
        for remark in cycle.reasons.iter().map(|finding| &finding.message).chain(&cycle.notes) {
            warn!("{name}: {remark}");
        }
        if report.outbox.failed > 0 {
            let list = global.suggest("outbox list --status failed");
            warn!("{name}: {} could not be delivered; see `{list}`", counted(report.outbox.failed, "message"));
        }
    }

    fn show(&mut self, Definition { name, source, .. }: &Definition, changes: &[Change]) -> bool {
        let lines = changes.iter().flat_map(|change| event_lines(name, source, change));
        // With --json, standard output is kept for the reports.
        if self.global.json || self.is_stdout_taken {
            for line in lines {
                announce(self.global, &line);
            }
            return true;
        }
        let printed = print(|out| {
            for line in lines {
                out.unmasked_line(line)?;
            }
            Ok(())
        });
        if let Err(error) = &printed {
            warn!("{name}: the changes could not be printed, and are kept for the next cycle: {}", error.message());
        }
        printed.is_ok()
    }
}

impl Terminal<'_> {
    /// Describes a monitor's first cycle. It gives the store's full path, since a run from another directory would
    /// start another store.
    fn describe_baseline(&self, cycle: &Cycle) -> String {
        let store =
            self.global.location().map(|store| store.file().map_or(store.to_string(), file_key)).unwrap_or_default();
        let job = cycle.job;
        match &cycle.copied_from {
            Some(other) => format!(
                "cycle {job} is its first in {store}, and starts from a copy of the baseline of {other}. If it replaces \
                 that monitor, run `{}`",
                self.global.suggest(format_args!("watch --retire {other}"))
            ),
            None => {
                format!(
                    "cycle {job} is the baseline, with {}, for later cycles to be compared with. Its store is {store}",
                    counted(cycle.discovered, "item")
                )
            }
        }
    }
}

fn describe_news(cycle: &Cycle) -> String {
    let adopted = if cycle.baseline { 0 } else { cycle.adopted };
    let counts = [
        (cycle.new, "new"),
        (cycle.returned, "returned"),
        (cycle.changed, "changed"),
        (cycle.removed, "removed"),
        (cycle.held, "held back"),
        (adopted, "read for the first time"),
    ];
    let news: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")).collect();
    match cycle.discovered {
        0 if news.is_empty() && cycle.degraded => "no item could be read".into(),
        items if news.is_empty() => format!("{}, nothing new", counted(items, "item")),
        items => format!("{}, {}", counted(items, "item"), news.join(", ")),
    }
}
