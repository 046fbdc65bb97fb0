//! `holdfast metrics`.

use std::path::PathBuf;

use super::export::destination;
use super::{Error, Exit, Global};
use crate::store::Purpose;
use crate::supervise::{Overview, metrics};

/// Print what `status` shows, in Prometheus's text format
#[derive(clap::Args)]
#[command(after_help = "Example:\n  holdfast metrics -o /var/lib/prometheus/node-exporter/holdfast.prom")]
pub struct Args {
    /// Replace this file, whole or not at all
    #[arg(short, long, value_name = "FILE", default_value = "-", hide_default_value = true)]
    output: PathBuf,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        let overview = Overview::take(&mut global.open(Purpose::Read)?, None)?;
        destination(&self.output, global)?.write_all(metrics::render(&overview).as_bytes())?;
        Ok(Exit::Done)
    }
}
