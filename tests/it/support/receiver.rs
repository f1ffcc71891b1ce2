//! A loopback server for webhooks and gates, whose answers the test gives.

use super::Value;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use std::time::Duration;
use tokio::sync::{mpsc, oneshot};

pub struct Receiver {
    pub url: String,
    calls: mpsc::UnboundedReceiver<Received>,
}

/// Answered with 204 when dropped, unless the test answers it.
pub struct Received {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
    answer: oneshot::Sender<Response>,
}

impl Received {
    pub fn answer(self, status: u16, rest: impl IntoResponse) {
        let _ = self.answer.send((StatusCode::from_u16(status).unwrap(), rest).into_response());
    }

    pub fn id(&self) -> String {
        self.headers["webhook-id"].to_str().unwrap().into()
    }

    pub fn verifies_with(&self, secret: &Value) -> bool {
        standardwebhooks::Webhook::new(secret.as_str().unwrap())
            .unwrap()
            .verify(self.text.as_bytes(), &self.headers)
            .is_ok()
    }
}

impl Receiver {
    pub async fn start() -> Receiver {
        let (sender, calls) = mpsc::unbounded_channel();
        let receive = move |uri, headers, text: String| {
            let (answer, answered) = oneshot::channel();
            let _ = sender.send(Received {
                uri,
                headers,
                body: serde_json::from_str(&text).unwrap_or_default(),
                text,
                answer,
            });
            async { answered.await.unwrap_or_else(|_| StatusCode::NO_CONTENT.into_response()) }
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
        Receiver { url, calls }
    }

    pub async fn next(&mut self) -> Received {
        self.within(Duration::from_secs(30)).await.expect("a call comes")
    }

    pub async fn within(&mut self, time: Duration) -> Option<Received> {
        tokio::time::timeout(time, self.calls.recv()).await.ok().flatten()
    }
}
