//! Each attention flag in words.

use super::task::Attention;

pub struct Remedy {
    pub cause: &'static str,
    pub advice: &'static str,
}

impl std::fmt::Display for Remedy {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}. {}", self.cause, self.advice)
    }
}

impl Attention {
    pub fn title(self) -> &'static str {
        match self {
            Attention::HandoffNotAllowed => "Handoff not allowed",
            Attention::Stalled => "Stalled",
            Attention::SlaBreached => "SLA breached",
            Attention::LeaseLapsed => "Lease lapsed",
            Attention::DependencyCanceled => "Dependency canceled",
            Attention::FailingEvidence => "Failing in CI",
            Attention::DeployedWithoutResult => "Deployed, no result",
            Attention::LockHeld => "Locks held too long",
            Attention::Overdue => "Overdue",
            Attention::CiSilent => "No word from CI",
            Attention::DeliveryFailed => "Notifications are failing",
        }
    }

    /// What it means and what a human can do, to follow a colon.
    pub fn remedy(self) -> Remedy {
        let (cause, advice) = match self {
            Attention::HandoffNotAllowed => {
                ("its owner tried a role that it may not offer to", "`reassign` it there if that is right.")
            }
            Attention::Stalled => {
                ("the role that it waits on is silent", "Get one of its agents going, or `reassign` or `cancel` it.")
            }
            Attention::SlaBreached => {
                ("it was not finished in time", "See that someone is on it now, or `reassign` it.")
            }
            Attention::LeaseLapsed => {
                ("its holder is silent", "Get another agent of that role to claim it, or `reassign` it.")
            }
            Attention::DependencyCanceled => {
                ("it waits for a canceled task", "`amend` its `depends_on`, or `cancel` it.")
            }
            Attention::FailingEvidence => ("CI fails its result", "Fail the retest or, if it has closed, `reopen` it."),
            Attention::DeployedWithoutResult => {
                ("its commit is live with no result submitted", "Ask its holder for one.")
            }
            Attention::LockHeld => ("its locks keep other tasks waiting", "To free them, `reassign` or `cancel` it."),
            Attention::CiSilent => (
                "its result waits for CI",
                "See that the commit is pushed and its jobs run, or `amend` what it requires, or `reassign` it.",
            ),
            Attention::DeliveryFailed => (
                "notifications are being lost",
                "`taskledger delivery list` says why; mend the receiver, then retry them.",
            ),
            Attention::Overdue => {
                ("it has been unfinished for long", "See whether it is getting anywhere, or `reassign` or `cancel` it.")
            }
        };
        Remedy { cause, advice }
    }
}
