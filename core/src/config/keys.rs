//! Every key, written once. The spec's fields and defaults, the builder's methods and the file reader all come from
//! these tables.
//!
//! A row is `field: Type = default, setter;`. The key in files is the field's name in camelCase, and `setter` says what
//! the builder's method takes: see [`setter`].

/// Gives the server's keys to the macro `$then`.
macro_rules! server_keys {
    ($then:ident! { $($head:tt)* }) => { $then! { $($head)* {
        /// The address to listen on: `127.0.0.1` by default, `0.0.0.0` or `::` for every interface.
        host: String = "127.0.0.1".into(), into;
        /// The port for clients: 9092 by default, and 0 picks a free one.
        port: u16 = 9092, plain;
        /// The URL path that clients connect to, `/socket.io/` by default. It gets a slash at both ends.
        path: String = "/socket.io/".into(), into;
        /// Whether clients connect in the clear, which is the default, or through TLS.
        transport_mode: TransportMode = TransportMode::Ws, plain;
        /// The certificate and key for [`TransportMode::Wss`]. Needs the feature `tls`.
        tls: Option<TlsSpec> = None, some(TlsSpec);
        /// The address of the management port, `127.0.0.1` by default.
        management_host: String = "127.0.0.1".into(), into;
        /// The port for metrics, health checks and publishing over HTTP. It is off by default, and 0 means off too.
        management_port: ManagementPort = ManagementPort::Off, into;
        /// The bearer token that the management port asks for, except for metrics and health checks.
        management_token: Option<Secret> = None, some(Secret);
        /// The time between heartbeats, 20 s by default.
        ping_interval_ms: u64 = 20_000, plain;
        /// How long a heartbeat may go unanswered, 40 s by default. One message must cross within this time.
        ping_timeout_ms: u64 = 40_000, plain;
        /// How long a connection may take to join a namespace, or to show a token it needs. 45 s by default.
        connect_timeout_ms: u64 = 45_000, plain;
        /// The largest WebSocket message that a client may send, once inflated. 5 MiB by default.
        max_frame_payload_length: usize = 5 << 20, plain;
        /// The largest request body, 5 MiB by default.
        max_http_content_length: usize = 5 << 20, plain;
        /// Whether text is compressed for clients that offer it. On by default with the feature `deflate`.
        compression_enabled: bool = cfg!(feature = "deflate"), plain;
        /// How long a shutdown waits for lanes to empty, 10 s by default.
        shutdown_drain_ms: u64 = 10_000, plain;
        /// How many threads share the writes of a large fan-out. The default, 0, chooses from the number of cores.
        sender_threads: usize = 0, plain;
        /// Whether clients need tokens. By default they do not.
        auth_mode: AuthMode = AuthMode::None, plain;
        /// Fixed tokens, each under the name of the principal that it proves.
        static_tokens: BTreeMap<String, Secret> = BTreeMap::new(), custom;
        /// How JSON Web Tokens are checked. Needs the feature `jwt`.
        jwt: Option<JwtSpec> = None, some(JwtSpec);
        /// The time over which an address's failed tokens are counted, 60 s by default.
        auth_reject_window_ms: u64 = 60_000, plain;
        /// How many failed tokens shut an address out until its window passes, 20 by default.
        auth_reject_max_per_window: u32 = 20, plain;
        /// The web origins that may connect besides the server's own host. `*` is all, and `null` is local files.
        origin: Vec<String> = Vec::new(), custom;
        /// Whether allowed origins get CORS headers, as they do by default.
        enable_cors: bool = true, plain;
        /// The addresses or CIDR blocks whose `X-Forwarded-For` is believed. None by default.
        trusted_proxies: Vec<String> = Vec::new(), list;
        /// The directory for [`OverflowAction::SpillToDisk`], `.streamfence-spill` by default.
        spill_root_path: PathBuf = ".streamfence-spill".into(), into;
        /// The directory for durable topics. It has no default, and a cluster does not need it.
        durable_path: Option<PathBuf> = None, some(PathBuf);
        /// How long lanes wait for a client that lost its connection: 2 minutes by default, and 0 is off.
        resume_window_ms: u64 = 120_000, plain;
        /// The most connections at once, 100,000 by default.
        max_connections: usize = 100_000, plain;
        /// The most topics that one client may subscribe to, 1,000 by default.
        max_subscriptions_per_client: usize = 1000, plain;
        /// The memory for unfinished input of all clients together, 256 MiB by default.
        max_inbound_buffer_bytes: u64 = 256 << 20, plain;
        /// The memory for unsent output of all clients together, 1 GiB by default.
        max_outbound_buffer_bytes: u64 = 1 << 30, plain;
        /// The most packets in the answer to one poll. The default, 16, is the most that the Python client takes.
        max_packets_per_poll: usize = 16, plain;
        /// The Redis server through which nodes share topics. Needs the feature `redis`.
        cluster: Option<ClusterSpec> = None, some(ClusterSpec);
        /// The namespaces, by path.
        namespaces: BTreeMap<String, NamespaceSpec> = BTreeMap::new(), custom;
        /// The declared topics, and how they are delivered.
        topic_policies: Vec<TopicPolicy> = Vec::new(), custom;
    } } };
}

/// Gives a topic policy's keys to the macro `$then`.
macro_rules! policy_keys {
    ($then:ident! { $($head:tt)* }) => { $then! { $($head)* {
        /// The path of the namespace.
        namespace: String = "/".into(), custom;
        /// The topics: exact names, or patterns that end in `*` or `{principal}`.
        topics: Vec<String> = Vec::new(), custom;
        /// Whether messages are acknowledged and resent. By default they are not.
        delivery_mode: DeliveryMode = DeliveryMode::BestEffort, plain;
        /// What a lane does when its client is slow. By default a full lane refuses new messages.
        overflow_action: OverflowAction = OverflowAction::RejectNew, plain;
        /// The most messages in one lane, 64 by default.
        max_queued_messages_per_client: u32 = 64, plain;
        /// The most bytes in one lane, and so the largest message. 512 KiB by default.
        max_queued_bytes_per_client: u64 = 512 << 10, plain;
        /// How long a reliable lane's oldest message waits for its ack before it is resent, 1 s by default.
        ack_timeout_ms: u64 = 1000, plain;
        /// How often a reliable message is resent before it is given up. `u32::MAX`, the default of a durable topic,
        /// never gives up.
        max_retries: u32 = 0, plain;
        /// What the ack timeout is multiplied by at each retry, up to 60 s. 1.0 by default.
        retry_backoff: f64 = 1.0, plain;
        /// The most unacknowledged messages in a reliable lane, 1 by default.
        max_in_flight: u32 = 1, plain;
        /// The principals who may subscribe. By default, all who are admitted.
        subscribers: Option<Vec<String>> = None, some_list;
        /// The principals who may publish, where clients may. By default, all who are admitted.
        publishers: Option<Vec<String>> = None, some_list;
        /// Whether a new message replaces a waiting one with the same key, under any overflow action. Off by default.
        coalesce: bool = false, plain;
        /// Whether a client on HTTP long-polling may subscribe, as it may by default.
        allow_polling: bool = true, plain;
        /// Whether these topics need a token, as written. [`Spec::protects_topic`] gives the effect.
        auth_required: Option<bool> = None, custom;
        /// Whether clients may publish. By default only the application may.
        allow_client_publish: bool = false, plain;
        /// Whether a new subscriber first gets the latest value of each key. Off by default.
        retain: bool = false, plain;
        /// The most bytes of retained values for each declared topic, 64 MiB by default.
        max_retained_bytes: u64 = 64 << 20, plain;
        /// The most bytes of spilled or durable messages for each declared topic, 1 GiB by default.
        max_spill_bytes: u64 = 1 << 30, plain;
        /// Whether messages and consumers' positions survive a restart. Off by default, and for reliable topics only.
        durable: bool = false, plain;
        /// How long a durable consumer may stay away before it is forgotten, 7 days by default.
        consumer_ttl_ms: u64 = 7 * 24 * 3_600_000, plain;
        /// The most named consumers for each declared topic, 100,000 by default.
        max_consumers: usize = 100_000, plain;
        /// A topic of the same namespace that is told the fate of each reliable message.
        outcome_topic: Option<String> = None, some(String);
    } } };
}

/// Declares the struct that holds a table's keys, with its defaults.
macro_rules! section {
    ($(#[$meta:meta])* pub struct $name:ident {
        $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr, $setter:ident $(($inner:ty))?;)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Debug, serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name {
            $($(#[$doc])* pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                $name { $($field: $default,)* }
            }
        }

        impl $crate::config::file::Section for $name {
            fn settings(&mut self) -> Vec<(String, &mut dyn $crate::config::file::Setting)> {
                vec![$(($crate::config::key_of(stringify!($field)), &mut self.$field),)*]
            }
        }
    };
}

/// Gives `$builder` a method for each key of a table. `$builder::edit(field)` must return the struct to change.
macro_rules! setters {
    (impl $builder:ident {
        $($(#[$doc:meta])* $field:ident: $type:ty = $default:expr, $setter:ident $(($inner:ty))?;)*
    }) => {
        impl $builder {
            $($crate::config::setter!($setter $(($inner))? $(#[$doc])* $field: $type);)*
        }
    };
}

/// One builder method. It takes the field's type (`plain`), what converts to it (`into`), what converts to the content
/// of an `Option` (`some`), or strings (`list`, `some_list`). A `custom` method is written out by its builder.
macro_rules! setter {
    (custom $($row:tt)*) => {};
    (plain $(#[$doc:meta])* $field:ident: $type:ty) => {
        $crate::config::setter!($(#[$doc])* fn $field(value: $type) = value);
    };
    (into $(#[$doc:meta])* $field:ident: $type:ty) => {
        $crate::config::setter!($(#[$doc])* fn $field(value: impl Into<$type>) = value.into());
    };
    (some($inner:ty) $(#[$doc:meta])* $field:ident: $type:ty) => {
        $crate::config::setter!($(#[$doc])* fn $field(value: impl Into<$inner>) = Some(value.into()));
    };
    (list $(#[$doc:meta])* $field:ident: $type:ty) => {
        $crate::config::setter!($(#[$doc])* fn $field(values: impl IntoIterator<Item = impl Into<String>>)
            = values.into_iter().map(Into::into).collect());
    };
    (some_list $(#[$doc:meta])* $field:ident: $type:ty) => {
        $crate::config::setter!($(#[$doc])* fn $field(values: impl IntoIterator<Item = impl Into<String>>)
            = Some(values.into_iter().map(Into::into).collect()));
    };
    ($(#[$doc:meta])* fn $field:ident($argument:ident: $type:ty) = $value:expr) => {
        $(#[$doc])*
        #[must_use]
        pub fn $field(mut self, $argument: $type) -> Self {
            self.edit(stringify!($field)).$field = $value;
            self
        }
    };
}

pub(crate) use {policy_keys, section, server_keys, setter, setters};

/// A field's key in files: `max_in_flight` is `maxInFlight`.
pub(crate) fn key_of(field: &str) -> String {
    let mut words = field.split('_');
    let first = words.next().unwrap_or_default().to_owned();
    words.fold(first, |key, word| key + &word[..1].to_ascii_uppercase() + &word[1..])
}
