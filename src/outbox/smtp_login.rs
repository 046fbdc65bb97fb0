//! Logging in to a mail server, with a password or with an OAuth token.

use base64::prelude::{BASE64_STANDARD, Engine};
use lettre::transport::smtp::Error;
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::AsyncSmtpConnection;

use crate::model::redact::Redactor;

/// The longest command that RFC 5321 allows, with its line end.
const MAX_COMMAND_BYTES: usize = 512;
const CHALLENGE: u16 = 334;
const LOGGED_IN: u16 = 235;

#[derive(Clone)]
pub enum Login {
    Password { user: String, password: String },
    Token { user: String, token: String },
}

pub enum LoginError {
    /// The server refused the login, or broke off. The text may quote the secret.
    Smtp(Error),
    Unusable(String),
}

impl From<Error> for LoginError {
    fn from(error: Error) -> Self {
        Self::Smtp(error)
    }
}

impl Login {
    pub async fn perform(&self, connection: &mut AsyncSmtpConnection) -> Result<(), LoginError> {
        let offers = |mechanism| connection.server_info().supports_auth_mechanism(mechanism);
        let takes_passwords = offers(Mechanism::Plain) || offers(Mechanism::Login);
        let takes_tokens = offers(Mechanism::Xoauth2);
        match self {
            Self::Password { .. } if takes_tokens && !takes_passwords => {
                Err(LoginError::Unusable("the mail server takes no password; give a token_command instead".into()))
            }
            Self::Password { user, password } => {
                let credentials = Credentials::new(user.clone(), password.clone());
                connection.auth(&[Mechanism::Plain, Mechanism::Login], &credentials).await?;
                Ok(())
            }
            Self::Token { .. } if !takes_tokens => {
                Err(LoginError::Unusable("the mail server does not offer XOAUTH2, which token_command needs".into()))
            }
            Self::Token { .. } => xoauth2(connection, &BASE64_STANDARD.encode(self.sasl_message())).await,
        }
    }

    /// Gives a redactor for all that this login sends.
    pub fn redactor(&self) -> Redactor {
        let (Self::Password { password: secret, .. } | Self::Token { token: secret, .. }) = self;
        let mut redactor = Redactor::default();
        redactor.add(secret);
        redactor.add_base64(&self.sasl_message());
        redactor
    }

    /// What PLAIN or XOAUTH2 sends, before base64.
    fn sasl_message(&self) -> String {
        match self {
            Self::Password { user, password } => format!("\0{user}\0{password}"),
            Self::Token { user, token } => format!("user={user}\x01auth=Bearer {token}\x01\x01"),
        }
    }
}

/// Logs in with XOAUTH2.
///
/// lettre's own version puts a token of any length in the command, and never reads why Gmail has refused one.
async fn xoauth2(connection: &mut AsyncSmtpConnection, message: &str) -> Result<(), LoginError> {
    let command = format!("AUTH XOAUTH2 {message}\r\n");
    let mut reply = if command.len() <= MAX_COMMAND_BYTES {
        connection.command(command).await?
    } else {
        let prompt = connection.command("AUTH XOAUTH2\r\n").await?;
        if prompt.has_code(CHALLENGE) { connection.command(format!("{message}\r\n")).await? } else { prompt }
    };
    // A challenge now means a refusal. The server gives its reason once it has had an empty line.
    if reply.has_code(CHALLENGE) {
        reply = connection.command("\r\n").await?;
    }
    if !reply.has_code(LOGGED_IN) {
        return Err(LoginError::Unusable(format!("the mail server answered the login with {}", reply.code())));
    }
    Ok(())
}
