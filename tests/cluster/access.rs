//! Credentials, and the way to Tiller.

use std::net::Ipv4Addr;
use std::path::Path;

use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use windlass::cluster::{AccessOptions, Cluster};
use windlass::hapi::chart::{Chart, Config, Metadata, Template};
use windlass::hapi::services::tiller::InstallReleaseRequest;
use windlass::sandbox::Sandbox;
use windlass::tiller::Client;

use crate::fixtures::*;
use crate::proxy::kubeconfig;
use crate::rig::{Rig, eventually};

const TILLER: &str = "app=helm,name=tiller";

async fn refusal(file: &Path, context: Option<&str>, token: Option<&str>) -> String {
    let (context, bearer_token) = (context.map(String::from), token.map(String::from));
    let options = AccessOptions { kubeconfig: Some(file.into()), context, bearer_token };
    assert!(!format!("{options:?}").contains("hunter2"));
    let error = tokio::spawn(async move { Cluster::connect(&options).await }).await.unwrap().unwrap_err();
    assert!(!format!("{error} {error:?}").contains("hunter2"), "{error:?}");
    error.to_string()
}

#[tokio::test]
async fn a_bad_kubeconfig_is_explained_without_its_secrets() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let file = kubeconfig(&format!("http://{address}"));
    assert_has(&refusal(file.path(), None, Some("hunter2")).await, &[&format!("cannot reach Kubernetes at {address}")]);
    assert_has(&refusal(file.path(), None, Some("hunter2\nX")).await, &["holds a control character"]);
    assert_has(&refusal(file.path(), Some("prod"), None).await, &["there is no context \"prod\""]);
    assert_has(&refusal(&file.path().with_extension("absent"), None, None).await, &[".absent", "No such file"]);

    let args = ["-c", "echo hunter2; echo expired >&2; false"];
    let plugin = json!({"apiVersion": "v1", "command": "/bin/sh", "args": args, "interactiveMode": "Never"});
    let config = json!({
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{address}")}}],
        "users": [{"name": "u", "user": {"exec": plugin}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "c",
    });
    for (text, expected) in [
        ("", "no current context"),
        ("users:\n- name: u\n  user: {token: hunter2, exec: hunter2}\n", "line 3"),
        (&config.to_string(), "expired"),
    ] {
        std::fs::write(&file, text).unwrap();
        assert_has(&refusal(file.path(), None, None).await, &[expected]);
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn a_bearer_token_replaces_the_kubeconfigs_credentials() {
    assert_has(&refusal(&Rig::shared().kubeconfig(), None, Some("hunter2")).await, &["Unauthorized"]);
}

/// Big enough to need many frames in each direction.
fn install(namespace: &str) -> InstallReleaseRequest {
    let text =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: web}}\ndata: {{a: {}}}\n", "x".repeat(200_000));
    let chart = Chart {
        metadata: Some(Metadata { name: "web".into(), version: "1.0.0".into(), ..Default::default() }),
        templates: vec![Template { name: "templates/a.yaml".into(), data: text.into() }],
        ..Default::default()
    };
    let values = Some(Config { raw: "{}\n".into(), ..Default::default() });
    InstallReleaseRequest {
        name: "web".into(),
        namespace: namespace.into(),
        chart: Some(chart),
        values,
        ..Default::default()
    }
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn tiller_is_reached_by_port_forward_even_after_its_pod_is_replaced() {
    let (space, cluster) = setup("forward").await;
    let store = tempfile::tempdir().unwrap();
    let serve = async || {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let (port, (stop, stopped)) = (listener.local_addr().unwrap().port(), tokio::sync::oneshot::channel::<()>());
        let sandbox = Sandbox::open(store.path()).unwrap();
        (port, stop, tokio::spawn(sandbox.serve(listener, async { drop(stopped.await) })))
    };
    let (port, stop, server) = serve().await;
    space.add_tiller_pod("first", port).await;
    let client = Client::connect(cluster.find_tiller(&space.name, TILLER, 44134).await.unwrap(), None).await.unwrap();
    client.install(install(&space.name)).await.unwrap();

    drop(stop);
    server.await.unwrap().unwrap();
    space.delete("Pod", "first").await;
    let (port, _stop, _server) = serve().await;
    space.add_tiller_pod("second", port).await;
    assert_eq!(client.history("web", 10).await.unwrap().len(), 1);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR"]
async fn a_tiller_that_cannot_be_used_is_explained() {
    let (space, cluster) = setup("no-tiller").await;
    let find = || cluster.find_tiller(&space.name, "app=helm", 44134);
    assert_has(&find().await.err().unwrap(), &["no pod", "matches app=helm"]);
    space.apply(&pod("helm", "sick", "Always", json!({"lab/waiting": "CrashLoopBackOff"}))).await;
    space.until("Pod", "sick", "/status/phase", json!("Running")).await;
    assert_has(&find().await.err().unwrap(), &["is ready: sick"]);

    space.steer("sick", &json!({"lab/waiting": null})).await;
    eventually("it is ready", || async { find().await.is_ok() }).await;
    let mut stream = find().await.unwrap().dial().await.unwrap();
    assert_has(&stream.read_u8().await.unwrap_err(), &["port 44134: connection refused"]);
}

#[tokio::test]
#[ignore = "needs a Kubernetes control plane in KUBE_BIN_DIR, and Tiller in TILLER_BIN"]
async fn a_real_tiller_installs_through_the_port_forward() {
    let (space, cluster) = setup("real").await;
    let tiller = Rig::shared().start_tiller("configmap").await;
    tiller.space.add_tiller_pod("tiller", tiller.port).await;
    let dial = cluster.find_tiller(&tiller.space.name, TILLER, 44134).await.unwrap();
    Client::connect(dial, None).await.unwrap().install(install(&space.name)).await.unwrap();
    assert!(space.get("ConfigMap", "web").await.is_some());
    assert_eq!(tiller.space.names("ConfigMap").await, ["web.v1"]);
}
