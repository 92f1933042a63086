//! Ways to look into a reply, whatever its type.

use std::str::FromStr;

use super::command::quote;
use crate::redis::client::Value;

const ITEMS_SHOWN: usize = 12;

impl Value {
    pub(super) fn is_error(&self) -> bool {
        matches!(self, Self::Error(_))
    }

    pub(super) fn parse<T: FromStr>(&self) -> Option<T> {
        self.to_string().parse().ok()
    }

    /// Its items, or none if it is not a collection.
    pub(super) fn parts(&self) -> &[Self] {
        match self {
            Self::Array(items) | Self::Map(items) | Self::Set(items) => items,
            _ => &[],
        }
    }

    pub(super) fn parts_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Array(items) | Self::Map(items) | Self::Set(items) => items,
            _ => &mut [],
        }
    }

    /// Its strings and doubles, however they are nested.
    pub(super) fn leaves(&self) -> Vec<&[u8]> {
        match self {
            Self::Bulk(bytes) => vec![bytes],
            Self::Double(text) => vec![text.as_bytes()],
            _ => self.parts().iter().flat_map(Self::leaves).collect(),
        }
    }

    /// Replaces each of those for which `change` has a new text.
    pub(super) fn change_leaves(&mut self, change: &impl Fn(&[u8]) -> Option<String>) {
        match self {
            Self::Bulk(bytes) => change(bytes).into_iter().for_each(|new| *bytes = new.into()),
            Self::Double(text) => change(text.as_bytes()).into_iter().for_each(|new| *text = new),
            _ => self.parts_mut().iter_mut().for_each(|part| part.change_leaves(change)),
        }
    }

    /// With its exact types, but not all of what is long.
    pub(super) fn summary(&self) -> String {
        let kind = match self {
            Self::Bulk(bytes) => return format!("${}", quote(bytes)),
            Self::Array(_) => "Array",
            Self::Map(_) => "Map",
            Self::Set(_) => "Set",
            _ => return format!("{self:?}"),
        };
        let shown = Vec::from_iter(self.parts().iter().take(ITEMS_SHOWN).map(Self::summary));
        format!("{kind} of {} [{}]", self.parts().len(), shown.join(" "))
    }

    /// The innermost parts in which it first differs from `other`, and the way to them.
    pub(super) fn first_difference(&self, other: &Self) -> String {
        let (ours, theirs) = (self.parts(), other.parts());
        if let Some(at) = ours.iter().zip(theirs).position(|(ours, theirs)| ours != theirs) {
            return format!("item {at}: {}", ours[at].first_difference(&theirs[at]));
        }
        let place = match (self, other) {
            (Self::Bulk(ours), Self::Bulk(theirs)) => {
                let same = ours.iter().zip(theirs).take_while(|(ours, theirs)| ours == theirs);
                format!("byte {}: ", same.count())
            }
            _ => String::new(),
        };
        format!("{place}{} for {}", self.summary(), other.summary())
    }
}
