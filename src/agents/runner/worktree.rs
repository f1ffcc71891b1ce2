//! A git worktree for each task, beside the repository.

use super::sandbox::{Access, Rules};
use crate::agents::checkout::Checkout;
use crate::agents::worktree_hook::SKIP_SETTING;
use crate::client::git::{commit_named, git};
use crate::domain::evidence::{commit_of, hash_in};
use crate::domain::names::TaskId;
use crate::domain::text::check_format;
use anyhow::{Context, Result};
use serde_json::Value;
use std::fs::File;
use std::path::{Path, PathBuf};

const BRANCHES: &str = "taskledger";
/// In a worktree's own git folder, once its set-up command has succeeded.
const PREPARED: &str = "taskledger-prepared";

pub fn worktrees_folder(repository: &Path) -> PathBuf {
    format!("{}.worktrees", repository.display()).into()
}

pub struct Repository {
    checkout: Checkout,
}

impl Repository {
    pub fn here() -> Result<Repository> {
        let checkout = Checkout::around(Path::new(".")).context("--worktree needs a git repository")?;
        commit_named(&checkout.root, "HEAD").context("--worktree needs a repository with a commit")?;
        Ok(Repository { checkout })
    }

    fn git(&self, arguments: &[&str]) -> Result<String> {
        git(&self.checkout.root, arguments)
    }

    fn folder_of(&self, task_id: &str) -> PathBuf {
        worktrees_folder(&self.checkout.main()).join(task_id)
    }

    /// Not under the branches' own name, where git would take it for a broken ref.
    fn lock_of(&self, task_id: &str) -> Result<File> {
        let locks = self.checkout.common_folder.join("taskledger-locks");
        std::fs::create_dir_all(&locks)?;
        Ok(File::create(locks.join(task_id))?)
    }

    /// Makes sure that a result's commits exist, and spells their hashes out. Beside one that is here, a result may
    /// have commits that name another repository.
    pub fn vouch_for(&self, artifacts: &mut [Value]) -> Result<(), String> {
        let is_commit =
            |item: &&mut Value| commit_of(item["type"].as_str(), item["ref"].as_str().unwrap_or("")).is_some();
        let mut own_names = vec![String::new(), self.checkout.name()];
        let mut has_own = false;
        let mut absent = Vec::new();
        for artifact in artifacts.iter_mut().filter(is_commit) {
            let reference = artifact["ref"].as_str().unwrap_or_default().trim().to_owned();
            let hash = hash_in(&reference).unwrap_or_default();
            let place = reference[..reference.len() - hash.len()].to_owned();
            match commit_named(&self.checkout.root, &hash).filter(|whole| whole.starts_with(&hash)) {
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

    /// As an earlier run left it, if one did. A new branch has those of `builds_on` that are this repository's.
    pub fn enter(&self, task_id: &str, builds_on: &[String]) -> Result<Worktree> {
        let in_use = self.lock_of(task_id)?;
        in_use.lock_shared()?;
        let folder = self.folder_of(task_id);
        // A task's id may hold `..` or end in `.lock`, and a branch's name may not.
        let branch = format!("{BRANCHES}/{}", task_id.replace('.', "%2E"));
        if !folder.join(".git").exists() {
            self.git(&["worktree", "prune"])?;
            if commit_named(&self.checkout.root, &format!("refs/heads/{branch}")).is_none() {
                self.git(&["branch", "--no-track", &branch, &self.base_for(builds_on)?])?;
            }
            self.git(&["-c", &format!("{SKIP_SETTING}=true"), "worktree", "add", &folder.to_string_lossy(), &branch])?;
        }
        let checkout = Checkout::around(&folder).filter(|found| found.common_folder == self.checkout.common_folder);
        let checkout =
            checkout.with_context(|| format!("{} is not a worktree of this repository", folder.display()))?;
        Ok(Worktree { checkout, in_use })
    }

    fn base_for(&self, builds_on: &[String]) -> Result<String> {
        let root = &self.checkout.root;
        if builds_on.iter().any(|hash| commit_named(root, hash).is_none()) {
            // It may have been made on another machine, or be another repository's.
            let _ = self.git(&["-c", "credential.interactive=false", "fetch", "--quiet", "--all"]);
        }
        let holds = |later: &str, earlier: &str| self.git(&["merge-base", "--is-ancestor", earlier, later]).is_ok();
        let mut wanted = builds_on.iter().filter_map(|hash| commit_named(root, hash)).collect::<Vec<_>>().into_iter();
        let head = self.git(&["rev-parse", "HEAD"])?;
        if wanted.clone().all(|commit| holds(&head, &commit)) {
            return Ok(head);
        }
        let mut base = wanted.next().expect("HEAD lacks one of them");
        for commit in wanted {
            if holds(&commit, &base) {
                base = commit;
            } else if !holds(&base, &commit) {
                let tree = self.git(&["merge-tree", "--write-tree", &base, &commit]);
                let tree = tree.with_context(|| format!("its dependencies' commits {base} and {commit} conflict"))?;
                base = self.git(&[
                    "commit-tree",
                    &tree,
                    "-p",
                    &base,
                    "-p",
                    &commit,
                    "-m",
                    "Merge the task's dependencies",
                ])?;
            }
        }
        Ok(base)
    }

    pub fn tasks_with_worktrees(&self) -> Vec<TaskId> {
        let entries = worktrees_folder(&self.checkout.main()).read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| check_format("slug", name).is_ok()).map(Into::into).collect()
    }

    /// Once its task has ended, what git ignores is only left over from builds.
    pub fn clear_away(&self, task_id: &str) {
        let checkout = Checkout::around(&self.folder_of(task_id));
        let checkout = checkout.filter(|found| found.common_folder == self.checkout.common_folder);
        if let Some((checkout, in_use)) = checkout.zip(self.lock_of(task_id).ok()) {
            Worktree { checkout, in_use }.remove_if_saved("--ignored=no");
        }
    }
}

/// The repository's name in what comes before a hash, such as `git://backend@` or `https://example.com/backend/commit/`.
fn repository_in(place: &str) -> &str {
    let mut words = place.rsplit(['/', '@', ':', '#', '=', ' ']);
    words.find(|word| !matches!(*word, "" | "-" | "commit" | "commits")).unwrap_or_default().trim_end_matches(".git")
}

pub struct Worktree {
    pub checkout: Checkout,
    /// Locked by each runner that is in it: the task's next holder may have arrived before the last has left.
    in_use: File,
}

impl Worktree {
    pub fn is_prepared(&self) -> bool {
        self.checkout.git_folder.join(PREPARED).exists()
    }

    pub fn mark_prepared(&self) -> Result<()> {
        Ok(std::fs::write(self.checkout.git_folder.join(PREPARED), "")?)
    }

    /// It may write this worktree, and what a commit or a push from it needs. Every commit takes a lock at the top of
    /// the git folder, so that stays writable, and what is the other checkouts' is protected by name.
    pub fn rules(&self) -> Result<Rules> {
        let Checkout { root, git_folder, common_folder } = &self.checkout;
        let shared = |name: &str| common_folder.join(name);
        let own_branches = shared(&format!("refs/heads/{BRANCHES}"));
        std::fs::create_dir_all(&own_branches)?;
        let read_only = (self.checkout.worktrees().into_iter().filter(|top| top != root))
            .chain([worktrees_folder(&self.checkout.main()), root.join(".git"), git_folder.join("commondir")])
            .chain(
                [
                    "HEAD",
                    "index",
                    "config",
                    "hooks",
                    "info",
                    "modules",
                    "worktrees",
                    "packed-refs",
                    "refs/heads",
                    "refs/stash",
                    "logs/refs/stash",
                ]
                .map(shared),
            );
        let mut rules: Rules = read_only.map(|path| (path, Access::ReadOnly)).collect();
        rules.extend([common_folder, &own_branches, git_folder, root].map(|path| (path.clone(), Access::Writable)));
        Ok(rules)
    }

    pub fn has_uncommitted_edits(&self) -> bool {
        let status =
            git(&self.checkout.root, &["status", "--porcelain", "--untracked-files=no", "--ignore-submodules=all"]);
        status.is_ok_and(|changes| !changes.is_empty())
    }

    /// While its task is live, ignored files count as work too.
    pub fn leave(self) {
        let folder = self.checkout.root.clone();
        if self.remove_if_saved("--ignored=traditional") == Some(false) {
            anstream::eprintln!("Kept {}, which has work that no branch holds.", folder.display());
        }
    }

    /// Whether its branch held everything in it, so that it is gone. `None` if another runner is in it.
    fn remove_if_saved(self, ignored: &str) -> Option<bool> {
        self.in_use.try_lock().ok()?;
        let root = &self.checkout.root;
        // A nested repository has settings that the agent wrote, so git is not sent into one.
        let status =
            git(root, &["status", "--porcelain", ignored, "--untracked-files=normal", "--ignore-submodules=dirty"]);
        let is_saved = status.is_ok_and(|changes| changes.is_empty()) && git(root, &["symbolic-ref", "HEAD"]).is_ok();
        Some(is_saved && git(&self.checkout.main(), &["worktree", "remove", &root.to_string_lossy()]).is_ok())
    }
}
