//! Working with agent programs: connecting them, their hooks, and the runner.

pub mod attach;
mod checkout;
mod config_files;
pub mod connect;
pub mod doctor;
mod guard;
pub mod hook;
pub mod init;
pub mod mcp;
mod profiles;
mod programs;
pub mod runner;
mod session;
mod worktree_hook;
