//! A webhook receiver and an SSE reader, which only write down what they hear.

use super::text;
use crate::support::*;
use axum::http::{HeaderMap, StatusCode};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::watch;

type Calls = Vec<(String, u64, String, bool)>;

/// The calls so far, and how many more are to fail.
#[derive(Clone, Default)]
pub struct Receiver(Arc<Mutex<(Calls, usize)>>);

impl Receiver {
    pub async fn subscribe(admin: &Agent, types: Value) -> Receiver {
        let receiver = Receiver::default();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        admin
            .post(
                "/subscriptions",
                json!({"url": format!("http://{}/", listener.local_addr().unwrap()), "types": types}),
            )
            .await
            .ok();
        let shared = receiver.0.clone();
        let receive = move |headers: HeaderMap, body: String| {
            let (event, id): (Value, _) =
                (serde_json::from_str(&body).unwrap(), headers["webhook-id"].to_str().unwrap().into());
            let (calls, failures) = &mut *shared.lock().unwrap();
            calls.push((text(&event["subject"]), event["data"]["seq"].as_u64().unwrap(), id, *failures == 0));
            let status = if *failures == 0 { StatusCode::NO_CONTENT } else { StatusCode::BAD_GATEWAY };
            *failures = failures.saturating_sub(1);
            std::future::ready(status)
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
        receiver
    }

    pub fn fail_next(&self, count: usize) {
        self.0.lock().unwrap().1 = count;
    }

    pub fn heard(&self) -> Calls {
        self.0.lock().unwrap().0.clone()
    }
}

pub struct Reader(watch::Receiver<Vec<(String, u64)>>);

impl Reader {
    /// Whenever its stream ends, it goes on at the next replica with its `Last-Event-ID`.
    pub fn follow(urls: Vec<String>) -> Reader {
        let (heard, reader) = watch::channel(Vec::new());
        tokio::spawn(async move {
            let mut last_id = String::new();
            for url in urls.iter().cycle() {
                let agent =
                    Agent::new(url, ADMIN_TOKEN).with("accept", "text/event-stream").with("last-event-id", &last_id);
                let mut stream = agent.request("GET", "/events").send().await.ok();
                let mut unread = String::new();
                while let Some(Ok(Some(piece))) =
                    futures_util::future::OptionFuture::from(stream.as_mut().map(|stream| stream.chunk())).await
                {
                    unread += std::str::from_utf8(&piece).unwrap();
                    let whole: String = unread.drain(..unread.rfind("\n\n").map_or(0, |end| end + 2)).collect();
                    for (id, data) in
                        whole.split("\n\n").filter_map(|frame| frame.strip_prefix("id: ")?.split_once("\ndata: "))
                    {
                        let notice: Value = serde_json::from_str(data).unwrap();
                        heard.send_modify(|heard| {
                            heard.push((text(&notice["task_id"]), notice["seq"].as_u64().unwrap()))
                        });
                        last_id = id.into();
                    }
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        Reader(reader)
    }

    pub async fn until_at(&self, count: usize) {
        self.0.clone().wait_for(|heard| heard.len() >= count).await.unwrap();
    }

    pub fn heard(&self) -> Vec<(String, u64)> {
        self.0.borrow().clone()
    }
}
