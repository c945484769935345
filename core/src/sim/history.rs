//! What really happened in a run: which lanes there were, what was published while each lived, and what reached it.
//!
//! It is put together from what publishers, the listener and clients saw, and from none of the engine's own counts.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};

use super::draw::OUTCOMES;
use super::peer::{Channel, Peer};
use super::wire::{Packet, outline};
use super::world::{Post, World};
use crate::model::{ControlAction, LaneInfo, Notice, Outcome, PublishError, QueuedMessage, Receipt};

/// A namespace and a topic.
pub(super) type Name = (String, String);

#[derive(Default)]
pub(super) struct History {
    pub topics: BTreeMap<Name, BTreeMap<u64, Published>>,
    pub lanes: Vec<Lane>,
    /// A publish that waited for room was overtaken by a later one.
    pub overtaken: bool,
}

pub(super) struct Published {
    pub post: Post,
    pub receipt: Option<Receipt>,
}

pub(super) struct Lane {
    pub info: LaneInfo,
    pub name: Name,
    /// The ids of the clients that have had it.
    pub clients: Vec<String>,
    /// The positions that were published while it lived, and that were for it.
    pub offered: Vec<u64>,
    /// The connections that have had it, in order, and what each received.
    pub channels: Vec<(Channel, Vec<Packet>)>,
    /// How often each position was sent again for a late ack.
    pub retries: HashMap<u64, usize>,
    pub retransmits: usize,
    pub exhausted: Vec<QueuedMessage>,
    /// How many it held at its end, and those that could be read.
    pub undelivered: (u64, Vec<QueuedMessage>),
    /// The index of the notice of its end.
    pub ended: Option<usize>,
}

pub(super) fn seq_of(message_id: &str) -> u64 {
    message_id.split_once('-').unwrap().1.parse().unwrap()
}

impl History {
    /// `posts` are in the order of their publishing, each with its outcome if the publisher asked for one.
    pub fn compile(world: &World, posts: impl Iterator<Item = (Post, Option<Outcome>)>, peers: Vec<Peer>) -> History {
        let (mut history, mut unreceipted) = (History::default(), BTreeMap::<Name, VecDeque<Post>>::new());
        for (post, outcome) in posts {
            let name = (post.namespace.into(), post.topic.into());
            match outcome {
                None => unreceipted.entry(name).or_default().push_back(post),
                Some(Ok(receipt) | Err(PublishError::Refused(receipt))) => {
                    let (seq, receipt) = (seq_of(&receipt.message_id), Some(receipt));
                    let topic = history.topics.entry(name).or_default();
                    history.overtaken |= topic.range(seq..).next().is_some();
                    let earlier = topic.insert(seq, Published { post, receipt });
                    assert!(earlier.is_none(), "the position {seq} was given twice");
                }
                Some(Err(PublishError::NotSubscribed(_))) if post.client.is_some() => {}
                Some(Err(error)) => panic!("{post:?} failed: {error}"),
            }
        }
        history.follow(world, &mut unreceipted);
        assert!(unreceipted.values().all(VecDeque::is_empty), "never published: {unreceipted:?}");
        for (channel, mut reception) in peers.into_iter().flat_map(|peer| peer.receptions) {
            let later = reception.packets.split_off(reception.subscribed_at.unwrap_or(reception.packets.len()));
            let all = history.lanes.iter_mut().flat_map(|lane| &mut lane.channels);
            let mut had: Vec<_> = all.filter(|(it, _)| *it == channel).map(|(_, packets)| packets).collect();
            had.first_mut().unwrap_or_else(|| panic!("{channel:?} had no lane")).extend(reception.packets);
            had.last_mut().unwrap().extend(later);
        }
        history
    }

    fn follow(&mut self, world: &World, unreceipted: &mut BTreeMap<Name, VecDeque<Post>>) {
        let (mut ports, mut live) = (HashMap::new(), BTreeSet::<usize>::new());
        for (place, (_, notice)) in world.notices.iter().enumerate() {
            let find = |info: &LaneInfo| live.iter().copied().find(|index| self.lanes[*index].is(info));
            let known = |info: &LaneInfo| find(info).unwrap_or_else(|| panic!("no lane for {notice:?}"));
            match notice {
                Notice::Connect(client) => {
                    ports.insert(client.id.clone(), usize::from(client.address.port()));
                    for index in
                        live.iter().filter(|index| self.lanes[**index].info.client_id == client.id).collect::<Vec<_>>()
                    {
                        self.lanes[*index].attach(ports[&client.id]);
                    }
                }
                Notice::Subscribe(info) => {
                    let index = find(info).unwrap_or(self.lanes.len());
                    self.lanes.extend(live.insert(index).then(|| Lane::new(info)));
                    let lane = &mut self.lanes[index];
                    lane.info = info.clone();
                    lane.clients.push(info.client_id.to_string());
                    lane.attach(ports[&info.client_id]);
                }
                Notice::Unsubscribe(info) => {
                    let index = known(info);
                    live.remove(&index);
                    self.lanes[index].ended = Some(place);
                }
                Notice::Publish(event) if *event.topic != *OUTCOMES => {
                    let name = (event.namespace.to_string(), event.topic.to_string());
                    for seq in event.seq..event.seq + event.count {
                        let next = || unreceipted.get_mut(&name).and_then(VecDeque::pop_front).expect("it was posted");
                        let topic = self.topics.entry(name.clone()).or_default();
                        let post =
                            &topic.entry(seq).or_insert_with(|| Published { post: { next }(), receipt: None }).post;
                        for lane in self.lanes.iter_mut().filter(|lane| lane.ended.is_none() && lane.name == name) {
                            lane.offered.extend(post.client.iter().all(|id| lane.clients.contains(id)).then_some(seq));
                        }
                    }
                }
                Notice::Retry(retry) => {
                    let index = known(&retry.lane);
                    *self.lanes[index].retries.entry(seq_of(&retry.message_id)).or_default() += 1;
                }
                Notice::Control(control) if control.action == ControlAction::Retransmit => {
                    let index = known(&control.lane);
                    self.lanes[index].retransmits += 1;
                }
                Notice::RetryExhausted(info, message) => {
                    let index = known(info);
                    self.lanes[index].exhausted.push(message.clone());
                }
                Notice::Undelivered { lane, count, claim, .. } => {
                    let index = known(lane);
                    self.lanes[index].undelivered = (*count, world.storage.undelivered[claim].clone());
                }
                _ => {}
            }
        }
    }
}

impl Lane {
    fn new(info: &LaneInfo) -> Lane {
        Lane {
            info: info.clone(),
            name: (info.namespace.to_string(), info.topic.to_string()),
            clients: Vec::new(),
            offered: Vec::new(),
            channels: Vec::new(),
            retries: HashMap::new(),
            retransmits: 0,
            exhausted: Vec::new(),
            undelivered: (0, Vec::new()),
            ended: None,
        }
    }

    fn is(&self, other: &LaneInfo) -> bool {
        let LaneInfo { namespace, topic, client_id, principal, consumer } = &self.info;
        (namespace, topic, consumer) == (&other.namespace, &other.topic, &other.consumer)
            && if consumer.is_some() { *principal == other.principal } else { *client_id == other.client_id }
    }

    fn attach(&mut self, port: usize) {
        self.channels.push(((port, self.name.0.clone(), self.name.1.clone()), Vec::new()));
    }
}

impl std::fmt::Display for Lane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}\nwas offered {:?}", self.info, self.offered)?;
        for ((port, ..), packets) in &self.channels {
            write!(f, "\nport {port} got {}", outline(packets))?;
        }
        Ok(())
    }
}
