//! A git worktree for each task, beside the repository.

use anyhow::{Context, Result, ensure};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Repository {
    root: PathBuf,
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new("git").current_dir(folder).args(arguments).output().context("cannot run git")?;
    ensure!(output.status.success(), "git {}: {}", arguments[0], String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

impl Repository {
    pub fn here() -> Result<Repository> {
        let root =
            git(Path::new("."), &["rev-parse", "--show-toplevel"]).context("--worktree needs a git repository")?;
        git(Path::new(&root), &["rev-parse", "--verify", "HEAD"])
            .context("--worktree needs a repository with a commit")?;
        Ok(Repository { root: root.into() })
    }

    /// As an earlier run left it, if one did.
    pub fn enter(&self, task_id: &str) -> Result<Worktree> {
        let locks = self.root.join(git(&self.root, &["rev-parse", "--git-common-dir"])?).join("taskledger");
        std::fs::create_dir_all(&locks)?;
        let in_use = File::create(locks.join(task_id))?;
        in_use.lock_shared()?;
        // A task's id may hold `..` or end in `.lock`, and a branch's name may not.
        let folder = format!("{}.worktrees/{task_id}", self.root.display());
        let branch = format!("taskledger/{}", task_id.replace('.', "%2E"));
        if !Path::new(&folder).join(".git").exists() {
            git(&self.root, &["worktree", "prune"])?;
            match git(&self.root, &["rev-parse", "--verify", &format!("refs/heads/{branch}")]) {
                Ok(_) => git(&self.root, &["worktree", "add", &folder, &branch])?,
                Err(_) => git(&self.root, &["worktree", "add", "-b", &branch, &folder])?,
            };
        }
        Ok(Worktree { folder: folder.into(), root: self.root.clone(), in_use })
    }
}

pub struct Worktree {
    pub folder: PathBuf,
    root: PathBuf,
    /// Locked by each runner that is in it: the task's next holder may have arrived before the last has left.
    in_use: File,
}

impl Worktree {
    /// Removes it only if its branch holds everything in it. Ignored files count as work too.
    pub fn leave(self) {
        if self.in_use.try_lock().is_err() {
            return;
        }
        let is_clean = git(&self.folder, &["status", "--porcelain", "--ignored", "--untracked-files=normal"])
            .is_ok_and(|changes| changes.is_empty());
        let is_on_branch = git(&self.folder, &["symbolic-ref", "HEAD"]).is_ok();
        let folder = self.folder.display().to_string();
        if !(is_clean && is_on_branch && git(&self.root, &["worktree", "remove", &folder]).is_ok()) {
            anstream::eprintln!("Kept {folder}, which has work that no branch holds.");
        }
    }
}
