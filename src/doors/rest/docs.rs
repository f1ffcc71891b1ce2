//! `/docs`: the API reference as one page with no script and nothing to fetch.

use crate::api::shape::{Field, Shape};
use crate::domain::refusal::Code;
use crate::doors::http::prose;
use crate::operations::OPERATIONS;
use crate::operations::Operation;
use axum::response::Html;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use std::sync::LazyLock;
use strum::{EnumMessage, VariantArray};

pub async fn page() -> Html<&'static str> {
    static PAGE: LazyLock<String> = LazyLock::new(|| render().into_string());
    Html(&PAGE)
}

fn anchor(operation: &Operation) -> String {
    operation.name.replace(' ', "-")
}

fn render() -> Markup {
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
                nav aria-label="Operations" {
                    @for operation in OPERATIONS.iter() { a href={ "#" (anchor(operation)) } { (operation.name) } }
                    a href="#errors" { "errors" }
                }
                main {
                    h1 { "taskledger API" }
                    p { (prose("Send `Authorization: Bearer <token>` with every call. A body is read as JSON if its type is `application/json`, \
                        and as YAML otherwise. Any write takes an `Idempotency-Key`. Agents that share a token tell themselves apart with \
                        `Taskledger-Instance`. Replies are described in ")) a href="/openapi.yaml" { "openapi.yaml" } "." }
                    @for operation in OPERATIONS.iter() { (section(operation)) }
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
        (table("Query", fields.collect()))
        (table("Body", operation.body.shape().fields().iter().collect()))
        @if let Some(example) = operation.example_body() { pre { (format!("{example:#}")) } }
    }
}

fn table(title: &str, fields: Vec<&Field>) -> Markup {
    html! {
        @if !fields.is_empty() {
            table {
                caption { (title) }
                @for field in fields {
                    tr { td { code { (field.name) } @if field.required { " " em { "required" } } } td.kind { (outline(&field.shape)) } td { (prose(&field.description)) } }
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
            format!("{{{}}}", fields.iter().map(|field| field.name.as_str()).collect::<Vec<_>>().join(", "))
        }
        Shape::Either(options) => options.iter().map(outline).collect::<Vec<_>>().join(" | "),
    }
}
