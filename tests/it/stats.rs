//! Statistics, against a history whose answers were worked out by hand.

use crate::support::*;

fn rate(count: u32, of: u32) -> Value {
    json!({"count": count, "of": of})
}

/// Each figure is a few seconds over at most, since real time passes too.
#[track_caller]
fn assert_seconds(figures: &Value, expected: &[(&str, f64, u32)]) {
    for (name, total, count) in expected {
        let figure = &figures[format!("seconds_{name}")];
        assert!(
            (0.0..30.0).contains(&(figure["total"].as_f64().unwrap() - total + 0.01)) && figure["count"] == *count,
            "{name}: {figure}"
        );
    }
}

/// `pair`: offered at 0 s, accepted at 100, confirmed at 300, asked at 300 and answered at 500, passed on at 500 and accepted
/// at 600, where the SLA is breached; submitted at 1,000, failed at 1,100, submitted at 1,100, closed at 1,200.
/// `solo`: 400 s of work and a retest by a human after 100. `again` follows it, hits its hop limit, and is canceled.
async fn history(app: &App) -> Agent {
    let frontend = &app.frontend;
    let backend = &app.backend;
    app.admin.put("/roles/backend-agent", json!({"can_handoff_to": ["*"], "finish_within_seconds": 1000})).await.ok();
    let database = app.admin.role("database-agent", json!({"finish_within_seconds": 200})).await;
    let decisions = json!([{"statement": "A", "why": "x", "evidence": "e"}, {"statement": "B", "why": "y"}]);
    frontend
        .create(
            "pair",
            packet(
                "backend-agent",
                json!({"labels": {"mode": "pair"}, "decisions": decisions, "hypotheses": ["H"], "sentiment": "angry"}),
            ),
        )
        .await
        .ok();
    let pass = json!({"passed": true, "tested": COMMIT, "criteria_met": ["C1"]});
    let steps = [
        (100, backend, "pair", "accept", json!({})),
        (
            200,
            backend,
            "pair",
            "record",
            json!({"confirm": [{"id": "H1", "evidence": "e"}], "refute": [{"id": "D2", "why": "No"}], "sentiment": "calm"}),
        ),
        (0, backend, "pair", "ask", json!({"question": "Which?"})),
        (200, frontend, "pair", "resume", json!({"already_in": "F1"})),
        (0, backend, "pair", "usage", json!({"tokens": 1000, "cost": 0.25})),
        (0, backend, "pair", "offer", onward("database-agent")),
        (100, &database, "pair", "accept", json!({})),
        (400, &database, "pair", "messages", json!({"text": "Sorry", "sentiment": "uneasy"})),
        (0, &database, "pair", "submit-result", result(COMMIT)),
        (100, frontend, "pair", "retest", json!({"passed": false, "reason": "No"})),
        (0, &database, "pair", "submit-result", result(COMMIT)),
        (100, frontend, "pair", "retest", pass.clone()),
        (86_400, frontend, "solo", "", json!({"labels": {"mode": "solo"}, "acceptance": ["x"]})),
        (0, frontend, "solo", "start", json!({})),
        (0, frontend, "solo", "usage", json!({"tokens": 500, "cost": 0.5})),
        (400, frontend, "solo", "submit-result", result(COMMIT)),
        (100, &app.admin, "solo", "retest", pass),
        (0, frontend, "again", "", json!({"follows": "solo", "max_hops": 0})),
    ];
    for (seconds, agent, task, what, body) in steps {
        app.pass(seconds).await;
        match what {
            "" => agent.create(task, body).await,
            "record" | "usage" | "messages" => agent.note(task, what, body).await,
            _ => agent.send(task, what, body).await,
        }
        .ok();
        // Counted at every stage, so that each outdated contribution has to be taken back.
        app.admin.get("/stats").await.ok();
    }
    frontend.send("again", "offer", packet("backend-agent", json!({}))).await.refused(409, "hop_limit");
    app.admin.send("again", "cancel", because("Enough")).await.ok();
    eventually(async || app.admin.get("/stats").await.ok()["total"]["canceled"]["count"] == 1).await;
    database
}

#[tokio::test]
async fn every_figure_matches_the_hand_count() {
    let app = App::start().await;
    let database = history(&app).await;
    let stats = app.admin.get("/stats?group_by=label:mode").await.ok();
    let total = json!({
        "tasks": 3, "closed": rate(2, 3), "canceled": rate(1, 3), "handed_off": rate(1, 3), "hops": {"total": 2.0, "count": 3},
        "limit_hits": {"total": 1.0}, "escalations": {"total": 1.0}, "human_interventions": {"total": 2.0}, "repeated_questions": rate(1, 1),
        "decisions_with_evidence": rate(1, 3), "decisions_overturned": rate(1, 3), "sla_attainment": {"count": 1, "of": 2, "rate": 0.5},
        "sentiment_improved": rate(1, 2), "sentiment_worsened": rate(1, 2), "first_time_passes": rate(1, 2), "came_back": rate(1, 2),
        "tokens": {"total": 1500.0, "mean": 500.0}, "cost": {"total": 0.75, "mean": 0.25},
    });
    assert_has(&stats["total"], total);
    assert_seconds(
        &stats["total"],
        &[
            ("to_accept", 200.0, 2),
            ("to_first_confirmed_fact", 300.0, 1),
            ("to_close", 1700.0, 2),
            ("waiting", 700.0, 3),
        ],
    );
    assert_has(
        &stats["groups"][0],
        json!({"group": "pair", "tasks": 1, "first_time_passes": rate(0, 1), "came_back": rate(0, 1)}),
    );
    assert_has(
        &stats["groups"][1],
        json!({"group": "solo", "hops": {"total": 0.0}, "came_back": rate(1, 1), "sla_attainment": {"rate": null}}),
    );

    let by_role = app.admin.get("/stats?group_by=role").await.ok();
    assert_eq!(column(&by_role["groups"], "group"), ["admin", "backend-agent", "database-agent", "frontend-agent"]);
    assert_has(
        &by_role["groups"][1],
        json!({"tasks": 1, "sla_attainment": rate(1, 1), "sentiment_improved": rate(1, 1), "repeated_questions": rate(1, 1)}),
    );
    assert_has(&by_role["groups"][2], json!({"sla_attainment": rate(0, 1), "closed": rate(1, 1)}));
    assert_seconds(&by_role["groups"][3], &[("waiting", 400.0, 3)]);
    assert_eq!(column(&app.admin.get("/stats?group_by=handoff").await.ok()["groups"], "tasks"), ["1", "2"]);

    // `since` is exact to the microsecond, and each caller counts only what it may see.
    let created: chrono::DateTime<chrono::Utc> =
        serde_json::from_value(app.task("solo").await["created_at"].clone()).unwrap();
    for (micros, tasks) in [(-80_000_000_000, 2), (-120_000_000, 2), (0, 2), (1, 1), (3_600_000_000, 0)] {
        let since = (created + chrono::TimeDelta::microseconds(micros)).to_rfc3339();
        assert_eq!(app.admin.get(&format!("/stats?since={since}")).await.ok()["total"]["tasks"], tasks, "{micros}");
    }
    assert_eq!(
        [
            &database.get("/stats?since=7d").await.ok()["total"]["tasks"],
            &database.get("/stats?since=1h").await.ok()["total"]["tasks"]
        ],
        [1, 0]
    );
    app.admin.get("/stats?since=yesterday").await.invalid("`since`");
    app.admin.get("/stats?group_by=owner").await.invalid("`group_by`");
}

#[tokio::test]
async fn an_unaccepted_offer_is_not_solo_work_and_a_task_escalated_thrice_is_one() {
    let app = App::start().await;
    app.offered().await;
    app.pass(86_400).await;
    app.frontend.create("alone", packet("backend-agent", json!({}))).await.ok();
    app.backend.send("alone", "decline", because("No")).await.ok();
    app.frontend.send("alone", "start", json!({})).await.ok();
    for _ in 0..3 {
        app.frontend.send("alone", "escalate", because("Stuck")).await.ok();
        app.admin.send("alone", "resume", json!({})).await.ok();
    }
    app.server.ledger.signals.index_is_current(std::time::Duration::from_secs(30)).await;
    let stats = async |query: &str| app.admin.get(&format!("/stats?{query}")).await.ok();
    let by_way = stats("group_by=handoff").await;
    assert_eq!(column(&by_way["groups"], "group"), ["solo", "unaccepted"]);
    assert_has(&by_way["total"], json!({"escalated": {"count": 1, "of": 2}, "escalations": {"total": 3.0}}));
    for period in ["day", "hour&since=2d"] {
        assert_eq!(column(&stats(&format!("group_by={period}")).await["groups"], "tasks"), ["1", "1"]);
    }
    app.admin.get("/stats?group_by=hour").await.invalid("within the last week");
    assert_eq!(
        [0.0, 0.004, 0.000_123, 1.5, 1234.5].map(taskledger::domain::stats::amount),
        ["0", "0.004", "0.00012", "1.50", "1234"]
    );
}

#[tokio::test]
async fn groups_are_paged_whole_and_only_the_task_that_is_followed_now_came_back() {
    let app = App::start().await;
    for (id, label) in [("a", "é"), ("b", "Z"), ("c", "a"), ("d", "Z"), ("e", "b")] {
        app.frontend.create(id, json!({"labels": {"k": label}})).await.ok();
        app.pass(50_000).await;
    }
    let stats = async |query: &str| {
        app.server.ledger.signals.index_is_current(std::time::Duration::from_secs(30)).await;
        app.admin.get(&format!("/stats?{query}")).await.ok()
    };
    let first = stats("group_by=label:k&limit=2").await;
    let rest = stats(&format!("group_by=label:k&limit=2&cursor={}", first["next_cursor"].as_str().unwrap())).await;
    assert_eq!([column(&first["groups"], "group"), column(&first["groups"], "tasks")], [["Z", "a"], ["2", "1"]]);
    assert_eq!(column(&rest["groups"], "group"), ["b", "é"]);
    assert_has(&rest, json!({"next_cursor": null, "total": {"tasks": 5}}));

    for id in ["a", "b"] {
        app.frontend.send(id, "offer", packet("backend-agent", json!({}))).await.ok();
        app.backend.take(id).await;
        app.backend.send(id, "submit-result", result(COMMIT)).await.ok();
        app.frontend.send(id, "retest", merged(passing(COMMIT), json!({"criteria_met": ["C1"]}))).await.ok();
    }
    for followed in ["a", "b"] {
        app.admin.send("c", "amend", json!({"follows": followed})).await.ok();
        assert_eq!(stats("").await["total"]["came_back"]["count"], 1);
    }
}
