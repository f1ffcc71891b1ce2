//! The check before each tool call. It only ever denies, and leaves the rest to the program's own permissions.

mod action;
pub mod meanings;
mod secrets;
mod shell;

pub use action::Action;

use super::checkout::Checkout;
use super::profiles::task_under_runner;
use super::session::{Session, Standing};
use crate::domain::authority::{Intent, Layer, Ruling};
use crate::domain::names::TaskId;
use crate::domain::refusal::Result;
use meanings::{Need, REPO_READ};
use serde_json::json;
use std::path::Path;

/// Why the call is denied, if it is. `project` stands in for a repository where there is no git.
pub async fn check(action: &Action, session: Option<&Session>, project: Option<&Path>) -> Option<String> {
    if let Some(denial) = secrets::check(action) {
        return Some(denial);
    }
    let session = session?;
    let guard = Guard { session, action, project };
    match guard.ask_ledger().await {
        Ok(denial) => denial,
        Err(refusal) => {
            let memory = session.memory();
            let has_task = memory.has_task() || task_under_runner().is_some();
            let need = meanings::needs(action, &memory.tools, project).into_iter().next().filter(|_| has_task)?;
            Some(format!(
                "This call needs `{}`, and the ledger cannot be asked whether your task allows it. {refusal} Try again shortly, or tell your user.",
                need.tool
            ))
        }
    }
}

/// Why this file may not be read, if it is one of the ledger's secrets.
pub fn check_reading(path: &Path) -> Option<String> {
    secrets::check(&Action { reads: vec![std::path::absolute(path).ok()?], ..Action::default() })
}

struct Guard<'a> {
    session: &'a Session,
    action: &'a Action,
    project: Option<&'a Path>,
}

impl Guard<'_> {
    async fn ask_ledger(&self) -> Result<Option<String>> {
        let Standing { view, tasks, lost } = self.session.check_in().await?;
        if !lost.is_empty() {
            let told: String =
                lost.iter().map(|(id, how)| format!("You no longer hold the task `{id}`: {how}. ")).collect();
            return Ok(Some(told + "Stop working on it, and tell your user. This call was not made."));
        }
        self.session.renew_leases(&view).await;
        if tasks.is_empty() {
            return Ok(None);
        }
        for need in meanings::needs(self.action, &view.tools, self.project) {
            if let Some(denial) = self.denial(&need, &tasks).await? {
                return Ok(Some(denial));
            }
        }
        Ok(None)
    }

    /// It is enough that one of the session's tasks allows it, under one of the repository's names.
    async fn denial(&self, need: &Need, tasks: &[TaskId]) -> Result<Option<String>> {
        let mut denials = Vec::new();
        let mut names = vec![need.repository.as_ref().map(|place| place.name.clone())];
        let mut checkout = need.repository.as_ref().and_then(|place| place.checkout.as_ref());
        while let Some(repository) = names.pop() {
            for task_id in tasks {
                let intent = Intent {
                    task_id: task_id.clone(),
                    tool: need.tool.clone(),
                    anywhere: repository.is_none() && need.resource.is_none(),
                    repository: repository.clone(),
                    resource: need.resource.clone(),
                    action: None,
                };
                let ruling: Ruling = self.session.client.call("authorize", json!(intent)).await?;
                if ruling.allowed {
                    return Ok(None);
                }
                denials.push((task_id, ruling));
            }
            names.extend(checkout.take().into_iter().flat_map(Checkout::origin_names).map(Some));
        }
        let of_working_task = denials.iter().find(|(_, ruling)| ruling.denied_by != Some(Layer::Holder));
        // A session that only waits for a retest or a human may still read, to answer their questions.
        let told = of_working_task.or(denials.first().filter(|_| need.tool != REPO_READ));
        Ok(told.map(|(task_id, ruling)| {
            let place = need.repository.as_ref().map(|place| format!(" on `{}`", place.name)).unwrap_or_default();
            let why = ruling.reason.as_deref().unwrap_or_default();
            format!(
                "This call needs `{}`{place}, which the task `{task_id}` does not allow. {why} Those are operations of taskledger's `command` tool.",
                need.tool
            )
        }))
    }
}
