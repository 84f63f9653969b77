//! The embedded Tiller. It runs inside `windlass`, so its time and memory count too.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use windlass::tiller::{Address, Client};

use crate::cluster::revision;
use crate::measure::Figures;
use crate::tool::{Tool, run_windlass};

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn command(&self, manifest: &Path) -> Command {
        let mut apply = Tool::Windlass.apply(manifest);
        apply.arg(format!("--sandbox={}", self.0.path().display()));
        apply
    }

    pub fn apply(&self, manifest: &Path, writes: usize) -> Figures {
        run_windlass(&mut self.command(manifest), writes)
    }

    /// Gives every release that many revisions. Of a superseded one the sandbox reads only the status, so those get no
    /// chart, which would take minutes to compress.
    pub fn age(&self, revisions: i32) {
        let sandbox = windlass::sandbox::Sandbox::open(self.0.path()).unwrap();
        let releases = tokio::runtime::Runtime::new().unwrap().block_on(async {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let address = Address { host: "127.0.0.1".into(), port: listener.local_addr().unwrap().port() };
            tokio::spawn(sandbox.clone().serve(listener, std::future::pending()));
            Client::connect(Arc::new(address), None).await.unwrap().latest_revisions().await.unwrap()
        });
        for release in releases {
            for number in 1..=revisions {
                let mut revision = revision(&release, number, revisions);
                revision.chart.take_if(|_| number < revisions);
                sandbox.import(revision).unwrap();
            }
        }
    }
}
