//! Armada documents: reading, overrides, validation and linking.

mod exit_codes;
mod workloads;

pub use exit_codes::{ExitCodes, ExitCodesError, SuccessCodes};
pub use workloads::{Deletion, DeletionKind, Labels, MinReady, SkippedPods, Wait, WaitKind, WaitResource};
