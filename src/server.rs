//! One replica: the ledger, its background work and its listener, started and drained together.

use crate::background;
use crate::doors::http::response::holding;
use crate::doors::{a2a, board, mcp, rest};
use crate::heavy;
use crate::ledger::{Ledger, Settings};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use sqlx::postgres::PgConnectOptions;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

const MAX_CONNECTIONS: u32 = 10_000;
/// For a connection that is idle, slow with its headers, or not reading what it is sent.
const CONNECTION_PATIENCE: Duration = Duration::from_secs(30);
const DRAIN_TIME: Duration = Duration::from_secs(8);

pub struct Server {
    pub address: SocketAddr,
    pub ledger: Ledger,
    accepting: JoinHandle<()>,
    background: JoinSet<()>,
    stop_background: CancellationToken,
}

pub fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

impl Server {
    pub async fn start(
        listener: TcpListener,
        database: &PgConnectOptions,
        settings: Settings,
    ) -> anyhow::Result<Server> {
        let address = listener.local_addr()?;
        let ledger = Ledger::open(database, settings, url_of(address)).await?;
        let stop_background = CancellationToken::new();
        Ok(Server {
            address,
            background: background::start(&ledger, &stop_background),
            accepting: tokio::spawn(accept(listener, ledger.clone())),
            ledger,
            stop_background,
        })
    }

    pub fn url(&self) -> String {
        url_of(self.address)
    }

    /// Stops listening, ends the waits, and lets the requests under way finish.
    pub async fn drain(self) {
        self.ledger.draining.cancel();
        let _ = timeout(DRAIN_TIME, self.accepting).await;
        self.stop_background.cancel();
        let closing = async {
            self.background.join_all().await;
            self.ledger.close().await;
        };
        let _ = timeout(Duration::from_secs(3), closing).await;
    }
}

fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

fn router(ledger: Ledger) -> axum::Router {
    let doors = rest::routes().merge(mcp::routes(&ledger)).merge(a2a::routes()).merge(board::routes());
    doors.fallback(rest::no_such_path).method_not_allowed_fallback(rest::no_such_method).with_state(ledger)
}

/// Ends once the ledger drains and every connection has closed.
async fn accept(listener: TcpListener, ledger: Ledger) {
    let router = router(ledger.clone());
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS as usize));
    let accepting = async {
        while let Ok(slot) = slots.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let serving = serve(stream, router.clone(), ledger.draining.clone());
                    tokio::spawn(async move {
                        serving.await;
                        drop(slot);
                    });
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    ledger.draining.run_until_cancelled(accepting).await;
    drop(listener);
    let _all_closed = slots.acquire_many(MAX_CONNECTIONS).await;
}

async fn serve(stream: TcpStream, router: axum::Router, draining: CancellationToken) {
    let _ = stream.set_nodelay(true);
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_user_timeout(Some(CONNECTION_PATIENCE));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(CONNECTION_PATIENCE).max_buf_size(128 * 1024);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        let answering = heavy::movable(router.call(request));
        async {
            let (response, turn) = answering.await;
            response.map(|response| holding(response, turn))
        }
    });
    let mut connection = std::pin::pin!(http.serve_connection(TokioIo::new(stream), service));
    // A token of its own, so that busy connections do not share one lock.
    if draining.child_token().run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
