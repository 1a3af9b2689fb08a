//! Confined child processes.
