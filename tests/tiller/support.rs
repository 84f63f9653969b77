//! Servers and messages that several modules use.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};
use windlass::hapi::chart::{Chart, Config, File, Metadata, Template};
use windlass::hapi::release::status::Code;
use windlass::hapi::release::{Info, Release, Status};
use windlass::hapi::services::tiller::release_service_server::ReleaseService;
use windlass::hapi::services::tiller::{InstallReleaseRequest, UpdateReleaseRequest};
use windlass::sandbox::{Sandbox, serve};
use windlass::tiller::{Address, Client, Filter, Patience};

/// Limits that a busy machine does not reach, and no waiting between attempts.
pub const PATIENCE: Patience = Patience {
    connect: Duration::from_secs(120),
    read: Duration::from_secs(300),
    retries: 2,
    pause: Duration::from_millis(1),
};

pub async fn listen() -> (TcpListener, Address) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, Address { host: "127.0.0.1".into(), port })
}

/// A gRPC server that stops when dropped.
pub struct Server {
    pub address: Address,
    running: DropGuard,
    task: JoinHandle<()>,
}

impl Server {
    pub async fn start(service: impl ReleaseService) -> Server {
        let (listener, address) = listen().await;
        let stop = CancellationToken::new();
        let stopped = stop.clone().cancelled_owned();
        let task = tokio::spawn(async { serve(service, listener, stopped).await.unwrap() });
        Server { address, running: stop.drop_guard(), task }
    }

    /// Sends GOAWAY on every connection, and waits for them to close.
    pub async fn stop(self) {
        drop(self.running);
        self.task.await.unwrap();
    }

    pub async fn client(&self) -> Client {
        Client::connect_with(Arc::new(self.address.clone()), None, PATIENCE).await.unwrap()
    }
}

/// An empty sandbox with a client.
pub struct Bench {
    pub dir: TempDir,
    pub sandbox: Sandbox,
    pub server: Server,
    pub client: Client,
}

impl Bench {
    pub async fn new() -> Bench {
        let dir = TempDir::new().unwrap();
        let sandbox = Sandbox::open(dir.path()).unwrap();
        let server = Server::start(sandbox.clone()).await;
        let client = server.client().await;
        Bench { dir, sandbox, server, client }
    }

    /// Every stored revision, as [`labels`] gives them.
    pub async fn records(&self) -> Vec<String> {
        labels(&self.client.list(Filter::default()).await.unwrap())
    }
}

/// Revisions in the form `a.v1 DEPLOYED`.
pub fn labels(releases: &[Release]) -> Vec<String> {
    let status = |release: &Release| release.info.as_ref().unwrap().status.as_ref().unwrap().code().as_str_name();
    releases.iter().map(|release| format!("{}.v{} {}", release.name, release.version, status(release))).collect()
}

pub fn config(raw: &str) -> Option<Config> {
    Some(Config { raw: raw.into(), ..Config::default() })
}

pub fn chart_of(name: &str, templates: &[(&str, &str)]) -> Chart {
    let template = |(name, text): &(&str, &str)| Template { name: name.to_string(), data: text.to_string().into() };
    Chart {
        metadata: Some(Metadata { name: name.into(), version: "1.0.0".into(), ..Metadata::default() }),
        templates: templates.iter().map(template).collect(),
        ..Chart::default()
    }
}

pub fn chart() -> Chart {
    chart_of("c", &[("templates/cm.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{.Release.Name}}\n")])
}

pub fn chart_with_file(data: Vec<u8>) -> Option<Chart> {
    Some(Chart { files: vec![File { path: "data".into(), data: data.into() }], ..chart() })
}

pub fn install(name: &str) -> InstallReleaseRequest {
    InstallReleaseRequest {
        name: name.into(),
        namespace: "default".into(),
        chart: Some(chart()),
        values: config(""),
        ..InstallReleaseRequest::default()
    }
}

pub fn update(name: &str) -> UpdateReleaseRequest {
    UpdateReleaseRequest { name: name.into(), chart: Some(chart()), values: config(""), ..Default::default() }
}

pub fn revision(name: &str, version: i32, code: Code) -> Release {
    let status = Some(Status { code: code.into(), ..Status::default() });
    Release {
        name: name.into(),
        namespace: "default".into(),
        version,
        info: Some(Info { status, ..Info::default() }),
        chart: Some(chart()),
        ..Release::default()
    }
}

pub fn recordings() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/recordings/tiller")
}

pub fn recorded(file: &str) -> serde_json::Value {
    serde_json::from_slice(&std::fs::read(recordings().join(file)).unwrap()).unwrap()
}

#[track_caller]
pub fn assert_says(error: impl ToString, part: &str) {
    let text = error.to_string();
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}
