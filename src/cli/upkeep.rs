//! `backup`, `restore` and `verify`, which go to the database itself.

use super::serve::Storage;
use crate::client::exit::Exit;
use crate::client::render;
use crate::embedded::Postgres;
use crate::store::{self, archive, audit};
use anstream::eprintln;
use anyhow::{Context, Result, ensure};
use sqlx::PgConnection;
use std::path::{Path, PathBuf};

/// Write a consistent copy of the ledger to a file; the server may be running
#[derive(clap::Args)]
#[command(after_help = "Example:\n  taskledger backup ledger.backup")]
pub struct Backup {
    file: PathBuf,
    #[command(flatten)]
    pub(super) storage: Storage,
}

/// Load a backup into an empty ledger, embedded or external
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  taskledger restore ledger.backup --database-url postgres://ledger@db.example.com/ledger"
)]
pub struct Restore {
    file: PathBuf,
    #[command(flatten)]
    pub(super) storage: Storage,
}

/// Replay every task's history, and compare it with what is stored
#[derive(clap::Args)]
#[command(after_help = "Example:\n  taskledger verify")]
pub struct Verify {
    #[command(flatten)]
    pub(super) storage: Storage,
}

/// Joins the embedded server if `serve` has it running, and otherwise starts it for as long as the second value lives.
async fn existing(storage: &Storage) -> Result<(PgConnection, Option<Postgres>)> {
    let folder = storage.folder();
    let (options, embedded) = match (storage.external()?, Postgres::running_in(&folder)) {
        (Some(options), _) | (None, Some(options)) => (options, None),
        (None, None) => {
            ensure!(
                Postgres::exists_in(&folder),
                "there is no ledger in {}; set TASKLEDGER_DATA_DIR or TASKLEDGER_DATABASE_URL",
                folder.display()
            );
            storage.open().await?
        }
    };
    Ok((store::connect(&options).await?, embedded))
}

impl Backup {
    pub async fn run(self) -> Result<()> {
        let is_replaceable = match std::fs::File::open(&self.file) {
            Ok(file) => file.metadata()?.len() == 0 || archive::is_backup(file),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => true,
            Err(error) => return Err(error).with_context(|| format!("cannot read {}", self.file.display())),
        };
        ensure!(is_replaceable, "{} exists and is not a backup, so it is left alone", self.file.display());
        let (mut db, _embedded) = existing(&self.storage).await?;
        // Readable only by its owner, since it holds signing secrets; and in place only once it is whole.
        let folder = self.file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file =
            tempfile::NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
        let tasks = archive::write(&mut db, &mut file).await?;
        file.as_file().sync_all()?;
        file.persist(&self.file)?;
        render::print(&format!("Wrote {tasks} tasks to {}.\n", self.file.display()))
    }
}

impl Restore {
    pub async fn run(self) -> Result<()> {
        let file = std::fs::File::open(&self.file).with_context(|| format!("cannot read {}", self.file.display()))?;
        let (options, _embedded) = self.storage.open().await?;
        let tasks = archive::read(&mut store::connect(&options).await?, file).await.context("nothing was restored")?;
        render::print(&format!(
            "Restored {tasks} tasks. Tokens work as before; the admin token is this server's own.\n"
        ))
    }
}

impl Verify {
    pub async fn run(self) -> Result<()> {
        let (mut db, _embedded) = existing(&self.storage).await?;
        let mut faults = 0;
        let (tasks, events) = audit::run(&mut db, |fault| {
            faults += 1;
            eprintln!("{fault}");
        })
        .await?;
        render::print(&format!("Replayed {events} events of {tasks} tasks: {faults} faults.\n"))?;
        if faults == 0 { Ok(()) } else { Err(Exit(1).into()) }
    }
}
