//! Bad input gets a clear error and changes nothing; files as people save them read like clean ones.

use crate::support::*;

fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}

#[tokio::test]
async fn a_packet_reads_the_same_however_it_was_saved() {
    let app = App::start().await;
    let as_json = format!(
        "{:#}",
        taskledger::api::document::parse(HANDOFF.as_bytes(), taskledger::api::document::Syntax::Yaml).unwrap()
    );
    let savings: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{text}").into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\n{}\n\n", text.replace("\n  \"", "\n\t\"")).into(),
        utf16,
    ];
    let mut read = Vec::new();
    for (number, (text, save)) in
        [HANDOFF, &as_json].into_iter().flat_map(|text| savings.map(|save| (text, save))).enumerate()
    {
        app.frontend.post_text("/tasks", save(&text.replace(TASK, &format!("t{number}")))).await.ok();
        let task = app.task(&format!("t{number}")).await;
        read.push(["goal", "known_facts", "acceptance", "authority", "next_required"].map(|field| task[field].clone()));
    }
    assert!(read.iter().all(|task| *task == read[0]), "{read:#?}");
}

#[tokio::test]
async fn text_stays_as_typed() {
    let app = App::start().await;
    let yaml = "task_id: 007\ngoal: 1.10\nknown_facts:\n- version: 1.10\n- commit: 0123456\n- hash: 1234e567\n- cached: no\n- 0x1F\nlabels: {1.0: true}";
    app.frontend.post_text("/tasks", yaml).await.ok();
    let task = app.task("007").await;
    assert_eq!(
        column(&task["known_facts"], "statement"),
        ["version: 1.10", "commit: 0123456", "hash: 1234e567", "cached: no", "0x1F"]
    );
    assert_has(&task, json!({"goal": "1.10", "labels": {"1.0": "true"}}));

    let json = r#"{"task_id": "ID", "goal": "\ud83d\ude00 a\/b", "artifacts": [{"ref": "r", "version": 1.10}]}"#;
    Reply::of(
        app.frontend
            .request("POST", "/tasks")
            .header("content-type", "application/json; charset=utf-8")
            .body(json.replace("ID", "a")),
    )
    .await
    .ok();
    app.frontend.post_text("/tasks", json.replace("ID", "b")).await.ok();
    for id in ["a", "b"] {
        let task = app.task(id).await;
        assert_eq!([&task["goal"], &task["artifacts"][0]["version"]], ["😀 a/b", "1.10"]);
    }
}

#[tokio::test]
async fn faults_of_form_are_named() {
    let app = App::start().await;
    let cases = [
        ("", "`goal` is required"),
        ("goal: '  '", "`goal` must be more than blank"),
        ("goal: a\ngoal: b", "`goal` is given twice"),
        ("[1]", "The body must be a map"),
        ("goal: a\npriority: 5", "`priority` must be a whole number from 0 to 4"),
        ("goal: a\nmax_hops: many", "`max_hops` must be a whole number"),
        ("goal: a\nbudget: {cost: .nan}", "`budget.cost` must be a number"),
        ("goal: a\ntask_id: a/b", "`task_id` must be at most 128 letters"),
        ("goal: a\nsentiment: sad", "one of calm, uneasy, frustrated, angry"),
        ("goal: a\nacceptance:\n- Error: none", "`acceptance[0]` must be text, not a map. In YAML, quote"),
        ("goal: a\ndecisions: [{statement: s}]", "`decisions[0].why`"),
        ("goal: a\nartifacts: [{uri: a, ref: b}]", "`uri` means `ref`"),
        ("goal: a\nauthority: {allowed_tools: ['a*b']}", "`*` only at the end"),
        ("goal: a\nreason: because", "needs `to_role`"),
    ];
    for (body, words) in cases {
        app.frontend.post_text("/tasks", body).await.invalid(words);
    }
    for body in [
        &b"goal: [a"[..],
        b"goal: \xff",
        b"goal: a\n---\ngoal: b",
        b"goal: !important fix",
        b"goal: *nowhere",
        b"? [a]\n: b",
    ] {
        app.frontend.post_text("/tasks", body).await.refused(400, "malformed_body");
    }
    Reply::of(app.frontend.request("POST", "/tasks").header("content-type", "application/json").body("goal: a"))
        .await
        .refused(400, "malformed_body");
    for (query, words) in [
        ("limit=501", "from 1 to 500"),
        ("state=DONE", "one of OPEN"),
        ("cursor=x", "cursor"),
        ("label=x", "key=value"),
        ("q=a&q=b", "twice"),
    ] {
        app.frontend.get(&format!("/tasks?{query}")).await.invalid(words);
    }
    app.frontend.get("/inbox?wait=56").await.invalid("`wait` must be a number from 0 to 55");
    app.frontend.get("/nowhere").await.refused(404, "not_found");
    app.frontend.delete("/tasks").await.refused(405, "method_not_allowed");
    assert_eq!(app.database.number("select count(*) from task").await, 0);
}

#[tokio::test]
async fn limits_are_refused_by_name() {
    let app = App::start().await;
    app.frontend.create("t", json!({"goal": "x".repeat(32 * 1024)})).await.ok();
    app.frontend.create("u", json!({"goal": "x".repeat(32 * 1024 + 1)})).await.invalid("32 KiB");
    let huge = vec![b' '; 3 << 20];
    app.frontend.post_text("/tasks", &huge).await.refused(413, "too_large");
    let chunked = reqwest::Body::wrap_stream(futures_util::stream::iter([Ok::<_, std::io::Error>(huge)]));
    Reply::of(app.frontend.request("POST", "/tasks").body(chunked)).await.refused(413, "too_large");
    for depth in [33, 300, 200_000] {
        let deep = format!("{{\"goal\": {}{}}}", "[".repeat(depth), "]".repeat(depth));
        app.frontend.post_text("/tasks", &deep).await.invalid("nesting");
        Reply::of(app.frontend.request("POST", "/tasks").header("content-type", "application/json").body(deep))
            .await
            .invalid("nesting");
    }
    let laughs: String =
        (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9))).collect();
    app.frontend.post_text("/tasks", format!("a0: &a0 ha\n{laughs}")).await.invalid("aliases");

    let facts = |range: std::ops::Range<u32>| json!({"known_facts": range.map(|number| format!("Fact {number}")).collect::<Vec<_>>()});
    app.frontend.note("t", "record", facts(0..10_000)).await.ok();
    app.frontend.note("t", "record", facts(9_990..10_001)).await.invalid("10,000 entries");
    assert_eq!(app.frontend.note("t", "record", facts(0..10)).await.ok()["added"], json!([]));
    app.admin
        .send("t", "reassign", json!({"to_role": "backend-agent", "reason": "A full record still moves"}))
        .await
        .ok();
}

#[tokio::test]
async fn a_task_with_too_much_text_takes_no_more_and_is_still_indexed() {
    let app = App::start().await;
    app.in_progress().await;
    let bulk = |round: u32| json!({"open_questions": (0..32).map(|number| format!("{round} {number} {}", "?".repeat(32_000))).collect::<Vec<_>>()});
    for round in 0..33 {
        app.frontend.note(TASK, "record", bulk(round)).await.ok();
    }
    app.frontend.note(TASK, "record", bulk(33)).await.invalid("32 MiB");
    app.frontend.note(TASK, "messages", json!({"text": "More"})).await.invalid("32 MiB");
    app.backend
        .note(TASK, "offer", json!({"expected_version": 4, "to_role": "admin", "reason": "It is full"}))
        .await
        .ok();
    app.frontend.create("after", json!({"goal": "zebra"})).await.ok();
    eventually(async || app.frontend.get("/tasks?q=zebra").await.ok()["items"] != json!([])).await;
}

#[tokio::test]
async fn checks_come_in_the_promised_order() {
    let app = App::start().await;
    let stranger = app.admin.role("stranger", json!({})).await;
    app.offered().await;
    Agent::new(&app.server.url(), "wrong")
        .note("absent", "accept", json!({"bad": 1}))
        .await
        .refused(401, "unauthenticated");
    stranger.note(TASK, "accept", json!({"bad": 1})).await.refused(422, "invalid_input");
    assert!(
        stranger.note(TASK, "accept", json!({"expected_version": 9})).await.refused(404, "not_found")["task"].is_null()
    );
    app.frontend.note(TASK, "accept", json!({"expected_version": 9})).await.refused(409, "version_conflict");
    app.backend.send(TASK, "accept", json!({"actor": "admin"})).await.refused(403, "actor_mismatch");
    app.backend.send(TASK, "retest", passing(COMMIT)).await.refused(403, "forbidden");
    app.frontend.send(TASK, "retest", passing(COMMIT)).await.refused(409, "illegal_transition");
    app.backend.send(TASK, "escalate", because("Help")).await.ok();
    app.frontend.send(TASK, "accept", json!({})).await.refused(409, "escalated");
    app.admin.send(TASK, "cancel", because("Enough")).await.ok();
    app.backend.send(TASK, "cancel", json!({"reason": "x", "actor": "admin"})).await.refused(409, "illegal_transition");
    app.backend.note(TASK, "record", json!({"known_facts": ["Late"]})).await.refused(409, "illegal_transition");
}
