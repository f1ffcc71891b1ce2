//! Restates the replies' schemas in the forms that client generators can follow. What they allow stays the same.

use serde_json::{Map, Value, json};

pub fn simplify(mut schemas: Map<String, Value>) -> Map<String, Value> {
    name_the_events(&mut schemas);
    for schema in schemas.values_mut() {
        join_choices(schema);
        let fields = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
        fields.filter(|(_, field)| **field == true).for_each(|(_, anything)| *anything = json!({}));
    }
    schemas
}

/// Choices that have descriptions come as one schema each.
fn join_choices(schema: &mut Value) {
    let Some(options) = schema["oneOf"].as_array().filter(|options| options.iter().all(|one| one["type"] == "string"))
    else {
        return;
    };
    let mut choices = Vec::new();
    let mut description = Vec::from_iter(schema["description"].as_str().map(String::from));
    for option in options {
        choices.extend(option["enum"].as_array().into_iter().flatten().chain(option.get("const")));
        let described = option["const"].as_str().zip(option["description"].as_str());
        description.extend(described.map(|(choice, meaning)| format!("- `{choice}`: {meaning}")));
    }
    *schema = json!({"type": "string", "enum": choices, "description": description.join("\n")});
}

/// Each type of event becomes a schema of its own, and so does its `data`.
fn name_the_events(schemas: &mut Map<String, Value>) {
    let reference = |name: &str| json!({"$ref": format!("#/components/schemas/{name}")});
    let mut common = schemas["Event"].take();
    let kinds = common.as_object_mut().and_then(|common| common.shift_remove("oneOf"));
    schemas.insert("EventFields".into(), common);
    let mut named = Vec::new();
    for mut kind in kinds.iter().flat_map(Value::as_array).flatten().cloned() {
        let words = kind["properties"]["type"]["const"].as_str().unwrap_or_default().split('_');
        let name: String = words.map(|word| word[..1].to_uppercase() + &word[1..]).collect();
        if let Some(data) = kind["properties"].get_mut("data").filter(|data| data.get("$ref").is_none()) {
            let data_name = format!("{name}Data");
            schemas.insert(data_name.clone(), std::mem::replace(data, reference(&data_name)));
        }
        schemas.insert(format!("{name}Event"), json!({"allOf": [reference("EventFields"), kind]}));
        named.push(reference(&format!("{name}Event")));
    }
    schemas["Event"] = json!({"oneOf": named});
}
