//! Getting an OAuth access token from the user's command.

use std::time::Duration;

use crate::source::UserCommand;
use crate::subprocess::Subprocess;

/// A token command that this process is able to run.
pub struct TokenSource(Subprocess);

impl TokenSource {
    /// Resolves a token command. The error says what this process lacks, such as the program.
    pub fn new(command: &UserCommand, timeout: Duration) -> Result<Self, String> {
        Subprocess::new("token_command", command, timeout).map(Self)
    }

    /// Runs the command, and gives its token.
    pub async fn fetch(&self) -> Result<String, String> {
        let output = self.0.output("token").await?;
        let token = output.trim_ascii();
        if !token.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'"') {
            return Err("token_command must print the access token and nothing else".into());
        }
        Ok(String::from_utf8_lossy(token).into())
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    async fn fetch(script: &str, timeout: Duration) -> String {
        let arguments = vec!["-c".into(), script.into()];
        let command = UserCommand { program: "sh".into(), arguments, directory: std::env::temp_dir() };
        TokenSource::new(&command, timeout).unwrap().fetch().await.unwrap_or_else(|error| error)
    }

    #[tokio::test]
    async fn a_command_gives_its_token_or_a_reason_without_it() {
        for (script, expected) in [
            ("echo t0ken; echo refreshed >&2", "t0ken"),
            ("echo t0ken; head -c 200000 /dev/zero >&2", "t0ken"),
            ("echo t0ken; while echo agent >&2; do sleep 0.1; done &", "t0ken"),
            ("true", "token_command printed no token"),
            ("echo Token: t0ken", "token_command must print the access token and nothing else"),
            (r#"echo '{"token":"t0ken"}'"#, "token_command must print the access token and nothing else"),
            ("echo t0ken; echo bad t0ken >&2; exit 1", "token_command failed (exit status: 1): bad ***"),
            ("echo AADSTS70008 1//0gx-refresh >&2; exit 2", "token_command failed (exit status: 2): AADSTS70008 ***"),
        ] {
            assert_eq!(fetch(script, Duration::from_mins(1)).await, expected, "{script}");
        }
    }

    #[tokio::test]
    async fn a_command_has_a_deadline() {
        assert_eq!(fetch("sleep 600", Duration::from_millis(50)).await, "token_command did not end within 50ms");
    }
}
