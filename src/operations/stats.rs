//! Statistics.

use super::paging::{decode, page_of_all};
use super::prelude::*;
use crate::domain::Time;
use crate::domain::stats::{Figures, Period, TOTAL};
use chrono::{Datelike, NaiveDate, TimeDelta};
use std::time::Duration;

/// How long a reader waits for the sums to take in the latest events. Past that it gets them slightly behind.
const CATCH_UP: Duration = Duration::from_millis(600);

pub(super) fn rows() -> Vec<Operation> {
    let summary = "Whether handing off pays: figures over the tasks that you may see";
    vec![row("stats", "GET /stats", Callers::AnyToken, summary).reads(stats)]
}

fn moment(text: &str, now: Time) -> Option<Time> {
    let ago = || {
        let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
        let seconds = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800)]
            .into_iter()
            .find(|(name, _)| *name == unit)?
            .1;
        now.checked_sub_signed(TimeDelta::seconds(i64::from(count.parse::<u32>().ok()?) * seconds))
    };
    let date = || Some(text.parse::<NaiveDate>().ok()?.and_hms_opt(0, 0, 0)?.and_utc());
    // A `+` that was not escaped in the URL arrives as a space.
    let exact = || text.parse().or_else(|_| text.replace(' ', "+").parse()).ok();
    exact().or_else(date).or_else(ago).filter(|moment: &Time| (1970..=2200).contains(&moment.year()))
}

async fn stats(reading: Reading, StatsQuery { since, group_by, paging }: StatsQuery, _: Nothing) -> Result<Stats> {
    let bad_since =
        || Refusal::invalid("`since` must be a time like 2027-01-31T09:00:00Z, a date, or an age like 7d or 12h.");
    let since = since.map(|since| moment(&since, reading.now()).ok_or_else(bad_since)).transpose()?;
    let is_grouping = |name: &String| {
        name == "role"
            || name == "handoff"
            || name.parse::<Period>().is_ok()
            || name.strip_prefix("label:").is_some_and(|key| !key.is_empty())
    };
    if !group_by.iter().all(is_grouping) {
        return Err(Refusal::invalid("`group_by` must be `role`, `handoff`, `label:KEY`, `hour`, `day` or `week`."));
    }
    // Hours are summed from minutes, of which a long time has too many.
    if group_by.as_deref() == Some("hour") && since.is_none_or(|since| reading.now() - since > TimeDelta::days(8)) {
        return Err(Refusal::invalid("`group_by=hour` needs a `since` within the last week."));
    }
    reading.signals().index_is_current(CATCH_UP).await;
    let mut db = reading.db().await?;
    let visibility = &reading.caller().visibility;
    let (from, after) = (since.unwrap_or_default(), decode(paging.cursor.as_ref())?);
    let mut sums =
        store::tallies::sums(&mut db, visibility, group_by.as_deref(), from, after, paging.size() + 1).await?;
    let total = Figures::of(&sums.remove(&(TOTAL.into(), String::new())).unwrap_or_default());
    let groups =
        page_of_all(sums.into_iter().filter(|(_, tally)| !tally.is_empty()).collect(), &paging, |((_, group), _)| {
            group.clone()
        })?;
    let groups = groups.map(|((_, group), tally)| Group { group, figures: Figures::of(&tally) });
    Ok(Stats { since, group_by, total, groups: groups.items, next_cursor: groups.next_cursor })
}
