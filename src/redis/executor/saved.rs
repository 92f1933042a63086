//! A request that is kept to be run later.

use smallvec::SmallVec;

use crate::redis::command::{Command, Request};

pub struct Saved {
    pub command: &'static Command,
    bytes: Box<[u8]>,
    lengths: Box<[usize]>,
}

impl Saved {
    pub fn new(Request { command, args }: Request<'_>) -> Self {
        let lengths = args.iter().map(|arg| arg.len()).collect();
        Self { command, bytes: args.concat().into(), lengths }
    }

    pub fn args(&self) -> SmallVec<[&[u8]; 8]> {
        let mut rest = &self.bytes[..];
        self.lengths.iter().filter_map(|length| rest.split_off(..*length)).collect()
    }

    /// The memory that it takes.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + self.bytes.len() + size_of_val(&*self.lengths)
    }
}
