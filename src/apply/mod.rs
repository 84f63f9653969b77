//! Carries out what the planner decides, reads each write back, and reports through events.
//!
//! Everything starts at a [`Deployer`].

mod action;
mod border;
mod build;
mod chart;
mod cleanup;
mod connection;
mod delete;
mod deploy;
mod deployer;
mod events;
mod failure;
mod fix;
mod guard;
mod helm_gaps;
mod hooks;
mod ledger;
mod options;
mod ownership;
mod pre_upgrade;
mod preflight;
mod prepare;
mod preview;
mod preview_stages;
mod recreate;
mod report;
mod resume;
mod retire;
mod revert;
mod rollback;
mod rollout;
mod run;
mod scope;
mod share;
mod stages;
mod status;
mod steps;
mod test;
mod uninstall;
mod unpark;
mod wait;
mod write;

pub use action::ActionResult;
pub(crate) use build::{Built, build};
pub use connection::{Connection, HelmOptions, TillerOptions};
pub use delete::{DeleteOptions, Deletion};
pub use deployer::{Controls, Deployer};
pub use events::{Activity, DeployAction, Event, Observer};
pub use failure::{Cause, Failure};
pub use options::{ApplyOptions, Permits, RollbackScope};
pub use report::{ActionReport, ChartReport, Outcome, ReleaseReport, ReleaseSummary, Report, Results};
pub use resume::CommandLine;
pub use rollback::RollbackOptions;
pub(crate) use run::Run;
pub(crate) use scope::{select, to_build};
pub use status::{ChartStatus, StatusWatch};
pub use steps::{Preview, Step, StepAction};
pub use test::TestTarget;

pub use crate::plan::{Diff, DiffLine, OnFailed, Selection};
pub use crate::release::Status;
