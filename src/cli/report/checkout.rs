//! Which commit a job tests. For a pull request, CI often checks out a merge that no agent will ever submit.

use super::service::variable;
use crate::client::git::git;
use crate::domain::evidence::same_commit;
use anyhow::{Context, Result};
use serde_json::Value;
use std::path::Path;

struct Checkout {
    head: String,
    parents: Vec<String>,
}

/// A container's user often does not own the checkout. These commands only read it, and run nothing of its choosing.
fn ask_git(arguments: &[&str]) -> Option<String> {
    git(Path::new("."), &[&["-c", "safe.directory=*"], arguments].concat()).ok()
}

impl Checkout {
    fn here() -> Option<Checkout> {
        // A shallow clone has no parents, but the commit's own text still names them.
        let text = ask_git(&["cat-file", "commit", "HEAD"])?;
        let headers = text.lines().take_while(|line| !line.is_empty());
        let parents = headers.filter_map(|line| line.strip_prefix("parent ")).map(Into::into).collect();
        Some(Checkout { head: ask_git(&["rev-parse", "HEAD"])?, parents })
    }

    fn merges(&self, commit: &str) -> bool {
        self.parents.len() > 1 && self.parents.iter().any(|parent| same_commit(parent, commit))
    }
}

pub fn commit_under_test() -> Result<String> {
    let commit = match Checkout::here() {
        Some(checkout) => Some(
            request_head()
                .or_else(|| jenkins_head(&checkout))
                .filter(|head| checkout.merges(head))
                .unwrap_or(checkout.head),
        ),
        None => without_git(),
    };
    commit.context("cannot tell which commit was tested; pass --commit")
}

fn request_head() -> Option<String> {
    let on_github = || {
        let event: Value = serde_json::from_slice(&std::fs::read(variable("GITHUB_EVENT_PATH")?).ok()?).ok()?;
        event["pull_request"]["head"]["sha"].as_str().map(String::from)
    };
    on_github().or_else(|| variable("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"))
}

/// Jenkins fetches a pull request as `origin/PR-1`, and merges the target branch into it.
fn jenkins_head(checkout: &Checkout) -> Option<String> {
    let request = variable("CHANGE_ID")?;
    let fetched = format!("refs/remotes/origin/{}", variable("BRANCH_NAME").unwrap_or(format!("PR-{request}")));
    ask_git(&["rev-parse", "--verify", &fetched]).or(checkout.parents.first().cloned())
}

/// What the service checks out unless it is told otherwise.
fn without_git() -> Option<String> {
    match variable("GITHUB_EVENT_NAME").as_deref() {
        // It may have tested the default branch, or be passing on the files of the run that set it off.
        Some("workflow_run") => None,
        Some("pull_request_target") => variable("GITHUB_SHA"),
        _ => request_head()
            .or_else(|| ["GITHUB_SHA", "CI_COMMIT_SHA", "CIRCLE_SHA1", "GIT_COMMIT"].into_iter().find_map(variable)),
    }
}
