//! What format 1 stored opens whole, and its release can no longer write to it.

use crate::support::process::Shell;
use crate::support::*;
use std::io::Read;
use std::sync::LazyLock;
use strum::VariantNames;
use taskledger::domain::Time;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");
static ANSWERS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../fixtures/format-1/answers.json")).unwrap());

pub fn format_1_dump() -> String {
    let mut dump = String::new();
    let file = std::fs::File::open(format!("{FIXTURES}/ledger.sql.gz")).unwrap();
    flate2::read::GzDecoder::new(file).read_to_string(&mut dump).unwrap();
    dump
}

async fn format_1_database() -> Database {
    let database = Database::create().await;
    database.run(&format_1_dump()).await;
    database
}

/// Whether `now` has everything that `then` had. Later releases may add fields.
fn keeps(now: &Value, then: &Value) -> bool {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, value)| match value.as_array() {
            // There are more commands now.
            Some(verbs) if name == "next" => verbs.iter().all(|verb| now[name].as_array().unwrap().contains(verb)),
            _ => keeps(&now[name], value),
        }),
        (Value::Array(now), Value::Array(then)) => {
            now.len() == then.len() && now.iter().zip(then).all(|(a, b)| keeps(a, b))
        }
        _ => now == then,
    }
}

async fn check_whole(database: &Database) {
    // Back at the time that it was stored, so that no timer fires and no key has expired.
    let settings = settings();
    settings
        .clock
        .advance(serde_json::from_value::<Time>(ANSWERS["stored_at"].clone()).unwrap() - settings.clock.now());
    let server = serve(database, &settings).await;
    let admin = Agent::new(&server.url(), ADMIN_TOKEN);
    let [dev, qa, lead] =
        ["dev", "qa", "lead"].map(|role| Agent::new(&server.url(), ANSWERS["tokens"][role].as_str().unwrap()));
    assert_eq!(database.faults().await, [""; 0]);
    for (path, then) in ANSWERS["reads"].as_object().unwrap() {
        let mut then = then.clone();
        if path == "/tasks/self-written" {
            then["holder_scope"]["allowed_tools"] = json!([]);
        }
        let now = admin.get(path).await.ok();
        assert!(keeps(&now, &then), "{path} was\n{then}\nand is\n{now}");
    }
    let types = database.rows("select distinct type from taskledger.events").await;
    assert!(
        types.len() == 33
            && types
                .iter()
                .all(|row| taskledger::domain::event::Change::VARIANTS.contains(&row["type"].as_str().unwrap()))
    );

    let keyed = &ANSWERS["keyed"];
    assert!(keeps(&dev.keyed("create-1").post("/tasks", keyed["body"].clone()).await.ok(), &keyed["reply"]));
    let token = json!({"role": "qa", "label": "fixture"});
    assert_eq!(admin.keyed("token-qa").post("/tokens", token).await.ok()["token"], qa.token);
    assert_eq!(dev.note("standing-offer", "offer", ANSWERS["standing_offer"].clone()).await.ok()["version"], 2);
    assert_eq!(
        qa.note("locking", "actions", json!({"key": "refund-881", "description": "Again"})).await.ok()["proceed"],
        false
    );
    assert!(qa.note("locking", "locks", json!({"resources": ["other"]})).await.ok()["fence"].as_i64() > Some(2));

    // Today's rules hold for the tasks that were in flight.
    assert!(!dev.may("self-written", "deploy").await && dev.may("granted-back", "deploy").await);
    dev.send("human-set", "amend", json!({"required_evidence": []})).await.refused(403, "forbidden");
    assert!(lead.inbox().await.contains(&"breached".into()) && admin.inbox().await.contains(&"breached".into()));
    assert!(!qa.get("/tasks/second/events").await.text.contains("dropped"));
    settings.clock.advance(chrono::TimeDelta::hours(2));
    taskledger::ledger::ticks::catch_up(&server.ledger).await.unwrap();
    assert!(admin.inbox().await.contains(&"never-offered".into()));
    assert_eq!(database.faults().await, [""; 0]);
}

#[tokio::test]
async fn a_database_of_format_1_opens_in_place() {
    let database = format_1_database().await;
    database.run("create table customer (name text); insert into customer values ('Its own')").await;
    check_whole(&database).await;
    let left =
        database.rows("select relname from pg_class where relnamespace = 'public'::regnamespace order by 1").await;
    assert_eq!(column(&left.into(), "relname"), ["customer", "ledger_migration"]);
}

#[tokio::test]
async fn a_backup_of_format_1_opens_in_a_new_database_and_in_an_unused_ledger() {
    for has_been_served in [false, true] {
        let database = Database::create().await;
        if has_been_served {
            taskledger::store::migrate(&database.options).await.unwrap();
        }
        let restore = format!("taskledger restore {FIXTURES}/ledger.backup --database-url '{}'", database.url());
        Shell::of(&Agent::new("", "")).run(&restore).await.ok();
        check_whole(&database).await;
    }
}

#[tokio::test]
async fn no_write_of_the_older_release_reaches_an_upgraded_ledger() {
    let database = format_1_database().await;
    // One from each of its write paths. Its user may well have the new schema on its search path, as this one does.
    let writes = [
        "select enter_epoch(epoch) from ledger",
        "update ledger set epoch = epoch + 1",
        "update task set flagged_for = flagged_for",
        "select sees_all from role",
        "update delivery set due_at = due_at",
        "delete from reply where at < '2000-01-01'",
        "delete from session where false",
        "delete from nudge",
    ];
    for statement in writes {
        database.run(statement).await;
    }
    taskledger::store::migrate(&database.options).await.unwrap();
    for statement in writes.into_iter().chain(["delete from public.ledger_migration"]) {
        assert!(sqlx::raw_sql(statement).execute(&mut database.connect().await).await.is_err(), "{statement}");
    }
    // As it starts, it finds a version that it does not know.
    assert_eq!(database.number("select max(version) from public.ledger_migration").await, 2);
}

#[tokio::test]
async fn a_running_replica_stops_writing_once_the_store_is_newer() {
    let app = App::start().await;
    app.in_progress().await;
    app.database.run("insert into ledger_migration (version, description, success, checksum, execution_time) values (999, '', true, '', 0)").await;
    app.backend.note(TASK, "messages", json!({"text": "Hello"})).await.refused(503, "unavailable");
    app.admin.put("/roles/new", json!({})).await.refused(503, "unavailable");
    app.admin.get("/readyz").await.refused(503, "unavailable");
    assert_eq!(app.database.number("select count(*) from event").await, 4);
}

#[tokio::test]
async fn an_applications_own_tables_are_left_alone() {
    let database = Database::create().await;
    database.run("create table session (id int); create table task (id int); create table ledger (id int)").await;
    let server = serve(&database, &settings()).await;
    let admin = Agent::new(&server.url(), ADMIN_TOKEN);
    admin.create("t", json!({})).await.ok();
    admin.post("/login-links", json!({})).await.ok();
    assert_eq!(database.number("select count(*) from pg_class where relnamespace = 'public'::regnamespace").await, 3);
    assert_eq!(database.number("select count(*) from public.task").await, 0);
}
