//! `holdfast completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::print::print_file;
use super::{Cli, Error, Exit, Global};

/// Print a script that completes holdfast's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  holdfast completions bash > ~/.local/share/bash-completion/completions/holdfast
  holdfast completions fish > ~/.config/fish/completions/holdfast.fish")]
pub struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self, global: &Global) -> Result<Exit, Error> {
        // Not straight to stdout, since it panics if a write fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "holdfast", &mut script);
        print_file(&String::from_utf8_lossy(&script), global.json).map(|()| Exit::Done)
    }
}
