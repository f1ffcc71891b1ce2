//! Starting the agent once, and how that went.

use super::Runner;
use super::process::{Printed, Process};
use super::progress::Progress;
use super::sandbox::{self, Access};
use super::worktree::Worktree;
use crate::agents::checkout::{Checkout, resolved};
use crate::agents::programs::{Assignment, Launch, Outcome, Setup};
use crate::api::views::SessionView;
use crate::client::{paths, shown};
use crate::domain::pack::Pack;
use anyhow::Result;
use regex::Regex;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use tokio::time::sleep;

/// `EX_TEMPFAIL`.
pub const TRY_LATER: u8 = 75;
const TAIL_CHARS: usize = 2000;

/// How programs say that an account has run out for now, in words that a failing test would not use.
static OUT_OF_QUOTA: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = r"(?i)usage limit|you('ve| have) (hit|reached) your [\w -]*limit|(hour|daily|weekly|session) limit reached|(exceeded|exhausted) your [\w ]*(quota|capacity)|insufficient_quota|rate_limit_error|overloaded_error|API error:? (429|529)\b";
    Regex::new(phrases).expect("the phrases are valid")
});
/// These count only in the error that an agent program itself reports.
static THROTTLED: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = r"(?i)rate[ _]limit|quota exceeded|resource_exhausted|too many requests|(error|status):? (429|529)\b|\((429|529)\)";
    Regex::new(phrases).expect("the phrases are valid")
});

#[derive(Debug, PartialEq)]
pub enum Ending {
    Finished,
    /// With how, but not why: `Attempt::cause` has that.
    Failed(String),
    /// The runner ended it.
    Stopped(String),
}

pub struct Attempt {
    pub ending: Ending,
    pub outcome: Outcome,
    /// All that it printed, on both streams.
    pub printed: String,
    /// It changed tracked files and did not commit them, and can still be asked to.
    pub leaves_edits: bool,
    err: String,
    exit_code: Option<i32>,
    seconds: f64,
}

pub fn tail(text: &str, chars: usize) -> &str {
    let text = text.trim();
    text.char_indices().rev().take(chars).last().map_or("", |(at, _)| &text[at..])
}

impl Attempt {
    /// What the command last said, which for a failure is why.
    pub fn cause(&self) -> String {
        let last_lines = |text: &str| {
            let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
            tail(&lines[lines.len().saturating_sub(8)..].join("\n"), 600).to_owned()
        };
        let printed = || [last_lines(&self.outcome.text), last_lines(&self.err)].join("\n").trim().to_owned();
        self.outcome.error.as_deref().map_or_else(printed, |error| tail(error, 1000).into())
    }

    pub fn wants_to_try_later(&self) -> bool {
        let is_throttled = self.outcome.error.as_ref().is_some_and(|error| THROTTLED.is_match(error));
        matches!(self.ending, Ending::Failed(_))
            && (self.exit_code == Some(TRY_LATER.into()) || is_throttled || OUT_OF_QUOTA.is_match(&self.cause()))
    }

    /// The end of its answer, or of its standard error if it gave none.
    pub fn said(&self, chars: usize) -> &str {
        tail(if self.outcome.text.trim().is_empty() { &self.err } else { &self.outcome.text }, chars)
    }

    /// The body of its `usage`.
    pub fn usage(&self, task_id: &str) -> Value {
        let output = if self.ending == Ending::Finished { self.said(TAIL_CHARS).into() } else { self.cause() };
        json!({
            "task_id": task_id, "seconds": self.seconds, "exit_code": self.exit_code, "tokens": self.outcome.usage.tokens,
            "cost": self.outcome.usage.cost, "output": Some(output).filter(|output| !output.is_empty()),
        })
    }
}

/// Where and for which task the agent is started.
pub struct Place<'a> {
    pub runner: &'a Runner,
    pub pack: &'a Pack,
    pub worktree: Option<&'a Worktree>,
}

impl Place<'_> {
    fn folder(&self) -> PathBuf {
        self.worktree.map_or_else(|| resolved(Path::new(".")), |worktree| worktree.checkout.root.clone())
    }

    pub async fn run_agent(&self, prompt: String, limit: Duration, progress: &mut Progress<'_>) -> Result<Attempt> {
        let Runner { work, client, own_binary, .. } = self.runner;
        let scratch = tempfile::Builder::new().prefix("taskledger-run-").tempdir()?;
        let Some(program) = work.agent else {
            let mut words = work.command.clone();
            // A relative path means what it meant where the runner was started, not in the worktree.
            if words[0].contains('/') {
                words[0] = std::path::absolute(&words[0])?.display().to_string();
            }
            return self
                .run(Launch { arguments: words, variables: vec![] }, scratch.path(), prompt, limit, progress)
                .await;
        };
        let headless = program.adapter().headless().expect("`work` checks this at its start");
        let session: SessionView = client.call_patiently("session", json!({})).await?;
        let mut launch = headless.launch(&Assignment {
            setup: Setup { program, command: own_binary.display().to_string(), wakes: false },
            authority: self.pack.authority.clone().unwrap_or_default(),
            tools: &session.tools,
            folder: &self.folder(),
            checkout: Checkout::around(&self.folder()),
            scratch: scratch.path(),
        })?;
        launch.arguments.insert(0, program.adapter().command().into());
        launch.arguments.extend(work.command.iter().cloned());
        let mut attempt = self.run(launch, scratch.path(), prompt, limit, progress).await?;
        attempt.outcome = headless.outcome(&attempt.outcome.text);
        if attempt.outcome.error.is_some() && attempt.ending == Ending::Finished {
            attempt.ending = Ending::Failed("The command failed.".into());
        }
        Ok(attempt)
    }

    pub async fn run_setup(&self, script: &str, limit: Duration, progress: &mut Progress<'_>) -> Result<Attempt> {
        let scratch = tempfile::Builder::new().prefix("taskledger-run-").tempdir()?;
        let launch = Launch { arguments: ["sh", "-c", script].map(String::from).into(), variables: vec![] };
        self.run(launch, scratch.path(), String::new(), limit, progress).await
    }

    async fn run(
        &self,
        launch: Launch,
        scratch: &Path,
        input: String,
        limit: Duration,
        progress: &mut Progress<'_>,
    ) -> Result<Attempt> {
        let Runner { client, stop, .. } = self.runner;
        // The real state folder has other roles' tokens, so the run gets one of its own.
        let state = scratch.join("state");
        shown::remember_in(&state, client, &json!(self.pack));
        let mut variables = vec![
            ("TASKLEDGER_URL", client.url.as_str().trim_end_matches('/').into()),
            ("TASKLEDGER_TOKEN", client.token.clone()),
            ("TASKLEDGER_TASK", self.pack.task_id.to_string()),
            ("TASKLEDGER_INSTANCE", client.instance.clone().unwrap_or_default()),
            ("TASKLEDGER_STATE_DIR", state.display().to_string()),
            ("TRACEPARENT", self.pack.traceparent.clone()),
        ];
        variables.extend(launch.variables);
        let words = [self.sandbox()?, launch.arguments].concat();
        let mut process = Process::start(&words, &variables, &self.folder(), input)?;
        let started = Instant::now();
        let mut exit_code = None;
        let ending = tokio::select! {
            status = process.exited() => {
                let status = status?;
                exit_code = status.code();
                if status.success() { Ending::Finished } else { Ending::Failed(format!("The command failed ({status}).")) }
            }
            () = sleep(limit) => Ending::Stopped(format!("The command timed out after {} s.", limit.as_secs())),
            () = stop.cancelled() => Ending::Stopped("The runner was stopped.".into()),
            never = self.runner.keep_lease(&self.pack.task_id) => never,
            lost = progress.until_lost() => Ending::Stopped(lost.err().map(|refusal| refusal.detail).unwrap_or_default()),
        };
        let seconds = started.elapsed().as_secs_f64();
        let Printed { out, err } = process.finish().await;
        let printed = [out.as_str(), &err].join(if err.is_empty() { "" } else { "\n--- standard error ---\n" });
        Ok(Attempt {
            ending,
            printed,
            leaves_edits: false,
            outcome: Outcome { text: out, ..Outcome::default() },
            err,
            exit_code,
            seconds,
        })
    }

    fn sandbox(&self) -> Result<Vec<String>> {
        if self.runner.work.no_sandbox {
            return Ok(vec![]);
        }
        crate::embedded::make_private_folder(&paths::state_folder())?;
        let mut rules = self.worktree.map(Worktree::rules).transpose()?.unwrap_or_default();
        rules.extend(paths::secret_folders().into_iter().map(|folder| (folder, Access::Hidden)));
        Ok(sandbox::prefix(&self.runner.own_binary, &rules))
    }
}
