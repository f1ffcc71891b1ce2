//! One test binary, so that it links once and its tests share one PostgreSQL cluster.

mod access;
mod authority;
mod evidence;
mod feed;
mod guards;
mod input;
mod known_faults;
mod links;
mod model;
mod pack;
mod record;
mod reports;
mod serve;
mod story;
mod support;
mod teams;
mod timers;
mod waiting;
mod webhooks;
