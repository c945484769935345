//! The thread that waits on the feed, the one stream through which every node sees every message in the same order.

use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use redis::{Connection, Value};

use super::link::{Endpoint, Fault, parse};
use crate::store::worker::Job;

/// How long one read waits, which is also how long a stop may take.
const BLOCK_MS: u64 = 200;
const ENTRIES_PER_READ: usize = 64;
const RECONNECT: Duration = Duration::from_millis(100);

/// A place in the feed. Within a generation, entries count up from 1, so a trimmed one is noticed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Place {
    pub generation: u64,
    pub posts: u64,
}

pub(super) struct Entry {
    pub place: Place,
    pub kind: String,
    pub topic: String,
    pub seq: u64,
    pub to: String,
    pub batch: Vec<u8>,
}

/// Dropping it stops the thread.
pub(super) struct Follower {
    /// Holds one read, so that a node that cannot keep up falls behind in Redis and not in memory.
    reads: Receiver<Result<Vec<Entry>, Fault>>,
    /// Nothing up to here is wanted.
    skip: Arc<Mutex<Place>>,
    _thread: Joined,
}

struct Joined(Option<JoinHandle<()>>);

impl Follower {
    pub fn start(endpoint: Endpoint, after: Place, wake: Sender<Job>) -> Result<Follower, Fault> {
        let ((sender, reads), skip) = (mpsc::sync_channel(1), Arc::new(Mutex::new(after)));
        let wanted = Arc::downgrade(&skip);
        let follow = move || follow(&endpoint, &wanted, &sender, &wake);
        let thread = thread::Builder::new().name("streamfence-feed".into()).spawn(follow);
        let thread = thread.map_err(|error| Fault::passing(format!("cannot start a thread: {error}")))?;
        Ok(Follower { reads, skip, _thread: Joined(Some(thread)) })
    }

    pub fn next(&self) -> Option<Result<Vec<Entry>, Fault>> {
        self.reads.try_recv().ok()
    }

    pub fn skip_to(&self, place: Place) {
        *self.skip.lock().unwrap_or_else(PoisonError::into_inner) = place;
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

/// A stream entry's id and the values of its fields, whose order is fixed.
pub(super) fn fields<const N: usize>(entry: Value) -> Result<(String, [Value; N]), Fault> {
    let (id, Value::Array(pairs)) = parse(entry)? else { return Err(Fault::unreadable()) };
    let values: Vec<Value> = pairs.into_iter().skip(1).step_by(2).collect();
    Ok((id, values.try_into().map_err(|_| Fault::unreadable())?))
}

fn follow(
    endpoint: &Endpoint,
    skip: &Weak<Mutex<Place>>,
    reads: &SyncSender<Result<Vec<Entry>, Fault>>,
    wake: &Sender<Job>,
) {
    let (mut connection, mut after, mut failures) = (None, Place::default(), 0);
    while let Some(skip) = skip.upgrade().map(|skip| *skip.lock().unwrap_or_else(PoisonError::into_inner)) {
        after = after.max(skip);
        let read = connection.take().map_or_else(|| endpoint.connect(), Ok).and_then(|mut open| {
            let entries = read(endpoint, &mut open, after)?;
            connection = Some(open);
            Ok(entries)
        });
        failures = if read.is_ok() { 0 } else { failures + 1 };
        match &read {
            Ok(entries) => match entries.last() {
                Some(last) => after = last.place,
                None => continue,
            },
            // A connection that was merely closed is replaced, and nobody need know.
            Err(_) if failures == 1 => continue,
            Err(_) => {}
        }
        if reads.send(read).is_err() || wake.send(Job::Requests(Vec::new())).is_err() {
            return;
        }
        if failures > 0 {
            thread::sleep(RECONNECT);
        }
    }
}

fn read(endpoint: &Endpoint, connection: &mut Connection, after: Place) -> Result<Vec<Entry>, Fault> {
    let mut command = redis::cmd("XREAD");
    command.arg("COUNT").arg(ENTRIES_PER_READ).arg("BLOCK").arg(BLOCK_MS).arg("STREAMS").arg(endpoint.key("feed"));
    let streams = command.arg(format!("{}-{}", after.generation, after.posts)).query(connection)?;
    let entries: Vec<Value> = match streams {
        Value::Array(mut streams) => parse::<(Value, _)>(streams.pop().unwrap_or_default())?.1,
        Value::Map(mut streams) => parse(streams.pop().unwrap_or_default().1)?,
        _ => Vec::new(),
    };
    let entry = |entry| {
        let (id, [kind, topic, seq, to, batch]) = fields(entry)?;
        let place = id.split_once('-').and_then(|(generation, posts)| generation.parse().ok().zip(posts.parse().ok()));
        let place = place.map(|(generation, posts)| Place { generation, posts }).ok_or_else(Fault::unreadable)?;
        Ok(Entry {
            place,
            kind: parse(kind)?,
            topic: parse(topic)?,
            seq: parse(seq)?,
            to: parse(to)?,
            batch: parse(batch)?,
        })
    };
    entries.into_iter().map(entry).collect()
}
