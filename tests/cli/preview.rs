//! `plan`, and the masking of secrets.

use serde_json::json;

use crate::harness::templates::{config_map, deployment};
use crate::harness::{Engine, Fault, Lab};

over_grpc!(a_plan_writes_nothing_and_foretells_the_apply);
in_cluster!(a_plan_shows_objects_restarts_and_no_secret, removed_apis_are_named, logs_and_errors_show_no_secret);

async fn a_plan_writes_nothing_and_foretells_the_apply(lab: Lab) {
    ["same", "changed", "new"]
        .into_iter()
        .for_each(|name| lab.chart(name, config_map(), json!({"values": {"note": "one"}})));
    lab.manifest("site", "osh", &["same > changed", "new"]);
    lab.run("apply site --only site-1").await.exits(0);
    lab.run("plan site --skip new --check").await.exits(0);
    lab.spy.writes();
    lab.chart("changed", &config_map().replace("note:", "remark:"), json!({"values": {"note": "two"}, "test": {}}));

    let plan = lab.run("plan site --check -o json").await.exits(3);
    assert_eq!(plan.column("steps", "action"), ["nothing", "upgrade", "test", "install"]);
    assert_eq!(plan.column("steps", "group"), ["site-1", "site-1", "site-1", "site-2"]);
    lab.run("plan site").await.exits(0).says(&[
        "- note: \"one\"",
        "+ note: \"two\"",
        "templates/all.yaml",
        "+   remark: ",
    ]);
    assert_eq!(lab.spy.writes(), [""; 0]);
    let mut reasons = plan.column("steps", "reason");
    reasons.remove(2);
    assert_eq!(lab.run("apply site -o json").await.exits(0).column("charts", "reason"), reasons);
    assert_eq!(lab.spy.writes(), ["upgrade osh-changed", "test osh-changed", "install osh-new"]);
}

const WITH_SECRETS: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: conf}
data:
  url: "mysql://app:{{ .Values.db.password }}@db/{{ .Values.db.schema }}"
  encoded: "{{ .Values.db.password | b64enc }}"
  ini: |
    [db]
    auth = {{ .Values.db.password }}
    schema = {{ .Values.db.schema }}
---
apiVersion: v1
kind: Secret
metadata: {name: conf}
data: {plain: "{{ .Values.innocent | b64enc }}"}
stringData: {random: "{{ randAlphaNum 12 }}"}
---
"#;
/// The two passwords and the two values that land in a Secret, as they are and in base64.
const SECRETS: [&str; 8] = [
    "hunter2-old",
    "hunter2-new",
    "aHVudGVyMi1vbGQ",
    "aHVudGVyMi1uZXc",
    "opaque-old",
    "opaque-new",
    "b3BhcXVlLW9sZA",
    "b3BhcXVlLW5ldw",
];

fn with_secrets(lab: &Lab, age: &str, workload: &str) {
    let db = json!({"password": format!("hunter2-{age}"), "schema": format!("shop-{age}")});
    lab.chart(
        "a",
        &(WITH_SECRETS.to_owned() + workload),
        json!({"values": {"db": db, "innocent": format!("opaque-{age}"), "replicas": 1, "tag": age}}),
    );
    lab.manifest("site", "osh", &["a"]);
}

async fn a_plan_shows_objects_restarts_and_no_secret(lab: Lab) {
    with_secrets(&lab, "old", &deployment("web", "", ""));
    lab.run("apply site --debug").await.exits(0).never_says(&SECRETS);
    with_secrets(&lab, "new", &deployment("web", "", ""));
    let (restart, random) = (format!("restarts the pods of Deployment {}/web", lab.namespace), "/conf: data.random");
    let lines = [
        "+ db.password: ***",
        "+ data.url: \"mysql://app:***@db/shop-new\"",
        "+   schema = shop-new",
        "+ data.plain: ***",
        &restart,
        random,
    ];
    lab.run("plan site --debug").await.exits(0).says(&lines).never_says(&SECRETS);
    lab.run("plan site -o json").await.exits(0).says(&["shop-new"]).never_says(&SECRETS);
    lab.run("plan site --show-secrets").await.exits(0).says(&SECRETS);
    lab.run("apply site --debug -o json").await.exits(0).says(&["values.db.password changed"]).never_says(&SECRETS);
}

async fn removed_apis_are_named(lab: Lab) {
    with_secrets(&lab, "old", &deployment("web", "", ""));
    lab.run("apply site").await.exits(0);
    let mut stored = lab.history("osh-a").await.remove(0);
    stored.manifest = stored.manifest.replace("apps/v1", "apps/v1beta2");
    lab.seed(stored).await;
    assert_eq!(
        lab.run("plan site -o json").await.exits(0).json()["steps"][0]["removed_apis"],
        json!(["apps/v1beta2 Deployment"])
    );
}

async fn logs_and_errors_show_no_secret(lab: Lab) {
    let log = "lab/waiting: CrashLoopBackOff, lab/log: \"denied {{ .Values.db.password }} and {{ .Values.innocent }}\"";
    with_secrets(&lab, "new", &deployment("web", log, ""));
    lab.run("apply site --fail-fast --debug -o json").await.exits(1).says(&["denied *** and ***"]).never_says(&SECRETS);
    with_secrets(&lab, "old", &deployment("web", "", "hostname: \"_{{ .Values.db.password }}\""));
    lab.run("apply site").await.exits(1).says(&["Invalid value: \"_***\""]).never_says(&SECRETS);
    lab.run("status site").await.exits(0).says(&["is FAILED"]).never_says(&SECRETS);
}

#[tokio::test]
async fn tillers_errors_are_masked_and_cannot_drive_the_terminal() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    with_secrets(&lab, "new", "");
    lab.spy.trap("install", 0, Fault::Refuse("cannot use hunter2-new or aHVudGVyMi1uZXc=\x1b[2J"));
    lab.run("apply site").await.exits(1).says(&["cannot use *** or ***"]).never_says(&["\x1b"]);
}
