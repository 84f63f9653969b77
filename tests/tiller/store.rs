//! The sandbox's folder.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use futures::future::join_all;
use serde_json::json;
use tempfile::TempDir;
use windlass::hapi::release::status::Code;
use windlass::sandbox::{Sandbox, SandboxError};
use windlass::tiller::record;

use crate::support::*;

#[tokio::test]
async fn a_new_folder_is_private_and_keeps_its_releases() {
    let parent = TempDir::new().unwrap();
    let dir = parent.path().join("new/sandbox");
    let first = Server::start(Sandbox::open(&dir).unwrap()).await;
    let installed = first.client().await.install(install("a")).await.unwrap();
    first.stop().await;
    let second = Server::start(Sandbox::open(&dir).unwrap()).await;
    assert_eq!(second.client().await.history("a", 9).await.unwrap(), [installed]);
    for (path, mode) in
        [("", 0o700), ("releases", 0o700), ("releases/a", 0o700), ("releases/a/1", 0o600), ("windlass-sandbox", 0o600)]
    {
        assert_eq!(fs::metadata(dir.join(path)).unwrap().permissions().mode() & 0o777, mode, "{path}");
    }
}

#[test]
fn foreign_and_newer_folders_are_refused_untouched() {
    let open = |file: &str, text: &str| {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join(file), text).unwrap();
        let error = Sandbox::open(dir.path()).unwrap_err();
        assert_eq!(dir.path().read_dir().unwrap().count(), 1);
        assert_eq!(fs::read_to_string(dir.path().join(file)).unwrap(), text);
        assert!(matches!(Sandbox::open(&dir.path().join(file)), Err(SandboxError::Io { .. })), "a file as the folder");
        error
    };
    assert!(matches!(open("notes.txt", "mine"), SandboxError::NotASandbox(_)));
    assert!(matches!(open("windlass-sandbox", "mine"), SandboxError::NotASandbox(_)));
    assert!(matches!(open("windlass-sandbox", "format 2\n"), SandboxError::NewerFormat { found: 2, .. }));
}

/// The sandboxes share nothing but the folder, as separate processes would.
#[tokio::test]
async fn several_sandboxes_can_share_a_folder() {
    let dir = TempDir::new().unwrap();
    let opening =
        (0..4).map(|_| dir.path().join("s")).map(|path| tokio::task::spawn_blocking(move || Sandbox::open(&path)));
    let servers =
        join_all(join_all(opening).await.into_iter().map(|opened| Server::start(opened.unwrap().unwrap()))).await;
    let clients = join_all(servers.iter().map(Server::client)).await;

    let installs = join_all(clients.iter().map(|client| client.install(install("a")))).await;
    assert_eq!(installs.iter().flatten().count(), 1);
    let updates = join_all(clients.iter().cycle().take(12).map(|client| client.update(update("a")))).await;
    let mut versions: Vec<_> = updates.into_iter().map(|update| update.unwrap().version).collect();
    versions.sort_unstable();
    assert_eq!(versions, Vec::from_iter(2..=13));
    let history = labels(&clients[0].history("a", 99).await.unwrap());
    assert_eq!(history[0], "a.v13 DEPLOYED");
    assert_eq!(history.iter().filter(|label| label.ends_with("SUPERSEDED")).count(), 12);
}

#[tokio::test]
async fn a_record_is_decoded_only_when_it_is_needed() {
    let bench = Bench::new().await;
    bench.client.install(install("a")).await.unwrap();
    bench.client.update(update("a")).await.unwrap();
    fs::write(bench.dir.path().join("releases/a/1"), "SUPERSEDED\ndamaged").unwrap();
    assert_eq!(labels(&bench.client.latest_revisions().await.unwrap()), ["a.v2 DEPLOYED"]);
    bench.client.update(update("a")).await.unwrap();
    assert_says(bench.client.history("a", 9).await.unwrap_err(), "releases/a/1 is damaged");

    fs::write(bench.dir.path().join("releases/a/3"), "damaged").unwrap();
    bench.client.install(install("b")).await.unwrap();
    assert_says(bench.client.latest_revisions().await.unwrap_err(), "releases/a/3 is damaged");
}

#[tokio::test]
async fn kubectl_output_is_imported_as_it_is() {
    for file in ["stored-configmap.json", "stored-secret.json"] {
        let (bench, object) = (Bench::new().await, recorded(file));
        assert_eq!(bench.sandbox.import_json(&json!({"kind": "List", "items": [object]}).to_string()).unwrap(), 1);
        assert_eq!(bench.sandbox.import_json(&object.to_string()).unwrap(), 1);
        assert_eq!(bench.client.history("a", 9).await.unwrap(), [record::from_object(&object).unwrap()]);
    }
}

#[tokio::test]
async fn one_bad_object_stops_a_whole_import() {
    let bench = Bench::new().await;
    let holding = |text: &str| json!({"metadata": {"name": "b.v1"}, "data": {"release": text}});
    for (bad, says) in [
        (holding("?"), "\"b.v1\": the record is not base64"),
        (holding(&record::encode(&revision("b", 0, Code::Deployed))), "numbered from 1"),
        (json!({}), "object number 2"),
    ] {
        let list = json!({"items": [recorded("stored-configmap.json"), bad]});
        assert_says(bench.sandbox.import_json(&list.to_string()).unwrap_err(), says);
    }
    assert_says(bench.sandbox.import_json("items: []").unwrap_err(), "as JSON");
    assert_eq!(bench.sandbox.import_json(r#"{"items": []}"#).unwrap(), 0);
    assert!(bench.records().await.is_empty());
}
