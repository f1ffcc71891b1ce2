//! What differs from one agent program to the next, a file for each.

mod claude_code;
mod codex;
mod cursor;

use super::config_files::ConfigFile;
use anyhow::Result;
use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Program {
    ClaudeCode,
    Codex,
    Cursor,
}

pub struct Setup<'a> {
    pub project: &'a Path,
    /// How to run this binary.
    pub command: String,
    /// Whether to wake an idle session when work arrives.
    pub wakes: bool,
}

impl Program {
    /// What a user types to start it.
    pub fn command(self) -> &'static str {
        match self {
            Program::ClaudeCode => "claude",
            Program::Codex => "codex",
            Program::Cursor => "cursor",
        }
    }

    /// None of it is secret, or says which role.
    pub fn configuration(self, setup: &Setup) -> Result<Vec<ConfigFile>> {
        match self {
            Program::ClaudeCode => claude_code::configuration(setup),
            Program::Codex => codex::configuration(setup),
            Program::Cursor => cursor::configuration(setup),
        }
    }
}
