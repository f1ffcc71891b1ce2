//! `taskledger report`: uploads test reports from CI.

use crate::client::exit::{Exit, exit_code};
use crate::client::{Connection, Sending, render};
use crate::domain::refusal::Refusal;
use crate::operations::named;
use crate::reports::{MAX_REPORT_BYTES, too_large};
use anstream::eprintln;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::io::Read;

/// Upload JUnit XML, TRX, TAP or CTRF test reports for a commit
#[derive(clap::Args)]
#[command(after_help = "Example:\n  pytest --junitxml=junit.xml; taskledger report junit.xml --exit-code $?")]
pub struct Upload {
    /// The reports, or `-` for standard input
    #[arg(required = true)]
    files: Vec<String>,
    /// The commit that was tested [default: the CI's, a pull request's head, or git's HEAD]
    #[arg(long)]
    commit: Option<String>,
    /// The job. Each file counts as a job of its own, NAME/FILE, unless there is one file and you give NAME [default: the CI's job, or `tests`]
    #[arg(long)]
    name: Option<String>,
    /// Which part of the job this is, as 1/3 [default: GitLab's `parallel`]
    #[arg(long)]
    shard: Option<String>,
    /// The test runner's exit code. Anything but 0 is a failure, even if no report was written
    #[arg(long, allow_negative_numbers = true)]
    exit_code: Option<i64>,
    /// A link to the run [default: the CI's]
    #[arg(long = "ref")]
    reference: Option<String>,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// For a pull request, CI checks out a merge commit that no agent will ever submit. Its head is what counts.
fn commit_under_test() -> Option<String> {
    let event = variable("GITHUB_EVENT_PATH")
        .and_then(|path| serde_json::from_slice::<Value>(&std::fs::read(path).ok()?).ok())
        .unwrap_or_default();
    let head =
        event["pull_request"]["head"]["sha"].as_str().or(event["workflow_run"]["head_sha"].as_str()).map(String::from);
    let from_git = || {
        let output = std::process::Command::new("git").args(["rev-parse", "--verify", "HEAD"]).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    let variables = ["CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", "GITHUB_SHA", "CI_COMMIT_SHA", "CIRCLE_SHA1", "GIT_COMMIT"];
    head.or_else(|| variables.into_iter().find_map(variable)).or_else(from_git)
}

fn link_to_run() -> Option<String> {
    let on_github = || {
        Some(format!(
            "{}/{}/actions/runs/{}",
            variable("GITHUB_SERVER_URL")?,
            variable("GITHUB_REPOSITORY")?,
            variable("GITHUB_RUN_ID")?
        ))
    };
    on_github().or_else(|| ["CI_JOB_URL", "CIRCLE_BUILD_URL", "BUILD_URL"].into_iter().find_map(variable))
}

pub fn read_up_to(path: &str, limit: u64, too_large: fn() -> Refusal) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = if path == "-" {
        Ok(Box::new(std::io::stdin()) as Box<dyn Read>)
    } else {
        std::fs::File::open(path).map(|file| Box::new(file) as _)
    };
    file.and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {path}"))?;
    if bytes.len() as u64 > limit { Err(too_large().into()) } else { Ok(bytes) }
}

impl Upload {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let client = connection.client()?;
        let commit = self
            .commit
            .clone()
            .or_else(commit_under_test)
            .context("cannot tell which commit was tested; pass --commit")?;
        let shard = self
            .shard
            .clone()
            .or_else(|| Some(format!("{}/{}", variable("CI_NODE_INDEX")?, variable("CI_NODE_TOTAL")?)));
        let mut worst = 0;
        // One bad file must not keep the others' failures from the ledger.
        for path in &self.files {
            let arguments = json!({
                "commit": commit, "name": self.job_of(path, shard.as_deref()), "shard": shard, "exit_code": self.exit_code,
                "ref": self.reference.clone().or_else(link_to_run),
            });
            let sending = |file: Vec<u8>| Sending {
                arguments: arguments.as_object().cloned().unwrap_or_default(),
                upload: Some(file.into()),
                ..Sending::default()
            };
            let file = read_up_to(path, MAX_REPORT_BYTES, too_large)
                .or_else(|error| if self.exit_code.unwrap_or(0) == 0 { Err(error) } else { Ok(vec![]) });
            match async { anyhow::Ok(client.send(named("report"), sending(file?)).await?) }.await {
                Ok(report) if connection.json => render::print_json(&report)?,
                Ok(report) => {
                    let counts = ["passed", "failed", "errored", "skipped"]
                        .map(|count| format!("{} {count}", report[count]))
                        .join(", ");
                    let counts = counts
                        + &self
                            .exit_code
                            .filter(|code| *code != 0)
                            .map(|code| format!(", exit code {code}"))
                            .unwrap_or_default();
                    render::print(&format!(
                        "{}  {}  {counts}  for {}\n",
                        render::state(&report["verdict"]),
                        render::line(&report["name"]),
                        render::line(&report["commit"])
                    ))?;
                }
                Err(error) => {
                    eprintln!("{path}: {}", render::error(&error));
                    worst = error.downcast_ref().map_or(1, exit_code);
                }
            }
        }
        if worst == 0 { Ok(()) } else { Err(Exit(worst).into()) }
    }

    /// Files need names of their own, or a green one would replace a red one.
    fn job_of(&self, path: &str, shard: Option<&str>) -> String {
        let job = match &self.name {
            Some(name) if self.files.len() == 1 => return name.clone(),
            Some(name) => name.clone(),
            None => ["GITHUB_JOB", "CI_JOB_NAME", "CIRCLE_JOB", "JOB_NAME"]
                .into_iter()
                .find_map(variable)
                .unwrap_or_else(|| "tests".into()),
        };
        // GitLab names a parallel job `test 1/3`. Its shards must share a name, whatever their files are called.
        let job = shard.and_then(|shard| job.strip_suffix(shard)).unwrap_or(&job).trim();
        if shard.is_some() && self.files.len() == 1 {
            return job.into();
        }
        let name: Vec<char> = format!("{job}/{}", path.trim_start_matches("./")).chars().collect();
        name[name.len().saturating_sub(256)..].iter().collect()
    }
}
