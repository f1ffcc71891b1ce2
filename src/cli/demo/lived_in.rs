//! A week of made-up work for `demo --board`, so that every part of the board has something in it.

use super::{agent, example};
use crate::client::{Client, Sending};
use crate::ledger::Ledger;
use crate::operations::named;
use anyhow::Result;
use chrono::TimeDelta;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

pub const HISTORY: TimeDelta = TimeDelta::days(7);
const FAULTS: [&str; 8] = [
    "times out",
    "returns stale data",
    "drops the last page",
    "rounds totals wrongly",
    "ignores the locale",
    "fails after a retry",
    "is slow on large accounts",
    "sends the event twice",
];
const PLACES: [&str; 5] = ["Invoice export", "Order search", "Checkout", "The refund webhook", "Stock sync"];

struct Cast<'a> {
    ledger: &'a Ledger,
    admin: &'a Client,
    frontend: Client,
    backend: Client,
    ci: Client,
}

fn with(mut base: Value, extra: Value) -> Value {
    if let (Value::Object(fields), Value::Object(more)) = (&mut base, extra) {
        fields.extend(more);
    }
    base
}

pub async fn play(ledger: &Ledger, admin: &Client) -> Result<()> {
    admin.call::<Value>("role apply", example(include_str!("../../../examples/teams/support-desk.yaml"))?).await?;
    let cast = Cast {
        ledger,
        admin,
        frontend: agent(admin, "frontend-agent").await?,
        backend: agent(admin, "backend-agent").await?,
        ci: agent(admin, "ci").await?,
    };
    let mut dice = StdRng::seed_from_u64(7420);
    for number in 0..32 {
        cast.finished_task(number, &mut dice).await?;
    }
    let left = chrono::Utc::now() - TimeDelta::minutes(150) - ledger.now();
    cast.pass(left.num_minutes()).await?;
    cast.live_tasks().await
}

impl Cast<'_> {
    async fn pass(&self, minutes: i64) -> Result<()> {
        self.ledger.settings.clock.advance(TimeDelta::minutes(minutes));
        Ok(crate::ledger::ticks::catch_up(self.ledger).await?)
    }

    /// Sends a command at the task's current version, some minutes from now.
    async fn after(&self, minutes: i64, who: &Client, id: &str, name: &str, body: Value) -> Result<()> {
        self.pass(minutes).await?;
        let mut body = with(body, json!({"task_id": id}));
        if named(name).body.shape().field("expected_version").is_some() {
            body["expected_version"] =
                self.admin.call::<Value>("show", json!({"task_id": id})).await?["version"].clone();
        }
        who.call::<Value>(name, body).await?;
        Ok(())
    }

    async fn create(&self, id: &str, goal: &str, extra: Value) -> Result<()> {
        let packet = json!({
            "goal": goal, "acceptance": ["The fault no longer reproduces", "A regression test covers it"], "next_required": "A fix commit and its test report",
            "known_facts": [{"request_id": format!("req-{}", 5000 + goal.len() * 7)}], "hypotheses": ["It began with the last schema change"],
            "authority": {"allowed_repositories": ["backend-orders"], "allowed_tools": ["repo_read", "patch_write", "test_run"]},
        });
        self.after(3, &self.frontend, id, "create", with(packet, extra)).await
    }

    async fn take(&self, minutes: i64, who: &Client, id: &str) -> Result<()> {
        self.after(minutes, who, id, "accept", json!({"transition": "IN_PROGRESS"})).await
    }

    async fn submit(&self, minutes: i64, who: &Client, id: &str, commit: &str) -> Result<()> {
        let artifacts = json!([{"type": "commit", "ref": format!("git://backend@{commit}")}, {"type": "test_report", "ref": "https://ci.example.com/runs/412"}]);
        self.after(
            minutes,
            who,
            id,
            "submit-result",
            json!({"summary": "Fixed the cause, and added a regression test", "artifacts": artifacts}),
        )
        .await
    }

    async fn report(&self, commit: &str, last_case: &str) -> Result<()> {
        let file = format!("<testsuite>{}{last_case}</testsuite>", "<testcase/>".repeat(211));
        let arguments = json!({"commit": commit, "name": "integration"}).as_object().cloned().unwrap_or_default();
        self.ci.send(named("report"), Sending { arguments, upload: Some(file.into()), ..Sending::default() }).await?;
        Ok(())
    }

    async fn finished_task(&self, number: usize, dice: &mut StdRng) -> Result<()> {
        let id = &format!("bug-{}", 101 + number);
        let is_solo = number.is_multiple_of(3);
        let goal = format!("{} {}", PLACES[number % PLACES.len()], FAULTS[number % FAULTS.len()]);
        let decision = json!([{"statement": "Fix it in the service, not the client", "why": "Other clients have the same fault", "evidence": dice.random_bool(0.6).then_some("trace://req-5111")}]);
        let follows = (number % 11 == 10).then(|| format!("bug-{}", 100 + number));
        let terms = json!({"labels": {"mode": if is_solo { "solo" } else { "handoff" }}, "verifier": "admin", "decisions": decision, "follows": follows});
        let worker = if is_solo { &self.frontend } else { &self.backend };
        self.create(id, &goal, with(terms, json!({"to_role": (!is_solo).then_some("backend-agent")}))).await?;
        if is_solo {
            self.after(1, worker, id, "start", json!({})).await
        } else {
            self.take(dice.random_range(1..15), worker, id).await
        }?;
        self.after(
            dice.random_range(4..25),
            worker,
            id,
            "record",
            json!({"confirm": [{"id": "H1", "evidence": "trace://req-5120"}]}),
        )
        .await?;
        if !is_solo && dice.random_bool(0.3) {
            self.after(2, worker, id, "ask", json!({"question": "Which request showed it?"})).await?;
            self.after(
                dice.random_range(2..20),
                &self.frontend,
                id,
                "resume",
                if dice.random() { json!({"already_in": "F1"}) } else { json!({"answer": "Any on staging"}) },
            )
            .await?;
        }
        loop {
            let commit = format!("{:07x}", dice.random_range(1 << 24..1u32 << 28));
            let tokens = dice.random_range(20_000..90_000);
            self.after(
                dice.random_range(5..25),
                worker,
                id,
                "usage",
                json!({"tokens": tokens, "cost": f64::from(tokens / 100) / 1e3}),
            )
            .await?;
            self.submit(1, worker, id, &commit).await?;
            let passed = dice.random_bool(0.7);
            let verdict = json!({"passed": passed, "tested": commit, "criteria_met": ["C1", "C2"], "reason": (!passed).then_some("It still happens on large accounts")});
            self.after(dice.random_range(3..20), self.admin, id, "retest", verdict).await?;
            if passed {
                return self.pass(dice.random_range(30..240)).await;
            }
        }
    }

    async fn live_tasks(&self) -> Result<()> {
        let frontend = &self.frontend;
        let backend = &self.backend;
        let to_backend = json!({"to_role": "backend-agent"});
        self.create("coupon-rounding", "Coupons of 12.5% round the wrong way in euros", to_backend.clone()).await?;

        let id = "lock-timeout-31";
        self.create(
            id,
            "订单详情页在高峰期超时，需要找到原因",
            with(to_backend.clone(), json!({"priority": 0, "max_hops": 1})),
        )
        .await?;
        self.take(4, backend, id).await?;
        let findings = json!({
            "known_facts": [{"statement": "orders_pkey waits up to 28 s on a row lock", "evidence": "trace://req-6120"}],
            "decisions": [{"statement": "Leave the isolation level alone", "why": "Invoicing depends on repeatable reads"}],
            "rejected_paths": [{"statement": "Connection pool exhaustion", "why": "The pool peaks at 40% during the stall"}],
        });
        self.after(16, backend, id, "record", findings).await?;
        self.after(3, backend, id, "lock", json!({"resources": ["staging-db"]})).await?;
        self.after(
            5,
            backend,
            id,
            "escalate",
            json!({"reason": "The fix is an index on orders, and building it needs a production migration."}),
        )
        .await?;

        let id = "invoice-pdf-12";
        self.create(
            id,
            "Invoice PDFs cut off the last line item",
            with(to_backend.clone(), json!({"verifier": "admin", "priority": 1})),
        )
        .await?;
        self.take(2, backend, id).await?;
        self.submit(19, backend, id, "b81f3c2").await?;
        self.report("b81f3c2", r#"<testcase classname="InvoiceTest" name="forty_items"><failure message="expected 40 rows, got 39"/></testcase>"#).await?;
        self.after(
            6,
            self.admin,
            id,
            "retest",
            json!({"passed": false, "reason": "Still cut off at exactly 40 items"}),
        )
        .await?;
        self.after(
            4,
            backend,
            id,
            "message",
            json!({"text": "The footer takes one row on a full page. Fixing the page break."}),
        )
        .await?;
        self.submit(12, backend, id, "e07a9d4").await?;
        self.report("e07a9d4", "<testcase/>").await?;
        self.ci.call::<Value>("deployed", json!({"commit": "e07a9d4", "ref": "https://staging.example.com"})).await?;

        let id = "ticket-881";
        let [intake, l1, l2] =
            [&agent(self.admin, "intake").await?, &agent(self.admin, "l1").await?, &agent(self.admin, "l2").await?];
        self.after(1, intake, id, "create", example(include_str!("../../../examples/ticket.yaml"))?).await?;
        self.take(1, l1, id).await?;
        self.after(6, l1, id, "offer", json!({"to_role": "l2", "reason": "Refunds need L2", "known_facts": ["Both charges have settled"], "sentiment": "uneasy"})).await?;
        self.take(3, l2, id).await?;

        let id = "gdpr-export-4";
        self.create(id, "Account export must include deleted addresses", to_backend.clone()).await?;
        self.take(2, backend, id).await?;
        self.after(
            4,
            backend,
            id,
            "ask",
            json!({"to_role": "admin", "question": "Do we keep deleted addresses for 30 or for 90 days?"}),
        )
        .await?;
        self.after(1, l2, "ticket-881", "heartbeat", json!({})).await?;
        self.create("stock-sync-9", "Stock sync skips warehouses with no postcode", to_backend.clone()).await?;
        self.take(1, backend, "stock-sync-9").await?;
        self.after(
            2,
            frontend,
            "dark-mode",
            "create",
            json!({"goal": "Charts are unreadable in dark mode", "priority": 3}),
        )
        .await
    }
}
