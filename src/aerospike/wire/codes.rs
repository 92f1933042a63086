//! The numbers that the protocol gives meaning to.

bitflags::bitflags! {
    /// The four flag bytes of a message, which clients call `info1` to `info4`.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        /// The command reads.
        const READ = 1 << 24;
        /// Return every bin.
        const GET_ALL = 1 << 25;
        /// A query that is expected to end soon.
        const SHORT_QUERY = 1 << 26;
        /// A batch of commands.
        const BATCH = 1 << 27;
        /// A write shipped from another data centre.
        const XDR = 1 << 28;
        /// Return no bins.
        const NO_BIN_DATA = 1 << 29;
        /// Consult every replica.
        const READ_ALL_REPLICAS = 1 << 30;
        /// The client accepts a compressed reply.
        const COMPRESS_REPLY = 1 << 31;

        /// The command writes.
        const WRITE = 1 << 16;
        /// Delete the record.
        const DELETE = 1 << 17;
        /// Write only if the header's generation equals the record's.
        const GENERATION_EQUAL = 1 << 18;
        /// Write only if the header's generation is greater than the record's.
        const GENERATION_GREATER = 1 << 19;
        /// A delete must survive a restart.
        const DURABLE_DELETE = 1 << 20;
        /// Write only if the record does not exist.
        const CREATE_ONLY = 1 << 21;
        /// A long query that accepts stale data.
        const RELAXED_QUERY = 1 << 22;
        /// Return a result for each operation, writes included.
        const RESPOND_ALL_OPS = 1 << 23;

        /// The last message of a reply that has many.
        const LAST = 1 << 8;
        /// The client need not wait for replicas.
        const COMMIT_MASTER = 1 << 9;
        /// A scan has finished one partition.
        const PARTITION_DONE = 1 << 10;
        /// Write only if the record exists.
        const UPDATE_ONLY = 1 << 11;
        /// Drop the record's other bins.
        const CREATE_OR_REPLACE = 1 << 12;
        /// Drop the record's other bins, and write only if it exists.
        const REPLACE_ONLY = 1 << 13;
        /// Two bits that choose the consistency of a read.
        const READ_CONSISTENCY = 3 << 14;

        /// Two bits that ask for an explanation beside an error code.
        const ERROR_VERBOSITY = 3 << 5;
    }
}

/// The outcome of a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ResultCode(pub u8);

impl ResultCode {
    /// Success.
    pub const OK: Self = Self(0);
    /// The server failed.
    pub const SERVER_ERROR: Self = Self(1);
    /// No such record.
    pub const NOT_FOUND: Self = Self(2);
    /// The generation check failed.
    pub const GENERATION: Self = Self(3);
    /// The request makes no sense.
    pub const PARAMETER: Self = Self(4);
    /// A create-only write found a record.
    pub const EXISTS: Self = Self(5);
    /// The node is not the partition's master. Only another node is told so, never a client.
    pub const NOT_MASTER: Self = Self(7);
    /// No room for the write.
    pub const SERVER_FULL: Self = Self(8);
    /// The write may or may not have been applied.
    pub const TIMEOUT: Self = Self(9);
    /// The partition has no master, or too few copies to take a write.
    pub const UNAVAILABLE: Self = Self(11);
    /// The operation does not suit the bin's type.
    pub const BIN_TYPE: Self = Self(12);
    /// The record or message is too large.
    pub const TOO_BIG: Self = Self(13);
    /// Too many writes are waiting on this key.
    pub const KEY_BUSY: Self = Self(14);
    /// The server does not implement this.
    pub const UNSUPPORTED: Self = Self(16);
    /// The key sent differs from the key stored.
    pub const KEY_MISMATCH: Self = Self(19);
    /// No such namespace.
    pub const NAMESPACE_NOT_FOUND: Self = Self(20);
    /// A bin's name is too long.
    pub const BIN_NAME: Self = Self(21);
    /// The server's state or settings forbid the command.
    pub const FORBIDDEN: Self = Self(22);
    /// A login, to a server that needs none.
    pub const SECURITY_NOT_ENABLED: Self = Self(52);
    /// Over a rate limit. Unlike after 14 and 18, clients neither retry nor shun the node.
    pub const QUOTA_EXCEEDED: Self = Self(83);
    /// A GeoJSON value is not valid.
    pub const INVALID_GEOJSON: Self = Self(160);
}

/// Kinds of field.
pub mod field {
    /// The namespace's name.
    pub const NAMESPACE: u8 = 0;
    /// The set's name.
    pub const SET: u8 = 1;
    /// The user's key: a [`particle`](super::particle) type, then its bytes.
    pub const KEY: u8 = 2;
    /// The record's digest.
    pub const DIGEST: u8 = 4;
    /// A batch: a 32-bit count of rows, a flag byte, then the rows.
    pub const BATCH: u8 = 41;
}

/// Kinds of operation.
pub mod op {
    /// Return a bin, or every bin if none is named.
    pub const READ: u8 = 1;
    /// Set a bin, or remove it with a null value.
    pub const WRITE: u8 = 2;
    /// Add to a number.
    pub const ADD: u8 = 5;
    /// Extend a string or blob at its end.
    pub const APPEND: u8 = 9;
    /// Extend a string or blob at its start.
    pub const PREPEND: u8 = 10;
    /// Renew the record's generation and lifetime.
    pub const TOUCH: u8 = 11;
    /// Remove every bin.
    pub const DELETE: u8 = 14;
}

/// Types of value.
pub mod particle {
    /// No value.
    pub const NULL: u8 = 0;
    /// A signed 64-bit integer.
    pub const INTEGER: u8 = 1;
    /// A 64-bit float.
    pub const FLOAT: u8 = 2;
    /// Text.
    pub const STRING: u8 = 3;
    /// Bytes.
    pub const BLOB: u8 = 4;
    /// The first of the blob types that name the language that serialised them.
    pub const JAVA_BLOB: u8 = 7;
    /// The last of them.
    pub const ERLANG_BLOB: u8 = 12;
    /// A vector of numbers, opaque to the server.
    pub const VECTOR: u8 = 16;
    /// One byte, 0 or 1.
    pub const BOOL: u8 = 17;
    /// A HyperLogLog sketch.
    pub const HLL: u8 = 18;
    /// A MessagePack map.
    pub const MAP: u8 = 19;
    /// A MessagePack array.
    pub const LIST: u8 = 20;
    /// A flag byte, a 16-bit count of 8-byte cells, the cells, then GeoJSON text.
    pub const GEOJSON: u8 = 23;
}

/// Values of a write's TTL that are not a number of seconds.
pub mod ttl {
    /// The namespace's default.
    pub const DEFAULT: u32 = 0;
    /// Never expire.
    pub const NEVER: u32 = u32::MAX;
    /// Keep the record's expiry.
    pub const UNCHANGED: u32 = u32::MAX - 1;
}
