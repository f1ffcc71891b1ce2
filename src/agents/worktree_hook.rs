//! Programs read their configuration from the worktree that they run in, and git copies no untracked file into a new
//! one. A `post-checkout` hook does.

use super::checkout::Checkout;
use super::config_files::read_if_there;
use super::connect::setup_for;
use super::profiles::Profiles;
use super::programs::Program;
use crate::client::git::git;
use anyhow::{Context, Result};
use clap::ValueEnum;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const MARK: &str = "# Written by `taskledger connect`, and removed by `taskledger disconnect`.";
/// A git setting, with which the runner keeps its own worktrees free of these files.
pub const SKIP_SETTING: &str = "taskledger.skip";

fn file(checkout: &Checkout) -> PathBuf {
    checkout.common_folder.join("hooks/post-checkout")
}

/// False if the repository has a hook of its own there, which is left alone.
pub fn install(checkout: &Checkout, command: &str) -> Result<bool> {
    let path = file(checkout);
    let is_free = !path.exists() || read_if_there(&path).is_ok_and(|text| text.contains(MARK));
    if !is_free || git(&checkout.root, &["config", "core.hooksPath"]).is_ok() {
        return Ok(false);
    }
    std::fs::create_dir_all(checkout.common_folder.join("hooks"))?;
    // Only a new worktree has no commit before.
    let script = format!(
        "#!/bin/sh\n{MARK}\ncase $1 in *[!0]*) ;; *) {} hook worktree || true ;; esac\n",
        shlex::try_quote(command)?
    );
    std::fs::write(&path, script)?;
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o755))?;
    Ok(true)
}

pub fn remove(checkout: &Checkout) -> Result<()> {
    if read_if_there(&file(checkout)).is_ok_and(|text| text.contains(MARK)) {
        std::fs::remove_file(file(checkout))?;
    }
    Ok(())
}

/// Keeps a file that only `connect` has written out of `git add -A`, or lets it in again.
pub fn set_excluded(checkout: &Checkout, name: &str, is_excluded: bool) -> Result<()> {
    let path = checkout.common_folder.join("info/exclude");
    let entry = format!("{MARK}\n/{name}\n");
    let before = read_if_there(&path)?;
    let mut text = before.replace(&entry, "");
    if is_excluded {
        text += if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        text += &entry;
    }
    if text != before {
        std::fs::create_dir_all(checkout.common_folder.join("info"))?;
        std::fs::write(path, text)?;
    }
    Ok(())
}

pub fn run() -> Result<()> {
    let checkout = Checkout::around(Path::new(".")).context("this is no git checkout")?;
    if git(&checkout.root, &["config", SKIP_SETTING]).is_ok() {
        return Ok(());
    }
    for &program in Program::value_variants() {
        let Some(profiles) = Profiles::load(&checkout.main(), program) else { continue };
        let files = program.adapter().configuration(&checkout.root, Some(&setup_for(program, profiles.wakes)?))?;
        files.iter().filter(|file| file.is_changed()).try_for_each(|file| file.save(&checkout.root))?;
    }
    Ok(())
}
