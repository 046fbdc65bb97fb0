//! A mail server's URL.

use percent_encoding::percent_decode_str;
use url::Url;

use super::secret::{SecretError, expand};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Security {
    StartTls,
    Implicit,
    None,
}

pub struct MailServer {
    pub host: String,
    pub port: u16,
    pub security: Security,
    /// A user and a password.
    pub login: Option<(String, String)>,
}

impl MailServer {
    /// A variable's value is taken as it is, so a password in one needs no escapes. No error quotes the text.
    pub fn parse(template: &str) -> Result<Self, SecretError> {
        let is_whole_url = !template.contains("://");
        let text = if is_whole_url { expand(template)? } else { template.into() };
        let fill = |text: &str| if is_whole_url { Ok(text.to_owned()) } else { expand(text) };
        let (scheme, rest) = text.trim().split_once("://").ok_or(SecretError::NotAMailServer)?;
        let (login, place) = rest.rsplit_once('@').map_or((None, rest), |(login, place)| (Some(login), place));
        let url = Url::parse(&format!("{scheme}://{}", fill(place)?)).map_err(|_| SecretError::NotAMailServer)?;
        let (security, port) = match (url.scheme(), url.query(), url.path()) {
            ("smtp", None | Some("tls=required"), "" | "/") => (Security::StartTls, 587),
            ("smtp", Some("tls=none"), "" | "/") => (Security::None, 25),
            ("smtps", None, "" | "/") => (Security::Implicit, 465),
            _ => return Err(SecretError::NotAMailServer),
        };
        let decode = |text: &str| fill(&percent_decode_str(text).decode_utf8_lossy());
        let login = login.map(|login| {
            let (user, password) = login.split_once(':').ok_or(SecretError::NotAMailServer)?;
            Ok::<_, SecretError>((decode(user)?, decode(password)?))
        });
        let host = url.host_str().filter(|host| !host.is_empty()).ok_or(SecretError::NotAMailServer)?;
        Ok(Self {
            host: host.trim_matches(['[', ']']).into(),
            port: url.port().unwrap_or(port),
            security,
            login: login.transpose()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_may_be_an_address_and_hold_anything() {
        let server = MailServer::parse("smtp://me@example.org:p%25@ss/w:rd@[::1]").unwrap();
        assert_eq!(server.login, Some(("me@example.org".into(), "p%@ss/w:rd".into())));
        assert_eq!((&*server.host, server.port, server.security), ("::1", 587, Security::StartTls));
        for bad in [
            "mail.example",
            "http://mail.example",
            "smtps://mail.example?tls=none",
            "smtp://mail.example?tsl=none",
            "smtp://",
        ] {
            assert!(MailServer::parse(bad).is_err(), "{bad}");
        }
    }
}
