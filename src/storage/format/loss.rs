//! The marker that stands in for a damaged record once its block has been reused.

use crate::record::{Digest, OwnedRecord, Record, RecordWriter, TooLarge};

/// The keys with a digest prefix are lost, apart from some.
#[derive(Clone, Debug)]
pub struct Loss {
    pub prefix: u32,
    /// Those whose latest version, or absence, is known.
    pub spared: Vec<Digest>,
}

impl Loss {
    pub fn encode(&self) -> Result<OwnedRecord, TooLarge> {
        let mut writer = RecordWriter::marker(Digest::from_prefix(self.prefix));
        self.spared.iter().for_each(|digest| writer.extend(&digest.0));
        writer.finish()
    }

    pub fn decode(marker: &Record<'_>) -> Self {
        let spared = marker.value.as_chunks().0.iter().copied().map(Digest).collect();
        Self { prefix: marker.header.digest.prefix(), spared }
    }
}
