//! `drumlin check-config`, as an operator runs it.

use std::fs;
use std::process::Output;

use tempfile::TempDir;

use crate::common::drumlin;

fn check_config(folder: &TempDir, file: &str) -> Output {
    drumlin().current_dir(folder).args(["check-config", file]).output().unwrap()
}

#[test]
fn prints_the_settings_in_force_with_paths_resolved() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("conf")).unwrap();
    fs::write(folder.path().join("conf/node.toml"), include_str!("../../conf/laptop.toml"))
        .unwrap();
    let output = check_config(&folder, "conf/node.toml");
    assert!(output.status.success(), "{output:?}");
    let settings = String::from_utf8(output.stdout).unwrap();
    assert!(settings.contains("/conf/../drumlin-data/test.dat\"]\n"), "{settings}");
    assert!(settings.contains("\ntransaction-pending-limit = 20\n"), "{settings}");
}

#[test]
fn names_the_file_line_and_key_meant() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("node.toml"), "[service]\ntreads = 2\n").unwrap();
    let output = check_config(&folder, "node.toml");
    assert_eq!(output.status.code(), Some(1));
    assert_eq!(
        String::from_utf8(output.stderr).unwrap(),
        "error: node.toml:2: unknown key `treads` in [service]; did you mean `threads`?\n"
    );
}

#[test]
fn names_a_missing_file() {
    let output = check_config(&TempDir::new().unwrap(), "node.toml");
    assert_eq!(output.status.code(), Some(1));
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.starts_with("error: cannot read node.toml: No such file"), "{message}");
}
