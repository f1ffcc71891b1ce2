//! Which of a scope's tools a call uses, and where.

use super::action::{Action, plain_tool_name};
use super::shell::{Command, file_name};
use crate::agents::checkout::{Checkout, resolved};
use crate::client::git::git;
use crate::domain::team::ToolMeaning;
use std::collections::BTreeMap;
use std::path::Path;

pub const REPO_READ: &str = "repo_read";
pub const PATCH_WRITE: &str = "patch_write";
pub const TEST_RUN: &str = "test_run";
pub const GIT_PUSH: &str = "git_push";
pub const BROWSER: &str = "browser";

/// As a team file writes `commands`.
pub const TEST_COMMANDS: &[&str] = &[
    "pytest",
    "py.test",
    "unittest",
    "tox",
    "nox",
    "jest",
    "vitest",
    "mocha",
    "rspec",
    "phpunit",
    "ctest",
    "cargo test",
    "cargo nextest",
    "go test",
    "gotestsum",
    "npm test*",
    "npm t",
    "pnpm test*",
    "yarn test*",
    "bun test*",
    "deno test",
    "node --test",
    "playwright test",
    "cypress run",
    "make test*",
    "make check",
    "just test*",
    "mvn test",
    "mvn verify",
    "mvnw test",
    "mvnw verify",
    "gradle *test",
    "gradle check",
    "gradlew *test",
    "gradlew check",
    "dotnet test",
    "mix test",
    "rake test",
    "rails test",
    "swift test",
    "bazel test",
    "flutter test",
    "manage.py test",
];
pub const GIT_WRITES: &[&str] = &[
    "add",
    "am",
    "apply",
    "cherry-pick",
    "clean",
    "commit",
    "merge",
    "mv",
    "rebase",
    "reset",
    "restore",
    "revert",
    "rm",
    "stash",
];
pub const GIT_READS: &[&str] = &[
    "blame",
    "branch",
    "cat-file",
    "checkout",
    "config",
    "diff",
    "fetch",
    "grep",
    "log",
    "ls-files",
    "pull",
    "remote",
    "rev-parse",
    "show",
    "status",
    "switch",
];
const READERS: &[&str] =
    &["cat", "head", "tail", "less", "nl", "wc", "diff", "sed", "awk", "grep", "rg", "find", "ls", "tree"];
const BROWSERS: &[&str] = &["playwright", "puppeteer", "chrome", "browser"];

#[derive(Debug, Clone, PartialEq)]
pub struct Need {
    pub tool: String,
    pub repository: Option<Repository>,
    pub resource: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Repository {
    pub name: String,
    pub checkout: Option<Checkout>,
}

struct Needs<'a> {
    found: Vec<Need>,
    project: Option<&'a Path>,
}

/// The names that the team has given a meaning come first, since they are the gravest.
pub fn needs(action: &Action, tools: &BTreeMap<String, ToolMeaning>, project: Option<&Path>) -> Vec<Need> {
    let mut needs = Needs { found: vec![], project };
    let other_tool = action.other_tool.as_deref().filter(|_| !action.calls_ledger());
    for (tool, meaning) in tools {
        let is_called = |pattern: &String| other_tool.is_some_and(|name| fits(&plain_tool_name(pattern), name));
        let is_run = |command: &&Command| meaning.commands.iter().any(|pattern| runs(pattern, command));
        let folders = action.commands.iter().filter(is_run).map(|command| &command.folder);
        for folder in folders.chain(meaning.mcp_tools.iter().any(is_called).then_some(&action.folder)) {
            match [REPO_READ, PATCH_WRITE, TEST_RUN, GIT_PUSH].contains(&tool.as_str()) && meaning.resource.is_none() {
                true => needs.add_or_anywhere(tool, folder),
                false => needs.add(Need { tool: tool.clone(), repository: None, resource: meaning.resource.clone() }),
            }
        }
    }
    action.commands.iter().for_each(|command| needs.of_command(command));
    action.writes.iter().for_each(|path| needs.add_in_repository(PATCH_WRITE, path));
    action.reads.iter().for_each(|path| needs.add_in_repository(REPO_READ, path));
    if action.browses || other_tool.is_some_and(|name| BROWSERS.iter().any(|browser| name.contains(browser))) {
        needs.add(Need { tool: BROWSER.into(), repository: None, resource: None });
    }
    needs.found
}

fn fits(pattern: &str, word: &str) -> bool {
    pattern == word || (pattern.contains('*') && glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(word)))
}

/// Whether the command has the pattern's program, and then its other words in that order.
fn runs(pattern: &str, command: &Command) -> bool {
    let mut wanted = pattern.split_whitespace();
    let mut words = command.words.iter();
    let mut program = words.next().map_or("", |word| file_name(word));
    let Some(wanted_program) = wanted.next().map(file_name) else { return false };
    if !fits(wanted_program, program) && ["python", "python3", "node", "ruby"].contains(&program) {
        program = words.next().map_or("", |script| file_name(script));
    }
    fits(wanted_program, program) && wanted.all(|wanted| words.any(|word| fits(wanted, word)))
}

impl Needs<'_> {
    fn add(&mut self, need: Need) {
        crate::domain::push_new(&mut self.found, &need);
    }

    fn repository_of(&self, path: &Path) -> Option<Repository> {
        if let Some(checkout) = Checkout::around(path) {
            return Some(Repository { name: checkout.name(), checkout: Some(checkout) });
        }
        let project = self.project.filter(|project| resolved(path).starts_with(project))?;
        Some(Repository { name: project.file_name()?.to_string_lossy().into(), checkout: None })
    }

    /// A file in no repository, such as a scratch file, is not the ledger's business.
    fn add_in_repository(&mut self, tool: &str, path: &Path) {
        if let Some(repository) = self.repository_of(path) {
            self.add(Need { tool: tool.into(), repository: Some(repository), resource: None });
        }
    }

    fn add_or_anywhere(&mut self, tool: &str, folder: &Path) {
        self.add(Need { tool: tool.into(), repository: self.repository_of(folder), resource: None });
    }

    fn of_command(&mut self, command: &Command) {
        let paths = || command.operands().map(|word| command.folder.join(word));
        let edits_in_place = command.words.iter().any(|word| {
            word.starts_with("--in-place") || (word.starts_with('-') && !word.starts_with("--") && word.contains('i'))
        });
        let written: Vec<_> = match command.program() {
            "git" => return self.of_git(command, true),
            "tee" | "touch" | "rm" | "rmdir" | "mv" | "mkdir" => paths().collect(),
            "cp" | "ln" | "install" | "rsync" | "truncate" | "chmod" => paths().next_back().into_iter().collect(),
            "sed" | "perl" if edits_in_place => paths().filter(|path| path.is_file()).collect(),
            "patch" | "apply_patch" => vec![command.folder.clone()],
            _ => vec![],
        };
        written.iter().for_each(|path| self.add_in_repository(PATCH_WRITE, path));
        if TEST_COMMANDS.iter().any(|pattern| runs(pattern, command)) {
            self.add_or_anywhere(TEST_RUN, &command.folder);
        }
        if READERS.contains(&command.program()) && written.is_empty() {
            let mut read: Vec<_> = paths().filter(|path| path.exists()).collect();
            if read.is_empty() && matches!(command.program(), "rg" | "find" | "ls" | "tree") {
                read.push(command.folder.clone());
            }
            read.iter().for_each(|path| self.add_in_repository(REPO_READ, path));
        }
    }

    fn of_git(&mut self, command: &Command, follows_alias: bool) {
        let mut folder = command.folder.clone();
        let mut words = command.words[1..].iter().map(String::as_str);
        let subcommand = loop {
            match words.next() {
                Some("-C" | "--git-dir" | "--work-tree") => folder = folder.join(words.next().unwrap_or_default()),
                Some("-c" | "--namespace") => drop(words.next()),
                Some(option) if option.starts_with('-') => {
                    folder = folder.join(option.strip_prefix("--git-dir=").unwrap_or_default())
                }
                Some(subcommand) => break subcommand,
                None => return,
            }
        };
        match subcommand {
            "push" | "send-pack" => self.add_or_anywhere(GIT_PUSH, &folder),
            "subtree" | "lfs" | "submodule" if words.clone().any(|word| word.split(' ').any(|word| word == "push")) => {
                self.add_or_anywhere(GIT_PUSH, &folder)
            }
            "checkout" if words.any(|word| word == "--") => self.add_in_repository(PATCH_WRITE, &folder),
            known if GIT_WRITES.contains(&known) => self.add_in_repository(PATCH_WRITE, &folder),
            known if GIT_READS.contains(&known) || !follows_alias => self.add_in_repository(REPO_READ, &folder),
            unknown => {
                let alias = git(&folder, &["config", &format!("alias.{unknown}")]).unwrap_or(unknown.into());
                for part in alias.trim_start_matches('!').split(['&', ';', '|']) {
                    let words = part.split_whitespace().skip_while(|word| *word == "git");
                    let words = ["git"].into_iter().chain(words).map(String::from).collect();
                    self.of_git(&Command { words, folder: folder.clone() }, false);
                }
            }
        }
    }
}
