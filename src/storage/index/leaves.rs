//! A run of neighbouring leaves, kept nearly full by sharing entries among them.
//!
//! A B-tree that splits one leaf into two is 69% full. Here a full leaf first spreads its entries
//! over ever wider windows of neighbours, and only a full window gains a leaf, so leaves stay about
//! 97% full and the index grows a page at a time.

use std::cell::RefCell;
use std::ops::Range;

use super::entry::{Entry, Key};
use super::page::{PAGE_ENTRIES, Page};

/// Widths of window to try, each with the free slots per leaf that make it worth spreading.
const WINDOWS: [(usize, usize); 4] = [(3, 6), (7, 4), (15, 3), (WIDEST, 2)];
const WIDEST: usize = 32;
/// A window loses a leaf if the rest would keep this many free slots each. Enough above the
/// threshold for gaining one that a steady population does neither.
const SLACK_AFTER_SHRINKING: usize = 4;

thread_local! {
    static SCRATCH: RefCell<Vec<Entry>> = const { RefCell::new(Vec::new()) };
}

/// A page of sorted entries. Never empty while it is in a tree.
pub struct Leaf {
    /// The head of the first key, copied here so that searches need not touch the page.
    pub head: u64,
    length: usize,
    page: Page,
}

impl Leaf {
    pub fn holding(entries: &[Entry]) -> Self {
        let mut leaf = Self { head: 0, length: 0, page: Page::take() };
        leaf.fill(entries);
        leaf
    }

    pub fn entries(&self) -> &[Entry] {
        &self.page[..self.length]
    }

    pub fn entries_mut(&mut self) -> &mut [Entry] {
        &mut self.page[..self.length]
    }

    pub fn starts_at_or_before(&self, key: &Key) -> bool {
        self.head < key.head || (self.head == key.head && self.page[0].key() <= *key)
    }

    fn fill(&mut self, entries: &[Entry]) {
        self.page[..entries.len()].copy_from_slice(entries);
        self.set_length(entries.len());
    }

    fn set_length(&mut self, length: usize) {
        (self.length, self.head) = (length, self.page[0].key().head);
    }
}

/// Puts `entry` at position `slot` of leaf `at`.
pub fn insert(leaves: &mut Vec<Leaf>, at: usize, slot: usize, entry: Entry) {
    let leaf = &mut leaves[at];
    if leaf.length < PAGE_ENTRIES {
        leaf.page.copy_within(slot..leaf.length, slot + 1);
        leaf.page[slot] = entry;
        return leaf.set_length(leaf.length + 1);
    }
    let roomy = WINDOWS.iter().find_map(|&(width, slack)| {
        let window = window_around(leaves, at, width);
        (free_slots(&leaves[window.clone()]) >= slack * window.len()).then_some(window)
    });
    let extra = usize::from(roomy.is_none());
    let window = roomy.unwrap_or_else(|| window_around(leaves, at, WIDEST));
    let before: usize = leaves[window.start..at].iter().map(|leaf| leaf.length).sum();
    let count = window.len() + extra;
    spread(leaves, window, count, Some((before + slot, entry)));
}

/// Takes out the entry at position `slot` of leaf `at`. May leave `leaves` empty.
pub fn remove(leaves: &mut Vec<Leaf>, at: usize, slot: usize) {
    let leaf = &mut leaves[at];
    leaf.page.copy_within(slot + 1..leaf.length, slot);
    leaf.set_length(leaf.length - 1);
    if leaf.length == 0 {
        leaves.remove(at);
    } else if PAGE_ENTRIES - leaf.length > 2 * SLACK_AFTER_SHRINKING {
        let window = window_around(leaves, at, WIDEST);
        let fewer = window.len() - 1;
        if free_slots(&leaves[window.clone()]) >= PAGE_ENTRIES + SLACK_AFTER_SHRINKING * fewer {
            spread(leaves, window, fewer, None);
        }
    }
}

fn window_around(leaves: &[Leaf], at: usize, width: usize) -> Range<usize> {
    let end = (at.saturating_sub(width / 2) + width).min(leaves.len());
    end.saturating_sub(width)..end
}

fn free_slots(leaves: &[Leaf]) -> usize {
    leaves.iter().map(|leaf| PAGE_ENTRIES - leaf.length).sum()
}

/// Deals the window's entries, with a newcomer at its rank among them, evenly into `count` leaves.
fn spread(
    leaves: &mut Vec<Leaf>,
    window: Range<usize>,
    count: usize,
    newcomer: Option<(usize, Entry)>,
) {
    SCRATCH.with_borrow_mut(|entries| {
        entries.clear();
        leaves[window.clone()].iter().for_each(|leaf| entries.extend_from_slice(leaf.entries()));
        if let Some((rank, entry)) = newcomer {
            entries.insert(rank, entry);
        }
        let boundary = |leaf: usize| entries.len() * leaf / count;
        for leaf in 0..count {
            let share = &entries[boundary(leaf)..boundary(leaf + 1)];
            if leaf < window.len() {
                leaves[window.start + leaf].fill(share);
            } else {
                if leaves.len() == leaves.capacity() {
                    // Doubling would cost a fifth of a byte for each record.
                    leaves.reserve_exact(leaves.len() / 4 + 2);
                }
                leaves.insert(window.end, Leaf::holding(share));
            }
        }
        if count < window.len() {
            leaves.remove(window.end - 1);
        }
    });
}
