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
