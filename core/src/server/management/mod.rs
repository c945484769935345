//! management/mod.rs
