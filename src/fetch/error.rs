//! Turning the HTTP stack's errors into failure reasons. They are told apart by type, and never by their text.

use std::error::Error;
use std::io;

use rustls::CertificateError;

use super::resolve::ResolveError;
use crate::model::failure::{Failure, Reason};

/// Why an exchange gave no response or no body.
#[derive(Clone, Debug)]
pub enum FetchError {
    Failed(Failure),
    /// It failed in the HTTP/2 layer, so HTTP/1.1 might work.
    Http2(Failure),
    /// This machine ran out of something, which is no fault of the request.
    Local(String),
    /// The job's archive or its folder for files has failed or been closed, so the job is about to stop here.
    Halted,
}

impl From<Failure> for FetchError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl FetchError {
    pub fn map_failure(self, change: impl FnOnce(Failure) -> Failure) -> Self {
        if let Self::Failed(failure) = self { Self::Failed(change(failure)) } else { self }
    }

    /// Turns any error into the request's failure. This is for a caller that makes only one attempt.
    pub fn into_failure(self) -> Failure {
        match self {
            Self::Failed(failure) | Self::Http2(failure) => failure,
            Self::Local(cause) => Failure::new(Reason::Connect, cause),
            Self::Halted => Failure::new(Reason::Connect, "its job has been stopped"),
        }
    }

    /// Classifies an error of reqwest's. `otherwise` is the reason for a connection that broke at this stage of the
    /// exchange.
    pub(super) fn classify(error: &reqwest::Error, otherwise: Reason) -> Self {
        let detail = describe(error);
        let failure = |reason| Failure::new(reason, &detail);
        if let Some(error) = find::<ResolveError>(error) {
            error.into()
        } else if causes(error).filter_map(|cause| cause.downcast_ref()).any(is_exhaustion) {
            exhausted(&detail)
        } else if let Some(tls) = find::<rustls::Error>(error).filter(|_| error.is_connect()) {
            Failure::new(Reason::Tls, describe_tls_error(tls)).into()
        } else if error.is_builder() {
            failure(Reason::InvalidUrl).into()
        } else if error.is_connect() {
            failure(Reason::Connect).into()
        } else if find::<h2::Error>(error).is_some() {
            Self::Http2(failure(otherwise))
        } else if find::<hyper::Error>(error).is_some_and(hyper::Error::is_parse_too_large) {
            Failure::new(Reason::TooLarge, "the response's headers are too large").into()
        } else {
            failure(otherwise).into()
        }
    }
}

impl From<&ResolveError> for FetchError {
    fn from(error: &ResolveError) -> Self {
        match error {
            ResolveError::Lookup(_, cause) if is_exhaustion(cause) => exhausted(cause),
            ResolveError::Lookup(..) => Failure::new(Reason::Dns, error.to_string()).into(),
            ResolveError::Forbidden(..) => Failure::new(Reason::PrivateAddress, error.to_string()).into(),
        }
    }
}

/// Says what went wrong: in plain words for the common faults, and otherwise in the words of the innermost cause.
fn describe(error: &reqwest::Error) -> String {
    let is_hyper = |is_kind: fn(&hyper::Error) -> bool| find::<hyper::Error>(error).is_some_and(is_kind);
    let is_cut_off = causes(error)
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::UnexpectedEof);
    if is_cut_off && error.is_connect() {
        "the server closed the connection during the handshake".into()
    } else if is_cut_off || is_hyper(hyper::Error::is_incomplete_message) {
        "the server closed the connection before the response was complete".into()
    } else if is_hyper(hyper::Error::is_parse) {
        "the response is not valid HTTP".into()
    } else {
        causes(error).last().map(ToString::to_string).unwrap_or_default()
    }
}

fn describe_tls_error(error: &rustls::Error) -> String {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer) => {
            "the server's certificate is from an unknown issuer; to trust that issuer, use --ca-file".into()
        }
        rustls::Error::InvalidCertificate(CertificateError::Expired | CertificateError::ExpiredContext { .. }) => {
            "the server's certificate has expired".into()
        }
        rustls::Error::InvalidCertificate(
            CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
        ) => "the server's certificate is for another host name".into(),
        rustls::Error::InvalidMessage(_) => "the server did not answer in TLS; it may speak only http://".into(),
        other => format!("the TLS handshake failed: {other}"),
    }
}

/// Iterates over an error and its causes, including those that an `io::Error` wraps and its `source` skips.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref().and_then(io::Error::get_ref) {
        Some(wrapped) => Some(wrapped),
        None => error.source(),
    })
}

fn find<E: Error + 'static>(error: &reqwest::Error) -> Option<&E> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn exhausted(cause: &dyn std::fmt::Display) -> FetchError {
    FetchError::Local(format!("{cause}; a lower --concurrency may help"))
}

fn is_exhaustion(error: &io::Error) -> bool {
    // ENFILE and EMFILE, which have these numbers on every Unix and no `ErrorKind`.
    error.kind() == io::ErrorKind::OutOfMemory || cfg!(unix) && matches!(error.raw_os_error(), Some(23 | 24))
}
