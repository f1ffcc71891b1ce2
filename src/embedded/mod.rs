//! A private, durable PostgreSQL that lives exactly as long as this process.

mod binaries;
pub mod download;
mod launcher;

pub use binaries::Binaries;
pub use launcher::{data_folders_in_use, sockets_folder};

use anyhow::{Context, Result, bail, ensure};
use launcher::Launcher;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use std::fs::{self, File};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

const USER: &str = "taskledger";
/// On top of PostgreSQL's defaults, which have `fsync` and `synchronous_commit` on.
const SETTINGS: &[&str] = &[
    "listen_addresses=",
    "port=5432",
    "max_connections=200",
    "shared_buffers=256MB",
    "max_wal_size=2GB",
    // There, a plain `fsync` leaves a commit in the drive's cache.
    #[cfg(target_os = "macos")]
    "wal_sync_method=fsync_writethrough",
];

pub struct Postgres {
    pub options: PgConnectOptions,
    pub binaries: Binaries,
    pub socket_folder: PathBuf,
    postmaster: Arc<Mutex<Postmaster>>,
    supervisor: Option<JoinHandle<()>>,
    _folder_lock: Option<File>,
}

struct Postmaster {
    /// `None` between a crash and the restart.
    pid: Option<Pid>,
    is_stopping: bool,
}

impl Postgres {
    /// Starts the cluster kept in `data_folder`, making it if need be. Blocks until it is ready.
    pub fn start(data_folder: &Path) -> Result<Postgres> {
        Self::start_with(data_folder, vec![])
    }

    /// `settings` are like `name=value`, and override the usual ones.
    pub fn start_with(data_folder: &Path, settings: Vec<String>) -> Result<Postgres> {
        make_private_folder(data_folder)?;
        let lock = File::create(data_folder.join("lock"))
            .with_context(|| format!("cannot write in {}", data_folder.display()))?;
        ensure!(
            lock.try_lock().is_ok(),
            "another taskledger is using {}; stop it, or set TASKLEDGER_DATA_DIR",
            data_folder.display()
        );
        Self::start_in(Some(data_folder.join("postgres")), Some(lock), settings)
    }

    /// A cluster whose data is deleted when it stops.
    pub fn scratch() -> Result<Postgres> {
        Self::start_in(None, None, vec![])
    }

    pub fn exists_in(data_folder: &Path) -> bool {
        data_folder.join("postgres/data").exists()
    }

    /// How to reach the cluster in `data_folder`, if a server is running it now.
    pub fn running_in(data_folder: &Path) -> Option<PgConnectOptions> {
        let is_served = File::open(data_folder.join("lock")).is_ok_and(|lock| lock.try_lock().is_err());
        let pid_file =
            fs::read_to_string(data_folder.join("postgres/data/postmaster.pid")).ok().filter(|_| is_served)?;
        Some(options(Path::new(pid_file.lines().nth(4)?)))
    }

    fn start_in(home: Option<PathBuf>, folder_lock: Option<File>, settings: Vec<String>) -> Result<Postgres> {
        let is_scratch = home.is_none();
        let launcher = Launcher::new(home)?;
        let data = launcher.home.join("data");
        let major = fs::read_to_string(data.join("PG_VERSION")).ok().map(|text| text.trim().parse()).transpose()?;
        let binaries = Binaries::find(major, launcher.account)?;
        if major.is_none() {
            initialise(&launcher, &binaries, is_scratch)?;
        }
        let child = run(&launcher, &binaries, &settings)?;
        let postmaster = Arc::new(Mutex::new(Postmaster { pid: Some(pid_of(&child)), is_stopping: false }));
        let socket_folder = launcher.socket_folder.clone();
        let supervisor = {
            let (postmaster, binaries) = (postmaster.clone(), binaries.clone());
            Some(thread::spawn(move || supervise(launcher, binaries, &settings, child, &postmaster)))
        };
        Ok(Postgres {
            options: options(&socket_folder),
            binaries,
            socket_folder,
            postmaster,
            supervisor,
            _folder_lock: folder_lock,
        })
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let stopping = Postmaster { pid: None, is_stopping: true };
        if let Some(pid) = std::mem::replace(&mut *self.postmaster.lock().unwrap(), stopping).pid {
            let _ = kill(pid, Signal::SIGINT);
        }
        let _ = self.supervisor.take().map(JoinHandle::join);
    }
}

/// They are for the user's other databases. sqlx reads them for every connection, and has no way to unset PGOPTIONS.
pub fn restart_without_pg_variables() -> Result<()> {
    let (dropped, kept): (Vec<_>, Vec<_>) =
        std::env::vars_os().partition(|(name, _)| name.as_encoded_bytes().starts_with(b"PG"));
    if dropped.is_empty() {
        return Ok(());
    }
    let mut same = Command::new(std::env::current_exe()?);
    Err(same.args(std::env::args_os().skip(1)).env_clear().envs(kept).exec().into())
}

pub fn make_private_folder(path: &Path) -> Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .with_context(|| format!("cannot create {}", path.display()))
}

fn options(socket_folder: &Path) -> PgConnectOptions {
    PgConnectOptions::new_without_pgpass()
        .socket(socket_folder)
        .port(5432)
        .username(USER)
        .database("postgres")
        .ssl_mode(PgSslMode::Disable)
}

fn pid_of(child: &Child) -> Pid {
    Pid::from_raw(child.id() as i32)
}

/// In a folder of another name, so that a cluster is either whole or absent.
fn initialise(launcher: &Launcher, binaries: &Binaries, is_scratch: bool) -> Result<()> {
    let log = launcher.claim_log()?;
    let _ = fs::remove_dir_all(launcher.home.join("data.new"));
    let mut initdb = launcher.command(&binaries.program("initdb"), "data.new", log)?;
    initdb
        .args(["--username", USER, "--auth=trust", "--encoding=UTF8", "--locale=C"])
        // Every commit waits while a new segment is filled with zeros, so small ones keep the longest wait short.
        .arg("--wal-segsize=2")
        .args(is_scratch.then_some("--no-sync"));
    ensure!(initdb.status()?.success(), "initdb failed:\n{}", launcher.log_tail());
    fs::rename(launcher.home.join("data.new"), launcher.home.join("data"))?;
    Ok(File::open(&launcher.home)?.sync_all()?)
}

fn run(launcher: &Launcher, binaries: &Binaries, settings: &[String]) -> Result<Child> {
    let mut command = launcher.command(&binaries.program("postgres"), "data", launcher.claim_log()?)?;
    let mut child = command
        .arg("-k")
        .arg(&launcher.socket_folder)
        .args(SETTINGS.iter().copied().chain(settings.iter().map(String::as_str)).flat_map(|setting| ["-c", setting]))
        .spawn()?;
    drop(command);
    let pid = child.id().to_string();
    let started = Instant::now();
    loop {
        let pid_file = fs::read_to_string(launcher.home.join("data/postmaster.pid")).unwrap_or_default();
        if pid_file.lines().next() == Some(&pid)
            && pid_file.lines().nth(7).is_some_and(|status| status.trim() == "ready")
        {
            return Ok(child);
        }
        if child.try_wait()?.is_some() {
            bail!("PostgreSQL did not start:\n{}", launcher.log_tail());
        }
        thread::sleep(Duration::from_millis(if started.elapsed().as_secs() < 2 { 3 } else { 100 }));
    }
}

/// PostgreSQL restarts its own backends after a crash. This covers the death of the postmaster.
fn supervise(
    launcher: Launcher,
    binaries: Binaries,
    settings: &[String],
    mut child: Child,
    postmaster: &Mutex<Postmaster>,
) {
    loop {
        let status = child.wait();
        let mut postmaster = postmaster.lock().unwrap();
        postmaster.pid = None;
        if postmaster.is_stopping {
            return;
        }
        tracing::error!(?status, "PostgreSQL stopped, and is being restarted");
        match run(&launcher, &binaries, settings) {
            Ok(restarted) => (postmaster.pid, child) = (Some(pid_of(&restarted)), restarted),
            Err(error) => {
                tracing::error!("{error:#}");
                drop(postmaster);
                thread::sleep(Duration::from_secs(1));
            }
        }
    }
}
