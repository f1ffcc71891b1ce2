//! `/docs`: the API reference as one page with no script and nothing to fetch.

use crate::api::shape::{Field, Shape};
use crate::domain::refusal::Code;
use crate::doors::http::prose;
use crate::doors::http::request::origin;
use crate::operations::OPERATIONS;
use crate::operations::Operation;
use axum::http::HeaderMap;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::sync::LazyLock;
use strum::{EnumMessage, VariantArray};

/// The rules ask these of an offer, where the schema cannot.
const NEEDED_TO_OFFER: [(&str, &str); 3] = [
    ("to_role", "required"),
    ("acceptance", "required, unless the task has one"),
    ("next_required", "required, unless the task has it"),
];

pub async fn page(headers: HeaderMap) -> Markup {
    render(&origin(&headers))
}

fn first_calls(origin: &str) -> String {
    let tasks = format!("{origin}/tasks");
    let tasks = shlex::try_quote(&tasks).unwrap_or_default();
    let curl = r#"curl -H "Authorization: Bearer $TOKEN""#;
    format!(
        "TOKEN=$(taskledger token create admin)\n{curl} \\\n  -d 'goal: Find why the export stalls' \\\n  {tasks}\n{curl} \\\n  {tasks}\n"
    )
}

fn anchor(operation: &Operation) -> String {
    operation.name.replace(' ', "-")
}

fn render(origin: &str) -> Markup {
    static SECTIONS: LazyLock<Markup> =
        LazyLock::new(|| html! { @for operation in OPERATIONS.iter() { (section(operation)) } });
    let links = html! {
        @for operation in OPERATIONS.iter() { a href={ "#" (anchor(operation)) } { (operation.name) } }
        a href="#errors" { "errors" }
    };
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "taskledger API" }
                style { (PreEscaped(include_str!("docs.css"))) }
            }
            body {
                nav aria-label="Operations" { (links) }
                main {
                    h1 { "taskledger API" }
                    p { "On the server's machine, this makes a token, creates a task and lists it:" }
                    pre id="first" { (first_calls(origin)) }
                    p { (prose("Send `Authorization: Bearer <token>` with every call. A body is read as JSON if its type is `application/json`, \
                        and as YAML otherwise. Any write takes an `Idempotency-Key`. Agents that share a token tell themselves apart with \
                        `Taskledger-Instance`. Replies are described in ")) a href="/openapi.yaml" { "openapi.yaml" } "." }
                    p { (prose("A field is optional unless it is marked required. Within a field, `?` marks a part that is optional. \
                        Any token can fetch the server's own program from `GET /download/taskledger`.")) }
                    details { summary { "Operations" } (links) }
                    (*SECTIONS)
                    h2 id="errors" { "Errors" }
                    p { (prose("A refusal is an RFC 9457 problem with `code`, `detail`, `changed` and, if you may see it, the `task`.")) }
                    table {
                        @for code in Code::VARIANTS {
                            @let name: &str = code.into();
                            tr id=(name) { td { code { (name) } } td { (code.status()) } td { (prose(code.get_documentation().unwrap_or_default())) } }
                        }
                    }
                }
            }
        }
    }
}

fn section(operation: &Operation) -> Markup {
    let fields =
        operation.params.shape().fields().iter().filter(|field| operation.path_params().all(|name| name != field.name));
    html! {
        h2 id=(anchor(operation)) { span.method { (operation.method) } " " (operation.path) }
        p { (prose(operation.summary)) ". On the command line: " code { "taskledger " (operation.name) } "." }
        (table("Query", operation, fields.collect()))
        (table("Body", operation, operation.body.shape().fields().iter().collect()))
        @if let Some(example) = operation.example_body() { pre { (format!("{example:#}")) } }
    }
}

fn table(title: &str, operation: &Operation, fields: Vec<&Field>) -> Markup {
    let need = |field: &Field| {
        let of_offer = NEEDED_TO_OFFER.iter().find(|(name, _)| operation.name == "offer" && *name == field.name);
        field.required.then_some("required").or(of_offer.map(|(_, need)| *need))
    };
    html! {
        @if !fields.is_empty() {
            table {
                caption { (title) }
                @for field in fields {
                    tr { td { code { (field.name) } @if let Some(need) = need(field) { " " em { (need) } } } td.kind { (outline(&field.shape)) } td { (prose(&field.description)) } }
                }
            }
        }
    }
}

fn outline(shape: &Shape) -> String {
    match shape {
        Shape::Text { .. } => "text".into(),
        Shape::Choice(choices) => choices.join(" | "),
        Shape::Integer(_) => "integer".into(),
        Shape::Number(_) => "number".into(),
        Shape::Flag => "boolean".into(),
        Shape::List(item, _) => format!("[{}]", outline(item)),
        Shape::Map(value, _) => format!("{{name: {}}}", outline(value)),
        Shape::Record(fields) => {
            let name = |field: &Field| format!("{}{}", field.name, if field.required { "" } else { "?" });
            format!("{{{}}}", fields.iter().map(name).collect::<Vec<_>>().join(", "))
        }
        Shape::Either(options) => options.iter().map(outline).collect::<Vec<_>>().join(" | "),
    }
}
