//! Checked publishes on their way to the loop.

use std::sync::mpsc::SyncSender;

use super::{Batch, Content, PublishError, Receipt};

/// Where an answer goes. It has room for one, so sending never blocks.
pub(crate) type Reply<T> = SyncSender<T>;

pub(crate) type Outcome = Result<Receipt, PublishError>;

/// Where one message is going.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Destination<'a> {
    /// An index into `Routes::families`.
    pub family: usize,
    pub topic: &'a str,
    pub client: Option<&'a str>,
}

/// Messages for any topics, packed into a few buffers.
#[derive(Debug, Default)]
pub(crate) struct Publishes {
    contents: Batch,
    names: String,
    /// The family, and the start and end in `names` of the topic and then of the client.
    destinations: Vec<(usize, [usize; 2], Option<usize>)>,
    bytes: usize,
}

impl Publishes {
    /// Has room for these, so that large ones are copied once.
    pub fn sized_for<'a>(contents: impl ExactSizeIterator<Item = Content<'a>>) -> Publishes {
        let mut publishes = Publishes { destinations: Vec::with_capacity(contents.len()), ..Publishes::default() };
        let count = contents.len();
        publishes.contents.reserve(count, contents.map(|it| it.json.len() + it.key.map_or(0, str::len)).sum());
        publishes
    }

    pub fn push(&mut self, to: Destination, content: Content) {
        let start = self.names.len();
        self.names.extend([to.topic, to.client.unwrap_or_default()]);
        self.destinations.push((to.family, [start, start + to.topic.len()], to.client.map(|_| self.names.len())));
        self.contents.push(content);
        self.bytes += content.size() as usize + to.topic.len() + 64;
    }

    pub fn get(&self, index: usize) -> (Destination<'_>, Content<'_>) {
        let (family, [start, end], client) = self.destinations[index];
        let client = client.map(|client_end| &self.names[end..client_end]);
        (Destination { family, topic: &self.names[start..end], client }, self.contents.get(index))
    }

    pub fn len(&self) -> usize {
        self.destinations.len()
    }

    /// About how many bytes of memory these take.
    pub fn footprint(&self) -> usize {
        self.bytes
    }
}
