//! Charts, as the numbers that a template draws them from. Places and sizes are in percent of the plot.

#![expect(clippy::cast_precision_loss, reason = "it is for drawing")]

use std::time::Duration;

use serde::Serialize;

use crate::model::chart::{AttemptCounts, Reading, buckets, round_length};
use crate::model::time::Timestamp;
use crate::model::units::{count, counted, duration, relative};
use crate::store::PastCycle;

const MAX_BARS: u32 = 40;
/// A chart has room for at least this many bars, so that a few do not become slabs.
const MIN_SLOTS: usize = 10;
const MAX_TIME_MARKS: u32 = 5;

/// A bar chart of whole numbers.
#[derive(Serialize)]
pub struct Chart {
    /// What one bar counts.
    unit: String,
    axes: Axes,
    bars: Vec<Bar>,
    /// The width that each bar has, with its gap.
    slot: f64,
    is_empty: bool,
}

#[derive(Serialize)]
struct Axes {
    /// Evenly spaced labels, from the top down.
    y: Vec<String>,
    x: Vec<Mark>,
}

/// A label on the horizontal axis.
#[derive(Serialize)]
struct Mark {
    at: f64,
    label: String,
}

#[derive(Serialize)]
struct Bar {
    height: f64,
    label: String,
    is_bad: bool,
}

/// One bar's value, its label, and whether it is bad news.
type Point = (u64, String, bool);

impl Chart {
    /// `marks` are placed in slots from the left.
    fn new(unit: String, points: Vec<Point>, marks: Vec<(f64, String)>) -> Self {
        let highest = points.iter().map(|&(value, ..)| value).max().unwrap_or(0);
        let top = round_up(highest);
        let slot = 100.0 / points.len().max(MIN_SLOTS) as f64;
        let mut bars = Vec::new();
        for (value, label, is_bad) in points {
            // A bar that is above zero or bad has a minimum height, so that it can be seen.
            let least = if value > 0 || is_bad { 2.0 } else { 0.0 };
            bars.push(Bar { height: (100.0 * value as f64 / top as f64).max(least), label, is_bad });
        }
        let x = marks.into_iter().map(|(slots, label)| Mark { at: slots * slot, label }).collect();
        Self { unit, axes: Axes { y: [top, top / 2, 0].map(count).into(), x }, bars, slot, is_empty: highest == 0 }
    }

    /// A job's attempts, and its failures, over the time since it started.
    pub fn of_job(readings: &[Reading]) -> [Self; 2] {
        let start = readings.first().map(|&(at, _)| at).unwrap_or_default();
        let span = readings.last().map_or(Duration::ZERO, |(at, _)| at.since(start));
        let length = round_length(span, MAX_BARS);
        let buckets = buckets(readings, length);
        let width = length * u32::try_from(buckets.len().max(MIN_SLOTS)).unwrap_or(MAX_BARS);
        let step = round_length(width, MAX_TIME_MARKS);
        let times = (0..=MAX_TIME_MARKS).map(|index| step * index).filter(|&time| time <= width);
        let marks: Vec<_> = times.map(|time| (time.div_duration_f64(length), duration(time))).collect();

        let period = if length == Duration::from_secs(1) { "second".into() } else { duration(length) };
        let chart = |value: fn(&AttemptCounts) -> u64, noun: &str, is_bad: bool| {
            let mut points = Vec::new();
            for (index, bucket) in (0..).zip(&buckets) {
                let value = value(bucket);
                let from = length * index;
                let label = format!("{} from {} to {}", counted(value, noun), duration(from), duration(from + length));
                points.push((value, label, is_bad && value > 0));
            }
            Self::new(format!("{noun}s per {period}, from {}", clock(start)), points, marks.clone())
        };
        [chart(|bucket| bucket.attempts, "attempt", false), chart(|bucket| bucket.failures, "failure", true)]
    }

    /// The number of items in each of a monitor's cycles, which are given newest first.
    pub fn of_cycles(cycles: &[PastCycle], now: Timestamp) -> Self {
        let point = |PastCycle { cycle, finished_at }: &PastCycle| {
            let state = if cycle.degraded { ", degraded" } else { "" };
            let label =
                format!("#{}: {}{state}, {}", cycle.job, counted(cycle.discovered, "item"), clock(*finished_at));
            (cycle.discovered, label, cycle.degraded)
        };
        let last = cycles.len().saturating_sub(1);
        let mut marks = Vec::new();
        // Labels are counted back from the latest cycle, and are far enough apart not to overlap.
        for (index, cycle) in cycles.iter().enumerate().step_by(cycles.len().max(MIN_SLOTS) * 2 / 5) {
            marks.push(((last - index) as f64 + 0.5, relative(cycle.finished_at, now)));
        }
        Self::new("items per cycle".into(), cycles.iter().rev().map(point).collect(), marks)
    }
}

/// A number over time. It keeps each value until the next, so it is drawn in steps.
#[derive(Serialize)]
pub struct StepChart {
    name: String,
    low: String,
    high: String,
    axes: Axes,
    pub points: Vec<Step>,
}

/// One value.
#[derive(Serialize)]
pub struct Step {
    x: f64,
    y: f64,
    /// Where the next value takes over.
    end: f64,
    label: String,
}

impl StepChart {
    /// `values` are oldest first, and `None` where the number was missing. There is no chart if it always was.
    pub fn new(name: &str, values: &[(Timestamp, Option<f64>)], to: Timestamp, now: Timestamp) -> Option<Self> {
        let numbers = || values.iter().filter_map(|(_, value)| *value);
        let low = numbers().reduce(f64::min)?;
        let high = numbers().reduce(f64::max)?;
        let from = values.first()?.0;
        let span = to.since(from);
        let x = |at: Timestamp| (100.0 * at.since(from).as_secs_f64() / span.as_secs_f64().max(0.001)).min(100.0);
        let mut points = Vec::new();
        for (index, &(at, value)) in values.iter().enumerate() {
            let Some(value) = value else { continue };
            let y = if high > low { 100.0 * (high - value) / (high - low) } else { 50.0 };
            let end = values.get(index + 1).map_or(100.0, |(next, _)| x(*next));
            points.push(Step { x: x(at), y, end, label: format!("{value}, since {}", clock(at)) });
        }
        let y = if high > low {
            [high.to_string(), String::new(), low.to_string()]
        } else {
            [String::new(), low.to_string(), String::new()]
        };
        let mark = |half: u32| Mark { at: 50.0 * f64::from(half), label: relative(from + span * half / 2, now) };
        let axes = Axes { y: y.into(), x: (0..=2).map(mark).collect() };
        Some(Self { name: name.into(), low: low.to_string(), high: high.to_string(), axes, points })
    }
}

/// A time such as `31 Jan 08:00:05 UTC`.
fn clock(time: Timestamp) -> String {
    let time = jiff::Timestamp::from_millisecond(time.0).unwrap_or(jiff::Timestamp::MAX);
    time.strftime("%-d %b %H:%M:%S UTC").to_string()
}

/// Rounds up to a round number whose half is a whole one too.
fn round_up(value: u64) -> u64 {
    let power = 10_u64.pow(value.max(1).ilog10());
    let tops = [1, 2, 3, 4, 6, 8, 10].map(|step| power.saturating_mul(step));
    tops.into_iter().find(|&top| top >= value && top % 2 == 0).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_job_has_a_bar_for_each_second_and_whole_numbers_on_its_axes() {
        let readings = [(0, 0, 0), (1000, 25, 0), (2300, 38, 1)];
        let [attempts, failures] = Chart::of_job(
            &readings.map(|(at, attempts, failures)| (Timestamp(at), AttemptCounts { attempts, failures })),
        );
        let labels: Vec<_> = attempts.bars.iter().map(|bar| bar.label.as_str()).collect();
        assert_eq!(labels, ["25 attempts from 0s to 1s", "10 attempts from 1s to 2s", "3 attempts from 2s to 3s"]);
        assert_eq!(attempts.axes.y, ["30", "15", "0"]);
        assert_eq!(failures.axes.y, ["2", "1", "0"]);
        let marks: Vec<_> = attempts.axes.x.iter().map(|mark| mark.label.as_str()).collect();
        assert_eq!(marks, ["0s", "2s", "4s", "6s", "8s", "10s"]);
    }
}
