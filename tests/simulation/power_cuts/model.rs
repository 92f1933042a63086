//! What a store may show, given the transactions that it has run and what it has said of them.
//!
//! Each key has a history of versions. A transaction is *settled* once it is acknowledged or any
//! of its writes is seen, and with it everything that it built on. A read may return a key's last
//! settled version or a later one. After a crash, every key must be at its last settled version.

use std::ops::RangeInclusive;

/// A value, told from all others by its id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub id: u64,
    pub expires_ms: Option<u64>,
}

#[derive(Clone)]
struct Version {
    value: Option<Value>,
    writer: Option<usize>,
}

#[derive(Clone)]
struct Transaction {
    /// For each key that it locked, the version that it wrote, or else read.
    versions: Vec<(usize, usize)>,
    was_refused: bool,
}

pub type Verdict = Result<(), String>;

#[derive(Clone)]
pub struct Model {
    histories: Vec<Vec<Version>>,
    settled: Vec<usize>,
    transactions: Vec<Transaction>,
}

impl Version {
    /// Whether a read during `time` could return `seen` from this version.
    fn explains(&self, seen: Option<u64>, time: &RangeInclusive<u64>) -> bool {
        let Some(value) = self.value else { return seen.is_none() };
        let expires_ms = value.expires_ms.unwrap_or(u64::MAX);
        match seen {
            Some(id) => id == value.id && *time.start() < expires_ms,
            None => expires_ms <= *time.end(),
        }
    }
}

impl Model {
    pub fn new(keys: usize) -> Self {
        let histories = (0..keys).map(|_| vec![Version { value: None, writer: None }]).collect();
        Self { histories, settled: vec![0; keys], transactions: Vec::new() }
    }

    /// The oldest version that a read starting now may return.
    pub fn floor(&self, key: usize) -> usize {
        self.settled[key]
    }

    /// The version that a transaction holding the key must see.
    pub fn latest(&self, key: usize) -> usize {
        self.histories[key].len() - 1
    }

    /// The first version from `floor` on that a read during `time` could have got `seen` from.
    pub fn explain(
        &self,
        key: usize,
        floor: usize,
        seen: Option<u64>,
        time: &RangeInclusive<u64>,
    ) -> Result<usize, String> {
        let history = &self.histories[key];
        (floor..history.len()).find(|at| history[*at].explains(seen, time)).ok_or_else(|| {
            let allowed: Vec<_> = history[floor..].iter().map(|version| version.value).collect();
            format!("key {key} showed {seen:?} during {time:?}, but may be only {allowed:?}")
        })
    }

    /// Records a transaction on `keys` at its place in their histories, and returns its number.
    pub fn run(&mut self, keys: &[usize], writes: &[(usize, Option<Value>)], now_ms: u64) -> usize {
        let number = self.transactions.len();
        for &(key, value) in writes {
            // Deleting what is not there changes nothing that a later transaction could build on.
            let is_absent =
                self.histories[key][self.latest(key)].explains(None, &(now_ms..=now_ms));
            if value.is_some() || !is_absent {
                self.histories[key].push(Version { value, writer: Some(number) });
            }
        }
        let versions = keys.iter().map(|key| (*key, self.latest(*key))).collect();
        self.transactions.push(Transaction { versions, was_refused: false });
        number
    }

    /// Notes a definite error: the transaction must never be seen, nor built on from now on.
    pub fn refuse(&mut self, number: usize) {
        self.transactions[number].was_refused = true;
        for (key, _) in &self.transactions[number].versions {
            self.histories[*key].pop_if(|version| version.writer == Some(number));
        }
    }

    pub fn acknowledge(&mut self, number: usize) -> Verdict {
        if self.transactions[number].was_refused {
            return Err(format!("transaction {number} was refused, yet took effect"));
        }
        let versions = self.transactions[number].versions.clone();
        versions.into_iter().try_for_each(|(key, version)| self.settle(key, version))
    }

    pub fn settle(&mut self, key: usize, version: usize) -> Verdict {
        while self.settled[key] < version {
            self.settled[key] += 1;
            if let Some(writer) = self.histories[key][self.settled[key]].writer {
                self.acknowledge(writer)?;
            }
        }
        Ok(())
    }

    /// Checks that two recoveries of the same drives agree on every value that cannot have expired.
    pub fn compare(&self, other: &Self) -> Verdict {
        let lasting =
            |history: &Vec<Version>| history[0].value.filter(|it| it.expires_ms.is_none());
        let mut pairs = self.histories.iter().zip(&other.histories);
        match pairs.position(|(ours, theirs)| lasting(ours) != lasting(theirs)) {
            Some(key) => Err(format!("key {key} depends on whether the snapshot is used")),
            None => Ok(()),
        }
    }

    /// For a crash under buffered durability, which may lose any acknowledged write.
    pub fn unsettle(&mut self) {
        self.settled.fill(0);
    }

    /// Checks what every key showed after a restart, and makes that the start of a new history.
    pub fn recover(&mut self, seen: &[Option<u64>], time: &RangeInclusive<u64>) -> Verdict {
        // Settling one key's version can raise other keys' floors, so go round until none moves.
        loop {
            let before = self.settled.clone();
            for (key, seen) in seen.iter().enumerate() {
                self.settle(key, self.explain(key, self.floor(key), *seen, time)?)?;
            }
            if before == self.settled {
                break;
            }
        }
        for ((history, settled), seen) in self.histories.iter_mut().zip(&self.settled).zip(seen) {
            *history = vec![Version { value: seen.and(history[*settled].value), writer: None }];
        }
        self.unsettle();
        self.transactions.clear();
        Ok(())
    }
}
