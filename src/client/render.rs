//! Replies for people: tables and colour on a terminal, plain lines in a pipe. Others' text cannot steer the terminal.

use crate::client::scalar;
use crate::domain::pack::Pack;
use crate::domain::refusal::{Code, Refusal};
use crate::domain::stats::amount;
use crate::domain::text::{breaks_line, printable};
use anstream::eprintln;
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use comfy_table::{Cell, ContentArrangement, Table, presets};
use serde_json::{Value, json};
use std::fmt::Write as _;
use std::io::{IsTerminal, Write};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();

pub fn print(text: &str) -> Result<()> {
    let mut out = anstream::stdout().lock();
    out.write_all(text.as_bytes())?;
    Ok(out.flush()?)
}

pub fn print_json(value: &Value) -> Result<()> {
    // JSON leaves DEL and the C1 controls unescaped, and some terminals obey them.
    let escape = |c: char| if c.is_control() && c != '\n' { format!("\\u{:04x}", c as u32) } else { c.into() };
    print(&format!("{value:#}\n").chars().map(escape).collect::<String>())
}

fn colour_of(state: &str) -> Option<AnsiColor> {
    match state {
        "OFFERED" | "NEEDS_INFO" | "pending" | "no_evidence" | "lost" => Some(AnsiColor::Yellow),
        "ACCEPTED" | "IN_PROGRESS" | "AWAITING_CI" | "running" => Some(AnsiColor::Blue),
        "READY_FOR_RETEST" => Some(AnsiColor::Magenta),
        "CLOSED" | "delivered" | "pass" => Some(AnsiColor::Green),
        "BLOCKED" | "dead" | "fail" => Some(AnsiColor::Red),
        _ => None,
    }
}

pub fn state(value: &Value) -> String {
    let text = line(value);
    let colour = colour_of(value.as_str().unwrap_or_default());
    let style = BOLD.fg_color(colour.map(Into::into));
    format!("{style}{text}{style:#}")
}

/// Any value on one line.
pub fn line(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(line).collect::<Vec<_>>().join(", "),
        Value::Object(fields) => {
            let filled =
                fields.iter().map(|(name, value)| (printable(name), line(value))).filter(|(_, text)| !text.is_empty());
            filled.map(|(name, text)| format!("{name}: {text}")).collect::<Vec<_>>().join("; ")
        }
        other => printable(&scalar(other).replace(|c| breaks_line(c) || c == '\t', " ")),
    }
}

fn time(value: &Value) -> String {
    let parsed = value.as_str().and_then(|text| chrono::DateTime::parse_from_rfc3339(text).ok());
    parsed
        .map_or_else(|| line(value), |time| time.with_timezone(&chrono::Local).format("%Y-%m-%d %H:%M:%S").to_string())
}

pub fn error(error: &anyhow::Error) -> String {
    let red = BOLD.fg_color(Some(AnsiColor::Red.into()));
    let text = format!("{error:#}").lines().map(printable).collect::<Vec<_>>().join("\n");
    let Some(refusal) = error.downcast_ref::<Refusal>() else { return format!("{red}error:{red:#} {text}") };
    let stale = refusal.task.as_ref().filter(|_| refusal.code == Code::VersionConflict);
    let hint =
        stale.map(|task| format!("\nSee what changed with `taskledger show {}`, then run this again.", task.task_id));
    format!("{red}{}:{red:#} {text}{}", <&str>::from(refusal.code), hint.unwrap_or_default())
}

pub fn reply(operation: &str, reply: &Value) -> Result<()> {
    match operation {
        "claim" if reply.is_null() => eprintln!("Nothing to claim."),
        _ if reply.is_null() => eprintln!("Done."),
        "context" => print(&serde_json::from_value::<Pack>(reply.clone())?.markdown())?,
        "show" => print(&(summary(reply) + &details(reply)))?,
        "authorize" if reply["allowed"] == true => print("allowed\n")?,
        "authorize" => print(&format!("denied by {}: {}\n", line(&reply["denied_by"]), line(&reply["reason"])))?,
        // Alone on standard output, for `$(taskledger token create …)`.
        "token create" => {
            eprintln!("Token {} for {}. It is shown only now.", line(&reply["id"]), line(&reply["role"]));
            print(&format!("{}\n", line(&reply["token"])))?;
        }
        "board" => {
            eprintln!("This link signs you in once, within 10 minutes:");
            print(&format!("{}\n", line(&reply["url"])))?;
        }
        "subscription test" if reply["delivered"] == true => print("delivered\n")?,
        "subscription test" => print(&format!("not delivered: {}\n", line(&reply["error"])))?,
        "stats" => stats(reply)?,
        "role apply" if reply["losing_authority"].is_array() => {
            eprintln!("Nothing was changed. This would change:");
            list("changes", &json!({"items": reply["changes"]}))?;
            eprintln!("\nThese live tasks would lose authority:");
            list("losses", &json!({"items": reply["losing_authority"]}))?;
        }
        "attachment" if reply["text"].is_string() => {
            print(&scalar(&reply["text"]).lines().map(|line| printable(line) + "\n").collect::<String>())?;
            if let Some(next) = reply["next_line"].as_u64() {
                eprintln!("It has {} lines. Go on with --from-line {next}.", reply["lines"]);
            }
        }
        _ if reply["items"].is_array() => list(operation, reply)?,
        _ if reply["next"].is_array() => {
            print(&summary(reply))?;
            reply["warnings"]
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|warning| eprintln!("warning: {}", line(warning)));
        }
        _ => print(&fields(reply, None))?,
    }
    Ok(())
}

/// The named fields, or all, one to a line. Empty ones are left out.
pub fn fields(value: &Value, only: Option<&[&str]>) -> String {
    let all: Vec<&str> = value.as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
    let mut text = String::new();
    for name in only.unwrap_or(&all) {
        let lines: Vec<String> = match &value[name] {
            Value::Array(items) if items.iter().any(Value::is_object) => items.iter().map(item).collect(),
            pause if *name == "pause" && !pause.is_null() => {
                vec![format!("{}: {}", line(&pause["by"]), line(&pause["text"])), line(&pause["authority"])]
            }
            Value::Null if *name == "holder" && matches!(value["state"].as_str(), Some("ACCEPTED" | "IN_PROGRESS")) => {
                vec!["none: it was released".into()]
            }
            holder if *name == "holder" => vec![line(&holder["instance"])],
            at if name.ends_with("_at") => vec![time(at)],
            other => vec![line(other)],
        };
        for (number, shown) in lines.iter().filter(|shown| !shown.is_empty()).enumerate() {
            let _ = writeln!(
                text,
                "  {DIM}{:<17}{DIM:#} {shown}",
                if number == 0 { name.replace('_', " ") } else { String::new() }
            );
        }
    }
    text
}

fn item(item: &Value) -> String {
    let has = |field: &str| !item[field].is_null();
    let extras = |names: &[&str]| -> String {
        names
            .iter()
            .filter(|name| has(name))
            .map(|name| format!(" {DIM}({}: {}){DIM:#}", name.replace('_', " "), line(&item[name])))
            .collect()
    };
    if has("author") {
        let said = line(&item[if has("ref") { "ref" } else { "statement" }]);
        format!("{BOLD}{}{BOLD:#} {said}{}", line(&item["id"]), extras(&["type", "why", "evidence", "status"]))
    } else if has("handoff_id") {
        format!(
            "{} → {}: {}{}",
            line(&item["from_role"]),
            line(&item["to_role"]),
            line(&item["status"]),
            extras(&["reason", "outcome_reason"])
        )
    } else if has("waiting_on") {
        format!("{}  {}  {}", line(&item["task_id"]), state(&item["state"]), line(&item["goal"]))
    } else {
        line(item)
    }
}

fn summary(task: &Value) -> String {
    let names = [
        "goal",
        "owner",
        "holder",
        "waiting_on",
        "due_at",
        "attention",
        "added",
        "fence",
        "proceed",
        "outcome",
        "next",
    ];
    format!(
        "{BOLD}{}{BOLD:#}  {}  {DIM}version {}{DIM:#}\n",
        line(&task["task_id"]),
        state(&task["state"]),
        task["version"]
    ) + &fields(task, Some(&names))
}

fn details(task: &Value) -> String {
    let groups: [&[&str]; 4] = [
        &["escalation", "pause", "flags", "hop_goal", "next_required", "acceptance", "authority"],
        &[
            "known_facts",
            "hypotheses",
            "decisions",
            "rejected_paths",
            "open_questions",
            "artifacts",
            "questions",
            "actions",
            "locks",
        ],
        &["handoffs", "failed_retests"],
        &[
            "verifier",
            "priority",
            "labels",
            "sentiment",
            "parent",
            "children",
            "depends_on",
            "follows",
            "followed_by",
            "created_at",
        ],
    ];
    let mut blocks = groups.map(|names| fields(task, Some(names)));
    blocks[2] += &fields(&task["result"], Some(&["submitted_by", "summary", "artifacts", "tests"]));
    blocks.iter().filter(|block| !block.is_empty()).map(|block| format!("\n{block}")).collect()
}

fn list(operation: &str, page: &Value) -> Result<()> {
    let columns: &[&str] = match operation {
        "inbox" | "list" => &["task_id", "state", "version", "priority", "owner", "waiting_on", "attention", "goal"],
        "log" => &["seq", "at", "type", "actor", "state", "version", "data"],
        "events" => &["at", "task_id", "seq", "type", "actor", "state"],
        "messages" => &["seq", "at", "actor", "text"],
        "reports" => &["at", "name", "variant", "shard", "attempt", "verdict", "tests", "failed", "errored", "skipped"],
        "team" => &["name", "kind", "may_hand_to", "scope", "purpose"],
        "delivery list" => &["id", "seq", "type", "status", "attempts", "last_error"],
        "delivery list-all" => &["id", "task_id", "type", "status", "subscription_id", "finished_at", "last_error"],
        "subscription list" => &["id", "url", "role", "types", "disabled", "format", "health", "dead", "last_error"],
        "queues" => &["role", "escalations", "questions", "retests", "work", "flags", "last_seen"],
        "changes" => &["setting", "from", "to"],
        "losses" => &["task_id", "role", "loses"],
        "role list" | "role apply" => {
            &["name", "project", "kind", "can_handoff_to", "escalate_to", "finish_within_seconds"]
        }
        "token list" | "token revoke-user" => &["id", "role", "label", "user", "created_at", "expires_at", "last_seen"],
        _ => &["kind", "name", "allowed_repositories", "allowed_tools", "allowed_resources", "denied_actions"],
    };
    let cell = |item: &Value, column: &str| match column {
        "data" => gist(item),
        _ if matches!(column, "at" | "last_seen") || column.ends_with("_at") => time(&item[column]),
        _ => line(&item[column]),
    };
    let items = page["items"].as_array().map_or(&[][..], Vec::as_slice);
    let rows: Vec<Vec<String>> =
        items.iter().map(|item| columns.iter().map(|column| cell(item, column)).collect()).collect();
    if rows.is_empty() {
        eprintln!("None.");
    }
    table(columns, &rows)?;
    for item in items {
        if item["question"].is_string() {
            eprintln!("{} asks: {}", line(&item["task_id"]), line(&item["question"]));
        }
        if item["unread_messages"] == true {
            eprintln!("{} has unread messages.", line(&item["task_id"]));
        }
    }
    match (&page["next_cursor"], operation) {
        (Value::String(cursor), "inbox" | "events") => {
            eprintln!("{DIM}To go on: --after {cursor}{DIM:#}")
        }
        (Value::String(cursor), _) => {
            eprintln!("{DIM}There are more: --cursor {cursor}{DIM:#}")
        }
        _ => {}
    }
    Ok(())
}

/// A row for each figure, and a column for the total and for each group.
fn stats(stats: &Value) -> Result<()> {
    let groups: Vec<&Value> =
        [&stats["total"]].into_iter().chain(stats["groups"].as_array().into_iter().flatten()).collect();
    let cell = |figure: &Value| match (figure["rate"].as_f64(), figure["mean"].as_f64()) {
        (Some(rate), _) => format!("{:.0}% ({} of {})", rate * 100.0, figure["count"], figure["of"]),
        (_, Some(mean)) => format!("{} (mean of {})", amount(mean), figure["count"]),
        _ if figure.is_number() => figure.to_string(),
        _ => "-".into(),
    };
    let header =
        ["figure".into(), "total".into()].into_iter().chain(groups[1..].iter().map(|group| line(&group["group"])));
    let figures = stats["total"].as_object().into_iter().flatten();
    let rows = figures.map(|(name, _)| {
        [name.replace('_', " ")].into_iter().chain(groups.iter().map(|group| cell(&group[name]))).collect()
    });
    let (header, rows): (Vec<String>, Vec<_>) = (header.collect(), rows.collect());
    if !std::io::stdout().is_terminal() {
        print(&(header.join("\t") + "\n"))?;
    }
    if let Some(cursor) = stats["next_cursor"].as_str() {
        eprintln!("{DIM}There are more groups: --cursor {cursor}{DIM:#}");
    }
    table(&header.iter().map(String::as_str).collect::<Vec<_>>(), &rows)
}

/// In a pipe: tab-separated, with no header.
pub fn table(columns: &[&str], rows: &[Vec<String>]) -> Result<()> {
    if rows.is_empty() || !std::io::stdout().is_terminal() {
        return print(&rows.iter().map(|row| row.join("\t") + "\n").collect::<String>());
    }
    let width_of =
        |at: usize| rows.iter().map(|row| row[at].chars().count()).chain([columns[at].len()]).max().unwrap_or(0) + 2;
    let mut shown: Vec<usize> = (0..columns.len()).filter(|at| rows.iter().any(|row| !row[*at].is_empty())).collect();
    let mut table = Table::new();
    let last = columns.len() - 1;
    let is_prose = matches!(columns[last], "goal" | "data" | "text" | "last_error");
    let fits = |shown: &[usize]| {
        let needed: usize =
            shown.iter().map(|at| if is_prose && *at == last { width_of(*at).min(24) } else { width_of(*at) }).sum();
        needed <= table.width().map_or(usize::MAX, Into::into)
    };
    // On a narrow terminal the least telling columns go first. If that is not enough, cells wrap.
    for spare in ["priority", "version", "at", "created_at", "owner", "actor", "waiting_on"] {
        if !fits(&shown) {
            shown.retain(|at| columns[*at] != spare);
        }
    }
    let cuts_last = is_prose && fits(&shown);
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.set_header(
        shown.iter().map(|at| {
            Cell::new(columns[*at].replace('_', " ").to_uppercase()).add_attribute(comfy_table::Attribute::Dim)
        }),
    );
    for row in rows {
        let coloured = |text: &String| match colour_of(text) {
            Some(colour) => Cell::new(text).fg(comfy_table::Color::AnsiValue(colour as u8)),
            None => Cell::new(text),
        };
        let mut cells = comfy_table::Row::from(shown.iter().map(|at| coloured(&row[*at])));
        cells.max_height(if cuts_last { 1 } else { 4 });
        table.add_row(cells);
    }
    // Ids and states are for copying, so only the prose gives way.
    for column in table.column_iter_mut().take(if cuts_last { shown.len() - 1 } else { 0 }) {
        column.set_constraint(comfy_table::ColumnConstraint::ContentWidth);
    }
    print(&format!("{}\n", table.trim_fmt()))
}

/// The one thing that an event is about.
fn gist(event: &Value) -> String {
    let data = &event["data"];
    let said = [
        &data["offer"]["to_role"],
        &data["text"],
        &data["reason"],
        &data["answer"],
        &data["detail"],
        &data["tested"],
        &data["goal"],
    ];
    let added =
        event["entries"].as_array().map(|entries| entries.iter().map(|entry| entry["id"].clone()).collect::<Value>());
    line(said.into_iter().chain([&data["artifacts"]]).find(|value| !value.is_null()).or(added.as_ref()).unwrap_or(data))
}

pub fn event(event: &Value) -> Result<()> {
    let [task_id, kind, actor] = ["task_id", "type", "actor"].map(|field| line(&event[field]));
    let text = format!(
        "{DIM}{}{DIM:#}  {task_id}  {BOLD}{kind}{BOLD:#} by {actor}  {}  {}",
        time(&event["at"]),
        state(&event["state"]),
        gist(event)
    );
    print(&format!("{}\n", text.trim_end()))
}
