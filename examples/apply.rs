//! Applies the example site to the embedded Tiller, and follows the run through its events.
//!
//! Run it from the repository's root: `cargo run --example apply`.

use std::error::Error;
use std::sync::Arc;

use windlass::apply::{ApplyOptions, Connection, Controls, Deployer, Event};
use windlass::manifest::{Documents, Target};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let options = ApplyOptions::default();
    let mut documents = Documents::default();
    documents.read("examples/site.yaml", &options.fetch).await;
    let manifest = documents.check(Target::Manifest(None)).into_manifest()?;

    let mut controls = Controls::default();
    controls.observer = Arc::new(|event| {
        if let Event::Finished(chart) = event {
            println!("{}: {}", chart.release, chart.outcome);
        }
    });
    // For a cluster, use `Connection::tiller`.
    let releases = tempfile::tempdir()?;
    let deployer = Deployer::new(Connection::sandbox(releases.path()).await?, controls);

    // A failed run has a report too, which lists what it changed.
    let report = deployer.apply(&manifest, &options).await;
    println!("{} releases installed in {:.1} s", report.install.len(), report.seconds);
    report.error.map_or(Ok(()), |failure| Err(failure.into()))
}
