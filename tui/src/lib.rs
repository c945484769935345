//! The StreamFence dashboard.
