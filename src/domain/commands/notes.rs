//! Writes that leave the version alone: entries, messages, usage, heartbeats and dismissals.

use super::Draft;
use crate::domain::command::{Additions, Dismiss, Message, Spending};
use crate::domain::event::Change;
use crate::domain::packet::Artifact;
use crate::domain::permit::{is_holder, may_attach, may_talk, takes_part};
use crate::domain::record::{Entry, Kind, Retired, Retirement};
use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::secrets::masked;
use crate::domain::task::Cause;
use crate::domain::{push_new, room};

impl<'a> Draft<'a> {
    pub(super) fn record(&mut self, additions: &Additions) -> Result<()> {
        takes_part(&self.task, self.caller)?;
        let mut entries = additions.lists.entries();
        let rules_on =
            |(kind, _): &(Kind, Entry)| matches!(kind, Kind::Decision | Kind::RejectedPath | Kind::Criterion);
        if entries.iter().any(rules_on) || !additions.confirm.is_empty() || !additions.refute.is_empty() {
            self.is_in_charge("adds decisions, rejected paths or criteria, and confirms or refutes")?;
        }
        for confirmation in &additions.confirm {
            let settled = self.retire("confirm", &confirmation.id, &[Kind::Hypothesis], Retired::Confirmed, None)?;
            entries.push((Kind::Fact, Entry { evidence: Some(confirmation.evidence.as_str().into()), ..settled }));
        }
        for objection in &additions.refute {
            let refutable = [Kind::Hypothesis, Kind::Fact, Kind::Decision];
            let settled = self.retire("refute", &objection.id, &refutable, Retired::Refuted, Some(&objection.why))?;
            entries.push((Kind::RejectedPath, Entry { why: Some(objection.why.as_str().into()), ..settled }));
        }
        for objection in &additions.retract {
            use Kind::*;
            let entry = self.live_entry("retract", &objection.id)?;
            // What the owning role wrote is its holder's, not any of its agents'.
            let is_own = entry.author == self.caller.role && entry.author != self.task.owner;
            if !is_own || matches!(entry.kind(), Decision | RejectedPath) {
                self.is_in_charge("retracts decisions, rejected paths and what others wrote")?;
            }
            let retractable = [Fact, Hypothesis, Decision, RejectedPath, Question, Artifact];
            self.retire("retract", &objection.id, &retractable, Retired::Retracted, Some(&objection.why))?;
        }
        self.stage(entries)?;
        self.staged.sentiment = additions.sentiment;
        if !self.staged.entries.is_empty() || !self.staged.retired.is_empty() || additions.sentiment.is_some() {
            self.emit(Change::Recorded);
        }
        Ok(())
    }

    pub(super) fn attach(&mut self, artifact: &Artifact, is_run_output: bool) -> Result<()> {
        may_attach(&self.task, self.caller, is_run_output)?;
        self.stage([(Kind::Artifact, Entry::pointing_to(artifact))])?;
        if !self.staged.entries.is_empty() {
            self.emit(Change::Recorded);
        }
        Ok(())
    }

    pub(super) fn message(&mut self, message: &Message) -> Result<()> {
        may_talk(&self.task, self.caller)?;
        room::takes_notes(&self.task)?;
        self.staged.sentiment = message.sentiment;
        self.emit(Change::Message(message.clone()));
        Ok(())
    }

    pub(super) fn report_usage(&mut self, spending: &Spending) -> Result<()> {
        may_talk(&self.task, self.caller)?;
        self.emit(Change::UsageReported(Spending { output: spending.output.as_deref().map(masked), ..*spending }));
        if self.task.has_ended() {
            return Ok(());
        }
        let spent = self.task.counts.spent;
        let budget = self.task.terms.budget;
        if let Some(limit) = budget.tokens.filter(|limit| spent.tokens > *limit) {
            self.escalate(Cause::Budget, format!("{} tokens are spent, and the budget is {limit}.", spent.tokens));
        } else if let Some(limit) = budget.cost.filter(|limit| spent.cost > *limit) {
            self.escalate(Cause::Budget, format!("The cost is {}, and the budget is {limit}.", spent.cost));
        }
        Ok(())
    }

    pub fn heartbeat(&mut self) -> Result<()> {
        is_holder(&self.task, self.caller)?;
        match &mut self.task.holder {
            Some(holder) if !holder.lapsed => holder.last_seen = self.world.now,
            // The lapse is in the history, so its end must be too.
            _ => self.emit(Change::LeaseRenewed),
        }
        Ok(())
    }

    pub(super) fn dismiss(&mut self, dismiss: &Dismiss) -> Result<()> {
        if !self.caller.is_human() {
            return Err(Code::Forbidden.because("Only a human may dismiss an attention flag."));
        }
        let mut codes = Vec::new();
        let Dismiss { up_to_seq, reason, .. } = dismiss.clone();
        let raised = self.task.attention.iter().filter(|flag| flag.was_raised_by(up_to_seq)).map(|flag| flag.code);
        raised
            .filter(|code| dismiss.code.is_none_or(|wanted| wanted == *code))
            .for_each(|code| push_new(&mut codes, &code));
        if !codes.is_empty() {
            self.emit(Change::AttentionDismissed { codes, up_to_seq, reason });
        }
        Ok(())
    }

    pub(super) fn live_entry(&self, field: &str, id: &str) -> Result<&'a Entry> {
        self.loaded_record().find(id).ok_or_else(|| {
            Refusal::invalid(format!(
                "`{field}` names `{id}`, which is not a live entry. The task's `context` lists them."
            ))
        })
    }

    fn is_in_charge(&self, of_what: &str) -> Result<()> {
        if self.caller.is_human() || (self.task.is_owner_side(self.caller) && !self.task.is_taken_on()) {
            return Ok(());
        }
        let code = if self.caller.role == self.task.owner { Code::NotHolder } else { Code::Forbidden };
        is_holder(&self.task, self.caller).map_err(|_| code.because(format!("Only the holder or a human {of_what}.")))
    }

    /// Stages an entry's retirement, and gives the start of the entry that may succeed it.
    fn retire(&mut self, field: &str, id: &str, kinds: &[Kind], how: Retired, why: Option<&String>) -> Result<Entry> {
        let entry = self.live_entry(field, id)?;
        if !kinds.contains(&entry.kind()) {
            return Err(Refusal::invalid(match how {
                Retired::Confirmed => format!("`confirm` takes hypotheses, and `{id}` is not one."),
                Retired::Refuted => {
                    format!("`refute` takes hypotheses, facts and decisions, and `{id}` is none of them.")
                }
                Retired::Retracted | Retired::Dropped => format!(
                    "`{id}` is a criterion, which cannot be retracted. The creator or a human can `amend` the criteria."
                ),
            }));
        }
        if self.staged.retired.iter().any(|retirement| retirement.id == entry.id) {
            return Err(Refusal::invalid(format!("`{id}` is named twice among `confirm`, `refute` and `retract`.")));
        }
        self.staged.retired.push(Retirement { id: entry.id.clone(), how, why: why.cloned() });
        Ok(Entry { statement: entry.statement.clone(), was: Some(entry.id.clone()), ..Entry::default() })
    }
}
