//! Charts, as the numbers that a template draws them from.

use serde::Serialize;

use crate::model::chart::{ChartBucket, Reading, beats};
use crate::model::time::Timestamp;
use crate::model::units::{rate, roughly};

const BARS: u32 = 60;

#[derive(Serialize)]
pub struct Chart {
    /// The label of the value at full height.
    top: String,
    from: Timestamp,
    to: Timestamp,
    bars: Vec<Bar>,
    is_empty: bool,
}

#[derive(Serialize)]
struct Bar {
    /// As a percentage of the chart's height.
    height: f64,
    label: String,
    is_bad: bool,
}

/// One bar's value, its label, and whether it is bad news.
pub type Point = (f64, String, bool);

impl Chart {
    pub fn new(points: Vec<Point>, (from, to): (Timestamp, Timestamp), show: impl Fn(f64) -> String) -> Self {
        let highest = points.iter().map(|&(value, ..)| value).fold(0.0, f64::max);
        let top = round_up(highest);
        // A bar that is above zero or bad has a minimum height, so that it can be seen.
        let height = |value: f64, is_bad| {
            if value > 0.0 || is_bad { (1000.0 * value / top).round().max(15.0) / 10.0 } else { 0.0 }
        };
        let bars = points
            .into_iter()
            .map(|(value, label, is_bad)| Bar { height: height(value, is_bad), label, is_bad })
            .collect();
        Self { top: show(top), from, to, bars, is_empty: highest == 0.0 }
    }

    /// A job's throughput, and its failures.
    pub fn of_job(readings: &[Reading]) -> [Self; 2] {
        let (beats, length) = beats(readings, BARS);
        let span = readings.first().zip(readings.last()).map(|(first, last)| (first.0, last.0)).unwrap_or_default();
        let chart = |value: fn(&ChartBucket) -> f64, is_bad: bool| {
            let point = |beat: &ChartBucket| {
                let value = value(beat) / length.as_secs_f64();
                (value, format!("{} for {} from {:.0}", rate(value), roughly(length), beat.from), is_bad && value > 0.0)
            };
            Self::new(beats.iter().map(point).collect(), span, rate)
        };
        [chart(|beat| beat.attempts, false), chart(|beat| beat.failures, true)]
    }
}

/// A number over time. It keeps each value until the next, so it is drawn in steps.
#[derive(Serialize)]
pub struct StepChart {
    name: String,
    low: String,
    high: String,
    from: Timestamp,
    to: Timestamp,
    pub points: Vec<Step>,
}

/// One value. Its place is in percent of the chart's size.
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
    pub fn new(name: &str, values: &[(Timestamp, Option<f64>)], to: Timestamp) -> Option<Self> {
        let numbers = || values.iter().filter_map(|(_, value)| *value);
        let low = numbers().reduce(f64::min)?;
        let high = numbers().reduce(f64::max)?;
        let from = values.first()?.0;
        let x =
            |at: Timestamp| (100.0 * at.since(from).as_secs_f64() / to.since(from).as_secs_f64().max(0.001)).min(100.0);
        let mut points = Vec::new();
        for (index, &(at, value)) in values.iter().enumerate() {
            let Some(value) = value else { continue };
            let y = if high > low { 90.0 - 80.0 * (value - low) / (high - low) } else { 50.0 };
            let end = values.get(index + 1).map_or(100.0, |(next, _)| x(*next));
            points.push(Step { x: x(at), y, end, label: format!("{value} from {at:.0}") });
        }
        Some(Self { name: name.into(), low: low.to_string(), high: high.to_string(), from, to, points })
    }
}

/// Rounds up to 1, 2 or 5 times a power of ten.
fn round_up(value: f64) -> f64 {
    let power = 10_f64.powf(value.max(0.001).log10().floor());
    [1.0, 2.0, 5.0].map(|step| step * power).into_iter().find(|&top| top >= value).unwrap_or(10.0 * power)
}
