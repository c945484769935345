//! The dashboard's frames, from fixed data, and its dealings with real servers.

mod data;
mod frames;
mod live;
