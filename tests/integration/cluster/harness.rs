//! Clusters of real nodes, and the faults that can be done to them.
//!
//! Each node has a loopback address of its own and fixed ports, so it restarts where it was.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::Value;

use super::relay::Relays;
use crate::common::{Node, PATIENCE, Process, drumlin};

/// The namespace `test`, for Aerospike clients. Settings may be added after it.
pub const TEST: &str = "[namespace.test]\nfiles = ['test.dat']\nfilesize = '256MiB'\n";

// Below the ports that the kernel hands out.
const CLAIM_PORT: u16 = 23999;
const AEROSPIKE_PORT: u16 = 23000;
const FABRIC_PORT: u16 = 23001;
const RELAY_PORT: u16 = 23002;
const ADMIN_PORT: u16 = 23003;
const FIRST_REDIS_PORT: u16 = 23100;

/// A namespace for Redis clients, in this `redis-mode`. Settings may be added after it.
pub fn redis_namespace(name: &str, mode: &str) -> String {
    format!(
        "[namespace.{name}]\nfiles = ['{name}.dat']\nfilesize = '256MiB'\n\
         redis = 'REDIS_ADDRESS'\nredis-mode = '{mode}'\n"
    )
}

/// Waits until `attempt` succeeds, or fails with its last complaint.
#[track_caller]
pub fn eventually<T>(attempt: impl FnMut() -> Result<T, String>) -> T {
    within(2 * PATIENCE, attempt)
}

#[track_caller]
fn within<T>(patience: Duration, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let deadline = Instant::now() + patience;
    loop {
        match attempt() {
            Ok(outcome) => return outcome,
            Err(complaint) => assert!(Instant::now() < deadline, "{complaint}"),
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// What a node's file says, apart from its addresses.
#[derive(Clone)]
pub struct Settings {
    pub io: &'static str,
    pub threads: usize,
    pub secret: &'static str,
    /// More lines for `[cluster]`; `None` is a lone node.
    pub cluster: Option<String>,
    /// Whole tables, such as [`TEST`].
    pub namespaces: String,
}

impl Settings {
    pub fn new(namespaces: &str) -> Self {
        let (cluster, namespaces) = (Some(String::new()), namespaces.to_owned());
        Self { io: "auto", threads: 1, secret: "the secret of a test", cluster, namespaces }
    }

    /// With these lines in `[cluster]`.
    pub fn with(self, lines: &str) -> Self {
        Self { cluster: Some(lines.to_owned()), ..self }
    }
}

pub struct Member {
    /// `None` while it is not running.
    pub process: Option<Process>,
    pub node: Node,
    /// Written to its file at each start and [reload](Cluster::reload).
    pub settings: Settings,
}

/// Nodes are numbered from 0. Dropping it kills them, and prints their logs if the test has failed.
pub struct Cluster {
    pub members: Vec<Member>,
    /// The first this many are the seeds.
    pub seeds: usize,
    relays: Option<Relays>,
    /// Keeps other tests off its block of addresses.
    claim: TcpListener,
}

impl Cluster {
    /// `count` nodes with these namespaces, running and settled.
    pub fn start(count: usize, namespaces: &str) -> Self {
        Self::new(count, &Settings::new(namespaces)).started()
    }

    /// `count` seeds, none of which is running.
    pub fn new(count: usize, settings: &Settings) -> Self {
        let block = || IpAddr::from([127, fastrand::u8(1..255), fastrand::u8(..), 254]);
        let claim = (0..100).find_map(|_| TcpListener::bind((block(), CLAIM_PORT)).ok()).unwrap();
        let mut cluster = Self { members: Vec::new(), seeds: count, relays: None, claim };
        (0..count).for_each(|_| _ = cluster.add(settings.clone()));
        cluster
    }

    /// Has the nodes talk through relays, which [`cut`](Self::cut) needs. For before they start.
    pub fn with_relays(mut self) -> Self {
        self.relays = Some(Relays::new());
        (0..self.members.len()).for_each(|number| self.relay_to(number));
        self
    }

    /// Starts every node that is not running, and waits until the cluster has settled.
    pub fn started(mut self) -> Self {
        self.start_all();
        self.settle();
        self
    }

    /// Makes one more node, which is not running. Returns its number.
    pub fn add(&mut self, settings: Settings) -> usize {
        self.members.push(Member { process: None, node: Node::new(settings.io, ""), settings });
        self.relay_to(self.members.len() - 1);
        self.members.len() - 1
    }

    /// Adds a node like the first, and waits until it is ready. Returns its number.
    pub fn join(&mut self) -> usize {
        let number = self.add(self.members[0].settings.clone());
        self.restart(number);
        number
    }

    /// Starts these nodes together, and waits until each is ready.
    pub fn start_nodes(&mut self, numbers: &[usize]) {
        let launched: Vec<_> = numbers.iter().map(|it| self.configured(*it).launch(&[])).collect();
        for (&number, starting) in numbers.iter().zip(launched) {
            let process = starting.ready();
            let process = process.unwrap_or_else(|log| panic!("{number} did not start:\n{log}"));
            self.members[number].process = Some(process);
        }
    }

    pub fn start_all(&mut self) {
        let stopped = (0..self.members.len()).filter(|it| self.members[*it].process.is_none());
        self.start_nodes(&stopped.collect::<Vec<_>>());
    }

    /// Starts a node that is not running, and waits until it is ready.
    pub fn restart(&mut self, number: usize) {
        self.start_nodes(&[number]);
    }

    /// Sends SIGKILL, and waits for it to take effect.
    pub fn kill(&mut self, number: usize) {
        self.members[number].process.take().unwrap().kill();
    }

    /// Sends SIGKILL to all before waiting for any.
    pub fn kill_all(&mut self) {
        self.running().for_each(|number| self.process(number).signal(Signal::KILL));
        self.members.iter_mut().for_each(|member| member.process = None);
    }

    /// Sends SIGTERM, and waits for a clean exit.
    pub fn stop(&mut self, number: usize) {
        let (status, log) = self.members[number].process.take().unwrap().stop();
        assert!(status.success(), "{log}");
    }

    pub fn pause(&self, number: usize) {
        self.process(number).signal(Signal::STOP);
    }

    pub fn resume(&self, number: usize) {
        self.process(number).signal(Signal::CONT);
    }

    /// Holds back whatever one node sends to another, until [`heal`](Self::heal).
    pub fn cut(&self, from: usize, to: usize) {
        self.relays.as_ref().expect("see `with_relays`").cut((self.ip(from), self.ip(to)));
    }

    /// Cuts a node off from every other, both ways. Its clients still reach it.
    pub fn isolate(&self, number: usize) {
        for other in (0..self.members.len()).filter(|other| *other != number) {
            self.cut(number, other);
            self.cut(other, number);
        }
    }

    pub fn heal(&self) {
        self.relays.iter().for_each(Relays::heal);
    }

    /// Has a node take up its [`Member::settings`].
    pub fn reload(&self, number: usize) -> Result<String, String> {
        self.configured(number);
        self.process(number).reload()
    }

    /// Runs `drumlin` with these words against a node. Returns what it printed.
    pub fn run(&self, number: usize, words: &str) -> Result<String, String> {
        let admin = self.admin(number).to_string();
        let output = drumlin().args(words.split(' ')).args(["--admin", &admin]).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(printed) } else { Err(printed) }
    }

    /// The status code and the body with which a node answers a GET.
    pub fn get(&self, number: usize, path: &str) -> Result<(u16, String), String> {
        let settings = ureq::Agent::config_builder().proxy(None).http_status_as_error(false);
        let agent = ureq::Agent::from(settings.timeout_global(Some(PATIENCE)).build());
        let response = agent.get(format!("http://{}{path}", self.admin(number))).call();
        let read =
            response.and_then(|mut it| Ok((it.status().as_u16(), it.body_mut().read_to_string()?)));
        read.map_err(|error| format!("node {number}: {error}"))
    }

    /// The cluster as a node sees it.
    pub fn status(&self, number: usize) -> Result<Value, String> {
        match self.get(number, "/api/v1/cluster")? {
            (200, body) => Ok(serde_json::from_str(&body).unwrap()),
            (code, body) => Err(format!("node {number}: {code} {body}")),
        }
    }

    /// Waits until every running node sees just those as up, and every shard in sync at its
    /// wanted place. While a member is down, that takes its `repair-delay`.
    #[track_caller]
    pub fn settle(&self) {
        // Thousands of shards may have to move, each in several round trips.
        within(8 * PATIENCE, || {
            self.running().try_for_each(|number| {
                let status = self.status(number)?;
                let nodes = status["nodes"].as_array().unwrap();
                let up = nodes.iter().filter(|node| node["state"] != "down").count();
                let is_settled = status["is_settled"] == true && up == self.running().count();
                is_settled.then_some(()).ok_or_else(|| format!("node {number}: {status:#}"))
            })
        });
    }

    pub fn running(&self) -> impl Iterator<Item = usize> {
        (0..self.members.len()).filter(|number| self.members[*number].process.is_some())
    }

    pub fn process(&self, number: usize) -> &Process {
        self.members[number].process.as_ref().unwrap()
    }

    /// What the cluster calls a node that has been started.
    pub fn id(&self, number: usize) -> String {
        let identity = std::fs::read_to_string(self.members[number].node.path("work/node.toml"));
        identity.unwrap().parse::<toml::Table>().unwrap()["node"].as_str().unwrap().to_owned()
    }

    pub fn aerospike(&self, number: usize) -> SocketAddr {
        (self.ip(number), AEROSPIKE_PORT).into()
    }

    /// Where a running node serves a namespace that it started with.
    pub fn redis(&self, number: usize, namespace: &str) -> SocketAddr {
        self.process(number).redis[namespace]
    }

    pub fn admin(&self, number: usize) -> SocketAddr {
        (self.ip(number), ADMIN_PORT).into()
    }

    /// A node's folder, with its file brought up to date.
    pub fn configured(&self, number: usize) -> &Node {
        let (Member { node, settings, .. }, ip) = (&self.members[number], self.ip(number));
        let Settings { io, threads, secret, cluster, namespaces } = settings;
        let port = if self.relays.is_some() { RELAY_PORT } else { FABRIC_PORT };
        let mut text = format!(
            "[service]\nwork-directory = 'work'\nthreads = {threads}\nlog-format = 'json'\n\
             io = '{io}'\n[network]\naerospike = '{ip}:{AEROSPIKE_PORT}'\n\
             admin = '{ip}:{ADMIN_PORT}'\nfabric = '{ip}:{FABRIC_PORT}'\n\
             fabric-access-address = '{ip}:{port}'\n{namespaces}\n"
        );
        if let Some(lines) = cluster {
            let seeds: Vec<_> =
                (0..self.seeds).map(|it| format!("{}:{port}", self.ip(it))).collect();
            text += &format!(
                "[cluster]\nname = 'test'\nseeds = {seeds:?}\nsecret = '{secret}'\n{lines}"
            );
        }
        for port in (FIRST_REDIS_PORT..).take(text.matches("REDIS_ADDRESS").count()) {
            text = text.replacen("REDIS_ADDRESS", &format!("{ip}:{port}"), 1);
        }
        std::fs::write(node.path("drumlin.toml"), text).unwrap();
        node
    }

    fn relay_to(&self, number: usize) {
        let at = |port| SocketAddr::new(self.ip(number), port);
        self.relays.iter().for_each(|relays| relays.add(at(RELAY_PORT), at(FABRIC_PORT)));
    }

    fn ip(&self, number: usize) -> IpAddr {
        let IpAddr::V4(block) = self.claim.local_addr().unwrap().ip() else { unreachable!() };
        let [a, b, c, _] = block.octets();
        [a, b, c, number as u8 + 1].into()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for number in self.running().filter(|_| std::thread::panicking()) {
            let process = self.process(number);
            eprintln!("--- node {number}\n{}{}", process.start_log, process.unread_log());
        }
    }
}
