//! Random runs of durable topics through crashes and power cuts, judged consumer by consumer.

use std::collections::{BTreeMap, BTreeSet};

use super::draw::OUTCOMES;
use super::for_each_seed;
use super::peer::Reception;
use super::reach::Reach;
use super::run::Run;
use super::wire::outline;
use super::world::Post;
use crate::config::AuthMode;
use crate::model::{LaneInfo, Notice, PublishError};

/// A topic, a principal and a name.
type Consumer<'a> = (&'a str, Option<&'a str>, &'a str);

/// What a consumer's clients did, over all their connections.
#[derive(Default)]
struct Life<'a> {
    receptions: Vec<&'a Reception>,
    /// One of them unsubscribed, so there is no telling what it is owed.
    quit: bool,
}

/// What the publishers know.
#[derive(Default)]
struct Posts {
    /// By topic and id, each with when it was published.
    confirmed: BTreeMap<(&'static str, String), (u64, Post)>,
    /// A crash took their answers, so they may come or not.
    in_doubt: Vec<Post>,
}

#[test]
fn a_consumer_gets_all_that_it_has_not_acknowledged() {
    let cases = "full failed doubt redelivered direct takeover retry RETRY_EXHAUSTED outcome undelivered";
    for_each_seed(20, cases, |seed, reach| {
        let mut run = Run::play(seed, true);
        reach.note_run(&run.world, &run.peers);
        judge(&Posts::sort(&mut run, reach), &run, reach);
        run.world.wind_down();
    });
}

fn judge(posts: &Posts, run: &Run, reach: &mut Reach) {
    let (lives, outcomes) = (lives(run), outcomes(run));
    let (mut holders, mut exhausted) = (BTreeMap::new(), BTreeSet::new());
    for (_, notice) in &run.world.notices {
        match notice {
            Notice::Subscribe(lane) => drop(holders.insert((&*lane.topic, &*lane.client_id), consumer_of(lane))),
            Notice::RetryExhausted(lane, message) => drop(exhausted.insert((consumer_of(lane), &*message.message_id))),
            _ => {}
        }
    }
    let is_for = |post: &Post, consumer| post.client.iter().all(|id| holders.get(&(post.topic, id)) == Some(&consumer));
    let mut settled = BTreeSet::new();
    for (&consumer, life) in &lives {
        let mut received = BTreeSet::new();
        for reception in &life.receptions {
            let (mut seen, mut newest) = (BTreeSet::new(), 0);
            for packet in reception.packets.iter().filter(|packet| packet.body["reason"] != "RETRY_EXHAUSTED") {
                let metadata = &packet.body["metadata"];
                let (id, seq) = metadata["messageId"].as_str().zip(metadata["seq"].as_u64()).expect("nothing is lost");
                let known = posts.confirmed.get(&(consumer.0, id.into())).map(|(_, post)| post);
                let is_it = |post: &Post| post.topic == consumer.0 && post.is(packet) && is_for(post, consumer);
                let published = known.map_or_else(|| posts.in_doubt.iter().any(is_it), is_it);
                assert!(published, "{consumer:?} got {id}, which failed or was not for it");
                reach.note("doubt", known.is_none());
                reach.note("direct", known.is_some_and(|post| post.client.is_some()));
                if seen.insert(id) {
                    let ordered = std::mem::replace(&mut newest, seq) < seq || life.quit;
                    assert!(ordered, "{consumer:?} got {}", outline(&reception.packets));
                    reach.note("redelivered", !received.insert(id));
                }
            }
        }
        let since = life.receptions.iter().filter_map(|reception| reception.since).min().unwrap_or(u64::MAX);
        for ((_, id), (at, post)) in posts.confirmed.iter().filter(|((topic, _), _)| *topic == consumer.0) {
            let acked = life.receptions.iter().any(|reception| reception.acked.contains(id));
            let given_up = exhausted.contains(&(consumer, id));
            let told = |outcome| outcomes.contains(&(consumer, id, outcome));
            let owed = !life.quit && is_for(post, consumer) && (*at > since || post.client.is_some());
            let reported = run.world.policy(post.namespace, post.topic).outcome_topic.is_some();
            assert!(!owed || acked || given_up, "{consumer:?} never got to acknowledge {id}");
            assert!(
                !(owed && reported) || told("ACKED") || told("RETRY_EXHAUSTED"),
                "{consumer:?}: {id} has no outcome"
            );
            let true_to_life = [("ACKED", acked), ("RETRY_EXHAUSTED", given_up), ("CLOSED", life.quit)];
            assert!(true_to_life.iter().all(|(it, was)| *was || !told(it)), "{consumer:?}: {id} has a false outcome");
            settled.extend((acked || given_up || life.quit).then_some((post.topic, id)));
        }
    }
    // Even what was published before a topic had a consumer has reached one.
    for (topic, id) in posts.confirmed.keys().filter(|(topic, _)| lives.keys().any(|consumer| consumer.0 == *topic)) {
        assert!(settled.contains(&(*topic, id)), "nobody got {id} of {topic}");
    }
}

fn consumer_of(lane: &LaneInfo) -> Consumer<'_> {
    (&lane.topic, lane.principal.as_deref(), lane.consumer.as_deref().unwrap())
}

fn lives(run: &Run) -> BTreeMap<Consumer<'_>, Life<'_>> {
    let mut lives = BTreeMap::<_, Life>::new();
    for (number, peer) in run.peers.iter().enumerate().skip(1) {
        let token = peer.token.filter(|_| run.world.spec.auth_mode == AuthMode::Token);
        for want in &peer.wants {
            let principal = token.and_then(|token| token.strip_suffix("-token"));
            let life = lives.entry((want.topic, principal, want.consumer.as_deref().unwrap())).or_default();
            life.quit |= run.quitters.contains(&(number, want.topic));
            life.receptions.extend(peer.receptions.iter().filter(|(it, _)| it.2 == want.topic).map(|(_, it)| it));
        }
    }
    lives
}

/// Each consumer, id and outcome that the watcher heard of.
fn outcomes(run: &Run) -> BTreeSet<(Consumer<'_>, &str, &str)> {
    let receptions = run.peers[0].receptions.iter().filter(|(channel, _)| channel.2 == OUTCOMES);
    let bodies = receptions.flat_map(|(_, reception)| &reception.packets).map(|packet| &packet.body["payload"]);
    let mut outcomes = BTreeSet::new();
    for body in bodies {
        let [topic, id, outcome] = ["topic", "messageId", "outcome"].map(|name| body[name].as_str().unwrap());
        let name = body["consumer"].as_str().unwrap_or_default();
        outcomes.insert(((topic, body["principal"].as_str(), name), id, outcome));
    }
    outcomes
}

impl Posts {
    fn sort(run: &mut Run, reach: &mut Reach) -> Posts {
        let mut posts = Posts::default();
        for (at, post, outcome) in run.take_posts() {
            match outcome {
                None => posts.in_doubt.push(post),
                Some(Ok(receipt)) => {
                    let earlier = posts.confirmed.insert((post.topic, receipt.message_id), (at, post));
                    assert!(earlier.is_none(), "the id of {earlier:?} was given twice");
                }
                Some(Err(PublishError::Limit(_))) => reach.note("full", true),
                Some(Err(PublishError::Unavailable(_))) => reach.note("failed", true),
                Some(Err(PublishError::NotSubscribed(_))) if post.client.is_some() => {}
                Some(Err(error)) => panic!("{post:?} failed: {error}"),
            }
        }
        posts
    }
}
