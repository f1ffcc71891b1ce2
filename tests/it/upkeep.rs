//! Backups, `verify`, schema versions and overload.

use crate::support::process::{self, Ran, Served, Shell};
use crate::support::*;
use nix::sys::signal::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1.backup");

#[tokio::test]
async fn a_backup_moves_a_running_ledger_from_embedded_to_external() {
    let shell = Shell::of(&Agent::new("", ""));
    let external = Database::create().await;
    let source = Served::start(&mut process::serve(shell.home.path())).await;
    let (frontend, backend) = source.admin.standard_roles().await;
    frontend.post_text("/tasks", HANDOFF).await.ok();
    let accept = json!({"expected_version": 2});
    let accepted = backend.keyed("k").note(TASK, "accept", accept.clone()).await.ok();
    backend.note(TASK, "record", json!({"known_facts": ["a\ttab\n\\.\nand a back\\slash"]})).await.ok();
    let before = backend.get(&format!("/tasks/{TASK}")).await.ok();
    let early = backend.get("/events").await.ok()["next_cursor"].clone();
    assert!(shell.run("taskledger backup ledger.backup && ls -l ledger.backup").await.ok().contains("-rw-------"));
    let fence = backend.note(TASK, "locks", json!({"resources": ["schema"]})).await.ok()["fence"].as_i64();
    let late = backend.get("/events").await.ok()["next_cursor"].clone();
    shell.run("taskledger restore ledger.backup").await.failed(1, "another taskledger is using");
    source.stop(Signal::SIGTERM).await;
    shell.run("taskledger restore ledger.backup").await.failed(1, "already has data");

    let restore =
        async |file: &str| shell.run(&format!("taskledger restore {file} --database-url '{}'", external.url())).await;
    shell.run("head -c -30 ledger.backup > cut.backup; echo hello > text.backup").await.ok();
    shell.run("taskledger backup text.backup").await.failed(1, "exists and is not a backup");
    restore("cut.backup").await.failed(1, "damaged");
    restore("text.backup").await.failed(1, "not a taskledger backup");
    restore("ledger.backup").await.ok();
    let restored =
        Served::start(process::serve(shell.home.path()).env("TASKLEDGER_DATABASE_URL", external.url())).await;
    let backend = backend.at(&restored.admin.url);
    assert_eq!(backend.get(&format!("/tasks/{TASK}")).await.ok(), before);
    assert_eq!(backend.keyed("k").note(TASK, "accept", accept).await.ok(), accepted);
    assert!(backend.note(TASK, "locks", json!({"resources": ["schema"]})).await.ok()["fence"].as_i64() > fence);
    assert_eq!(column(&backend.get(&format!("/events?after={}", early.as_str().unwrap())).await.ok(), "seq"), ["5"]);
    backend.get(&format!("/events?after={}", late.as_str().unwrap())).await.invalid("restore");
}

#[tokio::test]
async fn a_backup_covers_every_table() {
    let app = App::start().await;
    let sql =
        "select tablename::text from pg_tables where schemaname = 'taskledger' and tablename <> all($1) order by 1";
    let left_out: Vec<String> = sqlx::query_scalar(sql)
        .bind(taskledger::store::archive::TABLES)
        .fetch_all(&mut app.database.connect().await)
        .await
        .unwrap();
    assert_eq!(left_out, ["board_session", "guard", "ledger_migration", "team_change", "traced"]);
}

/// The fixture is never regenerated: every later release must open what this format stored.
#[tokio::test]
async fn a_ledger_of_format_1_opens_whole() {
    let shell = Shell::of(&Agent::new("", ""));
    assert!(
        shell
            .run(&format!("taskledger restore {FIXTURE} && taskledger verify"))
            .await
            .ok()
            .ends_with("of 40 tasks: 0 faults.\n")
    );
    let served = Served::start(&mut process::serve(shell.home.path())).await;
    for id in column(&served.admin.all("/tasks?limit=500").await.into(), "task_id") {
        assert!(served.admin.context(&id, "").await.contains("## Goal"));
    }
    assert_has(
        &served.admin.get("/tasks/invoice-pdf-12").await.ok(),
        json!({"state": "READY_FOR_RETEST", "result": {"evidence": "verified"}}),
    );
    assert_eq!(column(&served.admin.get("/tasks?q=高峰").await.ok(), "task_id"), ["lock-timeout-31"]);
    assert_eq!(served.admin.get("/stats").await.ok()["total"]["closed"]["count"], 33);
    served.admin.send("lock-timeout-31", "resume", json!({})).await.ok();
    served.stop(Signal::SIGTERM).await;
}

#[tokio::test]
async fn verify_finds_what_was_tampered_with_and_a_newer_schema_is_refused() {
    let app = App::start().await;
    let shell = Shell::of(&app.admin);
    for id in ["a", "b", "c", "d", "sound"] {
        app.frontend.create(id, packet("backend-agent", json!({}))).await.ok();
        app.backend.take(id).await;
        app.backend.note(id, "heartbeat", json!({})).await.ok();
    }
    app.server.ledger.signals.published().await;
    let tampering = "update task set doc = replace(doc, 'Fix it', 'Skip it') where id = 'a'; delete from event where task_id = 'b' and seq = 3;
        update task set owner = 'admin' where id = 'c'; delete from feed where task_id = 'd' and seq = 4";
    sqlx::raw_sql(tampering).execute(&mut app.database.connect().await).await.unwrap();
    let verified = shell.run(&format!("taskledger verify --database-url '{}'", app.database.url())).await;
    assert!(
        ["`a` differs", "`b` has a history with a gap", "`c` has columns", "`d` does not have each"]
            .iter()
            .all(|words| verified.err.contains(words)),
        "{verified:?}"
    );
    assert!(verified.code == 1 && !verified.err.contains("sound"));

    let newer = "insert into ledger_migration (version, description, success, checksum, execution_time) values (999, 'later', true, '', 0)";
    sqlx::raw_sql(newer).execute(&mut app.database.connect().await).await.unwrap();
    Ran::of(process::serve(shell.home.path()).env("TASKLEDGER_DATABASE_URL", app.database.url()))
        .await
        .failed(1, "from a newer taskledger");
    shell
        .run(&format!("taskledger backup x --database-url '{}'", app.database.url()))
        .await
        .failed(1, "from a newer taskledger");
}

#[tokio::test]
async fn a_runaway_token_is_shed_and_starves_no_other() {
    let app = App::start().await;
    // Each of these takes a quarter of the token's allowance, and never sends its body.
    let mut hoarders = Vec::new();
    for _ in 0..4 {
        let mut stream = tokio::net::TcpStream::connect(app.server.address).await.unwrap();
        let head = format!(
            "POST /tasks HTTP/1.1\r\nauthorization: Bearer {}\r\nexpect: 100-continue\r\ncontent-length: 1040000\r\n\r\n",
            app.backend.token
        );
        stream.write_all(head.as_bytes()).await.unwrap();
        stream.read_exact(&mut [0; 12]).await.unwrap();
        hoarders.push(stream);
    }
    let flood = futures_util::future::join_all((0..200).map(|_| app.backend.post("/tasks", json!({"goal": "More"}))));
    let (flood, other) = tokio::join!(flood, app.frontend.create("t", json!({})));
    other.ok();
    for reply in flood {
        assert_eq!(reply.headers["retry-after"], "1");
        reply.refused(503, "unavailable");
    }
    drop(hoarders);
    app.backend.create("u", json!({})).await.ok();
}

#[tokio::test]
async fn a_row_that_is_locked_from_outside_fails_only_its_own_commands() {
    let app = App::start().await;
    let ids = ["held", "a", "b", "c"];
    for id in ids {
        app.frontend.create(id, json!({})).await.ok();
    }
    let mut outsider = app.database.connect().await;
    sqlx::raw_sql("begin; select from task where id = 'held' for update").execute(&mut outsider).await.unwrap();
    let replies =
        futures_util::future::join_all(ids.map(|id| app.frontend.note(id, "start", json!({"expected_version": 1}))))
            .await;
    assert_eq!(replies.iter().map(|reply| reply.status).collect::<Vec<_>>(), [503, 200, 200, 200]);
}
