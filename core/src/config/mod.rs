//! A server's settings, as [`ServerBuilder::spec`](crate::ServerBuilder::spec) gives them back, and the types that
//! some of the builder's methods take.

mod cidr;
mod draft;
mod error;
mod file;
mod keys;
mod routes;
mod spec;
mod validate;
mod values;

pub use self::error::ConfigError;
pub use self::spec::{ClusterSpec, JwtSpec, NamespaceSpec, Spec, TlsSpec, TopicPolicy};
pub use self::values::{AuthMode, DeliveryMode, ManagementPort, Secret, TlsVersion, TransportMode, WireFormat};

pub(crate) use self::cidr::Cidr;
pub(crate) use self::draft::{Draft, child, namespace_key, policy_key};
pub(crate) use self::keys::{key_of, policy_keys, section, server_keys, setter, setters};
pub(crate) use self::routes::{Family, Routes, is_reserved_event};

use self::routes::{PRINCIPAL, is_reserved_topic_event, pattern_prefix};
