//! What the scenarios share.

use serde_json::{Value, json};

use crate::harness::{Lab, Ran, Running, Site, config_map};

/// The flags with which scripts run in a sandbox that lasts.
pub const SANDBOX: &str = "--sandbox=store --allow-scripts";

/// An action that adds its name to the file `ran`. `more` is laid over it.
pub fn noting(name: &str, when: &str, more: Value) -> Value {
    let mut action = json!({"name": name, "when": when, "script": format!("echo {name} >> ran")});
    action.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    action
}

/// The names in that file since this was last asked, with spaces between them.
pub fn ran(site: &Site) -> String {
    let text = std::fs::read_to_string(site.path("ran")).unwrap_or_default();
    site.write("ran", "");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Writes a chart of one ConfigMap.
pub fn plain(site: &Site, name: &str, note: &str, rollout: Value) {
    site.chart(name, config_map(), json!({"values": {"note": note}, "rollout": rollout}));
}

/// A site of the one chart `a`.
pub fn site_of(rollout: Value) -> Site {
    let site = Site::new("lab");
    plain(&site, "a", "x", rollout);
    site.manifest("site", "osh", &["a"]);
    site
}

/// Runs a command in the site's sandbox, with scripts.
pub async fn rehearse(site: &Site, line: &str) -> Ran {
    site.run(&format!("{line} {SANDBOX}")).await
}

/// The template of a Deployment or StatefulSet whose image is `app:TAG`, by the value `tag`.
pub fn workload(kind: &str, name: &str, replicas: u8, annotations: &Value) -> String {
    let labels = json!({"app": name});
    let container = json!({"name": "main", "image": "app:{{ .Values.tag }}"});
    let template =
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"containers": [container]}});
    let mut spec = json!({"replicas": replicas, "selector": {"matchLabels": labels}, "template": template});
    if kind == "StatefulSet" {
        spec["serviceName"] = json!(name);
    }
    let object = json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    format!("\n---\n{}", serde_yaml::to_string(&object).unwrap())
}

/// The pods of actions, by name.
pub async fn action_pods(lab: &Lab) -> Vec<Value> {
    let mut pods = lab.space().list("Pod").await;
    pods.retain(|pod| pod["metadata"]["labels"]["windlass/action"].is_string());
    pods
}

/// Ends a run with SIGKILL, and breaks the lock that it leaves.
pub async fn kill(lab: &Lab, run: Running) {
    run.signal("KILL");
    bury(lab, run.end().await).await;
}

/// Checks that a run was killed, and breaks the lock that it leaves.
pub async fn bury(lab: &Lab, ran: Ran) {
    assert_eq!(ran.status, None, "{}", ran.text());
    lab.run("unlock --force").await.exits(0);
}
