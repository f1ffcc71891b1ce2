//! The rules, free of I/O, clocks and async. [`decide::decide`] turns a command into events, and
//! [`task::Task::apply`] turns events into state.

// A new command or event must be given its meaning in every match, and never get a default.
#![deny(clippy::wildcard_enum_match_arm)]

mod apply;
pub mod attachment;
mod attention;
pub mod authority;
pub mod changes;
pub mod chat;
pub mod command;
mod commands;
pub mod decide;
pub mod delivery;
pub mod event;
pub mod evidence;
pub mod facts;
pub mod fit;
pub mod inbox;
pub mod names;
pub mod pack;
pub mod packet;
pub mod permit;
pub mod projects;
pub mod record;
pub mod refusal;
pub mod removal;
pub mod room;
pub mod scope;
pub mod search;
pub mod secrets;
pub mod stats;
pub mod summary;
pub mod summons;
pub mod task;
pub mod team;
pub mod team_change;
pub mod terms;
pub mod text;
pub mod timers;
pub mod trace;
pub mod visibility;
pub mod wording;

pub type Time = chrono::DateTime<chrono::Utc>;

/// Keeps defaults out of stored JSON: a task's row is rewritten on every change.
fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub fn push_new<T: PartialEq + Clone>(list: &mut Vec<T>, item: &T) {
    if !list.contains(item) {
        list.push(item.clone());
    }
}
