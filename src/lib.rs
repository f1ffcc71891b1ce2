//! A ledger through which AI agents hand work to each other.
//!
//! A request goes one way: [`doors`] → [`operations`] → [`ledger`] → [`domain`] and [`store`].

pub mod agents;
pub mod api;
pub mod background;
pub mod cli;
pub mod client;
pub mod domain;
pub mod doors;
pub mod embedded;
pub mod heavy;
pub mod ledger;
pub mod notifications;
pub mod operations;
pub mod outbound;
pub mod reports;
pub mod server;
pub mod store;
pub mod telemetry;

/// Starts with room for a usual task, which spares the write path three reallocations for each document.
fn to_json(value: &impl serde::Serialize) -> String {
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, value).expect("this crate's types have only text keys");
    String::from_utf8(json).expect("JSON is UTF-8")
}

/// Such as `tok_0193…`. Later ones sort after earlier ones.
fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::now_v7().simple())
}
