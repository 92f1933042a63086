//! Running requests in one transaction, again and again until its locks are wide enough.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::Blocked;
use super::multi::Queue;
use crate::engine::{self, Worker};
use crate::redis::command::{Call, Command, Flags, Request};
use crate::redis::keyspace::{Declared, Keyspace, Mode, Name, Plan};
use crate::redis::value::Kind;
use crate::redis::{Abort, Client, Error, Protocol, Reply, Result, Service};

/// A pipeline's transaction ends early once its replies take this much.
pub const WINDOW_REPLY_BYTES: usize = 4 << 20;

const SCRIPT_SLICE: Duration = Duration::from_millis(5);

/// On whose behalf requests are run.
#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// The connection's own.
    Own,
    /// A waiter's, if this key holds this kind of value. No reply is written if it must wait on.
    Serving(&'a [u8], Kind),
}

/// One connection's turn at the executor.
pub struct Job<'a> {
    pub service: &'a Service,
    pub worker: &'a Worker,
    pub client: &'a mut Client,
    pub output: &'a mut Vec<u8>,
    /// Keys that now hold what someone waits for.
    pub ready: VecDeque<(Name, Kind)>,
    pub blocked: Option<Blocked>,
    pub has_remapped: bool,
}

type Keys<'k> = SmallVec<[Declared<'k>; 2]>;
/// For each request that has run: where its reply starts, and how long it took.
type Runs = SmallVec<[(usize, Duration); 2]>;

impl Job<'_> {
    /// Runs the first request and as many of the others as is wise. Returns how many that was.
    /// After an error, none has had any effect.
    pub async fn transact(
        &mut self,
        requests: &[Request<'_>],
        role: Role<'_>,
    ) -> Result<usize, Abort> {
        let mut started = Instant::now();
        let queue = self.client.state.queue.clone().filter(|_| requests[0].command.is_exec());
        let will_run = queue.as_ref().is_some_and(|queue| !queue.is_spoiled);
        let watched = self.client.state.watch.iter().filter(|_| will_run);
        let watched: Vec<_> = watched.flat_map(|watch| watch.keys.keys().cloned()).collect();
        let (mut keys, mut runs) = (Keys::new(), Runs::new());
        let mut plan = self.plan(requests, queue.as_deref(), &watched, &mut keys);
        let (start, db, protocol) = (self.output.len(), self.client.db, self.client.protocol);
        loop {
            let mut keyspace = Keyspace::new(self.service, self.worker, &plan);
            let attempt = async {
                keyspace.begin(&plan, &keys, &self.client.state.tickets).await?;
                self.run_all(&keyspace, requests, role, &mut started, &mut runs).await?;
                self.commit(&keyspace, requests[0], role, start).await
            };
            let Err(Error::Abort(abort)) = attempt.await else { break };
            self.output.truncate(start);
            runs.clear();
            (self.client.db, self.client.protocol) = (db, protocol);
            self.client.state.wish = None;
            if abort != Abort::Retry {
                self.client.state.reached_slot = keyspace.hash_slot();
                return Err(keyspace.explain(abort));
            }
            keyspace.widen(&mut plan);
        }
        if matches!(role, Role::Own) {
            for (request, (start, elapsed)) in requests.iter().zip(&runs) {
                let error = error_at(self.output, *start);
                self.service.record(self.worker, self.client, *request, *elapsed, error);
            }
        }
        Ok(runs.len())
    }

    /// The narrowest locks that will probably do. Also lists the keys.
    fn plan<'k>(
        &self,
        requests: &[Request<'k>],
        queue: Option<&'k Queue>,
        watched: &'k [Name],
        keys: &mut Keys<'k>,
    ) -> Plan {
        let (db, mut mode) = (self.client.db, Mode::Unlocked);
        let mut add = |command: &'static Command, args: &[&'k [u8]]| {
            let (before, is_read) = (keys.len(), !command.has(Flags::BLIND));
            if !command.has(Flags::PUBSUB) {
                keys.extend(command.keys(args).map(|key| Declared { db, key, is_read }));
            }
            mode = mode.max(match keys.len() - before {
                // What it does to the server could not be undone for another try.
                _ if queue.is_some() && acts_at_once(command) => Mode::Whole,
                _ if command.has(Flags::WRITE) => Mode::Exclusive,
                _ if command.has(Flags::SCRIPT) && !command.has(Flags::READONLY) => Mode::Exclusive,
                _ if queue.is_some() || command.has(Flags::SCRIPT) => Mode::Shared,
                0 => Mode::Unlocked,
                1 if command.has(Flags::READONLY) => Mode::Unlocked,
                _ => Mode::Shared,
            });
        };
        requests.iter().for_each(|request| add(request.command, request.args));
        queue.iter().flat_map(|it| &it.requests).for_each(|it| add(it.command, &it.args()));
        let blind =
            |name: &'k Name| Declared { db: name.number(), key: name.key(), is_read: false };
        keys.extend(watched.iter().map(blind));
        keys.dedup_by(|later, earlier| (later.db, later.key) == (earlier.db, earlier.key));
        // Only locks keep a client that may have seen part of an unflushed commit from missing
        // the rest.
        let is_settled =
            self.service.namespace().waits_for_flushes() && self.client.state.tickets.is_empty();
        if !keys.is_empty() && !is_settled {
            mode = mode.max(Mode::Shared);
        }
        let is_compound = queue.is_some() || requests[0].command.has(Flags::SCRIPT);
        Plan::new(mode, is_compound, self.client.state.scope.clone())
    }

    async fn run_all(
        &mut self,
        keyspace: &Keyspace<'_>,
        requests: &[Request<'_>],
        role: Role<'_>,
        started: &mut Instant,
        runs: &mut Runs,
    ) -> Result<()> {
        if let Role::Serving(key, kind) = role
            && Box::pin(keyspace.db(self.client.db).kind(key)).await? != Some(kind)
        {
            return Ok(());
        }
        let first_start = self.output.len();
        for &Request { command, args } in requests {
            let (start, reply) = (self.output.len(), Reply::new(self.output, self.client.protocol));
            let Self { service, worker, .. } = *self;
            keyspace.release_hash_slot();
            Call { args, command, reply, client: self.client, service, worker, keyspace }
                .run()
                .await?;
            let now = Instant::now();
            runs.push((start, now - std::mem::replace(started, now)));
            if self.output.len() - first_start > WINDOW_REPLY_BYTES {
                break;
            }
        }
        Ok(())
    }

    async fn commit(
        &mut self,
        keyspace: &Keyspace<'_>,
        request: Request<'_>,
        role: Role<'_>,
        reply_start: usize,
    ) -> Result<()> {
        let (shared, ready) = (&self.service.shared, &mut self.ready);
        let remapped = keyspace.commit(|db, key, kind| {
            shared.watchers.find(db, key, |is_touched| {
                is_touched.store(true, SeqCst);
                false
            });
            if let Some(kind @ (Kind::List | Kind::SortedSet)) = kind
                && shared.waiters.find(db, key, |waiter| waiter.kind == kind).is_some()
            {
                ready.push_back((Name::new(db, key), kind));
            }
        });
        for db in remapped.await? {
            self.has_remapped = true;
            for name in shared.waiters.names_in(db) {
                self.ready.extend([(name.clone(), Kind::List), (name, Kind::SortedSet)]);
            }
        }
        if let Some(wish) = self.client.state.wish.take() {
            let reply = self.output.split_off(reply_start);
            if matches!(role, Role::Own) {
                self.blocked = Some(Blocked::here(self.service, self.client, request, wish, reply));
            }
        }
        self.client.state.tickets = keyspace.unlock();
        Ok(())
    }

    /// Replies to a request whose transaction was dropped.
    pub fn refuse(&mut self, request: Request<'_>, abort: Abort) {
        let reason = match abort {
            Abort::Refused(text) => text.into_owned(),
            Abort::Storage(engine::Error::Full) => {
                "OOM command not allowed when used memory > 'maxmemory'. The namespace's devices or \
                 index are full."
                    .to_owned()
            }
            Abort::Storage(error @ engine::Error::WritesStopped) => format!("MISCONF {error}"),
            Abort::Storage(error @ engine::Error::TooFewCopies) => {
                format!("NOREPLICAS Not enough good replicas to write: {error}")
            }
            Abort::Storage(error) => {
                self.client.state.is_in_doubt |= error == engine::Error::OutcomeUnknown;
                format!("ERR {error}")
            }
            Abort::Retry => unreachable!("a transaction is tried until it has its locks"),
        };
        let text = match request.command.is_exec() {
            true => format!("EXECABORT Transaction discarded because of: {reason}"),
            false => reason,
        };
        Reply::new(self.output, self.client.protocol).error(text.as_bytes());
        self.service.record(
            self.worker,
            self.client,
            request,
            Duration::ZERO,
            Some(text.as_bytes()),
        );
    }
}

impl Call<'_> {
    /// Runs its handler, and writes the reply for any error that leaves the transaction whole.
    async fn run(&mut self) -> Result<()> {
        let (command, start) = (self.command, self.reply.output().len());
        if command.uses_keys() {
            self.keyspace.check_table()?;
        }
        self.keyspace.enter(command.has(Flags::READONLY), command.has(Flags::DENYOOM));
        let script_start = command.has(Flags::SCRIPT).then(Instant::now);
        let outcome = (command.handler)(self).await;
        if let Some(script_start) = script_start {
            Box::pin(self.account_for_script(script_start.elapsed())).await;
        }
        match outcome {
            Err(Error::Reply(text)) => {
                self.reply.output().truncate(start);
                self.reply.error(&text);
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// Whether a script called it.
    pub fn is_scripted(&self) -> bool {
        self.client.state.caller.is_some_and(|caller| caller.has(Flags::SCRIPT))
    }

    /// A long script gives way by itself, but a run of short ones would not.
    async fn account_for_script(&mut self, elapsed: Duration) {
        let unshared = &mut self.client.state.script_time;
        *unshared += elapsed;
        if *unshared > SCRIPT_SLICE {
            *unshared = Duration::ZERO;
            self.keyspace.give_way().await;
        }
    }

    /// Runs another command in this transaction, for EXEC or a script. Fails only to abort.
    pub async fn run_nested(
        &mut self,
        request @ Request { command, args }: Request<'_>,
        protocol: Protocol,
        output: &mut Vec<u8>,
    ) -> Result<()> {
        let Self { service, worker, keyspace, .. } = *self;
        keyspace.check_size().await?;
        let outer = self.client.state.caller.replace(self.command);
        let (started, start, reply) = (Instant::now(), output.len(), Reply::new(output, protocol));
        let outcome = Call { args, command, reply, client: self.client, service, worker, keyspace }
            .run()
            .await;
        self.client.state.caller = outer;
        outcome?;
        service.record(worker, self.client, request, started.elapsed(), error_at(output, start));
        Ok(())
    }
}

/// Whether it may change the server or the connection, which no transaction buffers.
fn acts_at_once(command: &Command) -> bool {
    command.has(Flags::ADMIN | Flags::NOSCRIPT) && !command.uses_keys() && !command.is_exec()
}

/// The text of the reply at `start`, if that is an error.
fn error_at(output: &[u8], start: usize) -> Option<&[u8]> {
    let text = output.get(start..)?.strip_prefix(b"-")?;
    Some(&text[..memchr::memchr(b'\r', text)?])
}
