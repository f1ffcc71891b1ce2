//! What a tool call would do, whichever program makes it.

use super::shell::{self, Command};
use crate::agents::config_files::SERVER;
use crate::doors::mcp::PATH_ARGUMENT;
use serde_json::Value;
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub struct Action {
    pub folder: PathBuf,
    pub commands: Vec<Command>,
    pub reads: Vec<PathBuf>,
    pub writes: Vec<PathBuf>,
    pub browses: bool,
    /// Any other tool, as `server_tool` if it is an MCP server's.
    pub other_tool: Option<String>,
    /// The variables that its commands expand.
    pub variables: Vec<String>,
}

/// Programs write a server's tool as `mcp__S__T`, `mcp_S_T`, `S_T` or `MCP:S:T`, and a team file as `S/T`.
pub fn plain_tool_name(name: &str) -> String {
    let name = name.to_lowercase().replace("__", "_").replace(['/', ':', '-', '.'], "_");
    name.strip_prefix("mcp_").unwrap_or(&name).into()
}

/// The files that a patch in the format of `apply_patch` touches.
pub fn patched_paths(patch: &str) -> impl Iterator<Item = &str> {
    let marks = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];
    patch
        .lines()
        .filter_map(move |line| marks.iter().find_map(|mark| line.trim_start().strip_prefix(mark)))
        .map(str::trim)
}

impl Action {
    pub fn of(tool: &str, input: &Value, folder: &Path) -> Action {
        let text = |names: &[&str]| names.iter().find_map(|name| input[name].as_str());
        let path = || {
            folder.join(shell::with_home(
                text(&["file_path", "filePath", "notebook_path", "path", "dir_path"]).unwrap_or("."),
            ))
        };
        let mut action = Action { folder: folder.into(), ..Action::default() };
        match tool.to_lowercase().as_str() {
            "bash" | "shell" | "run_shell_command" | "exec_command" | "monitor" => {
                let words = input["command"].as_array().map(|words| words.iter().filter_map(Value::as_str));
                let script = words.and_then(|words| shlex::try_join(words).ok());
                action.folder = folder.join(text(&["workdir", "dir_path", "cwd", "working_directory"]).unwrap_or("."));
                shell::read(script.as_deref().or(text(&["command", "cmd"])).unwrap_or_default(), &mut action);
            }
            "write" | "edit" | "multiedit" | "notebookedit" | "write_file" | "replace" | "delete" | "strreplace" => {
                action.writes.push(path())
            }
            "apply_patch" | "patch" => {
                let patch = text(&["command", "patchText", "input"]).unwrap_or_default();
                action.writes.extend(patched_paths(patch).map(|path| folder.join(path)));
            }
            "read" | "grep" | "glob" | "list" | "ls" | "read_file" | "read_many_files" | "grep_search"
            | "list_directory" | "view_image" => {
                action.reads.push(path());
                let included = input["include"].as_array().into_iter().flatten().filter_map(Value::as_str);
                action.reads.extend(included.map(|path| folder.join(path)));
            }
            "webfetch" | "web_fetch" => action.browses = true,
            _ => action.other_tool = Some(plain_tool_name(tool)),
        }
        if action.calls_ledger() && input[PATH_ARGUMENT].is_string() {
            action.reads.push(path());
        }
        action
    }

    pub fn calls_ledger(&self) -> bool {
        self.other_tool.as_ref().and_then(|name| name.strip_prefix(SERVER)).is_some_and(|tool| tool.starts_with('_'))
    }
}
