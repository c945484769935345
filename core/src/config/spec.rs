//! The settings of a server. A field has the name of its key, in snake_case.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{AuthMode, DeliveryMode, ManagementPort, Secret, TlsVersion, TransportMode, WireFormat};
use super::{policy_keys, section, server_keys, setters};
use crate::model::OverflowAction;

server_keys!(section! {
    /// A server's settings. Once validated, `namespaces` lists every namespace, and each policy holds its effective
    /// values. It serializes in the form of a configuration file, with secrets masked.
    pub struct Spec
});

policy_keys!(section! {
    /// How some topics of one namespace are delivered.
    pub struct TopicPolicy
});

section! {
    /// What holds for a whole namespace.
    pub struct NamespaceSpec {
        /// Whether the namespace needs a token, as written. [`Spec::protects_namespace`] gives the effect.
        auth_required: Option<bool> = None, custom;
        /// The events in which messages reach clients.
        wire_format: WireFormat = WireFormat::Envelope, custom;
    }
}

/// Declares a section that is its own builder.
macro_rules! block {
    ($(#[$meta:meta])* pub struct $name:ident $keys:tt) => {
        section!($(#[$meta])* pub struct $name $keys);
        setters!(impl $name $keys);

        impl $name {
            fn edit(&mut self, _field: &str) -> &mut Self {
                self
            }
        }
    };
}

block! {
    /// The certificate and key that the server shows to clients.
    pub struct TlsSpec {
        /// The PEM file with the server's certificate, followed by those of its issuers.
        cert_chain_pem_path: PathBuf = PathBuf::new(), into;
        /// The PEM file with the private key.
        private_key_pem_path: PathBuf = PathBuf::new(), into;
        /// The password of an encrypted PKCS#8 key.
        private_key_password: Option<Secret> = None, some(Secret);
        /// The lowest version allowed, TLS 1.2 by default.
        protocol: TlsVersion = TlsVersion::Tls12, plain;
        /// How often the files are checked for a new certificate, every 5 s by default.
        reload_interval_ms: u64 = 5000, plain;
    }
}

block! {
    /// How JSON Web Tokens are checked. Give exactly one of `secret`, `public_key_pem_path` and `jwks_path`.
    ///
    /// ```
    /// let jwt = streamfence::config::JwtSpec::default().jwks_path("keys.json").audience("feeds");
    /// ```
    pub struct JwtSpec {
        /// The shared secret of HMAC signatures.
        secret: Option<Secret> = None, some(Secret);
        /// A PEM file with the signer's public key. It is read again when it changes.
        public_key_pem_path: Option<PathBuf> = None, some(PathBuf);
        /// A file with a JSON Web Key Set. It is read again when it changes.
        jwks_path: Option<PathBuf> = None, some(PathBuf);
        /// What a token's `iss` must be.
        issuer: Option<String> = None, some(String);
        /// What a token's `aud` must hold.
        audience: Option<String> = None, some(String);
    }
}

block! {
    /// The Redis server through which nodes share topics.
    pub struct ClusterSpec {
        /// A `redis://` or `rediss://` URL. It counts as a secret, since it may hold a password.
        redis_url: Secret = Secret::from(""), into;
        /// What the names of all keys start with, `streamfence` by default. Nodes with one prefix form one cluster.
        key_prefix: String = "streamfence".into(), into;
    }
}

impl Spec {
    /// Whether a client needs a token to reach this namespace's handlers and plain events.
    pub fn protects_namespace(&self, namespace: &str) -> bool {
        self.protects(namespace, None)
    }

    /// Whether a client needs a token for this policy's topics.
    pub fn protects_topic(&self, policy: &TopicPolicy) -> bool {
        self.protects(&policy.namespace, policy.auth_required)
    }

    fn protects(&self, namespace: &str, own: Option<bool>) -> bool {
        let written = [own, self.namespaces.get(namespace).and_then(|spec| spec.auth_required)];
        self.auth_mode == AuthMode::Token && (written.contains(&Some(true)) || !written.contains(&Some(false)))
    }
}

impl TlsSpec {
    /// Serves the chain and the key in these two PEM files.
    pub fn new(cert_chain_pem_path: impl Into<PathBuf>, private_key_pem_path: impl Into<PathBuf>) -> TlsSpec {
        TlsSpec::default().cert_chain_pem_path(cert_chain_pem_path).private_key_pem_path(private_key_pem_path)
    }
}

impl ClusterSpec {
    /// Joins the cluster on this Redis server.
    pub fn new(redis_url: impl Into<Secret>) -> ClusterSpec {
        ClusterSpec::default().redis_url(redis_url)
    }
}
