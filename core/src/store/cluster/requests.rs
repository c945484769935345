//! Delivery's requests as operations of the script, and what is made of their answers.

use redis::Value;

use super::codec::{View, commit_op, family_name, log_name, position_text, topic_name};
use super::feed::Waiting;
use super::follower::Place;
use super::holds::Hold;
use super::link::{Answer, Fault, Op};
use super::listing::Listing;
use super::{CALL_BYTES, CALL_OPS, Cluster};
use crate::model::{Claim, Commit, JournalReply, JournalRequest, MessageId, PublishError, parse_consumer_address};
use crate::store::backlog::{UNCLAIMED, consumer_limit_error, quota_error};

impl Cluster {
    pub(super) fn accept(&mut self, request: JournalRequest) {
        if let JournalRequest::Claim { hold, log, address } = &request {
            self.holds.add(*hold, log.clone(), address.clone());
        }
        self.requests.push_back(request);
    }

    pub(super) fn send_requests(&mut self) -> Result<(), Fault> {
        while !self.requests.is_empty() {
            self.connection.as_ref().map_err(Fault::clone)?;
            let (mut ops, mut counts, mut bytes) = (Vec::new(), Vec::new(), 0);
            let mut claimed = Vec::new();
            for request in &self.requests {
                // What follows a claim needs the token that the claim brings.
                let needs_token = matches!(request, JournalRequest::Advance { hold, .. } | JournalRequest::Presence { hold, .. } | JournalRequest::Release { hold, .. } | JournalRequest::End { hold } if claimed.contains(hold));
                if needs_token || ops.len() >= CALL_OPS || bytes >= CALL_BYTES {
                    break;
                }
                if let JournalRequest::Claim { hold, .. } | JournalRequest::Assign { hold, .. } = request {
                    claimed.push(*hold);
                }
                let more = self.ops(request);
                bytes += more.iter().map(Op::size).sum::<usize>();
                counts.push(more.len());
                ops.extend(more);
            }
            let answers = if ops.is_empty() { Ok(Vec::new()) } else { self.run(&ops) };
            let mut answers = answers.inspect_err(|fault| self.refuse_in_doubt(counts.len(), fault))?.into_iter();
            for count in counts {
                let mut own: Vec<Answer> = answers.by_ref().take(count).collect();
                own.iter_mut().filter(|answer| answer.status == "failed").try_for_each(Answer::value::<()>)?;
                let request = self.requests.pop_front().ok_or_else(Fault::unreadable)?;
                self.complete(request, own)?;
            }
        }
        Ok(())
    }

    /// Answers what cannot wait for Redis to come back.
    pub(super) fn turn_away(&mut self, why: &str) {
        self.listings.clear();
        for request in std::mem::take(&mut self.requests) {
            match request {
                JournalRequest::Commit(Commit { ticket, is_outcome: false, .. }) => {
                    self.tell(JournalReply::Refused { ticket, error: PublishError::Unavailable(why.into()) });
                }
                JournalRequest::List { .. } | JournalRequest::Remove { .. } | JournalRequest::Presence { .. } => {}
                // Lanes that come and go meanwhile must not pile up.
                JournalRequest::Release { hold, .. } | JournalRequest::End { hold }
                    if self.holds.all.get(&hold).is_none_or(|held| held.token == 0) =>
                {
                    self.holds.remove(hold);
                }
                JournalRequest::Assign { hold, client } => {
                    self.holds.all.entry(hold).and_modify(|held| held.client = Some(client));
                }
                JournalRequest::Claim { hold, ref log, .. } => {
                    if !self.routes.families[log.family].policy.durable {
                        self.answer_claim(hold, Ok(Claim::default()));
                    }
                    self.requests.push_back(request);
                }
                request => self.requests.push_back(request),
            }
        }
        let holds = &self.holds.all;
        self.requests
            .retain(|request| !matches!(request, JournalRequest::Claim { hold, .. } if !holds.contains_key(hold)));
    }

    pub(super) fn answer_claim(&mut self, hold: u64, result: Result<Claim, String>) {
        if self.holds.all.get_mut(&hold).is_some_and(|held| !std::mem::replace(&mut held.answered, true)) {
            self.tell(JournalReply::Claimed { hold, result });
        }
    }

    /// Has delivery report the backlog of a cursor that has ended, unless it is doing so already.
    pub(super) fn announce_end(&mut self, view: View) {
        let (backlog, names) = (view.backlog(), (view.topic, view.id));
        let log = log_name(&self.routes, &names.0).filter(|log| self.routes.families[log.family].policy.durable);
        if let Some(log) = log.filter(|_| !self.ended.values().any(|other| *other == names)) {
            self.last_ended += 1;
            self.ended.insert(self.last_ended, names);
            let address = (view.address != UNCLAIMED).then(|| view.address.into());
            self.tell(JournalReply::Ended { ended: self.last_ended, log, address, backlog });
        }
    }

    /// A new claim, or with `again`, whether Redis lost data, one that finds out what a hold has missed.
    pub(super) fn claim_op(&self, held: &Hold, again: Option<bool>) -> Op {
        let (policy, least) = (&self.routes.families[held.log.family].policy, self.holds.next_seq(held));
        let names = (topic_name(&held.log), family_name(&self.routes, held.log.family));
        if policy.durable {
            let op = Op::new("claim").arg((names, policy.consumer_ttl_ms, policy.max_consumers, &*held.address));
            return op.arg((again.map_or(0, |_| held.token), least, again == Some(true)));
        }
        let takes_over = again.is_none() && parse_consumer_address(&held.address).is_some();
        Op::new("follow").arg((names, least, if takes_over { &*held.address } else { "" }))
    }

    fn ops(&self, request: &JournalRequest) -> Vec<Op> {
        let held = |hold| self.holds.all.get(hold).into_iter();
        let durable = |name, hold| {
            let held = held(hold).filter(|held| held.token > 0);
            held.map(move |held| Op::new(name).arg((topic_name(&held.log), &*held.address, held.token)))
        };
        let unregister = |hold| held(hold).filter_map(|held| Some(register_op(held, held.client.as_ref()?, "")));
        match request {
            JournalRequest::Commit(commit) => vec![commit_op(&self.routes, commit)],
            JournalRequest::Claim { hold, .. } => held(hold).map(|held| self.claim_op(held, None)).collect(),
            JournalRequest::Assign { hold, client } => {
                unregister(hold).chain(held(hold).map(|held| register_op(held, client, &held.address))).collect()
            }
            JournalRequest::Advance { hold, position } => {
                durable("advance", hold).map(|op| op.arg((position.floor(), position_text(position)))).collect()
            }
            JournalRequest::Presence { hold, connected } => {
                durable("presence", hold).map(|op| op.arg(connected)).collect()
            }
            JournalRequest::Release { hold, away_since } => {
                let away_ms = self.now.since(*away_since).as_millis() as u64;
                durable("release", hold).map(|op| op.arg(away_ms)).chain(unregister(hold)).collect()
            }
            JournalRequest::End { hold } => durable("finish", hold).chain(unregister(hold)).collect(),
            JournalRequest::Forget { ended } => {
                self.ended.get(ended).map(|names| Op::new("forget").arg(names)).into_iter().collect()
            }
            JournalRequest::Remove { log, address, .. } => {
                vec![Op::new("finish").arg((topic_name(log), &**address, ""))]
            }
            JournalRequest::List { .. } | JournalRequest::More => Vec::new(),
        }
    }

    fn complete(&mut self, request: JournalRequest, mut answers: Vec<Answer>) -> Result<(), Fault> {
        match (request, answers.first_mut()) {
            (JournalRequest::Commit(commit), Some(answer)) => self.committed(commit, answer)?,
            (JournalRequest::Claim { hold, .. }, Some(answer)) => self.claimed(hold, answer)?,
            (JournalRequest::Assign { hold, client }, _) => {
                self.holds.all.entry(hold).and_modify(|held| held.client = Some(client));
            }
            (JournalRequest::Release { hold, .. } | JournalRequest::End { hold }, answer) => {
                self.holds.remove(hold);
                answer.map(|answer| self.finished(answer)).transpose()?;
            }
            (JournalRequest::Forget { ended }, _) => drop(self.ended.remove(&ended)),
            (JournalRequest::Remove { reply, .. }, Some(answer)) => drop(reply.try_send(self.finished(answer)?)),
            (JournalRequest::List { others, reply }, _) => self.listings.push_back(Listing::new(others, reply)),
            _ => {}
        }
        Ok(())
    }

    /// Takes in an answer that holds the view of an ended cursor, or nothing, and tells which.
    pub(super) fn finished(&mut self, answer: &mut Answer) -> Result<bool, Fault> {
        let view = answer.value::<Vec<Value>>()?.pop().map(View::parse).transpose()?;
        Ok(view.map(|view| self.announce_end(view)).is_some())
    }

    pub(super) fn durable_families(&self) -> impl Iterator<Item = (usize, String)> {
        let durable = (0..self.routes.families.len()).filter(|family| self.routes.families[*family].policy.durable);
        durable.map(|family| (family, family_name(&self.routes, family)))
    }

    fn committed(
        &mut self,
        Commit { ticket, log, batch, client, .. }: Commit,
        answer: &mut Answer,
    ) -> Result<(), Fault> {
        let error = match answer.status.as_str() {
            "ok" => {
                let first = MessageId { epoch: self.known.generation, seq: answer.value::<(u64,)>()?.0 };
                self.waiting.push_back((self.place(answer), Waiting::Commit { ticket, first }));
                return Ok(());
            }
            "nobody" => PublishError::NotSubscribed(client.or(batch.audience).unwrap_or_default().to_string()),
            "full" => {
                let (family, topic, address): (String, String, String) = answer.value()?;
                let family =
                    self.durable_families().find(|(_, name)| *name == family).map_or(log.family, |(index, _)| index);
                quota_error(
                    &self.routes.families[family],
                    &log_name(&self.routes, &topic).unwrap_or(log).topic,
                    &address,
                )
            }
            _ => PublishError::Unavailable(self.describe(&Fault::passing(answer.value::<String>()?))),
        };
        self.tell(JournalReply::Refused { ticket, error });
        Ok(())
    }

    fn claimed(&mut self, hold: u64, answer: &mut Answer) -> Result<(), Fault> {
        let place = self.place(answer);
        let Some(held) = self.holds.all.get_mut(&hold) else { return Ok(()) };
        let family = &self.routes.families[held.log.family];
        if !family.policy.durable {
            (held.first_seq, held.since) = (answer.value::<(u64, u64)>()?.0, Some(place));
            self.answer_claim(hold, Ok(Claim::default()));
        } else if answer.status == "full" {
            self.answer_claim(hold, Err(consumer_limit_error(family)));
        } else {
            let (token, view) = answer.value()?;
            let view = View::parse(view)?;
            (held.token, held.first_seq, held.since) = (token, view.end_seq, Some(place));
            let claim = Claim { resumed: answer.status == "resumed", backlog: view.backlog(), position: view.position };
            self.waiting.push_back((place, Waiting::Claim { hold, claim }));
        }
        Ok(())
    }

    /// The connection broke with the first `count` requests on it, so nobody can say whether Redis has them.
    fn refuse_in_doubt(&mut self, count: usize, fault: &Fault) {
        let why = format!("{}; the message may have been published all the same", self.describe(fault));
        let unsent = self.requests.split_off(count);
        self.turn_away(&why);
        self.requests.extend(unsent);
    }

    fn place(&self, answer: &Answer) -> Place {
        Place { generation: self.known.generation, posts: answer.posts }
    }
}

pub(super) fn register_op(held: &Hold, client: &str, address: &str) -> Op {
    Op::new("register").arg((topic_name(&held.log), client, address))
}
