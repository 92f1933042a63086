//! Runs the tests in `tests/python` with the official Python client.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::on_both_paths;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python");

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{out}\n{err}");
}

/// A Python that has the pinned requirements, installed on first use and whenever they change.
fn python() -> PathBuf {
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("python");
    let python = environment.join("bin/python");
    let wanted = Path::new(TESTS).join("requirements.txt");
    let installed = environment.join("requirements.txt");
    if !python.exists() || fs::read(&installed).ok() != fs::read(&wanted).ok() {
        run(Command::new("python3").args(["-m", "venv", "--clear"]).arg(&environment));
        run(Command::new(&python).args(["-m", "pip", "install", "-r"]).arg(&wanted));
        fs::copy(wanted, installed).unwrap();
    }
    python
}

#[test]
fn the_official_python_client_works() {
    let python = python();
    on_both_paths("", |server| {
        run(Command::new(&python)
            .args(["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", TESTS])
            .env("DRUMLIN_PORT", server.address().port().to_string()));
    });
}
