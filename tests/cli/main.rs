//! The `windlass` command, from documents to the wire.

#[macro_use]
#[path = "../harness/mod.rs"]
mod harness;

mod apply;
mod cleanup;
mod recorded;
