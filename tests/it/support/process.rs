//! The real binary, as a process.

use super::{ADMIN_TOKEN, Agent};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

pub const BINARY: &str = env!("CARGO_BIN_EXE_taskledger");

/// With none of the surrounding environment but PATH, and all its files in `home`.
pub fn command_of(program: impl AsRef<std::ffi::OsStr>, home: &Path) -> Command {
    let mut command = Command::new(program);
    let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    command
        .env_clear()
        .env("PATH", path)
        .envs(std::env::var_os("TASKLEDGER_PG_BIN").map(|folder| ("TASKLEDGER_PG_BIN", folder)));
    command.env("HOME", home).env("TASKLEDGER_DATA_DIR", home.join("data")).stdin(Stdio::null()).kill_on_drop(true);
    command
}

pub fn taskledger(home: &Path) -> Command {
    command_of(BINARY, home)
}

/// `taskledger serve` on a free port, with the tests' admin token.
pub fn serve(home: &Path) -> Command {
    let mut command = taskledger(home);
    command
        .arg("serve")
        .env("TASKLEDGER_LISTEN", "127.0.0.1:0")
        .env("TASKLEDGER_ADMIN_TOKEN", ADMIN_TOKEN)
        .env("TASKLEDGER_LOG", "error");
    command
}

pub fn signal(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid as i32), signal);
}

/// A process that has ended and is only waiting to be reaped does not count.
pub fn is_running(pid: u32) -> bool {
    let listed = std::process::Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap();
    listed.stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

pub struct Served {
    pub child: Child,
    pub admin: Agent,
}

impl Served {
    pub async fn start(command: &mut Command) -> Served {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let banner =
            BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap().expect("the server starts");
        Served { child, admin: Agent::new(banner.rsplit(' ').next().unwrap(), ADMIN_TOKEN) }
    }

    pub async fn stop(mut self, with: Signal) -> ExitStatus {
        signal(self.child.id().unwrap(), with);
        self.child.wait().await.unwrap()
    }
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub async fn of(command: &mut Command) -> Ran {
        Ran::from(command.output().await.unwrap())
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.out
    }

    #[track_caller]
    pub fn failed(self, code: i32, words: &str) {
        assert!(
            self.code == code && (self.err.contains(words) || self.out.contains(words)),
            "expected exit {code} and `{words}`: {self:#?}"
        );
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Ran {
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ran { code: output.status.code().unwrap_or(-1), out, err }
    }
}

/// A caller's shell.
pub struct Shell {
    pub home: tempfile::TempDir,
    pub agent: Agent,
}

impl Shell {
    pub fn of(agent: &Agent) -> Shell {
        Shell { home: tempfile::tempdir().unwrap(), agent: agent.clone() }
    }

    pub fn command(&self, script: &str) -> Command {
        let mut command = command_of("sh", self.home.path());
        command
            .args(["-c", script])
            .current_dir(&self.home)
            .env("EXAMPLES", concat!(env!("CARGO_MANIFEST_DIR"), "/examples"));
        command.env("TASKLEDGER_URL", &self.agent.url).env("TASKLEDGER_TOKEN", &self.agent.token);
        command.envs(
            ["GIT_AUTHOR", "GIT_COMMITTER"]
                .iter()
                .flat_map(|who| [(format!("{who}_NAME"), "test"), (format!("{who}_EMAIL"), "test@example.com")]),
        );
        command
    }

    pub async fn run(&self, script: &str) -> Ran {
        Ran::of(&mut self.command(script)).await
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.home.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.home.path().join(name)).unwrap_or_default()
    }
}
