//! The table of operations, a file for each family. Validation, `openapi.yaml`, the MCP tools and the CLI all come
//! from it, and every door enters the ledger through [`Operation::invoke`].

mod attachments;
mod claim;
mod commands;
mod context;
mod deliveries;
mod evidence;
pub mod feed;
mod inbox;
mod notes;
mod paging;
mod reads;
mod removal;
mod roles;
mod row;
mod scopes;
mod stats;
mod subscriptions;
mod tokens;

pub use row::{Input, Operation};

use std::sync::LazyLock;

pub static OPERATIONS: LazyLock<Vec<Operation>> = LazyLock::new(|| {
    let families = [
        commands::rows,
        claim::rows,
        notes::rows,
        inbox::rows,
        feed::rows,
        reads::rows,
        attachments::rows,
        removal::rows,
        stats::rows,
        evidence::rows,
        deliveries::rows,
        subscriptions::rows,
        roles::rows,
        tokens::rows,
        scopes::rows,
    ];
    families.into_iter().flat_map(|rows| rows()).collect()
});

pub fn named(name: &str) -> &'static Operation {
    OPERATIONS.iter().find(|operation| operation.name == name).expect("only names from the table are asked for")
}

/// What every family's file uses.
mod prelude {
    pub(super) use super::Operation;
    pub(super) use super::context::{Commanding, Reading, Writing, Written};
    pub(super) use super::row::row;
    pub(super) use crate::api::requests::*;
    pub(super) use crate::api::views::*;
    pub(super) use crate::domain::permit::Callers;
    pub(super) use crate::domain::refusal::{Code, Refusal, Result};
    pub(super) use crate::ledger::Locks;
    pub(super) use crate::store;

    pub(super) fn absent(what: &str, name: &str) -> Refusal {
        Code::NotFound.because(format!("There is no {what} `{}`.", crate::domain::text::excerpt(name)))
    }
}
