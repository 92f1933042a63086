//! Commands on strings as arrays of bits. Bit 0 is the most significant of the first byte.

mod combine;
mod field;
mod search;
mod slot;

use std::ops::Range;

use super::{Call, Command, Keys, command};

const DESTINATION_AND_SOURCES: Keys = Keys::Range { first: 2, last: -1, step: 1 };

pub const COMMANDS: &[Command] = &[
    command!("bitcount", -2, READONLY, Keys::ONE, search::bitcount),
    command!("bitfield", -2, WRITE | DENYOOM, Keys::ONE, field::bitfield),
    command!("bitfield_ro", -2, READONLY | FAST, Keys::ONE, field::bitfield_ro),
    command!("bitop", -4, WRITE | DENYOOM, DESTINATION_AND_SOURCES, combine::bitop),
    command!("bitpos", -3, READONLY, Keys::ONE, search::bitpos),
    command!("getbit", 3, READONLY | FAST, Keys::ONE, field::getbit),
    command!("setbit", 4, WRITE | DENYOOM, Keys::ONE, field::setbit),
];

/// How much of a string is worked on before other requests get a turn.
const SLICE_BYTES: u64 = 256 << 10;

/// Follows the work on a range of bytes. Short strings are not worth a pause.
async fn give_way_after(call: &Call<'_>, range: &Range<u64>) {
    if range.end - range.start == SLICE_BYTES {
        call.keyspace.give_way().await;
    }
}

/// Cuts a range of bytes into slices.
fn slices(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(SLICE_BYTES as usize).map(move |start| start..end.min(start + SLICE_BYTES))
}
