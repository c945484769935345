//! The builder, the handle and the threads around the loop.

mod builder;
mod credentials;
#[cfg(feature = "management")]
mod management;
mod metrics;
