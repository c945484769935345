//! The spill log as a back end: requests in, replies out.

use std::sync::Arc;

use super::disk::Disk;
use super::spill::Spill;
use crate::config::{Routes, Spec};
use crate::model::{Page, Span, StoreReply, StoreRequest, Time};

const RETRY_MS: u64 = 100;

pub(crate) struct Logs {
    spill: Spill,
    retry: Option<Time>,
}

impl Logs {
    /// Gives `None` if no topic needs a log.
    pub fn open(disk: Arc<dyn Disk>, spec: &Spec, routes: &Routes) -> Result<Option<Logs>, String> {
        Ok(Spill::open(disk, spec, routes)?.map(|spill| Logs { spill, retry: None }))
    }

    /// Carries out requests in order, and then writes what they appended.
    pub fn handle(&mut self, requests: impl IntoIterator<Item = StoreRequest>) -> Vec<StoreReply> {
        let mut replies = Vec::new();
        for request in requests {
            match request {
                StoreRequest::Append { segment, batch } => self.spill.append(segment, batch),
                StoreRequest::Read { reader, span } => {
                    replies.push(StoreReply::Loaded { reader, page: self.read(&span) });
                }
                StoreRequest::Remove { segment } => self.spill.remove(&segment),
                StoreRequest::Journal(_) => {}
            }
        }
        self.spill.flush(&mut replies);
        replies
    }

    pub fn read(&mut self, span: &Span) -> Result<Page, String> {
        self.spill.read(span)
    }

    /// Whether there is work for [`tick`](Self::tick), which should then be called after a short while.
    pub fn wants_tick(&self) -> bool {
        self.spill.is_stuck()
    }

    /// Does the work that was put off: writes that failed are tried again.
    pub fn tick(&mut self) -> Vec<StoreReply> {
        self.spill.retry();
        self.handle([])
    }
}

impl super::Backend for Logs {
    fn handle(&mut self, now: Time, requests: Vec<StoreRequest>) -> Vec<StoreReply> {
        let replies = Logs::handle(self, requests);
        self.retry = self.wants_tick().then(|| self.retry.unwrap_or(now.after_ms(RETRY_MS)));
        replies
    }

    fn read(&mut self, span: &Span) -> Result<Page, String> {
        Logs::read(self, span)
    }

    fn due(&self) -> Option<Time> {
        self.retry
    }

    fn tick(&mut self, now: Time) -> Vec<StoreReply> {
        let replies = Logs::tick(self);
        self.retry = self.wants_tick().then(|| now.after_ms(RETRY_MS));
        replies
    }
}
