//! Finding PostgreSQL's programs.

use super::download;
use super::launcher::{Account, run_as};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::path::{Path, PathBuf};
use std::process::Command;

const OLDEST_MAJOR: u32 = 15;
/// Where packages put a folder for each version, with the start of those folders' names: Debian, RPM, Homebrew, Postgres.app.
const PACKAGED: [(&str, &str); 5] = [
    ("/usr/lib/postgresql", ""),
    ("/usr", "pgsql-"),
    ("/opt/homebrew/opt", "postgresql"),
    ("/usr/local/opt", "postgresql"),
    ("/Applications/Postgres.app/Contents/Versions", ""),
];

#[derive(Debug, Clone)]
pub struct Binaries {
    folder: PathBuf,
    pub major: u32,
}

impl Binaries {
    pub fn program(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// `major` is that of existing data, which no other version can open.
    pub fn find(major: Option<u32>, account: Account) -> Result<Binaries> {
        let wanted = major.map_or(format!("PostgreSQL {OLDEST_MAJOR} or later"), |major| {
            format!("PostgreSQL {major}, which the data needs")
        });
        let fitting = |folder: PathBuf| {
            let found = Binaries::in_folder(&folder, account)?;
            let fits = major.map_or(found.major >= OLDEST_MAJOR, |major| found.major == major);
            ensure!(fits, "it is PostgreSQL {}", found.major);
            Ok(found)
        };
        let install = how_to_install(major);
        if let Some(folder) = std::env::var_os("TASKLEDGER_PG_BIN").filter(|folder| !folder.is_empty()) {
            let folder = std::path::absolute(folder)?;
            let place = folder.display();
            return fitting(folder.clone())
                .map_err(|why| anyhow!("TASKLEDGER_PG_BIN ({place}) has no runnable {wanted}: {why:#}\n{install}"));
        }
        let mut broken = String::new();
        for folder in candidates().filter(|folder| folder.join("postgres").exists()) {
            match fitting(folder.clone()) {
                Ok(installed) => return Ok(installed),
                Err(why) => broken += &format!("\n{} will not do: {why:#}", folder.display()),
            }
        }
        if major.is_some_and(|major| major != download::MAJOR) {
            bail!("found no {wanted}.{broken}\n{install}");
        }
        let source = std::env::var("TASKLEDGER_PG_MIRROR").unwrap_or_else(|_| download::RELEASES.into());
        match download::fetch(&source, &cache()) {
            Ok(folder) => fitting(folder).map_err(|why| {
                anyhow!("the downloaded PostgreSQL does not run on this system: {why:#}{broken}\n{install}")
            }),
            Err(error) => bail!("found no {wanted}, and could not download one ({error:#}).{broken}\n{install}"),
        }
    }

    /// Runs it as the user that would, since an install can be client-only or unreadable, or lack a library.
    fn in_folder(folder: &Path, account: Account) -> Result<Binaries> {
        // PATH may hold links to only some of the programs.
        let program = folder.join("postgres").canonicalize().context("it has no `postgres`")?;
        let folder = program.parent().context("a program has a folder")?.to_owned();
        ensure!(folder.join("initdb").exists(), "it has no `initdb`");
        let output =
            run_as(Command::new(&program).arg("--version"), account).output().context("it cannot be started")?;
        let version = String::from_utf8_lossy(&output.stdout);
        let major = version.split(|c: char| !c.is_ascii_digit()).find_map(|number| number.parse().ok());
        Ok(Binaries {
            folder,
            major: major.with_context(|| String::from_utf8_lossy(&output.stderr).trim().to_owned())?,
        })
    }
}

fn how_to_install(major: Option<u32>) -> String {
    let packages = match major {
        Some(major) => format!(
            "`apt install postgresql-{major}` or `dnf install postgresql{major}-server`, from postgresql.org's repository \
             if need be, or `brew install postgresql@{major}`"
        ),
        None => format!(
            "`apt install postgresql`, `dnf install postgresql-server` or `brew install postgresql@{}`",
            download::MAJOR
        ),
    };
    format!("Install it with {packages}. Or point TASKLEDGER_PG_BIN or TASKLEDGER_DATABASE_URL at one.")
}

fn cache() -> PathBuf {
    let own = dirs::cache_dir().filter(|_| !nix::unistd::geteuid().is_root());
    own.unwrap_or_else(|| "/var/cache".into()).join("taskledger")
}

fn candidates() -> impl Iterator<Item = PathBuf> {
    let on_path: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect();
    let packaged = PACKAGED.into_iter().flat_map(|(parent, prefix)| {
        let folders = std::fs::read_dir(parent).into_iter().flatten().flatten();
        let mut versions: Vec<_> = folders
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
            .map(|entry| entry.path().join("bin"))
            .collect();
        versions.sort_by(|a, b| b.cmp(a));
        versions
    });
    let configured = std::iter::once_with(|| Command::new("pg_config").arg("--bindir").output());
    on_path
        .into_iter()
        .chain(packaged)
        .chain(configured.flatten().map(|output| String::from_utf8_lossy(&output.stdout).trim().into()))
}
