//! The Kubernetes objects in a stored manifest.

use std::fmt;
use std::sync::LazyLock;

use base64::Engine as _;
use regex::Regex;
use serde_json::{Value as Json, json};

use crate::yaml;

const POLICY: &str = "helm.sh/resource-policy";
/// In a stored manifest, what follows this line was borrowed from another revision.
const ADOPTED: &str = "\n---\n# windlass/v1: the objects below were adopted from another revision\n";

/// Built-in kinds that live in no namespace, whatever a manifest says.
const CLUSTER_KINDS: [&str; 22] = [
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "FlowSchema",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PodSecurityPolicy",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "RuntimeClass",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
];

/// What Tiller matches objects by. The API group plays no part.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(crate) struct ObjectId {
    pub kind: String,
    /// Empty for a built-in kind that has none.
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn of_namespace(name: &str) -> Self {
        Self { kind: "Namespace".into(), namespace: String::new(), name: name.into() }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone)]
pub(crate) struct Object {
    pub id: ObjectId,
    /// A Secret's `stringData` is folded into its `data`, as the API server folds it.
    pub body: Json,
    /// The resource policy that an uninstall sees. For an item of a List it is the List's.
    pub uninstall_policy: Option<String>,
    text: String,
}

impl Object {
    pub fn api_version(&self) -> &str {
        self.body["apiVersion"].as_str().unwrap_or_default()
    }

    /// The resource policy of a stored or live object.
    pub fn policy(body: &Json) -> Option<&str> {
        body["metadata"]["annotations"][POLICY].as_str()
    }

    /// Whether a stored or live object has a policy that Tiller takes for `keep`, and Helm does not.
    pub fn is_kept_only_by_tiller(body: &Json) -> bool {
        Self::policy(body).is_some_and(|policy| !matches!(policy, "keep" | "delete"))
    }

    /// The events that make it a hook, as they are written.
    pub fn hook_events(&self) -> Option<&str> {
        self.body["metadata"]["annotations"]["helm.sh/hook"].as_str()
    }

    /// A hook's events and its delete policies.
    pub fn hook_settings(&self) -> [Vec<String>; 2] {
        let policies = self.body["metadata"]["annotations"]["helm.sh/hook-delete-policy"].as_str();
        [self.hook_events(), policies]
            .map(|list| list.iter().flat_map(|list| list.split(',')).map(|word| word.trim().to_lowercase()).collect())
    }

    /// The object with `body`. Its text is `text` if that says the same, and else JSON.
    fn rewritten(&self, body: Json, text: &str) -> Self {
        let is_same = parse(text, "").first().is_some_and(|object| object.body == body);
        Self { text: if is_same { text.into() } else { format!("\n{body}\n") }, body, ..self.clone() }
    }

    pub fn with_api_version(&self, new: &str) -> Self {
        let (mut body, line) = (self.body.clone(), |version| format!("\napiVersion: {version}"));
        body["apiVersion"] = json!(new);
        self.rewritten(body, &self.text.replacen(&line(self.api_version()), &line(new), 1))
    }

    /// A Service without its empty `clusterIP`, if it has one. Helm would send that as a change, which Kubernetes refuses.
    pub fn without_empty_cluster_ip(&self) -> Option<Self> {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r#"(?m)^[ \t]+clusterIP:[ \t]*(""|''|null|~)?[ \t]*$"#).expect("the pattern is valid")
        });
        let mut body = (self.id.kind == "Service").then(|| self.body.clone())?;
        body["spec"].as_object_mut()?.shift_remove("clusterIP").filter(|value| value.is_null() || value == "")?;
        Some(self.rewritten(body, &LINE.replace_all(&self.text, "")))
    }

    /// Whether deleting it can destroy data.
    pub fn bears_data(&self) -> bool {
        match self.id.kind.as_str() {
            "PersistentVolumeClaim" | "PersistentVolume" | "Namespace" | "CustomResourceDefinition" => true,
            "StatefulSet" => self.body["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete",
            _ => false,
        }
    }
}

/// The group of an `apiVersion`. That of `v1` is empty.
pub(crate) fn api_group(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| Regex::new("(?m)^---").expect("the pattern is valid"));

/// The objects of a manifest. `namespace` is the release's.
pub(crate) fn parse(manifest: &str, namespace: &str) -> Vec<Object> {
    let mut objects = Vec::new();
    for text in SEPARATOR.split(manifest) {
        let body = yaml::parse_rendered(text).map_or_else(|| skim(text), |node| node.to_json());
        let policy = Object::policy(&body).map(str::to_owned);
        collect(body, Some(text), &policy, namespace, &mut objects);
    }
    objects
}

fn collect(mut body: Json, text: Option<&str>, policy: &Option<String>, namespace: &str, objects: &mut Vec<Object>) {
    let Some(kind) = body["kind"].as_str().map(str::to_owned) else { return };
    if let Some(items) = body["items"].as_array().filter(|_| kind.ends_with("List")) {
        for mut item in items.iter().filter(|item| item.is_object()).cloned() {
            if item["kind"].is_null() {
                (item["kind"], item["apiVersion"]) = (json!(kind.trim_end_matches("List")), body["apiVersion"].clone());
            }
            collect(item, None, policy, namespace, objects);
        }
        return;
    }
    let text = text.map_or_else(|| format!("\n{body}\n"), str::to_owned);
    if kind == "Secret" {
        fold_string_data(&mut body);
    }
    let stated = body["metadata"]["namespace"].as_str().filter(|stated| !stated.is_empty());
    let namespace = if CLUSTER_KINDS.contains(&kind.as_str()) { "" } else { stated.unwrap_or(namespace) };
    let id = ObjectId {
        kind,
        namespace: namespace.into(),
        name: body["metadata"]["name"].as_str().unwrap_or_default().into(),
    };
    objects.push(Object { id, body, uninstall_policy: policy.clone(), text });
}

fn fold_string_data(secret: &mut Json) {
    let Some(Json::Object(strings)) = secret.as_object_mut().and_then(|fields| fields.remove("stringData")) else {
        return;
    };
    if !secret["data"].is_object() {
        secret["data"] = json!({});
    }
    for (key, value) in strings {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        secret["data"][key] = json!(base64::engine::general_purpose::STANDARD.encode(text));
    }
}

/// The head of a document that Tiller could read and we cannot. The guard must still see what it is.
fn skim(text: &str) -> Json {
    let value = |line: &str, key: &str| {
        Some(line.strip_prefix(key)?.split_whitespace().next()?.trim_matches(['"', '\'']).to_owned())
    };
    let top = |key| text.lines().find_map(|line| value(line, key));
    let metadata = || {
        text.lines().skip_while(|line| !line.starts_with("metadata:")).skip(1).take_while(|line| line.starts_with(' '))
    };
    let inner = |key| metadata().find_map(|line| value(line.trim_start(), key));
    json!({"apiVersion": top("apiVersion:"), "kind": top("kind:"), "metadata": {"name": inner("name:"), "namespace": inner("namespace:")}})
}

fn joined<'a>(objects: impl IntoIterator<Item = &'a Object>) -> String {
    objects
        .into_iter()
        .map(|object| format!("\n---{}", object.text.strip_suffix('\n').unwrap_or(&object.text)))
        .collect()
}

pub(crate) fn manifest_of<'a>(objects: impl IntoIterator<Item = &'a Object>) -> String {
    joined(objects) + "\n"
}

/// The manifest of `objects` less those in `dropped`.
pub(crate) fn without(objects: &[Object], dropped: &[ObjectId]) -> String {
    manifest_of(objects.iter().filter(|object| !dropped.contains(&object.id)))
}

/// `manifest` with more objects, in a form that [`without_adopted`] undoes.
pub(crate) fn with_adopted(manifest: &str, objects: &[Object]) -> String {
    format!("{manifest}{ADOPTED}{}\n", joined(objects))
}

/// The manifest as it was rendered, if objects were added to it.
pub(crate) fn without_adopted(manifest: &str) -> Option<&str> {
    manifest.split_once(ADOPTED).map(|(own, _)| own)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MANIFEST: &str = "\n---\n# Source: a\nkind: Secret\nmetadata: {name: s}\nstringData: {k: y1}\n\
        ---\n# only a comment\n\
        ---\nkind: List\nitems:\n- {kind: PersistentVolume, metadata: {name: v, namespace: x}}\n- {kind: Job, metadata: {name: j, namespace: x}}\n\
        ---\nkind: PersistentVolumeClaim\nmetadata:\n  name: \"c\"\nspec: !odd tag\n";

    fn ids(manifest: &str) -> Vec<String> {
        parse(manifest, "ns").iter().map(|object| object.id.to_string()).collect()
    }

    #[test]
    fn lists_and_unreadable_documents_hide_no_object() {
        assert_eq!(ids(MANIFEST), ["Secret ns/s", "PersistentVolume v", "Job x/j", "PersistentVolumeClaim ns/c"]);
        assert_eq!(parse(MANIFEST, "ns")[0].body["data"], json!({"k": "eTE="}));
    }

    #[test]
    fn objects_can_be_dropped_and_borrowed() {
        let objects = parse(MANIFEST, "ns");
        let less = without(&objects, &[objects[1].id.clone(), objects[3].id.clone()]);
        assert_eq!(ids(&less), ["Secret ns/s", "Job x/j"]);
        let more = with_adopted(&less, &objects[3..]);
        assert_eq!(ids(&more), ["Secret ns/s", "Job x/j", "PersistentVolumeClaim ns/c"]);
        assert_eq!(without_adopted(&more), Some(less.as_str()));
    }

    #[test]
    fn scalars_are_typed_as_kubernetes_types_them() {
        let body = &parse("kind: A\nv: [y, 22:22, 1e3, 2020-01-02T03:04:05Z, 0644, 0o17]", "")[0].body;
        assert_eq!(body["v"], json!([true, "22:22", 1000.0, "2020-01-02T03:04:05Z", 420, 15]));
    }
}
