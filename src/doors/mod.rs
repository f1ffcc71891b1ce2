//! The ways in. A door translates, and holds no rule: it reaches tasks and the team only by invoking operations.

pub mod a2a;
pub mod board;
pub mod http;
pub mod mcp;
pub mod rest;
