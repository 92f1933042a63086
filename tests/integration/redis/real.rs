//! A real Redis, and the programs that come with it.

use std::env;
use std::fs;
use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::common::KillOnDrop;
use crate::install::{self, run, try_run};

const CONDA_PACKAGE: &str = "redis-server=7.4";
/// With the libraries that a small system may lack.
const DEBIAN_PACKAGES: &str = "redis-server redis-tools libatomic1 libjemalloc2 liblzf1";

struct Installation {
    server: PathBuf,
    libraries: Option<PathBuf>,
}

static INSTALLATION: LazyLock<Installation> = LazyLock::new(|| {
    if let Some(server) = env::var_os("REDIS_SERVER") {
        return Installation { server: server.into(), libraries: None };
    }
    let mut failures = String::new();
    for source in [from_conda_forge, from_debian, from_path] {
        match source() {
            Ok(installation) => return installation,
            Err(why) => failures += &format!("\n{why}"),
        }
    }
    panic!("found no Redis; set REDIS_SERVER to a redis-server 7.4{failures}")
});

fn from_conda_forge() -> Result<Installation, String> {
    let folder = install::folder("redis-conda", CONDA_PACKAGE.as_bytes(), |folder| {
        let mut create = Command::new("micromamba");
        create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge"]);
        try_run(create.arg("--prefix").arg(folder.join("env")).arg(CONDA_PACKAGE)).map(drop)
    })?;
    Ok(Installation { server: folder.join("env/bin/redis-server"), libraries: None })
}

fn from_debian() -> Result<Installation, String> {
    let folder = install::folder("redis-debian", DEBIAN_PACKAGES.as_bytes(), |folder| {
        // With package lists of its own, apt needs neither root nor an earlier update.
        let lists = TempDir::new_in(folder).unwrap();
        fs::create_dir(lists.path().join("partial")).unwrap();
        let apt = |action| {
            let mut apt = Command::new("apt-get");
            for setting in ["Dir::State::Lists", "Dir::Cache"] {
                apt.arg("-o").arg(format!("{setting}={}", lists.path().display()));
            }
            apt.arg(action).current_dir(folder);
            apt
        };
        try_run(&mut apt("update"))?;
        try_run(apt("download").args(DEBIAN_PACKAGES.split(' ')))?;
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.extension().is_some_and(|extension| extension == "deb") {
                try_run(Command::new("dpkg").arg("-x").arg(path).arg(folder))?;
            }
        }
        Ok(())
    })?;
    let libraries = folder.join(format!("usr/lib/{}-linux-gnu", env::consts::ARCH));
    Ok(Installation { server: folder.join("usr/bin/redis-server"), libraries: Some(libraries) })
}

fn from_path() -> Result<Installation, String> {
    try_run(Command::new("redis-server").arg("--version"))?;
    Ok(Installation { server: "redis-server".into(), libraries: None })
}

/// `redis-cli` or `redis-benchmark`, from beside the server.
pub fn program(name: &str) -> Command {
    command(&INSTALLATION.server.with_file_name(name))
}

fn command(path: &Path) -> Command {
    let mut command = Command::new(path);
    command.envs(INSTALLATION.libraries.iter().map(|folder| ("LD_LIBRARY_PATH", folder)));
    // SORT ALPHA follows the locale.
    command.env("LC_ALL", "C");
    command
}

/// A running `redis-server`, killed when dropped.
pub struct RealRedis {
    pub address: SocketAddr,
    _child: KillOnDrop,
    _folder: TempDir,
}

impl RealRedis {
    pub fn is_7_0() -> bool {
        run(command(&INSTALLATION.server).arg("--version")).contains("v=7.0.")
    }

    pub fn start() -> Self {
        // Redis cannot choose its own port, and another test may take the one found free.
        let started = Self::try_start().or_else(|_| Self::try_start());
        started.unwrap_or_else(|log| panic!("Redis did not start:\n{log}"))
    }

    fn try_start() -> Result<Self, String> {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut server = command(&INSTALLATION.server);
        server.args(["--bind", "127.0.0.1", "--port", &address.port().to_string()]);
        // Blocking commands time out on a tick.
        server.args(["--save", "", "--hz", "500"]).current_dir(&folder).stdout(Stdio::piped());
        let mut child = KillOnDrop(server.spawn().unwrap());
        let mut log = String::new();
        let mut lines = BufReader::new(child.0.stdout.take().unwrap());
        while lines.read_line(&mut log).unwrap() > 0 {
            if log.contains("Ready to accept connections") {
                return Ok(Self { address, _child: child, _folder: folder });
            }
        }
        Err(log)
    }
}
