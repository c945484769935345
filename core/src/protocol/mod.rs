//! Bytes to packets and back. Nothing here knows of sessions, lanes or time.

pub(crate) mod deflate;
pub(crate) mod engineio;
pub(crate) mod http;
pub(crate) mod json;
pub(crate) mod packet;
pub(crate) mod request;
pub(crate) mod websocket;
pub(crate) mod wire;

#[cfg(test)]
mod tests;
