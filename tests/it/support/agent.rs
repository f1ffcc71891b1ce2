use super::{ADMIN_TOKEN, Value, json, merged};
use reqwest::RequestBuilder;
use reqwest::header::HeaderMap;

#[derive(Clone)]
pub struct Agent {
    pub url: String,
    pub token: String,
    pub token_id: String,
    headers: Vec<(&'static str, String)>,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

impl Reply {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{} {}", self.status, self.text);
        self.body
    }

    /// Also checks that the refusal is a whole problem document.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str) -> Value {
        assert_eq!((self.status, self.body["code"].as_str()), (status, Some(code)), "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(
            self.body["status"] == status && self.body["changed"].is_boolean() && self.body["title"].is_string(),
            "{}",
            self.text
        );
        self.body
    }

    /// Asserts a 422 `invalid_input` whose detail holds `words`.
    #[track_caller]
    pub fn invalid(self, words: &str) {
        let problem = self.refused(422, "invalid_input");
        assert!(problem["detail"].as_str().unwrap().contains(words), "expected `{words}` in {}", problem["detail"]);
    }

    pub async fn of(request: RequestBuilder) -> Reply {
        let response = request.send().await.unwrap();
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let text = response.text().await.unwrap();
        Reply { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text }
    }
}

impl Agent {
    pub fn new(url: &str, token: &str) -> Agent {
        let http =
            taskledger::outbound::client().no_proxy().tls_certs_only([]).redirect(reqwest::redirect::Policy::none());
        Agent {
            url: url.into(),
            token: token.into(),
            token_id: String::new(),
            headers: vec![],
            http: http.build().unwrap(),
        }
    }

    pub fn with(&self, header: &'static str, value: &str) -> Agent {
        let mut agent = self.clone();
        agent.headers.push((header, value.into()));
        agent
    }

    pub fn instance(&self, name: &str) -> Agent {
        self.with("taskledger-instance", name)
    }

    pub fn keyed(&self, key: &str) -> Agent {
        self.with("idempotency-key", key)
    }

    pub fn at(&self, url: &str) -> Agent {
        Agent { url: url.into(), ..self.clone() }
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        let request = self.http.request(method.parse().unwrap(), format!("{}{path}", self.url));
        let request = if self.token.is_empty() { request } else { request.bearer_auth(&self.token) };
        self.headers.iter().fold(request, |request, (name, value)| request.header(*name, value))
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::of(self.request("GET", path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::of(self.request("POST", path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        Reply::of(self.request("PUT", path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::of(self.request("DELETE", path)).await
    }

    /// As `curl --data-binary` sends it.
    pub async fn post_text(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        Reply::of(
            self.request("POST", path)
                .header("content-type", "application/x-www-form-urlencoded")
                .body(body.as_ref().to_vec()),
        )
        .await
    }

    /// Every item of a list, over all its pages. `path` must have a query.
    pub async fn all(&self, path: &str) -> Vec<Value> {
        let mut items = Vec::new();
        let mut cursor = String::new();
        loop {
            let page = self.get(&format!("{path}&cursor={cursor}")).await.ok();
            items.extend(page["items"].as_array().unwrap().clone());
            match page["next_cursor"].as_str() {
                Some(next) => cursor = next.into(),
                None => return items,
            }
        }
    }

    /// A command at the task's current version.
    pub async fn send(&self, task: &str, command: &str, body: Value) -> Reply {
        let admin = Agent { token: ADMIN_TOKEN.into(), headers: vec![], ..self.clone() };
        let version = admin.get(&format!("/tasks/{task}")).await.ok()["version"].clone();
        self.note(task, command, merged(json!({"expected_version": version}), body)).await
    }

    /// A write to a task, as it is.
    pub async fn note(&self, task: &str, what: &str, body: Value) -> Reply {
        self.post(&format!("/tasks/{task}/{what}"), body).await
    }

    pub async fn create(&self, id: &str, body: Value) -> Reply {
        self.post("/tasks", merged(json!({"task_id": id, "goal": "Fix it"}), body)).await
    }

    /// Accepts and starts.
    pub async fn take(&self, task: &str) -> Value {
        self.send(task, "accept", json!({"transition": "IN_PROGRESS"})).await.ok()
    }

    pub async fn inbox(&self) -> Vec<String> {
        super::column(&self.get("/inbox").await.ok(), "task_id")
    }

    pub async fn may(&self, task: &str, tool: &str) -> bool {
        self.post("/authorize", json!({"task_id": task, "tool": tool})).await.ok()["allowed"] == true
    }

    pub async fn context(&self, task: &str, query: &str) -> String {
        let reply = self.get(&format!("/tasks/{task}/context?{query}")).await;
        assert_eq!(reply.status, 200, "{}", reply.text);
        reply.text
    }

    /// As the admin: sets a role, and gives a caller of it.
    pub async fn role(&self, name: &str, settings: Value) -> Agent {
        self.put(&format!("/roles/{name}"), merged(json!({"can_handoff_to": ["*"]}), settings)).await.ok();
        self.token(json!({"role": name})).await
    }

    /// As the admin: another caller.
    pub async fn token(&self, wanted: Value) -> Agent {
        let issued = self.post("/tokens", wanted).await.ok();
        let [token, token_id] = ["token", "id"].map(|field| issued[field].as_str().unwrap().to_owned());
        Agent { token, token_id, headers: vec![], ..self.clone() }
    }

    pub async fn standard_roles(&self) -> (Agent, Agent) {
        let scope = json!({"allowed_repositories": ["backend-*"], "allowed_tools": ["*"], "allowed_resources": ["*"]});
        (self.role("frontend-agent", json!({})).await, self.role("backend-agent", json!({"scope": scope})).await)
    }
}
