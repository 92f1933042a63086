//! Working out what an unknown key or word was meant to be.

use super::error::Mistake;
use super::settings;
use super::value::Value;

/// Aerospike's and Redis's names for things that have another name here.
const ALIASES: &[(&str, &str)] = &[
    ("service-threads", "threads"),
    ("address", "aerospike"),
    ("port", "aerospike"),
    ("cluster-name", "name"),
    ("mesh-seed-address-port", "seeds"),
    ("migrate-fill-delay", "repair-delay"),
    ("cluster-node-timeout", "failure-timeout"),
    ("storage-engine", "storage"),
    ("commit-to-device", "durability"),
    ("password", "requirepass"),
    ("maxmemory-policy", "eviction"),
    ("lua-time-limit", "busy-reply-threshold"),
    ("client-output-buffer-limit", "pubsub-buffer-limit"),
];

/// The form in which keys and words are compared.
pub(super) fn normalized(word: &str) -> String {
    word.trim().to_lowercase().replace(['_', ' '], "-")
}

/// The candidate that `word` most likely misspells or abbreviates.
pub(super) fn nearest<'a>(
    word: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    let word = normalized(word);
    let abbreviates = |candidate: &str| word.len() > 2 && candidate.contains(&word);
    candidates
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&word, candidate), candidate))
        .filter(|&(likeness, candidate)| likeness >= 0.6 || abbreviates(candidate))
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// Explains an entry that is not among the `known` keys of its table. `place` is that table.
pub(super) fn unknown_key(entry: Value<'_>, place: &str, known: &[&'static str]) -> Mistake {
    let key = entry.key;
    let written = normalized(key);
    let alias = ALIASES.iter().find(|(alias, _)| *alias == written);
    let candidates = settings::all_keys().map(|(_, key)| key).chain(known.iter().copied());
    let hint = match alias.map(|&(_, key)| key).or_else(|| nearest(key, candidates)) {
        None => format!("expected one of {}", known.join(", ")),
        Some(meant) => match settings::all_keys().find(|&(_, key)| key == meant) {
            Some((home, _)) if !known.contains(&meant) => format!("`{meant}` belongs under {home}"),
            _ => format!("did you mean `{meant}`?"),
        },
    };
    entry.mistake(format_args!("unknown key `{key}` {place}; {hint}"))
}
