//! Which certificates the client believes.

use std::io::{self, Read, Write};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

#[derive(Clone)]
pub(in crate::client) struct Trust {
    websocket: Arc<ClientConfig>,
    pub(super) polling: TlsConfig,
}

impl Trust {
    /// Trusts the certificates in `pem`, or else the system's.
    pub fn new(pem: Option<&[u8]>) -> Result<Trust, String> {
        let roots = match pem {
            Some(pem) => CertificateDer::pem_slice_iter(pem)
                .collect::<Result<_, _>>()
                .map_err(|error| format!("the CA certificates are not valid PEM: {error}"))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let copies = RootCerts::from(roots.iter().map(|root| Certificate::from_der(root).to_owned()));
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots);
        if store.is_empty() {
            let source = if pem.is_some() { "the PEM text" } else { "this system" };
            return Err(format!("{source} has no CA certificate to check the server's against"));
        }
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and is the lighter build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_root_certificates(store)
            .with_no_client_auth();
        let polling = TlsConfig::builder().root_certs(copies).unversioned_rustls_crypto_provider(provider).build();
        Ok(Trust { websocket: Arc::new(config), polling })
    }

    pub(super) fn wrap<S: Read + Write>(&self, host: &str, stream: S) -> io::Result<StreamOwned<ClientConnection, S>> {
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let connection = ClientConnection::new(self.websocket.clone(), name).map_err(io::Error::other)?;
        Ok(StreamOwned::new(connection, stream))
    }
}
