use std::fs;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::config::{Routes, Spec, TopicPolicy};
use crate::model::{Batch, Content, LogName, OverflowAction, Page, SegmentId, Span, StoreReply, StoreRequest, Time};
use crate::store::{FakeDisk, Faults, Logs, Store};

fn spec(root: &Path) -> Spec {
    let policy = TopicPolicy {
        namespace: "/feed".into(),
        topics: vec!["*".into()],
        overflow_action: OverflowAction::SpillToDisk,
        ..TopicPolicy::default()
    };
    let namespaces = [("/feed".into(), Default::default())].into();
    Spec { spill_root_path: root.into(), namespaces, topic_policies: vec![policy], ..Spec::default() }
}

fn open_fake() -> (FakeDisk, Logs) {
    let (disk, spec) = (FakeDisk::default(), spec(Path::new("/spill")));
    (disk.clone(), Logs::open(Arc::new(disk), &spec, &Routes::new(&spec)).unwrap().unwrap())
}

fn open_real(spec: &Spec) -> Result<(Store, mpsc::Receiver<Vec<StoreReply>>), String> {
    let (sender, replies) = mpsc::channel();
    Ok((Store::open(spec, &Routes::new(spec), move |reply| drop(sender.send(reply)))?, replies))
}

fn segment(topic: &str) -> SegmentId {
    SegmentId { log: Arc::new(LogName { family: 0, namespace: "/feed".into(), topic: topic.into() }), number: 1 }
}

fn batch(seqs: Range<u64>, audience: Option<&str>) -> Arc<Batch> {
    let mut batch = Batch::new(9, seqs.start, Time(1), audience.map(Arc::from));
    seqs.for_each(|seq| batch.push(Content { json: &format!("{seq:1000}"), ..Content::default() }));
    Arc::new(batch)
}

fn append(topic: &str, seqs: Range<u64>) -> StoreRequest {
    StoreRequest::Append { segment: segment(topic), batch: batch(seqs, None) }
}

fn span(topic: &str, seqs: Range<u64>) -> Span {
    Span { segment: segment(topic), first_seq: seqs.start, end_seq: seqs.end, audience: "me".into() }
}

/// The positions in a page, each checked against its payload.
fn seqs(page: &Page) -> Vec<u64> {
    let messages = page.batches.iter().flat_map(|batch| (0..batch.len()).map(move |index| (batch, index)));
    let checked = messages.inspect(|(batch, at)| assert_eq!(batch.get(*at).json.trim().parse(), Ok(batch.id(*at).seq)));
    checked.map(|(batch, index)| batch.id(index).seq).collect()
}

/// Reads page after page, up to the end or the first error.
fn read_all(logs: &mut Logs, mut span: Span) -> (Vec<u64>, Option<String>) {
    let mut all = Vec::new();
    while span.first_seq < span.end_seq {
        match logs.read(&span) {
            Ok(page) => {
                assert!(page.batches.iter().map(|batch| batch.footprint()).sum::<usize>() < 200 << 10);
                all.extend(seqs(&page));
                span.first_seq = all.last().unwrap() + 1;
            }
            Err(error) => return (all, Some(error)),
        }
    }
    (all, None)
}

#[test]
fn any_range_comes_back_in_order() {
    let (_, mut logs) = open_fake();
    logs.handle((0..150).map(|index| append("a", index * 10..index * 10 + 10)));
    for range in [0..1500, 3..4, 29..31, 777..1499] {
        assert_eq!(read_all(&mut logs, span("a", range.clone())), (range.collect(), None));
    }
}

#[test]
fn a_lane_reads_only_what_was_for_it() {
    let (_, mut logs) = open_fake();
    let batches = [batch(0..1, None), batch(1..300, Some("you")), batch(300..302, Some("me")), batch(302..303, None)];
    logs.handle(batches.map(|batch| StoreRequest::Append { segment: segment("a"), batch }));
    assert_eq!(read_all(&mut logs, span("a", 0..303)), (vec![0, 300, 301, 302], None));
}

#[test]
fn a_failed_write_is_kept_served_and_retried() {
    let (disk, mut logs) = open_fake();
    logs.handle([append("a", 0..5)]);
    disk.set_faults(Faults { capacity: Some(7000), ..Faults::default() });
    assert!(matches!(logs.handle([append("a", 5..9)])[..], [StoreReply::Health { family: 0, failing: true }]));
    assert!(logs.handle([append("a", 9..12)]).is_empty() && logs.tick().is_empty() && logs.wants_tick());
    assert_eq!(read_all(&mut logs, span("a", 2..11)), ((2..11).collect(), None));

    disk.set_faults(Faults::default());
    let held = (batch(5..9, None).footprint() + batch(9..12, None).footprint()) as u64;
    assert!(matches!(
        logs.tick()[..],
        [StoreReply::Health { failing: false, .. }, StoreReply::Written { bytes, .. }] if bytes == held
    ));
    assert!(!logs.wants_tick());
    assert_eq!(read_all(&mut logs, span("a", 0..12)), ((0..12).collect(), None));
}

#[test]
fn removing_a_segment_frees_its_appends_and_its_name() {
    let (disk, mut logs) = open_fake();
    logs.handle([append("a", 0..5)]);
    disk.set_faults(Faults { writes: true, ..Faults::default() });
    logs.handle([append("a", 5..6)]);
    let replies = logs.handle([StoreRequest::Remove { segment: segment("a") }]);
    assert!(matches!(replies[..], [StoreReply::Health { failing: false, .. }, StoreReply::Written { .. }]));
    assert!(disk.files().is_empty() && logs.read(&span("a", 0..5)).is_err());

    disk.set_faults(Faults::default());
    logs.handle([append("a", 6..8)]);
    assert_eq!(read_all(&mut logs, span("a", 6..8)), (vec![6, 7], None));
}

#[test]
fn damage_is_an_error_after_the_good_prefix() {
    let (disk, mut logs) = open_fake();
    logs.handle((0..10).map(|seq| append("a", seq..seq + 1)));
    disk.damage(disk.files().keys().next().unwrap(), 4500);
    let (good, error) = read_all(&mut logs, span("a", 0..10));
    assert_eq!(good, [0, 1, 2, 3]);
    assert!(error.unwrap().contains("00000001.spill: the record at byte 4220 is damaged"));
}

#[test]
fn many_topics_share_few_open_files_and_leave_nothing() {
    let temp = tempfile::tempdir().unwrap();
    let root = temp.path().join("spill");
    let (store, replies) = open_real(&spec(&root)).unwrap();
    let topics: Vec<String> = (0..200).map(|index| format!("{}../T{index}", "x".repeat(index))).collect();
    for range in [0..2, 2..3] {
        store.send(topics.iter().map(|topic| append(topic, range.clone())).collect());
        assert!(matches!(replies.recv_timeout(Duration::from_secs(60)).unwrap()[..], [StoreReply::Written { .. }]));
    }
    for topic in &topics {
        assert_eq!(seqs(&store.read(span(topic, 1..3)).unwrap()), [1, 2]);
    }
    assert_eq!(fs::read_dir(root.join("feed")).unwrap().count(), topics.len() + 1);
    if let Ok(open) = fs::read_dir("/proc/self/fd") {
        let targets = open.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        assert!(targets.filter(|target| target.starts_with(&root)).count() < 40);
    }
    drop(store);
    assert!(!root.exists());
}

#[test]
fn a_start_locks_the_directory_and_clears_only_segments() {
    let temp = tempfile::tempdir().unwrap();
    let (spec, topic) = (spec(temp.path()), temp.path().join("feed/a"));
    fs::create_dir_all(&topic).unwrap();
    ["00000007.spill", "notes.txt"].iter().for_each(|name| fs::write(topic.join(name), "old").unwrap());

    let (store, _replies) = open_real(&spec).unwrap();
    assert!(!topic.join("00000007.spill").exists());
    store.send(vec![append("a", 0..1)]);
    store.read(span("a", 0..1)).unwrap();
    assert!(open_real(&spec).unwrap_err().starts_with("another server is using"));
    let file = fs::metadata(topic.join("00000001.spill")).unwrap();
    assert_eq!(file.len(), 1064);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file) & 0o777, 0o600);

    drop(store);
    assert!(topic.join("notes.txt").exists() && open_real(&spec).is_ok());
}
