//! Tokens at work: proving who a client is, admitting it, and ending that when the proof runs out.

use std::collections::HashMap;
use std::sync::Arc;

use super::client::Proof;
use super::dispatch::{Halt, Wait};
use super::logbook::{Quoted, Subject};
use super::{Call, Engine, Owner, Question};
use crate::auth::{self, Access, Identity, Verdict};
use crate::config::AuthMode;
use crate::model::{AuthFailure, DisconnectReason, ErrorCode, Notice, Payload, Time};
use crate::protocol::packet::{Kind, Packet};
use crate::protocol::request::Dialect;
use crate::protocol::websocket::{Closing, code};
use crate::protocol::wire::Outgoing;

const MAX_GRANTS: usize = 256;
const MAX_TOKEN: usize = 16 << 10;

/// What the validator has told a session.
#[derive(Default)]
pub(super) struct Verdicts {
    /// The namespace, topic and token of the last question.
    asked: (usize, Option<String>, String),
    /// Its answer, while the packets that waited are tried again.
    fresh: Option<Result<String, String>>,
    /// For each family and topic, the token that may publish there, so that not every publish needs a question.
    grants: HashMap<(usize, String), Proof>,
}

impl Verdicts {
    /// The packet that asked may have become moot, and its answer must not serve the next one.
    fn take(&mut self, attempt: &Attempt) -> Option<Result<String, String>> {
        let (namespace, topic, token) = &self.asked;
        let same = (*namespace, topic.as_deref(), &**token) == (attempt.namespace, attempt.topic, attempt.token);
        self.fresh.take().filter(|_| same)
    }
}

impl std::fmt::Debug for Verdicts {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Verdicts").finish_non_exhaustive()
    }
}

/// One showing of a token.
struct Attempt<'a> {
    session: usize,
    namespace: usize,
    token: &'a str,
    topic: Option<&'a str>,
    /// The client has proved itself before, so its address's failures do not count against a good token.
    established: bool,
}

impl Engine {
    /// Checks a token for a namespace. It gives `None` if tokens are not in use.
    pub(super) fn prove_namespace(
        &mut self,
        session: usize,
        namespace: usize,
        token: &str,
        established: bool,
    ) -> Result<Option<Proof>, Halt> {
        if self.spec.auth_mode == AuthMode::None {
            return Ok(None);
        }
        // In a queue's namespace, connecting is subscribing.
        let topic = self.queue_family(namespace).map(|family| self.routes.families[family].declared.clone());
        let proof = self.prove(Attempt { session, namespace, token, topic: topic.as_deref(), established })?;
        let route = &self.routes.namespaces[namespace];
        if route.protected && !proof.identity.may_enter(&route.path) {
            return Err(self.deny(session, namespace, "the token does not cover this namespace"));
        }
        Ok(Some(proof))
    }

    /// Decides whether a client may use a topic, by the request's token or else its own, and tells as whom.
    pub(super) fn authorize(
        &mut self,
        key: usize,
        family: usize,
        topic: &str,
        token: Option<&str>,
        access: Access,
    ) -> Result<Option<Identity>, Halt> {
        let client = &self.clients[key];
        let (Some(session), AuthMode::Token) = (client.session, self.spec.auth_mode) else { return Ok(None) };
        let (namespace, own, protected) =
            (client.namespace, client.proof.clone(), self.routes.families[family].protected);
        let token = token.filter(|token| !token.is_empty());
        let token = token.or(own.as_ref().and_then(|own| own.token.as_deref()).filter(|_| protected));
        let attempt = |token| Attempt { session, namespace, token, topic: Some(topic), established: own.is_some() };
        let proof = match (token, access) {
            (Some(token), Access::Publish) => Some(self.prove_to_publish(family, attempt(token))?),
            (Some(token), Access::Subscribe) => Some(self.prove(attempt(token))?),
            (None, _) => own.as_deref().cloned(),
        };
        let (identity, client) = (proof.as_ref().map(|proof| &proof.identity), &self.clients[key]);
        if !auth::may_use(identity, &client.info.namespace, &self.routes.families[family], topic, access) {
            let why =
                if identity.is_some() { "the token does not cover this topic" } else { "this topic needs a token" };
            return Err(self.deny(session, namespace, why));
        }
        let identity = identity.cloned();
        match proof.filter(|_| own.is_none()) {
            Some(proof) => {
                self.check_principal(key, &proof.identity)?;
                self.adopt(key, proof);
                self.admit(key)?;
            }
            // A client that uses an open topic has its reason to be here.
            None => self.clients[key].probation.iter_mut().for_each(|probation| probation.deadline = Time(u64::MAX)),
        }
        Ok(identity)
    }

    pub(super) fn authenticate(&mut self, key: usize, token: &str, callback: Option<u64>) -> Result<(), Halt> {
        let client = &self.clients[key];
        let Some(session) = client.session else { return Ok(()) };
        if let Some(proof) = self.prove_namespace(session, client.namespace, token, client.proof.is_some())? {
            self.check_principal(key, &proof.identity)?;
            self.adopt(key, proof);
        }
        self.answer(key, "authenticated", &serde_json::Map::new(), callback);
        self.admit(key)
    }

    /// Makes a proof the client's own, and lets it stand for each of that principal's lanes that it covers.
    pub(super) fn adopt(&mut self, key: usize, proof: Proof) {
        let (client, identity) = (&mut self.clients[key], &proof.identity);
        client.info.principal = Some(identity.principal.clone());
        for held in &mut client.lanes {
            let family = &self.routes.families[held.family];
            if self.delivery.info(held.lane).is_some_and(|lane| lane.principal == client.info.principal)
                && auth::may_use(Some(identity), &client.info.namespace, family, &held.topic, Access::Subscribe)
            {
                held.identity = Some(Box::new(identity.clone()));
            }
        }
        let expires = identity.expires;
        client.proof = Some(Box::new(proof));
        self.arm_client(key, expires);
    }

    /// Gives a connected client all that it has now proved a right to: its lanes, and the namespace's handlers.
    pub(super) fn admit(&mut self, key: usize) -> Result<(), Halt> {
        if let Some(family) = self.queue_family(self.clients[key].namespace) {
            self.subscribe_to_queue(key, family);
        }
        self.resume_lanes(key);
        let client = &mut self.clients[key];
        let route = &self.routes.namespaces[client.namespace];
        let covered = client.proof.as_ref().is_some_and(|proof| proof.identity.may_enter(&route.path));
        if client.is_unproven() || route.protected && !covered {
            let deadline = client.probation.as_ref().map(|probation| probation.deadline);
            self.arm_client(key, deadline);
        } else if let Some(probation) = client.probation.take() {
            let auth = Payload { json: probation.auth, attachments: Vec::new() };
            let busy = Closing::new(code::TRY_LATER, "the handlers' queue is full");
            self.host.call(&client.info, Call::Connect { auth }).map_err(|_| Halt::Close(busy))?;
            client.admitted = true;
        }
        Ok(())
    }

    pub(super) fn hear_verdict(&mut self, question: u64, answer: Result<String, String>) {
        if let Some(session) = self.questions.remove(&question) {
            self.sessions[session].verdicts.get_or_insert_default().fresh = Some(answer);
            self.end_wait(session);
            let verdicts = self.sessions.get_mut(session).and_then(|session| session.verdicts.as_mut());
            verdicts.into_iter().for_each(|verdicts| verdicts.fresh = None);
        }
    }

    /// Closes a client whose token has expired or who never gave one, and otherwise waits for that.
    pub(super) fn expire_access(&mut self, key: usize) {
        let client = &self.clients[key];
        let Some(session) = client.session else { return };
        let identities = client.lanes.iter().filter_map(|held| held.identity.as_deref());
        let expires =
            identities.chain(client.proof.iter().map(|proof| &proof.identity)).filter_map(|it| it.expires).min();
        let has_open_lane = client.lanes.iter().any(|held| !self.routes.families[held.family].protected);
        let probation = client.probation.as_ref().map(|probation| probation.deadline).filter(|_| !has_open_lane);
        if expires.is_some_and(|at| at <= self.now) {
            self.send_error(key, ErrorCode::AuthRejected, "the token has expired", None, None);
            self.leave(key, DisconnectReason::Unauthorized);
            self.close_session(
                session,
                Closing::new(code::POLICY, "the token has expired"),
                DisconnectReason::TransportLost,
            );
        } else if probation.is_some_and(|at| at <= self.now) {
            const WHY: &str = "no token came within connectTimeoutMs";
            self.send_error(key, ErrorCode::AuthRejected, WHY, None, None);
            self.send(key, |namespace| Outgoing::text(Packet::new(Kind::Disconnect, namespace).to_text()));
            let client = &mut self.clients[key];
            client.secret.take_if(|_| client.lanes.is_empty());
            self.leave(key, DisconnectReason::Unauthorized);
            if self.sessions[session].clients.is_empty() {
                self.close_session(session, Closing::new(code::POLICY, WHY), DisconnectReason::Unauthorized);
            }
        } else {
            self.arm_client(key, expires.into_iter().chain(probation).min());
        }
    }

    pub(super) fn arm_client(&mut self, key: usize, at: Option<Time>) {
        at.into_iter().for_each(|at| self.timers.arm(&mut self.clients[key].alarm, Owner::Client(key), at));
    }

    /// Counts and reports a refusal that is no guess at a token, and so no failure for the limiter.
    pub(super) fn deny(&mut self, session: usize, namespace: usize, why: &'static str) -> Halt {
        self.report_auth(session, namespace, why, false);
        Halt::refuse(ErrorCode::AuthRejected, why)
    }

    fn queue_family(&self, namespace: usize) -> Option<usize> {
        let queue = self.namespaces[namespace].dialect == Dialect::Queue;
        queue.then(|| self.routes.families.iter().position(|family| family.namespace == namespace)).flatten()
    }

    /// A client keeps one principal for life, or whoever held its `pid` could read what is sent to its id.
    fn check_principal(&mut self, key: usize, identity: &Identity) -> Result<(), Halt> {
        let client = &self.clients[key];
        match (client.session, &client.info.principal) {
            (Some(session), Some(principal)) if *principal != identity.principal => {
                Err(self.deny(session, client.namespace, "the token is another principal's"))
            }
            _ => Ok(()),
        }
    }

    fn prove_to_publish(&mut self, family: usize, attempt: Attempt) -> Result<Proof, Halt> {
        let (session, grant) = (attempt.session, (family, attempt.topic.unwrap_or_default().to_owned()));
        let granted = self.sessions[session].verdicts.as_ref().and_then(|verdicts| verdicts.grants.get(&grant));
        if let Some(proof) = granted.filter(|proof| proof.token.as_deref() == Some(attempt.token)) {
            return Ok(proof.clone());
        }
        let proof = self.prove(attempt)?;
        if let Some(verdicts) = self.sessions[session].verdicts.as_mut().filter(|_| proof.token.is_some()) {
            if verdicts.grants.len() >= MAX_GRANTS {
                verdicts.grants.clear();
            }
            verdicts.grants.insert(grant, proof.clone());
        }
        Ok(proof)
    }

    fn prove(&mut self, attempt: Attempt) -> Result<Proof, Halt> {
        let Attempt { session, namespace, token, topic, established } = attempt;
        if token.len() > MAX_TOKEN {
            return Err(self.deny(session, namespace, "the token is longer than 16 KiB, which is the limit"));
        }
        let ip = self.sessions[session].address.ip();
        let limited = self.limiter.is_limited(ip, self.now);
        let heard = established || !limited;
        // Being established spares a client's own token, or any token would be a licence to guess the others.
        let is_own = |identity: &Identity| {
            let mut proofs = self.sessions[session].clients.iter().filter_map(|key| self.clients[*key].proof.as_ref());
            proofs.any(|proof| proof.identity.principal == identity.principal)
        };
        let reason = match self.tokens.check(token, self.now) {
            Verdict::Signed(identity) => return Ok(Proof { identity, token: None }),
            Verdict::Listed(identity) if !limited || is_own(&identity) => return Ok(Proof { identity, token: None }),
            Verdict::Expired => {
                self.report_auth(session, namespace, "the token has expired", false);
                let code =
                    if established || topic.is_some() { ErrorCode::AuthRejected } else { ErrorCode::TokenExpired };
                return Err(Halt::refuse(code, "the token has expired"));
            }
            Verdict::Unfit(reason) => {
                self.report_auth(session, namespace, &reason, false);
                return Err(Halt::refuse(ErrorCode::AuthRejected, "the token was refused"));
            }
            Verdict::Unknown(_) if heard && self.host.has_validator() => {
                match self.sessions[session].verdicts.as_mut().and_then(|verdicts| verdicts.take(&attempt)) {
                    Some(Ok(name)) => {
                        return Ok(Proof { identity: Identity::named(name.into()), token: Some(token.into()) });
                    }
                    Some(Err(reason)) => reason.replace(token, "***"),
                    None => return Err(self.ask(session, namespace, token, topic)),
                }
            }
            Verdict::Unknown(reason) => reason,
            Verdict::Listed(_) => String::new(),
        };
        if limited {
            const WHY: &str = "this address has reached authRejectMaxPerWindow";
            self.report_auth(session, namespace, WHY, true);
            return Err(Halt::Close(Closing::new(code::POLICY, WHY)));
        }
        self.limiter.record_failure(ip, self.now);
        self.report_auth(session, namespace, &reason, false);
        Err(Halt::refuse(ErrorCode::AuthRejected, "the token was refused"))
    }

    fn ask(&mut self, session: usize, namespace: usize, token: &str, topic: Option<&str>) -> Halt {
        self.sessions[session].verdicts.get_or_insert_default().asked =
            (namespace, topic.map(Into::into), token.into());
        let (number, namespace) = (self.next_serial(), self.routes.namespaces[namespace].path.clone());
        match self.host.ask(Question { number, token: Arc::from(token), namespace, topic: topic.map(str::to_owned) }) {
            Ok(()) => {
                self.questions.insert(number, session);
                Halt::Wait(Wait::Verdict(number))
            }
            Err(_) => Halt::Close(Closing::new(code::TRY_LATER, "the token validator's queue is full")),
        }
    }

    fn report_auth(&mut self, session: usize, namespace: usize, reason: &str, rate_limited: bool) {
        let (stats, address) = (&mut self.namespaces[namespace].stats, self.sessions[session].address);
        *if rate_limited { &mut stats.auth_rate_limited } else { &mut stats.auth_rejected } += 1;
        let namespace = &self.routes.namespaces[namespace].path;
        self.logbook.warn(
            Subject::Auth,
            self.now,
            format_args!("refused {address} in {namespace}: {}", Quoted(reason)),
        );
        self.delivery.out.notify(|| {
            Notice::AuthFailure(AuthFailure {
                namespace: namespace.clone(),
                address,
                reason: reason.into(),
                rate_limited,
            })
        });
    }
}
