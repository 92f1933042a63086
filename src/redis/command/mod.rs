//! The commands. Each family declares its own, and `table` lists the families.

pub mod arguments;
mod bitmap;
mod call;
mod client;
mod cluster;
mod collection;
mod config;
mod connection;
mod deadline;
mod definition;
mod hash;
mod help;
mod info;
mod introspection;
mod key;
mod list;
mod pubsub;
mod roles;
mod scripting;
mod sentinel;
mod server;
mod set;
mod sort;
mod sorted_set;
mod string;
pub mod table;

pub use call::Call;
pub(crate) use definition::command;
pub use definition::{Command, Flags, Keys};
pub use table::Request;
