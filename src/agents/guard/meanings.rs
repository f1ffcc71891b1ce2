//! Which of a scope's tools a call uses, and where.

use super::action::{Action, plain_tool_name};
use super::shell::{Command, file_name};
use crate::agents::checkout::{Checkout, resolved};
use crate::client::git::git;
use crate::domain::team::ToolMeaning;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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
    "cargo t",
    "yarn jest",
    "yarn vitest",
    "yarn *:test",
    "pnpm jest",
    "pnpm vitest",
    "pnpm *:test",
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
    "pull",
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
    "remote",
    "rev-parse",
    "show",
    "status",
    "switch",
];
const READERS: &[&str] =
    &["cat", "head", "tail", "less", "nl", "wc", "diff", "sed", "awk", "grep", "rg", "find", "ls", "tree"];
const PACKAGE_MANAGERS: &[&str] = &["npm", "pnpm", "yarn", "bun"];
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
    if !fits(wanted_program, program) && ["python", "node", "ruby"].contains(&super::shell::unversioned(program)) {
        program = words.next().map_or("", |script| file_name(script));
    }
    fits(wanted_program, program) && wanted.all(|wanted| words.any(|word| fits(wanted, word)))
}

fn runs_tests(command: &Command) -> bool {
    // What follows `install` is a package's name, even one such as `testcontainers`.
    let installs = PACKAGE_MANAGERS.contains(&command.program())
        && command.words.get(1).is_some_and(|verb| matches!(verb.as_str(), "install" | "add" | "i"));
    !installs && TEST_COMMANDS.iter().any(|pattern| runs(pattern, command))
}

/// Whether `sed` or `perl` is given `-i`, alone or in a cluster such as `-pi`.
fn edits_in_place(command: &Command) -> bool {
    // The rest of the word after one of these is its value, as in `-Mstrict`.
    const TAKE_A_VALUE: &str = "MmI";
    command.words.iter().any(|word| {
        let letters = word.strip_prefix('-').unwrap_or_default().chars();
        let mut options =
            letters.take_while(|letter| letter.is_ascii_alphanumeric() && !TAKE_A_VALUE.contains(*letter));
        word.starts_with("--in-place") || options.any(|option| option == 'i')
    })
}

fn written_paths(command: &Command) -> Vec<PathBuf> {
    let paths = || command.operands().map(|word| command.folder.join(word));
    let value_of = |option: &str| {
        command.words.iter().skip_while(|word| *word != option).nth(1).map(|word| command.folder.join(word))
    };
    // Files that come from a pattern, a loop or a pipe are taken to be in the folder.
    let or_here = |named: Vec<PathBuf>| if named.is_empty() { vec![command.folder.clone()] } else { named };
    match command.program() {
        "rm" => or_here(paths().collect()),
        "tee" | "touch" | "rmdir" | "mv" | "mkdir" => {
            paths().filter(|path| Some(path) != value_of("-m").as_ref()).collect()
        }
        "cp" | "ln" | "install" => value_of("-t").or(paths().next_back()).into_iter().collect(),
        "rsync" | "truncate" | "chmod" => paths().next_back().into_iter().collect(),
        "sed" | "perl" if edits_in_place(command) => {
            let last = paths().skip(1).last();
            or_here(paths().filter(|path| path.is_file()).chain(last).collect())
        }
        "find" if command.words.iter().any(|word| word == "-delete") => {
            let roots = command.words[1..].iter().take_while(|word| !word.starts_with('-'));
            or_here(roots.map(|word| command.folder.join(word)).collect())
        }
        "patch" | "apply_patch" => vec![command.folder.clone()],
        _ => vec![],
    }
}

/// Whether a git subcommand that can either look or change does the second, given the words after it.
fn git_changes_files(subcommand: &str, rest: &[&str], folder: &Path) -> bool {
    let has = |wanted: &[&str]| rest.iter().any(|word| wanted.contains(word));
    match subcommand {
        "checkout" => has(&["--", "-f", "--force", "-p"]) || rest.iter().any(|word| folder.join(word).exists()),
        "switch" => has(&["-f", "--force", "--discard-changes"]),
        "branch" => has(&["-d", "-D", "--delete", "-f", "--force", "-m", "-M"]),
        "stash" => !matches!(rest.first(), Some(&("list" | "show"))),
        "apply" => has(&["--apply"]) || !has(&["--check", "--stat", "--numstat"]),
        "clean" | "add" | "rm" | "mv" => !has(&["-n", "-nd", "-ndx", "--dry-run"]),
        other => GIT_WRITES.contains(&other),
    }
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
        if command.program() == "git" {
            return self.of_git(command, true);
        }
        let written = written_paths(command);
        written.iter().for_each(|path| self.add_in_repository(PATCH_WRITE, path));
        if runs_tests(command) {
            self.add_or_anywhere(TEST_RUN, &command.folder);
        }
        if READERS.contains(&command.program()) && written.is_empty() {
            let paths = command.operands().map(|word| command.folder.join(word));
            let mut read: Vec<_> = paths.filter(|path| path.exists()).collect();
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
            known if git_changes_files(known, &words.collect::<Vec<_>>(), &folder) => {
                self.add_in_repository(PATCH_WRITE, &folder)
            }
            known if GIT_READS.contains(&known) || GIT_WRITES.contains(&known) || !follows_alias => {
                self.add_in_repository(REPO_READ, &folder)
            }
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
