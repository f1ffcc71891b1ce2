//! Where things are kept on this machine.

use crate::embedded::{data_folders_in_use, make_private_folder, sockets_folder};
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::io::Write;
use std::path::{Path, PathBuf};

pub const SECRET_VARIABLES: [&str; 2] = ["TASKLEDGER_ADMIN_TOKEN", "TASKLEDGER_DATABASE_URL"];
pub const ADMIN_TOKEN_FILE: &str = "admin-token";

/// A file's name for what is too long or too secret to be one.
pub fn short_digest(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(&Sha256::digest(bytes)[..12])
}

pub fn data_folder() -> PathBuf {
    set("TASKLEDGER_DATA_DIR").unwrap_or_else(default_data_folder)
}

fn default_data_folder() -> PathBuf {
    let own = dirs::data_local_dir().filter(|_| !nix::unistd::geteuid().is_root());
    own.unwrap_or_else(|| "/var/lib".into()).join("taskledger")
}

/// What the client remembers between calls.
pub fn state_folder() -> PathBuf {
    set("TASKLEDGER_STATE_DIR").unwrap_or_else(default_state_folder)
}

fn default_state_folder() -> PathBuf {
    dirs::state_dir().or_else(dirs::data_local_dir).unwrap_or_else(std::env::temp_dir).join("taskledger")
}

/// Everywhere on this machine that may hold a token or lead to an embedded database.
pub fn secret_folders() -> Vec<PathBuf> {
    let mut folders = vec![data_folder(), default_data_folder(), state_folder(), default_state_folder()];
    folders.extend(data_folders_in_use().into_iter().chain(sockets_folder().ok()));
    let mut folders: Vec<_> = folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
    folders.sort();
    folders.dedup();
    folders
}

fn set(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(Into::into)
}

/// Replaces a file whole or not at all, with one that only its owner can read.
pub fn write_private(path: &Path, text: &str) -> Result<()> {
    let folder = path.parent().context("a file has a folder")?;
    make_private_folder(folder)?;
    let mut file =
        tempfile::NamedTempFile::new_in(folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
