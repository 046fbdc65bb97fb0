//! One mail to one recipient, over one connection.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Mailbox, MultiPart, SinglePart};
use lettre::transport::smtp::client::AsyncSmtpConnection;
use lettre::transport::smtp::extension::{ClientId, Extension};
use lettre::transport::smtp::{Error, commands};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::encoded_word::encoded_word;
use super::quota::quota_extent;
use super::smtp_login::{Login, LoginError};
use super::smtp_stream::SmtpStream;
use super::token::TokenSource;
use crate::fetch::tls;
use crate::model::message::{DeliveryError, ErrorScope, MessageContent};
use crate::model::time::Timestamp;
use crate::source::{Mail, MailServer, Route, Security, mailbox};

const QUIT_TIMEOUT: Duration = Duration::from_secs(1);
/// How much text goes in one encoded word, so that its line stays within the 76 characters of RFC 2047.
const BYTES_PER_WORD: usize = 39;

pub struct Mailer {
    server: MailServer,
    token_source: Option<TokenSource>,
    from: Mailbox,
    to: Mailbox,
    /// The recipient as the user wrote it, which may be a variable. Errors show this instead of the address.
    to_as_written: String,
    tls: TlsConnector,
}

impl Mailer {
    pub fn new(mail: &Mail, route: &Route) -> Result<Self, String> {
        let template = mail.server.template().map_err(|error| error.to_string())?;
        let server = MailServer::parse(template, mail.token_command.is_some()).map_err(|error| error.to_string())?;
        let token_source = mail.token_command.as_ref().map(|command| TokenSource::new(command, route.timeout));
        let token_source = token_source.transpose()?;
        let tls = tls::config(route.certificates.as_deref(), tls::Check::PublicOrOwn, None)
            .map_err(|error| format!("cannot use ca_file: {error}"))?;
        let from = mailbox(&mail.from)?;
        let to = mailbox(&mail.to)?;
        Ok(Self { server, token_source, from, to, to_as_written: mail.to.clone(), tls: Arc::new(tls).into() })
    }

    /// Gives the login for one attempt, if the server needs one. A token is asked for each time, since tokens expire.
    pub async fn login(&self) -> Result<Option<Login>, DeliveryError> {
        let user = self.server.user.clone().unwrap_or_else(|| self.from.email.to_string());
        let Some(token_source) = &self.token_source else {
            return Ok(self.server.password.clone().map(|password| Login::Password { user, password }));
        };
        let token = token_source.fetch().await.map_err(|why| DeliveryError::new(ErrorScope::Destination, why))?;
        Ok(Some(Login::Token { user, token }))
    }

    pub async fn send(&self, login: Option<&Login>, content: &MessageContent) -> Result<(), DeliveryError> {
        let message = self.message(content).map_err(|error| {
            DeliveryError::new(ErrorScope::Permanent, format!("it cannot be written as mail: {error}"))
        })?;
        // Whatever goes wrong before the message is offered is no fault of the message, and a person can mend it.
        let mut connection =
            self.connect().await.map_err(|error| error.into_delivery_error(ErrorScope::Destination))?;
        if let Some(login) = login {
            let logged_in = login.perform(&mut connection).await;
            logged_in.map_err(|error| login_failure(error, login).into_delivery_error(ErrorScope::Destination))?;
        }
        let sent = connection.send(message.envelope(), &message.formatted()).await;
        let reply = sent.map_err(|error| self.refusal(&error, login))?;
        if !reply.has_code(250) {
            return Err(DeliveryError::new(
                ErrorScope::Message,
                format!("the server answered {} and not 250", reply.code()),
            ));
        }
        // The message has been accepted, and nothing that happens now may undo that.
        tokio::spawn(async move { tokio::time::timeout(QUIT_TIMEOUT, connection.quit()).await });
        Ok(())
    }

    /// Says why the server did not take a message that it was offered.
    fn refusal(&self, error: &Error, login: Option<&Login>) -> DeliveryError {
        let mut failure = SmtpFailure::of(error, login);
        // A refusal may quote the address, which may be a secret.
        failure.detail = failure.detail.replace(&self.to.email.to_string(), &self.to_as_written);
        let scope = failure.quota.unwrap_or(scope(error));
        failure.into_delivery_error(scope)
    }

    /// Builds the mail. The same content always gives the same bytes, so a repeated send is an exact duplicate.
    fn message(&self, content: &MessageContent) -> Result<Message, lettre::error::Error> {
        let part = |kind, body: &str| {
            SinglePart::builder().header(kind).header(ContentTransferEncoding::QuotedPrintable).body(body.to_owned())
        };
        let text = part(ContentType::TEXT_PLAIN, &content.body);
        let builder = Message::builder()
            .from(self.from.clone())
            .to(self.to.clone())
            .raw_header(subject(&content.subject))
            .date(UNIX_EPOCH + content.written_at.since(Timestamp::EPOCH))
            .message_id(Some(format!("<{}>", content.id)))
            // RFC 3834: it gets no out-of-office reply.
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()));
        let Some(html) = &content.html else { return builder.singlepart(text) };
        // Quoted-printable text cannot hold `=_`.
        let parts = MultiPart::alternative().boundary("=_holdfast").singlepart(text);
        builder.multipart(parts.singlepart(part(ContentType::TEXT_HTML, html)))
    }

    /// Connects and greets the server. TLS is set up here and not by lettre, so that `ca_file` means what it does for
    /// pages.
    async fn connect(&self) -> Result<AsyncSmtpConnection, SmtpFailure> {
        let MailServer { host, port, security, .. } = &self.server;
        let unreachable = |error: io::Error| format!("cannot reach the mail server: {error}");
        let socket =
            TcpStream::connect((host.as_str(), *port)).await.and_then(TcpStream::into_std).map_err(unreachable)?;
        let local = socket.local_addr().map_err(unreachable)?;
        let peer = socket.peer_addr().map_err(unreachable)?;
        let clone_socket = || socket.try_clone().and_then(TcpStream::from_std).map_err(unreachable);
        let name = match local {
            SocketAddr::V4(address) => ClientId::Ipv4(*address.ip()),
            SocketAddr::V6(address) => ClientId::Ipv6(*address.ip()),
        };
        let greet = async |wire| {
            AsyncSmtpConnection::connect_with_transport(Box::new(wire), &name)
                .await
                .map_err(|error| SmtpFailure::of(&error, None))
        };
        let connection = match security {
            Security::None => greet(SmtpStream::new(clone_socket()?, peer, b"")).await?,
            Security::Implicit => greet(SmtpStream::new(self.encrypt(clone_socket()?).await?, peer, b"")).await?,
            Security::StartTls => {
                let mut plain = greet(SmtpStream::new(clone_socket()?, peer, b"")).await?;
                if !plain.server_info().supports_feature(Extension::StartTls) {
                    let why =
                        "the mail server does not offer STARTTLS; use smtps://, or add ?tls=none to send in the clear";
                    return Err(why.to_owned().into());
                }
                plain.command(commands::Starttls).await.map_err(|error| SmtpFailure::of(&error, None))?;
                // Dropping this discards anything that the server sent ahead in the clear. lettre expects a greeting,
                // and the server sends no second one, so one is supplied.
                drop(plain);
                greet(SmtpStream::new(self.encrypt(clone_socket()?).await?, peer, b"220 ready\r\n")).await?
            }
        };
        Ok(connection)
    }

    async fn encrypt(&self, socket: TcpStream) -> Result<tokio_rustls::client::TlsStream<TcpStream>, String> {
        let name =
            self.server.host.clone().try_into().map_err(|_| "the mail server's host name is not valid for TLS")?;
        let failed = |error| {
            format!("TLS with the mail server failed: {error}; check smtp:// against smtps://, the port, and ca_file")
        };
        self.tls.connect(name, socket).await.map_err(failed)
    }
}

/// Builds the `Subject` header.
///
/// Text that looks like an encoded word is encoded here. lettre leaves ASCII as it is, and a mail reader would decode
/// it.
fn subject(text: &str) -> HeaderValue {
    let name = HeaderName::new_from_ascii_str("Subject");
    if !text.contains("=?") {
        return HeaderValue::new(name, text.into());
    }
    let mut words = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (word, after) = rest.split_at(rest.floor_char_boundary(BYTES_PER_WORD));
        words.push(encoded_word(word));
        rest = after;
    }
    HeaderValue::dangerous_new_pre_encoded(name, text.into(), words.join("\r\n "))
}

/// What went wrong in the exchange with a server, in words that hold no secret.
struct SmtpFailure {
    detail: String,
    /// Which messages are held up, if the server has said that a quota is used up.
    quota: Option<ErrorScope>,
}

impl SmtpFailure {
    /// Describes an error of lettre's. `login` is what the server has been sent, so that any echo of it can be masked.
    fn of(error: &Error, login: Option<&Login>) -> Self {
        let cause = std::error::Error::source(error).map(ToString::to_string).unwrap_or_default();
        let shown = login.map(Login::redactor).unwrap_or_default().redact(&cause);
        let detail = match error.status() {
            Some(code) => format!("the mail server answered {code} {shown}"),
            None if error.is_client() => format!("the mail server cannot be used: {shown}"),
            None => format!("the connection to the mail server failed: {shown}"),
        };
        Self { detail, quota: error.status().and_then(|_| quota_extent(&cause)) }
    }

    fn into_delivery_error(self, scope: ErrorScope) -> DeliveryError {
        DeliveryError { is_quota: self.quota.is_some(), ..DeliveryError::new(scope, self.detail) }
    }
}

impl From<String> for SmtpFailure {
    fn from(detail: String) -> Self {
        Self { detail, quota: None }
    }
}

fn login_failure(error: LoginError, login: &Login) -> SmtpFailure {
    match error {
        LoginError::Unusable(why) => why.into(),
        LoginError::Smtp(error) => {
            let failure = SmtpFailure::of(&error, Some(login));
            let outcome = if error.status().is_some() { "was refused" } else { "failed" };
            SmtpFailure { detail: format!("the login {outcome}: {}", failure.detail), ..failure }
        }
    }
}

/// Tells which messages are held up by the server's refusal of one.
fn scope(error: &Error) -> ErrorScope {
    match error.status().map(u16::from) {
        // It wants a login, or is shutting down.
        Some(421 | 530) => ErrorScope::Destination,
        Some(500..) => ErrorScope::Permanent,
        Some(_) => ErrorScope::Message,
        None if error.is_client() => ErrorScope::Permanent,
        None => ErrorScope::Destination,
    }
}
