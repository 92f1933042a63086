//! The letters of `notify-keyspace-events`.

bitflags::bitflags! {
    /// Kinds of keyspace notification, and the two kinds of channel that they can go to.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct EventClass: u16 {
        /// Commands on keys of any type, such as DEL and EXPIRE.
        const GENERIC = 1;
        /// String commands.
        const STRING = 1 << 1;
        /// List commands.
        const LIST = 1 << 2;
        /// Set commands.
        const SET = 1 << 3;
        /// Hash commands.
        const HASH = 1 << 4;
        /// Sorted-set commands.
        const SORTED_SET = 1 << 5;
        /// A key has expired.
        const EXPIRED = 1 << 6;
        /// A key was evicted.
        const EVICTED = 1 << 7;
        /// Accepted for Redis's sake; nothing sends these.
        const STREAM = 1 << 8;
        /// Likewise.
        const MODULE = 1 << 9;
        /// A key was made.
        const NEW = 1 << 10;
        /// Publish to `__keyspace@DB__:KEY`.
        const KEYSPACE = 1 << 11;
        /// Publish to `__keyevent@DB__:EVENT`.
        const KEYEVENT = 1 << 12;
        /// A read found no key.
        const KEY_MISS = 1 << 13;
    }
}

/// In the order that Redis shows them. `A` stands for the ten after it.
const LETTERS: [(u8, EventClass); 15] = [
    (b'A', EventClass::from_bits_retain(EventClass::NEW.bits() - 1)),
    (b'g', EventClass::GENERIC),
    (b'$', EventClass::STRING),
    (b'l', EventClass::LIST),
    (b's', EventClass::SET),
    (b'h', EventClass::HASH),
    (b'z', EventClass::SORTED_SET),
    (b'x', EventClass::EXPIRED),
    (b'e', EventClass::EVICTED),
    (b't', EventClass::STREAM),
    (b'd', EventClass::MODULE),
    (b'n', EventClass::NEW),
    (b'K', EventClass::KEYSPACE),
    (b'E', EventClass::KEYEVENT),
    (b'm', EventClass::KEY_MISS),
];

impl EventClass {
    /// The classes that `letters` name, unless one of them names none.
    pub fn from_letters(letters: &[u8]) -> Option<Self> {
        let class = |letter| LETTERS.iter().find(|(known, _)| known == letter).map(|it| it.1);
        letters.iter().map(class).collect()
    }

    /// The shortest way to write them.
    pub fn letters(mut self) -> String {
        let mut letters = String::new();
        for (letter, class) in LETTERS {
            if self.contains(class) {
                self.remove(class);
                letters.push(letter.into());
            }
        }
        letters
    }
}
