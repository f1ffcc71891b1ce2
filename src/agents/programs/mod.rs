//! What differs from one agent program to the next, a file for each.

mod claude_code;
mod codex;
mod cursor;
mod gemini;
mod opencode;

use super::checkout::Checkout;
use super::config_files::ConfigFile;
use super::guard::meanings::{GIT_PUSH, GIT_READS, GIT_WRITES, PATCH_WRITE, REPO_READ, TEST_COMMANDS, TEST_RUN};
use super::hook::Occasion;
use crate::domain::scope::Scope;
use crate::domain::task::Usage;
use crate::domain::team::ToolMeaning;
use anyhow::Result;
use serde_json::Value;
use std::collections::BTreeMap;
use std::io::BufRead;
use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Program {
    ClaudeCode,
    Codex,
    Gemini,
    Opencode,
    Cursor,
}

impl Program {
    pub fn adapter(self) -> &'static dyn Adapter {
        match self {
            Program::ClaudeCode => &claude_code::ClaudeCode,
            Program::Codex => &codex::Codex,
            Program::Gemini => &gemini::Gemini,
            Program::Opencode => &opencode::Opencode,
            Program::Cursor => &cursor::Cursor,
        }
    }
}

pub trait Adapter {
    /// What a user types to start it.
    fn command(&self) -> &'static str;

    /// Its files in a checkout, with the ledger in them or, with no `setup`, taken out. None holds a secret or a role.
    fn configuration(&self, checkout: &Path, setup: Option<&Setup>) -> Result<Vec<ConfigFile>>;

    /// What the user must trust in the program before it reads those files.
    fn trust(&self) -> &'static str;

    /// Whether its MCP server can learn which session a call is from.
    fn tells_sessions_apart(&self) -> bool {
        true
    }

    /// The variable that gives its MCP server the id of its first session.
    fn session_variable(&self) -> Option<&'static str> {
        None
    }

    /// What a start hook prints, to put `text` before the model.
    fn as_context(&self, text: String) -> String {
        text
    }

    /// What a hook prints to replace a tool's arguments, and leave the call to the program's own permissions.
    fn with_arguments(&self, _arguments: Value) -> Option<Value> {
        None
    }

    /// What the session has spent in all, given a stop hook's input.
    fn session_usage(&self, _input: &Value) -> Option<Usage> {
        None
    }

    fn headless(&self) -> Option<&dyn Headless> {
        None
    }
}

/// A program that the runner can start. It reads its prompt on standard input.
pub trait Headless {
    fn launch(&self, run: &Assignment) -> Result<Launch>;
    fn outcome(&self, output: &str) -> Outcome;
}

pub struct Setup {
    pub program: Program,
    /// How to run this binary.
    pub command: String,
    /// Whether to wake an idle session when work arrives.
    pub wakes: bool,
}

impl Setup {
    fn hook(&self, occasion: Occasion) -> String {
        format!("'{}' hook {occasion} --for {}", self.command.replace('\'', r"'\''"), self.program)
    }

    fn server_arguments(&self) -> [String; 3] {
        ["mcp".into(), "--for".into(), self.program.to_string()]
    }
}

/// One run under the runner.
pub struct Assignment<'a> {
    pub setup: Setup,
    pub authority: Scope,
    pub tools: &'a BTreeMap<String, ToolMeaning>,
    pub folder: &'a Path,
    pub checkout: Option<Checkout>,
    /// For files that last as long as the run.
    pub scratch: &'a Path,
}

#[derive(Default)]
pub struct Launch {
    pub arguments: Vec<String>,
    pub variables: Vec<(&'static str, String)>,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// What the model said.
    pub text: String,
    pub usage: Usage,
    /// Why the program failed, in its own words.
    pub error: Option<String>,
}

/// What comes before a test command, so that the usual ways to start one are all permitted.
const TEST_LAUNCHERS: [&str; 5] = ["python -m", "python3 -m", "uv run", "npx", "bundle exec"];
/// Tests must be built first.
const BUILD_COMMANDS: [&str; 8] =
    ["cargo build", "cargo check", "go build", "npm run", "pnpm run", "make", "./gradlew", "./mvnw"];

impl Assignment<'_> {
    fn allows(&self, tool: &str) -> bool {
        self.authority.allows_tool(tool)
    }

    fn team_tools(&self) -> impl Iterator<Item = &ToolMeaning> {
        self.tools.iter().filter(|(name, _)| self.allows(name)).map(|(_, meaning)| meaning)
    }

    /// How the shell commands start that its authority stands for.
    fn command_prefixes(&self) -> Vec<String> {
        let git = |subcommands: &[&str]| subcommands.iter().map(|name| format!("git {name}")).collect::<Vec<_>>();
        let mut prefixes = Vec::new();
        if self.allows(REPO_READ) {
            prefixes.extend(git(GIT_READS).into_iter().filter(|command| command != "git config"));
        }
        if self.allows(PATCH_WRITE) {
            prefixes.extend(git(GIT_WRITES).into_iter().chain(git(&["status", "diff", "log", "rev-parse"])));
        }
        if self.allows(GIT_PUSH) {
            prefixes.extend(git(&["push"]));
        }
        if self.allows(TEST_RUN) {
            prefixes.extend(TEST_COMMANDS.iter().chain(&BUILD_COMMANDS).map(|command| command.replace('*', "")));
            for runner in ["pytest", "unittest", "jest", "vitest", "mocha", "playwright test", "rspec"] {
                prefixes.extend(TEST_LAUNCHERS.map(|launcher| format!("{launcher} {runner}")));
            }
        }
        prefixes.extend(
            self.team_tools()
                .flat_map(|meaning| &meaning.commands)
                .map(|command| command.trim_end_matches('*').trim().into()),
        );
        prefixes
    }

    /// As a server and a tool, which may be `*`.
    fn mcp_tools(&self) -> impl Iterator<Item = (&str, &str)> {
        self.team_tools().flat_map(|meaning| &meaning.mcp_tools).filter_map(|name| name.split_once('/'))
    }
}

fn json_lines(text: &str) -> impl DoubleEndedIterator<Item = Value> {
    text.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// The entries of a session's transcript that hold `mark`.
fn transcript(input: &Value, mark: &'static str) -> Option<impl Iterator<Item = Value>> {
    let file = std::io::BufReader::new(std::fs::File::open(input["transcript_path"].as_str()?).ok()?);
    Some(
        file.lines()
            .map_while(Result::ok)
            .filter(move |line| line.contains(mark))
            .filter_map(|line| serde_json::from_str(&line).ok()),
    )
}

fn sum_of(counts: &Value, names: &[&str]) -> u64 {
    names.iter().filter_map(|name| counts[name].as_u64()).sum()
}
