//! The frame around every page.

use super::{Visit, forms};
use maud::{DOCTYPE, Markup, html};

fn document(title: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · taskledger" }
                link rel="stylesheet" href="/board/board.css";
                link rel="icon" href="/board/icon.svg";
                script type="module" src="/board/board.js" {}
            }
            body { (body) }
        }
    }
}

/// For a visitor who may not be signed in.
pub fn bare(title: &str, body: Markup) -> Markup {
    document(title, html! { main.narrow { p.brand { img src="/board/icon.svg" alt=""; "taskledger" } (body) } })
}

/// What makes a page read itself again.
pub enum Live<'a> {
    Never,
    OnAnyEvent,
    OnEventsOf(&'a str),
}

/// `place` is the navigation entry that the page is under.
pub fn page(visit: &Visit, place: &str, title: &str, live: Live, body: Markup) -> Markup {
    let places =
        [("/board", "Needs you"), ("/board/tasks", "Tasks"), ("/board/team", "Team"), ("/board/stats", "Statistics")];
    let cursor = (!matches!(live, Live::Never)).then_some(&visit.cursor);
    let task = if let Live::OnEventsOf(id) = live { Some(id) } else { None };
    document(
        title,
        html! {
            a.skip href="#main" { "Skip to content" }
            header.top {
                a.brand href="/board" { img src="/board/icon.svg" alt=""; span { "taskledger" } }
                nav aria-label="Main" {
                    @for (path, name) in places { a href=(path) aria-current=[(path == place).then_some("page")] { (name) } }
                }
                a.button href="/board/new" { "New task" }
                form.who method="post" action="/board/logout" {
                    (visit.form_marks("/board"))
                    span.soft { (visit.call.caller.role) }
                    button.quiet { "Sign out" }
                }
            }
            p #offline .alert role="status" hidden { "Not connected, so this page may be out of date." }
            @if let Some(form) = visit.sent.given("form") {
                div #sent role="status" data-form=(form) {
                    @for note in visit.sent.all("note") { p.note { (forms::plain(note, None)) } }
                    @if visit.sent.given("note").is_none() { p.done { "Done." } }
                }
            }
            main #main tabindex="-1" data-role=(visit.call.caller.role) data-cursor=[cursor] data-task=[task] { (body) }
        },
    )
}
