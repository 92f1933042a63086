//! How many of a store's blocks are kept open or spare. From about 140 blocks up, at most 3%.

/// The most blocks that one writer fills at once, each with records of a similar lifetime.
pub const MOST_LANES: usize = 4;
const BLOCKS_PER_STREAM: usize = 150;
/// Cleaning a record costs a fraction of serving one.
const STREAMS_PER_CLEANER: usize = 4;

#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub streams: usize,
    pub cleaners: usize,
    pub lanes: usize,
    /// Free blocks that values may not take: one for each cleaner, and the rest for deletes too.
    pub reserve: usize,
    /// Free blocks beyond the reserve that cleaning keeps in hand, so that writers need not wait.
    pub headroom: usize,
}

impl Geometry {
    pub fn new(blocks: usize, workers: usize) -> Self {
        let streams = (blocks / BLOCKS_PER_STREAM).clamp(1, workers);
        let cleaners = streams.div_ceil(STREAMS_PER_CLEANER);
        Self {
            streams,
            cleaners,
            lanes: (blocks / 60 / (streams + cleaners)).clamp(1, MOST_LANES),
            reserve: cleaners + (blocks / 400).clamp(1, 4 * streams),
            headroom: (streams + 2).min(blocks / 64),
        }
    }

    /// Whether a worker runs a cleaner.
    pub fn has_cleaner_on(&self, worker: usize) -> bool {
        worker.is_multiple_of(STREAMS_PER_CLEANER) && worker < self.streams
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_and_reserved_blocks_are_at_most_3_percent() {
        for (blocks, workers) in (140..20_000).flat_map(|n| [1, 2, 5, 64, 1024].map(|w| (n, w))) {
            let geometry = Geometry::new(blocks, workers);
            let Geometry { streams, cleaners, lanes, reserve, .. } = geometry;
            assert!(((streams + cleaners) * lanes + reserve) * 100 <= 3 * blocks, "{geometry:?}");
            assert_eq!((0..workers).filter(|n| geometry.has_cleaner_on(*n)).count(), cleaners);
        }
    }
}
