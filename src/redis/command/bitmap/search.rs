//! BITCOUNT and BITPOS.

use std::ops::{ControlFlow, Range};

use super::{give_way_after, slices};
use crate::redis::command::Call;
use crate::redis::command::arguments::{self, is};
use crate::redis::command::string::{ordered_range, string_range};
use crate::redis::value::Text;
use crate::redis::{Error, Result};

pub async fn bitcount(call: &mut Call<'_>) -> Result<()> {
    let (start, end, unit) = match &call.args[2..] {
        [] => (0, -1, BYTE),
        [start, end, unit @ ..] if unit.len() <= 1 => {
            (arguments::integer(start)?, arguments::integer(end)?, parse_unit(unit)?)
        }
        _ => return Err(Error::SYNTAX),
    };
    let mut count = 0;
    if let Some(text) = call.db().get::<Text>(call.args[1]).await? {
        let range = ordered_range(start, end, text.len() * BYTE / unit);
        visit_bits(call, &text, range.start * unit..range.end * unit, 0, |_, piece| {
            count += words(piece, 0).map(|word| u64::from(word.count_ones())).sum::<u64>();
            ControlFlow::Continue(())
        })
        .await?;
    }
    call.reply.integer(count);
    Ok(())
}

pub async fn bitpos(call: &mut Call<'_>) -> Result<()> {
    let seeks_one = match arguments::integer(call.args[2])? {
        0 => false,
        1 => true,
        _ => return Err(Error::fixed("ERR The bit argument must be 1 or 0.")),
    };
    let (start, unit, end) = match &call.args[3..] {
        [] => (0, BYTE, None),
        [start] => (arguments::integer(start)?, BYTE, None),
        [start, end, unit @ ..] if unit.len() <= 1 => {
            (arguments::integer(start)?, parse_unit(unit)?, Some(arguments::integer(end)?))
        }
        _ => return Err(Error::SYNTAX),
    };
    let Some(text) = call.db().get::<Text>(call.args[1]).await? else {
        call.reply.integer(if seeks_one { -1 } else { 0 });
        return Ok(());
    };
    let range = string_range(start, end.unwrap_or(-1), text.len() * BYTE / unit);
    let bits = range.start * unit..range.end * unit;
    // With no end given, the string counts as followed by zeros.
    let mut position = (!seeks_one && end.is_none() && !bits.is_empty()).then_some(bits.end);
    let filler = if seeks_one { 0 } else { u8::MAX };
    let skipped = u64::from_be_bytes([filler; 8]);
    visit_bits(call, &text, bits, filler, |offset, piece| {
        let Some((index, word)) =
            words(piece, filler).enumerate().find(|&(_, word)| word != skipped)
        else {
            return ControlFlow::Continue(());
        };
        position = Some(offset + index as u64 * 64 + u64::from((word ^ skipped).leading_zeros()));
        ControlFlow::Break(())
    })
    .await?;
    call.reply.integer(position.map_or(-1, u64::cast_signed));
    Ok(())
}

const BYTE: u64 = 8;

/// The bits in the unit of a range, given the argument that names it, if any.
fn parse_unit(arguments: &[&[u8]]) -> Result<u64> {
    match arguments {
        [] => Ok(BYTE),
        [word] if is(word, "BYTE") => Ok(BYTE),
        [word] if is(word, "BIT") => Ok(1),
        _ => Err(Error::SYNTAX),
    }
}

/// `bytes` as big-endian words, the last one padded with `filler`.
fn words(bytes: &[u8], filler: u8) -> impl Iterator<Item = u64> {
    let (whole, rest) = bytes.as_chunks();
    let mut last = [filler; 8];
    last[..rest.len()].copy_from_slice(rest);
    whole.iter().copied().chain([last]).map(u64::from_be_bytes)
}

/// Shows `visitor` the bytes that hold `bits`, in pieces, each with the number of its first bit.
/// Bits outside the range are replaced by those of `filler`.
async fn visit_bits(
    call: &Call<'_>,
    text: &Text<'_>,
    bits: Range<u64>,
    filler: u8,
    mut visitor: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
) -> Result<()> {
    let mut offset = bits.start / BYTE * BYTE;
    let mut visit_piece = |mut piece: &[u8]| {
        while let Some(&first) = piece.first() {
            let (before, remaining) = (bits.start.saturating_sub(offset), bits.end - offset);
            let whole = if before > 0 { 0 } else { piece.len().min((remaining / BYTE) as usize) };
            if whole > 0 {
                visitor(offset, &piece[..whole])?;
            } else {
                let inside = (u8::MAX >> before) & (u8::MAX << BYTE.saturating_sub(remaining));
                visitor(offset, &[(first & inside) | (filler & !inside)])?;
            }
            piece = &piece[whole.max(1)..];
            offset += whole.max(1) as u64 * BYTE;
        }
        ControlFlow::Continue(())
    };
    let mut flow = ControlFlow::Continue(());
    for slice in slices(bits.start / BYTE..bits.end.div_ceil(BYTE)) {
        text.visit(slice.clone(), |piece| {
            flow = visit_piece(piece);
            flow
        })
        .await?;
        if flow.is_break() {
            break;
        }
        give_way_after(call, &slice).await;
    }
    Ok(())
}
