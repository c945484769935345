//! What the smoke tests share.
