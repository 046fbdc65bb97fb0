//! One mail to one recipient, over one connection.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use lettre::Message;
use lettre::message::header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue};
use lettre::message::{Mailbox, MultiPart, SinglePart};
use lettre::transport::smtp::authentication::{Credentials, Mechanism};
use lettre::transport::smtp::client::AsyncSmtpConnection;
use lettre::transport::smtp::extension::{ClientId, Extension};
use lettre::transport::smtp::{Error, commands};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::smtp_wire::Wire;
use crate::fetch::tls;
use crate::model::message::{Content, Extent, Rebuff};
use crate::model::time::Timestamp;
use crate::source::{Mail, MailServer, Route, Security, mailbox};

const GOODBYE: Duration = Duration::from_secs(1);
/// So that a line of encoded words stays within the 76 characters of RFC 2047.
const BYTES_PER_WORD: usize = 39;

pub struct Mailer {
    server: MailServer,
    from: Mailbox,
    to: Mailbox,
    /// Perhaps as a variable.
    to_as_written: String,
    tls: TlsConnector,
}

impl Mailer {
    pub fn new(mail: &Mail, route: &Route) -> Result<Self, String> {
        let server = mail.server.template().and_then(MailServer::parse).map_err(|error| error.to_string())?;
        let tls = tls::config(route.certificates.as_deref(), tls::Check::PublicOrOwn, None)
            .map_err(|error| format!("cannot use ca_file: {error}"))?;
        let (from, to) = (mailbox(&mail.from)?, mailbox(&mail.to)?);
        Ok(Self { server, from, to, to_as_written: mail.to.clone(), tls: Arc::new(tls).into() })
    }

    pub async fn send(&self, content: &Content) -> Result<(), Rebuff> {
        let message = self
            .message(content)
            .map_err(|error| Rebuff::new(Extent::Permanent, format!("it cannot be written as mail: {error}")))?;
        // Whatever goes wrong before the message is offered is no fault of the message, and a person can mend it.
        let mut connection = self.connect().await.map_err(|why| Rebuff::new(Extent::Destination, why))?;
        // A refusal quotes the address.
        let refused = |error| {
            Rebuff::new(extent(&error), explain(&error).replace(&self.to.email.to_string(), &self.to_as_written))
        };
        let reply = connection.send(message.envelope(), &message.formatted()).await.map_err(refused)?;
        if !reply.has_code(250) {
            return Err(Rebuff::new(Extent::Message, format!("the server answered {} and not 250", reply.code())));
        }
        // The message has been accepted, and nothing that happens now may undo that.
        tokio::spawn(async move { tokio::time::timeout(GOODBYE, connection.quit()).await });
        Ok(())
    }

    /// The same content always gives the same bytes.
    fn message(&self, content: &Content) -> Result<Message, lettre::error::Error> {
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

    /// TLS is ours and not lettre's, so that `ca_file` means here what it does for pages.
    async fn connect(&self) -> Result<AsyncSmtpConnection, String> {
        let MailServer { host, port, security, login } = &self.server;
        let unreachable = |error: io::Error| format!("cannot reach the mail server: {error}");
        let socket =
            TcpStream::connect((host.as_str(), *port)).await.and_then(TcpStream::into_std).map_err(unreachable)?;
        let (local, peer) = (socket.local_addr().map_err(unreachable)?, socket.peer_addr().map_err(unreachable)?);
        let handle = || socket.try_clone().and_then(TcpStream::from_std).map_err(unreachable);
        let name = match local {
            SocketAddr::V4(address) => ClientId::Ipv4(*address.ip()),
            SocketAddr::V6(address) => ClientId::Ipv6(*address.ip()),
        };
        let greet = async |wire| {
            AsyncSmtpConnection::connect_with_transport(Box::new(wire), &name).await.map_err(|error| explain(&error))
        };
        let mut connection = match security {
            Security::None => greet(Wire::new(handle()?, peer, b"")).await?,
            Security::Implicit => greet(Wire::new(self.encrypt(handle()?).await?, peer, b"")).await?,
            Security::StartTls => {
                let mut plain = greet(Wire::new(handle()?, peer, b"")).await?;
                if !plain.server_info().supports_feature(Extension::StartTls) {
                    return Err(
                        "the mail server does not offer STARTTLS; use smtps://, or add ?tls=none to send in the clear"
                            .into(),
                    );
                }
                plain.command(commands::Starttls).await.map_err(|error| explain(&error))?;
                // With it goes anything that was sent ahead in the clear. A server does not greet twice.
                drop(plain);
                greet(Wire::new(self.encrypt(handle()?).await?, peer, b"220 ready\r\n")).await?
            }
        };
        if let Some((user, password)) = login.clone() {
            // A refusal may quote what it was sent.
            let refused = |error: Error| match error.status() {
                Some(code) => format!("the mail server refused the user or the password ({code})"),
                None => explain(&error),
            };
            connection
                .auth(&[Mechanism::Plain, Mechanism::Login], &Credentials::new(user, password))
                .await
                .map_err(refused)?;
        }
        Ok(connection)
    }

    async fn encrypt(&self, socket: TcpStream) -> Result<tokio_rustls::client::TlsStream<TcpStream>, String> {
        let name =
            self.server.host.clone().try_into().map_err(|_| "the mail server's name cannot be in a certificate")?;
        let failed = |error| {
            format!("TLS with the mail server failed: {error}; check smtp:// against smtps://, the port, and ca_file")
        };
        self.tls.connect(name, socket).await.map_err(failed)
    }
}

/// lettre leaves ASCII as it is, and a mail reader would decode what looks like an encoded word in it.
fn subject(text: &str) -> HeaderValue {
    let name = HeaderName::new_from_ascii_str("Subject");
    if !text.contains("=?") {
        return HeaderValue::new(name, text.into());
    }
    let (mut words, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let (word, after) = rest.split_at(rest.floor_char_boundary(BYTES_PER_WORD));
        words.push(super::encoded_word(word));
        rest = after;
    }
    HeaderValue::dangerous_new_pre_encoded(name, text.into(), words.join("\r\n "))
}

fn explain(error: &Error) -> String {
    let cause = std::error::Error::source(error).map(ToString::to_string).unwrap_or_default();
    match error.status() {
        Some(code) => format!("the mail server answered {code} {cause}"),
        None if error.is_client() => format!("the mail server cannot be used: {cause}"),
        None => format!("the mail server broke off: {cause}"),
    }
}

fn extent(error: &Error) -> Extent {
    match error.status().map(u16::from) {
        // It wants a login, or is shutting down.
        Some(421 | 530) => Extent::Destination,
        Some(500..) => Extent::Permanent,
        Some(_) => Extent::Message,
        None if error.is_client() => Extent::Permanent,
        None => Extent::Destination,
    }
}
