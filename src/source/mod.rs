//! Local, tarball and git sources of charts.

mod spec;

pub use spec::{Location, Origin, Source};
