use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::config::{Routes, Spec, TopicPolicy};
use crate::model::{
    Batch, Commit, Content, JournalReply, JournalRequest, LogName, Position, PublishError, Span, StoreReply,
    StoreRequest, Stretch, Time, consumer_address,
};
use crate::store::{Backend, FakeDisk, Faults, Journal};

const TTL_MS: u64 = 3_600_000;
const QUOTA: u64 = 32 << 10;

/// A journal on a fake disk, whose payloads are numbers.
struct Rig {
    disk: FakeDisk,
    journal: Journal,
    now: Time,
}

fn log(topic: &str) -> Arc<LogName> {
    Arc::new(LogName { family: 0, namespace: "/n".into(), topic: topic.into() })
}

fn commit(topic: &str, number: u64, now: Time) -> Commit {
    let mut batch = Batch::new(0, 0, now, None);
    batch.push(Content { json: &format!("{number:100}"), ..Content::default() });
    Commit { ticket: number, log: log(topic), batch, client: None, is_outcome: false }
}

impl Rig {
    fn open(disk: FakeDisk) -> Result<Rig, String> {
        let policy = TopicPolicy {
            namespace: "/n".into(),
            topics: vec!["*".into()],
            durable: true,
            max_spill_bytes: QUOTA,
            consumer_ttl_ms: TTL_MS,
            ..TopicPolicy::default()
        };
        let namespaces = [("/n".into(), Default::default())].into();
        let routes = Routes::new(&Spec { namespaces, topic_policies: vec![policy], ..Spec::default() });
        let journal = Journal::open(Arc::new(disk.clone()), Path::new("/d"), routes, 7, Time(0))?;
        Ok(Rig { disk, journal, now: Time(0) })
    }

    fn new() -> Rig {
        Rig::open(FakeDisk::default()).unwrap()
    }

    /// Stops without warning, and starts again.
    fn restart(self) -> Result<Rig, String> {
        drop(self.journal);
        Rig::open(self.disk)
    }

    fn ask(&mut self, requests: impl IntoIterator<Item = JournalRequest>) -> Vec<JournalReply> {
        news(self.journal.handle(self.now, requests.into_iter().map(StoreRequest::Journal).collect()))
    }

    fn pass(&mut self, ms: u64) -> Vec<JournalReply> {
        self.now = self.now.after_ms(ms);
        news(self.journal.tick(self.now))
    }

    fn publish(&mut self, topic: &str, number: u64) -> Result<u64, PublishError> {
        match self.ask([JournalRequest::Commit(commit(topic, number, self.now))]).pop().unwrap() {
            JournalReply::Arrived { batch, .. } => Ok(batch.first_seq),
            JournalReply::Refused { error, .. } => Err(error),
            other => panic!("{other:?}"),
        }
    }

    /// The consumer's backlog, as payloads by position, unless the disk has failed.
    fn claim(&mut self, hold: u64, topic: &str, name: &str) -> Option<BTreeMap<u64, u64>> {
        let address = consumer_address(None, name);
        match self.ask([JournalRequest::Claim { hold, log: log(topic), address: address.clone() }]).pop()? {
            JournalReply::Claimed { result, .. } => Some(self.read(topic, &address, &result.unwrap().backlog)),
            _ => None,
        }
    }

    fn backlog(&mut self, topic: &str, name: &str) -> Vec<u64> {
        self.claim(0, topic, name).unwrap().into_values().collect()
    }

    fn read(&mut self, topic: &str, address: &Arc<str>, backlog: &[Stretch]) -> BTreeMap<u64, u64> {
        let mut all = BTreeMap::new();
        for stretch in backlog {
            let mut span = Span::of_journal(&log(topic), address, stretch.first_seq..stretch.end_seq);
            while span.first_seq < span.end_seq {
                for batch in self.journal.read(&span).unwrap().batches {
                    all.insert(batch.first_seq, batch.get(0).json.trim().parse().unwrap());
                    span.first_seq = batch.end_seq();
                }
            }
        }
        assert_eq!(all.len() as u64, backlog.iter().map(|stretch| stretch.count).sum::<u64>());
        all
    }

    fn advance(&mut self, hold: u64, next: u64) {
        self.ask([JournalRequest::Advance { hold, position: Position::at(next) }]);
    }

    fn size(&self) -> usize {
        self.disk.files().iter().filter(|(path, _)| !path.ends_with("catalog")).map(|(_, size)| size).sum()
    }
}

fn news(replies: Vec<StoreReply>) -> Vec<JournalReply> {
    let news = replies.into_iter().filter_map(|reply| match reply {
        StoreReply::Journal(JournalReply::Usage { .. }) => None,
        StoreReply::Journal(reply) => Some(reply),
        _ => None,
    });
    news.collect()
}

#[test]
fn a_consumer_gets_exactly_what_it_had_not_settled() {
    let mut rig = Rig::new();
    rig.publish("a", 10).unwrap();
    assert_eq!(rig.claim(1, "a", "first").unwrap(), [(1, 10)].into());
    assert!(rig.claim(2, "a", "second").unwrap().is_empty());
    (11..14).for_each(|number| drop(rig.publish("a", number)));
    let mut private = commit("a", 14, rig.now);
    private.batch.audience = Some(consumer_address(None, "second"));
    rig.ask([
        JournalRequest::Commit(private),
        JournalRequest::Advance { hold: 1, position: Position { next: 4, open: vec![2] } },
    ]);

    let mut rig = rig.restart().unwrap();
    assert_eq!((rig.backlog("a", "first"), rig.backlog("a", "second")), (vec![11, 13], vec![11, 12, 13, 14]));
    assert_eq!(rig.publish("a", 15), Ok(6));
}

#[test]
fn publishes_to_many_topics_share_their_syncs() {
    let mut rig = Rig::new();
    for _ in 0..2 {
        let before = rig.disk.syncs();
        let replies = rig.ask((0..80).map(|index| JournalRequest::Commit(commit(&index.to_string(), index, Time(0)))));
        assert_eq!(replies.iter().filter(|reply| matches!(reply, JournalReply::Arrived { .. })).count(), 80);
        assert!(rig.disk.syncs() - before <= 3);
    }
}

#[test]
fn a_failed_sync_is_a_refusal_and_leaves_nothing() {
    let mut rig = Rig::new();
    rig.publish("a", 1).unwrap();
    rig.disk.set_faults(Faults { syncs: true, ..Faults::default() });
    assert!(matches!(rig.publish("a", 2), Err(PublishError::Unavailable(why)) if why.contains("durablePath")));
    rig.disk.set_faults(Faults::default());
    assert_eq!(rig.publish("a", 3), Ok(2));
    assert_eq!(rig.restart().unwrap().backlog("a", "c"), [1, 3]);
}

#[test]
fn a_position_waits_for_its_outcome() {
    for heals in [false, true] {
        let mut rig = Rig::new();
        rig.publish("a", 1).unwrap();
        rig.claim(1, "a", "c");
        rig.publish("outcomes", 0).unwrap();
        rig.disk.set_faults(Faults { syncs: true, ..Faults::default() });
        let outcome = Commit { is_outcome: true, ..commit("outcomes", 2, rig.now) };
        let advance = JournalRequest::Advance { hold: 1, position: Position::at(2) };
        assert!(rig.ask([JournalRequest::Commit(outcome), advance]).is_empty());
        rig.disk.set_faults(Faults::default());
        if heals {
            rig.pass(1000);
        }
        let mut rig = rig.restart().unwrap();
        let expected = if heals { (vec![], vec![0, 2]) } else { (vec![1], vec![0]) };
        assert_eq!((rig.backlog("a", "c"), rig.backlog("outcomes", "c")), expected);
    }
}

#[test]
fn the_quota_names_the_last_consumer_and_frees_as_it_moves() {
    let mut rig = Rig::new();
    rig.claim(1, "a", "fast");
    rig.claim(2, "a", "slow");
    let taken = (0..).take_while(|number| rig.publish("a", *number).is_ok()).count() as u64;
    assert!((QUOTA / 200..QUOTA / 100).contains(&taken));
    rig.advance(1, taken + 1);
    assert!(
        matches!(rig.publish("b", 0), Err(PublishError::Limit(why)) if why.contains(r#""slow" is furthest behind, on "a""#))
    );
    rig.advance(2, taken + 1);
    rig.pass(1000);
    assert!(rig.size() < 100 && rig.publish("b", 0).is_ok());
}

#[test]
fn a_few_old_messages_do_not_keep_the_dead_on_disk() {
    let mut rig = Rig::new();
    rig.claim(1, "busy", "c");
    for number in 0..1000 {
        let seq = rig.publish("busy", number).unwrap();
        rig.advance(1, seq + 1);
        if number % 50 == 0 {
            rig.publish("idle", number).unwrap();
        }
        rig.pass(10);
    }
    assert!(rig.size() < 24 << 10, "{}", rig.size());
    let expected: Vec<u64> = (0..1000).step_by(50).collect();
    assert_eq!(rig.backlog("idle", "c"), expected);
    assert_eq!(rig.restart().unwrap().backlog("idle", "c"), expected);
}

#[test]
fn consumers_make_room_on_a_full_disk() {
    let mut rig = Rig::new();
    rig.claim(1, "a", "c");
    rig.disk.set_faults(Faults { capacity: Some(20 << 10), ..Faults::default() });
    let taken = (0..).take_while(|number| rig.publish("a", *number).is_ok()).count() as u64;
    rig.disk.set_faults(Faults { capacity: Some(rig.disk.files().values().sum()), ..Faults::default() });
    rig.advance(1, taken + 1);
    rig.pass(1000);
    rig.pass(1000);
    rig.publish("a", 999).unwrap();
    assert_eq!(rig.restart().unwrap().backlog("a", "c"), [999]);
}

#[test]
fn a_consumer_that_was_away_comes_back_to_a_full_disk() {
    for restarts in [false, true] {
        let mut rig = Rig::new();
        rig.claim(1, "a", "c");
        rig.ask([JournalRequest::Release { hold: 1, away_since: rig.now }]);
        (0..100).for_each(|number| drop(rig.publish("a", number)));
        // This cuts off the padding, which would be room.
        let rig = rig.restart().unwrap();
        rig.disk.set_faults(Faults { capacity: Some(rig.disk.files().values().sum()), ..Faults::default() });
        let mut rig = if restarts { rig.restart().unwrap() } else { rig };

        // A new consumer is not on disk, however often it asks.
        assert_eq!([2, 3].map(|hold| rig.claim(hold, "b", "new")), [None, None]);
        assert_eq!(rig.claim(4, "a", "c").unwrap().len(), 100);
        rig.advance(4, 101);
        rig.pass(1000);
        assert!(rig.pass(1000).iter().any(|reply| matches!(reply, JournalReply::Claimed { hold: 3, .. })));
        rig.publish("a", 999).unwrap();
    }
}

#[test]
fn an_ended_consumer_keeps_its_own_messages_through_a_crash() {
    let (mut rig, address) = (Rig::new(), consumer_address(None, "c"));
    rig.claim(1, "a", "c");
    let mut private = commit("a", 7, rig.now);
    private.batch.audience = Some(address.clone());
    rig.ask([JournalRequest::Commit(private), JournalRequest::End { hold: 1 }]);

    let mut rig = rig.restart().unwrap();
    let [JournalReply::Ended { backlog, .. }] = &rig.pass(0)[..] else { panic!() };
    assert_eq!(rig.read("a", &address, backlog), [(1, 7)].into());
}

#[test]
fn each_unclaimed_message_and_each_consumer_has_its_own_time() {
    let mut rig = Rig::new();
    rig.publish("a", 1).unwrap();
    rig.claim(1, "b", "c");
    rig.publish("b", 2).unwrap();
    rig.pass(TTL_MS / 2);
    rig.publish("a", 3).unwrap();
    rig.ask([JournalRequest::Release { hold: 1, away_since: rig.now }]);

    let [JournalReply::Ended { ended, address: None, backlog, .. }] = &rig.pass(TTL_MS / 2)[..] else { panic!() };
    assert_eq!(rig.read("a", &"".into(), backlog), [(1, 1)].into());
    rig.ask([JournalRequest::Forget { ended: *ended }]);
    assert_eq!(rig.backlog("a", "c"), [3]);
    assert!(matches!(rig.pass(TTL_MS / 2)[..], [JournalReply::Ended { address: Some(_), .. }]));

    // A report that was not finished is made again.
    let mut rig = rig.restart().unwrap();
    let [JournalReply::Ended { address: Some(address), backlog, .. }] = &rig.pass(0)[..] else { panic!() };
    assert_eq!(rig.read("b", address, backlog), [(1, 2)].into());
    assert!(rig.backlog("b", "c").is_empty());
}

#[test]
fn a_topic_that_comes_back_does_not_revive_its_dead_records() {
    let mut rig = Rig::new();
    rig.claim(1, "a", "c");
    rig.publish("a", 1).unwrap();
    let [JournalReply::Ended { ended, .. }] = rig.ask([JournalRequest::End { hold: 1 }])[..] else { panic!() };
    rig.ask([JournalRequest::Forget { ended }]);
    let mut rig = rig.restart().unwrap();
    rig.publish("a", 2).unwrap();
    assert_eq!(rig.restart().unwrap().backlog("a", "c"), [2]);
}

#[test]
fn small_commits_seldom_grow_the_file_and_a_stop_cuts_the_padding() {
    let mut rig = Rig::new();
    let size = |rig: &Rig| rig.disk.files()[Path::new("/d/00000001.log")];
    let sizes: BTreeSet<_> = (0..16).map(|number| rig.publish("a", number).map(|_| size(&rig)).unwrap()).collect();
    assert!(sizes.len() <= 4, "{sizes:?}");
    rig.journal.close(rig.now);
    assert!(Some(&size(&rig)) < sizes.last());
    assert_eq!(rig.restart().unwrap().backlog("a", "c"), Vec::from_iter(0..16));
}

#[test]
fn damage_to_any_synced_byte_stops_the_start_and_names_the_file() {
    let mut rig = Rig::new();
    (0..28).for_each(|number| drop(rig.publish("a", number)));
    rig.journal.close(rig.now);
    let Rig { disk, .. } = rig;
    drop(rig.journal);
    let files = disk.files();
    assert_eq!(files.len(), 3);
    for (path, size) in files {
        // A file's last mark is the one thing that a crash can tear.
        let end = if path.ends_with("00000001.log") { size } else { size - 25 };
        for offset in (0..end).filter(|offset| *offset < 300 || end - offset < 300) {
            disk.damage(&path, offset);
            let error = Rig::open(disk.clone()).err().unwrap_or_else(|| panic!("{path:?} at {offset}"));
            assert!(error.contains(&*path.to_string_lossy()), "{error}");
            assert_eq!(error.contains("newer than"), (8..12).contains(&offset), "{error}");
            disk.damage(&path, offset);
        }
    }
    for name in ["00000001.log", "00000002.log", "catalog"] {
        let (copy, path) = (disk.power_cut(&mut fastrand::Rng::with_seed(0)), PathBuf::from("/d").join(name));
        crate::store::disk::Disk::remove_file(&copy, &path).unwrap();
        assert!(Rig::open(copy).err().unwrap().contains(name));
    }
}

#[test]
fn nothing_that_was_acknowledged_is_lost_in_a_power_cut() {
    let seeds = std::env::var("STREAMFENCE_SEEDS").map_or(20, |count| count.parse().unwrap());
    for seed in 0..seeds {
        println!("seed {seed}");
        let random = &mut fastrand::Rng::with_seed(seed);
        let consumers = [("a", "x"), ("a", "y"), ("b", "x"), ("c", "x")];
        // What each consumer must still get, as positions and payloads.
        let mut owed = consumers.map(|_| BTreeSet::new());
        let (mut rig, mut number) = (Rig::new(), 0);
        for _ in 0..6 {
            for (hold, (topic, name)) in consumers.into_iter().enumerate() {
                let backlog: BTreeSet<_> = rig.claim(hold as u64, topic, name).unwrap().into_iter().collect();
                assert!(backlog.is_superset(&owed[hold]), "{topic} {name}: {backlog:?} lacks some of {:?}", owed[hold]);
                assert!(backlog.iter().map(|(_, number)| number).is_sorted());
            }
            let cut = random.u32(..150);
            for step in 0..cut + 3 {
                let faults = match (step >= cut, random.u8(..40)) {
                    (true, _) => Faults { fuse: Some(random.u32(..8)), ..Faults::default() },
                    (_, 0) => Faults { syncs: true, ..Faults::default() },
                    (_, 1) => Faults { capacity: Some(rig.size() + 300), ..Faults::default() },
                    (_, 2) => Faults { fuse: Some(random.u32(..8)), ..Faults::default() },
                    _ => Faults::default(),
                };
                rig.disk.set_faults(faults);
                let hold = random.usize(..consumers.len());
                match random.u8(..6) {
                    0 => drop(rig.pass(300)),
                    // The last consumer seldom moves, so that segments are rewritten around its messages.
                    1 | 2 if hold < 3 => {
                        let settled = (0..random.usize(..9)).filter_map(|_| owed[hold].pop_first()).last();
                        settled.into_iter().for_each(|(seq, _)| rig.advance(hold as u64, seq + 1));
                    }
                    _ => {
                        number += 1;
                        if let Ok(seq) = rig.publish(consumers[hold].0, number) {
                            let mine = (0..consumers.len()).filter(|other| consumers[*other].0 == consumers[hold].0);
                            mine.for_each(|other| assert!(owed[other].insert((seq, number))));
                        }
                    }
                }
            }
            rig.disk.set_faults(Faults::default());
            rig = if random.u8(..4) == 0 { rig.restart() } else { Rig::open(rig.disk.power_cut(random)) }.unwrap();
        }
    }
}
