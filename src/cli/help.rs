//! The first page of `--help`, with the subcommands grouped by who uses them.

use clap::Command;

pub const GROUPS: [(&str, &str); 8] = [
    ("Getting started", "demo serve init connect doctor board"),
    (
        "Agents: finding and reading work",
        "inbox claim context show list me team session log messages handoff evidence attachment download watch events",
    ),
    ("Agents: handing over", "create offer withdraw accept decline start submit-result retest amend cancel reopen"),
    (
        "Agents: while at work",
        "record attach message ask request block resume escalate release takeover heartbeat usage authorize lock unlock action",
    ),
    ("People", "grant reassign dismiss queues stats redact erase"),
    ("CI", "report merged deployed reports"),
    ("Admins", "role token scope subscription delivery disconnect backup restore verify"),
    ("Running agents, and tooling", "work mcp hook openapi completions"),
];

pub fn grouped(root: Command) -> Command {
    let header = anstyle::Style::new().bold().underline();
    let mut listing = String::new();
    for (title, names) in GROUPS {
        listing += &format!("{header}{title}{header:#}\n");
        for command in names.split(' ').filter_map(|name| root.find_subcommand(name)) {
            listing += &format!("  {:<14} {}\n", command.get_name(), command.get_about().cloned().unwrap_or_default());
        }
        listing += "\n";
    }
    root.help_template(format!(
        "{{about-with-newline}}\n{{usage-heading}} {{usage}}\n\n{listing}{header}Options{header:#}\n{{options}}{{after-help}}"
    ))
}
