//! `holdfast schema`.

use super::exit::{Error, Exit};
use super::print::print;
use crate::source::json_schema;

/// Print the JSON Schema of a source file, with which an editor completes and checks its keys
#[derive(clap::Args)]
#[command(after_help = "Example:
  holdfast schema > source.schema.json

Then make this the first line of a source file:
  #:schema ./source.schema.json")]
pub struct Args;

impl Args {
    pub fn run() -> Result<Exit, Error> {
        print(|out| out.json(&json_schema()))?;
        Ok(Exit::Done)
    }
}
