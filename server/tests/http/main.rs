//! The server over HTTP, on a real Postgres. The tests play the workers' part themselves.

mod api;
mod changes;
mod fleet;
mod limits;
mod openapi;
mod pages;
mod pooled;
mod proxied;
mod queue;
mod rechecks;
mod search;
mod sharing;
mod site;
mod statements;
