//! The git checkout that a path is in. A hook asks before every tool call, so this reads files and starts no git.

use crate::client::git::git;
use std::path::{Component, Path, PathBuf};

#[derive(Debug, Clone, PartialEq)]
pub struct Checkout {
    /// The top of this worktree.
    pub root: PathBuf,
    /// This worktree's own part of the git folder.
    pub git_folder: PathBuf,
    /// The part that all the repository's worktrees share.
    pub common_folder: PathBuf,
}

/// An absolute path with no link and no `..` in it, whether or not it exists.
pub fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path).unwrap_or_default().components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
        if resolved.is_symlink() {
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

/// The folder that a project's connections belong to: the same from each of its worktrees.
pub fn project_of(folder: &Path) -> PathBuf {
    Checkout::around(folder).map_or_else(|| resolved(folder), |checkout| checkout.main())
}

impl Checkout {
    pub fn around(path: &Path) -> Option<Checkout> {
        resolved(path).ancestors().find_map(Checkout::at)
    }

    fn at(root: &Path) -> Option<Checkout> {
        let pointer = |file: PathBuf| std::fs::read_to_string(file).ok();
        let git_folder = match pointer(root.join(".git")) {
            Some(text) => resolved(&root.join(text.strip_prefix("gitdir:")?.trim())),
            None => resolved(&root.join(".git")),
        };
        let shared = pointer(git_folder.join("commondir")).map(|text| resolved(&git_folder.join(text.trim())));
        let common_folder = shared.unwrap_or(git_folder.clone());
        git_folder.join("HEAD").exists().then(|| Checkout { root: root.into(), git_folder, common_folder })
    }

    /// The repository's first checkout, or a bare one's own folder.
    pub fn main(&self) -> PathBuf {
        match self.common_folder.parent() {
            _ if self.git_folder == self.common_folder => self.root.clone(),
            Some(parent) if self.common_folder.ends_with(".git") => parent.into(),
            _ => self.common_folder.clone(),
        }
    }

    pub fn name(&self) -> String {
        self.main().file_name().unwrap_or_default().to_string_lossy().trim_end_matches(".git").into()
    }

    pub fn names(&self) -> Vec<String> {
        [vec![self.name()], self.origin_names()].concat()
    }

    /// What else a scope may call it: its origin's name, alone and after its owner's. This does start git.
    pub fn origin_names(&self) -> Vec<String> {
        let Ok(url) = git(&self.root, &["config", "remote.origin.url"]) else { return vec![] };
        let mut parts = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
        let name = parts.next().unwrap_or_default();
        let with_owner = parts.next().map(|owner| format!("{owner}/{name}"));
        [name.to_owned()].into_iter().chain(with_owner).filter(|name| *name != self.name()).collect()
    }

    /// The tops of all the repository's worktrees, this one among them.
    pub fn worktrees(&self) -> Vec<PathBuf> {
        let listed = git(&self.root, &["worktree", "list", "--porcelain"]).unwrap_or_default();
        let tops = listed.lines().filter_map(|line| line.strip_prefix("worktree "));
        let mut tops: Vec<_> =
            tops.map(|top| resolved(Path::new(top))).filter(|top| top.join(".git").exists()).collect();
        crate::domain::push_new(&mut tops, &self.root);
        tops
    }
}
