//! Random runs of one server's life, judged lane by lane.

use std::collections::BTreeMap;

use super::draw::OUTCOMES;
use super::history::{History, seq_of};
use super::oracle::{self, Circumstances};
use super::peer::Peer;
use super::reach::Reach;
use super::run::Run;
use super::{explain, for_each_seed};
use crate::model::LaneSnapshot;

#[test]
fn clients_get_what_was_published_or_hear_why_not() {
    let cases = "RejectNew DropOldest Coalesce SnapshotOnly SpillToDisk Disconnect DROPPED REJECTED RETRY_EXHAUSTED \
                 SPILL_LIMIT RECONNECT Pause Resume Retransmit Window PingTimeout SlowConsumer recovered takeover \
                 expired evicted retry undelivered outcome retained direct waited rot";
    for_each_seed(60, cases, |seed, reach| judge(Run::play(seed, false), reach));
}

fn judge(mut run: Run, reach: &mut Reach) {
    let posts = run.take_posts();
    let Run { mut world, config, mut peers, damaged, .. } = run;
    let (rest, at_rest) = (world.notices.len(), world.engine.snapshot(usize::MAX).lanes);
    let is_live = |peer: &&Peer| world.links[peer.link].closed.is_none();
    let live_ports: Vec<_> = peers.iter().filter(is_live).map(|peer| world.links[peer.link].port).collect();
    // The watcher stays to hear the outcomes of the lanes that end now.
    world.links[1..].iter_mut().for_each(|link| link.cut(&mut world.network));
    let waits = ["pingIntervalMs", "pingTimeoutMs", "pingTimeoutMs", "resumeWindowMs"];
    world.run(waits.iter().map(|key| config[key].as_u64().unwrap()).sum());
    peers[0].read(&mut world);
    let watched = world.links[0].closed.is_none();
    assert!(watched || config["maxOutboundBufferBytes"] != 1 << 30, "a client that kept up was closed");
    world.wind_down();

    reach.note_run(&world, &peers);
    reach.note("rot", damaged);
    let history = History::compile(&world, posts.into_iter().map(|(_, post, outcome)| (post, outcome)), peers);
    reach.note_history(&history);
    oracle::check_receipts(&history);
    // For each topic, position and outcome: how many are owed, less those that came.
    let mut outcomes = BTreeMap::<(&str, u64, &str), i32>::new();
    for lane in &history.lanes {
        if lane.name.1 == OUTCOMES {
            for body in lane.channels.iter().flat_map(|(_, packets)| packets).map(|it| &it.body["payload"]) {
                let [topic, id, outcome] = ["topic", "messageId", "outcome"].map(|it| body[it].as_str().unwrap());
                *outcomes.entry((topic, seq_of(id), outcome)).or_default() -= 1;
            }
            continue;
        }
        let (policy, port) = (world.policy(&lane.name.0, &lane.name.1), lane.channels.last().unwrap().0.0);
        let is_it = |it: &&LaneSnapshot| it.topic == lane.name.1 && *it.client_id == *lane.info.client_id;
        let rested = lane.ended >= Some(rest) && live_ports.contains(&port);
        let at_rest = at_rest.iter().find(is_it).filter(|it| it.connected && rested).map(|it| it.ledger);
        let run = Circumstances { at_rest, never_behind: port == 0 && watched, damaged };
        let fates = explain(|| oracle::judge(&history, lane, policy, &run), || format!("{lane}\n{policy:?}"));
        for (seq, fate) in fates.into_iter().filter(|_| policy.outcome_topic.is_some()) {
            *outcomes.entry((&lane.name.1, seq, fate)).or_default() += 1;
        }
    }
    // A damaged segment may give the listener less than it gave the outcomes, or more.
    let may_be_extra = |outcome| damaged && outcome == "CLOSED";
    outcomes.retain(|(.., outcome), owed| (*owed < 0 && !may_be_extra(*outcome)) || (*owed > 0 && watched && !damaged));
    assert_eq!(outcomes, BTreeMap::new(), "outcomes are missing, or there are too many");
}
