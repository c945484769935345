//! Carries the engine's notices to the listeners' thread, in order.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::pool::{Bound, Pool};
use super::{Handle, Listener, Undelivered, lock};
use crate::engine::Command;
use crate::model::{Meter, Notice, Remains};
use crate::store::Store;

/// How many ordinary events may wait.
const MAX_EVENTS: u64 = 65_536;

pub(super) struct Notifier {
    audience: Arc<Audience>,
    thread: Pool,
    key: Arc<str>,
    /// The ordinary events that wait, and the bytes of those that carry lost messages.
    events: Meter,
    losses: Meter,
}

struct Audience {
    listeners: Mutex<Vec<Box<dyn Listener>>>,
    store: Arc<Store>,
    server: Handle,
}

impl Notifier {
    pub fn new(listeners: Vec<Box<dyn Listener>>, store: Arc<Store>, server: Handle) -> Notifier {
        let audience = Arc::new(Audience { listeners: Mutex::new(listeners), store, server });
        let (events, losses) = Default::default();
        Notifier { audience, thread: Pool::new("streamfence-listener", 1), key: "".into(), events, losses }
    }

    /// Queues a call that is never dropped.
    pub fn announce(&self, call: impl Fn(&mut dyn Listener) + Send + 'static) {
        let audience = self.audience.clone();
        self.thread.run(&self.key, 0, Bound::NONE, move || audience.tell(call));
    }

    pub fn send(&self, mut notices: Vec<Notice>) {
        if notices.is_empty() {
            return;
        }
        let (server, offered) = (&self.audience.server, notices.len());
        let (mut events, mut losses) = (self.events.charge(0), self.losses.charge(0));
        notices.retain(|notice| {
            let (charge, weight, limit) = match lost_bytes(notice) {
                Some(bytes) => (&mut losses, size_of::<Notice>() + bytes, server.spec.max_outbound_buffer_bytes),
                None => (&mut events, 1, MAX_EVENTS),
            };
            let kept = charge.meter().total() < limit;
            match notice {
                _ if kept => charge.set(charge.bytes() as usize + weight),
                Notice::Undelivered { claim, .. } => server.inbox.tell(Command::Release { claim: *claim }),
                _ => {}
            }
            kept
        });
        server.events_dropped.fetch_add((offered - notices.len()) as u64, Relaxed);
        if !notices.is_empty() {
            notices.shrink_to_fit();
            let audience = self.audience.clone();
            self.thread.run(&self.key, 0, Bound::NONE, move || {
                let _queued = (events, losses);
                notices.into_iter().for_each(|notice| audience.hear(notice));
            });
        }
    }

    pub fn join(&self, deadline: Instant) {
        self.thread.join(deadline);
    }
}

/// The memory that a notice pins, if it is one that carries lost messages.
fn lost_bytes(notice: &Notice) -> Option<usize> {
    let pinned = |remains: &Remains| match remains {
        Remains::Memory(batch, range) => size_of::<Remains>() + batch.size(range.clone()) as usize,
        Remains::Stored(_) => size_of::<Remains>(),
    };
    match notice {
        Notice::RetryExhausted(_, message) => {
            Some(message.payload.json.len() + message.payload.attachments.iter().map(Vec::len).sum::<usize>())
        }
        Notice::Undelivered { remains, .. } => Some(remains.iter().map(pinned).sum()),
        _ => None,
    }
}

impl Audience {
    fn hear(&self, notice: Notice) {
        match notice {
            Notice::Connect(client) => self.tell(|listener| listener.on_connect(&client)),
            Notice::Disconnect(client, reason) => self.tell(|listener| listener.on_disconnect(&client, reason)),
            Notice::Subscribe(lane) => self.tell(|listener| listener.on_subscribe(&lane)),
            Notice::Unsubscribe(lane) => self.tell(|listener| listener.on_unsubscribe(&lane)),
            Notice::Publish(event) => self.tell(|listener| listener.on_publish(&event)),
            Notice::PublishRejected(event) => self.tell(|listener| listener.on_publish_rejected(&event)),
            Notice::Overflow(event) => self.tell(|listener| listener.on_overflow(&event)),
            Notice::AuthFailure(event) => self.tell(|listener| listener.on_auth_failure(&event)),
            Notice::Ack(event) => self.tell(|listener| listener.on_ack(&event)),
            Notice::Control(event) => self.tell(|listener| listener.on_control(&event)),
            Notice::Retry(event) => self.tell(|listener| listener.on_retry(&event)),
            Notice::RetryExhausted(lane, message) => self.tell(|listener| listener.on_retry_exhausted(&lane, &message)),
            Notice::Undelivered { lane, count, remains, claim } => {
                let messages =
                    Undelivered { count, remains, claim, store: self.store.clone(), server: self.server.clone() };
                self.tell(|listener| listener.on_undelivered(&lane, &messages));
            }
        }
    }

    fn tell(&self, call: impl Fn(&mut dyn Listener)) {
        for listener in lock(&self.listeners).iter_mut() {
            if catch_unwind(AssertUnwindSafe(|| call(&mut **listener))).is_err() {
                log::error!("a listener panicked");
            }
        }
    }
}
