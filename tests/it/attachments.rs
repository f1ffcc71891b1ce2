//! Files on tasks.

use crate::mcp::{over_stdio, rpc};
use crate::support::process::Shell;
use crate::support::*;

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";

async fn attach(agent: &Agent, task: &str, name: &str, bytes: impl AsRef<[u8]>) -> String {
    agent.post_text(&format!("/tasks/{task}/attachments?name={name}"), bytes).await.ok()["id"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_file_comes_back_whole_to_those_who_see_its_task_or_a_child() {
    let app = App::start().await;
    let stranger = app.admin.role("stranger", json!({})).await;
    app.in_progress().await;
    let bytes: Vec<u8> = (0..700_000u32).map(|number| (number % 251) as u8).collect();
    let id = attach(&app.backend, TASK, "capture.pcap", &bytes).await;
    assert_eq!(attach(&app.backend, TASK, "capture.pcap", &bytes).await, id, "sending it again is safe");
    assert!(app.backend.context(TASK, "").await.contains(&format!("attachment://{id}/capture.pcap")));
    let fetch = async |agent: &Agent, task: &str| {
        agent.request("GET", &format!("/tasks/{task}/attachments/{id}")).send().await.unwrap()
    };
    assert_eq!(fetch(&app.frontend, TASK).await.bytes().await.unwrap(), bytes);
    assert_eq!(fetch(&stranger, TASK).await.status(), 404);
    stranger.create("forged", json!({"artifacts": [{"ref": format!("attachment://{id}/x")}]})).await.ok();
    assert_eq!(fetch(&stranger, "forged").await.status(), 404);
    app.backend.create("child", packet("stranger", json!({"parent": TASK}))).await.ok();
    assert_eq!(fetch(&stranger, "child").await.bytes().await.unwrap(), bytes);
    assert_eq!(app.database.number("select count(*) from attachment").await, 1);

    let mut backup = Vec::new();
    taskledger::store::archive::write(&mut app.database.connect().await, &mut backup).await.unwrap();
    let restored = Database::create().await;
    taskledger::store::archive::read(&mut restored.connect().await, &backup[..]).await.unwrap();
    let server = serve(&restored, &app.settings).await;
    assert_eq!(fetch(&app.frontend.at(&server.url()), TASK).await.bytes().await.unwrap(), bytes);
}

#[tokio::test]
async fn a_file_past_a_limit_is_refused_and_leaves_nothing() {
    let app = App::start_with(|settings| settings.attachment_quota = 1 << 20).await;
    app.in_progress().await;
    let path = format!("/tasks/{TASK}/attachments?name=log");
    app.backend.post_text(&path, vec![b'x'; (32 << 20) + 1]).await.refused(413, "too_large");
    app.backend.post_text(&path, "").await.invalid("empty");
    let first = app.backend.post_text(&path, vec![b'x'; 600_000]).await.ok();
    assert_eq!(app.backend.post_text(&path, vec![b'x'; 600_000]).await.ok()["id"], first["id"]);
    assert!(
        app.backend.post_text(&path, vec![b'y'; 600_000]).await.refused(413, "too_large")["detail"]
            .to_string()
            .contains("QUOTA")
    );
    app.frontend.send(TASK, "cancel", because("Done")).await.ok();
    app.backend.post_text(&path, "late").await.refused(409, "illegal_transition");
    assert_eq!(app.database.number("select count(*) from attachment").await, 1);
}

#[tokio::test]
async fn text_is_read_by_lines_or_by_a_search_within_a_budget_however_it_was_saved() {
    let app = App::start().await;
    app.in_progress().await;
    let log: String = (1..=30_000)
        .map(|number| format!("request {number} {}\n", if number == 29_000 { "TIMEOUT é" } else { "ok" }))
        .collect();
    let utf16: Vec<u8> =
        format!("\u{feff}{}", log.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [log.as_bytes(), &utf16] {
        let path = format!("/tasks/{TASK}/attachments/{}/excerpt", attach(&app.backend, TASK, "log", bytes).await);
        let read = async |query: &str| app.frontend.get(&format!("{path}?{query}")).await.ok();
        assert_has(
            &read("q=timeout").await,
            json!({"text": "29000: request 29000 TIMEOUT é\n", "lines": 30_000, "next_line": null}),
        );
        assert_eq!(read("from_line=2&to_line=3").await["text"], "2: request 2 ok\n3: request 3 ok\n");
        let start = read("max_tokens=100").await;
        let shown = start["text"].as_str().unwrap().lines().count();
        assert!((5..25).contains(&shown) && start["next_line"] == shown + 1, "{start}");
    }
}

#[tokio::test]
async fn agents_attach_by_path_but_no_secret_and_see_an_image_as_one() {
    let app = App::start().await;
    app.in_progress().await;
    let shell = Shell::of(&app.backend);
    shell.write("data/admin-token", "secret");
    shell.write("server.log", "one\ntwo\n");
    std::fs::write(shell.home.path().join("shot.png"), PNG).unwrap();
    let id_in = |json: String| serde_json::from_str::<Value>(&json).unwrap()["id"].as_str().unwrap().to_owned();
    let log = id_in(shell.run(&format!("taskledger attach {TASK} server.log --json")).await.ok());
    assert_eq!(shell.run(&format!("taskledger attachment {TASK} {log} --q two")).await.ok(), "2: two\n");
    assert_eq!(shell.run(&format!("taskledger download {TASK} {log}")).await.ok(), "one\ntwo\n");
    shell.run(&format!("ln -s data/admin-token link; taskledger attach {TASK} link")).await.failed(4, "secrets");

    let by_path = async |path| {
        over_stdio(&shell, "taskledger mcp", "command", json!({"operation": "attach", "task_id": TASK, "path": path}))
            .await
    };
    assert!(by_path("data/admin-token").await.contains("secrets"));
    let shot = id_in(by_path("shot.png").await);
    let reading =
        json!({"name": "read", "arguments": {"operation": "attachment", "task_id": TASK, "attachment_id": shot}});
    let content = &rpc(&app.frontend, "tools/call", reading).await.ok()["result"]["content"];
    assert_has(&content[1], json!({"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgoAAAANSUhEUg=="}));
}

#[tokio::test]
async fn the_board_shows_text_and_images_and_runs_neither() {
    let app = App::start().await;
    app.in_progress().await;
    let page = attach(&app.backend, TASK, "page.html", "<script>alert(1)</script>").await;
    let image = attach(&app.backend, TASK, "shot.png", PNG).await;
    let (browser, _) = crate::board::sign_in(&app.admin).await;
    let shown = browser.get(&format!("/board/tasks/{TASK}")).await.text;
    assert!(
        shown.contains("1: &lt;script&gt;alert(1)")
            && shown.contains(&format!("<img src=\"/board/tasks/{TASK}/attachments/{image}\""))
    );
    let file = browser.get(&format!("/board/tasks/{TASK}/attachments/{page}")).await;
    let header = |name: &str| file.headers[name].to_str().unwrap();
    assert_eq!((header("content-type"), header("x-content-type-options")), ("text/plain; charset=utf-8", "nosniff"));
    assert!(
        header("content-disposition").starts_with("attachment")
            && header("content-security-policy").starts_with("sandbox")
    );
}

#[tokio::test]
async fn the_runner_attaches_all_that_a_run_printed_with_credentials_masked() {
    let app = App::start().await;
    app.offered().await;
    let shell = Shell::of(&app.backend);
    shell.write(
        "agent",
        "seq 5000; echo DB_PASSWORD=hunter2hunter2 >&2; echo '{\"command\": \"block\", \"reason\": \"Stuck\"}'",
    );
    shell.run("taskledger work --once --no-sandbox -- sh agent").await.ok();
    let id = app.database.rows("select id from attachment").await[0]["id"].as_str().unwrap().to_owned();
    let output = app.frontend.get(&format!("/tasks/{TASK}/attachments/{id}")).await.text;
    assert!(output.starts_with("1\n2\n") && output.ends_with("DB_PASSWORD=[masked]\n"), "{output}");
}
