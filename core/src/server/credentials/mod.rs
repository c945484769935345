//! credentials/mod.rs
