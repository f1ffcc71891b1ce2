//! Runs PostgreSQL's programs as the right user, under a watcher that stops them if this process dies.

use anyhow::{Context, Result, ensure};
use nix::unistd::{User, geteuid};
use std::fs::{self, File, Permissions};
use std::io::PipeWriter;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Reads process ids until the pipe closes, which even SIGKILL of this process causes. Then it stops the last one,
/// waits for its socket to go, and removes the temporary folder.
const WATCHER: &str = r#"
while read -r line; do pid=$line; done
[ -z "$pid" ] || kill -INT "$pid"
tries=0
while [ -e "$1/.s.PGSQL.5432.lock" ] && [ $((tries += 1)) -lt 600 ]; do sleep 0.05; done
rm -rf "$1""#;

/// Tells the watcher its id before becoming the program, so there is no moment at which it could be missed.
/// Its input is the cluster's folder, which it keeps open as descriptor 9.
const WRAPPER: &str = r#"echo $$; exec "$@" 9<&0 </dev/null >&2"#;

/// The user and group ids to run as. PostgreSQL refuses to run as root.
pub type Account = Option<(u32, u32)>;

pub struct Launcher {
    /// Holds the data and the log.
    pub home: PathBuf,
    /// Apart from `home`, since a socket's path may have only about 100 bytes.
    pub socket_folder: PathBuf,
    pub account: Account,
    lifeline: Option<PipeWriter>,
    watcher: Child,
}

/// Beside each socket, so that whatever must keep agents out of a data folder can find it.
const DATA_FOLDER_LINK: &str = "data-folder";

/// Holds the sockets of all this user's clusters, so that a sandbox can hide those that start after it.
pub fn sockets_folder() -> Result<PathBuf> {
    let folder = PathBuf::from(format!("/tmp/taskledger-{}", geteuid()));
    // Under root, PostgreSQL's own user must be able to pass through it.
    if fs::DirBuilder::new().mode(0o700).create(&folder).is_ok() {
        fs::set_permissions(&folder, Permissions::from_mode(0o711))?;
    }
    let found = folder.symlink_metadata().with_context(|| format!("cannot create {}", folder.display()))?;
    ensure!(
        found.is_dir() && found.uid() == geteuid().as_raw(),
        "{} belongs to another user; have it removed",
        folder.display()
    );
    Ok(folder)
}

/// The data folders that this user's servers are running on.
pub fn data_folders_in_use() -> Vec<PathBuf> {
    let clusters = sockets_folder().ok().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    clusters.filter_map(|cluster| cluster.path().join(DATA_FOLDER_LINK).read_link().ok()).collect()
}

pub fn run_as(command: &mut Command, account: Account) -> &mut Command {
    if let Some((user, group)) = account {
        command.uid(user).gid(group);
    }
    command.current_dir("/")
}

impl Launcher {
    /// With no `home`, the data goes in the temporary folder, and with it.
    pub fn new(home: Option<PathBuf>) -> Result<Launcher> {
        let socket_folder = tempfile::Builder::new()
            .prefix("cluster-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(sockets_folder()?)?
            .keep();
        let (watched, lifeline) = std::io::pipe()?;
        let mut watcher = Command::new("/bin/sh");
        watcher.args(["-c", WATCHER, "taskledger-watcher"]).arg(&socket_folder).env_clear().env("PATH", path());
        // A group of its own, or Ctrl-C would reach it before the server has drained.
        let watcher = watcher
            .stdin(watched)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .current_dir("/")
            .process_group(0)
            .spawn()?;
        let home = std::path::absolute(home.as_ref().unwrap_or(&socket_folder))?;
        super::make_private_folder(&home)?;
        if let Some(data_folder) = home.parent().filter(|_| home != socket_folder) {
            std::os::unix::fs::symlink(data_folder, socket_folder.join(DATA_FOLDER_LINK))?;
        }
        let account = geteuid().is_root().then(|| account_for(&home)).transpose()?;
        if let Some((user, group)) = account {
            [&home, &socket_folder].into_iter().try_for_each(|folder| chown(folder, Some(user), Some(group)))?;
        }
        Ok(Launcher { home, socket_folder, account, lifeline: Some(lifeline), watcher })
    }

    /// Opens the log, locked. Every PostgreSQL process inherits that lock, so getting it means that those of an
    /// earlier run have all gone.
    pub fn claim_log(&self) -> Result<File> {
        let log = File::options().create(true).append(true).open(self.home.join("log"))?;
        let started = Instant::now();
        while log.try_lock().is_err() {
            ensure!(
                started.elapsed().as_secs() < 60,
                "an earlier PostgreSQL is still running on {}",
                self.home.display()
            );
            std::thread::sleep(Duration::from_millis(10));
        }
        if log.metadata()?.len() > 16 << 20 {
            log.set_len(0)?;
        }
        // So a lock file is stale, even if its process id is in use or a power loss has left only part of it.
        // That of a postmaster that someone started by hand is PostgreSQL's own to judge.
        let pid_file = self.home.join("data/postmaster.pid");
        let text = fs::read_to_string(&pid_file).unwrap_or_default();
        let is_anothers = text.lines().count() >= 8 && !text.lines().any(|line| line.starts_with("/tmp/taskledger-"));
        if !is_anothers {
            let _ = fs::remove_file(pid_file);
            let _ = fs::remove_file(self.socket_folder.join(".s.PGSQL.5432.lock"));
        }
        Ok(log)
    }

    pub fn log_tail(&self) -> String {
        let log = String::from_utf8_lossy(&fs::read(self.home.join("log")).unwrap_or_default()).into_owned();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(8)..].join("\n")
    }

    /// `program -D <home>/<data>`.
    pub fn command(&self, program: &Path, data: &str, log: File) -> Result<Command> {
        // The other user may be unable to enter a folder above `home`, such as root's own. The descriptor gets it in.
        let home =
            if self.account.is_some() && cfg!(target_os = "linux") { Path::new("/proc/self/fd/9") } else { &self.home };
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WRAPPER, "taskledger"]).arg(program).arg("-D").arg(home.join(data));
        command
            .env_clear()
            .env("PATH", path())
            .env("LC_ALL", "C")
            .envs(std::env::var_os("LD_LIBRARY_PATH").map(|value| ("LD_LIBRARY_PATH", value)));
        let lifeline = self.lifeline.as_ref().context("the launcher is closed")?.try_clone()?;
        run_as(&mut command, self.account).stdin(File::open(&self.home)?).stdout(lifeline).stderr(log).process_group(0);
        Ok(command)
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        // An empty line, so that the watcher signals no process that may since have taken the id.
        let _ = self.lifeline.take().map(|mut lifeline| std::io::Write::write_all(&mut lifeline, b"\n"));
        let _ = self.watcher.wait();
    }
}

fn path() -> String {
    format!("{}:/usr/bin:/bin", std::env::var("PATH").unwrap_or_default())
}

/// The folder's owner, or for a new folder `postgres` or `nobody`.
fn account_for(home: &Path) -> Result<(u32, u32)> {
    let folder = fs::metadata(home)?;
    if folder.uid() != 0 {
        return Ok((folder.uid(), folder.gid()));
    }
    let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?);
    user.map(|user| (user.uid.as_raw(), user.gid.as_raw()))
        .context("PostgreSQL cannot run as root, and there is no user `postgres` or `nobody`")
}
