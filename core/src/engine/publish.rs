//! Publishes from the application and from clients, from their arrival to their receipt.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::dispatch::Halt;
use super::{Engine, check_content};
use crate::auth::Access;
use crate::delivery::{Admission, LaneId, Room};
use crate::model::{
    Content, Destination, ErrorCode, Notice, Outcome, PublishError, PublishRejection, Publishes, Reply, Snapshot, Time,
};
use crate::protocol::request::Fields;

/// What cannot be answered before the end of a turn.
#[derive(Debug, Default)]
pub(super) struct Pending {
    /// The application's publishes that wait for room or for their receipts, in order of arrival.
    jobs: Vec<Job>,
    from_clients: Vec<ClientPublish>,
    /// A snapshot waits for the policies, so that it never shows a lane past its limits.
    pub snapshots: Vec<(usize, Reply<Snapshot>)>,
}

#[derive(Debug)]
struct Job {
    messages: Publishes,
    /// One for each message so far.
    admissions: Vec<Result<Admission, PublishError>>,
    /// Until when it waits for room.
    deadline: Time,
    /// The lane that last had none.
    blocker: Option<LaneId>,
    reply: Reply<Vec<Outcome>>,
}

#[derive(Debug)]
struct ClientPublish {
    client: usize,
    link: u64,
    callback: Option<u64>,
    family: usize,
    topic: Arc<str>,
    admission: Admission,
}

impl Pending {
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty() && self.from_clients.is_empty()
    }

    pub fn deadline(&self, now: Time) -> Option<Time> {
        let due = |job: &Job| if job.is_waiting() { Some(job.deadline) } else { job.is_settled().then_some(now) };
        self.jobs.iter().filter_map(due).min()
    }
}

impl Job {
    fn is_waiting(&self) -> bool {
        self.admissions.len() < self.messages.len()
    }

    fn is_settled(&self) -> bool {
        !self.is_waiting() && self.admissions.iter().rev().flatten().all(Admission::is_settled)
    }
}

impl Engine {
    pub(super) fn publish(&mut self, messages: Publishes, wait: Duration, reply: Option<Reply<Vec<Outcome>>>) {
        let Some(reply) = reply else {
            for (to, content) in (0..messages.len()).map(|index| messages.get(index)) {
                if let Err(error) = self.delivery.stage(to.family, to.topic, None, content, false) {
                    self.report_rejection(to.family, to.topic, &error);
                }
            }
            return;
        };
        let admissions = Vec::with_capacity(messages.len());
        let mut job = Job { messages, admissions, deadline: self.now.after(wait), blocker: None, reply };
        self.advance_job(&mut job);
        self.publishes.jobs.push(job);
    }

    pub(super) fn publish_for_client(
        &mut self,
        key: usize,
        topic: &str,
        json: &str,
        fields: &Fields,
        attachments: &[Vec<u8>],
        callback: Option<u64>,
    ) -> Result<(), Halt> {
        let family = self.family_of(key, topic)?;
        let declared = &self.routes.families[family];
        // On a reliable or clustered topic the publisher must hear of a refusal even if it gave no callback.
        let receipt = callback.is_some() || declared.reliable() || self.spec.cluster.is_some();
        if !declared.policy.allow_client_publish {
            return Err(Halt::refuse(ErrorCode::PublishRejected, "this topic's allowClientPublish is false"));
        }
        let identity = self.authorize(key, family, topic, fields.token.as_deref(), Access::Publish)?;
        let from = identity.as_ref().map(|identity| &*identity.principal);
        let content = Content { key: fields.key.as_deref(), from, json, attachments };
        self.delivery.count_received(family, content.size());
        let staged = match self.drain {
            Some(_) => Err(PublishError::Stopped),
            None => check_content(&self.routes, family, content),
        };
        let staged = staged.and_then(|()| self.delivery.stage(family, topic, None, content, receipt));
        let admission = staged.map_err(|error| {
            self.report_rejection(family, topic, &error);
            Halt::refuse(ErrorCode::PublishRejected, error.to_string())
        })?;
        let client = &self.clients[key];
        if let Some(admission) = admission {
            let publish =
                ClientPublish { client: key, link: client.link, callback, family, topic: topic.into(), admission };
            self.publishes.from_clients.push(publish);
        }
        if let Some(session) = client.session.filter(|_| self.delivery.is_congested(family)) {
            self.sessions[session].throttled = Some(family);
        }
        Ok(())
    }

    /// Answers the publishes whose fate is known, and the snapshots.
    pub(super) fn finish_publishes(&mut self) {
        for job in self.publishes.jobs.extract_if(.., |job| job.is_settled()).collect::<Vec<_>>() {
            let outcome = |(index, admission): (usize, Result<Admission, PublishError>)| {
                let to = job.messages.get(index).0;
                admission
                    .and_then(|it| it.outcome())
                    .inspect_err(|error| self.report_rejection(to.family, to.topic, error))
            };
            let _ = job.reply.send(job.admissions.into_iter().enumerate().map(outcome).collect());
        }
        for publish in self.publishes.from_clients.extract_if(.., |it| it.admission.is_settled()).collect::<Vec<_>>() {
            self.answer_publish(publish);
        }
        for (lanes, reply) in std::mem::take(&mut self.publishes.snapshots) {
            let _ = reply.send(self.snapshot(lanes));
        }
    }

    /// Stages more of the publishes that wait for room, now that this turn's writes and acks have made some.
    pub(super) fn advance_waiting_publishes(&mut self) {
        let mut jobs = std::mem::take(&mut self.publishes.jobs);
        jobs.iter_mut().filter(|job| job.is_waiting()).for_each(|job| self.advance_job(job));
        self.publishes.jobs = jobs;
    }

    fn advance_job(&mut self, job: &mut Job) {
        let patient = self.now < job.deadline && self.drain.is_none();
        // What the lanes of each topic's last destination still have, so that many messages need one look at them.
        let mut known: BTreeMap<(usize, &str), (Destination, Room)> = BTreeMap::new();
        while job.is_waiting() {
            let (to, content) = job.messages.get(job.admissions.len());
            let target = to.client.map(|client| self.lane_of(client, to)).transpose();
            if let (true, Ok(target)) = (patient, &target) {
                let size = content.size();
                let mut room =
                    match known.get(&(to.family, to.topic)).filter(|(last, room)| *last == to && room.fits(size)) {
                        Some((_, room)) => *room,
                        None => {
                            // Asking the last blocker first spares a look at every lane in each turn.
                            let mut look = |lane| self.delivery.room(to.family, to.topic, lane, size);
                            let still = job.blocker.take().map_or(Ok(Room::ANY), |blocker| look(Some(blocker)));
                            match still.and_then(|_| look(*target)) {
                                Ok(room) => room,
                                Err(blocker) => return job.blocker = Some(blocker),
                            }
                        }
                    };
                room.spend(1, size);
                known.insert((to.family, to.topic), (to, room));
            }
            job.admissions.push(match (target, to.client) {
                (Ok(target), _) => {
                    let staged = self.delivery.stage(to.family, to.topic, target, content, true);
                    staged.and_then(|admission| admission.ok_or(PublishError::Stopped))
                }
                (Err(_), Some(client)) if self.spec.cluster.is_some() => {
                    self.delivery.stage_remote(to.family, to.topic, client, content)
                }
                (Err(error), _) => Err(error),
            });
        }
    }

    fn lane_of(&self, client: &str, to: Destination) -> Result<LaneId, PublishError> {
        let found = self.clients_by_id.get(client).map(|key| &self.clients[*key]);
        let found = found.filter(|client| client.namespace == self.routes.families[to.family].namespace);
        found.and_then(|client| client.lane(to.topic)).ok_or_else(|| PublishError::NotSubscribed(client.into()))
    }

    fn answer_publish(&mut self, publish: ClientPublish) {
        let ClientPublish { client, link, callback, family, topic, admission } = publish;
        if callback.is_none() && admission.is_clean() {
            return;
        }
        let outcome = admission.outcome().inspect_err(|error| self.report_rejection(family, &topic, error));
        match outcome {
            _ if self.clients.get(client).is_none_or(|client| client.link != link) => {}
            Ok(receipt) => {
                self.answer_callback(client, &serde_json::json!({ "messageId": receipt.message_id }), callback)
            }
            Err(error) => {
                self.send_error(client, ErrorCode::PublishRejected, &error.to_string(), Some(&topic), callback)
            }
        }
    }

    fn report_rejection(&mut self, family: usize, topic: &str, error: &PublishError) {
        let namespace = &self.routes.namespaces[self.routes.families[family].namespace].path;
        self.delivery.out.notify(|| {
            Notice::PublishRejected(PublishRejection {
                namespace: namespace.clone(),
                topic: topic.into(),
                error: error.clone(),
            })
        });
    }
}
