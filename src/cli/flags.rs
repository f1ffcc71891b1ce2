//! A subcommand for each operation, with a flag for each of its fields.

use super::examples::example;
use crate::api::document::{self, Syntax};
use crate::api::shape::{Field, Shape, artifact_from_text};
use crate::domain::refusal::{Refusal, Result};
use crate::operations::OPERATIONS;
use crate::operations::Operation;
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Map, Value, json};

const GROUPS: [(&str, &str); 6] = [
    ("action", "Side effects that must happen once"),
    ("delivery", "Notifications and their fate"),
    ("subscription", "Webhooks and chats (admin)"),
    ("role", "Roles (admin)"),
    ("token", "Tokens (admin)"),
    ("scope", "Scopes of users, tools and resources (admin)"),
];

/// These move files, and have subcommands of their own.
const WRITTEN_BY_HAND: [&str; 3] = ["report", "attach", "download"];

/// Commas part their items. In any other list a comma may be part of a sentence, a path or a pattern.
const LISTS_OF_NAMES: [&str; 8] = [
    "criteria_met",
    "can_handoff_to",
    "required_evidence",
    "required_jobs",
    "depends_on",
    "drop_acceptance",
    "types",
    "missing",
];

pub fn add_operations(mut root: Command, wanted: impl Fn(&str) -> bool) -> Command {
    let mut groups = GROUPS
        .map(|(name, about)| Command::new(name).about(about).subcommand_required(true).arg_required_else_help(true));
    let is_derived =
        |operation: &&Operation| !WRITTEN_BY_HAND.contains(&operation.name) && operation.variant_of.is_none();
    for operation in OPERATIONS.iter().filter(is_derived) {
        let (group, name) = operation.name.rsplit_once(' ').unwrap_or(("", operation.name));
        let command = Command::new(name).about(operation.summary);
        let command = if wanted(name) { with_flags(command, operation) } else { command };
        let parent = groups.iter_mut().find(|command| command.get_name() == group).unwrap_or(&mut root);
        *parent = std::mem::take(parent).subcommand(command);
    }
    root.subcommands(groups)
}

/// The operation that the command line names, and its own matches.
pub fn chosen(matches: &ArgMatches) -> (&'static Operation, &ArgMatches) {
    let (name, matches) = matches.subcommand().expect("a subcommand is required");
    let (name, matches) =
        matches.subcommand().map_or((name.into(), matches), |(inner, matches)| (format!("{name} {inner}"), matches));
    let operation = crate::operations::named(&name);
    let lacks_path = operation.path_params().any(|param| !matches.contains_id(param));
    (variant(operation).filter(|_| lacks_path).unwrap_or(operation), matches)
}

fn variant(operation: &Operation) -> Option<&'static Operation> {
    OPERATIONS.iter().find(|other| other.variant_of == Some(operation.name))
}

pub(super) fn flagged_fields(operation: &Operation) -> impl Iterator<Item = &Field> {
    let is_implied =
        |name: &str| matches!(name, "actor" | "from_role") || operation.path_params().any(|param| param == name);
    // What is never stored is a secret, and must stay out of the shell's history too.
    let comes_otherwise = |name: &str| {
        operation.unstored == Some(name)
            || (operation.bare == Some("file") && operation.params.shape().field(name).is_none())
    };
    operation.fields().filter(move |field| !is_implied(&field.name) && !comes_otherwise(&field.name))
}

fn with_flags(mut command: Command, operation: &Operation) -> Command {
    for name in operation.path_params() {
        let help = operation.params.shape().field(name).map(|field| field.description.clone()).unwrap_or_default();
        // A packet file names its own task.
        let is_required = operation.name != "offer" && variant(operation).is_none();
        command = command.arg(Arg::new(name).value_name(name.to_uppercase()).required(is_required).help(help));
    }
    if let Some(variant) = variant(operation) {
        let is_its_own = |field: &&Field| operation.fields().all(|shared| shared.name != field.name);
        for field in flagged_fields(variant).filter(is_its_own) {
            let mut own = flag(variant, field).conflicts_with_all(operation.path_params());
            if field.required {
                own = own.required_unless_present_any(operation.path_params());
            }
            command = command.arg(own);
        }
    }
    if let Some(name) = operation.bare {
        let is_list = operation.fields().any(|field| field.name == name && matches!(field.shape, Shape::List(..)));
        let action = if is_list { ArgAction::Append } else { ArgAction::Set };
        command = command.arg(
            Arg::new("bare")
                .value_name(name.to_uppercase())
                .action(action)
                .conflicts_with(name)
                .help(format!("The same as --{name}")),
        );
    }
    if operation.example.is_some() {
        command = command.arg(
            Arg::new("file")
                .short('f')
                .long("file")
                .help("Read the body from a YAML or JSON file, or `-` for standard input. Flags add to it"),
        );
    }
    command = command.args(flagged_fields(operation).map(|field| flag(operation, field)));
    if operation.is_write() {
        command = command.arg(
            Arg::new("idempotency_key")
                .long("idempotency-key")
                .value_name("KEY")
                .help("Makes running this command again safe too"),
        );
    }
    command.after_help(format!("Example:\n  taskledger {}{}", operation.name, example(operation)))
}

pub(super) fn flag(operation: &Operation, field: &Field) -> Arg {
    let help = match field.name.as_str() {
        "expected_version" => "The version that you are acting on [default: the last one that this tool showed you]",
        _ => field.description.trim_end_matches('.'),
    };
    let arg = Arg::new(field.name.clone()).long(field.name.replace('_', "-")).help(help.to_owned());
    let (item, arg) = match &field.shape {
        Shape::List(item, _) => (&**item, arg.action(ArgAction::Append)),
        Shape::Map(..) => return arg.action(ArgAction::Append).value_name("KEY=VALUE"),
        shape => (shape, arg),
    };
    match item {
        // A query's is a switch. With a value, it would swallow the argument that follows it.
        Shape::Flag if operation.params.shape().field(&field.name).is_some() => {
            arg.num_args(0).default_missing_value("true").action(ArgAction::Set)
        }
        Shape::Flag => arg.num_args(0..=1).default_missing_value("true").value_name("true|false"),
        Shape::Choice(choices) => {
            arg.value_parser(PossibleValuesParser::new(choices.clone())).ignore_case(true).value_name("CHOICE")
        }
        Shape::Integer(_) | Shape::Number(_) => arg.value_name("N"),
        Shape::Either(_) if field.name == "tested" => arg.action(ArgAction::Append).value_name("TEXT"),
        Shape::Record(_) if field.name == "artifacts" => arg.value_name("TYPE=REF").alias("artifact"),
        Shape::Record(fields) => arg.value_name(format!(
            "{{{}}}",
            fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ")
        )),
        _ if LISTS_OF_NAMES.contains(&field.name.as_str()) && matches!(field.shape, Shape::List(..)) => {
            arg.value_delimiter(',').value_name("A,B")
        }
        _ => arg.value_name("TEXT").allow_hyphen_values(true),
    }
}

/// The file's fields with the command line's laid over them. Lists and maps are added to.
pub fn arguments(operation: &Operation, matches: &ArgMatches) -> anyhow::Result<Map<String, Value>> {
    let given = |name: &str| {
        let id = if operation.bare == Some(name) && matches.contains_id("bare") { "bare" } else { name };
        matches.try_get_many::<String>(id).ok().flatten().into_iter().flatten()
    };
    let mut arguments = given("file").next().map(|path| read_file(path)).transpose()?.unwrap_or_default();
    for name in operation.path_params() {
        let Some(value) = given(name).next() else { continue };
        if let Some(other) = arguments.insert(name.into(), value.as_str().into()).filter(|other| other != value) {
            return Err(Refusal::invalid(format!(
                "The file's `{name}` is {other}, and the command line's is \"{value}\". Make them agree."
            ))
            .into());
        }
    }
    if let Some(secret) = operation.unstored.filter(|field| !arguments.contains_key(*field)) {
        arguments.insert(secret.into(), text_from_input()?.into());
    }
    for field in flagged_fields(operation) {
        for text in given(&field.name) {
            let slot = arguments.entry(&field.name).or_insert(Value::Null);
            match (&field.shape, slot) {
                (Shape::List(item, _), Value::Array(items)) => items.push(value_of(field, item, text)?),
                (Shape::List(item, _), slot) => *slot = json!([value_of(field, item, text)?]),
                (Shape::Either(_), Value::String(earlier)) => *earlier += &format!(", {text}"),
                (Shape::Map(..), slot @ (Value::Null | Value::Object(_))) => {
                    let (key, value) = text
                        .split_once('=')
                        .ok_or_else(|| Refusal::invalid(format!("--{} takes KEY=VALUE.", field.name)))?;
                    slot[key] = value.into();
                }
                (shape, slot) => *slot = value_of(field, shape, text)?,
            }
        }
    }
    Ok(arguments)
}

/// Text stays text. Only where a map may stand is `{…}` read as YAML.
fn value_of(field: &Field, shape: &Shape, text: &str) -> Result<Value> {
    Ok(match shape {
        Shape::Record(_) | Shape::Either(_) if text.starts_with('{') => document::parse(text.as_bytes(), Syntax::Yaml)?,
        Shape::Record(_) if field.name == "artifacts" => artifact_from_text(text),
        _ => text.into(),
    })
}

fn text_from_input() -> anyhow::Result<String> {
    if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        anstream::eprintln!("Paste the text, then press Enter and Ctrl-D.");
    }
    let bytes = crate::client::read_up_to("-", document::MAX_BODY_BYTES as u64, document::too_large)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into())
}

fn read_file(path: &str) -> anyhow::Result<Map<String, Value>> {
    let bytes = crate::client::read_up_to(path, document::MAX_BODY_BYTES as u64, document::too_large)?;
    match document::parse(&bytes, Syntax::Yaml)? {
        Value::Object(fields) => Ok(fields),
        _ => Err(Refusal::invalid(format!("{path} must hold a map of fields.")).into()),
    }
}
