//! Programs that tests need, installed under `target/tmp` on first use.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// What a command printed on standard output, or why it failed.
pub fn try_run(command: &mut Command) -> Result<String, String> {
    let output = command.output().map_err(|error| format!("cannot run {command:?}: {error}"))?;
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if output.status.success() {
        Ok(out.into_owned())
    } else {
        Err(format!("{command:?} failed:\n{out}\n{err}"))
    }
}

#[track_caller]
pub fn run(command: &mut Command) -> String {
    try_run(command).unwrap_or_else(|why| panic!("{why}"))
}

/// A folder that `install` has filled, anew whenever `recipe` changes.
pub fn folder(
    name: &str,
    recipe: &[u8],
    install: impl FnOnce(&Path) -> Result<(), String>,
) -> Result<PathBuf, String> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    // Tests may be threads or processes, and a file lock holds back both.
    let lock = File::create(folder.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    let stamp = folder.join("recipe");
    if fs::read(&stamp).ok().as_deref() != Some(recipe) {
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        fs::create_dir(&folder).unwrap();
        install(&folder)?;
        fs::write(stamp, recipe).unwrap();
    }
    Ok(folder)
}

/// A Python that has the pinned requirements.
pub fn python() -> Command {
    let requirements = Path::new(PROJECT).join("tests/python/requirements.txt");
    let environment = folder("python", &fs::read(&requirements).unwrap(), |folder| {
        try_run(Command::new("python3").args(["-m", "venv"]).arg(folder))?;
        let mut python = Command::new(folder.join("bin/python"));
        try_run(python.args(["-m", "pip", "install", "-r"]).arg(&requirements)).map(drop)
    });
    let environment = environment.unwrap_or_else(|why| panic!("{why}"));
    let mut python = Command::new(environment.join("bin/python"));
    python.arg("-B");
    python
}

/// Runs the tests in a folder of `tests/python`.
pub fn pytest(folder: &str) -> Command {
    let mut python = python();
    python.args(["-m", "pytest", "-q", "-p", "no:cacheprovider"]);
    python.arg(format!("{PROJECT}/tests/python/{folder}"));
    python
}

/// A Node.js that can `require` the packages pinned in `tests/node`.
pub fn node() -> Command {
    let source = Path::new(PROJECT).join("tests/node");
    let packages = folder("node", &fs::read(source.join("package-lock.json")).unwrap(), |folder| {
        for name in ["package.json", "package-lock.json"] {
            fs::copy(source.join(name), folder.join(name)).unwrap();
        }
        let arguments = ["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
        try_run(Command::new("npm").args(arguments).current_dir(folder)).map(drop)
    });
    let mut node = Command::new("node");
    node.env("NODE_PATH", packages.unwrap_or_else(|why| panic!("{why}")).join("node_modules"));
    node
}
