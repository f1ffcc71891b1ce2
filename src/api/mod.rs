//! The API as data: its operations and their types. Validation, `openapi.yaml`, the MCP tools and the CLI all come from here.

pub mod document;
pub mod openapi;
pub mod operation;
pub mod operations;
pub mod requests;
pub mod shape;
pub mod views;
