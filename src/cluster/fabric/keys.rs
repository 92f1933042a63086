//! Turning the shared secret into TLS settings.
//!
//! Every node derives the same Ed25519 key, presents it as a raw public key (RFC 7250), and accepts
//! no other. Traffic keys come from a fresh key exchange, so the secret does not open a recording.

use std::io;
use std::net::Ipv4Addr;
use std::num::NonZeroU32;
use std::sync::Arc;

use ring::pbkdf2;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption, UnbufferedClientConnection};
use rustls::crypto::ring::{cipher_suite, sign};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, UnbufferedServerConnection};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, Error,
    PeerIncompatible, ServerConfig, SignatureScheme,
};

use super::tls::{Side, Tls};
use crate::config::Secret;

/// Whoever connects sees the public key, and can test guesses at the secret against it.
const ROUNDS: NonZeroU32 = NonZeroU32::new(200_000).expect("it is not zero");
/// What precedes the 32 bytes of an Ed25519 key in PKCS #8 (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

pub struct Keys {
    caller: Arc<ClientConfig>,
    callee: Arc<ServerConfig>,
}

impl Keys {
    pub fn derive(cluster: &str, secret: &Secret) -> Result<Self, Error> {
        // Also the application protocol, which tells a wrong name from a wrong secret.
        let label = format!("drumlin/{cluster}").into_bytes();
        let mut seed = [0; 32];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, ROUNDS, &label, &secret.0, &mut seed);
        let private = sign::any_eddsa_type(&[PKCS8_PREFIX, &seed].concat().into())?;
        let public = private.public_key().expect("an Ed25519 key has one").into_owned();
        let key = Arc::new(CertifiedKey::new(vec![public.to_vec().into()], private));

        let cipher_suites = vec![
            cipher_suite::TLS13_AES_128_GCM_SHA256,
            cipher_suite::TLS13_CHACHA20_POLY1305_SHA256,
        ];
        // The default is P-384, which costs milliseconds, and a failover opens many connections.
        let kx_groups = vec![rustls::crypto::ring::kx_group::X25519];
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange")]
        let defaults = rustls::crypto::ring::default_provider();
        let provider = Arc::new(CryptoProvider { cipher_suites, kx_groups, ..defaults });
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Arc::new(OnlyKey { public, algorithms });

        let mut caller = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                key.clone(),
            )));
        caller.alpn_protocols = vec![label.clone()];
        caller.resumption = Resumption::disabled();

        let mut callee = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(key)));
        callee.alpn_protocols = vec![label];
        callee.send_tls13_tickets = 0;
        Ok(Self { caller: Arc::new(caller), callee: Arc::new(callee) })
    }

    /// For a connection that this node makes.
    pub fn call(&self) -> io::Result<Tls> {
        let unnamed = ServerName::from(Ipv4Addr::UNSPECIFIED);
        let connection = UnbufferedClientConnection::new(Arc::clone(&self.caller), unnamed);
        Ok(Tls::new(Side::Caller(connection.map_err(io::Error::other)?)))
    }

    /// For one that it has accepted.
    pub fn answer(&self) -> io::Result<Tls> {
        let connection = UnbufferedServerConnection::new(Arc::clone(&self.callee));
        Ok(Tls::new(Side::Callee(connection.map_err(io::Error::other)?)))
    }
}

/// Accepts a peer that presents this key and signs the handshake with it.
#[derive(Debug)]
struct OnlyKey {
    public: SubjectPublicKeyInfoDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl OnlyKey {
    fn check(&self, presented: &CertificateDer<'_>) -> Result<(), Error> {
        let is_ours = presented[..] == self.public[..];
        if is_ours { Ok(()) } else { Err(CertificateError::ApplicationVerificationFailure.into()) }
    }
}

/// The methods that the two verifying traits have in common.
macro_rules! verify_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            verify_tls13_signature_with_raw_key(message, &self.public, signature, &self.algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for OnlyKey {
    verify_signatures!();

    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check(presented).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for OnlyKey {
    verify_signatures!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        presented: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check(presented).map(|()| ClientCertVerified::assertion())
    }
}
