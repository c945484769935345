//! The spec, its defaults, its validation and its files.

mod routes;
mod spec;

pub use self::spec::{
    AuthMode, ClusterSpec, DeliveryMode, JwtSpec, ManagementPort, NamespaceSpec, Secret, Spec, TlsSpec, TlsVersion,
    TopicPolicy, TransportMode, WireFormat,
};

pub(crate) use self::routes::{Family, Routes, is_reserved_event};
