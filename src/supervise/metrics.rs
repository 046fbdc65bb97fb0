//! An overview as Prometheus metrics. All are gauges, and no label names a host, a URL within a job, or a job's id.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use serde_json::{Value, json};
use strum::VariantNames;

use super::overview::{JobOverview, Overview};
use crate::model::health::{Health, Liveness};
use crate::model::job::JobStatus;
use crate::model::mask::mask_keys;
use crate::model::time::Timestamp;
use crate::store::MonitorView;

type Labels = Vec<(&'static str, String)>;

/// A set of gauges. Its `Display` is Prometheus's text format.
pub struct Metrics(Vec<Family>);

struct Family {
    name: String,
    help: &'static str,
    samples: Vec<(Labels, u64)>,
}

pub fn of(overview: &Overview) -> Metrics {
    let Overview { outbox, watchdog, disk, workers, monitors, .. } = overview;
    let mut metrics = Metrics(Vec::new());
    metrics.gauge("as_of_timestamp_seconds", "When these figures were read.", Some(seconds(overview.as_of)));
    metrics.gauge("needs_attention", "Whether `status --check` would fail.", Some(u8::from(overview.needs_attention)));
    metrics.jobs(&overview.jobs);
    let states = [Liveness::Alive, Liveness::Unresponsive, Liveness::Dead];
    let with_state = |state: Liveness| {
        (vec![("state", state.to_string())], workers.iter().filter(|worker| worker.state == state).count())
    };
    metrics.family("workers", "Workers, by state.", states.map(with_state));
    let of_monitors =
        |value: fn(&MonitorView) -> u32| monitors.iter().map(move |monitor| (source(&monitor.source), value(monitor)));
    metrics.family(
        "monitor_degraded_cycles",
        "Degraded cycles in a row.",
        of_monitors(|monitor| monitor.consecutive_degraded),
    );
    metrics.family("monitor_silent", "Whether a cycle is well overdue.", of_monitors(|monitor| monitor.silent.into()));
    metrics.family(
        "monitor_paused",
        "Whether its cycle is paused.",
        of_monitors(|monitor| monitor.paused_job.is_some().into()),
    );
    metrics.family(
        "source_overdue",
        "Registered sources that no worker has started in time.",
        overview.overdue_sources.iter().map(|name| (source(name), 1)),
    );
    let unsent = [("pending", outbox.pending), ("failed", outbox.failed)]
        .map(|(status, count)| (vec![("status", status.into())], count));
    metrics.family("outbox_messages", "Messages that have not been sent.", unsent);
    metrics.gauge(
        "outbox_late",
        "Whether a message has been pending for an hour.",
        Some(u8::from(outbox.late_since(overview.as_of).is_some())),
    );
    metrics.gauge("watchdog_enabled", "Whether the watchdog may act.", Some(u8::from(watchdog.enabled)));
    metrics.gauge(
        "watchdog_last_run_timestamp_seconds",
        "Its last pass that could act; 0 for none.",
        Some(watchdog.last_run_at.map_or(0, seconds)),
    );
    metrics.gauge("watchdog_frozen", "Whether one has frozen in its pass.", Some(u8::from(watchdog.frozen.is_some())));
    metrics.gauge("store_size_bytes", "The size of the store.", Some(disk.store_bytes));
    metrics.gauge("disk_free_bytes", "Room on the disk of a SQLite store.", disk.free_bytes);
    metrics.gauge(
        "disk_paused_workers",
        "Workers that are waiting for room on the disk.",
        Some(overview.workers_lacking_disk()),
    );
    metrics
}

impl Metrics {
    pub fn samples_as_json(&self) -> impl Iterator<Item = Value> {
        self.0.iter().flat_map(|Family { name, samples, .. }| {
            samples.iter().map(move |(labels, value)| {
                let labels: BTreeMap<_, _> = labels.iter().cloned().collect();
                json!({ "name": name, "labels": labels, "value": value })
            })
        })
    }

    /// Adds the gauges of one job for each source: one that needs attention, or else the latest.
    fn jobs(&mut self, all: &[JobOverview]) {
        let mut jobs: Vec<_> = all.iter().collect();
        let mut seen_labels = HashSet::new();
        jobs.sort_by_key(|one| !one.job.needs_attention);
        // Names that differ only in a key get one label, and Prometheus refuses a repeated series.
        jobs.retain(|one| seen_labels.insert(source(&one.job.source)));
        let each = |value: fn(&JobOverview) -> u64| jobs.iter().map(move |one| (source(&one.job.source), value(one)));
        let split =
            |label, one: &JobOverview, name: &str| [source(&one.job.source), vec![(label, name.into())]].concat();
        let flags = |label, names: &'static [&str], current: fn(&JobOverview) -> Option<String>| {
            jobs.iter().flat_map(move |one| {
                names.iter().map(move |name| (split(label, one, name), u8::from(current(one).as_deref() == Some(name))))
            })
        };
        self.family("job_id", "The job that these figures are of.", each(|one| one.job.id.0.unsigned_abs()));
        self.family(
            "job_status",
            "1 for the job's status.",
            flags("status", JobStatus::VARIANTS, |one| Some(one.job.status.to_string())),
        );
        self.family(
            "job_health",
            "1 for a running job's health.",
            flags("health", Health::VARIANTS, |one| Some(one.job.health?.to_string())),
        );
        self.family("job_needs_attention", "Whether someone must act.", each(|one| one.job.needs_attention.into()));
        let requests = jobs.iter().flat_map(|one| {
            one.job.counts.by_status().map(|(status, count)| (split("status", one, status.into()), count))
        });
        self.family("job_requests", "Requests, by status.", requests);
        self.family("job_records", "Whole records.", each(|one| one.job.records));
        self.family("job_retries", "Retries that have been scheduled.", each(|one| one.job.retries));
        self.family(
            "job_recoveries",
            "Recoveries by the watchdog in the last 24 hours.",
            each(|one| one.recoveries.into()),
        );
        let progress = each(|one| seconds(one.job.last_progress_at.unwrap_or(one.job.started_at)));
        self.family("job_last_progress_timestamp_seconds", "When an attempt last finished.", progress);
    }

    fn gauge(&mut self, name: &str, help: &'static str, value: Option<impl TryInto<u64>>) {
        self.family(name, help, value.map(|value| (Vec::new(), value)));
    }

    fn family<T: TryInto<u64>>(
        &mut self,
        name: &str,
        help: &'static str,
        samples: impl IntoIterator<Item = (Labels, T)>,
    ) {
        let samples = samples.into_iter().map(|(labels, value)| (labels, value.try_into().unwrap_or(u64::MAX)));
        self.0.push(Family { name: format!("holdfast_{name}"), help, samples: samples.collect() });
    }
}

impl fmt::Display for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        for Family { name, help, samples } in &self.0 {
            writeln!(f, "# HELP {name} {help}\n# TYPE {name} gauge")?;
            for (labels, value) in samples {
                let labels: Vec<_> =
                    labels.iter().map(|(label, text)| format!("{label}=\"{}\"", escape(text))).collect();
                let labels = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
                writeln!(f, "{name}{labels} {value}")?;
            }
        }
        Ok(())
    }
}

fn source(name: &str) -> Labels {
    vec![("source", mask_keys(name).into())]
}

fn seconds(time: Timestamp) -> u64 {
    time.since(Timestamp::EPOCH).as_secs()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::JobId;
    use crate::store::{Activity, JobView};
    use crate::supervise::testing::healthy_job;

    /// The lines of the gauge `name` for these jobs.
    fn samples(name: &str, jobs: impl IntoIterator<Item = JobView>) -> Vec<String> {
        let overview = |job| JobOverview {
            job,
            activity: Activity::default(),
            recent_failures: Vec::new(),
            recoveries: 0,
            history: Vec::new(),
            next_step: None,
            can_retry: false,
        };
        let mut metrics = Metrics(Vec::new());
        metrics.jobs(&jobs.into_iter().map(overview).collect::<Vec<_>>());
        let prefix = format!("holdfast_{name}");
        metrics.to_string().lines().filter_map(|line| line.strip_prefix(&prefix)).map(String::from).collect()
    }

    #[test]
    fn a_source_is_shown_by_its_job_that_needs_attention_or_else_its_latest() {
        let job = |id, source: &str, needs_attention| JobView {
            id: JobId(id),
            source: source.into(),
            needs_attention,
            ..healthy_job()
        };
        for (jobs, expected) in [
            ([job(2, "a", false), job(1, "a", false)], &[r#"{source="a"} 2"#][..]),
            ([job(2, "a", false), job(1, "a", true)], &[r#"{source="a"} 1"#]),
            ([job(2, "a", false), job(1, "b", false)], &[r#"{source="a"} 2"#, r#"{source="b"} 1"#]),
        ] {
            assert_eq!(samples("job_id", jobs), expected);
        }
    }

    #[test]
    fn sources_that_differ_only_in_a_key_make_one_series_without_it() {
        let jobs = ["hunter2", "hunter3"]
            .map(|key| JobView { source: format!("https://shop.example/?api_key={key}"), ..healthy_job() });
        let samples = samples("job_id", jobs);
        assert_eq!(samples.len(), 1);
        assert!(!samples[0].contains("hunter"), "{samples:?}");
    }

    #[test]
    fn every_health_has_a_series_and_only_the_current_one_is_set() {
        for (health, expected) in [(Some(Health::Slow), &[r#"{source="shop",health="slow"} 1"#][..]), (None, &[])] {
            let mut samples = samples("job_health", [JobView { health, ..healthy_job() }]);
            assert_eq!(samples.len(), Health::VARIANTS.len());
            samples.retain(|sample| !sample.ends_with(" 0"));
            assert_eq!(samples, expected);
        }
    }

    #[test]
    fn the_text_is_in_prometheuss_format() {
        let header = "# HELP holdfast_x Help.\n# TYPE holdfast_x gauge\n";
        for (labels, line) in [
            (vec![], "holdfast_x 5"),
            (vec![("a", "1".into()), ("b", "2".into())], r#"holdfast_x{a="1",b="2"} 5"#),
            (vec![("a", "\\\"\n".into())], r#"holdfast_x{a="\\\"\n"} 5"#),
        ] {
            let mut metrics = Metrics(Vec::new());
            metrics.family("x", "Help.", [(labels, 5)]);
            assert_eq!(metrics.to_string(), format!("{header}{line}\n"));
        }
    }
}
