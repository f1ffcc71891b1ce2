//! Asking git.

use anyhow::{Context, Result, ensure};
use std::path::Path;
use std::process::{Command, Stdio};

/// What it prints, trimmed.
pub fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("git");
    let output = command.current_dir(folder).args(arguments).stdin(Stdio::null()).output().context("cannot run git")?;
    ensure!(output.status.success(), "git {}: {}", arguments[0], String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// The whole hash of the commit that `name` stands for there.
pub fn commit_named(folder: &Path, name: &str) -> Option<String> {
    git(folder, &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")]).ok()
}
