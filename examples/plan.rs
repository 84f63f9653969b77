//! Deploys the example site to the embedded Tiller, overrides a value, and shows what another apply would change.
//!
//! Run it from the repository's root: `cargo run --example plan`.

use std::error::Error;

use windlass::apply::{ApplyOptions, Connection, Controls, Deployer, StepAction};
use windlass::manifest::{Assignment, Documents, Target};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let options = ApplyOptions::default();
    let releases = tempfile::tempdir()?;
    let deployer = Deployer::new(Connection::sandbox(releases.path()).await?, Controls::default());

    let mut documents = Documents::default();
    documents.read("examples/site.yaml", &options.fetch).await;
    let before = documents.check(Target::Manifest(None)).into_manifest()?;
    deployer.apply(&before, &options).await.error.map_or(Ok(()), Err)?;

    documents.assign(&Assignment::json("chart:blog:values.replicas=3")?);
    let after = documents.check(Target::Manifest(None)).into_manifest()?;
    let preview = deployer.plan(&after, &options).await;
    preview.error.map_or(Ok(()), Err)?;

    let upgrades: Vec<_> = preview.steps.iter().filter(|step| step.action == StepAction::Upgrade).collect();
    for step in &upgrades {
        println!("{} {}: {}", step.action, step.release, step.reason);
    }
    assert_eq!(upgrades.len(), 1, "only the blog has changed");
    Ok(())
}
