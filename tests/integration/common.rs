//! Real servers for tests.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

/// Long enough for a loaded machine. Only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// The values of the `io` setting that every behaviour is tested under. The first is io_uring
/// wherever the machine allows it.
pub const IO_PATHS: [&str; 2] = ["auto", "portable"];

/// Storage for the namespace `test`, unless a test needs something particular.
pub const ONE_FILE: &str = "files = ['test.dat']\nfilesize = '4GiB'\n";

/// The setting that makes a namespace a Redis one, on any free port.
pub const REDIS: &str = "redis = '127.0.0.1:0'\n";

pub fn drumlin() -> Command {
    Command::new(env!("CARGO_BIN_EXE_drumlin"))
}

/// Like [`Process::reload`], for whatever is at `admin`.
pub fn reload(admin: SocketAddr) -> Result<String, String> {
    let output = drumlin().args(["reload", "--admin", &admin.to_string()]).output().unwrap();
    match output.status.code() {
        Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
        Some(1) => Err(String::from_utf8(output.stderr).unwrap()),
        _ => panic!("{output:?}"),
    }
}

/// A node's folder, holding its configuration and data.
pub struct Node {
    folder: TempDir,
    io: String,
}

impl Node {
    /// `namespace` is the body of `[namespace.test]`, and may go on to other tables.
    pub fn new(io: &str, namespace: &str) -> Self {
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let node = Self { folder, io: io.to_owned() };
        node.configure("", namespace);
        node
    }

    /// Rewrites the configuration, with `service` added to `[service]`.
    pub fn configure(&self, service: &str, namespace: &str) {
        let text = format!(
            "[service]\nwork-directory = 'work'\nthreads = 2\nlog-format = 'json'\nio = '{}'\n\
             {service}\n[network]\naerospike = '127.0.0.1:0'\nadmin = '127.0.0.1:0'\n\
             [namespace.test]\n{namespace}",
            self.io
        );
        std::fs::write(self.path("drumlin.toml"), text).unwrap();
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A subcommand that takes `--config`, given this node's.
    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = drumlin();
        command.args([subcommand, "--config"]).arg(self.path("drumlin.toml"));
        command
    }

    pub fn check_config(&self) -> Output {
        drumlin().arg("check-config").arg(self.path("drumlin.toml")).output().unwrap()
    }

    /// Starts the node and waits until it is ready, or returns all it printed before it exited.
    pub fn try_start(&self, options: &[&str]) -> Result<Process, String> {
        self.launch(options).ready()
    }

    /// Starts the node, and does not wait.
    pub fn launch(&self, options: &[&str]) -> Starting {
        let mut command = self.command("serve");
        let mut child = KillOnDrop(command.args(options).stderr(Stdio::piped()).spawn().unwrap());
        let log = BufReader::new(child.0.stderr.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            log.lines().map_while(Result::ok).try_for_each(|l| sender.send(l))
        });
        Starting { start_log: String::new(), lines, child }
    }

    pub fn start(&self) -> Process {
        self.try_start(&[]).unwrap_or_else(|log| panic!("the node did not start:\n{log}"))
    }
}

/// A running `drumlin serve`, killed when dropped.
pub struct Process {
    pub address: SocketAddr,
    pub admin: SocketAddr,
    /// The address of each Redis namespace that it started with.
    pub redis: HashMap<String, SocketAddr>,
    /// Its log up to and including the line that says it is ready.
    pub start_log: String,
    lines: Receiver<String>,
    child: KillOnDrop,
}

pub struct KillOnDrop(pub Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

/// A `drumlin serve` that may not be ready yet, killed when dropped.
pub struct Starting {
    start_log: String,
    lines: Receiver<String>,
    child: KillOnDrop,
}

impl Starting {
    /// The next line of its log that has `text` in it, unless it exits first.
    pub fn await_log(&mut self, text: &str) -> Option<String> {
        let deadline = Instant::now() + PATIENCE;
        let next = || self.lines.recv_timeout(deadline.duration_since(Instant::now())).ok();
        std::iter::from_fn(next)
            .inspect(|line| self.start_log += &format!("{line}\n"))
            .find(|line| line.contains(text))
    }

    /// Waits until it is ready, or returns all it printed before it exited.
    pub fn ready(mut self) -> Result<Process, String> {
        let Some(line) = self.await_log(r#""message":"ready""#) else { return Err(self.start_log) };
        let event: Value = serde_json::from_str(&line).unwrap();
        let field = |name| event[name].as_str().unwrap().parse().unwrap();
        let (address, admin) = (field("aerospike"), field("admin"));
        let pairs = event["redis"].as_str().unwrap().split(',').flat_map(|it| it.split_once('='));
        let redis = pairs.map(|(name, at)| (name.to_owned(), at.parse().unwrap())).collect();
        let Self { start_log, lines, child } = self;
        Ok(Process { address, admin, redis, start_log, lines, child })
    }
}

impl Process {
    /// What it has logged that has not been looked at yet.
    pub fn unread_log(&self) -> String {
        self.lines.try_iter().collect::<Vec<_>>().join("\n")
    }

    pub fn id(&self) -> u32 {
        self.child.0.id()
    }

    /// The status code of `GET /health`.
    pub fn health(&self) -> u16 {
        self.http_status("GET /health HTTP/1.0\r\n\r\n")
    }

    /// The status code with which the admin port answers `request`.
    pub fn http_status(&self, request: &str) -> u16 {
        let mut stream = TcpStream::connect(self.admin).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).unwrap();
        response.split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// Runs `drumlin reload`. Returns what it printed, as an error if it exited with status 1.
    pub fn reload(&self) -> Result<String, String> {
        reload(self.admin)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.id() as i32).unwrap(), signal).unwrap();
    }

    /// The next line of its log that has `text` in it.
    pub fn await_log(&self, text: &str) -> String {
        let mut lines = std::iter::from_fn(|| self.lines.recv_timeout(PATIENCE).ok());
        lines.find(|line| line.contains(text)).unwrap_or_else(|| panic!("never logged: {text}"))
    }

    /// Sends SIGTERM. Returns how it exited, and what it logged after it was ready.
    pub fn stop(mut self) -> (ExitStatus, String) {
        self.signal(Signal::TERM);
        let log: Vec<_> = std::iter::from_fn(|| self.lines.recv_timeout(PATIENCE).ok()).collect();
        assert!(log.last().is_some_and(|line| line.contains("stopped")), "{log:#?}");
        (self.child.0.wait().unwrap(), log.join("\n"))
    }

    /// Sends `signal` and waits for it to exit.
    pub fn end(&mut self, signal: Signal) {
        self.signal(signal);
        let status = self.child.0.wait().unwrap();
        assert!(status.success() || signal == Signal::KILL, "{status}");
    }

    /// Sends SIGKILL and waits for it to take effect.
    pub fn kill(self) {}
}

/// A running node with the namespace `test`, for tests that care about nothing else.
pub struct Server {
    pub process: Process,
    pub node: Node,
}

impl Server {
    /// `settings` are added to `[namespace.test]`.
    pub fn start(io: &str, settings: &str) -> Self {
        let node = Node::new(io, &format!("{ONE_FILE}{settings}"));
        Self { process: node.start(), node }
    }

    pub fn address(&self) -> SocketAddr {
        self.process.address
    }

    /// Like [`start`](Self::start), with `test` served to Redis clients.
    pub fn start_redis(io: &str, settings: &str) -> Self {
        Self::start(io, &format!("{REDIS}{settings}"))
    }

    pub fn redis_address(&self) -> SocketAddr {
        self.process.redis["test"]
    }

    /// Replaces the settings given to [`start`](Self::start), and reloads.
    pub fn reload_with(&self, settings: &str) -> Result<String, String> {
        self.node.configure("", &format!("{ONE_FILE}{settings}"));
        self.process.reload()
    }

    /// Kills it and starts it again, on new ports.
    pub fn crash_and_restart(self) -> Self {
        self.process.kill();
        Self { process: self.node.start(), node: self.node }
    }
}
