//! The commands that work on releases by name: `test`, `delete`, `rollback` and `tiller`.

use std::time::Duration;

use clap::{ArgGroup, Args};
use serde_json::json;
use windlass::apply::{DeleteOptions, Deletion, Failure, Permits, Results, RollbackOptions, TestTarget};

use super::connect::Connect;
use super::context::Context;
use super::input::Reading;
use super::output;

fn finish(context: &Context, results: Result<Results, Failure>) -> u8 {
    let results = results.unwrap_or_else(|failure| {
        let mut results = Results::default();
        results.error = Some(failure);
        results
    });
    let row = |release: &windlass::apply::ReleaseReport| {
        let reason = release.reason.lines().next().unwrap_or_default().trim_end_matches(':');
        vec![release.release.clone(), output::outcome(release.outcome).to_string(), reason.into()]
    };
    context.finish(
        &results,
        || output::table(&results.releases.iter().map(row).collect::<Vec<_>>()),
        results.error.as_ref(),
    )
}

fn permits(data_loss: bool) -> Permits {
    let mut permits = Permits::default();
    permits.data_loss = data_loss;
    permits
}

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true).args(["release", "file"]))]
pub struct Test {
    /// The full name of a release
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
    /// Documents whose deployed releases are tested in order
    #[arg(long, value_name = "LOCATION")]
    file: Vec<String>,
    /// Also test the charts whose tests are disabled
    #[arg(long)]
    enable_all: bool,
    /// Delete the test pods afterwards
    #[arg(long)]
    cleanup: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    connect: Connect,
}

impl Test {
    pub async fn run(self, context: &Context) -> u8 {
        let work = async {
            let config = context.config()?;
            let mut targets: Vec<_> = self.release.iter().map(|name| TestTarget::named(name)).collect();
            if !self.file.is_empty() {
                targets.extend(self.reading.manifest(context, &config, &self.file).await?.charts().map(TestTarget::of));
            }
            for target in &mut targets {
                target.test.enabled |= self.enable_all;
                target.test.cleanup |= self.cleanup;
            }
            Ok(self.connect.open(context, &config).await?.deployer(&context.controls).test(&targets).await)
        };
        finish(context, work.await)
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true).args(["releases", "manifest"]))]
pub struct Delete {
    /// The full names of releases
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    releases: Vec<String>,
    /// Documents whose releases are uninstalled in the Manifest's order
    #[arg(long, value_name = "LOCATION")]
    manifest: Vec<String>,
    /// Keep each history, with the status DELETED
    #[arg(long)]
    no_purge: bool,
    /// Let claims, volumes, namespaces and CRDs be deleted
    #[arg(long)]
    allow_data_loss: bool,
    /// Delete the releases of protected charts too
    #[arg(long)]
    include_protected: bool,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    connect: Connect,
}

impl Delete {
    pub async fn run(self, context: &Context) -> u8 {
        let work = async {
            let config = context.config()?;
            let names = self.releases.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
            let mut deletions: Vec<_> = names.map(Deletion::named).collect();
            if !self.manifest.is_empty() {
                deletions
                    .extend(self.reading.manifest(context, &config, &self.manifest).await?.charts().map(Deletion::of));
            }
            let mut options = DeleteOptions::default();
            (options.keep_history, options.include_protected) = (self.no_purge, self.include_protected);
            let connected = self.connect.open(context, &config).await?;
            Ok(connected.deployer(&context.controls).delete(&deletions, options, permits(self.allow_data_loss)).await)
        };
        finish(context, work.await)
    }
}

#[derive(Args)]
pub struct Rollback {
    /// The full name of the release
    #[arg(long, value_name = "NAME")]
    release: String,
    /// The revision to return to; 0 is the newest earlier one that succeeded
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(i32).range(0..))]
    version: i32,
    /// The time for each hook, and for the wait; 0 is 300
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    timeout: u32,
    /// Have Tiller wait until the objects are ready
    #[arg(long)]
    wait: bool,
    /// Let Tiller delete and recreate what it cannot patch
    #[arg(long)]
    force: bool,
    /// Have Tiller delete the release's pods
    #[arg(long)]
    recreate_pods: bool,
    /// Skip the rollback hooks
    #[arg(long)]
    no_hooks: bool,
    /// Let claims, volumes, namespaces and CRDs be deleted
    #[arg(long)]
    allow_data_loss: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Rollback {
    pub async fn run(self, context: &Context) -> u8 {
        let mut options = RollbackOptions::default();
        options.revision = Some(self.version).filter(|&number| number > 0);
        options.timeout = if self.timeout > 0 { Duration::from_secs(self.timeout.into()) } else { options.timeout };
        (options.wait, options.force, options.recreate_pods, options.hooks) =
            (self.wait, self.force, self.recreate_pods, !self.no_hooks);
        let work = async {
            let connected = self.connect.open(context, &context.config()?).await?;
            Ok(connected
                .deployer(&context.controls)
                .rollback(&self.release, &options, permits(self.allow_data_loss))
                .await)
        };
        finish(context, work.await)
    }
}

#[derive(Args)]
pub struct Tiller {
    /// Show the version; the default
    #[arg(long)]
    status: bool,
    /// List the latest revision of each release
    #[arg(long)]
    releases: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Tiller {
    pub async fn run(self, context: &Context) -> u8 {
        self.show(context).await.unwrap_or_else(|failure| context.fail(&failure))
    }

    /// The lines start as Armada's do, since scripts search them.
    async fn show(&self, context: &Context) -> Result<u8, Failure> {
        let connected = self.connect.open(context, &context.config()?).await?;
        let version = connected.connection.version();
        let (mut result, mut text) = (json!({"tiller": {"state": true, "version": version}}), String::new());
        if self.status || !self.releases {
            text += &format!("Tiller Service: True\nTiller Version: {version}\n");
        }
        if self.releases {
            let releases = connected.deployer(&context.controls).releases().await?;
            text.extend(
                releases
                    .iter()
                    .map(|release| format!("Release {} in namespace: {}\n", release.name, release.namespace)),
            );
            result["releases"] = json!(releases);
        }
        Ok(context.finish(&result, || text, None))
    }
}
