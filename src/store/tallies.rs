//! Statistics, summed ahead by the day and by the minute in which tasks were created.

use super::connection::begin_scan;
use super::search::Counted;
use super::{Result, documents, tags};
use crate::domain::Time;
use crate::domain::names::TaskId;
use crate::domain::stats::{Contribution, Period, TOTAL, Tally};
use crate::domain::visibility::Visibility;
use chrono::{DurationRound, TimeDelta};
use sqlx::PgConnection;
use std::collections::{BTreeMap, HashSet};

const DAY: TimeDelta = TimeDelta::days(1);
const MINUTE: TimeDelta = TimeDelta::minutes(1);

/// A sum's place: what it is grouped by, whether it is a day's, when that starts, who may see it, and the group.
type Place = (String, bool, Time, String, String);

/// What tasks have added to the sums and taken from them, not yet stored.
#[derive(Default)]
pub struct Changes(BTreeMap<Place, Tally>);

impl Changes {
    /// `sign` is 1 to add a task's contribution, and -1 to take an outdated one back.
    pub fn count(&mut self, created_at: Time, counted: &Counted, sign: i128) {
        for (is_day, span) in [(true, DAY), (false, MINUTE)] {
            let start = created_at.duration_trunc(span).unwrap_or(created_at);
            for (grouping, group, tally) in counted.contribution.groups() {
                self.0
                    .entry((grouping, is_day, start, counted.seen_by.clone(), group.into()))
                    .or_default()
                    .add(tally, sign);
            }
        }
    }

    /// Most tasks are seen by the same few, so each sum is split by tag only here.
    fn by_tag(self) -> BTreeMap<Place, Tally> {
        let mut sums: BTreeMap<Place, Tally> = BTreeMap::new();
        for ((grouping, is_day, start, seen_by, group), tally) in self.0 {
            for tag in seen_by.split(' ') {
                sums.entry((grouping.clone(), is_day, start, tag.into(), group.clone())).or_default().add(&tally, 1);
            }
        }
        sums
    }
}

/// A damaged sum counts as nothing, which leaves its group short and lets the others go on.
fn sum_in(doc: &str) -> Tally {
    documents::decode("tally", "", doc).unwrap_or_default()
}

type KeyColumns = (Vec<String>, Vec<bool>, Vec<Time>, Vec<String>, Vec<String>);

/// Only the indexer writes here, one at a time, so reading and then writing is safe.
pub async fn apply(db: &mut PgConnection, changes: Changes) -> Result<()> {
    let mut changes = changes.by_tag();
    let (groupings, are_days, starts, audiences, groups): KeyColumns = changes.keys().cloned().collect();
    // A group's name can be too long to index, so rows are keyed by a hash of it.
    let sql = "select (select doc from taskledger.tally t
            where (t.seen_by, t.grouping, t.is_day, t.start, t.id) = (k.seen_by, k.grouping, k.is_day, k.start, sha256(convert_to(k.name, 'UTF8'))))
        from unnest($1::text[], $2::bool[], $3::timestamptz[], $4::text[], $5::text[]) with ordinality k(grouping, is_day, start, seen_by, name, place) order by place";
    let stored: Vec<Option<String>> = sqlx::query_scalar(sql)
        .bind(&groupings)
        .bind(&are_days)
        .bind(&starts)
        .bind(&audiences)
        .bind(&groups)
        .fetch_all(&mut *db)
        .await?;
    for (tally, stored) in changes.values_mut().zip(stored) {
        tally.add(&stored.as_deref().map(sum_in).unwrap_or_default(), 1);
    }
    // A sum that everything was taken back from goes, since its name may be a label that was redacted.
    let sql = "with sums as (
            select *, sha256(convert_to(name, 'UTF8')) as id
            from unnest($1::text[], $2::bool[], $3::timestamptz[], $4::text[], $5::text[], $6::text[]) k(grouping, is_day, start, seen_by, name, doc)
        ), emptied as (
            delete from taskledger.tally t using sums s
            where s.doc is null and (t.seen_by, t.grouping, t.is_day, t.start, t.id) = (s.seen_by, s.grouping, s.is_day, s.start, s.id)
        )
        insert into taskledger.tally (grouping, is_day, start, seen_by, name, doc, id) select * from sums where doc is not null
        on conflict (seen_by, grouping, is_day, start, id) do update set doc = excluded.doc";
    let docs: Vec<_> = changes.values().map(|tally| (!tally.is_empty()).then(|| crate::to_json(tally))).collect();
    sqlx::query(sql)
        .bind(groupings)
        .bind(are_days)
        .bind(starts)
        .bind(audiences)
        .bind(groups)
        .bind(docs)
        .execute(db)
        .await
        .map(drop)
}

fn readable(rows: Vec<(TaskId, String)>) -> impl Iterator<Item = (TaskId, Contribution)> {
    rows.into_iter().filter_map(|(id, doc)| documents::decode("counted", &id, &doc).ok().map(|read| (id, read)))
}

/// Which of these tasks another follows.
pub async fn followed(db: &mut PgConnection, task_ids: &[TaskId]) -> Result<HashSet<TaskId>> {
    let sql =
        "select id from unnest($1::text[]) id where (select true from taskledger.tag where tag = $2 || id limit 1)";
    Ok(sqlx::query_scalar(sql).bind(task_ids).bind(tags::FOLLOWS_PREFIX).fetch_all(db).await?.into_iter().collect())
}

/// The sums over the tasks created at or after `since`, by grouping and group: the total, and those of `group_by`, of
/// which only the first `limit` groups past `after` are sure to be there and whole.
/// They come from whole days, then the minutes before the first of those, then the tasks before the first of those.
pub async fn sums(
    db: &mut PgConnection,
    visibility: &Visibility,
    group_by: Option<&str>,
    since: Time,
    after: Option<String>,
    limit: u32,
) -> Result<BTreeMap<(String, String), Tally>> {
    let groupings: Vec<&str> = group_by.into_iter().chain([TOTAL]).collect();
    let period = group_by.and_then(|name| name.parse::<Period>().ok());
    let first_minute = since.duration_round_up(MINUTE).unwrap_or(since);
    let first_day = (period != Some(Period::Hour)).then(|| since.duration_round_up(DAY).unwrap_or(since));
    let mut sums: BTreeMap<_, Tally> = BTreeMap::new();
    let mut add = |grouping: String, group: String, start: Time, tally: &Tally| {
        if let Some(period) = period {
            sums.entry((<&str>::from(period).into(), period.name_of(start))).or_default().add(tally, 1);
        }
        sums.entry((grouping, group)).or_default().add(tally, 1);
    };
    let tag = tags::visible(visibility);
    let mut db = begin_scan(db).await?;
    // With `= any`, the planner would walk the sums of every grouping.
    let sql = "with sums as (
            select grouping, name collate \"C\", start, doc from unnest($1::text[]) wanted, lateral (
                select * from taskledger.tally where seen_by = $4 and grouping = wanted and is_day and start >= $3
                union all select * from taskledger.tally
                where seen_by = $4 and grouping = wanted and not is_day and start >= $2 and start < coalesce($3, 'infinity')
                offset 0
            ) own
        ) select * from sums where grouping = $5 or name in (
            select distinct name from sums where grouping <> $5 and (name > $6) is not false order by name limit $7
        )";
    let query = sqlx::query_as(sql).bind(&groupings).bind(first_minute).bind(first_day).bind(&tag).bind(TOTAL);
    let rows: Vec<(String, String, Time, String)> =
        query.bind(after).bind(i64::from(limit)).fetch_all(&mut *db).await?;
    for (grouping, group, start, doc) in rows {
        add(grouping, group, start, &sum_in(&doc));
    }
    let sql = "select task_id, contribution from taskledger.tag t,
            lateral (select contribution from taskledger.counted where task_id = t.task_id limit 1) s
        where tag = $1 and created_at >= $2 and created_at < $3";
    let query = sqlx::query_as(sql).bind(tag).bind(since).bind(first_minute);
    let rows = if since < first_minute { query.fetch_all(&mut *db).await? } else { vec![] };
    db.commit().await?;
    for (_, contribution) in readable(rows) {
        for (grouping, group, tally) in
            contribution.groups().filter(|(grouping, ..)| groupings.contains(&grouping.as_str()))
        {
            add(grouping, group.into(), since, tally);
        }
    }
    Ok(sums)
}
