//! What HSCAN, SSCAN and ZSCAN share.

use super::Collection;
use crate::redis::command::Call;
use crate::redis::command::arguments::{ScanOptions, Scanned, cursor};
use crate::redis::resp::Mark;
use crate::redis::{Reply, Result};

/// One step of a scan: `key cursor [option ...]`.
pub struct Scan<'a> {
    pub cursor: u64,
    pub options: ScanOptions<'a>,
}

impl<'a> Scan<'a> {
    /// For a missing key it gives the whole reply, whatever the options, and returns `None`.
    pub async fn open<T: Collection<'a>>(
        call: &mut Call<'a>,
        scanned: Scanned,
    ) -> Result<Option<(T, Self)>> {
        let cursor = cursor(call.args[2])?;
        let Some(collection) = call.db().get::<T>(call.args[1]).await? else {
            begin_reply(&mut call.reply, 0);
            call.reply.array(0);
            return Ok(None);
        };
        let options = ScanOptions::parse(&call.args[3..], scanned)?;
        Ok(Some((collection, Self { cursor, options })))
    }

    pub fn answer<'r>(self, reply: &'r mut Reply<'a>, next_cursor: u64) -> Answer<'r, 'a> {
        begin_reply(reply, next_cursor);
        Answer { options: self.options, mark: reply.mark(), reply, length: 0 }
    }
}

fn begin_reply(reply: &mut Reply<'_>, next_cursor: u64) {
    reply.array(2);
    reply.bulk(itoa::Buffer::new().format(next_cursor).as_bytes());
}

/// The array of entries in a scan's reply.
pub struct Answer<'r, 'a> {
    options: ScanOptions<'a>,
    reply: &'r mut Reply<'a>,
    mark: Mark,
    length: u64,
}

impl Answer<'_, '_> {
    /// Adds the entry if its name matches.
    pub fn offer(&mut self, name: &[u8], value: Option<&[u8]>) -> Result<()> {
        if self.options.matches(name) {
            for part in [name].into_iter().chain(value) {
                self.reply.bulk(part);
                self.length += 1;
            }
        }
        self.reply.check_size()
    }

    pub fn finish(self) {
        self.reply.array_at(self.mark, self.length);
    }
}
