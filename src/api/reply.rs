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
use std::io::Write;

pub enum Content {
    Json(Box<dyn Json>),
    Markdown(String),
    File(Attachment, Pieces),
    Empty,
}

/// A view that is yet to be written out, in whichever way suits the door and its size.
pub trait Json: Send {
    fn text(&self) -> String;
    fn value(&self) -> Value;
    fn length(&self) -> usize;
    fn write_to(&self, out: &mut dyn Write) -> serde_json::Result<()>;
}

impl<T: Serialize + Send> Json for T {
    fn text(&self) -> String {
        to_json(self)
    }

    fn value(&self) -> Value {
        serde_json::json!(self)
    }

    fn length(&self) -> usize {
        json_bytes(self)
    }

    fn write_to(&self, out: &mut dyn Write) -> serde_json::Result<()> {
        serde_json::to_writer(out, self)
    }
}

type Pieces = BoxStream<'static, Result<Vec<u8>>>;

/// A file, whose bytes are read as they are sent.
pub struct Download {
    pub attachment: Attachment,
    pub pieces: Pieces,
}

impl View for Download {
    fn content(self: Box<Self>) -> Content {
        Content::File(self.attachment, self.pieces)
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
    fn content(self: Box<Self>) -> Content;
}

macro_rules! json_views {
    ($($view:ty),+) => {
        $(impl View for $view {
            fn content(self: Box<Self>) -> Content {
                Content::Json(self)
            }
        })+
    };
}

json_views!(TaskView, OfferedPacket, Answer, Me, Ruling, Stats, Report, Deployment, Merge, Evidence);
json_views!(SessionView, LoginLink, RoleView, ScopeView, IssuedToken, IssuedSubscription, Delivery);
json_views!(Applied, Redacted, Attachment, Excerpt, Trial);

impl<T: Serialize + Send + 'static> View for Page<T> {
    fn content(self: Box<Self>) -> Content {
        Content::Json(self)
    }
}

impl View for () {
    fn content(self: Box<Self>) -> Content {
        Content::Empty
    }
}

impl<T: View> View for Option<T> {
    fn content(self: Box<Self>) -> Content {
        self.map_or(Content::Empty, |view| Box::new(view).content())
    }
}

impl View for Context {
    fn content(self: Box<Self>) -> Content {
        match *self {
            Context::Json(pack) => Content::Json(pack),
            Context::Markdown(text) => Content::Markdown(text),
        }
    }
}

pub struct Reply(Box<dyn View>);

impl Reply {
    pub fn new(view: impl View) -> Self {
        Reply(Box::new(view))
    }

    pub fn content(self) -> Content {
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
            Content::Json(json) => json.value(),
            Content::Markdown(text) => text.into(),
            Content::File(attachment, _) => serde_json::json!(attachment),
            Content::Empty => Value::Null,
        }
    }
}
