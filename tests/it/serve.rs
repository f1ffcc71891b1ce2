//! The binary, with the PostgreSQL that it looks after.

use crate::support::process::{self, Ran, Served, Shell, is_running};
use crate::support::*;
use nix::sys::signal::Signal;
use sha2::{Digest, Sha256};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use taskledger::embedded::{Postgres, download};

fn postmaster(home: &Path) -> u32 {
    std::fs::read_to_string(home.join("data/postgres/data/postmaster.pid"))
        .unwrap()
        .lines()
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

#[tokio::test]
async fn kill_9_loses_no_acknowledged_write_and_leaves_no_postgres() {
    let home = tempfile::tempdir().unwrap();
    let served = Served::start(&mut process::serve(home.path())).await;
    let pid = postmaster(home.path());
    let admin = served.admin.clone();
    let (acknowledge, mut acknowledged) = tokio::sync::mpsc::unbounded_channel();
    for writer in 0..8 {
        let admin = admin.clone();
        let acknowledge = acknowledge.clone();
        tokio::spawn(async move {
            for id in (0..10_000).map(|number| format!("t{writer}-{number}")) {
                let Ok(reply) = admin.request("POST", "/tasks").json(&json!({"task_id": id, "goal": "x"})).send().await
                else {
                    return;
                };
                assert_eq!(reply.status(), 201);
                acknowledge.send(id).unwrap();
            }
        });
    }
    drop(acknowledge);
    let mut ids = Vec::new();
    while ids.len() < 200 {
        ids.extend(acknowledged.recv().await);
    }
    served.stop(Signal::SIGKILL).await;
    while acknowledged.recv_many(&mut ids, 1000).await > 0 {}
    eventually(async || !is_running(pid)).await;

    // Once more, this time starting again while the old PostgreSQL is still going down.
    Served::start(&mut process::serve(home.path())).await.stop(Signal::SIGKILL).await;
    let served = Served::start(&mut process::serve(home.path())).await;
    let stored = column(&served.admin.all("/tasks?limit=500").await.into(), "task_id");
    assert_eq!(ids.iter().find(|id| !stored.contains(id)), None);
    served.stop(Signal::SIGTERM).await;
}

#[tokio::test]
async fn it_needs_no_setup_survives_its_postgres_and_drains_on_sigterm() {
    let mut shell = Shell::of(&Agent::new("", ""));
    let home = shell.home.path();
    let mut command = process::serve(home);
    let served =
        Served::start(command.env_remove("TASKLEDGER_ADMIN_TOKEN").env("DATABASE_URL", "postgres://the-users-own-app"))
            .await;
    assert_eq!(std::fs::metadata(home.join("data/admin-token")).unwrap().permissions().mode() & 0o777, 0o600);
    let admin = Agent::new(&served.admin.url, shell.read("data/admin-token").trim());
    let mut db = taskledger::store::connect(&Postgres::running_in(&home.join("data")).unwrap()).await.unwrap();
    let durability = "select concat_ws(' ', current_setting('fsync'), current_setting('synchronous_commit'), current_setting('full_page_writes'))";
    assert_eq!(sqlx::query_scalar::<_, String>(durability).fetch_one(&mut db).await.unwrap(), "on on on");
    Ran::of(&mut process::serve(home)).await.failed(1, "another taskledger is using");

    shell.agent.url = admin.url.clone();
    shell.run("taskledger list").await.failed(4, "Set TASKLEDGER_TOKEN");
    let first_steps = "taskledger role apply $EXAMPLES/teams/frontend-backend.yaml && export TASKLEDGER_TOKEN=$(taskledger token create frontend-agent) \
        && taskledger create -f $EXAMPLES/handoff.yaml";
    assert!(shell.run(first_steps).await.ok().contains("OFFERED"));

    drop(db);
    let killed = postmaster(home);
    process::signal(killed, Signal::SIGKILL);
    let is_back = async || Postgres::running_in(&home.join("data")).is_some() && postmaster(home) != killed;
    eventually(async || is_back().await && admin.get(&format!("/tasks/{TASK}")).await.status == 200).await;

    eventually(async || admin.get("/events").await.status == 200).await;
    let waiter = admin.clone();
    let waiting = tokio::spawn(async move { waiter.get("/inbox?wait=50").await });
    eventually(async || admin.get("/metrics").await.text.contains("waiting_clients 1")).await;
    let pid = postmaster(home);
    assert!(served.stop(Signal::SIGTERM).await.success());
    assert_eq!(waiting.await.unwrap().ok()["items"], json!([]));
    assert!(!is_running(pid));
}

#[tokio::test]
async fn it_runs_as_an_ordinary_user() {
    let home = tempfile::tempdir().unwrap();
    let mut command = process::command_of(home.path().join("taskledger"), home.path());
    // A copy, since the user may be unable to reach the build folder.
    assert!(std::process::Command::new("cp").arg(process::BINARY).arg(home.path()).status().unwrap().success());
    if nix::unistd::geteuid().is_root() {
        let nobody = nix::unistd::User::from_name("nobody").unwrap().unwrap();
        std::os::unix::fs::chown(&home, Some(nobody.uid.as_raw()), None).unwrap();
        command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
    }
    command
        .args(["serve", "--listen", "127.0.0.1:0", "--admin-token", ADMIN_TOKEN])
        .env_remove("TASKLEDGER_DATA_DIR")
        .env("TASKLEDGER_LOG", "error");
    let served = Served::start(command.current_dir(&home)).await;
    served.admin.create("t", json!({})).await.ok();
    assert!(served.stop(Signal::SIGINT).await.success());
}

#[tokio::test]
async fn the_demo_plays_to_a_close() {
    let shell = Shell::of(&Agent::new("", ""));
    let told = shell.run("TASKLEDGER_DATABASE_URL=postgres://not-to-be-touched taskledger demo").await.ok();
    assert!(told.contains("CLOSED version 8") && told.matches("webhook received").count() == 8, "{told}");
    assert!(!shell.home.path().join("data").exists());
}

#[tokio::test]
async fn bad_settings_are_named() {
    let home = tempfile::tempdir().unwrap();
    for (variable, value, words) in [
        ("TASKLEDGER_ADMIN_TOKEN", "short", "16 characters"),
        ("TASKLEDGER_WEBHOOK_ALLOW", "lan", "TASKLEDGER_WEBHOOK_ALLOW has `lan`"),
        ("TASKLEDGER_RETRY_SECONDS", "1,-2", "TASKLEDGER_RETRY_SECONDS has `-2`"),
        ("TASKLEDGER_LISTEN", "7420", "TASKLEDGER_LISTEN is `7420`"),
        ("TASKLEDGER_DATABASE_URL", "mysql://x", "must start with postgres://"),
        ("TASKLEDGER_DATABASE_URL", "postgres://u:secret@127.0.0.1:1/x", "Check the host and the port"),
        ("TASKLEDGER_PG_BIN", "/nowhere", "has no runnable PostgreSQL"),
    ] {
        let ran = Ran::of(process::serve(home.path()).env(variable, value)).await;
        assert!(!ran.err.contains("secret"));
        ran.failed(1, words);
    }
}

#[tokio::test]
async fn a_download_is_verified_unpacked_and_kept() {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut header = tar::Header::new_gnu();
    header.set_size(4);
    header.set_mode(0o755);
    archive.append_data(&mut header, "postgresql-build/bin/postgres", &b"mock"[..]).unwrap();
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let checksum = format!("{}  archive.tar.gz\n", hex::encode(Sha256::digest(&archive)));
    let mirror = move |uri: axum::http::Uri| {
        std::future::ready(match (uri.path().split('/').nth(1).unwrap(), uri.path().ends_with(".sha256")) {
            ("good" | "corrupt", true) => Ok(checksum.clone().into_bytes()),
            ("good", false) => Ok(archive.clone()),
            ("corrupt", false) => Ok(archive[1..].to_vec()),
            _ => Err(axum::http::StatusCode::NOT_FOUND),
        })
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let cache = tempfile::tempdir().unwrap();
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(mirror)).into_future());
    let fetch = async |from: &str| {
        let releases = format!("http://{address}/{from}");
        let cache = cache.path().to_owned();
        tokio::task::spawn_blocking(move || download::fetch(&releases, &cache)).await.unwrap()
    };
    assert!(fetch("absent").await.unwrap_err().to_string().contains("404"));
    assert!(fetch("corrupt").await.unwrap_err().to_string().contains("SHA-256"));
    assert_eq!(std::fs::read_dir(&cache).unwrap().count(), 0);
    let programs = fetch("good").await.unwrap();
    assert_eq!(std::fs::metadata(programs.join("postgres")).unwrap().permissions().mode() & 0o111, 0o111);
    assert_eq!(fetch("absent").await.unwrap(), programs);
}
