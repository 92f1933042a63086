//! The patterns of BY and GET, which turn an element into the name of a string or a hash field.

use memchr::{memchr, memmem};

use super::elements::Elements;
use crate::redis::Result;
use crate::redis::keyspace::{Db, Keyspace};
use crate::redis::value::{Hash, Kind, MAX_NAME_BYTES, Text};

/// How many keys are read from the device at once.
const PREFETCH_KEYS: usize = 256;

#[derive(Clone, Copy)]
pub enum Pattern<'a> {
    /// `#`.
    Element,
    /// One without a star, which finds nothing.
    Fixed,
    /// `prefix*suffix` or `prefix*suffix->field`.
    Key { prefix: &'a [u8], suffix: &'a [u8], field: Option<&'a [u8]> },
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let Some(star) = memchr(b'*', text) else {
            return if text == b"#" { Self::Element } else { Self::Fixed };
        };
        let (prefix, rest) = (&text[..star], &text[star + 1..]);
        match memmem::find(rest, b"->").map(|arrow| (&rest[..arrow], &rest[arrow + 2..])) {
            Some((suffix, field @ [_, ..])) => Self::Key { prefix, suffix, field: Some(field) },
            _ => Self::Key { prefix, suffix: rest, field: None },
        }
    }

    /// The key for `element`, unless no key could be so long.
    fn key(self, element: &[u8]) -> Option<Vec<u8>> {
        let Self::Key { prefix, suffix, .. } = self else { return None };
        let fits = prefix.len() + element.len() + suffix.len() <= MAX_NAME_BYTES;
        fits.then(|| [prefix, element, suffix].concat())
    }
}

/// What a pattern's key may hold.
#[derive(Clone)]
enum Target<'a> {
    Text(Text<'a>),
    Hash(Hash<'a>),
}

pub struct Lookups<'a> {
    db: Db<'a>,
    /// The destination and what it held before.
    preserved: Option<(&'a [u8], Option<Target<'a>>)>,
}

impl<'a> Lookups<'a> {
    pub fn new(db: Db<'a>) -> Self {
        Self { db, preserved: None }
    }

    /// Lets patterns find the present value of `key` even after it is replaced.
    pub async fn preserve(&mut self, key: &'a [u8]) -> Result<()> {
        self.preserved = Some((key, self.open(key).await?));
        Ok(())
    }

    /// Shows `visitor` each element with what each pattern finds for it.
    pub async fn visit_all(
        &self,
        keyspace: &Keyspace<'_>,
        elements: &mut Elements<'_>,
        patterns: &[Pattern<'_>],
        mut visitor: impl AsyncFnMut(&[u8], Option<&[u8]>) -> Result<()>,
    ) -> Result<()> {
        while let Some(batch) = elements.next_batch().await? {
            let mut pairs = batch.iter().flat_map(|it| patterns.iter().map(move |&p| (it, p)));
            loop {
                let step = pairs.by_ref().take(PREFETCH_KEYS);
                let step: Vec<_> =
                    step.map(|(it, pattern)| (it, pattern, pattern.key(it))).collect();
                if step.is_empty() {
                    break;
                }
                let keys: Vec<_> = step.iter().filter_map(|(.., key)| key.as_deref()).collect();
                self.db.prefetch(&keys).await?;
                for (element, pattern, key) in &step {
                    match (pattern, key) {
                        (Pattern::Element, _) => visitor(element, Some(element)).await?,
                        (Pattern::Key { field, .. }, Some(key)) => {
                            visitor(element, self.find(key, *field).await?.as_deref()).await?;
                        }
                        _ => visitor(element, None).await?,
                    }
                }
                if step.len() == PREFETCH_KEYS {
                    keyspace.give_way().await;
                }
            }
        }
        Ok(())
    }

    async fn find(&self, key: &[u8], field: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        match (self.open(key).await?, field) {
            (Some(Target::Text(text)), None) => text.to_vec(0..text.len()).await.map(Some),
            (Some(Target::Hash(hash)), Some(field)) => hash.get(field).await,
            _ => Ok(None),
        }
    }

    async fn open(&self, key: &[u8]) -> Result<Option<Target<'a>>> {
        if let Some((_, target)) = self.preserved.as_ref().filter(|(name, _)| *name == key) {
            return Ok(target.clone());
        }
        Ok(match self.db.kind(key).await? {
            Some(Kind::String) => self.db.get(key).await?.map(Target::Text),
            Some(Kind::Hash) => self.db.get(key).await?.map(Target::Hash),
            _ => None,
        })
    }
}
