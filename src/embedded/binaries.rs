//! Finding PostgreSQL's programs.

use super::download;
use super::launcher::{Account, run_as};
use anyhow::{Context, Result, bail};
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
        let fitting = |folder: PathBuf| {
            // PATH may hold links to only some of the programs.
            let folder = folder.join("postgres").canonicalize().ok()?.parent()?.to_owned();
            let found = Binaries { major: version_in(&folder, account)?, folder };
            major.map_or(found.major >= OLDEST_MAJOR, |major| found.major == major).then_some(found)
        };
        let wanted = major.map_or(format!("PostgreSQL {OLDEST_MAJOR} or later"), |major| {
            format!("PostgreSQL {major}, which the data needs")
        });
        if let Some(folder) = std::env::var_os("TASKLEDGER_PG_BIN").filter(|folder| !folder.is_empty()) {
            let folder = std::path::absolute(folder)?;
            return fitting(folder.clone())
                .with_context(|| format!("TASKLEDGER_PG_BIN ({}) has no runnable {wanted}", folder.display()));
        }
        if let Some(installed) = candidates().find_map(fitting) {
            return Ok(installed);
        }
        let install = "Install PostgreSQL (`apt install postgresql`, `dnf install postgresql-server` or `brew install postgresql`), \
            or point TASKLEDGER_PG_BIN or TASKLEDGER_DATABASE_URL at one.";
        if major.is_some_and(|major| major != download::MAJOR) {
            bail!("found no {wanted}. {install}");
        }
        let source = std::env::var("TASKLEDGER_PG_MIRROR").unwrap_or_else(|_| download::RELEASES.into());
        match download::fetch(&source, &cache()) {
            Ok(folder) => fitting(folder)
                .with_context(|| format!("the downloaded PostgreSQL does not run on this system. {install}")),
            Err(error) => bail!("found no {wanted}, and could not download one ({error:#}). {install}"),
        }
    }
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

/// Runs it as the user that would: a client-only or unreadable install does not count.
fn version_in(folder: &Path, account: Account) -> Option<u32> {
    if !folder.join("initdb").exists() {
        return None;
    }
    let output = run_as(Command::new(folder.join("postgres")).arg("--version"), account).output().ok()?;
    String::from_utf8(output.stdout).ok()?.split(|c: char| !c.is_ascii_digit()).find_map(|number| number.parse().ok())
}
