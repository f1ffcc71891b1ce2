//! OpenCode.

use super::{Adapter, Assignment, Headless, Launch, Outcome, Setup, json_lines};
use crate::agents::config_files::{ConfigFile, Object, in_list, in_section, parse_object, set_server};
use crate::agents::guard::meanings::{BROWSER, PATCH_WRITE};
use crate::domain::task::Usage;
use anyhow::{Context, Result};
use serde_json::{Value, json};
use std::path::Path;

const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const OWN_TOOLS: &str = "taskledger_*";

pub struct Opencode;

fn plugin(setup: &Setup) -> String {
    include_str!("opencode.js").replace(r#"COMMAND = "taskledger""#, &format!("COMMAND = {}", json!(setup.command)))
}

fn edit_config(config: &mut Object, setup: Option<&Setup>) -> Result<()> {
    let server = setup.map(|setup| {
        let words: Vec<_> = [setup.command.clone()].into_iter().chain(setup.server_arguments()).collect();
        json!({"type": "local", "command": words, "enabled": true})
    });
    set_server(config, "mcp", server)?;
    set_permission(config, OWN_TOOLS, setup.map(|_| "allow"))
}

fn set_permission(config: &mut Object, tool: &str, action: Option<&str>) -> Result<()> {
    // One word stands for every tool.
    if let Some(all) = config.get_mut("permission").filter(|all| all.is_string() && action.is_some()) {
        *all = json!({"*": all.take()});
    }
    in_section(config, "permission", |permissions| {
        match action {
            Some(action) => permissions.insert(tool.into(), action.into()),
            None => permissions.shift_remove(tool),
        };
        Ok(())
    })
}

impl Adapter for Opencode {
    fn command(&self) -> &'static str {
        "opencode"
    }

    fn configuration(&self, checkout: &Path, setup: Option<&Setup>) -> Result<Vec<ConfigFile>> {
        Ok(vec![
            ConfigFile::edited_json(checkout, "opencode.json", |config| edit_config(config, setup))?,
            ConfigFile::edited(checkout, ".opencode/plugins/taskledger.js", |_| {
                Ok(setup.map(plugin).unwrap_or_default())
            })?,
        ])
    }

    fn trust(&self) -> &'static str {
        "OpenCode asks for no trust. With --pure it loads no plugin, and nothing is enforced."
    }

    fn with_arguments(&self, arguments: Value) -> Option<Value> {
        Some(arguments)
    }

    fn session_usage(&self, input: &Value) -> Option<Usage> {
        serde_json::from_value(input["usage"].clone()).ok()
    }

    fn headless(&self) -> Option<&dyn Headless> {
        Some(self)
    }
}

impl Headless for Opencode {
    fn launch(&self, run: &Assignment) -> Result<Launch> {
        let plugin_file = run.scratch.join("taskledger.js");
        std::fs::write(&plugin_file, plugin(&run.setup))?;
        let given = std::env::var(CONFIG_VARIABLE).unwrap_or_default();
        let mut config = parse_object(&given).with_context(|| format!("{CONFIG_VARIABLE} is not a JSON object"))?;
        edit_config(&mut config, Some(&run.setup))?;
        in_list(&mut config, "plugin", |plugins| plugins.push(format!("file://{}", plugin_file.display()).into()))?;
        // OpenCode allows everything unless it is told otherwise.
        for (permission, tool) in [("edit", PATCH_WRITE), ("webfetch", BROWSER)] {
            if !run.allows(tool) {
                set_permission(&mut config, permission, Some("deny"))?;
            }
        }
        let arguments = ["run", "--format", "json"].map(String::from).into();
        Ok(Launch { arguments, variables: vec![(CONFIG_VARIABLE, Value::from(config).to_string())] })
    }

    fn outcome(&self, output: &str) -> Outcome {
        let mut outcome = Outcome::default();
        for event in json_lines(output) {
            let part = &event["part"];
            match event["type"].as_str() {
                Some("text") => outcome.text += &format!("{}\n", part["text"].as_str().unwrap_or_default()),
                Some("step_finish") => outcome.usage.add(Usage {
                    tokens: part["tokens"]["total"].as_u64().unwrap_or(0),
                    cost: part["cost"].as_f64().unwrap_or(0.0),
                }),
                Some("error") => {
                    let error = &event["error"];
                    outcome.error = error["data"]["message"].as_str().or(error["name"].as_str()).map(Into::into);
                }
                _ => {}
            }
        }
        outcome
    }
}
