//! Every door goes in through `invoke`, and the folders depend on each other one way only.

use crate::support::*;
use std::path::Path;

/// Each may use only those before it.
const LAYERS: [&str; 16] = [
    "domain",
    "api",
    "reports",
    "heavy",
    "outbound",
    "telemetry",
    "embedded",
    "store",
    "ledger",
    "notifications",
    "operations",
    "background",
    "doors",
    "server",
    "client",
    "agents",
];

fn sources(path: &Path) -> Vec<String> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path.with_extension("rs")).into_iter().collect(),
    }
}

#[test]
fn no_folder_uses_one_above_it() {
    for (level, layer) in LAYERS.into_iter().enumerate() {
        let sources = sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer));
        assert!(!sources.is_empty(), "{layer}");
        let mut forbidden: Vec<_> = LAYERS[level + 1..].iter().copied().chain(["cli"]).collect();
        if level > LAYERS.iter().position(|layer| *layer == "background").unwrap() {
            forbidden.push("store");
        }
        for path in sources.iter().flat_map(|source| source.split("crate::").skip(1)) {
            let named = match path.strip_prefix('{') {
                Some(several) => several.split('}').next().unwrap().split(',').collect(),
                None => vec![path],
            };
            for name in
                named.iter().filter_map(|path| path.trim().split(|c: char| !c.is_alphanumeric() && c != '_').next())
            {
                assert!(!forbidden.contains(&name), "`{layer}` uses `{name}`");
            }
        }
    }
}

#[tokio::test]
async fn an_operation_is_counted_once_with_its_outcome_whatever_its_door() {
    let app = App::start().await;
    let not_found = r#"requests_total{operation="show",outcome="not_found"}"#;
    app.backend.get("/tasks/absent").await.refused(404, "not_found");
    let call = json!({"name": "read", "arguments": {"operation": "show", "task_id": "absent"}});
    let mcp = app.backend.with("accept", "application/json, text/event-stream");
    let reply = mcp.post("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})).await.ok();
    assert_eq!(reply["result"]["isError"], true);
    let get = json!({"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "absent"}});
    app.backend.with("a2a-version", "1.0").post("/a2a", get).await.ok();
    let link = app.backend.post("/login-links", json!({})).await.ok();
    let signed_in = app.backend.get(link["path"].as_str().unwrap()).await;
    let cookie = signed_in.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    assert_eq!(app.backend.with("cookie", cookie).get("/board/tasks/absent").await.status, 404);
    assert_eq!(app.metric(not_found).await, 4.0);
    assert_eq!(app.metric(r#"requests_total{operation="mcp",outcome="ok"}"#).await, 0.0);
    Agent::new(&app.server.url(), "wrong").get("/tasks/absent").await.refused(401, "unauthenticated");
    assert_eq!(app.metric(r#"requests_total{operation="show",outcome="unauthenticated"}"#).await, 1.0);
}
