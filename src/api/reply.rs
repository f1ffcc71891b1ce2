//! What an operation answers with: a typed view, which a door either sends on or takes as it is.

use super::views::*;
use crate::domain::attachment::Attachment;
use crate::domain::authority::Ruling;
use crate::domain::decide::Answer;
use crate::domain::evidence::{Deployment, Evidence, Merge, Report};
use crate::domain::refusal::Result;
use crate::domain::room::json_bytes;
use crate::to_json;
use futures_util::stream::BoxStream;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Serialize;
use serde_json::Value;
use std::any::Any;

pub enum Content {
    Json(String),
    Markdown(String),
    File(Attachment, Pieces),
    Empty,
}

type Pieces = BoxStream<'static, Result<Vec<u8>>>;

/// A file, whose bytes are read as they are sent.
pub struct Download {
    pub attachment: Attachment,
    pub open: Box<dyn Fn() -> Pieces + Send>,
}

impl View for Download {
    fn content(&self) -> Content {
        Content::File(self.attachment.clone(), (self.open)())
    }
}

impl JsonSchema for Download {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Download".into()
    }
    fn inline_schema() -> bool {
        true
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "binary"})
    }
}

pub trait View: Any + Send {
    fn content(&self) -> Content;
}

macro_rules! json_views {
    ($($view:ty),+) => {
        $(impl View for $view {
            fn content(&self) -> Content {
                Content::Json(to_json(self))
            }
        })+
    };
}

/// For views that can be as large as a task. A buffer that grew would hold such a one twice for a moment.
fn measured(view: &impl Serialize) -> Content {
    let mut json = Vec::with_capacity(json_bytes(view) + "\n".len());
    serde_json::to_writer(&mut json, view).expect("views have only text keys");
    Content::Json(String::from_utf8(json).expect("JSON is UTF-8"))
}

impl View for TaskView {
    fn content(&self) -> Content {
        measured(self)
    }
}

impl View for OfferedPacket {
    fn content(&self) -> Content {
        measured(self)
    }
}

json_views!(Answer, Me, Ruling, Stats, Report, Deployment, Merge, Evidence);
json_views!(SessionView, LoginLink, RoleView, ScopeView, IssuedToken, IssuedSubscription, Delivery);
json_views!(Applied, Redacted, Attachment, Excerpt, Trial);

impl<T: Serialize + Send + 'static> View for Page<T> {
    fn content(&self) -> Content {
        Content::Json(to_json(self))
    }
}

impl View for () {
    fn content(&self) -> Content {
        Content::Empty
    }
}

impl<T: View> View for Option<T> {
    fn content(&self) -> Content {
        self.as_ref().map_or(Content::Empty, View::content)
    }
}

impl View for Context {
    fn content(&self) -> Content {
        match self {
            Context::Json(pack) => Content::Json(to_json(pack)),
            Context::Markdown(text) => Content::Markdown(text.clone()),
        }
    }
}

pub struct Reply(Box<dyn View>);

impl Reply {
    pub fn new(view: impl View) -> Self {
        Reply(Box::new(view))
    }

    pub fn content(&self) -> Content {
        self.0.content()
    }

    /// For a door that knows which operation it called. Any other type than that operation's is a bug in the door.
    pub fn into_view<T: View>(self) -> T {
        let view: Box<dyn Any> = self.0;
        *view.downcast().unwrap_or_else(|_| panic!("the operation does not give a {}", std::any::type_name::<T>()))
    }

    /// No content is null, Markdown a string, and a file its description.
    pub fn into_value(self) -> Value {
        match self.content() {
            Content::Json(json) => serde_json::from_str(&json).expect("it was just written"),
            Content::Markdown(text) => text.into(),
            Content::File(attachment, _) => serde_json::json!(attachment),
            Content::Empty => Value::Null,
        }
    }
}
