//! BITOP, a slice at a time, so that neither the sources nor the result need be in memory.

use std::ops::{ControlFlow, Range};

use super::{give_way_after, slices};
use crate::redis::command::Call;
use crate::redis::command::arguments::is;
use crate::redis::command::key::{counted, delete};
use crate::redis::notify::Class;
use crate::redis::value::Text;
use crate::redis::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operator {
    And,
    Or,
    Xor,
    Not,
}

impl Operator {
    fn parse(word: &[u8]) -> Result<Self> {
        [("AND", Self::And), ("OR", Self::Or), ("XOR", Self::Xor), ("NOT", Self::Not)]
            .into_iter()
            .find_map(|(name, operator)| is(word, name).then_some(operator))
            .ok_or(Error::SYNTAX)
    }

    /// The byte that a result starts from. NOT is XOR with ones.
    fn seed(self) -> u8 {
        if matches!(self, Self::And | Self::Not) { u8::MAX } else { 0 }
    }

    /// The compiler turns each of these loops into vector instructions.
    fn apply(self, result: &mut [u8], source: &[u8]) {
        let pairs = result.iter_mut().zip(source);
        match self {
            Self::And => pairs.for_each(|(result, source)| *result &= source),
            Self::Or => pairs.for_each(|(result, source)| *result |= source),
            Self::Xor | Self::Not => pairs.for_each(|(result, source)| *result ^= source),
        }
    }

    async fn apply_text(self, result: &mut [u8], text: &Text<'_>, range: Range<u64>) -> Result<()> {
        let mut done = 0;
        text.visit(range, |piece| {
            self.apply(&mut result[done..], piece);
            done += piece.len();
            ControlFlow::Continue(())
        })
        .await
    }
}

pub async fn bitop(call: &mut Call<'_>) -> Result<()> {
    let (db, destination, keys) = (call.db(), call.args[2], &call.args[3..]);
    let operator = Operator::parse(call.args[1])?;
    if operator == Operator::Not && keys.len() != 1 {
        return Err(Error::fixed("ERR BITOP NOT must be called with a single source key."));
    }
    let mut sources = Vec::new();
    let (mut shortest, mut longest) = (u64::MAX, 0);
    for key in keys {
        let source = counted(call, db.get::<Text>(key)).await?;
        let len = source.as_ref().map_or(0, Text::len);
        (shortest, longest) = (shortest.min(len), longest.max(len));
        sources.extend(source);
    }
    call.reply.integer(longest);
    if longest == 0 {
        return delete(db, destination).await.map(drop);
    }

    let result = db.create::<Text>(destination).await?;
    // Past the end of its shortest source, an AND is all zeros.
    let computed = if operator == Operator::And { shortest } else { longest };
    let mut buffer = Vec::new();
    for slice in slices(0..computed) {
        buffer.clear();
        buffer.resize((slice.end - slice.start) as usize, operator.seed());
        sources.retain(|source| source.len() > slice.start);
        for source in &sources {
            let part = slice.start..slice.end.min(source.len());
            operator.apply_text(&mut buffer, source, part.clone()).await?;
            give_way_after(call, &part).await;
        }
        result.write(slice.start, &buffer).await?;
    }
    if computed < longest {
        result.write(longest - 1, &[0]).await?;
    }
    db.notify(Class::STRING, "set", destination);
    Ok(())
}
