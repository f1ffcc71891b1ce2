//! A git worktree for each task, beside the repository.

use crate::client::git::{commit_named, git};
use crate::domain::evidence::{commit_of, hash_in};
use anyhow::{Context, Result};
use serde_json::Value;
use std::fs::File;
use std::path::{Path, PathBuf};

pub struct Repository {
    root: PathBuf,
}

impl Repository {
    pub fn here() -> Result<Repository> {
        let root =
            git(Path::new("."), &["rev-parse", "--show-toplevel"]).context("--worktree needs a git repository")?;
        git(Path::new(&root), &["rev-parse", "--verify", "HEAD"])
            .context("--worktree needs a repository with a commit")?;
        Ok(Repository { root: root.into() })
    }

    /// Makes sure that a result's commits exist, and spells their hashes out. Beside one that is here, a result may
    /// have commits that name another repository.
    pub fn vouch_for(&self, artifacts: &mut [Value]) -> Result<(), String> {
        let is_commit =
            |item: &&mut Value| commit_of(item["type"].as_str(), item["ref"].as_str().unwrap_or("")).is_some();
        let mut own_names = vec![String::new(), self.root.file_name().unwrap_or_default().to_string_lossy().into()];
        let mut has_own = false;
        let mut absent = Vec::new();
        for artifact in artifacts.iter_mut().filter(is_commit) {
            let reference = artifact["ref"].as_str().unwrap_or_default().trim().to_owned();
            let hash = hash_in(&reference).unwrap_or_default();
            let place = reference[..reference.len() - hash.len()].to_owned();
            match commit_named(&self.root, &hash).filter(|whole| whole.starts_with(&hash)) {
                Some(whole) => {
                    artifact["ref"] = format!("{place}{whole}").into();
                    own_names.push(repository_in(&place).into());
                    has_own = true;
                }
                None => absent.push((place, hash)),
            }
        }
        let is_ours = |place: &str| !has_own || own_names.iter().any(|name| name == repository_in(place));
        match absent.iter().find(|(place, _)| is_ours(place)) {
            Some((_, hash)) => Err(format!("the commit {hash} is not in this repository.")),
            None => Ok(()),
        }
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

/// The repository's name in what comes before a hash, such as `git://backend@` or `https://example.com/backend/commit/`.
fn repository_in(place: &str) -> &str {
    let mut words = place.rsplit(['/', '@', ':', '#', '=', ' ']);
    words.find(|word| !matches!(*word, "" | "-" | "commit" | "commits")).unwrap_or_default().trim_end_matches(".git")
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
