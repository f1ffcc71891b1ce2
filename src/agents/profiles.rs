//! The tokens that `connect` made, kept outside the project so that no secret can be committed with it.

use super::programs::Program;
use crate::client::{Client, Connection, paths};
use crate::domain::refusal::{Code, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// One program's roles in one project.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Profiles {
    pub default_role: String,
    pub roles: BTreeMap<String, Profile>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Profile {
    pub url: String,
    pub token: String,
}

fn file(project: &Path, program: Program) -> PathBuf {
    let project = hex::encode(&Sha256::digest(project.as_os_str().as_encoded_bytes())[..12]);
    paths::state_folder().join("connections").join(format!("{project}-{program}.json"))
}

impl Profiles {
    pub fn load(project: &Path, program: Program) -> Option<Profiles> {
        serde_json::from_slice(&std::fs::read(file(project, program)).ok()?).ok()
    }

    pub fn save(&self, project: &Path, program: Program) -> anyhow::Result<()> {
        paths::write_private(&file(project, program), &serde_json::to_string_pretty(self)?)
    }
}

/// Says which of the tokens that `connect` made to use.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Identity {
    /// Use the token that `connect` made for this program, in place of TASKLEDGER_TOKEN
    #[arg(long = "for", value_name = "PROGRAM")]
    program: Option<Program>,
    /// Which of that program's roles [default: the first that was connected]
    #[arg(long, env = "TASKLEDGER_ROLE")]
    role: Option<String>,
    /// The project's folder, or one inside it
    #[arg(long, default_value = ".")]
    project: PathBuf,
}

/// Whether this process was started by `taskledger work`, whose holder it must then be.
pub fn is_under_runner() -> bool {
    ["TASKLEDGER_TASK", "TASKLEDGER_INSTANCE", "TASKLEDGER_TOKEN"].iter().all(|name| std::env::var_os(name).is_some())
}

impl Identity {
    pub fn client(&self, connection: &Connection) -> Result<Client> {
        let Some(program) = self.program.filter(|_| !is_under_runner()) else { return connection.client() };
        let folder = self.project.canonicalize().unwrap_or_default();
        let profiles = folder.ancestors().find_map(|project| Profiles::load(project, program)).unwrap_or_default();
        let role = self.role.as_ref().filter(|role| !role.is_empty()).unwrap_or(&profiles.default_role);
        let Some(Profile { url, token }) = profiles.roles.get(role) else {
            let role = if role.is_empty() { "NAME" } else { role };
            return Err(Code::Unauthenticated.because(format!(
                "No token for this project. Ask your user to run `taskledger connect {program} --role {role}` in it."
            )));
        };
        Client::new(url, token, connection.instance.as_deref())
    }
}
