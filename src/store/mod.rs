//! All SQL, a file per table or family of queries.
//!
//! The database may be shared, and reached through a pooler. So every statement names the schema `taskledger`, and
//! no setting outlives its transaction.

pub mod actions;
pub mod address;
pub mod archive;
pub mod attachments;
pub mod audit;
pub mod changes;
mod connection;
pub mod deliveries;
mod digests;
pub mod documents;
pub mod events;
pub mod evidence;
pub mod feed;
pub mod filter;
mod flags;
pub mod guards;
pub mod inbox;
pub mod links;
pub mod listing;
pub mod locks;
mod parameters;
pub mod plans;
pub mod projects;
pub mod pulse;
pub mod read_marks;
pub mod removal;
pub mod replies;
mod schema;
pub mod search;
pub mod sessions;
pub mod snapshot;
pub mod subscriptions;
mod tags;
pub mod tallies;
pub mod tasks;
pub mod team;
pub mod ticks;
pub mod traces;
mod upgrade;

pub use connection::{
    Exclusion, begin, begin_statement, connect, explain, is_race, is_read_only, may_be_one_commands_fault, pool,
    renew_connections, too_heavy,
};
pub use schema::migrate;

pub type Result<T> = sqlx::Result<T>;
