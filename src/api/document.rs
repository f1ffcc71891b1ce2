//! JSON or YAML as a tree in which every scalar is text, spelled as it was typed. Only the schema knows whether
//! `1.10` is a version or a number, so [`Shape`](super::shape::Shape) gives the scalars their types.

use crate::domain::refusal::{Code, Refusal, Result};
use crate::domain::text::excerpt;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use std::collections::HashMap;

pub const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Syntax {
    Json,
    Yaml,
}

pub fn too_large() -> Refusal {
    Code::TooLarge.because("The body is over the limit of 1 MiB. Put bulk material in an artifact, and refer to it.")
}

/// An empty body is an empty map.
pub fn parse(bytes: &[u8], syntax: Syntax) -> Result<Value> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        return Err(Code::MalformedBody.because("The body is not UTF-8. Save it as UTF-8, and send it again."));
    }
    let parsed = match syntax {
        _ if text.trim().is_empty() => Ok(Map::new().into()),
        Syntax::Json => serde_json::from_str(&text).map_err(bad_json).and_then(|raw| from_json(raw, 1)),
        Syntax::Yaml => {
            Yaml { events: Parser::new_from_str(&text), anchors: HashMap::new(), budget: 4 * MAX_BODY_BYTES }.document()
        }
    };
    // A fence inside a text is indented or quoted. With prose around it, the whole can pass for YAML.
    let is_fence = |line: &str| line.starts_with("```") || line.starts_with("~~~");
    if !parsed.as_ref().is_ok_and(Value::is_object) && text.trim_start().lines().any(is_fence) {
        return Err(Code::MalformedBody.because(
            "The body is inside a Markdown code fence. Send only what is between the two ``` lines, with no text around it.",
        ));
    }
    parsed
}

fn too_deep() -> Refusal {
    Refusal::invalid("The body's nesting is deeper than the limit of 32.")
}

fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
}

fn insert_once(map: &mut Map<String, Value>, key: String, value: Value) -> Result<()> {
    if map.contains_key(&key) {
        return Err(Refusal::invalid(format!("`{}` is given twice. Keep one, or merge them.", excerpt(&key))));
    }
    map.insert(key, value);
    Ok(())
}

fn bad_json(error: serde_json::Error) -> Refusal {
    Code::MalformedBody
        .because(format!("The body is not valid JSON: {error}. To send YAML, use any other content type."))
}

fn from_json(raw: &RawValue, depth: usize) -> Result<Value> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;
        fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
            formatter.write_str("an object")
        }
        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    let text = raw.get();
    match text.as_bytes()[0] {
        b'{' => {
            check_depth(depth)?;
            let members = serde_json::Deserializer::from_str(text).deserialize_map(Members).map_err(bad_json)?;
            let mut map = Map::with_capacity(members.len());
            for (key, value) in members {
                insert_once(&mut map, key, from_json(value, depth + 1)?)?;
            }
            Ok(map.into())
        }
        b'[' => {
            check_depth(depth)?;
            let items: Vec<&RawValue> = serde_json::from_str(text).map_err(bad_json)?;
            items.into_iter().map(|item| from_json(item, depth + 1)).collect()
        }
        b'"' => serde_json::from_str(text).map(Value::String).map_err(bad_json),
        b'n' => Ok(Value::Null),
        _ => Ok(text.into()),
    }
}

struct Yaml<I> {
    events: I,
    /// Each anchored value, with its size.
    anchors: HashMap<usize, (Value, usize)>,
    /// Bytes left to build. Aliases spend it too, so a small body cannot expand without bound.
    budget: usize,
}

fn bad_yaml(fault: impl std::fmt::Display) -> Refusal {
    Code::MalformedBody.because(format!(
        "The body is not valid YAML or JSON: {fault}. Indent with plain spaces, quote text that holds `: `, and send files with `curl --data-binary`, since `-d` drops line breaks."
    ))
}

impl<'a, S, E: std::fmt::Display, I: Iterator<Item = Result<(Event<'a>, S), E>>> Yaml<I> {
    fn document(mut self) -> Result<Value> {
        let mut documents = Vec::new();
        while let Some(value) = self.value(1)? {
            documents.extend(Some(value).filter(|value| !value.is_null()));
        }
        match (documents.pop(), documents.is_empty()) {
            (_, false) => {
                Err(Code::MalformedBody.because("The body holds several YAML documents. Send one at a time."))
            }
            (document, _) => Ok(document.unwrap_or_else(|| Map::new().into())),
        }
    }

    /// The next value, or `None` at the end of the enclosing list, map or stream.
    fn value(&mut self, depth: usize) -> Result<Option<Value>> {
        let budget = self.budget;
        let (value, anchor) = loop {
            let Some(event) = self.events.next() else { return Ok(None) };
            break match event.map_err(|error| too_deep_or_bad(&error.to_string()))?.0 {
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => return Ok(None),
                Event::Scalar { tag: Some(tag), .. } if tag.is_custom() => {
                    return Err(bad_yaml(format!(
                        "`{}` reads as a tag, so quote text that starts with `!`",
                        excerpt(&tag.original())
                    )));
                }
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    self.spend(value.len() + 1)?;
                    let is_null = matches!(style, ScalarStyle::Plain { .. })
                        && tag.is_none()
                        && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                    (if is_null { Value::Null } else { value.into() }, anchor_id)
                }
                Event::SequenceStart { anchor_id, .. } => {
                    self.enter(depth)?;
                    (std::iter::from_fn(|| self.value(depth + 1).transpose()).collect::<Result<_>>()?, anchor_id)
                }
                Event::MappingStart { anchor_id, .. } => (self.map(depth)?, anchor_id),
                Event::Alias { anchor_id, .. } => {
                    let (value, size) =
                        self.anchors.get(&anchor_id).cloned().ok_or_else(|| bad_yaml("an alias refers to itself"))?;
                    self.spend(size * 16)?;
                    check_depth(depth - 1 + nesting(&value))?;
                    (value, 0)
                }
                _ => continue,
            };
        };
        if anchor != 0 {
            let size = budget - self.budget;
            self.spend(size)?;
            self.anchors.insert(anchor, (value.clone(), size));
        }
        Ok(Some(value))
    }

    fn map(&mut self, depth: usize) -> Result<Value> {
        self.enter(depth)?;
        let mut map = Map::new();
        let mut merged = Map::new();
        while let Some(key) = self.value(depth + 1)? {
            match (key, self.value(depth + 1)?.unwrap_or_default()) {
                (Value::String(key), Value::Object(base)) if key == "<<" => merged.extend(base),
                (Value::String(key), value) => insert_once(&mut map, key, value)?,
                _ => return Err(bad_yaml("a key is not text")),
            }
        }
        merged.extend(map);
        Ok(merged.into())
    }

    fn enter(&mut self, depth: usize) -> Result<()> {
        check_depth(depth)?;
        self.spend(1)
    }

    fn spend(&mut self, bytes: usize) -> Result<()> {
        let left = self.budget.checked_sub(bytes);
        self.budget = left
            .ok_or_else(|| Refusal::invalid("The body's YAML aliases expand past the limit. Write the values out."))?;
        Ok(())
    }
}

/// The scanner looks ahead, so it can meet its own nesting limit before this reader meets ours.
fn too_deep_or_bad(fault: &str) -> Refusal {
    if fault.contains("recursion limit") { too_deep() } else { bad_yaml(fault) }
}

fn nesting(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(nesting).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(nesting).max().unwrap_or(0),
        _ => 0,
    }
}
