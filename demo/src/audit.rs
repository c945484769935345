//! Checks a server's ledger against what its client counted.

use streamfence::Ledger;

use crate::scenario::{Side, Topic};
use crate::stage::Counts;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The two agree to the message.
    Exact,
    /// They differ by this many, which are in a socket, await an ack, or are lost and not yet announced.
    InTransit(u64),
    /// They differ by this many, which died with a connection. The client was warned.
    DiedInTransit(u64),
    /// No delay explains the difference.
    Wrong(&'static str),
}

/// Compares the two at any moment. `counts` must be no newer than `ledger`.
pub fn live(topic: &Topic, ledger: &Ledger, counts: &Counts) -> Verdict {
    if topic.durable {
        return unbroken(ledger, counts);
    }
    let reliable = topic.side == Side::Control;
    let kept = counts.received.saturating_sub(counts.given_up);
    let faults = [
        (!ledger.balances(), "the ledger does not add up"),
        (counts.told_lost > ledger.lost, "the client was told of more losses than the ledger has"),
        (kept + counts.told_lost > ledger.offered, "the client knows of more messages than were offered"),
        (!reliable && counts.received > ledger.delivered, "the client received more than was delivered"),
        (!reliable && counts.duplicates > 0, "a best-effort message came twice"),
        (!topic.replaces() && counts.out_of_order > 0, "messages came out of order"),
    ];
    if let Some((_, fault)) = faults.into_iter().find(|(found, _)| *found) {
        return Verdict::Wrong(fault);
    }
    match ledger.delivered.abs_diff(kept) + (ledger.lost - counts.told_lost) {
        0 => Verdict::Exact,
        difference => Verdict::InTransit(difference),
    }
}

/// Compares them once the feed has stopped after `published` messages, and the client has had time to catch up.
pub fn settled(topic: &Topic, ledger: &Ledger, counts: &Counts, published: u64) -> Verdict {
    let has_newest = counts.newest == published;
    match live(topic, ledger, counts) {
        wrong @ Verdict::Wrong(_) => wrong,
        _ if topic.durable && !has_newest => Verdict::Wrong("the client did not get every message"),
        _ if !topic.durable && ledger.offered != published => Verdict::Wrong("the lane was not offered every message"),
        _ if ledger.waiting > 0 => Verdict::Wrong("messages are still waiting"),
        Verdict::InTransit(count) if topic.side == Side::Feed && counts.uncounted_gaps > 0 => {
            Verdict::DiedInTransit(count)
        }
        Verdict::InTransit(_) => Verdict::Wrong("the client's count differs from the ledger"),
        _ if topic.replaces() && !has_newest => Verdict::Wrong("the client did not end on the newest value"),
        verdict => verdict,
    }
}

/// A consumer that moves has a new ledger on each node, so it is held to the publisher's own numbering.
fn unbroken(ledger: &Ledger, counts: &Counts) -> Verdict {
    match counts {
        _ if !ledger.balances() => Verdict::Wrong("the ledger does not add up"),
        Counts { out_of_order: 1.., .. } => Verdict::Wrong("messages came out of order"),
        Counts { received, newest, .. } if received != newest => Verdict::Wrong("a durable message is missing"),
        _ => Verdict::Exact,
    }
}

#[cfg(test)]
mod tests {
    use streamfence::OverflowAction;

    use super::*;

    const FEED: Topic = Topic::best_effort("t", OverflowAction::DropOldest, 8);
    const CONTROL: Topic = Topic::reliable("t");

    /// Ten offered, seven delivered and three lost.
    fn ledger() -> Ledger {
        serde_json::from_str(r#"{"offered": 10, "delivered": 7, "lost": 3}"#).unwrap()
    }

    fn counted(received: u64, told_lost: u64) -> Counts {
        Counts { received, told_lost, ..Counts::default() }
    }

    #[test]
    fn a_client_may_lag_the_ledger_but_never_lead_it() {
        assert_eq!(live(&FEED, &ledger(), &counted(7, 3)), Verdict::Exact);
        assert_eq!(live(&FEED, &ledger(), &counted(5, 2)), Verdict::InTransit(3));
        let twice = Counts { duplicates: 1, ..counted(7, 3) };
        let shuffled = Counts { out_of_order: 1, ..counted(7, 3) };
        for counts in [counted(8, 0), counted(0, 4), twice, shuffled] {
            assert!(matches!(live(&FEED, &ledger(), &counts), Verdict::Wrong(_)), "{counts:?}");
        }
    }

    #[test]
    fn a_message_that_was_given_up_is_lost_although_it_came() {
        let counts = Counts { given_up: 3, duplicates: 9, ..counted(10, 3) };
        assert_eq!(settled(&CONTROL, &ledger(), &counts, 10), Verdict::Exact);
    }

    #[test]
    fn a_durable_consumer_must_have_every_message_whatever_its_last_node_saw() {
        let verdict = |received, newest| {
            settled(&Topic { durable: true, ..CONTROL }, &ledger(), &Counts { newest, ..counted(received, 0) }, 50)
        };
        assert_eq!(verdict(50, 50), Verdict::Exact);
        assert!(matches!((verdict(49, 50), verdict(49, 49)), (Verdict::Wrong(_), Verdict::Wrong(_))));
    }

    #[test]
    fn in_the_end_only_an_announced_break_excuses_a_difference() {
        let warned = Counts { uncounted_gaps: 1, ..counted(6, 3) };
        assert_eq!(settled(&FEED, &ledger(), &warned, 10), Verdict::DiedInTransit(1));
        let latest = Topic { action: OverflowAction::SnapshotOnly, ..FEED };
        let wrong =
            [(FEED, counted(6, 3), 10), (FEED, counted(7, 3), 11), (CONTROL, warned, 10), (latest, counted(7, 3), 10)];
        for (topic, counts, published) in wrong {
            assert!(matches!(settled(&topic, &ledger(), &counts, published), Verdict::Wrong(_)), "{counts:?}");
        }
    }
}
