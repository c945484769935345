//! Reading a durable topic's stream, for a lane that is behind.

use redis::Value;

use super::Cluster;
use super::codec::{stored, topic_name};
use super::follower::fields;
use super::link::{Fault, parse};
use crate::model::{Page, Span, StoreReply};
use crate::store::page::{PAGE_BYTES, PageBuilder, require_messages};

/// Entries differ in size by thousands of times, so the first few decide how many to ask for next.
const FIRST_ENTRIES: usize = 4;
const MOST_ENTRIES: usize = 512;

impl Cluster {
    pub(super) fn serve_reads(&mut self) -> Result<(), Fault> {
        while let Some((reader, span)) = self.reads.front().cloned() {
            let page = require_messages(&span, self.read_page(&span)?);
            self.replies.push(StoreReply::Loaded { reader, page });
            self.reads.pop_front();
        }
        Ok(())
    }

    pub(super) fn read_page(&mut self, span: &Span) -> Result<Page, Fault> {
        let connection = self.connection.as_mut().map_err(|fault| fault.clone())?;
        let key = self.endpoint.key(&format!("log:{}", topic_name(&span.segment.log)));
        let (mut page, mut next_seq, mut count) = (PageBuilder::new(span), span.first_seq, FIRST_ENTRIES);
        while !page.is_complete() {
            // An entry's id is the position after its last message.
            let most = (count as u64).min(span.end_seq - next_seq);
            let entries: Vec<Value> =
                redis::cmd("XRANGE").arg((&key, next_seq + 1, "+", "COUNT", most)).query(connection)?;
            let (found, mut size) = (entries.len(), 1);
            for entry in entries {
                let (_, [_, epoch, seq, to, batch]) = fields(entry)?;
                let (to, bytes): (String, Vec<u8>) = (parse(to)?, parse(batch)?);
                let batch = stored(&bytes, parse(epoch)?, parse(seq)?, &to).ok_or_else(Fault::unreadable)?;
                page.add_stored(&batch).ok_or_else(Fault::unreadable)?;
                (next_seq, size) = (batch.end_seq(), size + bytes.len());
            }
            if found == 0 {
                break;
            }
            count = (PAGE_BYTES * found / size).saturating_sub(found).clamp(1, MOST_ENTRIES);
        }
        page.finish(Ok(())).map_err(Fault::passing)
    }
}
