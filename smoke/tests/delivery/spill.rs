//! The spill log under stress.

use std::fs;
use std::time::Duration;

use streamfence::GapReason::{Rejected, SpillLimit};
use streamfence::OverflowAction::SpillToDisk;
use streamfence::client::Client;
use streamfence::{Namespace, Server};
use streamfence_smoke::{usage, wait_for, wait_until};

use crate::support::*;

fn spilling() -> Namespace {
    best_effort(SpillToDisk, 4)
}

fn on_disk(rig: &Rig) -> u64 {
    rig.spill_files().iter().map(|(_, size)| size).sum()
}

fn resumed(mut client: Client) -> Client {
    client.resume(TOPIC).unwrap();
    client
}

#[test]
fn lanes_at_different_positions_share_one_log() {
    let rig = Rig::new(spilling());
    let mut clients = Vec::new();
    for start in (0..400).step_by(20) {
        clients.push((start, rig.paused(TOPIC)));
        rig.send_sized(start..start + 20, 1000);
    }
    wait_until("the log to be written", || on_disk(&rig) > 390_000);
    assert!(on_disk(&rig) < 500_000, "{} bytes for 400 kB", on_disk(&rig));
    assert_eq!(rig.spill_files()[0].0, rig.directory.path().join("feed/t/00000001.spill"));
    fastrand::Rng::with_seed(1).shuffle(&mut clients);
    for (start, client) in clients {
        resumed(client).expect_run(start..400);
    }
    rig.wait_for_no_spill();
}

#[test]
fn a_spilled_private_message_reaches_only_its_client() {
    let rig = Rig::new(spilling());
    let (one, other) = (rig.paused(TOPIC), rig.paused(TOPIC));
    rig.send(0..10);
    rig.offer(numbered(TOPIC, 10, 0).to(one.id().to_owned()));
    rig.send(11..12);
    resumed(one).expect_run(0..12);
    let mut other = resumed(other);
    other.expect_run(0..10);
    other.expect(&[Got(11)]);
    assert_eq!(rig.settled(), [23, 0, 0]);
}

#[test]
fn keys_and_bytes_come_back_from_disk_and_live_messages_wait_their_turn() {
    let rig = Rig::new(spilling());
    let mut client = rig.paused(TOPIC);
    rig.send(0..10);
    let receipt = rig.offer(streamfence::Message::bytes(NS, TOPIC, [0, 255]).key("k"));
    wait_until("the log to be written", || on_disk(&rig) > 0);
    client.set_window(TOPIC, 2).unwrap();
    client.resume(TOPIC).unwrap();
    for number in 0..10 {
        rig.send(10 + number..11 + number);
        client.expect(&[Got(number)]);
    }
    let message = client.message();
    assert_eq!((&message.id, message.key.as_deref()), (&receipt.message_id, Some("k")));
    assert_eq!(message.payload.as_bytes(), Some(&[0, 255][..]));
    client.expect_run(10..20);
}

#[test]
fn at_the_quota_only_spilling_lanes_suffer() {
    const QUOTA: u64 = 200_000;
    for (policy, keeps_newest) in [(spilling(), true), (reliable(4).overflow_action(SpillToDisk), false)] {
        let rig = Rig::new(policy.max_spill_bytes(QUOTA));
        let (slow, mut fast) = (rig.paused(TOPIC), rig.subscriber(TOPIC));
        for start in (0..600).step_by(2) {
            let receipts = rig.send_sized(start..start + 2, 2000);
            fast.expect_run(start..start + 2);
            if start == 598 {
                assert_eq!(receipts[1].refused.is_empty(), keeps_newest);
            }
        }
        wait_until("the log to be within its quota", || on_disk(&rig) <= QUOTA + QUOTA / 10);
        let mut slow = resumed(slow);
        let gaps = slow.account_for(0..if keeps_newest { 599 } else { 600 });
        if keeps_newest {
            slow.expect(&[Got(599)]);
        }
        let lost: u64 = gaps.iter().map(|(count, _)| count).sum();
        assert!((400..560).contains(&lost) && gaps.iter().all(|gap| gap.1 == SpillLimit), "{gaps:?}");
        assert_eq!(rig.settled(), [1200 - lost, 0, lost]);
        rig.wait_for_no_spill();
    }
}

#[test]
fn a_failing_disk_is_announced_and_spilling_goes_on_once_it_works() {
    for (policy, may_lose) in [(spilling(), true), (reliable(4).overflow_action(SpillToDisk), false)] {
        let rig = Rig::new(policy.max_queued_messages_per_client(4));
        let obstacle = rig.directory.path().join("feed").join(TOPIC);
        fs::write(&obstacle, "a file where the topic's directory should be").unwrap();
        let (mut slow, mut fast) = (rig.paused(TOPIC), rig.subscriber(TOPIC));
        let mut admitted = Vec::new();
        let mut publish = |number: u64| {
            if rig.send(number..number + 1)[0].refused.is_empty() {
                admitted.push(number);
            }
            fast.expect(&[Got(number)]);
            fast.expect_silence();
        };
        let mut next = 0;
        wait_until("the failure", || {
            publish(next);
            next += 1;
            rig.stats().ledger.lost > 0
        });

        fs::remove_file(obstacle).unwrap();
        wait_until("the disk to be used again", || {
            publish(next);
            next += 1;
            on_disk(&rig) > 0
        });
        slow.resume(TOPIC).unwrap();
        let gaps = slow.account_for(0..next);
        assert!(gaps.iter().all(|(_, reason)| [SpillLimit, Rejected].contains(reason)), "{gaps:?}");
        let received = next - gaps.iter().map(|(count, _)| count).sum::<u64>();
        assert!(may_lose || received == admitted.len() as u64, "a reliable message was admitted and then lost");
    }
}

#[test]
fn a_damaged_or_missing_segment_becomes_a_gap() {
    let flip = |path: &std::path::Path| {
        let mut bytes = fs::read(path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(path, bytes).unwrap();
    };
    let cut = |path: &std::path::Path| fs::File::options().write(true).open(path).unwrap().set_len(50_000).unwrap();
    for damage in [flip, cut, |path: &std::path::Path| fs::write(path, "").unwrap()] {
        let rig = Rig::new(spilling());
        let client = rig.paused(TOPIC);
        (0..20).for_each(|batch| drop(rig.send_sized(batch * 10..batch * 10 + 10, 1000)));
        wait_until("the log to be written", || {
            on_disk(&rig) > 196_000 && rig.snapshot(0).unwrap().outbound_bytes < 50_000
        });
        damage(&rig.spill_files()[0].0);
        let mut client = resumed(client);
        let gaps = client.account_for(0..200);
        assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap.1 == SpillLimit), "{gaps:?}");
        rig.send(200..201);
        client.expect(&[Got(200)]);
        rig.wait_for_no_spill();
    }
}

#[test]
fn a_directory_serves_one_server_at_a_time_and_leftovers_go_at_the_start() {
    let Rig { server, directory, .. } = Rig::new(spilling());
    let start = || Server::builder().port(0).spill_root_path(directory.path()).namespace(spilling()).start();
    let refusal = start().unwrap_err().to_string();
    assert!(refusal.contains(directory.path().to_str().unwrap()), "{refusal}");
    drop(server);

    let leftover = directory.path().join("feed/t/00000007.spill");
    fs::create_dir_all(leftover.parent().unwrap()).unwrap();
    fs::write(&leftover, "from a crash").unwrap();
    let _server = start().unwrap();
    assert!(!leftover.exists());
}

#[test]
fn any_topic_name_stays_inside_the_directory() {
    let rig = Rig::new(spilling().topic("*").max_queued_messages_per_client(1));
    let mut client = rig.client();
    let topics = ["..", "../../escape", "a/b", "A/B", ".lock", "nul\0", &"é".repeat(127)].map(str::to_owned);
    for topic in &topics {
        client.subscribe(topic).unwrap();
        client.pause(topic).unwrap();
        (0..3).for_each(|number| drop(rig.offer(numbered(topic, number, 0))));
    }
    let files =
        wait_for("a log for each topic", || Some(rig.spill_files()).filter(|files| files.len() == topics.len()));
    assert!(files.iter().all(|(path, _)| path.ancestors().nth(2) == Some(&rig.directory.path().join("feed"))));
    for topic in &topics {
        client.resume(topic).unwrap();
        client.expect_run(0..3);
    }
}

#[test]
fn thousands_of_topics_spill_without_thousands_of_open_files() {
    const TOPICS: u64 = 2000;
    let policy = Namespace::new(NS).topic("t.*").overflow_action(SpillToDisk).max_queued_messages_per_client(1);
    let rig = Rig::with(Server::builder().max_subscriptions_per_client(TOPICS as usize).namespace(policy));
    let mut client = rig.client();
    let topics: Vec<_> = (0..TOPICS).map(|number| format!("t.{number}")).collect();
    for topic in &topics {
        client.subscribe(topic).unwrap();
        client.pause(topic).unwrap();
    }
    let batch: Vec<_> = topics.iter().flat_map(|topic| (0..3).map(|number| numbered(topic, number, 0))).collect();
    rig.publish_batch(&batch, Duration::ZERO).unwrap();
    wait_until("a log for each topic", || rig.spill_files().len() == TOPICS as usize);
    // Other tests share this process, and hold some hundreds.
    assert!(usage::descriptors() < Some(TOPICS as usize / 2), "{:?} descriptors", usage::descriptors());

    topics.iter().for_each(|topic| client.resume(topic).unwrap());
    let mut next = std::collections::HashMap::<String, u64>::new();
    for message in (0..3 * TOPICS).map(|_| client.message()) {
        let expected = next.entry(message.topic.clone()).or_default();
        assert_eq!(number(&message), std::mem::replace(expected, *expected + 1));
        message.done();
    }
    rig.wait_for_no_spill();
}
