//! The runner's sandbox: a private view of the file system, in which some folders are empty and some read-only.
//! It is made of namespaces, since under Landlock the programs' own sandboxes could not mount anything.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Access {
    Hidden,
    ReadOnly,
    Writable,
}

/// A rule for a deeper path wins.
pub type Rules = Vec<(PathBuf, Access)>;

/// The runner's own way into its sandbox
#[derive(clap::Args)]
pub struct Enter {
    rules: String,
    #[arg(last = true)]
    command: Vec<String>,
}

/// The words that run what follows them inside a sandbox.
pub fn prefix(own_binary: &Path, rules: &Rules) -> Vec<String> {
    vec![own_binary.display().to_string(), "sandbox".into(), crate::to_json(rules), "--".into()]
}

pub fn check_available(own_binary: &Path) -> Result<()> {
    let words = prefix(own_binary, &vec![(std::env::temp_dir(), Access::ReadOnly)]);
    let trial = Command::new(&words[0]).args(&words[1..]).output()?;
    ensure!(
        trial.status.success(),
        "this system gives the runner no sandbox ({}). Allow user namespaces, or pass --no-sandbox if agents may read the ledger's secrets here",
        String::from_utf8_lossy(&trial.stderr).trim()
    );
    Ok(())
}

impl Enter {
    /// The process must have only one thread.
    pub fn run(self) -> Result<()> {
        let mut rules: Rules = serde_json::from_str(&self.rules)?;
        rules.sort_by_key(|(path, _)| path.components().count());
        let folder = std::env::current_dir()?;
        system::confine(&rules)?;
        // The working folder is still the one from before the mounts.
        std::env::set_current_dir(&folder).with_context(|| format!("{} is hidden from agents", folder.display()))?;
        let Some((program, arguments)) = self.command.split_first() else { return Ok(()) };
        Err(Command::new(program).args(arguments).exec()).with_context(|| format!("`{program}` does not start"))
    }
}

#[cfg(target_os = "linux")]
mod system {
    use super::{Access, Rules};
    use anyhow::{Context, Result};
    use nix::mount::{MsFlags, mount};
    use nix::sched::{CloneFlags, unshare};
    use nix::sys::statvfs::{FsFlags, statvfs};
    use nix::unistd::{getegid, geteuid};
    use std::path::Path;

    const NONE: Option<&str> = None;

    pub fn confine(rules: &Rules) -> Result<()> {
        enter_namespaces()?;
        for (path, access) in rules {
            match apply(path, *access) {
                Err(nix::errno::Errno::ENOENT) => {}
                applied => applied.with_context(|| format!("cannot mount over {}", path.display()))?,
            }
        }
        // Mounts that a namespace inherits are locked, so not even its root can take them away.
        enter_namespaces()
    }

    fn enter_namespaces() -> Result<()> {
        let user = geteuid();
        let group = getegid();
        unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS).context("cannot make a user namespace")?;
        std::fs::write("/proc/self/setgroups", "deny")?;
        std::fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        Ok(std::fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?)
    }

    fn apply(path: &Path, access: Access) -> nix::Result<()> {
        if access == Access::Hidden {
            return mount(
                Some("tmpfs"),
                path,
                Some("tmpfs"),
                MsFlags::MS_NOSUID | MsFlags::MS_NODEV,
                Some("mode=0700"),
            );
        }
        mount(Some(path), path, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
        // A remount may not drop the flags that the outer mount has.
        let outer = statvfs(path)?.flags();
        let mut flags = MsFlags::MS_BIND | MsFlags::MS_REMOUNT;
        flags.set(MsFlags::MS_RDONLY, access == Access::ReadOnly);
        flags.set(MsFlags::MS_NOSUID, outer.contains(FsFlags::ST_NOSUID));
        flags.set(MsFlags::MS_NODEV, outer.contains(FsFlags::ST_NODEV));
        flags.set(MsFlags::MS_NOEXEC, outer.contains(FsFlags::ST_NOEXEC));
        mount(NONE, path, NONE, flags, NONE)
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn confine(_: &super::Rules) -> anyhow::Result<()> {
        anyhow::bail!("it needs Linux")
    }
}
