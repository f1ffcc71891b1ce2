//! `openapi.yaml`, generated from the table of operations.

use crate::api::views::Problem;
use crate::operations::{OPERATIONS, Operation};
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

pub fn yaml() -> String {
    serde_saphyr::to_string(&document()).expect("JSON is valid YAML")
}

pub fn document() -> Value {
    let settings =
        SchemaSettings::draft2020_12().with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut generator = settings.into_generator();
    let mut paths = json!({});
    for operation in OPERATIONS.iter() {
        paths[operation.path][operation.method.to_lowercase()] = describe(operation, &mut generator);
    }
    for (path, summary) in [("/healthz", "Whether the process is up"), ("/readyz", "Whether the database answers")] {
        let responses =
            json!({"200": {"description": "It is."}, "default": {"$ref": "#/components/responses/Problem"}});
        paths[path]["get"] =
            json!({"operationId": &path[1..], "summary": summary, "security": [], "responses": responses});
    }
    paths[super::binary::PATH]["get"] = json!({
        "operationId": "binary",
        "summary": "The server's own `taskledger` program",
        "parameters": [{
            "name": "platform",
            "in": "query",
            "description": "What `uname -sm` prints. If the program does not fit that, the reply is 422.",
            "schema": {"type": "string"},
        }],
        "responses": {
            "200": {"description": "Success.", "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}},
            "default": {"$ref": "#/components/responses/Problem"},
        },
    });
    let header = |name: &str, description: &str| json!({"name": name, "in": "header", "description": description, "schema": {"type": "string", "maxLength": 256}});
    let problem = generator.subschema_for::<Problem>();
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "taskledger",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A ledger through which AI agents hand work to each other. \
                A body is read as JSON if sent as application/json, and as YAML otherwise.",
        },
        "servers": [{"url": "http://127.0.0.1:7420"}],
        "security": [{"bearer": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "parameters": {
                "IdempotencyKey": header("Idempotency-Key", "Repeating the request with this key, within 24 hours, returns its first success."),
                "Instance": header("Taskledger-Instance", "Tells apart agents that share a token. The holder is the token together with this."),
            },
            "responses": {"Problem": {
                "description": "A refusal. `code` is stable, and `detail` says what to do next.",
                "content": {"application/problem+json": {"schema": problem}},
            }},
            "schemas": super::generators::simplify(generator.take_definitions(true)),
        },
    })
}

fn describe(operation: &Operation, generator: &mut SchemaGenerator) -> Value {
    let mut described = json!({
        "operationId": operation.name.replace([' ', '-'], "_"),
        "summary": operation.summary,
        "parameters": parameters(operation),
    });
    if operation.upload.is_some() {
        described["requestBody"] =
            json!({"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}});
    } else if !operation.body.shape().fields().is_empty() && operation.method != "DELETE" {
        let mut media = json!({"schema": closed((operation.body.schema)())});
        if let Some(example) = operation.example_body() {
            media["example"] = example;
        }
        let required = operation.body.shape().fields().iter().any(|field| field.required);
        described["requestBody"] = json!({"required": required, "content": {"application/json": media}});
    }
    // `()` is null, and `Option<T>` is T or null. Null is sent as 204.
    let reply = (operation.reply_schema)(generator).to_value();
    let (empty, filled): (Vec<_>, Vec<_>) = reply["anyOf"]
        .as_array()
        .unwrap_or(&vec![reply.clone()])
        .iter()
        .cloned()
        .partition(|schema| schema["type"] == "null");
    let responses = &mut described["responses"];
    if let Some(schema) = filled.first() {
        let mut content = json!({"application/json": {"schema": schema}});
        match operation.name {
            "download" => content = json!({"application/octet-stream": {"schema": schema}, "*/*": {"schema": schema}}),
            // A generated client expects the first.
            "context" => {
                content =
                    json!({"text/markdown": {"schema": {"type": "string"}}, "application/json": {"schema": schema}})
            }
            "events" => content["text/event-stream"] = json!({"schema": {"type": "string"}}),
            _ => {}
        }
        responses[operation.status.to_string()] = json!({"description": "Success.", "content": content});
    }
    if !empty.is_empty() {
        responses["204"] = json!({"description": if filled.is_empty() { "Done." } else { "There is none." }});
    }
    responses["default"] = json!({"$ref": "#/components/responses/Problem"});
    described
}

fn parameters(operation: &Operation) -> Vec<Value> {
    let schemas = (operation.params.schema)();
    let own = operation.params.shape().fields().iter().map(|field| {
        let place = if operation.path_params().any(|name| name == field.name) { "path" } else { "query" };
        let mut schema = closed(schemas["properties"][&field.name].clone());
        schema.as_object_mut().and_then(|schema| schema.shift_remove("description"));
        json!({"name": field.name, "in": place, "required": field.required, "description": field.description, "schema": schema})
    });
    let shared = ["Instance"].into_iter().chain(operation.is_write().then_some("IdempotencyKey"));
    own.chain(shared.map(|name| json!({"$ref": format!("#/components/parameters/{name}")}))).collect()
}

/// A request's schema as the reader enforces it: no unknown fields, and null the same as absent.
pub fn closed(schema: Value) -> Value {
    let Value::Object(schema) = schema else { return schema };
    let is_null = |value: &Value| value.is_null() || value == "null" || value["type"] == "null";
    let mut result = Map::new();
    for (keyword, value) in schema {
        let value = match (keyword.as_str(), value) {
            ("title", _) | ("default", Value::Null) => continue,
            ("properties", Value::Object(fields)) => {
                let mut fields: Map<_, _> = fields.into_iter().map(|(name, field)| (name, closed(field))).collect();
                let aliased = fields
                    .iter()
                    .filter_map(|(name, field)| Some((name.clone(), field["x-alias"].as_str()?.to_owned())));
                for (name, alias) in aliased.collect::<Vec<_>>() {
                    fields.insert(alias, json!({"type": "string", "description": format!("The same as `{name}`.")}));
                }
                result.insert("additionalProperties".into(), false.into());
                fields.into()
            }
            ("type" | "enum" | "anyOf", Value::Array(options)) => {
                let mut options: Vec<_> = options.into_iter().filter(|option| !is_null(option)).map(closed).collect();
                if keyword == "type" { options.remove(0) } else { options.into() }
            }
            ("items" | "additionalProperties", inner) => closed(inner),
            (_, value) => value,
        };
        result.insert(keyword, value);
    }
    result.into()
}
