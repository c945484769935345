//! The logs on files, without a thread or a clock, so that a simulator can drive them.

use std::sync::Arc;

use super::disk::Disk;
use super::spill::Spill;
use crate::config::{Routes, Spec};
use crate::model::{Page, Span, StoreReply, StoreRequest};

pub(crate) struct Logs {
    spill: Spill,
}

impl Logs {
    /// Gives `None` if no topic needs a log.
    pub fn open(disk: Arc<dyn Disk>, spec: &Spec, routes: &Routes) -> Result<Option<Logs>, String> {
        Ok(Spill::open(disk, spec, routes)?.map(|spill| Logs { spill }))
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
