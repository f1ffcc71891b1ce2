//! The ways in. A door translates, and holds no rule: it reaches the ledger only by invoking operations.

pub mod a2a;
pub mod board;
pub mod http;
pub mod mcp;
pub mod rest;
