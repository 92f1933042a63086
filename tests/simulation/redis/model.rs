//! One database of a few keys, and random commands on it whose effects it knows.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::{Client, Command, array, bulk, words};

const KEYS: [&str; 4] = ["a", "b", "c", "d"];

#[derive(Clone, PartialEq)]
enum Value {
    Text(Vec<u8>),
    List(Vec<Vec<u8>>),
    Hash(BTreeMap<Vec<u8>, Vec<u8>>),
    /// By member.
    Ranking(BTreeMap<Vec<u8>, u8>),
}

#[derive(Clone, Default, PartialEq)]
pub struct Database(BTreeMap<&'static str, Value>);

fn value(rng: &mut Rng) -> Vec<u8> {
    let most = [10, 10, 300, 300, 1500, 1500, 6000, 50_000][rng.usize(..8)];
    // Zeros too, since pages leave those out at their ends.
    [vec![rng.u8(..); rng.usize(..most)], vec![rng.u8(..2); rng.usize(..20)]].concat()
}

/// Long ones share their start, which makes for tall trees.
fn member(rng: &mut Rng) -> Vec<u8> {
    let number = rng.usize(..400);
    format!("{}{number}", "m".repeat([0, 0, 200, 1800][number % 4])).into_bytes()
}

fn ranked(ranking: &BTreeMap<Vec<u8>, u8>) -> Vec<Vec<u8>> {
    let mut members: Vec<_> = ranking.keys().cloned().collect();
    members.sort_by_key(|member| ranking[member]);
    members
}

/// A range within `length`, often at an end.
fn range(rng: &mut Rng, length: usize) -> std::ops::RangeInclusive<usize> {
    let mut end = || [0, length - 1, rng.usize(..length), rng.usize(..length)][rng.usize(..4)];
    let (a, b) = (end(), end());
    a.min(b)..=a.max(b)
}

impl Value {
    fn is_empty(&self) -> bool {
        match self {
            Self::Text(_) => false,
            Self::List(list) => list.is_empty(),
            Self::Hash(hash) => hash.is_empty(),
            Self::Ranking(ranking) => ranking.is_empty(),
        }
    }

    fn change(&mut self, key: &str, rng: &mut Rng) -> Command {
        let (count, choice) = ([1, 3, 40][rng.usize(..3)], rng.u8(..8));
        let choice = if self.is_empty() { 0 } else { choice };
        let (line, arguments): (_, Vec<_>) = match self {
            Self::Text(text) => {
                let (offset, bytes) =
                    (rng.usize(..text.len() + 40_000), [value(rng), vec![1]].concat());
                text.resize(text.len().max(offset + bytes.len()), 0);
                text[offset..][..bytes.len()].copy_from_slice(&bytes);
                (format!("SETRANGE {key} {offset}"), vec![bytes])
            }
            Self::List(list) => return change_list(list, key, rng, count, choice),
            Self::Hash(hash) if choice < 5 => {
                let pairs: Vec<_> = (0..count).map(|_| (member(rng), value(rng))).collect();
                hash.extend(pairs.clone());
                (format!("HSET {key}"), pairs.into_iter().flat_map(<[_; 2]>::from).collect())
            }
            Self::Hash(hash) => {
                let fields = rng.choose_multiple(hash.keys().cloned(), count);
                fields.iter().for_each(|field| drop(hash.remove(field)));
                (format!("HDEL {key}"), fields)
            }
            Self::Ranking(ranking) if choice < 6 => {
                let pairs: Vec<_> = (0..2 * count).map(|_| (member(rng), rng.u8(..3))).collect();
                ranking.extend(pairs.clone());
                let pair = |(member, score): (_, u8)| [score.to_string().into_bytes(), member];
                (format!("ZADD {key}"), pairs.into_iter().flat_map(pair).collect())
            }
            Self::Ranking(ranking) => {
                let ranks = range(rng, ranking.len());
                ranked(ranking)[ranks.clone()].iter().for_each(|it| _ = ranking.remove(it));
                (format!("ZREMRANGEBYRANK {key} {} {}", ranks.start(), ranks.end()), Vec::new())
            }
        };
        [words(&line), arguments].concat()
    }

    /// Commands that read all of it, and their replies.
    fn reads(&self, key: &str) -> (Vec<Command>, Vec<u8>) {
        let (line, reply) = match self {
            Self::Text(text) => (format!("GET {key}"), bulk(text)),
            Self::List(list) => (format!("LRANGE {key} 0 -1"), array(list)),
            Self::Ranking(ranking) => {
                let backwards: Vec<_> = ranked(ranking).into_iter().rev().collect();
                (format!("ZREVRANGE {key} 0 -1"), array(&backwards))
            }
            Self::Hash(hash) => {
                let get = [words(&format!("HMGET {key}")), hash.keys().cloned().collect()].concat();
                let values = array(&hash.values().cloned().collect::<Vec<_>>());
                let reply = [format!(":{}\r\n", hash.len()).into_bytes(), values].concat();
                return (vec![words(&format!("HLEN {key}")), get], reply);
            }
        };
        (vec![words(&line)], reply)
    }
}

fn change_list(
    list: &mut Vec<Vec<u8>>,
    key: &str,
    rng: &mut Rng,
    count: usize,
    choice: u8,
) -> Command {
    let values: Vec<_> = (0..if choice < 4 { count } else { 1 }).map(|_| value(rng)).collect();
    let line = match choice {
        0..3 => {
            list.extend(values.clone());
            format!("RPUSH {key}")
        }
        3 => {
            list.splice(..0, values.iter().rev().cloned());
            format!("LPUSH {key}")
        }
        4 => {
            let position = rng.usize(..list.len());
            list[position].clone_from(&values[0]);
            format!("LSET {key} {position}")
        }
        5 => {
            list.drain(..count.min(list.len()));
            return words(&format!("LPOP {key} {count}"));
        }
        6 => {
            let element = list[rng.usize(..list.len())].clone();
            list.retain(|other| *other != element);
            return [words(&format!("LREM {key} 0")), vec![element]].concat();
        }
        _ => {
            let kept = range(rng, list.len());
            *list = list[kept.clone()].to_vec();
            return words(&format!("LTRIM {key} {} {}", kept.start(), kept.end()));
        }
    };
    [words(&line), values].concat()
}

impl Database {
    /// A random command that succeeds, after applying it here.
    pub fn change(&mut self, rng: &mut Rng) -> Command {
        let [key, other] = [(); 2].map(|()| KEYS[rng.usize(..KEYS.len())]);
        let Some(held) = self.0.get_mut(key) else {
            let mut new = match rng.u8(..7) {
                0 => Value::Text(Vec::new()),
                1 | 2 => Value::List(Vec::new()),
                3 | 4 => Value::Hash(BTreeMap::new()),
                _ => Value::Ranking(BTreeMap::new()),
            };
            let command = new.change(key, rng);
            self.0.insert(key, new);
            return command;
        };
        let line = match rng.u8(..100) {
            0 => {
                self.0.clear();
                "FLUSHDB".to_owned()
            }
            1..3 => {
                self.0.remove(key);
                format!("DEL {key}")
            }
            3..5 => {
                let text = value(rng);
                *held = Value::Text(text.clone());
                return [words(&format!("SET {key}")), vec![text]].concat();
            }
            5..9 => {
                let moved = self.0.remove(key).unwrap();
                self.0.insert(other, moved);
                format!("RENAME {key} {other}")
            }
            9..11 if key != other => {
                let copy = held.clone();
                self.0.insert(other, copy);
                format!("COPY {key} {other} REPLACE")
            }
            11..15 => format!("EXPIRE {key} {}", rng.u32(100_000..200_000)),
            15..17 => format!("PERSIST {key}"),
            _ => {
                let command = held.change(key, rng);
                self.0.retain(|_, value| !value.is_empty());
                return command;
            }
        };
        words(&line)
    }

    pub fn keys(&self) -> usize {
        self.0.len()
    }

    /// Whether the database that `client` has selected holds just this.
    pub async fn is_held_by(&self, client: &mut Client<'_>) -> bool {
        let (mut commands, mut replies) =
            (vec![words("DBSIZE")], format!(":{}\r\n", self.keys()).into_bytes());
        for (more_commands, more_replies) in self.0.iter().map(|(key, value)| value.reads(key)) {
            commands.extend(more_commands);
            replies.extend(more_replies);
        }
        client.send(&commands).await == replies
    }
}
