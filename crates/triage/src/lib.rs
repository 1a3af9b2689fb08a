//! From an issue's thread to the comment that answers it. Nothing here knows of the network or of processes: the
//! thread comes with its attachments, and repros are run on a [`Runner`].

mod answer;
mod comment;
mod copies;
mod environment;
mod missing;
mod reading;
mod splice;
#[cfg(test)]
mod tests;
mod thread;

pub use answer::{Answer, Ran, Runner};
pub use comment::{MARKER, is_up_to_date};
pub use reading::Reading;
pub use thread::{Attachment, Post, Thread, is_readable_attachment};
