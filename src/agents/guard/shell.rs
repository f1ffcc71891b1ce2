//! Finding the simple commands in a shell script, however they are joined, nested or wrapped.

use super::action::{Action, patched_paths};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use tree_sitter::{Node, Parser};

/// Of scripts within scripts, as in `sh -c "eval …"`.
const MAX_NESTING: usize = 8;
const SHELLS: [&str; 5] = ["sh", "bash", "zsh", "dash", "ksh"];
/// Programs that run the rest of their words as a command, each with its options that take a value.
const WRAPPERS: &[(&str, &[&str])] = &[
    ("sudo", &["-u", "-g"]),
    ("doas", &["-u"]),
    ("env", &["-u", "-C"]),
    ("command", &[]),
    ("builtin", &[]),
    ("exec", &["-a"]),
    ("time", &["-o", "-f"]),
    ("nohup", &[]),
    ("setsid", &[]),
    ("nice", &["-n"]),
    ("stdbuf", &["-o", "-e", "-i"]),
    ("timeout", &["-s", "-k"]),
    ("xargs", &["-I", "-n", "-P", "-L", "-d", "-a"]),
    ("watch", &["-n"]),
    ("npx", &["-p"]),
    ("bunx", &[]),
    ("uvx", &["--from", "--with"]),
    ("uv run", &["--with", "--python", "--group", "--extra"]),
    ("poetry run", &[]),
    ("pipenv run", &[]),
    ("bundle exec", &[]),
    ("pnpm exec", &[]),
    ("python -m", &[]),
];

#[derive(Debug, Clone)]
pub struct Command {
    /// The program first.
    pub words: Vec<String>,
    pub folder: PathBuf,
}

pub fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// `python` for `python3.12`.
pub fn unversioned(program: &str) -> &str {
    program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
}

pub fn with_home(word: &str) -> String {
    match (word.strip_prefix('~'), std::env::var("HOME")) {
        (Some(rest), Ok(home)) if rest.is_empty() || rest.starts_with('/') => home + rest,
        _ => word.into(),
    }
}

impl Command {
    pub fn program(&self) -> &str {
        file_name(&self.words[0])
    }

    /// Its words that are neither the program nor an option.
    pub fn operands(&self) -> impl DoubleEndedIterator<Item = &String> {
        self.words[1..].iter().filter(|word| !word.starts_with('-'))
    }

    /// The command that this one runs, if that is all that it is for.
    fn wrapped(&self) -> Option<Vec<String>> {
        let after = |mark: &[&str]| self.words.iter().position(|word| mark.contains(&word.as_str()));
        let start = match self.program() {
            "find" => after(&["-exec", "-execdir"])? + 1,
            "taskledger" => after(&["--"])? + 1,
            "command" if after(&["-v", "-V"]) == Some(1) => return None,
            program => {
                let is_this = |name: &str| match name.split_once(' ') {
                    Some((first, second)) => {
                        first == unversioned(program) && self.words.get(1).is_some_and(|word| word == second)
                    }
                    None => name == program,
                };
                let (name, valued) = WRAPPERS.iter().find(|(name, _)| is_this(name))?;
                let mut at = name.split(' ').count();
                while let Some(word) = self.words.get(at).filter(|word| word.starts_with('-') || word.contains('=')) {
                    at += if valued.contains(&word.as_str()) { 2 } else { 1 };
                }
                at + usize::from(program == "timeout")
            }
        };
        self.words.get(start..).filter(|words| !words.is_empty()).map(<[String]>::to_vec)
    }
}

pub fn read(script: &str, action: &mut Action) {
    let folder = action.folder.clone();
    Reader { action, folder, earlier_folders: vec![], variables: HashMap::new(), inputs: vec![], nesting: 0 }
        .script(script);
}

struct Reader<'a> {
    action: &'a mut Action,
    folder: PathBuf,
    earlier_folders: Vec<PathBuf>,
    variables: HashMap<String, String>,
    /// Text that may be fed to a shell: here-documents, and what is echoed.
    inputs: Vec<String>,
    nesting: usize,
}

impl Reader<'_> {
    fn script(&mut self, script: &str) {
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_bash::LANGUAGE.into()).expect("the grammar fits the parser's version");
        let Some(tree) = parser.parse(script, None).filter(|_| self.nesting < MAX_NESTING) else { return };
        self.nesting += 1;
        let first_own = self.action.commands.len();
        // With a stack of its own, since a long `&&` list is a deep tree. A path is the folder to go back to.
        let mut pending = vec![(tree.root_node(), None)];
        while let Some((node, back_to)) = pending.pop() {
            if let Some(folder) = back_to {
                self.folder = folder;
                continue;
            }
            if matches!(node.kind(), "subshell" | "command_substitution") {
                pending.push((node, Some(self.folder.clone())));
            }
            self.take(node, script);
            let children: Vec<_> = node.named_children(&mut node.walk()).collect();
            pending.extend(children.into_iter().rev().map(|child| (child, None)));
        }
        let reads_input =
            |command: &Command| SHELLS.contains(&command.program()) && command.operands().next().is_none();
        if self.action.commands[first_own..].iter().any(reads_input) {
            std::mem::take(&mut self.inputs).iter().for_each(|input| self.script(input));
        }
        self.nesting -= 1;
    }

    fn take(&mut self, node: Node, source: &str) {
        let field = |name| node.children_by_field_name(name, &mut node.walk()).collect::<Vec<_>>();
        match node.kind() {
            "command" => {
                let parts = field("name").into_iter().chain(field("argument"));
                let mut words: Vec<_> = parts.map(|part| self.word(part, source)).collect();
                // A variable can hold a program with its arguments.
                if let Some(first) = words.first().filter(|first| first.contains(' ') && !Path::new(first).exists()) {
                    let split: Vec<_> = first.split_whitespace().map(String::from).collect();
                    words.splice(..1, split);
                }
                self.command(words);
            }
            "variable_assignment" => {
                if let ([name], [value]) = (&field("name")[..], &field("value")[..]) {
                    self.variables.insert(source[name.byte_range()].into(), self.word(*value, source));
                }
            }
            "variable_name" if node.parent().is_some_and(|parent| parent.kind() == "unset_command") => {}
            "variable_name" => self.action.variables.push(source[node.byte_range()].into()),
            "file_redirect" => {
                let Some(&target) = field("destination").first().filter(|target| target.kind() != "number") else {
                    return;
                };
                let path = self.folder.join(self.word(target, source));
                match &source[node.start_byte()..target.start_byte()] {
                    operator if operator.trim().ends_with('&') => {}
                    operator if operator.contains('>') => self.action.writes.push(path),
                    _ => self.action.reads.push(path),
                }
            }
            "heredoc_body" => {
                let body = &source[node.byte_range()];
                self.action.writes.extend(patched_paths(body).map(|path| self.folder.join(path)));
                self.inputs.push(body.into());
            }
            "herestring_redirect" => self.inputs.extend(node.named_child(0).map(|text| self.word(text, source))),
            _ => {}
        }
    }

    fn command(&mut self, mut words: Vec<String>) {
        while !words.is_empty() {
            let command = Command { words, folder: self.folder.clone() };
            words = command.wrapped().unwrap_or_default();
            self.action.commands.push(command.clone());
            let rest = &command.words[1..];
            match command.program() {
                program @ ("popd" | "cd") if program == "popd" || rest == ["-"] => {
                    self.folder = self.earlier_folders.pop().unwrap_or(command.folder)
                }
                "cd" | "pushd" => {
                    self.earlier_folders.push(self.folder.clone());
                    self.folder = self.folder.join(command.operands().next().cloned().unwrap_or(with_home("~")))
                }
                "eval" => self.script(&rest.join(" ")),
                "echo" | "printf" => self.inputs.push(rest.join(" ")),
                shell if SHELLS.contains(&shell) => {
                    let is_dash_c =
                        |word: &&String| word.starts_with('-') && !word.starts_with("--") && word.contains('c');
                    if let Some(script) = rest.iter().skip_while(|word| !is_dash_c(word)).nth(1) {
                        self.script(script);
                        self.folder = command.folder;
                    } else if let Some(at) = rest.iter().position(|word| !word.starts_with('-')) {
                        words = rest[at..].to_vec();
                    }
                }
                _ => {}
            }
        }
    }

    /// A word as the program would get it, as far as that can be told without running anything.
    fn word(&self, node: Node, source: &str) -> String {
        let text = &source[node.byte_range()];
        let parts = || node.named_children(&mut node.walk()).map(|part| self.word(part, source)).collect::<String>();
        match node.kind() {
            "command_name" | "concatenation" => parts(),
            "word" => with_home(&text.replace('\\', "")),
            "command_substitution" if matches!(text, "$(mktemp)" | "$(mktemp -d)") => {
                std::env::temp_dir().join("tmp").display().to_string()
            }
            "raw_string" | "ansi_c_string" => text.trim_start_matches('$').trim_matches('\'').into(),
            "string" => {
                let mut word = String::new();
                let mut reached = node.start_byte() + 1;
                for part in node.named_children(&mut node.walk()).filter(|part| part.kind().ends_with("expansion")) {
                    word += source.get(reached..part.start_byte()).unwrap_or_default();
                    word += &self.word(part, source);
                    reached = part.end_byte();
                }
                (word + source.get(reached..node.end_byte() - 1).unwrap_or_default()).replace("\\\"", "\"")
            }
            "simple_expansion" | "expansion" => {
                let name = text.trim().trim_start_matches(['$', '{']).trim_end_matches('}');
                let (name, default) =
                    name.split_once(":-").map_or((name, None), |(name, default)| (name, Some(default)));
                let known = match name {
                    "PWD" => Some(self.folder.display().to_string()),
                    _ => self.variables.get(name).cloned().or_else(|| std::env::var(name).ok()),
                };
                let space = &text[..text.len() - text.trim_start().len()];
                space.to_owned() + &known.or(default.map(with_home)).unwrap_or(text.trim().into())
            }
            _ => text.into(),
        }
    }
}
