//! From nothing to a team: `init`, the server's own program, and what stands in a newcomer's way.

use crate::support::process::{self, Ran, Served, Shell};
use crate::support::*;
use nix::sys::signal::Signal;

#[tokio::test]
async fn init_gives_each_project_a_team_of_its_own_and_can_be_run_again() {
    let app = App::start().await;
    let shell = Shell::of(&app.admin);
    let init_in = async |folder: &str, flags: &str| {
        shell
            .run(&format!(
                "git init -q '{folder}' && mkdir -p '{folder}/src' && cd '{folder}/src' && taskledger init {flags}"
            ))
            .await
    };
    assert!(init_in("My Shop", "").await.ok().starts_with("Wrote taskledger.yaml"));
    let coder = app.admin.get("/roles/coder").await.ok();
    assert_eq!((&coder["project"], &coder["scope"]["allowed_repositories"]), (&json!("my-shop"), &json!(["My Shop"])));

    assert!(init_in("My Shop", "--template support-desk").await.ok().contains("already has its team"));
    let edited = shell.read("My Shop/taskledger.yaml").replace("  coder:\n", "  coder:\n    lease_seconds: 60\n");
    shell.write("My Shop/taskledger.yaml", &edited);
    assert!(init_in("My Shop", "").await.ok().contains("Changed: roles.coder.lease_seconds."));
    let in_worktree =
        "cd 'My Shop' && git commit -q --allow-empty -m First && git worktree add -q ../second && cd ../second";
    assert!(shell.run(&format!("{in_worktree} && taskledger init")).await.ok().contains("already has its team"));
    let elsewhere = shell.run("git init -q other && cd other && taskledger connect codex --role coder").await.ok();
    assert!(elsewhere.contains("may work only in My Shop, and this is other"), "{elsewhere}");
    assert_eq!(shell.read("My Shop/taskledger.yaml"), edited);

    // Two folders of one name are two projects, and every template can be renamed.
    for template in ["coding", "frontend-backend", "orchestrator", "support-desk"] {
        for parent in ["a", "b"] {
            init_in(&format!("{parent}/{template}/订单"), &format!("--template {template}")).await.ok();
        }
    }
    assert_has(&app.admin.get("/roles/project-2-reviewer").await.ok(), json!({"can_handoff_to": ["project-2-coder"]}));
    assert_eq!(app.admin.get("/roles/coder").await.ok()["lease_seconds"], 60);

    shell.write("My Shop/taskledger.yaml", "roles: [");
    init_in("My Shop", "").await.failed(6, "taskledger.yaml was not applied");
    shell.run("mkdir new && cd new && taskledger --ledger http://127.0.0.1:1 init").await.failed(7, "taskledger serve");
    assert!(!shell.home.path().join("new/taskledger.yaml").exists());
}

#[tokio::test]
async fn any_token_gets_the_servers_own_program() {
    let home = tempfile::tempdir().unwrap();
    let served = Served::start(&mut process::serve(home.path())).await;
    let ci = served.admin.role("ci", json!({"kind": "ci"})).await;
    let path = format!("/download/taskledger?platform={}-{}", std::env::consts::OS, std::env::consts::ARCH);
    let program = ci.request("GET", &path).send().await.unwrap().bytes().await.unwrap();
    assert!(program == std::fs::read(process::BINARY).unwrap());
    ci.get("/download/taskledger?platform=Plan9-mips").await.invalid("does not fit `Plan9-mips`");
    Agent::new(&ci.url, "none").get(&path).await.refused(401, "unauthenticated");
    served.stop(Signal::SIGTERM).await;
}

#[tokio::test]
async fn postgres_starts_whatever_a_power_loss_or_the_users_variables_leave_in_its_way() {
    let home = tempfile::tempdir().unwrap();
    let data = home.path().join("data");
    let own_pid = std::process::id();
    let stale: [Vec<u8>; 5] = [
        vec![],
        vec![0; 90],
        vec![0xff; 9],
        format!("{own_pid}\n/old/data\n1700000000\n5432\n").into(),
        format!("{own_pid}\n/old/data\n1700000000\n5432\n/tmp/taskledger-0/cluster-gone\n\n 1 1\nready   \n").into(),
    ];
    for (number, pid_file) in stale.iter().enumerate() {
        let mut command = process::serve(home.path());
        command
            .env("PGOPTIONS", "-c default_transaction_read_only=on")
            .env("PGHOSTADDR", "127.0.0.1")
            .env("PGPORT", "1");
        let served = Served::start(&mut command).await;
        served.admin.create(&format!("t{number}"), json!({})).await.ok();
        served.stop(Signal::SIGTERM).await;
        std::fs::write(data.join("postgres/data/postmaster.pid"), pid_file).unwrap();
    }
    let verified = Ran::of(process::taskledger(home.path()).arg("verify").env("PGOPTIONS", "-c nonsense=1")).await.ok();
    assert!(verified.contains("5 tasks"), "{verified}");
}

#[tokio::test]
async fn a_postgres_that_will_not_run_shows_why_and_which_to_install() {
    let app = App::start().await;
    let shell = Shell::of(&app.admin);
    shell.write("postgres", "#!/bin/sh\necho 'error while loading shared libraries: libxml2.so.2' >&2; exit 127");
    let script =
        "chmod 755 . postgres && touch initdb && mkdir -p old/postgres/data && echo 16 > old/postgres/data/PG_VERSION
        TASKLEDGER_PG_BIN=$PWD taskledger serve --listen 127.0.0.1:0 --data-dir old";
    let ran = shell.run(script).await;
    assert!(ran.err.contains("apt install postgresql-16") && ran.err.contains("postgresql@16"), "{}", ran.err);
    ran.failed(1, "libxml2.so.2");
}

#[tokio::test]
async fn no_part_of_a_connection_string_is_logged() {
    let database = Database::create().await;
    let home = tempfile::tempdir().unwrap();
    let url = database.url();
    let extras = "&connect_timeout=10&hush_setting=hush";
    let good = format!("{url}{extras}");
    let mut command = process::serve(home.path());
    let log = std::fs::File::create(home.path().join("log")).unwrap();
    let served =
        Served::start(command.env("TASKLEDGER_DATABASE_URL", good).env("TASKLEDGER_LOG", "debug").stderr(log)).await;
    served.stop(Signal::SIGTERM).await;
    assert!(!std::fs::read_to_string(home.path().join("log")).unwrap().contains("hush"));
    for (extra, remedy) in [
        ("&user=hush", "does not admit this user"),
        ("&dbname=hush", "Create it first"),
        ("&options=-c%20hush%3D1", "`options`"),
    ] {
        let ran = Ran::of(process::serve(home.path()).env("TASKLEDGER_DATABASE_URL", format!("{url}{extra}"))).await;
        assert!(!ran.err.contains("hush"), "{}", ran.err);
        ran.failed(1, remedy);
    }
}

#[tokio::test]
async fn a_packet_in_a_markdown_fence_is_told_so() {
    let app = App::start().await;
    for body in
        ["```yaml\ngoal: Fix it\n```", "\n```json\r\n{\"goal\": \"Fix it\"}\r\n```\r\n", "Here it is\n\n~~~\n{}\n~~~"]
    {
        for kind in ["application/json", "text/plain"] {
            let refusal =
                app.frontend.with("content-type", kind).post_text("/tasks", body).await.refused(400, "malformed_body");
            assert!(refusal["detail"].as_str().unwrap().contains("Markdown code fence"), "{body}");
        }
    }
    app.frontend.post_text("/tasks", "goal: |\n  Fix this:\n  ```\n  export()\n  ```\n").await.ok();
}

#[tokio::test]
async fn the_pack_is_json_for_a_caller_that_accepts_only_that() {
    let app = App::start().await;
    app.offered().await;
    for (accept, query, start) in [
        ("application/json", "", "{"),
        ("application/json", "format=markdown", "#"),
        ("text/markdown, application/json", "", "#"),
        ("*/*", "", "#"),
    ] {
        assert!(app.backend.with("accept", accept).context(TASK, query).await.starts_with(start), "{accept}{query}");
    }
}
