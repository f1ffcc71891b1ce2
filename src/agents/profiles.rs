//! The tokens that `connect` made, kept outside the project so that no secret can be committed with it.

use super::checkout::{project_of, resolved};
use super::programs::Program;
use crate::client::paths::short_digest;
use crate::client::{Client, Connection, paths};
use crate::domain::refusal::{Code, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// One program's roles in one project.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Profiles {
    pub default_role: String,
    pub roles: BTreeMap<String, Profile>,
    #[serde(default)]
    pub wakes: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Profile {
    pub url: String,
    pub token: String,
}

fn file(project: &Path, program: Program, extension: &str) -> PathBuf {
    let project = short_digest(project.as_os_str().as_encoded_bytes());
    paths::state_folder().join("connections").join(format!("{project}-{program}.{extension}"))
}

/// Touched by each run of the hook before a tool, so that `doctor` can tell whether the program runs it.
pub fn hook_mark(project: &Path, program: Program) -> PathBuf {
    file(project, program, "hooked")
}

impl Profiles {
    pub fn load(project: &Path, program: Program) -> Option<Profiles> {
        serde_json::from_slice(&std::fs::read(file(project, program, "json")).ok()?).ok()
    }

    /// Those of the nearest project around `folder` that has any, with that project.
    pub fn around(folder: &Path, program: Program) -> Option<(PathBuf, Profiles)> {
        let folder = resolved(folder);
        let projects = [project_of(&folder)].into_iter().chain(folder.ancestors().map(PathBuf::from));
        projects.into_iter().find_map(|project| Some((project.clone(), Profiles::load(&project, program)?)))
    }

    pub fn save(&self, project: &Path, program: Program) -> anyhow::Result<()> {
        paths::write_private(&file(project, program, "json"), &serde_json::to_string_pretty(self)?)
    }

    pub fn remove(project: &Path, program: Program) -> std::io::Result<()> {
        let _ = std::fs::remove_file(hook_mark(project, program));
        std::fs::remove_file(file(project, program, "json"))
    }
}

/// Says which of the tokens that `connect` made to use.
#[derive(Clone, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Identity {
    /// Use the token that `connect` made for this program, in place of TASKLEDGER_TOKEN
    #[arg(long = "for", value_name = "PROGRAM")]
    pub program: Option<Program>,
    /// Which of that program's roles [default: the one connected with --default, or else the first]
    #[arg(long, env = "TASKLEDGER_ROLE")]
    role: Option<String>,
    /// The project's folder, or one inside it
    #[arg(long, default_value = ".")]
    project: PathBuf,
}

/// The task that `taskledger work` started this process for. The process is then the runner's holder.
pub fn task_under_runner() -> Option<String> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    variable("TASKLEDGER_INSTANCE").and(variable("TASKLEDGER_TASK"))
}

impl Identity {
    fn connected_program(&self) -> Option<Program> {
        self.program.filter(|_| task_under_runner().is_none())
    }

    /// The connected project, if there is one.
    pub fn project(&self) -> Option<PathBuf> {
        Some(Profiles::around(&self.project, self.connected_program()?)?.0)
    }

    /// Each `session` of a connected program is an instance of its own, unless the user has named one.
    pub fn client(&self, connection: &Connection, session: Option<&str>) -> Result<Client> {
        let Some(program) = self.connected_program() else { return connection.client() };
        let profiles = Profiles::around(&self.project, program).map(|(_, profiles)| profiles).unwrap_or_default();
        let role = self.role.as_ref().filter(|role| !role.is_empty()).unwrap_or(&profiles.default_role);
        let Some(Profile { url, token }) = profiles.roles.get(role) else {
            let role = if role.is_empty() { "NAME" } else { role };
            return Err(Code::Unauthenticated.because(format!(
                "No token for this project. Ask your user to run `taskledger connect {program} --role {role}` in it."
            )));
        };
        let session = session.filter(|id| !id.is_empty() && program.adapter().tells_sessions_apart());
        let of_session = session.map(|id| format!("{program}-{}", &short_digest(id)[..12]));
        let instance = connection.instance.clone().filter(|instance| !instance.is_empty()).or(of_session);
        Client::new(url, token, instance.as_deref())
    }
}
