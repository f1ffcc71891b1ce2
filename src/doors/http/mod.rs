//! The HTTP plumbing that the doors share.

pub mod request;
pub mod response;
pub mod sse;

use maud::{Markup, html};

/// Text with its `code spans` marked up.
pub fn prose(text: &str) -> Markup {
    html! { @for (at, piece) in text.split('`').enumerate() { @if at % 2 == 1 { code { (piece) } } @else { (piece) } } }
}
