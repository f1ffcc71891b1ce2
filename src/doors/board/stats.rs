//! Whether handing off pays: each figure as a chart, with one bar for each group, and some of them over time.

use super::Visit;
use super::layout::{self, Live};
use super::widgets::{query, span};
use crate::api::views::{Group, Stats};
use crate::domain::Time;
use crate::domain::refusal::Result;
use crate::domain::stats::{Figures, Mean, Period, Rate, amount};
use axum::response::{IntoResponse, Response};
use chrono::TimeDelta;
use maud::{Markup, html};
use serde_json::json;

const PERIODS: [(&str, &str); 4] =
    [("", "All time"), ("24h", "Last 24 hours"), ("7d", "Last 7 days"), ("30d", "Last 30 days")];
const GROUPINGS: [(&str, &str); 2] = [("handoff", "Solo against handed off"), ("role", "By role")];
const LEAST_COLUMNS: i32 = 7;
const MOST_COLUMNS: i32 = 104;

enum Figure {
    Count(fn(&Figures) -> i64),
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

const TRENDS: [(&str, Figure); 6] = [
    ("Tasks created", Figure::Count(|figures| figures.tasks)),
    ("Closed so far", Figure::Share(|figures| figures.closed)),
    ("First retest passed", Figure::Share(|figures| figures.first_time_passes)),
    ("Time to close", Figure::Time(|figures| figures.seconds_to_close)),
    ("Escalated", Figure::Share(|figures| figures.escalated)),
    ("Money per task", Figure::Amount(|figures| figures.cost)),
];

impl Figure {
    /// What a full bar stands for.
    fn full(&self, values: impl Iterator<Item = f64>) -> f64 {
        if matches!(self, Figure::Share(_)) { 1.0 } else { values.fold(f64::MIN_POSITIVE, f64::max) }
    }
    /// The value, how it reads, and the counts behind it. `None` if there is nothing to count.
    fn read(&self, figures: &Figures) -> Option<(f64, String, String)> {
        Some(match self {
            Figure::Count(pick) => (pick(figures) as f64, pick(figures).to_string(), "in all".into()),
            Figure::Share(pick) => {
                let Rate { count, of, rate } = pick(figures);
                // Only all reads as 100%, and only none as 0%.
                let percent = if count == 0 || count == of { rate? * 100.0 } else { (rate? * 100.0).clamp(1.0, 99.0) };
                (rate?, format!("{percent:.0}%"), format!("{count} of {of}"))
            }
            Figure::Time(pick) | Figure::Amount(pick) => {
                let mean = pick(figures).mean?;
                let count = pick(figures).count;
                let text = match self {
                    Figure::Time(_) if mean < 1.0 => format!("{} s", amount(mean)),
                    Figure::Time(_) => span(TimeDelta::seconds(mean.round() as i64)),
                    _ => amount(mean),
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
    let full = figure.full(bars.iter().map(|(.., (value, ..))| *value));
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

/// `periods` has each in turn, with no figures where no task was created.
fn trend(title: &str, figure: &Figure, periods: &[(String, Option<&Figures>)]) -> Markup {
    let readings: Vec<_> = periods.iter().map(|(_, figures)| figure.read((*figures)?)).collect();
    let full = figure.full(readings.iter().flatten().map(|(value, ..)| *value));
    let highest = readings.iter().flatten().max_by(|one, other| one.0.total_cmp(&other.0));
    html! {
        figure.card.trend {
            figcaption { (title) @if let Some((_, text, _)) = highest { span.soft { " peak " (text) } } @else { span.soft { " none yet" } } }
            svg viewBox={ "0 0 " (periods.len()) " 100" } preserveAspectRatio="none" role="img" aria-label=(title) {
                @for (at, ((name, _), reading)) in periods.iter().zip(&readings).enumerate() {
                    @if let Some((value, text, counts)) = reading {
                        // Zero shows as a line, which tells it from a period with nothing to count.
                        @let height = (value / full * 100.0).max(1.5);
                        rect x={ (at) ".1" } width=".8" y=(format!("{:.1}", 100.0 - height)) height=(format!("{height:.1}")) {
                            title { (name) ": " (text) " (" (counts) ")" }
                        }
                    }
                }
            }
            p.soft { @for (name, _) in periods.first().into_iter().chain(periods.last()) { span { (name.replace('T', " ").replace(":00Z", "")) } } }
        }
    }
}

/// By the longest period that gives more than a few columns.
async fn trends(visit: &Visit, since: Option<Time>) -> Result<Markup> {
    let now = visit.ledger.now();
    let by = async |period: Period, since: Time| {
        let since = since.max(now - period.length() * MOST_COLUMNS);
        let query = json!({"since": since, "group_by": <&str>::from(period), "limit": 500});
        visit.read::<Stats>("stats", query).await.map(|stats| stats.groups)
    };
    let since = since.unwrap_or_default();
    let weeks = by(Period::Week, since).await?;
    let first_week = weeks.first().and_then(|week| format!("{}T00:00:00Z", week.group).parse::<Time>().ok());
    let start = first_week.unwrap_or(now).max(since);
    let (period, groups) = match (now - start).num_days() {
        ..2 => (Period::Hour, by(Period::Hour, start).await?),
        2..60 => (Period::Day, by(Period::Day, start).await?),
        _ => (Period::Week, weeks),
    };
    let names = (0..=MOST_COLUMNS).rev().map(|back| period.name_of(now - period.length() * back));
    let least_start = period.name_of(now - period.length() * (LEAST_COLUMNS - 1));
    let periods: Vec<_> = names
        .filter(|name| *name >= least_start || groups.first().is_some_and(|first| *name >= first.group))
        .map(|name| (name.clone(), groups.iter().find(|group| group.group == name).map(|group| &group.figures)))
        .collect();
    Ok(html! {
        h2 { "Trends " span.soft { "by the " (<&str>::from(period)) " in which tasks were created, in UTC" } }
        div.charts { @for (title, figure) in &TRENDS { (trend(title, figure, &periods)) } }
    })
}

fn group_name<'a>(group_by: &str, Group { group, .. }: &'a Group) -> &'a str {
    match (group_by, group.as_str()) {
        ("handoff", "solo") => "Solo",
        ("handoff", "handed_off") => "Handed off",
        ("handoff", _) => "Offered, not accepted",
        _ => group,
    }
}

/// Links, since a link cannot be left saying something other than what is shown.
fn tabs(title: &str, choices: &[(&str, &str)], chosen: &str, address: impl Fn(&str) -> String) -> Markup {
    let own = choices.iter().all(|(value, _)| *value != chosen).then_some((chosen, chosen));
    html! {
        nav.tabs aria-label=(title) {
            @for (value, text) in choices.iter().copied().chain(own) {
                a href=(address(value)) aria-current=[(value == chosen).then_some("true")] { (text) }
            }
        }
    }
}

pub async fn page(visit: Visit) -> Result<Response> {
    let fields = &visit.fields;
    let by_label = fields.given("label").map(|key| format!("label:{key}"));
    let group_by = by_label.as_deref().or(fields.given("group_by")).unwrap_or("handoff");
    let since = fields.given("since");
    let stats: Stats = visit
        .read("stats", json!({"since": since, "group_by": group_by, "cursor": fields.given("cursor"), "limit": 12}))
        .await?;
    let groups: Vec<_> = stats.groups.iter().map(|group| (group_name(group_by, group), &group.figures)).collect();
    let total = &stats.total;
    let since = since.unwrap_or_default();
    let address =
        |since: &str, group_by: &str| format!("/board/stats?{}", query([("since", since), ("group_by", group_by)]));
    let trends = if total.tasks > 0 {
        trends(&visit, stats.since).await?
    } else {
        html! {}
    };
    let body = html! {
        h1 { "Is handing off worth it?" }
        form.filters action="/board/stats" autocomplete="off" {
            (tabs("Period", &PERIODS, since, |since| address(since, group_by)))
            (tabs("Group by", &GROUPINGS, group_by, |group_by| address(since, group_by)))
            input type="hidden" name="since" value=(since);
            input name="label" required placeholder="Or a label's key" aria-label="Label to group by";
            button { "Show" }
        }
        p.totals {
            @for (count, what) in [(total.tasks, "tasks"), (total.handed_off.count, "handed off"), (total.closed.count, "closed"), (total.escalated.count, "escalated")] {
                span { b { (count) } " " (what) }
            }
        }
        (trends)
        @if groups.is_empty() { div.empty { p { "No task to count here." } } }
        @else {
            @for (title, charts) in &CHARTS { h2 { (title) } div.charts { @for (title, figure) in *charts { (chart(title, figure, &groups)) } } }
        }
        @if let Some(cursor) = &stats.next_cursor {
            p { a.button href={ "/board/stats?" (query([("since", since), ("group_by", group_by), ("cursor", cursor)])) } { "More groups" } }
        }
    };
    Ok(layout::page(&visit, "/board/stats", "Statistics", Live::Never, body).into_response())
}
