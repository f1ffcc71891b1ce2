//! `taskledger serve`.

use super::logging;
use crate::client::exit::stop_signal;
use crate::client::paths::{self, ADMIN_TOKEN_FILE};
use crate::client::render;
use crate::embedded::Postgres;
use crate::ledger::{Clock, DEFAULT_ATTACHMENT_QUOTA_MIB, Settings, random_secret};
use crate::server::{self, Server};
use crate::telemetry::Telemetry;
use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use sqlx::postgres::PgConnectOptions;
use std::net::{IpAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// Run the ledger, with a PostgreSQL of its own unless you name one
#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on
    #[arg(long, env = "TASKLEDGER_LISTEN", default_value = "127.0.0.1:7420")]
    listen: String,
    /// Where people reach the ledger, for links in chat messages [default: the address that it listens on]
    #[arg(long, env = "TASKLEDGER_PUBLIC_URL", default_value = "", hide_default_value = true)]
    public_url: String,
    #[command(flatten)]
    pub(super) storage: Storage,
    /// At least 16 characters [default: made at first start, and kept in the data folder]
    #[arg(long, env = "TASKLEDGER_ADMIN_TOKEN", hide_env_values = true)]
    admin_token: Option<String>,
    /// Non-public addresses that webhooks and gates may reach, as a comma list of CIDR blocks
    #[arg(long, env = "TASKLEDGER_WEBHOOK_ALLOW", default_value = "", hide_default_value = true)]
    webhook_allow: String,
    /// The delays between delivery attempts
    #[arg(long, env = "TASKLEDGER_RETRY_SECONDS", default_value = "1,5,30,120,600,1800,3600,14400,43200,86400")]
    retry_seconds: String,
    /// Erase each task's content this many days after it ends [default: never]
    #[arg(long, env = "TASKLEDGER_RETENTION_DAYS", value_parser = clap::value_parser!(u16).range(1..))]
    retention_days: Option<u16>,
    /// How much each project's attachments may take
    #[arg(long, env = "TASKLEDGER_ATTACHMENT_QUOTA_MIB", default_value_t = DEFAULT_ATTACHMENT_QUOTA_MIB)]
    attachment_quota_mib: u32,
}

#[derive(clap::Args)]
pub struct Storage {
    /// A PostgreSQL 15 to 18 database, as postgres://user:password@host/name?sslmode=verify-full
    #[arg(long, env = "TASKLEDGER_DATABASE_URL", hide_env_values = true)]
    database_url: Option<String>,
    /// The folder for embedded data and the admin token [default: the platform's data folder]
    #[arg(long, env = "TASKLEDGER_DATA_DIR")]
    data_dir: Option<PathBuf>,
}

impl Storage {
    pub fn folder(&self) -> PathBuf {
        self.data_dir.clone().unwrap_or_else(paths::data_folder)
    }

    fn url(&self) -> Option<&str> {
        self.database_url.as_deref().filter(|url| !url.trim().is_empty())
    }

    pub fn is_embedded(&self) -> bool {
        self.url().is_none()
    }

    pub fn external(&self) -> Result<Option<PgConnectOptions>> {
        self.url().map(crate::store::address::parse).transpose().context("TASKLEDGER_DATABASE_URL cannot be used")
    }

    /// The embedded server, if one was started, runs until it is dropped.
    pub async fn open(&self) -> Result<(PgConnectOptions, Option<Postgres>)> {
        if let Some(options) = self.external()? {
            return Ok((options, None));
        }
        let folder = self.folder();
        let embedded = tokio::task::spawn_blocking(move || Postgres::start(&folder)).await??;
        Ok((embedded.options.clone(), Some(embedded)))
    }
}

fn list<T>(variable: &str, text: &str, what: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
    let items = text.split(',').map(str::trim).filter(|item| !item.is_empty());
    items.map(|item| parse(item).with_context(|| format!("{variable} has `{item}`, which is not {what}"))).collect()
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        // The variables may be meant for other programs on this machine, so a fault in them does not stop the ledger.
        let (telemetry, fault) = match Telemetry::from_environment() {
            Ok(telemetry) => (telemetry.map(Arc::new), None),
            Err(fault) => (None, Some(fault)),
        };
        logging::start(telemetry.as_deref());
        if let Some(fault) = fault {
            tracing::error!("tracing is off: {fault:#}");
        }
        let outcome = self.serve(telemetry.clone()).await;
        if let Some(telemetry) = telemetry {
            tokio::task::spawn_blocking(move || telemetry.shut_down()).await?;
        }
        logging::flush().await;
        outcome
    }

    async fn serve(&self, telemetry: Option<Arc<Telemetry>>) -> Result<()> {
        let mut stop = std::pin::pin!(stop_signal()?);
        let (settings, token_place) = self.settings(telemetry)?;
        let address = self.listen.to_socket_addrs().ok().and_then(|mut found| found.next());
        let address = address
            .with_context(|| format!("TASKLEDGER_LISTEN is `{}`, which is not like 127.0.0.1:7420", self.listen))?;
        let listener = server::bind(address)
            .with_context(|| format!("cannot listen on {address}; set TASKLEDGER_LISTEN to another address"))?;
        // The usual soft limit of 1,024 files is less than the clients that may wait.
        let _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard.min(65_536), hard));
        let starting = async {
            let (database, embedded) = self.storage.open().await?;
            anyhow::Ok((Server::start(listener, &database, settings).await?, embedded))
        };
        let (server, embedded) = tokio::select! {
            started = starting => started?,
            () = &mut stop => return Ok(()),
        };
        let storage = match &embedded {
            Some(postgres) => {
                format!("{} (embedded PostgreSQL {})", self.storage.folder().display(), postgres.binaries.major)
            }
            None => "the PostgreSQL of TASKLEDGER_DATABASE_URL".into(),
        };
        let _ = render::print(&banner(&server.url(), &storage, &token_place));
        stop.await;
        tracing::info!("draining");
        server.drain().await;
        Ok(tokio::task::spawn_blocking(|| drop(embedded)).await?)
    }

    /// And where the admin token is to be found.
    fn settings(&self, telemetry: Option<Arc<Telemetry>>) -> Result<(Settings, String)> {
        let block = |item: &str| item.parse::<IpNet>().ok().or_else(|| item.parse::<IpAddr>().ok().map(IpNet::from));
        let seconds = |item: &str| {
            Duration::try_from_secs_f64(item.parse().ok()?).ok().filter(|delay| delay.as_secs() < 366 * 86_400)
        };
        let webhook_allow =
            list("TASKLEDGER_WEBHOOK_ALLOW", &self.webhook_allow, "a CIDR block such as 10.0.0.0/8", block)?;
        let retry_delays =
            list("TASKLEDGER_RETRY_SECONDS", &self.retry_seconds, "a number of seconds, up to a year", seconds)?;
        let file = self.storage.folder().join(ADMIN_TOKEN_FILE);
        let (token, place) = match self.admin_token.as_ref().filter(|token| !token.is_empty()) {
            Some(token) => (token.clone(), "TASKLEDGER_ADMIN_TOKEN".into()),
            None => {
                // A power loss at the first start can leave it blank.
                let is_blank = |text: String| text.trim_matches(['\0', '\n']).is_empty();
                if !file.exists() || std::fs::read_to_string(&file).is_ok_and(is_blank) {
                    paths::write_private(&file, &(random_secret() + "\n"))?;
                    std::fs::File::open(&file)?.sync_all()?;
                }
                (
                    std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?,
                    file.display().to_string(),
                )
            }
        };
        ensure!(token.trim().chars().count() >= 16, "the admin token in {place} must have 16 characters or more");
        Ok((
            Settings {
                admin_token: token.trim().into(),
                public_url: public_url(&self.public_url)?,
                webhook_allow,
                retry_delays,
                retention: self.retention_days.map(|days| chrono::TimeDelta::days(days.into())),
                attachment_quota: u64::from(self.attachment_quota_mib) << 20,
                clock: Clock::default(),
                telemetry,
            },
            place,
        ))
    }
}

/// The board's pages link to each other from the root, so it cannot be served under a path.
fn public_url(given: &str) -> Result<Option<String>> {
    if given.trim().is_empty() {
        return Ok(None);
    }
    let is_origin = |url: &url::Url| matches!(url.scheme(), "http" | "https") && url.path() == "/";
    let url = url::Url::parse(given).ok().filter(is_origin);
    let url = url.context("TASKLEDGER_PUBLIC_URL must be like https://ledger.example.com, with no path")?;
    Ok(Some(url.origin().ascii_serialization()))
}

fn banner(url: &str, storage: &str, token_place: &str) -> String {
    let export =
        if url == crate::client::DEFAULT_URL { String::new() } else { format!("  export TASKLEDGER_URL={url}\n") };
    format!(
        "taskledger is listening on {url}\n  data         {storage}\n  admin token  {token_place}\n  API          {url}/docs\n\n\
         Next, in another terminal and in your project's folder:\n{export}  \
         taskledger init     # set up a team, and see how to connect its agents\n  \
         taskledger board    # sign in to the board\n"
    )
}
