//! Rules for listeners, limits, TLS, directories and the cluster.

use std::net::IpAddr;
use std::path::{Path, absolute};

use super::{Checked, LONGEST_MS, MOST, MOST_BYTES, ranges, require};
use crate::config::{ManagementPort, Spec, TransportMode};

/// Clients add the two heartbeat times, and a JavaScript timer of 2^31 ms or more fires at once.
const LONGEST_HEARTBEAT_MS: u64 = 1_000_000_000;

pub(super) fn check(spec: &Spec) -> Checked {
    features(spec)?;
    listeners(spec)?;
    limits(spec)?;
    tls(spec)?;
    storage(spec)
}

fn features(spec: &Spec) -> Checked {
    for (key, used, feature, built) in [
        ("compressionEnabled", spec.compression_enabled, "deflate", cfg!(feature = "deflate")),
        ("managementPort", spec.management_port != ManagementPort::Off, "management", cfg!(feature = "management")),
        ("transportMode", spec.transport_mode == TransportMode::Wss, "tls", cfg!(feature = "tls")),
        ("jwt", spec.jwt.is_some(), "jwt", cfg!(feature = "jwt")),
        ("cluster", spec.cluster.is_some(), "redis", cfg!(feature = "redis")),
    ] {
        require!(built || !used, key, "this build lacks the cargo feature `{feature}`; turn it on for streamfence");
    }
    Ok(())
}

fn listeners(spec: &Spec) -> Checked {
    for (key, host) in [("host", &spec.host), ("managementHost", &spec.management_host)] {
        let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        require!(
            is_name || host.parse::<IpAddr>().is_ok(),
            key,
            "{host:?} is not an address; write one such as 127.0.0.1, 0.0.0.0 or \"::\", with no scheme, port or brackets"
        );
    }
    let everywhere = |host: &str| host.parse().is_ok_and(|address: IpAddr| address.is_unspecified());
    let overlap = spec.host == spec.management_host || everywhere(&spec.host) || everywhere(&spec.management_host);
    require!(
        !overlap || spec.management_port != ManagementPort::Fixed(spec.port),
        "managementPort",
        "{} is also the port for clients; choose another",
        spec.port
    );
    require!(
        spec.path.chars().all(|c| c.is_ascii_graphic() && !"?#".contains(c)),
        "path",
        "{:?} is not a URL path; write one such as /socket.io/, in ASCII with no space, ? or #",
        spec.path
    );
    Ok(())
}

fn limits(spec: &Spec) -> Checked {
    ranges(
        "",
        [
            ("pingIntervalMs", spec.ping_interval_ms, 1..=LONGEST_HEARTBEAT_MS),
            ("pingTimeoutMs", spec.ping_timeout_ms, 1..=LONGEST_HEARTBEAT_MS),
            ("connectTimeoutMs", spec.connect_timeout_ms, 1..=LONGEST_MS),
            ("maxFramePayloadLength", spec.max_frame_payload_length as u64, 1..=1 << 30),
            ("maxHttpContentLength", spec.max_http_content_length as u64, 1..=1 << 30),
            ("shutdownDrainMs", spec.shutdown_drain_ms, 0..=LONGEST_MS),
            ("senderThreads", spec.sender_threads as u64, 0..=256),
            ("authRejectWindowMs", spec.auth_reject_window_ms, 1..=LONGEST_MS),
            ("authRejectMaxPerWindow", spec.auth_reject_max_per_window.into(), 1..=u64::MAX),
            ("resumeWindowMs", spec.resume_window_ms, 0..=LONGEST_MS),
            ("maxConnections", spec.max_connections as u64, 1..=MOST),
            ("maxSubscriptionsPerClient", spec.max_subscriptions_per_client as u64, 1..=MOST),
            ("maxInboundBufferBytes", spec.max_inbound_buffer_bytes, 1..=MOST_BYTES),
            ("maxOutboundBufferBytes", spec.max_outbound_buffer_bytes, 1..=MOST_BYTES),
            ("maxPacketsPerPoll", spec.max_packets_per_poll as u64, 1..=MOST),
        ],
    )
}

fn tls(spec: &Spec) -> Checked {
    let encrypted = spec.transport_mode == TransportMode::Wss;
    let Some(tls) = &spec.tls else {
        require!(
            !encrypted,
            "transportMode",
            "WSS needs a certificate; add tls with certChainPemPath and privateKeyPemPath"
        );
        return Ok(());
    };
    require!(encrypted, "tls", "clients would still connect in the clear; set transportMode: WSS, or remove tls");
    require!(is_set(&tls.cert_chain_pem_path), "tls.certChainPemPath", "missing; name the certificate's PEM file");
    require!(is_set(&tls.private_key_pem_path), "tls.privateKeyPemPath", "missing; name the private key's PEM file");
    ranges("tls", [("reloadIntervalMs", tls.reload_interval_ms, 1..=LONGEST_MS)])
}

fn storage(spec: &Spec) -> Checked {
    require!(is_set(&spec.spill_root_path), "spillRootPath", "is empty; name a directory");
    if let Some(durable) = &spec.durable_path {
        require!(is_set(durable), "durablePath", "is empty; name a directory");
        require!(
            absolute(durable).ok() != absolute(&spec.spill_root_path).ok(),
            "durablePath",
            "is also spillRootPath, where start-up deletes what it finds; give each its own directory"
        );
    }
    if let Some(cluster) = &spec.cluster {
        let scheme = cluster.redis_url.expose().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        require!(
            matches!(scheme.as_deref(), Some("redis" | "rediss" | "redis+unix" | "unix")),
            "cluster.redisUrl",
            "needs a URL such as redis://127.0.0.1:6379, or rediss:// for TLS"
        );
        require!(
            scheme.as_deref() != Some("rediss") || cfg!(feature = "tls"),
            "cluster.redisUrl",
            "rediss:// needs the cargo feature `tls`; turn it on for streamfence"
        );
        require!(!cluster.key_prefix.is_empty(), "cluster.keyPrefix", "is empty; name the cluster, or remove the key");
    }
    Ok(())
}

fn is_set(path: &Path) -> bool {
    !path.as_os_str().is_empty()
}
