//! metrics.rs
