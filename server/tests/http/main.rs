//! The server over HTTP, on a real Postgres. The tests play the workers' part themselves.

mod api;
mod pages;
mod queue;
mod site;
