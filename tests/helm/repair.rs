//! The decision table through Helm, and what Tiller did that Helm does not.

use serde_json::json;

use crate::harness::{Running, config_map, templates};
use crate::support::Yard;

with_helm!(
    failed_and_stuck_releases_are_mended,
    force_and_recreate_pods_keep_their_meaning,
    an_object_survives_a_change_of_group
);

async fn failed_and_stuck_releases_are_mended(yard: Yard) {
    let web = |spec: &str| templates::deployment("web", "", spec) + config_map();
    let more = |note: &str| json!({"values": {"replicas": 1, "note": note}, "wait": {"native": {"enabled": true}, "resources": []}});
    yard.chart(
        "a",
        &(web("nodeSelector: {no: such}").replace("no: such", "no-such: node") + &templates::named("extra", "")),
        more("one"),
    );
    yard.manifest("site", "osh", &["a"]);
    yard.via_helm("apply site --timeout 5").await.exits(124);
    yard.chart("a", &web(""), more("one"));
    yard.via_helm("apply site").await.exits(0).says(&["1 installed"]);
    assert_eq!(yard.helm_statuses("osh-a").await, "failed deployed");
    assert_eq!(yard.live("Deployment", "web", "/spec/template/spec/nodeSelector").await, json!(null));
    assert_eq!(yard.space().names("ConfigMap").await, ["osh-a"]);

    // Helm is killed while it waits, which leaves its revision pending.
    yard.chart("a", &(web("nodeSelector: {no-such: node}") + &templates::named("extra", "")), more("two"));
    let helm = Running::start(&mut yard.tool(&yard.helm, "upgrade osh-a ./charts/a --set replicas=1,note=two --wait"));
    yard.space().until("Deployment", "web", "/spec/template/spec/nodeSelector", json!({"no-such": "node"})).await;
    drop(helm);
    yard.chart("a", &web(""), json!({"values": {"replicas": 1, "note": "one"}, "wait": {"resources": []}}));
    yard.via_helm("apply site --timeout 8")
        .await
        .exits(0)
        .says(&["mark revision 3 (PENDING_UPGRADE) as FAILED", "the old record is kept"]);
    assert_eq!(yard.helm_statuses("osh-a").await, "failed superseded failed deployed");
    assert_eq!(yard.live("Deployment", "web", "/spec/template/spec/nodeSelector").await, json!(null));
    assert_eq!(
        (yard.space().names("ConfigMap").await.len(), yard.live("ConfigMap", "osh-a", "/data/note").await),
        (1, json!("one"))
    );

    yard.space().patch("Secret", "sh.helm.release.v1.osh-a.v4", &json!({"data": {"release": "AAAA"}})).await;
    yard.via_helm("apply site").await.exits(1).says(&["sh.helm.release.v1.osh-a.v4 cannot be read"]);
}

async fn force_and_recreate_pods_keep_their_meaning(yard: Yard) {
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\nspec: {ports: [{port: 80}]}\n---\n";
    let web = templates::deployment("web", "", "").replace("{{ .Values.tag }}", "");
    let template = templates::job("job", "", "", 0) + service + &web + &templates::claim("data", "");
    let chart =
        |values, options| yard.chart("a", &template, json!({"values": values, "upgrade": {"options": options}}));
    let uid = async |kind, name| yard.live(kind, name, "/metadata/uid").await;
    chart(json!({"replicas": 1}), json!({}));
    yard.manifest("site", "osh", &["a"]);
    yard.via_helm("apply site").await.exits(0);
    yard.space().until("Deployment", "web", "/status/availableReplicas", json!(1)).await;
    let (job, service) = (uid("Job", "job").await, uid("Service", "web").await);
    let pod = yard.space().names("Pod").await.pop().unwrap();

    chart(json!({"replicas": 1, "tag": 2, "size": 0}), json!({"force": true}));
    yard.via_helm("apply site").await.exits(1).says(&["it would delete data"]);
    chart(json!({"replicas": 1, "tag": 2}), json!({"force": true, "recreate_pods": true}));
    yard.via_helm("apply site").await.exits(0);
    assert!(uid("Job", "job").await != job && uid("Service", "web").await == service);
    let is_gone = || async { yard.space().get("Pod", &pod).await.is_none() };
    crate::harness::rig::eventually("the old pod is gone", is_gone).await;
}

/// Kubernetes 1.14 to 1.21 serve an Ingress under two groups.
async fn an_object_survives_a_change_of_group(yard: Yard) {
    let ingress = |group| {
        format!(
            "apiVersion: {group}/v1beta1\nkind: Ingress\nmetadata: {{name: web}}\nspec: {{backend: {{serviceName: web, servicePort: 80}} }}\n"
        )
    };
    let path = format!("{}/web", yard.space().path("Ingress", Some("extensions/v1beta1")));
    let uid = async || yard.space().send("GET", &path, None).await.unwrap()["metadata"]["uid"].clone();
    yard.chart("a", &ingress("extensions"), json!({}));
    yard.manifest("site", "osh", &["a"]);
    yard.via_helm("apply site").await.exits(0);
    let before = uid().await;
    yard.chart("a", &ingress("networking.k8s.io"), json!({}));
    yard.via_helm("apply site").await.exits(0).says(&["is recorded as networking.k8s.io/v1beta1"]);
    yard.via_helm("rollback --release osh-a").await.exits(0);
    assert_eq!(uid().await, before);
}
