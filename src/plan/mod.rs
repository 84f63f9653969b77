//! From desired and observed state to steps, each with its reason. Nothing here does I/O.

mod cleanup;
mod decide;
mod diff;
mod drift;
mod guard;
mod selection;

pub(crate) use cleanup::{Verdict, candidates, is_sweeping, judge};
pub use decide::OnFailed;
pub(crate) use decide::{Action, Circumstances, Decision, Repair, decide, needs_test};
pub use diff::{Diff, DiffLine};
pub(crate) use diff::{input_diffs, object_diffs, restarts, unstable_fields};
pub(crate) use drift::{Evidence, projection, undo_drift};
pub(crate) use guard::{Doomed, Fate, blamed_as_existing, claimants, doomed_by_patch, doomed_by_uninstall, tenants};
pub use selection::Selection;

#[cfg(test)]
pub(crate) mod fixtures;
