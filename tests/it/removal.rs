//! Redaction, erasure and retention, judged by a dump of the whole database.

use crate::mcp::rpc;
use crate::support::process::Shell;
use crate::support::*;
use chrono::TimeDelta;
use std::io::Read;

const MARK: &str = "zq7marker4x";

/// Every column, by what removal does about it.
const COLUMNS: [(&str, &str); 4] = [
    (
        "holds users' text, and is rewritten",
        "task.doc task.holder event.doc reply.doc tag.tag lock.resource read_mark.reader report.doc attachment.doc
        attachment_piece.bytes counted.contribution tally.grouping tally.name",
    ),
    (
        "is a hash of users' text",
        "task.older_digests task.newest_digests search.terms counted.text_digest tally.id reply.key reply.request_digest shared_action.key_sha256
        deployment.ref_sha256 attachment.sha256",
    ),
    (
        "is the admin's or CI's, and no task's content",
        "role.name,doc,gate_secret,visible_tag token.id,role,sha256,doc,last_seen scope.kind,name,doc,project tool.project,name,doc
        team_change.revision,kind,name
        subscription.id,url,role,types,secret,disabled,created_at,format,last_error deployment.doc merged.doc report.key delivery.last_error
        board_session.sha256,token_sha256,is_link,expires_at,link_sha256
        ledger_migration.version,description,installed_on,success,checksum,execution_time",
    ),
    (
        "is an id, a role, a state, a number or a time",
        "ledger_state.id,only_row,epoch,team_revision,indexed_to traced.only_row,position
        task.revision,created_at,timer_at,seq,priority,claimable,id,state,owner,waiting_on,kept_since
        event.seq,task_id,type tag.created_at,task_id lock.task_id read_mark.seq,task_id reply.kept_at
        outbox.at,task_created_at,seq,version,task_id,type,state,actor,news_for,audience
        feed.position,at,task_created_at,seq,version,task_id,type,state,actor,news_for,audience
        guard.slot,changed_by retiming.created_at,revision,priority,role,task_id counted.task_id,seen_by recount.task_id
        flag.created_at,priority,role,task_id link.waiter,awaited,kind pending_tick.id,task_id,caused_by
        report.number,commit_prefix,is_open,lost_at,project,is_untraced deployment.number,commit_prefix,project,is_untraced
        merged.number,commit_prefix,successor_prefix,project shared_action.project,task_id,outcome
        attachment.size,begun_at,id,task_id,project attachment_piece.number,attachment_id
        delivery.position,next_at,attempts,tries,id,subscription_id,task_id,status,reminder
        subscription.queued_to,paused_until,next_call_at,delivered_at,failed_at,trouble_task_id,trouble_since
        search.created_at,task_id tally.start,is_day,seen_by,doc",
    ),
];

#[tokio::test]
async fn every_column_is_classified() {
    let app = App::start().await;
    let sql = "select table_name, column_name from information_schema.columns join information_schema.tables using (table_schema, table_name)
        where table_schema = 'taskledger' and table_type = 'BASE TABLE'";
    let listed: Vec<_> =
        COLUMNS.iter().flat_map(|(_, list)| list.split_whitespace()).filter_map(|item| item.split_once('.')).collect();
    for row in app.database.rows(sql).await {
        let is_it = |(table, columns): &(&str, &str)| {
            row["table_name"] == *table && columns.split(',').any(|column| row["column_name"] == column)
        };
        assert!(listed.iter().any(is_it), "{row} is not classified: say here what removal does about it");
    }
}

/// The tables that have `text`, plain or as bytes.
async fn tables_with(app: &App, text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for table in column(
        &app.database.rows("select tablename from pg_tables where schemaname = 'taskledger'").await.into(),
        "tablename",
    ) {
        let dump = json!(app.database.rows(&format!("select * from {table}")).await).to_string();
        if dump.contains(text) || dump.contains(&hex::encode(text)) {
            found.push(table);
        }
    }
    found.sort();
    found
}

async fn assert_gone(app: &App, text: &str) {
    assert_eq!(tables_with(app, text).await, [""; 0]);
    assert_eq!(app.database.faults().await, [""; 0]);
    let mut backup = Vec::new();
    taskledger::store::archive::write(&mut app.database.connect().await, &mut backup).await.unwrap();
    let mut plain = String::new();
    flate2::read::GzDecoder::new(&backup[..]).read_to_string(&mut plain).unwrap();
    assert!(!plain.contains(text) && !plain.contains(&hex::encode(text)));
    assert_eq!(app.admin.get(&format!("/tasks?q={text}")).await.ok()["items"], json!([]));
}

/// Takes the task `t` through every command and door, with `MARK` in each text, and leaves it in progress. `child` and
/// `grandchild` have only what they copied.
async fn plant(app: &App) {
    let said = |what: &str| format!("{what} {MARK} here");
    let scope = json!({"allowed_tools": [MARK], "allowed_repositories": [MARK], "allowed_resources": [MARK]});
    let lists = |round: &str| {
        let said = |what: &str| format!("{round} {what} {MARK}");
        json!({
            "known_facts": [said("fact"), {said("key"): said("value")}],
            "hypotheses": [{"statement": said("guess"), "status": MARK}],
            "decisions": [{"statement": said("decision"), "why": said("why"), "evidence": said("evidence")}],
            "rejected_paths": [{"statement": said("path"), "why": said("why")}],
            "open_questions": [said("question")],
            "artifacts": [{"type": MARK, "ref": said("ref"), "version": MARK}],
        })
    };
    let terms = json!({
        "goal": said("goal"), "next_required": said("next"), "acceptance": [said("criterion")], "reason": said("reason"),
        "to_role": "backend-agent", "handoff_id": MARK, "labels": {MARK: MARK}, "authority": scope, "max_bounces": 50,
    });
    let backend = app.backend.instance(MARK);
    app.frontend.keyed("create").create("t", merged(terms, lists("first"))).await.ok();
    backend.send("t", "decline", json!({"reason": said("no"), "missing": [MARK]})).await.ok();
    app.frontend.send("t", "offer", json!({"to_role": "backend-agent", "goal": said("hop")})).await.ok();
    backend.keyed("take").take("t").await;
    backend.note("t", "record", lists("second")).await.ok();
    let settling = json!({"confirm": [{"id": "H1", "evidence": MARK}], "refute": [{"id": "H2", "why": MARK}], "retract": [{"id": "Q1", "why": MARK}]});
    backend.note("t", "record", settling).await.ok();
    backend
        .post_text(&format!("/tasks/t/attachments?name={MARK}.log"), format!("{}{MARK}\n", "x".repeat(262_090)))
        .await
        .ok();
    backend.post_text("/tasks/t/attachments?name=capture", format!("\0\0{MARK}\0")).await.ok();
    app.frontend.create("child", json!({"parent": "t"})).await.ok();
    app.frontend.create("grandchild", json!({"parent": "child"})).await.ok();
    app.frontend.send("child", "cancel", because("Not needed")).await.ok();
    for (what, body) in [
        ("messages", json!({"text": said("message")})),
        ("usage", json!({"tokens": 1, "output": said("output")})),
        ("actions", json!({"key": MARK, "description": said("action"), "scope": "project"})),
    ] {
        backend.keyed(what).note("t", what, body).await.ok();
    }
    backend.put(&format!("/tasks/t/actions/{MARK}"), json!({"outcome": "done", "detail": MARK})).await.ok();
    let submission = merged(result(COMMIT), json!({"summary": said("summary")}));
    for (agent, command, body) in [
        (&backend, "ask", json!({"question": said("which"), "missing": [MARK]})),
        (&app.frontend, "resume", json!({"answer": said("answer")})),
        (&backend, "block", because(MARK)),
        (&backend, "resume", json!({"answer": MARK})),
        (&backend, "request", json!({"authority": {"allowed_tools": [format!("{MARK}2")]}, "reason": MARK})),
        (&app.admin, "grant", because(MARK)),
        (&backend, "escalate", because(MARK)),
        (&app.admin, "resume", json!({"answer": MARK})),
        (&app.admin, "amend", json!({"reason": MARK, "labels": {MARK: said("other")}})),
        (&backend, "release", because(MARK)),
        (&backend, "takeover", json!({})),
        (&backend, "submit-result", submission),
        (&app.frontend, "retest", json!({"passed": false, "reason": said("wrong"), "tested": MARK})),
    ] {
        agent.send("t", command, body).await.ok();
    }
    backend.note("t", "locks", json!({"resources": [MARK]})).await.ok();
    let report = format!("<testsuite><testcase name='{MARK}'><failure message='{MARK}'/></testcase></testsuite>");
    app.admin.keyed("report").post_text(&format!("/reports?commit={COMMIT}&name=unit"), report).await.ok();

    let message =
        json!({"name": "command", "arguments": {"operation": "message", "task_id": "t", "text": said("MCP")}});
    assert_eq!(rpc(&app.frontend, "tools/call", message).await.ok()["result"]["isError"], false);
    let message =
        json!({"message": {"messageId": "m", "role": "ROLE_USER", "taskId": "t", "parts": [{"text": said("A2A")}]}});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": message});
    app.frontend.with("a2a-version", "1.0").post("/a2a", call).await.ok();
    Shell::of(&app.frontend).run(&format!("taskledger message t 'CLI {MARK}'")).await.ok();
    let (browser, csrf) = crate::board::sign_in(&app.admin).await;
    assert_eq!(
        browser.post_text("/board/tasks/t/message", format!("_csrf={csrf}&text=board+{MARK}")).await.status,
        303
    );

    app.admin.get("/stats").await.ok();
    let expected =
        ["attachment", "attachment_piece", "counted", "event", "lock", "reply", "report", "tag", "tally", "task"];
    eventually(async || tables_with(app, MARK).await == expected).await;
}

#[tokio::test]
async fn a_redacted_text_is_nowhere_and_the_task_carries_on() {
    let app = App::start().await;
    let replica = app.replica().await;
    plant(&app).await;
    let before = app.task("t").await;
    let cursor = app.admin.get("/events?after=now").await.ok()["next_cursor"].clone();
    app.backend.note("t", "redact", json!({"text": MARK, "reason": "Mine"})).await.refused(403, "forbidden");
    let redacting = format!("echo {MARK} | taskledger redact t --reason 'A key, {MARK}' --json");
    let told: Value = serde_json::from_str(&Shell::of(&app.admin).run(&redacting).await.ok()).unwrap();
    assert_eq!(told["tasks"].as_array().unwrap().len(), 3, "{told}");
    assert_gone(&app, MARK).await;

    let after = app.admin.at(&replica.url()).get("/tasks/t").await.ok();
    assert_has(&after, json!({"goal": "goal [redacted] here", "version": before["version"], "state": "IN_PROGRESS"}));
    let last = app.admin.all("/tasks/t/events?limit=500").await.pop().unwrap();
    assert_has(&last, json!({"type": "redacted", "actor": "admin", "data": {"reason": "A key, [redacted]"}}));
    let news = app.admin.get(&format!("/events?after={}", cursor.as_str().unwrap())).await.ok();
    assert_eq!(column(&news, "type"), ["redacted"; 3]);
    app.backend.send("t", "takeover", json!({})).await.ok();
    app.backend.send("t", "submit-result", result("abcdef1")).await.ok();
    assert_gone(&app, MARK).await;
    assert_eq!(app.admin.note("t", "redact", json!({"text": MARK, "reason": "Again"})).await.ok()["replaced"], 0);
}

#[tokio::test]
async fn an_erased_task_leaves_a_tombstone_and_no_copy() {
    let app = App::start().await;
    plant(&app).await;
    app.admin.delete("/tasks/t").await.refused(409, "illegal_transition");
    app.admin.send("t", "cancel", because(MARK)).await.ok();
    app.backend.instance(MARK).get("/tasks/t").await.ok();
    app.frontend.create("again", json!({"follows": "t", "known_facts": ["Its own"]})).await.ok();
    let before = app.task("t").await;
    let types = app.event_types("t").await;
    app.frontend.delete("/tasks/t").await.refused(403, "forbidden");
    assert_eq!(app.admin.delete("/tasks/t").await.status, 204);
    assert_gone(&app, MARK).await;

    let tombstone = json!({"erased": true, "goal": "[erased]", "state": "CANCELED", "created_at": before["created_at"], "known_facts": []});
    assert_has(&app.task("t").await, tombstone);
    assert_eq!(app.event_types("t").await, [types, vec!["erased".into()]].concat());
    assert!(app.frontend.context("again", "").await.contains("Its own"));
    assert!(app.admin.context("t", "").await.contains("[erased]"));
    assert_eq!(crate::board::sign_in(&app.admin).await.0.get("/board/tasks/t").await.status, 200);
    app.admin.note("t", "usage", json!({"output": MARK})).await.refused(409, "illegal_transition");
    assert_eq!(app.admin.delete("/tasks/t").await.status, 204);
}

#[tokio::test]
async fn redacting_a_copy_names_its_source_and_reaches_only_the_copies_in_a_hidden_task() {
    let app = App::start().await;
    let lead = app.admin.role("lead", json!({"kind": "human"})).await;
    let outsider = app.admin.role("outsider", json!({"project": "b"})).await;
    app.admin.create("t", packet("outsider", json!({"known_facts": [MARK], "verifier": "lead"}))).await.ok();
    lead.create("child", json!({"parent": "t"})).await.ok();
    let told = lead.note("child", "redact", json!({"text": MARK, "reason": "A key"})).await.ok();
    assert_eq!(told["warnings"], json!(["It was copied from `t`. Redact it there too."]));
    outsider.take("t").await;
    outsider.create("theirs", json!({"parent": "t", "goal": MARK})).await.ok();
    assert_eq!(lead.note("t", "redact", json!({"text": MARK, "reason": "A key"})).await.ok()["tasks"], json!(["t"]));
    let theirs = app.task("theirs").await;
    assert_eq!((&theirs["goal"], &theirs["known_facts"][0]["statement"]), (&json!(MARK), &json!("[redacted]")));
}

#[tokio::test]
async fn retention_erases_only_what_ended_long_ago() {
    let app = App::start_with(|settings| settings.retention = Some(TimeDelta::days(30))).await;
    for id in ["old", "recent", "live"] {
        app.frontend.create(id, json!({})).await.ok();
    }
    for (id, days) in [("old", 20), ("recent", 11)] {
        app.frontend.send(id, "cancel", because("Done")).await.ok();
        app.pass(days * 86_400).await;
    }
    taskledger::ledger::removal::retire(&app.server.ledger).await.unwrap();
    for (id, goal) in [("old", "[erased]"), ("recent", "Fix it"), ("live", "Fix it")] {
        assert_eq!(app.task(id).await["goal"], goal);
    }
    assert_eq!(app.database.faults().await, [""; 0]);
}

#[tokio::test]
async fn a_pasted_token_of_the_ledgers_is_never_stored() {
    let app = App::start().await;
    let lookalike = format!("ctl_{}", "a".repeat(50));
    for (id, token) in [("one", app.backend.token.as_str()), ("two", ADMIN_TOKEN)] {
        let body = json!({"goal": format!("Use {token} or {lookalike}"), "labels": {token: token}});
        assert_eq!(app.frontend.keyed(id).create(id, body).await.ok()["goal"], format!("Use [masked] or {lookalike}"));
        app.frontend
            .post_text(&format!("/tasks/{id}/attachments?name=log"), format!("{}{token}", "x".repeat(262_130)))
            .await
            .ok();
        app.admin.post_text("/reports?commit=abcdef0&name=unit", format!("1..1\nnot ok 1 - {token}\n")).await.ok();
        app.frontend.instance(token).get("/me").await.invalid("holds a token");
        assert_gone(&app, token).await;
        let file: Vec<u8> =
            sqlx::query_scalar("select string_agg(bytes, '' order by attachment_id, number) from attachment_piece")
                .fetch_one(&mut app.database.connect().await)
                .await
                .unwrap();
        assert!(!String::from_utf8_lossy(&file).contains(token));
    }
}

#[tokio::test]
async fn a_text_is_found_however_it_was_escaped_or_saved() {
    let app = App::start().await;
    app.frontend.create("t", json!({})).await.ok();
    let text = "José/García 😀\n\"two\"";
    let spellings =
        [text.into(), text.replace('\n', "\r\n"), r#"Jos\u00e9\/Garc\u00EDa \ud83d\ude00\r\n\"two\""#.into()];
    for spelling in &spellings {
        app.frontend.note("t", "messages", json!({"text": spelling})).await.ok();
    }
    app.frontend.post_text("/tasks/t/attachments?name=log", spellings.join(" ")).await.ok();
    app.frontend.post_text("/tasks/t/attachments?name=latin", b"Zo\xeb M\xfcller").await.ok();
    let redact = async |text: &str| {
        app.admin.note("t", "redact", json!({"text": text, "reason": "A name"})).await.ok()["replaced"].clone()
    };
    assert_eq!([redact(text).await, redact("Zoë Müller").await, redact(&"é-".repeat(10_000)).await], [6, 1, 0]);
    assert_gone(&app, "Garc").await;
}

#[tokio::test]
async fn a_text_is_found_across_the_pieces_of_a_long_file() {
    let app = App::start().await;
    app.frontend.create("t", json!({})).await.ok();
    let secret = "pässword=hunter2";
    // The length of a line shares no factor with that of a piece, so each piece ends at another place in one.
    let log = format!("{secret} \n").repeat(300_000);
    let in_utf16 =
        |text: &str| Vec::from_iter("\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes));
    let redacted = log.replace(secret, "[redacted]");
    let files = [
        (log.clone().into_bytes(), redacted.clone().into_bytes()),
        (in_utf16(&log[..570_000]), in_utf16(&redacted[..360_000])),
    ];
    let mut paths = vec![];
    for (file, _) in &files {
        let attached = app.frontend.post_text("/tasks/t/attachments?name=log", file).await.ok();
        paths.push(format!("/tasks/t/attachments/{}", attached["id"].as_str().unwrap()));
    }
    let redaction = json!({"text": secret, "reason": "A password"});
    assert_eq!(app.admin.note("t", "redact", redaction).await.ok()["replaced"], 330_000);
    for (path, (_, expected)) in paths.iter().zip(files) {
        assert!(app.frontend.request("GET", path).send().await.unwrap().bytes().await.unwrap() == expected);
    }
    assert_eq!(app.database.faults().await, [""; 0]);
}

#[tokio::test]
async fn a_download_outlasts_the_redaction_of_its_name() {
    let app = App::start().await;
    app.frontend.create("t", json!({})).await.ok();
    // One line, and more than the sockets' buffers hold.
    let file = String::from_iter((0..2_500_000).map(|number| format!("{number} ")));
    let attached = app.frontend.post_text("/tasks/t/attachments?name=hunter2.log", &file).await.ok();
    assert_eq!(attached["lines"], 1);
    let path = format!("/tasks/t/attachments/{}", attached["id"].as_str().unwrap());
    let download = app.frontend.request("GET", &path).send().await.unwrap();
    app.admin.note("t", "redact", json!({"text": "hunter2", "reason": "A password"})).await.ok();
    assert!(download.bytes().await.unwrap() == file);
    assert_gone(&app, "hunter2").await;
}

#[tokio::test]
async fn cis_failures_go_when_their_commit_is_given_or_no_task_of_the_project_names_it() {
    let app = App::start().await;
    let outsider = app.admin.role("outsider", json!({"project": "b"})).await;
    let ci = app.admin.role("ci", json!({"kind": "ci"})).await;
    for (commit, name) in [("abcdef0", "unnamed-secret"), (COMMIT, MARK)] {
        ci.post_text(&format!("/reports?commit={commit}&name=unit"), format!("1..1\nnot ok 1 - {name}\n")).await.ok();
    }
    for (agent, id) in [(&app.frontend, "one"), (&app.frontend, "two"), (&outsider, "theirs")] {
        agent.create(id, result(COMMIT)).await.ok();
        agent.send(id, "cancel", because("Done")).await.ok();
    }
    app.admin
        .note("one", "redact", json!({"text": "unnamed-secret", "reason": "A key", "commit": "abcdef0"}))
        .await
        .ok();
    assert_gone(&app, "unnamed-secret").await;
    app.admin.delete("/tasks/one").await.ok();
    assert_eq!(tables_with(&app, MARK).await, ["report"]);
    app.admin.delete("/tasks/two").await.ok();
    assert_gone(&app, MARK).await;
}

#[tokio::test]
async fn the_admins_report_stays_while_another_projects_task_names_its_commit() {
    let app = App::start().await;
    let outsider = app.admin.role("outsider", json!({"project": "b"})).await;
    app.admin
        .post_text(&format!("/reports?commit={COMMIT}&name=unit"), format!("1..1\nnot ok 1 - {MARK}\n"))
        .await
        .ok();
    for (agent, id) in [(&app.frontend, "ours"), (&outsider, "theirs")] {
        agent.create(id, result(COMMIT)).await.ok();
        agent.send(id, "cancel", because("Done")).await.ok();
    }
    app.admin.delete("/tasks/ours").await.ok();
    assert_eq!(tables_with(&app, MARK).await, ["report"]);
    app.admin.delete("/tasks/theirs").await.ok();
    assert_gone(&app, MARK).await;
}

#[tokio::test]
async fn an_erasure_that_failed_is_finished_down_to_a_follow_ups_reply() {
    let app = App::start().await;
    app.frontend.create("t", packet("backend-agent", merged(result(COMMIT), json!({"goal": MARK})))).await.ok();
    app.backend.take("t").await;
    app.frontend.send("t", "cancel", because("Done")).await.ok();
    app.frontend.keyed("again").note("t", "reopen", because("It is back")).await.ok();
    app.database.run("alter table reply add constraint stuck check (doc not like '%erased%')").await;
    assert!(app.admin.delete("/tasks/t").await.status >= 500);
    app.database.run("alter table reply drop constraint stuck").await;
    app.admin.delete("/tasks/t").await.ok();
    assert_gone(&app, MARK).await;
}
