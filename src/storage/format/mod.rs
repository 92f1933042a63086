//! The bytes on a device, as `storage-format.md` specifies them.

pub mod frame;
pub mod layout;
pub mod loss;
pub mod mirror;
pub mod superblock;
pub mod table;
