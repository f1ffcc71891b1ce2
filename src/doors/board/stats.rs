//! Whether handing off pays: each figure as a chart, with one bar for each group.

use super::Visit;
use super::layout::{self, Live};
use super::widgets::{query, span};
use crate::api::views::{Group, Stats};
use crate::domain::refusal::Result;
use crate::domain::stats::{Figures, Mean, Rate};
use axum::response::{IntoResponse, Response};
use chrono::TimeDelta;
use maud::{Markup, html};
use serde_json::json;

enum Figure {
    Share(fn(&Figures) -> Rate),
    Time(fn(&Figures) -> Mean),
    Amount(fn(&Figures) -> Mean),
}

const CHARTS: [(&str, &[(&str, Figure)]); 4] = {
    use Figure::*;
    [
        (
            "Outcome",
            &[
                ("Closed", Share(|figures| figures.closed)),
                ("Passed the first retest", Share(|figures| figures.first_time_passes)),
                ("Came back after closing", Share(|figures| figures.came_back)),
                ("SLA kept", Share(|figures| figures.sla_attainment)),
            ],
        ),
        (
            "Time",
            &[
                ("To close", Time(|figures| figures.seconds_to_close)),
                ("To accept an offer", Time(|figures| figures.seconds_to_accept)),
                ("To the first confirmed fact", Time(|figures| figures.seconds_to_first_confirmed_fact)),
                ("Spent waiting, per task", Time(|figures| figures.seconds_waiting)),
            ],
        ),
        (
            "Context",
            &[
                ("Questions that the record had answered", Share(|figures| figures.repeated_questions)),
                ("Decisions passed on with evidence", Share(|figures| figures.decisions_with_evidence)),
                ("Decisions later overturned", Share(|figures| figures.decisions_overturned)),
                ("Left the customer calmer", Share(|figures| figures.sentiment_improved)),
                ("Left the customer angrier", Share(|figures| figures.sentiment_worsened)),
            ],
        ),
        (
            "Cost, per task",
            &[
                ("Tokens", Amount(|figures| figures.tokens)),
                ("Money", Amount(|figures| figures.cost)),
                ("Handoffs", Amount(|figures| figures.hops)),
                ("Limits hit", Amount(|figures| figures.limit_hits)),
                ("Human interventions", Amount(|figures| figures.human_interventions)),
            ],
        ),
    ]
};

impl Figure {
    /// The value, how it reads, and the counts behind it. `None` if there is nothing to count.
    fn read(&self, figures: &Figures) -> Option<(f64, String, String)> {
        Some(match self {
            Figure::Share(pick) => {
                let Rate { count, of, rate } = pick(figures);
                (rate?, format!("{:.0}%", rate? * 100.0), format!("{count} of {of}"))
            }
            Figure::Time(pick) | Figure::Amount(pick) => {
                let mean = pick(figures).mean?;
                let count = pick(figures).count;
                let text = match self {
                    Figure::Time(_) => span(TimeDelta::seconds(mean.round() as i64)),
                    _ => format!("{mean:.*}", if mean >= 100.0 { 0 } else { 2 }),
                };
                (mean, text, format!("mean of {count}"))
            }
        })
    }
}

fn chart(title: &str, figure: &Figure, groups: &[(&str, &Figures)]) -> Markup {
    let bars: Vec<_> = groups
        .iter()
        .enumerate()
        .filter_map(|(number, (name, figures))| Some((number, name, figure.read(figures)?)))
        .collect();
    let full = if matches!(figure, Figure::Share(_)) {
        1.0
    } else {
        bars.iter().map(|(.., (value, ..))| *value).fold(f64::MIN_POSITIVE, f64::max)
    };
    html! {
        figure.card {
            figcaption { (title) }
            @if bars.is_empty() { p.soft { "Nothing to count yet." } }
            @for (number, name, (value, text, counts)) in bars {
                div.bar data-series=(number % 6) {
                    span dir="auto" { (name) } span { b { (text) } " " span.soft { (counts) } }
                    svg aria-hidden="true" { rect width={ (format!("{:.1}", value / full * 100.0)) "%" } height="100%" rx="3" {} }
                }
            }
        }
    }
}

pub async fn page(visit: Visit) -> Result<Response> {
    let fields = &visit.fields;
    let by_label = Some(fields.get("label").trim()).filter(|key| !key.is_empty()).map(|key| format!("label:{key}"));
    let group_by = by_label.as_deref().or(fields.all("group_by").find(|name| !name.is_empty())).unwrap_or("handoff");
    let [since, cursor] = ["since", "cursor"].map(|name| fields.all(name).find(|value| !value.is_empty()));
    let stats: Stats =
        visit.read("stats", json!({"since": since, "group_by": group_by, "cursor": cursor, "limit": 12})).await?;
    fn name<'a>(group_by: &str, Group { group, .. }: &'a Group) -> &'a str {
        if group_by == "handoff" { if group == "solo" { "Solo" } else { "Handed off" } } else { group }
    }
    let groups: Vec<_> = stats.groups.iter().map(|group| (name(group_by, group), &group.figures)).collect();
    let total = &stats.total;
    let body = html! {
        h1 { "Is handing off worth it?" }
        form.filters action="/board/stats" {
            select name="since" aria-label="Period" {
                @for (age, text) in [("", "All time"), ("24h", "Last 24 hours"), ("7d", "Last 7 days"), ("30d", "Last 30 days")] { option value=(age) selected[fields.get("since") == age] { (text) } }
            }
            select name="group_by" aria-label="Group by" {
                @for (name, text) in [("handoff", "Solo against handed off"), ("role", "By role")] { option value=(name) selected[group_by == name] { (text) } }
            }
            input name="label" value=(group_by.strip_prefix("label:").unwrap_or_default()) placeholder="Or a label's key" aria-label="Label to group by";
            button { "Show" }
        }
        p.totals {
            @for (count, what) in [(total.tasks, "tasks"), (total.handed_off.count, "handed off"), (total.closed.count, "closed"), (total.escalations.total as i64, "escalated")] {
                span { b { (count) } " " (what) }
            }
        }
        @if groups.is_empty() { div.empty { p { "No task to count here." } } }
        @else {
            @for (title, charts) in &CHARTS { h2 { (title) } div.charts { @for (title, figure) in *charts { (chart(title, figure, &groups)) } } }
        }
        @if let Some(cursor) = &stats.next_cursor {
            p { a.button href={ "/board/stats?" (query([("since", fields.get("since")), ("group_by", group_by), ("cursor", cursor)])) } { "More groups" } }
        }
    };
    Ok(layout::page(&visit, "/board/stats", "Statistics", Live::Never, body).into_response())
}
