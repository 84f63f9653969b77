//! Objects in one namespace, as JSON.

use kube::Client;
use serde_json::{Value, json};

use super::{documents, eventually};

/// One namespace, and helpers that panic on failure. `kind` is spelled as in a manifest.
#[derive(Clone)]
pub struct Space {
    pub name: String,
    pub client: Client,
}

impl Space {
    /// The path of the collection that holds objects of a kind.
    pub fn path(&self, kind: &str, api_version: Option<&str>) -> String {
        let api_version = api_version.unwrap_or(match kind {
            "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet" => "apps/v1",
            "Job" => "batch/v1",
            "Resource" => "armada.process/v1",
            "CustomResourceDefinition" => "apiextensions.k8s.io/v1",
            _ => "v1",
        });
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let plural = match kind.to_lowercase() {
            kind if kind == "resource" => "locks".into(),
            kind if kind.ends_with("ss") => kind + "es",
            kind => kind + "s",
        };
        match kind {
            "Namespace"
            | "Node"
            | "PersistentVolume"
            | "CustomResourceDefinition"
            | "ClusterRole"
            | "ClusterRoleBinding" => format!("/{root}/{api_version}/{plural}"),
            _ => format!("/{root}/{api_version}/namespaces/{}/{plural}", self.name),
        }
    }

    /// Any request. A body sent with PATCH is a merge patch.
    pub async fn send(&self, method: &str, path: &str, body: Option<&Value>) -> kube::Result<Value> {
        let media = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = body.map(Value::to_string).unwrap_or_default().into_bytes();
        let request = http::Request::builder().method(method).uri(path).header("content-type", media).body(body);
        self.client.request(request.unwrap()).await
    }

    /// Creates an object, or merges it into the one that exists.
    pub async fn apply(&self, object: &Value) -> Value {
        let path = self.path(object["kind"].as_str().unwrap(), object["apiVersion"].as_str());
        let name = object["metadata"]["name"].as_str().unwrap();
        let answer = match self.send("PATCH", &format!("{path}/{name}"), Some(object)).await {
            Err(kube::Error::Api(status)) if status.code == 404 => self.send("POST", &path, Some(object)).await,
            answer => answer,
        };
        answer.unwrap_or_else(|error| panic!("cannot apply {path}/{name}: {error}"))
    }

    /// Applies each document.
    pub async fn apply_yaml(&self, text: &str) {
        for object in &documents(text) {
            self.apply(object).await;
        }
    }

    pub async fn get(&self, kind: &str, name: &str) -> Option<Value> {
        match self.send("GET", &format!("{}/{name}", self.path(kind, None)), None).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            answer => Some(answer.unwrap()),
        }
    }

    pub async fn list(&self, kind: &str) -> Vec<Value> {
        self.send("GET", &self.path(kind, None), None).await.unwrap()["items"].as_array().cloned().unwrap_or_default()
    }

    /// In alphabetical order.
    pub async fn names(&self, kind: &str) -> Vec<String> {
        self.list(kind).await.iter().map(|object| object["metadata"]["name"].as_str().unwrap().into()).collect()
    }

    pub async fn patch(&self, kind: &str, name: &str, patch: &Value) {
        self.send("PATCH", &format!("{}/{name}", self.path(kind, None)), Some(patch)).await.unwrap();
    }

    /// Asks for deletion, without waiting for it.
    pub async fn delete(&self, kind: &str, name: &str) {
        let options = json!({"propagationPolicy": "Background"});
        self.send("DELETE", &format!("{}/{name}", self.path(kind, None)), Some(&options)).await.unwrap();
    }

    /// Changes the `lab/` annotations of the pods whose names start with `prefix`. A null removes one.
    pub async fn steer(&self, prefix: &str, annotations: &Value) {
        for name in self.names("Pod").await.iter().filter(|name| name.starts_with(prefix)) {
            self.patch("Pod", name, &json!({"metadata": {"annotations": annotations}})).await;
        }
    }

    /// Waits until the field at a JSON pointer, such as `/status/phase`, has a value.
    pub async fn until(&self, kind: &str, name: &str, pointer: &str, value: Value) {
        eventually(&format!("{pointer} of {kind} {name} is {value}"), || async {
            self.get(kind, name).await.is_some_and(|object| object.pointer(pointer) == Some(&value))
        })
        .await;
    }

    /// Makes a ready pod with Tiller's labels. A port-forward to it arrives at a local port.
    pub async fn add_tiller_pod(&self, name: &str, local_port: u16) {
        let metadata = json!({
            "name": name,
            "labels": {"app": "helm", "name": "tiller"},
            "annotations": {"lab/forward-to": local_port.to_string()},
        });
        let spec = json!({"containers": [{"name": "tiller", "image": "tiller"}]});
        self.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})).await;
        self.until("Pod", name, "/status/phase", json!("Running")).await;
    }

    /// Lets the holder of `GUEST_TOKEN` do this in the namespace.
    pub async fn allow_guest(&self, verbs: &[&str], resources: &[&str]) {
        let (api_version, group) = ("rbac.authorization.k8s.io/v1", "rbac.authorization.k8s.io");
        let metadata = json!({"name": "guest"});
        let rules = json!([{"apiGroups": ["*"], "verbs": verbs, "resources": resources}]);
        self.apply(&json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": rules})).await;
        self.apply(&json!({
            "apiVersion": api_version, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": group, "kind": "Role", "name": "guest"},
            "subjects": [{"apiGroup": group, "kind": "User", "name": "guest"}],
        }))
        .await;
        let wish = json!({"namespace": self.name, "verb": verbs[0], "resource": resources[0]});
        let review = json!({"spec": {"user": "guest", "resourceAttributes": wish}});
        eventually("the role is in force", || async {
            let answer = self.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", Some(&review)).await;
            answer.unwrap()["status"]["allowed"] == true
        })
        .await;
    }
}
