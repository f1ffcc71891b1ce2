//! A signed-in person's request, and the calls that a page makes in their name.

use super::{cookies, login, widgets};
use crate::api::reply::{Reply, View};
use crate::api::views::{Page, Teammate};
use crate::domain::attachment::MAX_ATTACHMENT_BYTES;
use crate::domain::refusal::{Code, Result};
use crate::doors::http::request::{Incoming, Pieces, upload};
use crate::ledger::{Call, Ledger, sessions};
use crate::operations::{self, Operation};
use axum::response::{IntoResponse, Redirect, Response};
use futures_util::{StreamExt, TryStreamExt};
use maud::{Markup, html};
use serde_json::{Map, Value, json};

/// A cookie holds about 4,000.
const SENT_BYTES: usize = 3500;

/// A form's or a query's fields, in order.
#[derive(Debug, Clone, Default)]
pub struct Fields(pub Vec<(String, String)>);

impl Fields {
    pub fn parse(encoded: &[u8]) -> Fields {
        // Browsers send every line break as CRLF.
        let field = |(name, value): (_, std::borrow::Cow<str>)| (String::from(name), value.replace("\r\n", "\n"));
        Fields(url::form_urlencoded::parse(encoded).map(field).collect())
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    /// `None` if it is blank.
    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.get(name).trim()).filter(|value| !value.is_empty())
    }

    pub fn add(&mut self, name: impl Into<String>, value: impl ToString) {
        self.0.push((name.into(), value.to_string()));
    }
}

pub struct Visit {
    pub ledger: Ledger,
    pub call: Call,
    pub session: String,
    pub path: Map<String, Value>,
    /// The query's for a GET, and the form's for a POST.
    pub fields: Fields,
    /// What [`Visit::done`] left for this page.
    pub sent: Fields,
    /// Where the feed stood before the page was read.
    pub cursor: String,
    pub last_event_id: Option<String>,
    csrf_token: String,
}

impl Visit {
    pub async fn admit(ledger: &Ledger, incoming: &mut Incoming) -> Result<Visit> {
        let session = cookies::SESSION.read(incoming).unwrap_or_default().to_owned();
        let cursor = operations::feed::current_cursor(ledger);
        let (call, csrf_token) = sessions::resume(ledger, &session).await?;
        incoming.attribute_to(&call);
        let is_post = !incoming.parts.method.is_safe();
        if is_post && incoming.is_from_another_site() {
            return Err(Code::Forbidden.because("This form did not come from the board."));
        }
        let fields = match incoming.header("content-type").and_then(|kind| multer::parse_boundary(kind).ok()) {
            Some(boundary) if is_post => with_file(incoming.pieces(ledger, &call).await?, boundary, &call)
                .await
                .map_err(|_| Code::MalformedBody.because("The form did not arrive whole."))?,
            _ => {
                let body = incoming.bytes(ledger, &call).await?;
                Fields::parse(if is_post { &body } else { incoming.parts.uri.query().unwrap_or_default().as_bytes() })
            }
        };
        Ok(Visit {
            path: incoming.path_params().await?,
            sent: Fields::parse(cookies::SENT.read(incoming).unwrap_or_default().as_bytes()),
            last_event_id: incoming.header("last-event-id").map(Into::into),
            ledger: ledger.clone(),
            call,
            session,
            fields,
            cursor,
            csrf_token,
        })
    }

    pub fn segment(&self, name: &str) -> &str {
        self.path.get(name).and_then(Value::as_str).unwrap_or_default()
    }

    pub fn is_admin(&self) -> bool {
        self.call.caller.role == crate::domain::team::ADMIN
    }

    /// Calls an operation that gives a `T`, as the person who is signed in.
    pub async fn read<T: View>(&self, operation: &str, arguments: Value) -> Result<T> {
        Ok(operations::named(operation).invoke_flat(&self.ledger, self.call.another(), arguments).await?.into_view())
    }

    /// The roles that a form can name.
    pub async fn teammates(&self) -> Result<Vec<Teammate>> {
        let mut teammates = Vec::new();
        let mut cursor = None;
        loop {
            let page: Page<Teammate> = self.read("team", json!({"limit": 500, "cursor": cursor})).await?;
            teammates.extend(page.items);
            cursor = page.next_cursor;
            if cursor.is_none() {
                return Ok(teammates);
            }
        }
    }

    /// The inputs that [`Visit::write`] and [`Visit::done`] read. `back` is where the form leads.
    pub fn form_marks(&self, back: &str) -> Markup {
        html! {
            input type="hidden" name="_csrf" value=(self.csrf_token);
            input type="hidden" name="_key" value=(format!("{:x}", rand::random::<u128>()));
            input type="hidden" name="_back" value=(back);
        }
    }

    /// Calls an operation for the form that was sent, with the path's parameters.
    pub async fn write(&self, operation: &Operation, mut arguments: Map<String, Value>) -> Result<Reply> {
        if self.fields.get("_csrf") != self.csrf_token {
            let role = &self.call.caller.role;
            return Err(Code::Forbidden.because(format!(
                "This form is from another sign-in, so nothing was sent. You are now {role}: send it again to act as that."
            )));
        }
        let mut call = self.call.another();
        call.upload = self.call.upload.lock().unwrap().take().into();
        // A double click is one write.
        self.fields.all("_key").try_for_each(|key| call.set_idempotency_key(key))?;
        arguments
            .extend(self.path.clone().into_iter().filter(|(name, _)| operation.params.shape().field(name).is_some()));
        operation.invoke_flat(&self.ledger, call, arguments).await
    }

    pub fn back(&self) -> Option<&str> {
        login::on_board(self.fields.get("_back"))
    }

    /// Leads on from the form at `action`, whose draft the next page drops. That page shows the `notes`.
    pub fn done(&self, action: &str, next: Option<&str>, notes: &[String]) -> Response {
        let mut response = Redirect::to(next.or(self.back()).unwrap_or("/board")).into_response();
        let mut sent = widgets::query([("form", action)]);
        for note in notes.iter().map(|note| widgets::query([("note", &*widgets::start_of(note, 350))])) {
            if sent.len() + note.len() < SENT_BYTES {
                sent += &format!("&{note}");
            }
        }
        cookies::SENT.set(&mut response, &sent, false);
        response
    }
}

/// Reads a form as far as its file, which comes last and is left in `call` to be streamed. The file's name is a field.
async fn with_file(body: Pieces, boundary: String, call: &Call) -> multer::Result<Fields> {
    const MOST_FIELDS: usize = 16;
    // With room to spare, so that it is the operation that refuses a file which is too large.
    let most = MAX_ATTACHMENT_BYTES * 2;
    let limits = multer::SizeLimit::new().whole_stream(most).per_field(4096).for_field("file", most);
    let mut form = multer::Multipart::with_constraints(body, boundary, multer::Constraints::new().size_limit(limits));
    let mut fields = Fields::default();
    while fields.0.len() < MOST_FIELDS
        && let Some(field) = form.next_field().await?
    {
        if let Some(name) = field.file_name() {
            fields.add("name", name);
            *call.upload.lock().unwrap() = Some(upload(field.map_err(std::io::Error::other).boxed()));
            break;
        }
        fields.add(field.name().unwrap_or_default().to_owned(), field.text().await?);
    }
    Ok(fields)
}
