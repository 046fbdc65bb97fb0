//! A program of the user's.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::secret::names_in;

/// A mail server's `token_command`, or the `command` of a login or a destination. Its variables are expanded only when
/// it is run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserCommand {
    pub program: String,
    pub arguments: Vec<String>,
    /// The source file's directory, in which the command runs.
    pub directory: PathBuf,
}

impl UserCommand {
    pub fn variables(&self) -> impl Iterator<Item = String> {
        self.arguments.iter().flat_map(|argument| names_in(argument))
    }
}
