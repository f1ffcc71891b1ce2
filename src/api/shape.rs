//! Checks input against its type's JSON Schema, and gives scalars their types. Serde would stop at the first
//! missing field and name no place; this says where the fault is and what was probably meant.

use crate::domain::refusal::{Refusal, Result};
use crate::domain::text::{MAX_TEXT_BYTES, check_format, closest, excerpt};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use std::fmt;
use std::ops::RangeInclusive;

#[derive(Debug, Clone)]
pub enum Shape {
    Text { may_be_blank: bool, format: Option<String> },
    Choice(Vec<String>),
    Integer(RangeInclusive<i64>),
    Number(RangeInclusive<f64>),
    Flag,
    List(Box<Shape>, RangeInclusive<usize>),
    Map(Box<Shape>, RangeInclusive<usize>),
    Record(Vec<Field>),
    Either(Vec<Shape>),
}

#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    pub shape: Shape,
    pub required: bool,
    pub description: String,
    alias: Option<String>,
}

/// A type's schema with nothing left as a reference.
pub fn inline_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>().into()
}

/// `type=reference`, or a reference alone, as a person types an artifact.
pub fn artifact_from_text(text: &str) -> Value {
    match text.split_once('=').filter(|(kind, _)| !kind.contains([':', '/'])) {
        Some((kind, reference)) => json!({"type": kind.trim(), "ref": reference.trim()}),
        None => json!({"ref": text}),
    }
}

/// Makes a `T` of a value that has been checked.
pub fn typed<T: DeserializeOwned>(value: Value) -> Result<T> {
    serde_json::from_value(value).map_err(|error| Refusal::invalid(format!("The input does not fit: {error}.")))
}

enum Place<'a> {
    Root(&'a str),
    Field(&'a Place<'a>, &'a str),
    Item(&'a Place<'a>, usize),
}

impl Place<'_> {
    fn path(&self) -> String {
        match self {
            Place::Root(_) => String::new(),
            Place::Field(Place::Root(_), name) => excerpt(name),
            Place::Field(parent, name) => format!("{}.{}", parent.path(), excerpt(name)),
            Place::Item(parent, index) => format!("{}[{index}]", parent.path()),
        }
    }

    fn must_be(&self, rule: impl fmt::Display) -> Refusal {
        let mut detail = format!("{self} must be {rule}.");
        detail[..1].make_ascii_uppercase();
        Refusal::invalid(detail)
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Place::Root(name) = self { f.write_str(name) } else { write!(f, "`{}`", self.path()) }
    }
}

impl Shape {
    /// Understands the schemas that this crate's request types produce.
    pub fn of(schema: &Value) -> Shape {
        let texts = |values: &Value| {
            values.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect::<Vec<_>>()
        };
        let count = |min: &str, max: &str| {
            schema[min].as_u64().unwrap_or(0) as usize..=schema[max].as_u64().map_or(usize::MAX, |max| max as usize)
        };
        if let Some(options) = schema["anyOf"].as_array() {
            let mut options: Vec<_> = options.iter().filter(|option| option["type"] != "null").map(Shape::of).collect();
            return if options.len() == 1 { options.remove(0) } else { Shape::Either(options) };
        }
        if schema["enum"].is_array() {
            return Shape::Choice(texts(&schema["enum"]));
        }
        let types = texts(&schema["type"]);
        match schema["type"].as_str().or(types.first().map(String::as_str)) {
            Some("string") => Shape::Text {
                may_be_blank: schema["minLength"].is_null(),
                format: schema["format"].as_str().map(Into::into),
            },
            Some("integer") => {
                let widest = if schema["format"] == "uint32" { i32::MAX.into() } else { i64::MAX };
                Shape::Integer(
                    schema["minimum"].as_i64().unwrap_or(i64::MIN)..=schema["maximum"].as_i64().unwrap_or(widest),
                )
            }
            Some("number") => Shape::Number(
                schema["minimum"].as_f64().unwrap_or(f64::MIN)..=schema["maximum"].as_f64().unwrap_or(f64::MAX),
            ),
            Some("boolean") => Shape::Flag,
            Some("array") => Shape::List(Shape::of(&schema["items"]).into(), count("minItems", "maxItems")),
            Some("object") if schema["additionalProperties"].is_object() => {
                Shape::Map(Shape::of(&schema["additionalProperties"]).into(), count("minProperties", "maxProperties"))
            }
            Some("object") => {
                let required = texts(&schema["required"]);
                let field = |(name, schema): (&String, &Value)| Field {
                    name: name.clone(),
                    shape: Shape::of(schema),
                    required: required.contains(name),
                    description: schema["description"].as_str().unwrap_or_default().into(),
                    alias: schema["x-alias"].as_str().map(Into::into),
                };
                Shape::Record(schema["properties"].as_object().into_iter().flatten().map(field).collect())
            }
            _ => panic!("a request type has a schema that `Shape` does not know: {schema}"),
        }
    }

    pub fn fields(&self) -> &[Field] {
        if let Shape::Record(fields) = self { fields } else { &[] }
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields().iter().find(|field| field.name == name)
    }

    /// `whole` names the value in messages, as in "the body".
    pub fn conform(&self, value: &mut Value, whole: &str) -> Result<()> {
        self.check(value, &Place::Root(whole))
    }

    fn check(&self, value: &mut Value, place: &Place) -> Result<()> {
        if matches!(value, Value::Number(_) | Value::Bool(_)) {
            *value = value.to_string().into();
        }
        let wrong = || place.must_be(self.describe());
        match (self, &mut *value) {
            (Shape::Text { may_be_blank, format }, Value::String(text)) => {
                check_text(text, place)?;
                if !may_be_blank && text.trim().is_empty() {
                    return Err(place.must_be("more than blank"));
                }
                format.iter().try_for_each(|format| check_format(format, text)).map_err(|rule| place.must_be(rule))?;
            }
            (Shape::Text { .. }, Value::Object(_)) => {
                return Err(place.must_be("text, not a map. In YAML, quote text that holds `: `"));
            }
            (Shape::Choice(choices), Value::String(text)) => {
                text.clone_from(
                    choices.iter().find(|choice| choice.eq_ignore_ascii_case(text.trim())).ok_or_else(wrong)?,
                );
            }
            (Shape::Integer(range), Value::String(text)) => {
                // Protocols with only doubles send 4 as 4.0.
                let digits = text.trim().strip_suffix(".0").unwrap_or(text.trim());
                *value = digits.parse::<i64>().ok().filter(|number| range.contains(number)).ok_or_else(wrong)?.into();
            }
            (Shape::Number(range), Value::String(text)) => {
                *value =
                    text.trim().parse::<f64>().ok().filter(|number| range.contains(number)).ok_or_else(wrong)?.into();
            }
            (Shape::Flag, Value::String(text)) => {
                *value = text.to_ascii_lowercase().parse::<bool>().map_err(|_| wrong())?.into()
            }
            (Shape::List(shape, count), Value::Array(items)) if count.contains(&items.len()) => {
                items
                    .iter_mut()
                    .enumerate()
                    .try_for_each(|(index, item)| shape.check(item, &Place::Item(place, index)))?;
            }
            (Shape::Map(shape, count), Value::Object(members)) if count.contains(&members.len()) => {
                for (key, member) in members {
                    check_text(key, &Place::Field(place, key))?;
                    shape.check(member, &Place::Field(place, key))?;
                }
            }
            (Shape::Record(fields), Value::Object(members)) => check_record(fields, members, place)?,
            // In YAML, a name with nothing under it.
            (Shape::Record(_), Value::Null) => {
                *value = Map::new().into();
                self.check(value, place)?;
            }
            (Shape::Either(options), _) => {
                options.iter().find(|option| option.suits(value)).ok_or_else(wrong)?.check(value, place)?
            }
            _ => return Err(wrong()),
        }
        Ok(())
    }

    /// Takes what models and their clients send for what they mean: a list or a map as JSON text, fenced or not, one item for a
    /// list of it, and a blank for a field that can be left out.
    pub fn loosen(&self, value: &mut Value) {
        let takes_structure = matches!(self, Shape::List(..) | Shape::Map(..) | Shape::Record(_) | Shape::Either(_));
        if let Some(text) = value.as_str().map(unfenced).filter(|text| takes_structure && text.starts_with(['[', '{']))
            && let Ok(parsed) = serde_json::from_str::<Value>(text)
            && !matches!(self, Shape::Either(options) if !options.iter().any(|option| option.suits(&parsed)))
        {
            *value = parsed;
        }
        if matches!(self, Shape::List(..)) && !(value.is_array() || value.is_null()) {
            *value = json!([value.take()]);
        }
        match (self, value) {
            (Shape::List(item, _), Value::Array(items)) => items.iter_mut().for_each(|value| item.loosen(value)),
            (Shape::Record(fields), Value::Object(members)) => loosen_members(fields.iter(), members),
            (Shape::Either(options), value) => {
                if let Some(option) = options.iter().find(|option| option.suits(value)) {
                    option.loosen(value);
                }
            }
            _ => {}
        }
    }

    /// Whether `value` was meant as this shape, right or wrong.
    fn suits(&self, value: &Value) -> bool {
        match (self, value) {
            (Shape::Record(fields), Value::Object(members)) => {
                fields.iter().any(|field| members.contains_key(&field.name))
            }
            (Shape::Map(..), Value::Object(_))
            | (Shape::List(..), Value::Array(_))
            | (Shape::Text { .. }, Value::String(_)) => true,
            _ => false,
        }
    }

    fn describe(&self) -> String {
        let sized = |what: &str, count: &RangeInclusive<usize>| match (*count.start(), *count.end()) {
            (0, usize::MAX) => what.to_owned(),
            (min, usize::MAX) => format!("{what} of at least {min}"),
            (min, max) => format!("{what} of {min} to {max} items"),
        };
        match self {
            Shape::Text { .. } => "text".into(),
            Shape::Choice(choices) => format!("one of {}", choices.join(", ")),
            Shape::Integer(range) if *range.start() == i64::MIN => "a whole number".into(),
            Shape::Integer(range) => format!("a whole number from {} to {}", range.start(), range.end()),
            Shape::Number(range) => format!("a number from {} to {}", range.start(), range.end()),
            Shape::Flag => "true or false".into(),
            Shape::List(_, count) => sized("a list", count),
            Shape::Map(_, count) => sized("a map", count),
            Shape::Record(fields) => format!("a map with the fields {}", names(fields)),
            Shape::Either(options) => {
                options.iter().map(Shape::describe).collect::<Vec<_>>().join(", or ")
                    + ". In YAML, quote text that holds `: `"
            }
        }
    }
}

pub fn loosen_members<'a>(fields: impl Iterator<Item = &'a Field>, members: &mut Map<String, Value>) {
    for field in fields {
        match members.get_mut(&field.name) {
            Some(Value::String(text)) if !field.required && text.trim().is_empty() => {
                drop(members.shift_remove(&field.name))
            }
            Some(value) => field.shape.loosen(value),
            None => {}
        }
    }
}

fn names(fields: &[Field]) -> String {
    if fields.is_empty() {
        "(none)".into()
    } else {
        fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", ")
    }
}

fn check_text(text: &str, place: &Place) -> Result<()> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(
            place.must_be("within the limit of 32 KiB for one text. Put bulk material in an artifact, and refer to it")
        );
    }
    if text.contains('\0') { Err(place.must_be("free of NUL (\\u0000) characters")) } else { Ok(()) }
}

fn check_record(fields: &[Field], members: &mut Map<String, Value>, place: &Place) -> Result<()> {
    for field in fields {
        if let Some(alias) = &field.alias
            && let Some(value) = members.shift_remove(alias)
            && members.insert(field.name.clone(), value).is_some()
        {
            return Err(Refusal::invalid(format!(
                "In {place}, `{alias}` means `{}`. Give only one of them.",
                field.name
            )));
        }
    }
    for (name, value) in members.iter_mut() {
        let here = Place::Field(place, name);
        let Some(field) = fields.iter().find(|field| field.name == *name) else {
            let hint = match closest(name, fields.iter().map(|field| field.name.as_str())) {
                Some(meant) => format!("Did you mean `{meant}`?"),
                None => format!("It takes: {}.", names(fields)),
            };
            return Err(Refusal::invalid(format!("{here} is unknown in {place}. {hint}")));
        };
        if !value.is_null() {
            field.shape.check(value, &here)?;
        }
    }
    members.retain(|_, value| !value.is_null());
    let missing = fields.iter().filter(|field| field.required && !members.contains_key(&field.name));
    let missing: Vec<_> = missing.map(|field| Place::Field(place, &field.name).path()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Refusal::invalid(format!("Required, but missing from {place}: `{}`.", missing.join("`, `"))).lacking(missing))
}

fn unfenced(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```")?.split_once('\n'));
    inside.map_or(text, |(_language, code)| code).trim()
}
