//! builder.rs
