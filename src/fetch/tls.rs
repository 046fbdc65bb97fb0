//! TLS: the system's trusted roots, and the user's own certificates.

use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

/// Builds client settings that trust the system's roots and the certificates in `pem`.
pub(super) fn config(pem: Option<&str>) -> Result<ClientConfig, String> {
    let own: Vec<_> = CertificateDer::pem_slice_iter(pem.unwrap_or("").as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|error| error.to_string())?;
    if pem.is_some() && own.is_empty() {
        return Err("it holds no certificate in PEM form".into());
    }
    for certificate in &own {
        rustls::RootCertStore::empty().add(certificate.clone()).map_err(|error| error.to_string())?;
    }
    #[expect(deprecated, reason = "it has no post-quantum key exchange, but is small and builds anywhere")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = Verifier { own, provider: provider.clone(), system: OnceLock::new() };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

#[derive(Debug)]
struct Verifier {
    own: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
    /// Loaded at the first handshake: plain HTTP needs no roots, and should neither wait for them nor miss them.
    system: OnceLock<Result<rustls_platform_verifier::Verifier, Error>>,
}

impl Verifier {
    fn system(&self) -> Result<&rustls_platform_verifier::Verifier, Error> {
        let load = || rustls_platform_verifier::Verifier::new_with_extra_roots(self.own.clone(), self.provider.clone());
        self.system.get_or_init(load).as_ref().map_err(Clone::clone)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.system()?.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // `openssl req -x509` marks its certificate as an authority, which a chain may not end in. If the
            // user has named that very certificate, it needs no chain. Its dates have been checked by now.
            Err(Error::InvalidCertificate(CertificateError::Other(_) | CertificateError::UnknownIssuer))
                if self.own.contains(certificate) =>
            {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            result => result,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.system()?.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.system()?.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
