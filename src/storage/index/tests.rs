use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::record::MAX_RECORD_BYTES;

/// A digest of partition 0xabc whose first `shared` ordering bytes are the same for all.
fn digest(rng: &mut Rng, shared: usize) -> Digest {
    let mut bytes = [0x77; 20];
    rng.fill(&mut bytes[2 + shared..]);
    bytes[..2].copy_from_slice(&[0xbc, rng.u8(..) << 4 | 0xa]);
    Digest(bytes)
}

fn meta(rng: &mut Rng) -> Meta {
    Meta {
        address: rng.u64(..ADDRESSABLE_BYTES / ALIGNMENT as u64),
        length: LengthClass::of(rng.usize(..=MAX_RECORD_BYTES)),
        generation: rng.u16(..),
        set: rng.u16(..SET_IDS as u16),
        has_key: rng.bool(),
        expiry: ExpiryClass::of(rng.bool().then(|| rng.u64(..1 << 45)), 0),
        is_recent: rng.bool(),
    }
}

#[test]
fn behaves_like_an_ordered_map_under_any_skew() {
    for shared in [0, 7, 12, 17] {
        let mut rng = Rng::with_seed(shared as u64);
        let digests: Vec<_> = (0..120_000).map(|_| digest(&mut rng, shared)).collect();
        let (mut tree, mut model) = (Tree::default(), BTreeMap::new());
        for insert_percent in [95, 40, 0] {
            for _ in 0..200_000 {
                let (digest, meta) = (digests[rng.usize(..digests.len())], meta(&mut rng));
                let key = Key::of(&digest);
                assert_eq!(tree.get(&digest), model.get(&key).map(|(_, meta)| *meta));
                let (old, expected) = if rng.u8(..100) < insert_percent {
                    (tree.insert(&digest, meta), model.insert(key, (digest, meta)))
                } else {
                    (tree.remove(&digest), model.remove(&key))
                };
                assert_eq!(old, expected.map(|(_, meta)| meta));
            }
            let start = digest(&mut rng, shared);
            let expected = model.range(Key::of(&start)..).map(|(_, pair)| *pair);
            let pairs = tree.entries_from(&start).map(|entry| (entry.digest(0xabc), entry.meta()));
            assert!(pairs.eq(expected));
            let all: Vec<_> = tree.entries_from(&Digest([0; 20])).copied().collect();
            assert_eq!(tree.len(), model.len());
            let keys = || model.values().filter(|(_, meta)| meta.set != PAGE_SET_ID);
            let expiring = keys().filter(|(_, meta)| meta.expiry != ExpiryClass::NEVER).count();
            let (objects, expiring) = (keys().count() as u64, expiring as u64);
            assert_eq!(tree.keys(), SetUsage { objects, expiring });
            tree = Tree::from_sorted(&all);
        }
        assert!(model.values().all(|(digest, meta)| tree.remove(digest) == Some(*meta)));
        assert!(tree.branches.is_empty());
    }
}

#[test]
fn stays_under_32_bytes_a_record_while_growing_in_any_order() {
    let mut rng = Rng::with_seed(1);
    let random: Vec<_> = (0..250_000).map(|_| digest(&mut rng, 0)).collect();
    let mut ascending = random[..80_000].to_vec();
    ascending.sort_by_key(Key::of);
    for digests in [random, ascending] {
        let mut tree = Tree::default();
        for (count, digest) in digests.iter().enumerate() {
            tree.insert(digest, meta(&mut rng));
            assert!(count < 5000 || tree.bytes() <= 32 * count, "{} at {count}", tree.bytes());
        }
    }
}

#[test]
fn memory_follows_the_live_keys() {
    let mut rng = Rng::with_seed(2);
    let digests: Vec<_> = (0..200_000).map(|_| digest(&mut rng, 0)).collect();
    let mut tree = Tree::default();
    digests.iter().for_each(|digest| _ = tree.insert(digest, meta(&mut rng)));
    digests[20_000..].iter().for_each(|digest| _ = tree.remove(digest));
    assert!(tree.bytes() <= 34 * 20_000, "{}", tree.bytes());
}

#[test]
fn a_length_class_covers_its_record_closely() {
    for bytes in (40..100_000).chain([MAX_RECORD_BYTES]) {
        let class = LengthClass::of(bytes).bytes();
        assert!((bytes..bytes * 105 / 100 + ALIGNMENT).contains(&class), "{bytes} as {class}");
    }
}

#[test]
fn an_expiry_class_is_never_wrong_and_seldom_unsure() {
    let mut rng = Rng::with_seed(3);
    let base = 1_800_000_000_000;
    for _ in 0..200_000 {
        let distance = rng.u64(..) >> rng.u32(24..64);
        let expires = base - 1000 + distance;
        let now = base + if rng.bool() { rng.u64(..=2 * distance) } else { distance };
        match ExpiryClass::of(Some(expires), base).has_passed(base, now) {
            Some(passed) => assert_eq!(passed, expires <= now),
            None => assert!(expires.max(base).abs_diff(now) <= 128.max(distance / 256)),
        }
        let earliest = ExpiryClass::of(Some(expires), base).earliest_ms(base);
        assert!((0..=128.max(distance / 256)).contains(&(expires.max(base) - earliest)));
        assert_eq!(ExpiryClass::of(None, base).has_passed(base, now), Some(false));
    }
}
