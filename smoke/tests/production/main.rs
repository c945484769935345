//! What an operator relies on, on real sockets: access, TLS, compression, metrics, management, logs and limits.

mod access;
mod compression;
mod jwt;
mod limits;
mod listener;
mod logs;
mod management;
mod metrics;
mod origins;
mod publishing;
mod refusals;
mod support;
mod tls;
mod validator;
