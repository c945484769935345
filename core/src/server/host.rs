//! Carries the engine's calls and questions to the application's threads.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::hooks::{Handlers, Validator};
use super::pool::{Bound, Pool};
use super::{Event, Handle, Socket, TokenRequest};
use crate::engine::{Call, Command, Full, Host, Question};
use crate::model::ClientInfo;

/// What a queued job counts besides its data. It makes a client's queue hold at most 4,096 small events.
const JOB_WEIGHT: u64 = 2 << 10;
const CLIENT_QUEUE: u64 = 8 << 20;
const MAX_QUESTIONS: u64 = 65_536;

pub(super) struct Application {
    pub server: Handle,
    pub handlers: HashMap<String, Handlers>,
    pub handler_threads: Pool,
    pub validator: Option<Arc<Validator>>,
    pub validator_threads: Pool,
    /// Random bytes that are not yet used. One system call serves many ids.
    pub entropy: Vec<[u8; 15]>,
}

impl Application {
    fn queue<T: ?Sized + Send + Sync + 'static>(
        &self,
        client: &ClientInfo,
        handler: Option<&Arc<T>>,
        bytes: Option<usize>,
        call: impl FnOnce(&T, Socket) + Send + 'static,
    ) -> Result<bool, Full> {
        let Some(handler) = handler.cloned() else { return Ok(false) };
        let socket = Socket { client: client.clone(), server: self.server.clone() };
        let bound = bytes
            .map_or(Bound::NONE, |_| Bound { key: CLIENT_QUEUE, total: self.server.spec.max_inbound_buffer_bytes });
        let weight = JOB_WEIGHT + bytes.unwrap_or(0) as u64;
        self.handler_threads.run(&client.id, weight, bound, move || call(&handler, socket)).then_some(true).ok_or(Full)
    }
}

impl Host for Application {
    fn call(&mut self, client: &ClientInfo, call: Call) -> Result<bool, Full> {
        let Some(handlers) = self.handlers.get(&*client.namespace) else { return Ok(false) };
        match call {
            Call::Connect { auth } => {
                let bytes = Some(auth.json.len());
                self.queue(client, handlers.connect.as_ref(), bytes, move |handler, socket| handler(&socket, &auth))
            }
            Call::Disconnect(reason) => {
                self.queue(client, handlers.disconnect.as_ref(), None, move |handler, socket| handler(&socket, reason))
            }
            Call::Event { name, args, callback } => {
                self.queue(client, handlers.events.get(&name), Some(args.footprint()), move |handler, socket| {
                    handler(&socket, Event { args, callback: callback.map(|callback| (socket.clone(), callback)) });
                })
            }
        }
    }

    fn random(&mut self) -> [u8; 15] {
        self.entropy.pop().unwrap_or_else(|| {
            self.entropy.resize(128, [0; 15]);
            // Ids that could be guessed would be worse than no server.
            getrandom::fill(self.entropy.as_flattened_mut()).expect("the system gives random bytes");
            self.random()
        })
    }

    fn has_validator(&self) -> bool {
        self.validator.is_some()
    }

    fn ask(&mut self, question: Question) -> Result<(), Full> {
        let (validator, inbox) = (self.validator.clone().ok_or(Full)?, self.server.inbox.clone());
        let (key, weight) = (question.number.to_string().into(), JOB_WEIGHT + question.token.len() as u64);
        let job = move || {
            let Question { number, token, namespace, topic } = question;
            let request = TokenRequest { token: &token, namespace: &namespace, topic: topic.as_deref() };
            let answer = catch_unwind(AssertUnwindSafe(|| validator(&request).0));
            let answer = answer.unwrap_or_else(|_| Err("the token validator panicked".into()));
            inbox.tell(Command::Verdict { question: number, answer });
        };
        let bound = Bound { total: MAX_QUESTIONS * JOB_WEIGHT, ..Bound::NONE };
        self.validator_threads.run(&key, weight, bound, job).then_some(()).ok_or(Full)
    }
}
