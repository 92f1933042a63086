//! `math.random`, which after `math.randomseed` gives the same numbers as in Redis.

use super::register;
use crate::redis::script::vm::{Lua, Result, Table};

/// POSIX's `lrand48`.
#[derive(Clone, Copy, Default)]
pub struct Random(u64);

impl Random {
    pub fn unseeded() -> Self {
        Self(fastrand::u64(..))
    }

    fn seeded(seed: i32) -> Self {
        Self(u64::from(seed as u32) << 16 | 0x330E)
    }

    fn next(self) -> Self {
        Self(self.0.wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) & ((1 << 48) - 1))
    }

    fn fraction(self) -> f64 {
        f64::from((self.0 >> 17) as i32 % i32::MAX) / f64::from(i32::MAX)
    }
}

pub fn open(lua: &mut Lua, library: Table) {
    register(lua, library, &[("random", random), ("randomseed", randomseed)]);
}

fn random(lua: &mut Lua) -> Result<usize> {
    let random = &lua.locals().random;
    random.update(Random::next);
    let fraction = random.get().fraction();
    let (least, most) = match lua.argument_count() {
        0 => return lua.give(&[fraction.into()]),
        1 => (1, lua.int_argument(1)?),
        2 => (lua.int_argument(1)?, lua.int_argument(2)?),
        _ => return Err(lua.fail("wrong number of arguments")),
    };
    if least > most {
        return Err(lua.bad_argument(lua.argument_count(), "interval is empty"));
    }
    let (least, most) = (f64::from(least), f64::from(most));
    lua.give(&[((fraction * (most - least + 1.0)).floor() + least).into()])
}

fn randomseed(lua: &mut Lua) -> Result<usize> {
    let seed = lua.int_argument(1)?;
    lua.locals().random.set(Random::seeded(seed));
    Ok(0)
}
