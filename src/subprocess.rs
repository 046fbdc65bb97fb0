//! Running a command of the user's. It has a deadline, and no error quotes what it prints.

use std::io;
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;
use tokio::time::timeout;

use crate::model::mask::MASK;
use crate::model::redact::Redactor;
use crate::model::text::clip;
use crate::model::units::{duration, size};
use crate::os;
use crate::source::{UserCommand, Variables, expand};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
/// How long output is awaited after the command has ended. An agent that it started may keep the pipes open.
const OUTPUT_GRACE: Duration = Duration::from_millis(500);

/// A command that this process is able to run.
pub struct Subprocess {
    /// What messages call it.
    name: &'static str,
    program: PathBuf,
    arguments: Vec<String>,
    directory: PathBuf,
    /// The variables in its arguments. Their values are masked, since it may repeat them in an error.
    variables: Variables,
    timeout: Duration,
}

impl Subprocess {
    /// Resolves a command. The error says what this process lacks, such as the program.
    pub fn new(name: &'static str, command: &UserCommand, timeout: Duration) -> Result<Self, String> {
        let UserCommand { program, arguments, directory } = command;
        if !directory.is_dir() {
            return Err(format!("its {name} runs in {}, which is not on this machine", directory.display()));
        }
        let expanded = expand(program).map_err(|error| error.to_string())?;
        let Some(program) = os::find_program(expanded.as_ref(), directory) else {
            return Err(format!(
                "its {name} `{program}` is not a program on this machine; install it, or give its path"
            ));
        };
        let arguments: Result<_, _> = arguments.iter().map(|argument| expand(argument)).collect();
        Ok(Self {
            name,
            program,
            arguments: arguments.map_err(|error| error.to_string())?,
            directory: directory.clone(),
            variables: Variables::read(command.variables()).map_err(|error| error.to_string())?,
            timeout,
        })
    }

    /// Runs the command, and gives what it prints. `wanted` says what that should be, in case it prints nothing.
    pub async fn output(&self, wanted: &str) -> Result<Vec<u8>, String> {
        let name = self.name;
        let output = self.run(&[], &[]).await?;
        if output.stdout.trim_ascii().is_empty() {
            return Err(format!("{name} printed no {wanted}{}", self.stderr_summary(&output)));
        }
        if output.stdout.len() as u64 == MAX_OUTPUT_BYTES {
            return Err(format!("{name} printed over {}; it must print only the {wanted}", size(MAX_OUTPUT_BYTES)));
        }
        Ok(output.stdout)
    }

    /// Runs the command with this on its stdin, and these further environment variables. It must exit 0.
    pub async fn run(&self, input: &[u8], variables: &[(&str, &str)]) -> Result<Output, String> {
        let name = self.name;
        match timeout(self.timeout, self.run_to_its_end(input, variables)).await {
            Ok(Ok(output)) if output.status.success() => Ok(output),
            Ok(Ok(output)) => Err(format!("{name} failed ({}){}", output.status, self.stderr_summary(&output))),
            Ok(Err(error)) => Err(format!("{name} could not be run: {error}")),
            Err(_) => Err(format!("{name} did not end within {}", duration(self.timeout))),
        }
    }

    async fn run_to_its_end(&self, input: &[u8], variables: &[(&str, &str)]) -> io::Result<Output> {
        let mut command = Command::new(&self.program);
        os::in_own_group(&mut command).args(&self.arguments).current_dir(&self.directory);
        command.envs(variables.iter().copied()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = ProcessGroup(tokio::process::Command::from(command).spawn()?);
        let mut stdin = process.0.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let write = async move {
            // A command need not read its input, and its exit code alone says how it has fared.
            stdin
                .write_all(input)
                .await
                .or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
        };
        let stdout_pipe = process.0.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let stderr_pipe = process.0.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?;

        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let status = {
            let mut reading = std::pin::pin!(async {
                tokio::try_join!(write, read_start(stdout_pipe, &mut stdout), read_start(stderr_pipe, &mut stderr))
                    .map(drop)
            });
            tokio::select! {
                read = &mut reading => {
                    read?;
                    process.0.wait().await?
                }
                status = process.0.wait() => {
                    timeout(OUTPUT_GRACE, reading).await.unwrap_or(Ok(()))?;
                    status?
                }
            }
        };
        Ok(Output { status, stdout, stderr })
    }

    /// Returns `": "` and the last line of the command's stderr, with possible secrets masked. It is empty if stderr
    /// is.
    fn stderr_summary(&self, output: &Output) -> String {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let Some(line) = stderr.trim().lines().last() else { return String::new() };
        let mut redactor = Redactor::default();
        redactor.add(&String::from_utf8_lossy(&output.stdout));
        for url in self.arguments.iter().filter(|argument| argument.contains("://")) {
            redactor.add(url);
        }
        let line = redactor.redact(&self.variables.conceal_message(line));
        let words: Vec<_> = line.split(' ').map(|word| if may_be_token(word) { MASK } else { word }).collect();
        format!(": {}", clip(&words.join(" "), 300))
    }
}

/// Whether a word is long, or mixes digits with small letters. An error code such as `AADSTS700082` does neither.
fn may_be_token(word: &str) -> bool {
    let is_mixed = word.contains(|c: char| c.is_ascii_digit()) && word.contains(|c: char| c.is_ascii_lowercase());
    word.len() >= 20 || word.len() >= 8 && is_mixed
}

/// Reads a pipe to its end, and keeps only the start.
async fn read_start(mut pipe: impl AsyncRead + Unpin, start: &mut Vec<u8>) -> io::Result<()> {
    (&mut pipe).take(MAX_OUTPUT_BYTES).read_to_end(start).await?;
    tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await.map(drop)
}

/// A child that is killed when dropped, with all that it has started, unless it has ended.
struct ProcessGroup(Child);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id()
            && let Err(error) = os::kill_group(leader)
        {
            tracing::warn!("cannot end a command: {error}");
        }
    }
}
