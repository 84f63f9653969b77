//! Armada documents: reading, overrides, validation and linking.
//!
//! [`Documents::check`] is the way from text to a [`Manifest`].

mod action_section;
mod allowance;
mod catalogue;
mod chart_document;
mod document;
mod exit_codes;
mod fields;
mod finding;
mod input;
mod link;
mod model;
mod overrides;
mod remedies;
mod rollout;
mod schema;
mod source_section;
mod staging;
mod upgrade_section;
mod values;
mod wait_section;
mod workloads;

pub use document::Documents;
pub use exit_codes::{ExitCodes, ExitCodesError, SuccessCodes};
pub use finding::{Finding, Severity, Subject};
pub use link::{Checked, Target};
pub use model::{Chart, Compat, Group, Manifest, Neighbour, Protection, Recipe, TemplateNames, Test, Upgrade, Values};
pub use overrides::{Assignment, AssignmentError};
pub use remedies::{Remedies, Remedy};
pub use schema::JSON_SCHEMA;
pub use staging::{Action, Context, DesiredState, OnFailure, Phase, Staging, Strategy};
pub use workloads::{Deletion, DeletionKind, Labels, MinReady, SkippedPods, Wait, WaitKind, WaitResource};

pub(crate) use finding::suggestion;
pub(crate) use staging::{HttpWork, PodWork, Work};

pub use crate::yaml::Position;
