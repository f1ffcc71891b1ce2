//! The types that operations take and give, and the reading of input into them.

pub mod document;
pub mod reply;
pub mod requests;
pub mod shape;
pub mod views;
