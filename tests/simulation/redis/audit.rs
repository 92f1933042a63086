//! Reads every collection as `storage-format.md` describes it, and accounts for every page.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Buf;
use drumlin::record::{CollectionId, Digest, PAGE_SET, PARTITIONS, varint};

use crate::machine::Node;

const PIECE_BYTES: u64 = 32 << 10;

/// What the index holds.
#[derive(Debug, Default, PartialEq)]
pub struct Census {
    pub keys: usize,
    pub pages: usize,
    pub tallest_tree: u8,
}

struct Walk<'a> {
    pages: &'a BTreeMap<Digest, (Option<u64>, Vec<u8>)>,
    id: CollectionId,
    reached: BTreeSet<Digest>,
    bytes: u64,
    runs: u64,
    is_ordered: bool,
    /// No later key may be below this.
    floor: Vec<u8>,
}

impl<'a> Walk<'a> {
    fn page(&mut self, number: u64) -> &'a [u8] {
        assert!(self.reached.insert(self.id.page(number)), "a page is named twice");
        &self.pages.get(&self.id.page(number)).expect("a page is missing").1
    }

    fn run(&mut self, first: u64, bytes: u64) {
        (0..bytes.div_ceil(PIECE_BYTES)).for_each(|piece| _ = self.page(first + piece));
        self.bytes += bytes;
    }

    /// Returns how many entries the leaves below have.
    fn node(&mut self, node: &[u8], is_root: bool) -> u64 {
        let width = if node.len() < 1 << 16 { 2 } else { 4 };
        let offset = |mut bytes: &[u8]| bytes.get_uint_le(width) as usize;
        let ends = node[offset(&node[node.len() - width..])..].chunks(width).map(offset);
        let (height, mut start, mut total) = (node[0], 1, 0);
        self.bytes += if is_root { 0 } else { node.len() - ends.len() * (width - 2) } as u64;
        for end in ends {
            let mut value = &node[std::mem::replace(&mut start, end)..end];
            let length = number(&mut value) as usize;
            let key = value.split_off(..length / 2).unwrap();
            if self.is_ordered && (height == 0 || total > 0) {
                assert!(*key >= *self.floor, "keys are out of order");
                self.floor = [key, &[0][..usize::from(height == 0)]].concat();
            }
            if length % 2 == 1 {
                self.run(number(&mut value), number(&mut value));
                self.runs += 1;
            }
            if height == 0 {
                total += 1;
                continue;
            }
            let (child, count) = (self.page(value.get_uint_le(5)), value.get_uint_le(5));
            assert_eq!((child[0] + 1, self.node(child, false)), (height, count));
            total += count;
        }
        assert!(total > 0, "a node is empty");
        total
    }
}

fn number(bytes: &mut &[u8]) -> u64 {
    varint::take(bytes).unwrap()
}

/// Panics unless the pages in the index are exactly those that the roots lead to.
pub async fn audit(node: &Node) -> Census {
    let (namespace, mut digests) = (node.namespace(), Vec::new());
    namespace.store().flush_accepted().await.unwrap();
    for partition in 0..PARTITIONS as u32 {
        let from = Digest::from_prefix(partition);
        namespace.store().list(from, usize::MAX, |listed| digests.push(listed.digest));
    }
    let (mut pages, mut roots) = (BTreeMap::new(), Vec::new());
    let reads = digests.iter().map(|digest| namespace.read(&node.workers[0], digest));
    for loaded in futures_util::future::try_join_all(reads).await.unwrap().into_iter().flatten() {
        let (header, value) = (loaded.record().header, loaded.record().value.to_vec());
        match header.set {
            PAGE_SET => drop(pages.insert(header.digest, (header.expires_ms, value))),
            _ => roots.push((header.generation, header.expires_ms, value)),
        }
    }
    pages.remove(&CollectionId([0; 13]).anchor());
    let mut census = Census { keys: roots.len(), pages: pages.len(), tallest_tree: 0 };
    for (tag, expires_ms, value) in roots.iter().filter(|root| root.0 & 16 != 0) {
        let (id, mut rest) = value.split_first_chunk().unwrap();
        let (id, is_ordered) = (CollectionId(*id), tag & 32 != 0);
        let [_, count, bytes, runs] = [(); 4].map(|()| number(&mut rest));
        let (reached, floor) = Default::default();
        let mut walk = Walk { pages: &pages, id, reached, bytes: 0, runs: 0, is_ordered, floor };
        if is_ordered {
            number(&mut rest);
        }
        if tag & 15 == 0 {
            walk.run(1, number(&mut rest));
        } else {
            census.tallest_tree = census.tallest_tree.max(rest[0] + 1);
            walk.node(rest, true);
        }
        assert_eq!([walk.reached.len() as u64, walk.bytes, walk.runs], [count, bytes, runs]);
        let reached = walk.reached;
        reached.iter().for_each(|page| drop(pages.remove(page)));
        assert_eq!(pages.remove(&id.anchor()).expect("an anchor is missing").0, *expires_ms);
    }
    assert_eq!(pages.len(), 0, "pages that no root leads to are in the index");
    census
}
