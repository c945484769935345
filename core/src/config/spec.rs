//! Every setting of a server, with its default. A field has the name of its key, in snake_case.
#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::model::OverflowAction;

/// A server's settings. Once validated, `namespaces` lists every namespace, and each policy holds its effective values.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spec {
    pub host: String,
    pub port: u16,
    /// Starts and ends with a slash.
    pub path: String,
    pub transport_mode: TransportMode,
    pub tls: Option<TlsSpec>,
    pub management_host: String,
    pub management_port: ManagementPort,
    pub management_token: Option<Secret>,
    pub ping_interval_ms: u64,
    pub ping_timeout_ms: u64,
    pub connect_timeout_ms: u64,
    pub max_frame_payload_length: usize,
    pub max_http_content_length: usize,
    pub compression_enabled: bool,
    pub shutdown_drain_ms: u64,
    pub sender_threads: usize,
    pub auth_mode: AuthMode,
    pub static_tokens: BTreeMap<String, Secret>,
    pub jwt: Option<JwtSpec>,
    pub auth_reject_window_ms: u64,
    pub auth_reject_max_per_window: u32,
    pub origin: Vec<String>,
    pub enable_cors: bool,
    pub trusted_proxies: Vec<String>,
    pub spill_root_path: PathBuf,
    pub durable_path: Option<PathBuf>,
    pub resume_window_ms: u64,
    pub max_connections: usize,
    pub max_subscriptions_per_client: usize,
    pub max_inbound_buffer_bytes: u64,
    pub max_outbound_buffer_bytes: u64,
    pub max_packets_per_poll: usize,
    pub cluster: Option<ClusterSpec>,
    pub namespaces: BTreeMap<String, NamespaceSpec>,
    pub topic_policies: Vec<TopicPolicy>,
}

impl Default for Spec {
    fn default() -> Self {
        Spec {
            host: "127.0.0.1".into(),
            port: 9092,
            path: "/socket.io/".into(),
            transport_mode: TransportMode::Ws,
            tls: None,
            management_host: "127.0.0.1".into(),
            management_port: ManagementPort::Off,
            management_token: None,
            ping_interval_ms: 20_000,
            ping_timeout_ms: 40_000,
            connect_timeout_ms: 45_000,
            max_frame_payload_length: 5 << 20,
            max_http_content_length: 5 << 20,
            compression_enabled: cfg!(feature = "deflate"),
            shutdown_drain_ms: 10_000,
            sender_threads: 0,
            auth_mode: AuthMode::None,
            static_tokens: BTreeMap::new(),
            jwt: None,
            auth_reject_window_ms: 60_000,
            auth_reject_max_per_window: 20,
            origin: Vec::new(),
            enable_cors: true,
            trusted_proxies: Vec::new(),
            spill_root_path: ".streamfence-spill".into(),
            durable_path: None,
            resume_window_ms: 120_000,
            max_connections: 100_000,
            max_subscriptions_per_client: 1000,
            max_inbound_buffer_bytes: 256 << 20,
            max_outbound_buffer_bytes: 1 << 30,
            max_packets_per_poll: 16,
            cluster: None,
            namespaces: BTreeMap::new(),
            topic_policies: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NamespaceSpec {
    /// As written. [`Spec::protects_namespace`] gives the effect.
    pub auth_required: Option<bool>,
    pub wire_format: WireFormat,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TopicPolicy {
    pub namespace: String,
    pub topics: Vec<String>,
    pub delivery_mode: DeliveryMode,
    pub overflow_action: OverflowAction,
    pub max_queued_messages_per_client: u32,
    pub max_queued_bytes_per_client: u64,
    pub ack_timeout_ms: u64,
    /// `u32::MAX` retries without end.
    pub max_retries: u32,
    pub retry_backoff: f64,
    pub max_in_flight: u32,
    pub subscribers: Option<Vec<String>>,
    pub publishers: Option<Vec<String>>,
    pub coalesce: bool,
    pub allow_polling: bool,
    /// As written. [`Spec::protects_topic`] gives the effect.
    pub auth_required: Option<bool>,
    pub allow_client_publish: bool,
    pub retain: bool,
    pub max_retained_bytes: u64,
    pub max_spill_bytes: u64,
    pub durable: bool,
    pub consumer_ttl_ms: u64,
    pub max_consumers: usize,
    pub outcome_topic: Option<String>,
}

impl Default for TopicPolicy {
    fn default() -> Self {
        TopicPolicy {
            namespace: "/".into(),
            topics: Vec::new(),
            delivery_mode: DeliveryMode::BestEffort,
            overflow_action: OverflowAction::RejectNew,
            max_queued_messages_per_client: 64,
            max_queued_bytes_per_client: 512 << 10,
            ack_timeout_ms: 1000,
            max_retries: 0,
            retry_backoff: 1.0,
            max_in_flight: 1,
            subscribers: None,
            publishers: None,
            coalesce: false,
            allow_polling: true,
            auth_required: None,
            allow_client_publish: false,
            retain: false,
            max_retained_bytes: 64 << 20,
            max_spill_bytes: 1 << 30,
            durable: false,
            consumer_ttl_ms: 7 * 24 * 3_600_000,
            max_consumers: 100_000,
            outcome_topic: None,
        }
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DeliveryMode {
    #[default]
    BestEffort,
    AtLeastOnce,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WireFormat {
    #[default]
    Envelope,
    TopicEvent,
    SocketIoQueue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AuthMode {
    None,
    Token,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransportMode {
    Ws,
    Wss,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ManagementPort {
    Off,
    Auto,
    Fixed(u16),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TlsVersion {
    Tls12,
    Tls13,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TlsSpec {
    pub cert_chain_pem_path: PathBuf,
    pub private_key_pem_path: PathBuf,
    pub private_key_password: Option<Secret>,
    pub protocol: TlsVersion,
    pub reload_interval_ms: u64,
}

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct JwtSpec {
    pub secret: Option<Secret>,
    pub public_key_pem_path: Option<PathBuf>,
    pub jwks_path: Option<PathBuf>,
    pub issuer: Option<String>,
    pub audience: Option<String>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClusterSpec {
    pub redis_url: Secret,
    pub key_prefix: String,
}

/// Text that no `Debug` or serialized output shows.
#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Secret(text.into())
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("\"***\"")
    }
}
