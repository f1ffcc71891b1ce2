//! The ledger on other people's PostgreSQL. These need more than `cargo test` may assume; `.ci/run` provides it.

use crate::support::process::{self, Ran, Served, Shell};
use crate::support::proxy::{Proxy, Target};
use crate::support::*;
use nix::sys::signal::Signal;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

/// A folder in which PostgreSQL's programs run, as an ordinary user.
struct Host {
    folder: tempfile::TempDir,
    programs: String,
}

fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

fn url(port: u16) -> String {
    format!("postgres://ledger@localhost:{port}/postgres")
}

impl Host {
    async fn with_cluster(programs: String, script: &str) -> Host {
        let host = Host { folder: tempfile::tempdir().unwrap(), programs };
        std::fs::set_permissions(&host.folder, std::fs::Permissions::from_mode(0o777)).unwrap();
        Ran::of(&mut host.command(&format!("initdb -N -U ledger -A trust -E UTF8 --locale=C primary && {script}")))
            .await
            .ok();
        host
    }

    async fn usual(script: &str) -> Host {
        Host::with_cluster(CLUSTER.binaries.program("").display().to_string(), script).await
    }

    fn command(&self, script: &str) -> Command {
        let mut command = process::command_of("sh", self.folder.path());
        command.args(["-c", &format!("PATH={}:$PATH:/usr/sbin; {script}", self.programs)]).current_dir(&self.folder);
        if nix::unistd::geteuid().is_root() {
            let nobody = nix::unistd::User::from_name("nobody").unwrap().unwrap();
            command.uid(nobody.uid.as_raw()).gid(nobody.gid.as_raw());
        }
        command
    }

    /// Starts a program that listens on `$PORT`, and waits until it takes queries.
    async fn listening(&self, script: &str) -> (Child, u16) {
        let port = free_port();
        let child = self.command(script).env("PORT", port.to_string()).stderr(Stdio::null()).spawn().unwrap();
        eventually(async || taskledger::store::connect(&url(port).parse().unwrap()).await.is_ok()).await;
        (child, port)
    }

    async fn postgres(&self, data: &str, settings: &str) -> (Child, u16) {
        self.listening(&format!("exec postgres -D {data} -k . -h 127.0.0.1 -p $PORT {settings}")).await
    }

    async fn serve(&self, url: &str) -> Served {
        Served::start(process::serve(self.folder.path()).env("TASKLEDGER_DATABASE_URL", url)).await
    }
}

/// A handoff that alternates between two replicas, with a link, a lock, a wait and a search in it.
async fn exercise(one: &Served, other: &Served) {
    let (frontend, backend) = one.admin.standard_roles().await;
    let backend = backend.at(&other.admin.url);
    let (claimed, _) = tokio::join!(backend.post("/claim?wait=30", json!({})), frontend.post_text("/tasks", HANDOFF));
    assert_eq!(claimed.ok()["task_id"], TASK);
    backend.note(TASK, "locks", json!({"resources": ["schema"]})).await.ok();
    frontend.create("after", packet("backend-agent", json!({"depends_on": [TASK]}))).await.ok();
    let many =
        futures_util::future::join_all((0..50).map(|_| backend.note(TASK, "messages", json!({"text": "Hello"})))).await;
    assert!(many.iter().all(|reply| reply.status == 200));
    backend.send(TASK, "submit-result", result(COMMIT)).await.ok();
    frontend.send(TASK, "retest", passing(COMMIT)).await.ok();
    backend.take("after").await;
    eventually(async || column(&backend.get("/tasks?q=导出").await.ok(), "task_id") == [TASK]).await;
    // Side by side, so that a pooler hands their statements to different connections.
    let lists = [("/tasks?q=导出", 1), ("/tasks?state=IN_PROGRESS", 1), ("/tasks", 2)];
    let listing = lists.iter().cycle().take(120).map(async |(path, count)| {
        assert_eq!(column(&backend.get(path).await.ok(), "task_id").len(), *count, "{path}");
    });
    futures_util::future::join_all(listing).await;
    eventually(async || frontend.get("/stats").await.ok()["total"]["closed"]["count"] == 1).await;
}

#[tokio::test]
#[ignore = "needs pgbouncer 1.21 or later, in TASKLEDGER_TEST_PGBOUNCER"]
async fn through_pgbouncer_in_transaction_mode() {
    let host = Host::usual("echo '\"ledger\" \"\"' > users").await;
    let (_postgres, port) = host.postgres("primary", "").await;
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = $PORT\nunix_socket_dir =\n\
         auth_type = trust\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 4\nmax_prepared_statements = 200"
    );
    let (_pgbouncer, port) = host
        .listening(&format!(
            "echo \"{settings}\" > ini && exec {} ini",
            std::env::var("TASKLEDGER_TEST_PGBOUNCER").unwrap()
        ))
        .await;
    let url = url(port);
    let (one, other) = tokio::join!(host.serve(&url), host.serve(&url));
    exercise(&one, &other).await;
    // Transactions that stay open each meet another of the pooler's connections, as another application's would.
    let mut others = Vec::new();
    for _ in 0..3 {
        let mut db = taskledger::store::connect(&url.parse().unwrap()).await.unwrap();
        // The pooler itself sets these four for each client.
        let changed = "begin; select name from pg_settings where source = 'session'
            and name not in ('application_name', 'client_encoding', 'DateStyle', 'TimeZone')";
        assert!(sqlx::raw_sql(changed).fetch_all(&mut db).await.unwrap().is_empty());
        others.push(db);
    }
}

#[tokio::test]
#[ignore = "needs openssl"]
async fn over_tls_with_the_certificate_checked() {
    let certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=authority -keyout ca.key -out ca.crt \
        && openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:false \
            -CA ca.crt -CAkey ca.key -keyout primary/server.key -out primary/server.crt && echo 'hostssl all all all trust' > primary/pg_hba.conf";
    let host = Host::usual(certify).await;
    let (_postgres, port) = host.postgres("primary", "-c ssl=on").await;
    let verified = format!("{}?sslmode=verify-full", url(port));
    Ran::of(process::serve(host.folder.path()).env("TASKLEDGER_DATABASE_URL", &verified))
        .await
        .failed(1, "certificate");
    let served = host.serve(&format!("{verified}&sslrootcert={}/ca.crt", host.folder.path().display())).await;
    exercise(&served, &served).await;
}

#[tokio::test]
#[ignore = "needs pg_basebackup"]
async fn across_the_promotion_of_a_synchronous_standby() {
    let host = Host::usual("true").await;
    let (mut primary, port) = host.postgres("primary", "-c synchronous_standby_names=*").await;
    Ran::of(&mut host.command(&format!("pg_basebackup -h 127.0.0.1 -p {port} -U ledger -D standby -R -c fast")))
        .await
        .ok();
    let (_standby, standby_port) = host.postgres("standby", "").await;
    let address = Proxy::start(Target::Tcp(([127, 0, 0, 1], port).into())).await;
    let served = host.serve(&url(address.address.port())).await;
    let admin = &served.admin;
    let mut acknowledged = Vec::new();
    let writing = async {
        while acknowledged.len() < 300 {
            let id = format!("t{}", acknowledged.len());
            let reply = admin.keyed(&id).create(&id, json!({})).await;
            assert!(matches!(reply.status, 201 | 503), "{}", reply.text);
            acknowledged.extend((reply.status == 201).then_some(id));
        }
    };
    let failing_over = async {
        eventually(async || admin.get("/tasks/t100").await.status == 200).await;
        process::signal(primary.id().unwrap(), Signal::SIGQUIT);
        primary.wait().await.unwrap();
        // The address moves first, so for a moment the ledger talks to a standby that refuses writes.
        address.retarget(Target::Tcp(([127, 0, 0, 1], standby_port).into()));
        Ran::of(&mut host.command("pg_ctl -D standby promote")).await.ok();
    };
    tokio::join!(writing, failing_over);
    // For a moment, a read can still meet a pooled connection to the old primary.
    let mut feed = Value::Null;
    eventually(async || {
        feed = admin.get("/events?limit=500").await.body;
        feed["items"].as_array().is_some_and(|items| items.len() >= acknowledged.len())
    })
    .await;
    assert_eq!(column(&feed, "task_id"), acknowledged);
    Ran::of(process::taskledger(host.folder.path()).args(["verify", "--database-url", &url(standby_port)])).await.ok();
}

#[tokio::test]
#[ignore = "needs PostgreSQL 18's programs, in TASKLEDGER_TEST_PG18"]
async fn a_backup_crosses_major_versions_both_ways() {
    let shell = Shell::of(&Agent::new("", ""));
    let newest = std::env::var("TASKLEDGER_TEST_PG18").unwrap();
    let served = Served::start(&mut process::serve(shell.home.path())).await;
    exercise(&served, &served).await;
    served.stop(Signal::SIGTERM).await;
    let moving = format!(
        "taskledger backup one && TASKLEDGER_PG_BIN={newest} sh -c 'taskledger restore one --data-dir new && taskledger backup two --data-dir new' \
         && taskledger restore two --data-dir back && taskledger verify --data-dir back && cat new/postgres/data/PG_VERSION"
    );
    assert!(shell.run(&moving).await.ok().ends_with("of 2 tasks: 0 faults.\n18\n"));
    assert_ne!(shell.read("back/postgres/data/PG_VERSION"), "18\n");
}

#[tokio::test]
#[ignore = "needs root, to mount a small disk"]
async fn a_full_disk_gives_errors_and_no_damage() {
    let shell = Shell::of(&Agent::new("", ""));
    // In a mount namespace of its own, so the disk goes away with the server.
    let on_small_disk = "mkdir data && exec unshare -m sh -c 'mount -t tmpfs -o size=90m tmpfs data && head -c 30m /dev/zero > data/ballast && exec taskledger serve'";
    let mut command = shell.command(on_small_disk);
    let served = Served::start(
        command
            .env("TASKLEDGER_LISTEN", "127.0.0.1:0")
            .env("TASKLEDGER_ADMIN_TOKEN", ADMIN_TOKEN)
            .stderr(Stdio::null()),
    )
    .await;
    let admin = &served.admin;
    let mut acknowledged = Vec::new();
    let bulk = || json!({"artifacts": (0..20).map(|_| json!({"ref": (0..900).map(|_| format!("{:x}", rand::random::<u128>())).collect::<String>()})).collect::<Vec<_>>()});
    for id in (0..500).map(|number| format!("t{number}")) {
        let reply = admin.create(&id, bulk()).await;
        if reply.status != 201 {
            reply.refused(503, "unavailable");
            break;
        }
        acknowledged.push(id);
    }
    assert!((1..500).contains(&acknowledged.len()));
    let inside = format!("nsenter -m -t {}", served.child.id().unwrap());
    shell.run(&format!("{inside} mount -o remount,size=400m $HOME/data")).await.ok();
    eventually(async || admin.keyed("k").create("afterwards", json!({})).await.status == 201).await;
    let stored = column(&admin.all("/tasks?limit=500").await.into(), "task_id");
    assert!(acknowledged.iter().all(|id| stored.contains(id)));
    shell.run(&format!("{inside} taskledger verify")).await.ok();
    served.stop(Signal::SIGTERM).await;
}

#[tokio::test]
#[ignore = "takes the 30 s that the server allows"]
async fn slow_and_idle_connections_are_dropped() {
    let app = App::start().await;
    let slow_body = format!(
        "POST /tasks HTTP/1.1\r\nauthorization: Bearer {}\r\nexpect: 100-continue\r\ncontent-length: 99\r\n\r\ngoal",
        app.backend.token
    );
    let mut streams = Vec::new();
    for opening in ["", "GET /healthz HTTP/1.1\r\nhost", &slow_body] {
        streams.push(tokio::net::TcpStream::connect(app.server.address).await.unwrap());
        streams.last_mut().unwrap().write_all(opening.as_bytes()).await.unwrap();
    }
    streams[2].read_exact(&mut [0; 12]).await.unwrap();
    let started = tokio::time::Instant::now();
    for stream in &mut streams {
        let _ = stream.read_to_end(&mut Vec::new()).await;
    }
    assert!(started.elapsed().as_secs().abs_diff(30) < 10);
}
