//! Tasks by state, owner, label and words, newest first.
//!
//! Each condition has an index that gives its tasks in that order. A list walks the one that is sparsest where it has
//! got to, and checks the other conditions for each task. The planner cannot choose that one, since it does not know that
//! a task's tags, row and terms go together.

use super::connection::begin_scan;
use super::listing::{ListedRow, listed};
use super::{Result, tags};
use crate::domain::Time;
use crate::domain::names::{RoleName, TaskId};
use crate::domain::search::{Joints, Query};
use crate::domain::task::{State, Task};
use crate::domain::terms::LOWEST_PRIORITY;
use crate::domain::visibility::Visibility;
use sqlx::{PgConnection, Postgres, QueryBuilder};
use strum::VariantArray;

/// A common word fills a page from this many pages of candidates. For a rarer one, the search index has few rows to sort.
const PAGES_SEARCHED: i64 = 50;
/// Each stretch is this many times as long as the last. The longest is passed over if it is unlikely to fill the page.
const GROWTH: i64 = 5;

type Place = (Time, TaskId);

#[derive(Debug)]
pub struct Filter<'a> {
    pub visibility: &'a Visibility,
    pub states: &'a [State],
    pub owner: Option<&'a RoleName>,
    pub labels: Vec<(&'a str, &'a str)>,
    pub words: Option<Query>,
    pub before: Option<Place>,
}

impl Filter<'_> {
    /// Whether the task has the state, the owner and the labels that are asked for.
    pub fn has_terms_of(&self, task: &Task) -> bool {
        (self.states.is_empty() || self.states.contains(&task.state()))
            && self.owner.is_none_or(|owner| *owner == task.owner)
            && self.labels.iter().all(|(key, value)| task.terms.labels.get(*key).is_some_and(|own| own == value))
    }

    fn state_names(&self) -> Vec<&'static str> {
        let is_wanted = |state: &&State| self.states.is_empty() || self.states.contains(state);
        State::VARIANTS.iter().filter(is_wanted).map(Into::into).collect()
    }

    fn tags(&self) -> Vec<String> {
        let labels = self.labels.iter().map(|(key, value)| tags::label(key, value));
        labels.chain([tags::visible(self.visibility)]).filter(|tag| tag != tags::ALL).collect()
    }

    fn indexes(&self) -> Vec<Index<'_>> {
        let of_row = self.owner.map(Index::Owner).or((!self.states.is_empty()).then_some(Index::State));
        let indexes: Vec<_> = self.tags().into_iter().map(Index::Tag).chain(of_row).collect();
        if indexes.is_empty() { vec![Index::Tag(tags::ALL.into())] } else { indexes }
    }
}

#[derive(Clone, PartialEq)]
enum Index<'a> {
    Tag(String),
    State,
    /// It has the state too.
    Owner(&'a RoleName),
    /// It has no order, so all of its matches are sorted.
    Terms(&'a [i64]),
}

/// The tasks of an index that come after `before`, as far as `end` and no more than `length`.
#[derive(Clone, Copy)]
struct Stretch<'a> {
    filter: &'a Filter<'a>,
    before: Option<&'a Place>,
    end: Option<&'a Place>,
    length: Option<i64>,
}

impl Stretch<'_> {
    /// Adds a subquery that gives `created_at` and `task_id`.
    fn push_to(self, sql: &mut QueryBuilder<Postgres>, index: &Index) {
        let newest_first = |sql: &mut QueryBuilder<Postgres>| {
            // With a limit that it cannot see, the planner walks the index where it would have sorted every row.
            sql.push(" order by 1 desc, 2 desc limit (select ").push_bind(self.length).push("))");
        };
        let rest = |sql: &mut QueryBuilder<Postgres>, id: &str| {
            for (comparison, bound) in [("<", self.before), (">=", self.end)] {
                let Some((created_at, task_id)) = bound else { continue };
                sql.push(format!(" and (created_at, {id}) {comparison} (")).push_bind(created_at);
                sql.push(", ").push_bind(task_id).push(")");
            }
            newest_first(sql);
        };
        match index {
            Index::Tag(tag) => {
                rest(
                    sql.push("(select created_at, task_id from taskledger.tag where tag = ").push_bind(tag),
                    "task_id",
                );
            }
            Index::Terms(terms) => {
                sql.push("(select created_at, task_id from taskledger.search where terms @> ").push_bind(terms);
                rest(sql, "task_id");
            }
            Index::State | Index::Owner(_) => {
                sql.push("(select own.* from unnest(").push_bind(self.filter.state_names()).push(") s(name), ");
                let own = "lateral (select created_at, id as task_id from taskledger.task where state = s.name";
                if let Index::Owner(owner) = index {
                    sql.push(format!(
                        "generate_series(0, {LOWEST_PRIORITY}) p(level), {own} and priority = p.level and owner = "
                    ));
                    sql.push_bind(owner);
                } else {
                    sql.push(own);
                }
                rest(sql, "id");
                newest_first(sql.push(" own"));
            }
        }
    }

    /// The index whose stretch reaches furthest back, and where that ends. `None` if it has fewer than `length` left.
    async fn sparsest<'i>(self, db: &mut PgConnection, indexes: &[Index<'i>]) -> Result<(Index<'i>, Option<Place>)> {
        let mut sql = QueryBuilder::<Postgres>::new("select ");
        for (number, index) in indexes.iter().enumerate() {
            sql.push(if number == 0 { "array[" } else { ", " }).push("(select (created_at, task_id) from ");
            self.push_to(&mut sql, index);
            sql.push(" c offset ").push_bind(self.length.map(|length| length - 1)).push(")");
        }
        let ends: Vec<Option<Place>> = sql.push("]").build_query_scalar().persistent(false).fetch_one(db).await?;
        Ok(indexes.iter().cloned().zip(ends).min_by(|one, other| one.1.cmp(&other.1)).expect("there is an index"))
    }

    /// Its tasks that meet all the conditions.
    async fn select(self, db: &mut PgConnection, index: &Index<'_>, limit: usize) -> Result<Vec<ListedRow>> {
        let filter = self.filter;
        let mut sql = QueryBuilder::<Postgres>::new("select found.* from ");
        self.push_to(&mut sql, index);
        // `offset 0` and the scalar subqueries keep each of these a lookup for one candidate, by its key.
        sql.push(" c, lateral (select priority, created_at, id, doc from taskledger.task where id = c.task_id");
        if !filter.states.is_empty() {
            sql.push(" and state || '' = any(").push_bind(filter.state_names()).push(")");
        }
        if let Some(owner) = filter.owner {
            sql.push(" and owner || '' = ").push_bind(owner);
        }
        for tag in filter.tags().into_iter().filter(|tag| *index != Index::Tag(tag.clone())) {
            sql.push(
                " and (select true from taskledger.tag where (created_at, task_id, tag) = (c.created_at, c.task_id, ",
            );
            sql.push_bind(tag).push("))");
        }
        if let Some(Query { required, joints }) = &filter.words {
            sql.push(" and (select terms @> ").push_bind(required);
            for Joints { pairs, at_least } in joints {
                sql.push(" and (select count(*) from unnest(")
                    .push_bind(pairs)
                    .push(") pair where pair = any(terms)) >= ");
                sql.push_bind(*at_least as i64);
            }
            sql.push(" from taskledger.search where task_id = c.task_id)");
        }
        sql.push(" offset 0) found order by c.created_at desc, c.task_id desc limit ").push_bind(limit as i64);
        // A plan cached while the tables were small would not suit them later.
        listed(sql.build().persistent(false).fetch_all(db).await?, filter.visibility)
    }
}

pub async fn list(db: &mut PgConnection, filter: &Filter<'_>, limit: u32) -> Result<Vec<ListedRow>> {
    // These statements have no name, and outside a transaction PgBouncer would parse one on one connection and run it on another.
    let mut transaction = begin_scan(db).await?;
    let tasks = find(&mut transaction, filter, limit as usize).await?;
    transaction.commit().await?;
    Ok(tasks)
}

async fn find(db: &mut PgConnection, filter: &Filter<'_>, limit: usize) -> Result<Vec<ListedRow>> {
    let indexes = filter.indexes();
    let mut before = filter.before.clone();
    if let (None, [only]) = (&filter.words, &indexes[..]) {
        let page = Stretch { filter, before: before.as_ref(), end: None, length: Some(limit as i64) };
        return page.select(db, only, limit).await;
    }
    let mut found = Vec::new();
    let mut pages = 2;
    loop {
        let rest = Stretch { filter, before: before.as_ref(), end: None, length: None };
        let (index, end) = match &filter.words {
            Some(words)
                if pages > PAGES_SEARCHED || (pages == PAGES_SEARCHED && found.len() * GROWTH as usize <= limit) =>
            {
                (Index::Terms(&words.required), None)
            }
            _ => Stretch { length: Some(pages * limit as i64), ..rest }.sparsest(db, &indexes).await?,
        };
        found.extend(Stretch { end: end.as_ref(), ..rest }.select(db, &index, limit - found.len()).await?);
        if found.len() == limit || end.is_none() {
            return Ok(found);
        }
        before = end;
        pages *= GROWTH;
    }
}
