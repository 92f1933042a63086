//! Lua scripts, as `EVAL` runs them. `docs/scripting.md` states what they can rely on.
//!
//! `run` borrows an interpreter from the thread's `pool` and drives it from the caller's
//! transaction. `entry`, `library` and the two conversions run inside it, on the stack that `vm`
//! gives it, and must keep to that module's rule about memory.

mod busy;
mod cache;
mod entry;
mod from_reply;
mod library;
mod pool;
mod run;
mod source;
mod to_reply;
mod vm;

use std::cell::{Cell, RefCell};

pub use self::cache::Tenure;
pub use self::run::{check, run};
pub use self::source::{Declared, Script, Sha};
use super::Protocol;

/// What the threads that serve a namespace share about its scripts.
#[derive(Default)]
pub struct Scripts {
    pub cache: cache::Cache,
    overdue: busy::Overdue,
}

impl Scripts {
    /// Whether some script has run past `busy-reply-threshold`.
    pub fn is_busy(&self) -> bool {
        self.overdue.exist()
    }

    /// Tells every such script to stop. Returns false if there is none.
    pub fn kill(&self) -> bool {
        self.overdue.kill()
    }
}

/// What the running script has outside Lua.
#[derive(Default)]
pub struct Locals {
    /// As `redis.setresp` chose it.
    protocol: Cell<Protocol>,
    random: Cell<library::Random>,
    /// Each command's reply on its way in, and then the script's on its way out.
    reply: RefCell<Vec<u8>>,
}
