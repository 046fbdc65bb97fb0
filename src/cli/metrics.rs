//! `holdfast metrics`.

use std::path::PathBuf;

use super::exit::{Error, Exit};
use super::export::destination;
use super::global::Global;
use super::print::print;
use crate::export::Destination;
use crate::store::OpenMode;
use crate::supervise::{Overview, metrics};

/// Print what `status` shows, in Prometheus's text format
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast metrics -o /var/lib/prometheus/node-exporter/holdfast.prom")]
pub struct Args {
    /// Write the metrics to this file, replacing it atomically
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let metrics = metrics::of(&Overview::take(&mut global.open(OpenMode::Read)?, None)?);
        match destination(&self.output, global)? {
            Destination::Stdout if global.json => print(|out| out.json_lines(metrics.samples_as_json()))?,
            to => to.write_all(metrics.to_string().as_bytes())?,
        }
        Ok(Exit::Done)
    }
}
