//! The commands. Each family declares its own, and `table` lists the families.

mod arguments;
mod call;
mod collection;
mod connection;
mod definition;
mod hash;
mod list;
mod scripting;
mod set;
mod sorted_set;
pub mod table;

pub use call::Call;
pub(crate) use definition::command;
pub use definition::{Command, Flags, Keys};
pub use table::{Request, resolve};
