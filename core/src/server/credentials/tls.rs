//! The server's certificate and key, and the rustls configuration that serves them.

use std::sync::{Arc, PoisonError, RwLock};

use pkcs8::{EncryptedPrivateKeyInfoRef, SecretDocument};
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, PrivatePkcs8KeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::version::{TLS12, TLS13};
use rustls::{Error, ServerConfig, SupportedProtocolVersion};

use super::files::{Files, Source, Text};
use crate::config::{TlsSpec, TlsVersion};

#[derive(Debug)]
pub(super) struct Tls {
    spec: TlsSpec,
    files: Files<2>,
    current: Arc<Current>,
    config: Arc<ServerConfig>,
}

/// The certificate for new handshakes. Open connections never look at it again.
#[derive(Debug)]
struct Current(RwLock<Arc<CertifiedKey>>);

impl Tls {
    pub fn load(spec: &TlsSpec) -> Result<Tls, String> {
        let files = Files::read([
            Source { key: "tls.certChainPemPath", path: spec.cert_chain_pem_path.clone() },
            Source { key: "tls.privateKeyPemPath", path: spec.private_key_pem_path.clone() },
        ]);
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far lighter to build than aws-lc")]
        let provider = Arc::new(ring::default_provider());
        let current = Arc::new(Current(RwLock::new(files.parse(|texts| certify(texts, spec, &provider))?)));
        let versions: &[&SupportedProtocolVersion] = match spec.protocol {
            TlsVersion::Tls12 => &[&TLS13, &TLS12],
            TlsVersion::Tls13 => &[&TLS13],
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .map_err(|error| format!("tls.protocol: {error}"))?
            .with_no_client_auth()
            .with_cert_resolver(current.clone());
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Tls { spec: spec.clone(), files, current, config: Arc::new(config) })
    }

    pub fn config(&self) -> Arc<ServerConfig> {
        self.config.clone()
    }

    pub fn reload(&mut self) {
        let provider = self.config.crypto_provider();
        if let Some(certified) = self.files.reload("certificate", |texts| certify(texts, &self.spec, provider)) {
            *self.current.0.write().unwrap_or_else(PoisonError::into_inner) = certified;
        }
    }
}

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.read().unwrap_or_else(PoisonError::into_inner).clone())
    }
}

fn certify(
    [chain, key]: [Text<'_>; 2],
    spec: &TlsSpec,
    provider: &CryptoProvider,
) -> Result<Arc<CertifiedKey>, String> {
    let certificates = certificates(chain.text).map_err(|why| chain.source.fault(why))?;
    let password = spec.private_key_password.as_ref().map(|password| password.expose());
    let der = private_key(key.text, password).map_err(|why| key.source.fault(why))?;
    CertifiedKey::from_der(certificates, der, provider).map(Arc::new).map_err(|error| match error {
        Error::InconsistentKeys(_) => {
            key.source.fault(format!("the key does not match the first certificate in {:?}", chain.source.path))
        }
        Error::InvalidCertificate(why) => chain.source.fault(format!("the first certificate is not X.509 v3 ({why})")),
        _ => key.source.fault("the key is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519"),
    })
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(chain) if chain.is_empty() => Err("it holds no certificate in PEM form"),
        Ok(chain) => Ok(chain),
        Err(_) => Err("a certificate in it is damaged or cut short"),
    }
}

/// The parsers' own messages can quote the file, so none is passed on.
fn private_key(pem: &str, password: Option<&str>) -> Result<PrivateKeyDer<'static>, &'static str> {
    const CONVERT: &str = "the key's encryption is too old; convert it with `openssl pkcs8 -topk8 -v2 aes-256-cbc`";
    const END: &str = "-----END ENCRYPTED PRIVATE KEY-----";
    if pem.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(CONVERT);
    }
    let Some(start) = pem.find("-----BEGIN ENCRYPTED PRIVATE KEY-----") else {
        return PrivateKeyDer::from_pem_slice(pem.as_bytes()).map_err(|_| "it holds no whole private key in PEM form");
    };
    let password = password.ok_or("the key is encrypted, and tls.privateKeyPassword is not set")?;
    // The file may hold certificates too, and this parser takes one block alone.
    let block = pem[start..].split_inclusive(END).next().unwrap_or_default();
    let (_, document) = SecretDocument::from_pem(block).map_err(|_| "the key is damaged or cut short")?;
    let encrypted = EncryptedPrivateKeyInfoRef::try_from(document.as_bytes()).map_err(|_| CONVERT)?;
    match encrypted.decrypt(password) {
        Ok(plain) => Ok(PrivatePkcs8KeyDer::from(plain.as_bytes().to_vec()).into()),
        Err(pkcs8::Error::EncryptedPrivateKey(
            pkcs8::pkcs5::Error::UnsupportedAlgorithm { .. } | pkcs8::pkcs5::Error::NoPbes1CryptSupport,
        )) => Err(CONVERT),
        Err(_) => Err("tls.privateKeyPassword does not decrypt the key"),
    }
}
