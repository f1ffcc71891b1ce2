//! The command line: `serve` and its kin, and a subcommand for every operation of the API.

mod call;
mod demo;
mod examples;
mod flags;
mod help;
mod logging;
mod report;
mod serve;
mod upkeep;

use crate::agents::{attach, connect, doctor, hook, init, mcp, runner};
use crate::client::exit::{Exit, exit_code};
use crate::client::{Connection, render};
use crate::doors::rest::openapi;
use crate::embedded;
use anstream::eprintln;
use clap::{ArgMatches, Command, CommandFactory, FromArgMatches, Parser, Subcommand};
use std::process::ExitCode;

const AFTER_HELP: &str = "\
`taskledger <command> --help` has its flags and an example.

Exit codes: 0 done, 1 denied or failed, 2 usage, 3 not found, 4 not allowed, 5 conflict,
6 invalid input, 7 ledger unreachable, 8 nothing to claim";

/// A ledger through which AI agents hand work to each other.
#[derive(Parser)]
#[command(name = "taskledger", version, after_help = AFTER_HELP, subcommand_required = true, arg_required_else_help = true)]
struct Cli {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    command: Option<Local>,
}

/// The subcommands that are more than one call to the API.
#[derive(Subcommand)]
enum Local {
    Serve(serve::Serve),
    Demo(demo::Demo),
    Init(init::Init),
    Connect(connect::Connect),
    Disconnect(connect::Disconnect),
    Doctor(doctor::Doctor),
    Work(runner::Work),
    #[command(hide = true)]
    Sandbox(runner::sandbox::Enter),
    Mcp(mcp::Mcp),
    Hook(hook::Hook),
    Report(report::Reporting),
    Attach(attach::Attach),
    Download(attach::Download),
    Watch(call::Watch),
    Backup(upkeep::Backup),
    Restore(upkeep::Restore),
    Verify(upkeep::Verify),
    /// Print the API's OpenAPI 3.1 description
    Openapi,
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(taskledger completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Local {
    fn embeds_postgres(&self) -> bool {
        match self {
            Local::Demo(_) => true,
            Local::Serve(serve::Serve { storage, .. })
            | Local::Backup(upkeep::Backup { storage, .. })
            | Local::Restore(upkeep::Restore { storage, .. })
            | Local::Verify(upkeep::Verify { storage, .. }) => storage.is_embedded(),
            _ => false,
        }
    }
}

/// Working out flags takes time, so only the operations for which `wanted` holds get theirs.
fn command(wanted: impl Fn(&str) -> bool) -> Command {
    help::grouped(flags::add_operations(Cli::command(), wanted))
}

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    let matches = command(|name| words.iter().any(|word| word == name)).get_matches();
    let Err(error) = run(&matches) else { return ExitCode::SUCCESS };
    if let Some(Exit(code)) = error.downcast_ref() {
        return ExitCode::from(*code);
    }
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("{}", render::error(&error));
    ExitCode::from(error.downcast_ref().map_or(1, exit_code))
}

fn run(matches: &ArgMatches) -> anyhow::Result<()> {
    let connection = Connection::from_arg_matches(matches)?;
    if !Local::has_subcommand(matches.subcommand_name().unwrap_or_default()) {
        return on_one_thread(call::run(&connection, matches));
    }
    let local = Local::from_arg_matches(matches)?;
    if local.embeds_postgres() {
        embedded::restart_without_pg_variables()?;
    }
    match local {
        Local::Init(init) => on_one_thread(init.run(&connection)),
        Local::Serve(serve) => on_all_cores(serve.run()),
        Local::Demo(demo) => on_all_cores(demo.run()),
        Local::Connect(connect) => on_one_thread(connect.run(&connection)),
        Local::Disconnect(disconnect) => on_one_thread(disconnect.run(&connection)),
        Local::Doctor(doctor) => on_one_thread(doctor.run(&connection)),
        Local::Sandbox(enter) => enter.run(),
        Local::Work(work) => on_one_thread(work.run(&connection)),
        Local::Mcp(mcp) => on_one_thread(mcp.run(&connection)),
        Local::Hook(hook) => on_one_thread(hook.run(&connection)),
        Local::Backup(backup) => on_one_thread(backup.run()),
        Local::Restore(restore) => on_one_thread(restore.run()),
        Local::Verify(verify) => on_one_thread(verify.run()),
        Local::Report(reporting) => on_one_thread(reporting.run(&connection)),
        Local::Attach(attach) => on_one_thread(attach.run(&connection)),
        Local::Download(download) => on_one_thread(download.run(&connection)),
        Local::Watch(watch) => on_one_thread(watch.run(&connection)),
        Local::Openapi => render::print(&openapi::yaml()),
        Local::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(|_| true), "taskledger", &mut script);
            render::print(&String::from_utf8(script)?)
        }
    }
}

fn on_one_thread(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    finish(tokio::runtime::Builder::new_current_thread().enable_all().build()?, work)
}

fn on_all_cores(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    finish(tokio::runtime::Runtime::new()?, work)
}

/// Does not wait for a blocked read of standard input, or for a start-up that a signal cut short.
fn finish(runtime: tokio::runtime::Runtime, work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_whole_command_tree_is_consistent() {
        super::command(|_| true).debug_assert();
    }

    #[test]
    fn each_subcommand_is_in_one_group_of_the_help() {
        let root = super::command(|_| false);
        let mut all = Vec::from_iter(root.get_subcommands().filter(|own| !own.is_hide_set()).map(|own| own.get_name()));
        let mut grouped = Vec::from_iter(super::help::GROUPS.iter().flat_map(|(_, names)| names.split(' ')));
        all.sort();
        grouped.sort();
        assert_eq!(all, grouped);
    }
}
