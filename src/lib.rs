//! A ledger through which AI agents hand work to each other.
//!
//! A request goes one way: door ([`http`], [`mcp`], [`a2a`], [`board`], [`cli`]) → [`api`] → [`ledger`] → [`domain`] and [`store`].

pub mod a2a;
pub mod api;
pub mod background;
pub mod board;
pub mod cli;
pub mod domain;
pub mod embedded;
pub mod http;
pub mod ledger;
pub mod mcp;
pub mod reports;
pub mod server;
pub mod store;

/// Starts with room for a usual task, which spares the write path three reallocations for each document.
fn to_json(value: &impl serde::Serialize) -> String {
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(&mut json, value).expect("this crate's types have only text keys");
    String::from_utf8(json).expect("JSON is UTF-8")
}
