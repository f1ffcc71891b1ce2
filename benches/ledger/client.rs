//! A light HTTP/1.1 client on one connection: it shares the cores with the server and PostgreSQL.

use serde_json::Value;
use std::io::Write;
use std::net::SocketAddr;
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub struct Connection {
    stream: TcpStream,
    buffer: Vec<u8>,
    /// Sent with every request, each ending in CRLF.
    pub headers: String,
}

/// Where the body starts, and its length, once the head is whole.
pub fn framing(message: &[u8]) -> Option<(usize, usize)> {
    let end = memchr::memmem::find(message, b"\r\n\r\n")?;
    let length = memchr::memmem::find(&message[..end], b"content-length: ").map_or(0, |at| {
        message[at + 16..]
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .fold(0, |length, digit| length * 10 + usize::from(digit - b'0'))
    });
    Some((end + 4, length))
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Connection {
        let stream = TcpStream::connect(address).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Connection { stream, buffer: Vec::new(), headers: String::new() }
    }

    /// `route` is a method and a path. A write gets a fresh idempotency key. Any status but 2xx ends the benchmark.
    pub async fn send(&mut self, token: &str, route: &str, body: &str) -> &str {
        let buffer = &mut self.buffer;
        let headers = &self.headers;
        buffer.clear();
        write!(buffer, "{route} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n{headers}").unwrap();
        if !route.starts_with("GET") {
            let key = rand::random::<u128>();
            let length = body.len();
            let syntax = if body.starts_with("---") { "yaml" } else { "json" };
            write!(
                buffer,
                "idempotency-key: {key:x}\r\ncontent-type: application/{syntax}\r\ncontent-length: {length}\r\n"
            )
            .unwrap();
        }
        write!(buffer, "\r\n{body}").unwrap();
        self.stream.write_all(buffer).await.unwrap();
        buffer.clear();
        let start = loop {
            buffer.reserve(4096);
            assert!(self.stream.read_buf(buffer).await.unwrap() > 0, "{route}: the server hung up");
            if let Some((start, _)) = framing(buffer).filter(|(start, length)| buffer.len() >= start + length) {
                break start;
            }
        };
        assert!(buffer[9] == b'2', "{route}: {}", String::from_utf8_lossy(buffer));
        std::str::from_utf8(&buffer[start..]).unwrap()
    }

    /// Opens a stream, and reads it away for as long as it lasts.
    pub async fn follow(mut self, token: &str, path: &str) {
        let accept = "accept: text/event-stream";
        let request =
            format!("GET {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {token}\r\n{accept}\r\n\r\n");
        self.stream.write_all(request.as_bytes()).await.unwrap();
        tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await.unwrap();
    }

    pub async fn json(&mut self, token: &str, route: &str, body: Value) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        serde_json::from_str(self.send(token, route, &body).await).unwrap_or_default()
    }

    pub async fn timed(&mut self, token: &str, route: &str, body: &str) -> Duration {
        let started = Instant::now();
        self.send(token, route, body).await;
        started.elapsed()
    }

    /// The median of `count` GETs, in milliseconds.
    pub async fn median_get(&mut self, token: &str, count: usize, path: &str) -> f64 {
        let mut times = Times::default();
        for _ in 0..count {
            times.0.push(self.timed(token, &format!("GET {path}"), "").await);
        }
        times.median()
    }
}

#[derive(Default)]
pub struct Times(pub Vec<Duration>);

impl Times {
    /// In milliseconds.
    pub fn percentile(&mut self, share: f64) -> f64 {
        self.0.sort_unstable();
        self.0[((self.0.len() - 1) as f64 * share).round() as usize].as_secs_f64() * 1e3
    }

    pub fn median(&mut self) -> f64 {
        self.percentile(0.5)
    }
}
