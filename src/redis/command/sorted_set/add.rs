//! ZADD and ZINCRBY.

use bitflags::bitflags;
use smallvec::SmallVec;

use crate::redis::command::Call;
use crate::redis::command::arguments::{float, is};
use crate::redis::notify::Class;
use crate::redis::value::{NAMES_AT_ONCE, SortedSet};
use crate::redis::{Error, Result};

bitflags! {
    /// Named as in the command.
    #[derive(Clone, Copy)]
    struct Options: u8 {
        const NX = 1;
        const XX = 1 << 1;
        const GT = 1 << 2;
        const LT = 1 << 3;
        const CH = 1 << 4;
        const INCR = 1 << 5;
    }
}

impl Options {
    fn named(word: &[u8]) -> Option<Self> {
        Self::all().iter_names().find(|(name, _)| is(word, name)).map(|(_, option)| option)
    }

    fn check(self, pairs: usize) -> Result<()> {
        let complaint = if self.contains(Self::NX | Self::XX) {
            "ERR XX and NX options at the same time are not compatible"
        } else if (self & (Self::NX | Self::GT | Self::LT)).bits().count_ones() > 1 {
            "ERR GT, LT, and/or NX options at the same time are not compatible"
        } else if self.contains(Self::INCR) && pairs > 1 {
            "ERR INCR option supports a single increment-element pair"
        } else {
            return Ok(());
        };
        Err(Error::fixed(complaint))
    }

    /// The score that a member is to have, or `None` if an option forbids the change.
    fn decide(self, old: Option<f64>, given: f64) -> Result<Option<f64>> {
        let Some(old) = old else { return Ok((!self.contains(Self::XX)).then_some(given)) };
        if self.contains(Self::NX) {
            return Ok(None);
        }
        let new = if self.contains(Self::INCR) { old + given } else { given };
        if new.is_nan() {
            return Err(Error::fixed("ERR resulting score is not a number (NaN)"));
        }
        let is_forbidden =
            (self.contains(Self::GT) && new <= old) || (self.contains(Self::LT) && new >= old);
        Ok((!is_forbidden).then_some(new))
    }
}

pub async fn zadd(call: &mut Call<'_>) -> Result<()> {
    add(call, Options::empty()).await
}

pub async fn zincrby(call: &mut Call<'_>) -> Result<()> {
    add(call, Options::INCR).await
}

async fn add(call: &mut Call<'_>, mut options: Options) -> Result<()> {
    let (db, key, mut args) = (call.db(), call.args[1], &call.args[2..]);
    while let Some(option) = args.first().and_then(|word| Options::named(word)) {
        options |= option;
        args = &args[1..];
    }
    let (pairs @ [_, ..], []) = args.as_chunks() else { return Err(Error::SYNTAX) };
    options.check(pairs.len())?;
    let entries = pairs.iter().map(|&[score, member]| Ok((float(score)?, member)));
    let entries: SmallVec<[_; 8]> = entries.collect::<Result<_>>()?;

    let set = if options.contains(Options::XX) {
        db.get::<SortedSet>(key).await?
    } else {
        Some(db.get_or_create::<SortedSet>(key).await?)
    };
    let (mut added, mut changed, mut last_score) = (0_u64, 0_u64, None);
    if let Some(set) = set {
        for (count, &(given, member)) in entries.iter().enumerate() {
            if count % NAMES_AT_ONCE == 0 {
                set.prefetch_moves(&entries[count..entries.len().min(count + NAMES_AT_ONCE)])
                    .await?;
            }
            let old = set.score(member).await?;
            last_score = options.decide(old, given)?;
            if let Some(new) = last_score.filter(|&new| Some(new) != old) {
                set.insert(member, new).await?;
                added += u64::from(old.is_none());
                changed += 1;
            }
        }
    }

    let is_increment = options.contains(Options::INCR);
    if changed > 0 {
        db.notify(Class::SORTED_SET, if is_increment { "zincr" } else { "zadd" }, key);
    }
    if is_increment {
        super::reply_score(&mut call.reply, last_score);
    } else {
        call.reply.integer(if options.contains(Options::CH) { changed } else { added });
    }
    Ok(())
}
