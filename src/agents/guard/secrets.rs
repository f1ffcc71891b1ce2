//! What no connected session may do, task or no task: act as the admin, or read the ledger's secrets.

use super::action::Action;
use super::shell::Command;
use crate::agents::checkout::resolved;
use crate::client::paths::{SECRET_VARIABLES, secret_folders};
use crate::domain::permit::Callers;
use crate::operations::OPERATIONS;
use std::path::{Path, PathBuf};

/// Subcommands that use the admin token, the database or other roles' tokens, and are no operation of the admin's.
const PRIVILEGED: [&str; 8] = ["init", "board", "connect", "disconnect", "backup", "restore", "verify", "serve"];
const VALUED_OPTIONS: [&str; 3] = ["--ledger", "--token", "--instance"];
const WAY_TO_ASK: &str = "If your task needs more authority, send `request` with taskledger's `command` tool. For anything else, ask your user.";

pub fn check(action: &Action) -> Option<String> {
    if let Some(subcommand) = action.commands.iter().find_map(privileged_subcommand) {
        return Some(format!("`taskledger {subcommand}` is for the ledger's admin, not for an agent. {WAY_TO_ASK}"));
    }
    let printed = action.commands.iter().filter(|command| command.program() == "printenv").flat_map(Command::operands);
    if let Some(name) = action.variables.iter().chain(printed).find(|name| SECRET_VARIABLES.contains(&name.as_str())) {
        return Some(format!("{name} is the ledger's secret, and no agent may use it. {WAY_TO_ASK}"));
    }
    let named = action.commands.iter().flat_map(|command| {
        // A path can follow `--file=` or `@`, or be quoted inside a one-line program.
        let pieces = command.words.iter().flat_map(|word| word.split(['=', '@', '"', '\'']).chain([word.as_str()]));
        pieces.filter(|piece| piece.len() < 4096).map(|piece| command.folder.join(super::shell::with_home(piece)))
    });
    let paths: Vec<_> = action.reads.iter().chain(&action.writes).cloned().chain(named).collect();
    let folders = if paths.is_empty() { vec![] } else { secret_folders() };
    let folder = paths.iter().find_map(|path| folders.iter().find(|folder| leads_into(path, folder)))?;
    Some(format!("{} holds the ledger's secrets, and no agent may use it. {WAY_TO_ASK}", folder.display()))
}

fn leads_into(path: &Path, folder: &Path) -> bool {
    let path = resolved(path);
    let start: PathBuf = path.components().take(folder.components().count()).collect();
    let literal =
        glob::MatchOptions { require_literal_separator: true, require_literal_leading_dot: true, case_sensitive: true };
    let is_deeper = path.components().count() > folder.components().count();
    start == folder
        || (is_deeper
            && glob::Pattern::new(&start.to_string_lossy())
                .is_ok_and(|pattern| pattern.matches_path_with(folder, literal)))
}

fn privileged_subcommand(command: &Command) -> Option<&str> {
    let own_words = || command.words[1..].iter().take_while(|word| *word != "--");
    if command.program() != "taskledger" || own_words().any(|word| word == "--help" || word == "-h") {
        return None;
    }
    let mut words = own_words();
    let subcommand = loop {
        match words.next()?.as_str() {
            option if VALUED_OPTIONS.contains(&option) => drop(words.next()),
            option if option.starts_with('-') => {}
            subcommand => break subcommand,
        }
    };
    let mut of_admin = OPERATIONS.iter().filter(|operation| operation.callers == Callers::Admin);
    let is_privileged = PRIVILEGED.contains(&subcommand)
        || of_admin.any(|operation| operation.name.split(' ').next() == Some(subcommand))
        || own_words().any(|word| word == "--for" || word.starts_with("--for="));
    is_privileged.then_some(subcommand)
}
