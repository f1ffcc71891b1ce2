//! `taskledger demo`: a whole handoff through the HTTP API, on data that is thrown away.

mod lived_in;

use crate::api::document::{self, Syntax};
use crate::client::Client;
use crate::client::render::{self, BOLD, DIM};
use crate::embedded::Postgres;
use crate::ledger::{Clock, Settings, random_secret};
use crate::server::{self, Server};
use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use std::time::Duration;
use tokio::sync::mpsc;

const TASK: &str = "export-stall-23";

/// Watch two agents hand over a bug, on scratch data
#[derive(clap::Args)]
pub struct Demo {
    /// Then add a week of made-up work, and leave the board running until Ctrl-C
    #[arg(long)]
    board: bool,
}

fn example(text: &str) -> Result<Value> {
    Ok(document::parse(text.as_bytes(), Syntax::Yaml)?)
}

impl Demo {
    pub async fn run(self) -> Result<()> {
        let stop = crate::client::exit::stop_signal()?;
        let postgres = tokio::task::spawn_blocking(Postgres::scratch).await??;
        let settings = Settings {
            public_url: None,
            retention: None,
            attachment_quota: u64::from(crate::ledger::DEFAULT_ATTACHMENT_QUOTA_MIB) << 20,
            admin_token: random_secret(),
            webhook_allow: vec!["127.0.0.1/32".parse()?],
            retry_delays: vec![],
            clock: Clock::default(),
            telemetry: None,
        };
        let server =
            Server::start(server::bind(([127, 0, 0, 1], 0).into())?, &postgres.options, settings.clone()).await?;
        let admin = Client::new(&server.url(), &settings.admin_token, None)?;
        let showing = async {
            settings.clock.advance(if self.board { -lived_in::HISTORY } else { Default::default() });
            story(&admin).await?;
            if !self.board {
                return render::print(
                    "Run your own ledger with `taskledger serve`, or see the board with `taskledger demo --board`.\n",
                );
            }
            lived_in::play(&server.ledger, &admin).await?;
            let link = admin.call::<Value>("board", json!({})).await?;
            let url = server.url();
            render::print(&format!(
                "\n{BOLD}The board:{BOLD:#} {url}{}\nOr sign in with the token {}\nCtrl-C stops it, and deletes the data.\n",
                render::line(&link["path"]),
                admin.token
            ))?;
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = showing => outcome,
            () = stop => Ok(()),
        };
        server.drain().await;
        outcome
    }
}

struct Stage {
    webhooks: mpsc::UnboundedReceiver<Value>,
    delivered: u64,
}

impl Stage {
    /// Starts a webhook receiver, and subscribes it.
    async fn set(admin: &Client) -> Result<Stage> {
        let (sender, webhooks) = mpsc::unbounded_channel();
        let receive = move |body: String| {
            sender.send(serde_json::from_str(&body).unwrap_or_default()).ok();
            std::future::ready(())
        };
        let listener = server::bind(([127, 0, 0, 1], 0).into())?;
        admin
            .call::<Value>("subscription create", json!({"url": format!("http://{}/", listener.local_addr()?)}))
            .await?;
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
        Ok(Stage { webhooks, delivered: 0 })
    }

    async fn step(&mut self, caption: &str, agent: &Client, command: &str, body: Value) -> Result<()> {
        let task = send(caption, agent, command, body).await??;
        let waiting = task["waiting_on"].as_str().map(|role| format!(", waiting on {role}")).unwrap_or_default();
        render::print(&format!(
            "    {} version {}, owned by {}{waiting}\n",
            render::state(&task["state"]),
            task["version"],
            render::line(&task["owner"])
        ))?;
        let mut events = Vec::new();
        while Some(self.delivered) < task["seq"].as_u64() {
            events.push(
                tokio::time::timeout(Duration::from_secs(10), self.webhooks.recv())
                    .await?
                    .context("no webhook came")?,
            );
            self.delivered += 1;
        }
        events.sort_by_key(|event| event["data"]["seq"].as_u64());
        events.iter().try_for_each(|event| {
            render::print(&format!("    {DIM}webhook received: {}{DIM:#}\n", render::line(&event["type"])))
        })
    }

    async fn refused(&self, caption: &str, agent: &Client, command: &str, body: Value) -> Result<()> {
        match send(caption, agent, command, body).await? {
            Err(refusal) => {
                render::print(&format!("    {} {}\n", refusal.code.status(), render::error(&refusal.into())))
            }
            Ok(task) => bail!("the ledger should have refused this, and answered {task}"),
        }
    }
}

async fn send(
    caption: &str,
    agent: &Client,
    command: &str,
    mut body: Value,
) -> Result<crate::domain::refusal::Result<Value>> {
    let path = crate::operations::named(command).path.replace("{task_id}", TASK);
    render::print(&format!("\n{BOLD}{caption}{BOLD:#}\n    {DIM}POST {path}{DIM:#}\n"))?;
    body["task_id"] = TASK.into();
    Ok(agent.call(command, body).await)
}

pub(super) async fn agent(admin: &Client, role: &str) -> Result<Client> {
    let issued: Value = admin.call("token create", json!({"role": role})).await?;
    Ok(Client::new(admin.url.as_str(), issued["token"].as_str().unwrap_or_default(), None)?)
}

async fn story(admin: &Client) -> Result<()> {
    admin.call::<Value>("role apply", example(include_str!("../../../examples/teams/frontend-backend.yaml"))?).await?;
    let frontend = &agent(admin, "frontend-agent").await?;
    let backend = &agent(admin, "backend-agent").await?;
    let mut stage = Stage::set(admin).await?;
    render::print(&format!(
        "A scratch ledger is at {}. The order export stalls, and the frontend agent has traced it to the backend.\n",
        admin.url
    ))?;

    let packet = example(include_str!("../../../examples/handoff.yaml"))?;
    stage.step("1. The frontend agent hands over examples/handoff.yaml", frontend, "create", packet).await?;
    let pack: String = backend.call("context", json!({"task_id": TASK})).await?;
    render::print(&format!(
        "\n{BOLD}2. The backend agent reads its context pack{BOLD:#}\n    {DIM}GET /tasks/{TASK}/context{DIM:#}\n"
    ))?;
    render::print(&pack.lines().map(|line| format!("    {DIM}│{DIM:#} {line}\n")).collect::<String>())?;
    stage
        .step(
            "3. It accepts, and only now becomes responsible",
            backend,
            "accept",
            json!({"expected_version": 2, "transition": "IN_PROGRESS"}),
        )
        .await?;
    stage
        .refused(
            "4. It says \"fixed\", with no proof",
            backend,
            "submit-result",
            json!({"expected_version": 4, "summary": "Fixed"}),
        )
        .await?;
    stage
        .step(
            "5. It submits a commit and a test report",
            backend,
            "submit-result",
            example(include_str!("../../../examples/submit-result.json"))?,
        )
        .await?;
    let failed = json!({"expected_version": 5, "passed": false, "reason": "10,000 orders still take 9 s"});
    stage.step("6. The frontend agent retests: 10,000 orders still take 9 s", frontend, "retest", failed).await?;
    let artifacts =
        json!([{"type": "commit", "ref": "git://backend@9c1f2e7"}, {"type": "test_report", "ref": "ci://run-311"}]);
    stage
        .step(
            "7. The backend agent submits a second fix",
            backend,
            "submit-result",
            json!({"expected_version": 6, "artifacts": artifacts}),
        )
        .await?;
    let passed =
        |tested| json!({"expected_version": 7, "passed": true, "tested": tested, "criteria_met": ["C1", "C2", "C3"]});
    stage.refused("8. It tries to pass its own work", backend, "retest", passed("9c1f2e7")).await?;
    stage
        .refused("9. The frontend agent passes it, but tested the old commit", frontend, "retest", passed("4d7e9b1"))
        .await?;
    stage.step("10. It tests the new commit, and every criterion holds", frontend, "retest", passed("9c1f2e7")).await?;
    render::print(&format!("\n{} events, each delivered to the webhook.\n", stage.delivered))
}
