//! SORT's elements, a batch at a time.

use std::ops::Range;

use crate::redis::keyspace::Db;
use crate::redis::value::{Kind, List, Order, Set, SortedSet};
use crate::redis::{Error, Result};

const BATCH_ELEMENTS: usize = 256;
/// A batch ends with the element that takes it past this size.
const BATCH_BYTES: usize = 1 << 20;

pub enum Collection<'a> {
    Missing,
    List(List<'a>),
    Set(Set<'a>),
    SortedSet(SortedSet<'a>),
}

impl<'a> Collection<'a> {
    pub async fn open(db: Db<'a>, key: &[u8]) -> Result<Self> {
        let collection = match db.kind(key).await? {
            None => None,
            Some(Kind::List) => db.get(key).await?.map(Self::List),
            Some(Kind::Set) => db.get(key).await?.map(Self::Set),
            Some(Kind::SortedSet) => db.get(key).await?.map(Self::SortedSet),
            Some(Kind::String | Kind::Hash) => return Err(Error::WRONG_TYPE),
        };
        Ok(collection.unwrap_or(Self::Missing))
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Missing => 0,
            Self::List(list) => list.len(),
            Self::Set(set) => set.len(),
            Self::SortedSet(set) => set.len(),
        }
    }

    /// Fills `batch` from the places in `window`, which count in the direction of `order`.
    async fn read(&self, window: Range<u64>, order: Order, batch: &mut Batch) -> Result<()> {
        let range = match order {
            Order::Forward => window,
            Order::Backward => self.len() - window.end..self.len() - window.start,
        };
        match self {
            Self::Missing => {}
            Self::List(list) => {
                let mut reader = list.read(range, order);
                while reader.next().await?.is_some_and(|element| batch.add(element.into())) {}
            }
            Self::Set(set) => {
                let mut reader = set.read(range);
                while reader.next().await?.is_some_and(|member| batch.add(member.into())) {}
            }
            Self::SortedSet(set) => {
                let mut reader = set.read(range, order);
                while reader.next().await?.is_some_and(|(member, _)| batch.add(member.into())) {}
            }
        }
        Ok(())
    }
}

pub enum Elements<'a> {
    /// In the collection's own order, or its reverse. A set is only read forward.
    Stored { collection: Collection<'a>, window: Range<u64>, order: Order },
    /// The last first.
    Ranked(Vec<Vec<u8>>),
}

impl Elements<'_> {
    pub async fn next_batch(&mut self) -> Result<Option<Vec<Vec<u8>>>> {
        let mut batch = Batch::default();
        match self {
            Self::Stored { collection, window, order } => {
                collection.read(window.clone(), *order, &mut batch).await?;
                window.start += batch.elements.len() as u64;
            }
            Self::Ranked(elements) => while elements.pop().is_some_and(|it| batch.add(it)) {},
        }
        Ok(Some(batch.elements).filter(|elements| !elements.is_empty()))
    }
}

#[derive(Default)]
struct Batch {
    elements: Vec<Vec<u8>>,
    bytes: usize,
}

impl Batch {
    /// Returns whether there is room for more.
    fn add(&mut self, element: Vec<u8>) -> bool {
        self.bytes += element.len();
        self.elements.push(element);
        self.elements.len() < BATCH_ELEMENTS && self.bytes < BATCH_BYTES
    }
}
