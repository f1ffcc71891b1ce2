//! Ways round the rules, each closed.

use crate::support::*;

async fn team(app: &App) -> [Agent; 3] {
    let role = async |name| app.admin.role(name, json!({"scope": {"allowed_tools": ["*"]}})).await;
    [role("dev").await, role("qa").await, role("ops").await]
}

fn allowing(tool: &str) -> Value {
    json!({"authority": {"allowed_tools": [tool]}})
}

#[tokio::test]
async fn by_no_route_does_a_role_hold_allowances_that_it_wrote() {
    let app = App::start().await;
    let [dev, qa, ops] = team(&app).await;
    let slow = json!({"scope": {"allowed_tools": ["*"]}, "finish_within_seconds": 60, "on_breach": "dev"});
    let slow = app.admin.role("slow", slow).await;
    let to = |role: &str| json!({"to_role": role, "reason": "Yours"});
    let narrowed = merged(onward("qa"), allowing("deploy"));
    let routes = [
        ("handed-back", vec![(&qa, "accept", json!({})), (&qa, "offer", onward("dev"))]),
        ("reassigned", vec![(&qa, "accept", json!({})), (&app.admin, "reassign", to("dev"))]),
        ("never-accepted", vec![(&app.admin, "reassign", to("ops")), (&app.admin, "reassign", to("dev"))]),
        ("edited", vec![(&qa, "accept", json!({})), (&qa, "offer", onward("dev")), (&qa, "offer", onward("dev"))]),
        (
            "round-about",
            vec![
                (&qa, "accept", json!({})),
                (&qa, "offer", onward("ops")),
                (&ops, "accept", json!({})),
                (&ops, "offer", onward("dev")),
            ],
        ),
        (
            "cut-down",
            vec![
                (&qa, "accept", json!({})),
                (&qa, "offer", narrowed),
                (&qa, "accept", json!({})),
                (&qa, "offer", onward("dev")),
            ],
        ),
    ];
    for (id, steps) in routes {
        dev.create(id, packet("qa", allowing("*"))).await.ok();
        for (agent, command, body) in steps {
            agent.send(id, command, body).await.ok();
        }
        assert!(dev.context(id, "").await.contains("grants you no tool"), "{id}");
        dev.take(id).await;
        assert!(!dev.may(id, "deploy").await, "{id}");
    }
    dev.create("breached", packet("slow", allowing("*"))).await.ok();
    slow.take("breached").await;
    app.pass(61).await;
    dev.take("breached").await;
    assert!(!dev.may("breached", "deploy").await);

    // They still pass on to others, and another role or a human can grant the same in its own name.
    dev.send("handed-back", "offer", onward("ops")).await.ok();
    ops.take("handed-back").await;
    assert!(ops.may("handed-back", "deploy").await);
    ops.send("handed-back", "offer", merged(onward("dev"), allowing("*"))).await.ok();
    dev.take("handed-back").await;
    app.admin.send("reassigned", "amend", allowing("*")).await.ok();
    assert!(dev.may("handed-back", "deploy").await && dev.may("reassigned", "deploy").await);
}

#[tokio::test]
async fn what_a_human_set_only_a_human_changes() {
    let app = App::start().await;
    let [dev, ..] = team(&app).await;
    dev.create("other", json!({})).await.ok();
    let terms = [
        ("verifier", json!("admin"), json!("dev")),
        ("required_evidence", json!(["verified_test_report"]), json!([])),
        ("max_hops", json!(5), json!(100)),
        ("max_bounces", json!(1), json!(100)),
        ("budget", json!({"tokens": 10}), json!({})),
        ("priority", json!(4), json!(0)),
        ("goal", json!("Fix all of it"), json!("Look at it")),
        ("next_required", json!("A test"), json!("Nothing")),
        ("labels", json!({"risk": "high"}), json!({})),
        ("depends_on", json!(["other"]), json!([])),
        ("acceptance", json!(["It works", "It is fast"]), json!(["It is fast"])),
    ];
    dev.create("t", packet("qa", json!({}))).await.ok();
    for (term, ruling, undoing) in terms {
        app.admin.send("t", "amend", json!({term: ruling})).await.ok();
        dev.send("t", "amend", json!({term: undoing})).await.refused(403, "forbidden");
        dev.send("t", "amend", json!({term: ruling})).await.ok();
    }
    dev.send("t", "amend", json!({"acceptance": ["It works", "It is fast", "Its own"]})).await.ok();
    dev.send("t", "amend", json!({"acceptance": ["It works", "It is fast"]})).await.ok();
    app.admin.send("t", "amend", json!({"max_hops": 9})).await.ok();

    app.admin.send("t", "amend", allowing("read")).await.ok();
    dev.send("t", "offer", allowing("*")).await.refused(403, "forbidden");
    dev.send("t", "withdraw", because("To try again")).await.ok();
    dev.send("t", "offer", merged(json!({"to_role": "qa"}), allowing("*"))).await.refused(403, "forbidden");
    dev.send("t", "offer", json!({"to_role": "qa"})).await.ok();

    dev.create("recorded", packet("qa", json!({}))).await.ok();
    app.admin.note("recorded", "record", json!({"acceptance": ["It is safe"]})).await.ok();
    dev.send("recorded", "amend", json!({"acceptance": ["It works"]})).await.refused(403, "forbidden");
    dev.send("recorded", "amend", json!({"acceptance": ["It is safe"], "max_hops": 9})).await.ok();
}

#[tokio::test]
async fn a_child_cannot_leave_its_parent() {
    let app = App::start().await;
    let [dev, ..] = team(&app).await;
    for (id, terms) in [("parent", json!({})), ("haven", json!({})), ("child", json!({"parent": "parent"}))] {
        dev.create(id, terms).await.ok();
    }
    dev.send("child", "amend", json!({"parent": "haven"})).await.refused(403, "forbidden");
    app.admin.send("child", "amend", json!({"parent": "haven"})).await.ok();
    dev.send("parent", "amend", json!({"parent": "haven"})).await.ok();
}

#[tokio::test]
async fn children_nest_no_deeper_than_the_roots_max_hops() {
    let app = App::start().await;
    let [dev, qa, _] = team(&app).await;
    dev.create("root", packet("qa", json!({"max_hops": 1}))).await.ok();
    qa.take("root").await;
    qa.create("child", packet("dev", json!({"parent": "root", "max_hops": 1000}))).await.ok();
    dev.take("child").await;
    let refusal = dev.create("deeper", packet("qa", json!({"parent": "child"}))).await.refused(409, "hop_limit");
    assert_has(&refusal, json!({"changed": true, "task": {"task_id": "child", "escalated": true}}));
    app.admin.get("/tasks/deeper").await.refused(404, "not_found");
    assert_eq!(app.admin.inbox().await, ["child"]);

    // The human's resume allows as many levels again.
    app.admin.send("child", "resume", json!({})).await.ok();
    dev.create("deeper", packet("qa", json!({"parent": "child"}))).await.ok();
    qa.take("deeper").await;
    qa.create("deepest", json!({"parent": "deeper"})).await.refused(409, "hop_limit");

    // Nor can the nest be built from the bottom up.
    qa.create("middle", json!({})).await.ok();
    qa.create("bottom", json!({"parent": "middle"})).await.ok();
    qa.send("middle", "amend", json!({"parent": "root"})).await.refused(409, "hop_limit");
}

#[tokio::test]
async fn a_follow_up_inherits_the_terms_that_it_does_not_state() {
    let app = App::start().await;
    let terms = json!({
        "verifier": "admin", "required_evidence": ["verified_test_report"], "priority": 0, "max_hops": 2, "max_bounces": 3,
        "labels": {"area": "export"}, "budget": {"tokens": 10, "cost": null},
    });
    app.frontend.create("first", terms.clone()).await.ok();
    app.frontend.send("first", "cancel", because("Later")).await.ok();
    app.frontend.create("again", json!({"follows": "first", "priority": 3})).await.ok();
    assert_has(&app.task("again").await, merged(terms, json!({"priority": 3})));
}

#[tokio::test]
async fn a_full_task_can_be_followed_and_given_children() {
    let app = App::start().await;
    let decision = json!({"decisions": [{"statement": "The oldest", "why": "It is costly to learn again"}]});
    app.frontend.create("full", decision).await.ok();
    let facts: Vec<_> = (0..9999).map(|number| format!("Fact {number}")).collect();
    app.frontend.note("full", "record", json!({"known_facts": facts})).await.ok();
    app.frontend.create("child", packet("backend-agent", json!({"parent": "full"}))).await.ok();
    app.frontend.send("full", "cancel", because("It is full")).await.ok();
    app.frontend.create("next", packet("backend-agent", json!({"follows": "full"}))).await.ok();
    app.frontend.note("next", "record", json!({"known_facts": ["There is room"]})).await.ok();
    let pack = app.backend.context("next", "").await;
    assert!(
        ["The oldest", "Fact 9998", "1001 older entries did not fit"].iter().all(|kept| pack.contains(kept)),
        "{pack}"
    );
}

#[tokio::test]
async fn every_write_counts_towards_the_size_of_a_task() {
    let app = App::start().await;
    app.in_progress().await;
    let mut large = result(COMMIT);
    large["artifacts"].as_array_mut().unwrap().extend((0..32).map(|_| json!({"ref": "x".repeat(32_000)})));
    for version in 4..37 {
        app.backend.note(TASK, "submit-result", merged(json!({"expected_version": version}), large.clone())).await.ok();
    }
    app.backend.note(TASK, "submit-result", merged(json!({"expected_version": 37}), large)).await.invalid("32 MiB");
    app.backend.note(TASK, "messages", json!({"text": "Hello"})).await.invalid("32 MiB");
    app.backend.note(TASK, "submit-result", merged(json!({"expected_version": 37}), result(COMMIT))).await.ok();
    app.frontend.note(TASK, "retest", merged(json!({"expected_version": 38}), passing(COMMIT))).await.ok();
}

#[tokio::test]
async fn nothing_outside_is_touched_after_a_submit_and_a_human_settles_an_unknown_action() {
    let app = App::start().await;
    app.in_progress().await;
    let action = |key: &str| json!({"key": key, "description": "Refund it"});
    for key in ["first", "second"] {
        app.backend.note(TASK, "actions", action(key)).await.ok();
    }
    app.backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    app.backend.note(TASK, "actions", action("third")).await.refused(409, "illegal_transition");
    app.backend.note(TASK, "locks", json!({"resources": ["db"]})).await.refused(409, "illegal_transition");
    let finish =
        async |agent: &Agent, key| agent.put(&format!("/tasks/{TASK}/actions/{key}"), json!({"outcome": "done"})).await;
    finish(&app.frontend, "first").await.refused(403, "not_holder");
    finish(&app.admin, "first").await.ok();
    app.frontend.send(TASK, "cancel", because("Over")).await.ok();
    finish(&app.admin, "second").await.ok();
    assert_eq!(column(&app.task(TASK).await["actions"], "outcome"), ["done", "done"]);
}

#[tokio::test]
async fn each_flag_reaches_its_own_role_whose_pack_says_what_to_do() {
    let app = App::start().await;
    let lead = app.admin.role("lead", json!({"kind": "human"})).await;
    app.admin.role("l2", json!({"respond_within_seconds": 100})).await;
    let l1 = app.admin.role("l1", json!({"finish_within_seconds": 60, "on_breach": "l2", "escalate_to": "lead"})).await;
    app.frontend.create("t", packet("l1", json!({}))).await.ok();
    l1.take("t").await;
    app.pass(61).await;
    app.pass(101).await;
    app.frontend.send("t", "amend", json!({"priority": 0})).await.ok();
    for (human, own, other) in [(&lead, "`sla_breached`", "`stalled`"), (&app.admin, "`stalled`", "`sla_breached`")] {
        assert_eq!(human.inbox().await, ["t"]);
        let pack = human.context("t", "max_tokens=1").await;
        assert!(
            pack.contains(own)
                && !pack.contains(other)
                && pack.contains("`reassign`")
                && !pack.contains("Nothing for now"),
            "{pack}"
        );
    }
    app.admin.note("t", "dismiss", json!({"code": "stalled"})).await.ok();
    assert_eq!((app.admin.inbox().await.len(), lead.inbox().await.len()), (0, 1));
    assert_eq!(app.database.faults().await, [""; 0]);
}

#[tokio::test]
async fn every_live_task_and_every_lock_comes_to_a_human_in_time() {
    let app = App::start().await;
    let busy = app.admin.role("busy", json!({"lease_seconds": 1_000_000})).await;
    app.frontend.create("endless", packet("busy", json!({}))).await.ok();
    busy.take("endless").await;
    app.in_progress().await;
    app.backend.note(TASK, "locks", json!({"resources": ["db"]})).await.ok();
    app.backend.create("never-offered", json!({})).await.ok();
    app.backend.send(TASK, "block", json!({"reason": "It comes first", "on_task": "never-offered"})).await.ok();
    app.pass(3599).await;
    assert_eq!(app.admin.inbox().await, [""; 0]);
    app.pass(2).await;
    assert_eq!(app.admin.inbox().await, [TASK, "never-offered"]);
    assert_eq!(app.task(TASK).await["attention"], json!(["lock_held"]));
    app.backend.delete(&format!("/tasks/{TASK}/locks")).await.ok();
    assert_eq!(app.admin.inbox().await, ["never-offered"]);

    for _ in 0..2 {
        busy.note("endless", "heartbeat", json!({})).await.ok();
        app.pass(7 * 24 * 3600).await;
        assert_eq!(app.task("endless").await["attention"], json!(["overdue"]));
        app.admin.note("endless", "dismiss", json!({})).await.ok();
    }
}

#[tokio::test]
async fn a_linked_task_that_the_caller_may_not_see_is_not_named() {
    let app = App::start().await;
    let worker = app.admin.role("worker", json!({})).await;
    let private = ["secret-parent", "secret-earlier", "secret-closed", "secret-canceled", "secret-blocker"];
    for id in private {
        app.frontend.create(id, json!({"known_facts": [format!("A fact of {} letters", id.len())], "required_evidence": [], "verifier": "admin"})).await.ok();
    }
    app.frontend.send("secret-earlier", "cancel", because("Later")).await.ok();
    let links = json!({"parent": "secret-parent", "follows": "secret-earlier", "depends_on": ["secret-closed", "secret-canceled"], "acceptance": ["It works"], "next_required": "A fix"});
    app.frontend.create("t", links).await.ok();
    app.frontend.send("t", "block", json!({"reason": "It comes first", "on_task": "secret-blocker"})).await.ok();
    app.frontend.send("t", "amend", json!({"verifier": "worker"})).await.ok();
    let seen = async |agent: &Agent| {
        let mut text = String::new();
        for path in ["", "/events", "/context", "/context?format=json", "/handoffs/handoff-1"] {
            text += &agent.get(&format!("/tasks/t{path}")).await.text;
        }
        text
    };
    assert!(!seen(&worker).await.contains("secret"));
    app.frontend.send("secret-closed", "start", json!({})).await.ok();
    app.frontend.send("secret-closed", "submit-result", json!({})).await.ok();
    app.admin.send("secret-closed", "retest", json!({"passed": true, "tested": "it"})).await.ok();
    for id in ["secret-canceled", "secret-blocker"] {
        app.frontend.send(id, "cancel", because("Not needed")).await.ok();
    }
    app.frontend.send("t", "offer", json!({"to_role": "worker"})).await.ok();
    let (hidden, shown) = (seen(&worker).await, seen(&app.frontend).await);
    assert!(!hidden.contains("secret") && !hidden.contains("CANCELED") && hidden.contains("(hidden)"), "{hidden}");
    assert!(private.iter().all(|id| shown.contains(id)) && shown.contains("`secret-blocker` is CANCELED"));
}

#[tokio::test]
async fn a_handoffs_packet_has_the_mood_that_a_message_gave() {
    let app = App::start().await;
    app.frontend.create("t", json!({"sentiment": "calm"})).await.ok();
    app.frontend.note("t", "messages", json!({"text": "They called again", "sentiment": "angry"})).await.ok();
    app.frontend.send("t", "offer", packet("backend-agent", json!({}))).await.ok();
    app.frontend.note("t", "messages", json!({"text": "Sorted", "sentiment": "calm"})).await.ok();
    assert_eq!(app.backend.get("/tasks/t/handoffs/handoff-1").await.ok()["sentiment"], "angry");
}

#[tokio::test]
async fn an_offer_to_its_own_role_that_leaves_nothing_does_not_bring_the_roles_default() {
    let app = App::start().await;
    let all = json!({"allowed_tools": ["*"], "allowed_repositories": ["*"]});
    let dev = app.admin.role("dev", json!({"scope": all, "default_authority": {"allowed_tools": ["deploy"]}})).await;
    let reading = json!({"authority": {"allowed_tools": ["read"], "allowed_repositories": ["shop"]}});
    app.admin.create("t", packet("dev", reading)).await.ok();
    dev.take("t").await;
    dev.send("t", "offer", merged(onward("dev"), allowing("read"))).await.ok();
    dev.take("t").await;
    assert!(!dev.may("t", "deploy").await);
}

#[tokio::test]
async fn a_grant_says_when_it_replaces_what_was_meant_for_the_next_holder() {
    let app = App::start().await;
    let [dev, ..] = team(&app).await;
    dev.create("t", allowing("edit")).await.ok();
    let granted = app.admin.send("t", "grant", allowing("push")).await.ok();
    assert_eq!(granted["warnings"], json!(["The task no longer passes on `edit`, which `dev` did not hold."]));
}
