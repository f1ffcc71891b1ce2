//! A loopback proxy that cuts, stalls and loses what passes through it.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UnixStream};
use tokio::sync::watch;

#[derive(Clone)]
pub enum Target {
    Tcp(SocketAddr),
    Postgres(PathBuf),
}

#[derive(Clone)]
pub struct Proxy {
    pub address: SocketAddr,
    shared: Arc<Shared>,
}

struct Shared {
    target: Mutex<Target>,
    cuts: watch::Sender<()>,
    is_stalled: watch::Sender<bool>,
    /// What marks a request, and how many more of those lose their reply.
    losing: Mutex<(&'static [u8], usize)>,
}

impl Proxy {
    pub async fn start(target: Target) -> Proxy {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let shared = Arc::new(Shared {
            target: target.into(),
            cuts: Default::default(),
            is_stalled: Default::default(),
            losing: Default::default(),
        });
        let proxy = Proxy { address: listener.local_addr().unwrap(), shared: shared.clone() };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(connect(client, shared.clone()));
            }
        });
        proxy
    }

    pub fn retarget(&self, target: Target) {
        *self.shared.target.lock().unwrap() = target;
    }

    /// Drops every open connection.
    pub fn cut(&self) {
        self.shared.cuts.send_replace(());
    }

    pub fn stall(&self, is_stalled: bool) {
        self.shared.is_stalled.send_replace(is_stalled);
    }

    /// The next requests that hold `marker` get through, and their connections drop as the reply comes back.
    pub fn lose_replies_to(&self, marker: &'static [u8], count: usize) {
        *self.shared.losing.lock().unwrap() = (marker, count);
    }

    pub fn replies_left_to_lose(&self) -> usize {
        self.shared.losing.lock().unwrap().1
    }
}

async fn connect(client: TcpStream, shared: Arc<Shared>) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    let target = shared.target.lock().unwrap().clone();
    match target {
        Target::Tcp(address) => {
            let server = TcpStream::connect(address).await?;
            server.set_nodelay(true)?;
            relay(client, server, &shared).await
        }
        Target::Postgres(folder) => {
            relay(client, UnixStream::connect(folder.join(".s.PGSQL.5432")).await?, &shared).await
        }
    }
}

async fn relay(client: TcpStream, server: impl AsyncRead + AsyncWrite, shared: &Shared) -> std::io::Result<()> {
    let (from_client, to_client) = client.into_split();
    let (from_server, to_server) = tokio::io::split(server);
    let is_doomed = AtomicBool::new(false);
    let mut cuts = shared.cuts.subscribe();
    let watch_for_marker = |bytes: &[u8]| {
        let (marker, count) = &mut *shared.losing.lock().unwrap();
        if *count > 0 && memchr::memmem::find(bytes, marker).is_some() {
            *count -= 1;
            is_doomed.store(true, Ordering::Relaxed);
        }
        true
    };
    tokio::select! {
        ended = copy(from_client, to_server, shared, watch_for_marker) => ended,
        ended = copy(from_server, to_client, shared, |_| !is_doomed.load(Ordering::Relaxed)) => ended,
        _ = cuts.changed() => Ok(()),
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    shared: &Shared,
    passes: impl Fn(&[u8]) -> bool,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 32 * 1024];
    let mut is_stalled = shared.is_stalled.subscribe();
    loop {
        let count = from.read(&mut buffer).await?;
        let _ = is_stalled.wait_for(|is_stalled| !is_stalled).await.map(drop);
        if count == 0 || !passes(&buffer[..count]) {
            return Ok(());
        }
        to.write_all(&buffer[..count]).await?;
    }
}
