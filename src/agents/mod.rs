//! Working with agent programs: connecting them, their hooks, and the runner.

mod config_files;
pub mod connect;
pub mod hook;
pub mod profiles;
mod programs;
pub mod runner;
