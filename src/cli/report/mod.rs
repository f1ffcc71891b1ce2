//! `taskledger report`: one invocation is one job of CI, however many files it has.

mod checkout;
mod command;
mod files;
mod service;

use crate::client::exit::Exit;
use crate::client::{Client, Connection, Sending, render};
use crate::domain::evidence::{Report, SILENCE_ALLOWED};
use crate::domain::refusal::Refusal;
use crate::operations::named;
use anstream::eprintln;
use anyhow::{Result, bail};
use files::{Gathered, Patterns};
use serde_json::{Map, Value, json};
use service::Service;
use sha2::{Digest, Sha256};

const AFTER_HELP: &str = "\
Example:
  taskledger report junit.xml -- pytest --junitxml=junit.xml
  taskledger report 'build/test-results/**/TEST-*.xml' -- ./gradlew test
  taskledger report - -- go test -json ./...
  taskledger report --name lint -- ruff check";

/// Run a job of CI, and upload its test reports and its exit code
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Reporting {
    /// The reports. Quote a pattern, so that it is matched after the command has run. `-` is the command's output, or standard input
    #[arg(required_unless_present_any = ["command", "exit_code"])]
    files: Vec<String>,
    /// The commit that is tested [default: the one checked out, or the pull request's head if that was merged into it]
    #[arg(long)]
    commit: Option<String>,
    /// The job [default: the CI's, or `tests`]
    #[arg(long)]
    name: Option<String>,
    /// Which part or leg of the job this is, as 1/3 [default: GitLab's or CircleCI's]
    #[arg(long)]
    shard: Option<String>,
    /// With no command: the test runner's exit code. Anything but 0 is a failure, even if no report was written
    #[arg(long, allow_negative_numbers = true, conflicts_with = "command")]
    exit_code: Option<i64>,
    /// A link to the run [default: the CI's]
    #[arg(long = "ref")]
    reference: Option<String>,
    /// The job's command. The ledger is told that it has started, and `report` exits as it does
    #[arg(last = true)]
    command: Vec<String>,
}

/// A job that the ledger can be told about.
struct Reporter {
    client: Client,
    /// The query that names it.
    job: Map<String, Value>,
    prints_json: bool,
}

fn object(value: Value) -> Map<String, Value> {
    value.as_object().cloned().unwrap_or_default()
}

fn fingerprint(words: &[&[String]]) -> String {
    hex::encode(&Sha256::digest(crate::to_json(&words))[..4])
}

impl Reporting {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let reporter = self.reporter(connection);
        if !self.command.is_empty() {
            // Nothing that goes wrong with the ledger may change how the job ends.
            return self.wrap(reporter.unwrap_or_else(|error| warn(&error))).await;
        }
        let Some(reporter) = reporter? else { return Ok(()) };
        let gathered = Patterns::as_they_are(&self.files).gather(None);
        let has_failed = self.exit_code.is_some_and(|code| code != 0);
        if let Some(missing) = gathered.missing.as_ref().filter(|_| gathered.is_empty() && self.exit_code.is_none()) {
            bail!("{missing}");
        }
        let missing = gathered.missing.clone();
        reporter.finish(gathered, self.exit_code).await?;
        missing.filter(|_| !has_failed).map_or(Ok(()), |missing| bail!("{missing}"))
    }

    async fn wrap(&self, mut reporter: Option<Reporter>) -> Result<()> {
        let patterns = Patterns::before_run(&self.files);
        if let Some(reporter) = &mut reporter {
            reporter.job.insert("key".into(), uuid::Uuid::now_v7().to_string().into());
            reporter.announce().await.unwrap_or_else(|refusal| warn(&refusal.into()));
        }
        let staying_alive = async {
            loop {
                tokio::time::sleep(SILENCE_ALLOWED.to_std().expect("it is positive") / 6).await;
                if let Some(reporter) = &reporter {
                    let _ = reporter.announce().await;
                }
            }
        };
        let mut ended = tokio::select! {
            ended = command::run(&self.command, patterns.takes_output()) => ended?,
            never = staying_alive => never,
        };
        if let Some(reporter) = reporter {
            let sent = reporter
                .finish(patterns.gather(Some(std::mem::take(&mut ended.output))), Some(ended.reported_code().into()))
                .await;
            sent.unwrap_or_else(|refusal| warn(&refusal.into()));
        }
        if ended.code == 0 { Ok(()) } else { Err(Exit(ended.code).into()) }
    }

    /// `None` if there is no token.
    fn reporter(&self, connection: &Connection) -> Result<Option<Reporter>> {
        if connection.own_token().is_none() {
            eprintln!("taskledger: TASKLEDGER_TOKEN is not set, as on a fork's pull request, so nothing is reported.");
            return Ok(None);
        }
        let Service { name, shard, link, mut invocation, surroundings, tells_jobs_apart } = Service::detect();
        let shard = self.shard.clone().or(shard);
        invocation.fingerprint = Some(fingerprint(&[&self.command, &self.files, &surroundings]));
        // Or another job of this name would pass for a re-run of this one.
        if !tells_jobs_apart && self.name.is_none() && shard.is_none() {
            let own = if self.files.iter().all(|file| file == "-") {
                fingerprint(&[&self.command])
            } else {
                files::label(&self.files)
            };
            let marks: Vec<_> = invocation.variant.into_iter().chain([own]).collect();
            invocation.variant = Some(marks.join(", "));
        }
        invocation.variant = invocation.variant.as_deref().map(one_line);
        let mut job = object(json!({
            "commit": self.commit.clone().map_or_else(checkout::commit_under_test, Ok)?,
            "name": self.name.clone().unwrap_or_else(|| one_line(name.as_deref().unwrap_or("tests"))),
            "shard": shard,
            "ref": self.reference.clone().or(link),
        }));
        job.extend(object(json!(invocation)));
        Ok(Some(Reporter { client: connection.client()?, job, prints_json: connection.json }))
    }
}

/// Text that is too long for a name stays distinct.
fn one_line(text: &str) -> String {
    let line = crate::domain::text::printable(text).replace(crate::domain::text::breaks_line, " ").replace('\t', " ");
    match line.char_indices().nth(240) {
        Some((end, _)) => format!("{}… {}", &line[..end], fingerprint(&[&[text.into()]])),
        None => line,
    }
}

fn warn<T: Default>(error: &anyhow::Error) -> T {
    eprintln!("taskledger could not report this job: {}", render::error(error));
    T::default()
}

impl Reporter {
    async fn send(&self, more: Value, body: Vec<u8>) -> Result<Value, Refusal> {
        let arguments = self.job.clone().into_iter().chain(object(more)).collect();
        self.client.send(named("report"), Sending { arguments, upload: Some(body.into()), ..Sending::default() }).await
    }

    async fn announce(&self) -> Result<(), Refusal> {
        // The job must not wait long for a ledger that hangs.
        let client = self.client.clone().giving_up_after(std::time::Duration::from_secs(5));
        let hasty = Reporter { client, job: self.job.clone(), prints_json: false };
        hasty.send(json!({"running": true}), vec![]).await.map(drop)
    }

    async fn finish(&self, gathered: Gathered, exit_code: Option<i64>) -> Result<(), Refusal> {
        let Gathered { form, body, missing } = gathered;
        let more = json!({"files": form, "missing": missing.as_deref().map(one_line), "exit_code": exit_code});
        let reply = self.send(more, body).await?;
        // The report is in, so a closed pipe changes nothing.
        let _ = if self.prints_json { render::print_json(&reply) } else { self.print(reply) };
        Ok(())
    }

    fn print(&self, reply: Value) -> Result<()> {
        let report: Report = serde_json::from_value(reply.clone())?;
        let mut counts =
            ["passed", "failed", "errored", "skipped"].map(|count| format!("{} {count}", reply[count])).join(", ");
        if let Some(code) = report.exit_code.filter(|code| *code != 0 || report.totals.tests == 0) {
            counts += &format!(", exit code {code}");
        }
        let job = render::line(&report.job().into());
        let mut told = format!("{}  {job}  {counts}  for {}\n", render::state(&reply["verdict"]), report.commit);
        for unread in report.failures.iter().filter(|_| report.totals.failed + report.totals.errored == 0) {
            told += &format!("  {}\n", render::line(&unread.message.as_str().into()));
        }
        // Standard output is the command's, if there is one.
        if self.job.contains_key("key") {
            anstream::eprint!("{told}");
            return Ok(());
        }
        render::print(&told)
    }
}
