//! The types that the other modules share. Nothing here has behaviour beyond its own data.

mod args;
mod batch;
mod error;
mod event;
mod journal;
mod log;
mod meter;
mod publishes;
mod snapshot;
mod time;

pub use self::args::Args;
pub use self::error::{ConsumerError, EmitError, ErrorCode, PublishError, Stopped};
pub use self::event::{
    AckEvent, AuthFailure, ClientInfo, ControlAction, ControlEvent, DisconnectReason, GapReason, LaneInfo,
    OverflowAction, OverflowEvent, Payload, PublishEvent, PublishRejection, QueuedMessage, Receipt, RetryEvent,
    ShutdownReport,
};
pub use self::snapshot::{ConsumerSnapshot, LaneSnapshot, Ledger, Losses, NamespaceStats, Snapshot, TopicStats};

pub(crate) use self::args::Placeholder;
pub(crate) use self::batch::{Batch, Content, MessageId, record_size};
pub(crate) use self::event::{Notice, Remains};
pub(crate) use self::journal::{
    Claim, Commit, JournalReply, JournalRequest, Position, Stretch, consumer_address, parse_consumer_address,
};
pub(crate) use self::log::{LogName, Page, SegmentId, Span, StoreReply, StoreRequest};
pub(crate) use self::meter::{Charge, Encoded, Meter};
pub(crate) use self::publishes::{Destination, Outcome, Publishes, Reply};
pub(crate) use self::time::{Alarm, Clock, Time, Timers};

/// The longest namespace, topic, key, consumer or event name, in bytes.
pub(crate) const MAX_NAME: usize = 255;
