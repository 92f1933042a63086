//! One seed's run: for each type, a value grows into pages and shrinks again, amid random commands
//! from two clients and restarts of Drumlin.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use rustix::process::Signal;

use super::command::Command;
use super::judge;
use super::pair::{Mismatch, Pair, Verdict};
use super::templates::{FAMILIES, RARE, TIDES, Tide, UNPREDICTABLE};
use super::unpredictable;
use super::words::{DATABASES, Words};
use crate::common::Server;
use crate::redis::client::Value;
use crate::redis::real::RealRedis;

const CLIENTS: usize = 2;
const BURSTS_AT_HIGH_TIDE: usize = 5;
const EPISODES_IN_A_BURST: usize = 8;
const HISTORY_SHOWN: usize = 100;

/// The Drumlin that is compared.
pub trait Subject {
    /// Where one of the clients connects.
    fn address(&self, client: usize) -> SocketAddr;

    /// Ends the process that has the keys, and starts it again.
    fn restart(&mut self, signal: Signal);
}

impl Subject for Server {
    fn address(&self, _: usize) -> SocketAddr {
        self.redis_address()
    }

    fn restart(&mut self, signal: Signal) {
        self.process.end(signal);
        self.process = self.node.start();
    }
}

pub struct Run {
    words: Words,
    drumlin: Box<dyn Subject>,
    redis: RealRedis,
    is_7_0: bool,
    clients: Vec<Pair>,
    /// Which of the clients is sending.
    client: usize,
    history: Vec<Event>,
    coverage: Coverage,
}

#[derive(Default)]
pub struct Coverage {
    pub replies: usize,
    pub errors: usize,
    /// The kinds of key seen to go from inline to pages and back.
    pub crossed: BTreeSet<&'static str>,
}

struct Event {
    /// Without any, it may bear on every key.
    keys: Vec<Vec<u8>>,
    text: String,
}

impl Run {
    pub fn play(seed: u64, drumlin: impl Subject + 'static) -> Result<Coverage, String> {
        let mut run = Self {
            words: Words::new(seed),
            drumlin: Box::new(drumlin),
            redis: RealRedis::start(),
            is_7_0: RealRedis::is_7_0(),
            clients: Vec::new(),
            client: 0,
            history: Vec::new(),
            coverage: Coverage::default(),
        };
        match catch_unwind(AssertUnwindSafe(|| run.follow_tides())) {
            Ok(Ok(())) => Ok(run.coverage),
            Ok(Err(mismatch)) => Err(run.explain(&mismatch)),
            // Such as a reply that never came, or a restart that failed.
            Err(_) => Err(format!("the panic above came after these:\n{}", run.history_of(&[]))),
        }
    }

    fn follow_tides(&mut self) -> Verdict {
        self.connect();
        let mut tides = Vec::from_iter(TIDES);
        self.words.random.shuffle(&mut tides);
        let mut restarts = [Some(Signal::KILL), Some(Signal::TERM), None].repeat(2);
        self.words.random.shuffle(&mut restarts);
        for (tide, restart) in tides.into_iter().zip(restarts) {
            self.follow_tide(tide, restart)?;
        }
        self.compare_everything()
    }

    fn follow_tide(&mut self, tide: &Tide, restart: Option<Signal>) -> Verdict {
        let (it, db) = (format!("{}:0", tide.kind), self.words.pick(&DATABASES));
        self.words.it.clone_from(&it);
        self.select_everywhere(db)?;
        self.send_templates(&["DEL it", tide.rise])?;
        // Random commands soon destroy a large value, so a copy is kept to bring it back.
        self.send_templates(&["COPY it spare REPLACE"])?;
        for burst in 0..BURSTS_AT_HIGH_TIDE {
            self.burst(tide.families)?;
            if let Some(signal) = restart.filter(|_| burst == BURSTS_AT_HIGH_TIDE / 2) {
                self.restart(signal)?;
            }
            self.select_everywhere(db)?;
            if burst + 1 == BURSTS_AT_HIGH_TIDE || !self.is_paged(&it)? {
                self.send_templates(&["COPY spare it REPLACE"])?;
            }
        }
        let was_paged = self.is_paged(&it)?;
        self.send_templates(&[tide.ebb])?;
        let exists = self.send_templates(&["EXISTS it"])?[0] == "1";
        if was_paged && exists && !self.is_paged(&it)? {
            self.coverage.crossed.insert(tide.kind);
        }
        self.burst(tide.families)?;
        self.burst(FAMILIES)
    }

    fn restart(&mut self, signal: Signal) -> Verdict {
        self.history.push(Event { keys: Vec::new(), text: format!("restart after {signal:?}") });
        self.drumlin.restart(signal);
        self.connect();
        self.compare_everything()
    }

    fn is_paged(&mut self, key: &str) -> Verdict<bool> {
        let command = Command::literal(&format!("OBJECT ENCODING {key}"));
        let encoding = self.clients[self.client].ask_drumlin(&command)?;
        Ok(["quicklist", "hashtable", "skiplist", "raw"].iter().any(|large| encoding == *large))
    }

    fn connect(&mut self) {
        let open = |it| Pair::open(self.drumlin.address(it), self.redis.address, self.is_7_0);
        self.clients = (0..CLIENTS).map(open).collect();
    }

    fn select_everywhere(&mut self, db: &str) -> Verdict {
        (0..CLIENTS).try_for_each(|client| {
            self.client = client;
            self.send(&[Command::literal(&format!("SELECT {db}"))]).map(drop)
        })
    }

    /// Random episodes, whose commands are mostly from `favourites`.
    fn burst(&mut self, favourites: &[&[&str]]) -> Verdict {
        for _ in 0..EPISODES_IN_A_BURST {
            self.client = self.words.random.usize(..CLIENTS);
            match self.words.random.u8(..40) {
                0..10 => self.send_singly(favourites, 3)?,
                10..20 => self.send_pipeline(favourites)?,
                20..26 => self.send_transaction(favourites)?,
                26..28 => self.send_watched_transaction(favourites)?,
                28..36 => self.send_unpredictable()?,
                36..39 => self.change_protocol()?,
                _ => self.let_a_key_expire(favourites)?,
            }
        }
        Ok(())
    }

    fn random_command(&mut self, favourites: &[&[&str]], may_block: bool) -> Command {
        let words = &mut self.words;
        loop {
            let families = if words.one_in(4) { FAMILIES } else { favourites };
            let family = if may_block && words.one_in(300) { RARE } else { words.pick(families) };
            let mut command = Command::from_template(words.pick(family), words);
            if words.one_in(10) && !(self.is_7_0 && judge::has_other_errors_in_7_0(&command)) {
                command.spoil(words, may_block);
            }
            let is_too_new = self.is_7_0 && judge::is_new_since_7_0(&command);
            if !is_too_new && !judge::meets_a_bug_in_redis(&command) {
                return command;
            }
        }
    }

    fn send_singly(&mut self, favourites: &[&[&str]], count: usize) -> Verdict {
        (0..count).try_for_each(|_| {
            let command = self.random_command(favourites, true);
            self.send(&[command]).map(drop)
        })
    }

    fn send_pipeline(&mut self, favourites: &[&[&str]]) -> Verdict {
        let mut commands = Vec::new();
        for _ in 0..self.words.random.usize(2..30) {
            match self.words.one_in(20) {
                true => commands.extend(self.transaction(favourites)),
                false => commands.push(self.random_command(favourites, true)),
            }
        }
        self.send(&judge::without_misled_sorts(commands)).map(drop)
    }

    fn transaction(&mut self, favourites: &[&[&str]]) -> Vec<Command> {
        let mut commands = vec![Command::literal("MULTI")];
        for _ in 0..self.words.random.usize(..10) {
            commands.push(self.random_command(favourites, false));
        }
        if self.words.one_in(10) {
            let odd = "(MULTI | WATCH key | UNWATCH | SWAPDB db db | FLUSHDB | NOSUCHCOMMAND)";
            let at = self.words.random.usize(1..=commands.len());
            commands.insert(at, Command::from_template(odd, &mut self.words));
        }
        commands.push(Command::literal(if self.words.one_in(10) { "DISCARD" } else { "EXEC" }));
        judge::without_misled_sorts(commands)
    }

    fn send_transaction(&mut self, favourites: &[&[&str]]) -> Verdict {
        let commands = self.transaction(favourites);
        let together = self.words.pick(&[1, commands.len()]);
        commands.chunks(together).try_for_each(|commands| self.send(commands).map(drop))
    }

    fn send_watched_transaction(&mut self, favourites: &[&[&str]]) -> Verdict {
        let watcher = self.client;
        self.send_templates(&["WATCH {it | key}"])?;
        self.client = self.words.random.usize(..CLIENTS);
        for _ in 0..2 {
            let command = self.random_command(favourites, true);
            // Redis tells no watcher when a BITFIELD that fails has grown the string all the same.
            if !command.has("FAIL") {
                self.send(&[command])?;
            }
        }
        self.client = watcher;
        self.send_transaction(favourites)
    }

    fn send_unpredictable(&mut self) -> Verdict {
        let template = self.words.pick(UNPREDICTABLE);
        let mut command = Command::from_template(template, &mut self.words);
        let has_other_errors = self.is_7_0 && judge::has_other_errors_in_7_0(&command);
        if self.words.one_in(10) && !command.has("BY") && !has_other_errors {
            command.spoil_end(&mut self.words);
        }
        if self.is_7_0 && judge::is_new_since_7_0(&command) {
            return Ok(());
        }
        self.remember(&command, "");
        unpredictable::check(&mut self.clients[self.client], &command)
    }

    /// The reply names the server and the connection, so it is not compared.
    fn change_protocol(&mut self) -> Verdict {
        let hello = Command::from_template("HELLO (2 | 3)", &mut self.words);
        self.remember(&hello, "");
        self.clients[self.client].ask_redis(&hello);
        self.clients[self.client].ask_drumlin(&hello).map(drop)
    }

    fn let_a_key_expire(&mut self, favourites: &[&[&str]]) -> Verdict {
        let expire = Command::from_template("PEXPIRE (it | key) 1", &mut self.words);
        let key = expire.0[1].clone();
        self.send(&[expire])?;
        std::thread::sleep(Duration::from_millis(5));
        let candidates = (0..20).map(|_| self.random_command(favourites, true));
        let mut commands =
            Vec::from_iter(candidates.filter(|command| command.0.contains(&key)).take(1));
        // Until it is swept or replaced, DBSIZE may or may not count the key.
        commands.push(Command(vec![b"SETNX".into(), key.clone(), b"x".into()]));
        commands.push(Command(vec![b"DEL".into(), key]));
        self.send(&commands).map(drop)
    }

    /// Compares every key, and removes those that have come to hold another type than they are
    /// named for, which would otherwise turn most commands into errors.
    fn compare_everything(&mut self) -> Verdict {
        for db in DATABASES {
            self.select_everywhere(db)?;
            for key in self.send_templates(&["KEYS *", "DBSIZE"])?[0].leaves() {
                self.compare_key(key)?;
            }
        }
        Ok(())
    }

    fn compare_key(&mut self, key: &[u8]) -> Verdict {
        let on_key = |text: &str| {
            Command(
                text.split(' ')
                    .map(|word| if word == "_" { key } else { word.as_bytes() }.into())
                    .collect(),
            )
        };
        let kind = self.send(&[on_key("TYPE _"), on_key("PEXPIRETIME _")])?.remove(0).to_string();
        let read = on_key(match &*kind {
            "string" => "GET _",
            "list" => "LRANGE _ 0 -1",
            "hash" => "HGETALL _",
            "set" => "SMEMBERS _",
            _ => "ZRANGE _ 0 -1 WITHSCORES",
        });
        let client = &mut self.clients[self.client];
        let encoding = client.ask_redis(&on_key("OBJECT ENCODING _"));
        if encoding == "intset" || (kind == "hash" && encoding == "listpack") {
            // Applications do rely on the order of these.
            Mismatch::unless_equal(&read, &client.ask_drumlin(&read)?, &client.ask_redis(&read))?;
        }
        self.send(&[read])?;
        let is_named_for_a_type = TIDES.iter().any(|tide| key.starts_with(tide.kind.as_bytes()));
        if is_named_for_a_type && !key.starts_with(kind.as_bytes()) && !key.starts_with(b"lexicon")
        {
            self.send(&[on_key("DEL _")])?;
        }
        Ok(())
    }

    fn send_templates(&mut self, templates: &[&str]) -> Verdict<Vec<Value>> {
        let make = |template: &&str| Command::from_template(template, &mut self.words);
        let commands = Vec::from_iter(templates.iter().map(make));
        self.send(&commands)
    }

    fn send(&mut self, commands: &[Command]) -> Verdict<Vec<Value>> {
        for (at, command) in commands.iter().enumerate() {
            self.remember(command, if at > 0 { "+" } else { "" });
        }
        let replies = self.clients[self.client].compare(commands)?;
        self.coverage.replies += replies.len();
        self.coverage.errors += replies.iter().filter(|reply| reply.is_error()).count();
        Ok(replies)
    }

    fn remember(&mut self, command: &Command, mark: &str) {
        let text = format!("client {} {mark:1} {command}", self.client);
        self.history.push(Event { keys: command.keys().cloned().collect(), text });
    }

    fn explain(&self, Mismatch { command, why }: &Mismatch) -> String {
        let history = self.history_of(&Vec::from_iter(command.keys()));
        format!("{command}\n{why}\n\nThe latest on its keys; + continues a pipeline:\n{history}")
    }

    /// The latest events that bear on `keys`, or on anything if there are none.
    fn history_of(&self, keys: &[&Vec<u8>]) -> String {
        let bears_on_it = |event: &&Event| {
            keys.is_empty()
                || event.keys.is_empty()
                || event.keys.iter().any(|key| keys.contains(&key))
        };
        let events =
            Vec::from_iter(self.history.iter().filter(bears_on_it).map(|event| &*event.text));
        events[events.len().saturating_sub(HISTORY_SHOWN)..].join("\n")
    }
}
