//! What `migrate check` finds, and what `migrate run` then does.

use serde_json::{Value, json};
use windlass::hapi::release::status::Code;

use crate::harness::{config_map, templates};
use crate::support::Yard;

with_helm!(
    each_concern_is_named,
    removed_apis_are_rewritten,
    only_a_services_empty_cluster_ip_goes,
    what_helm_treats_otherwise_is_foretold
);

/// Puts `template` in the place of a deployed chart's, in the folder and in Tiller's record, as if it had always been there.
async fn backdate(yard: &Yard, name: &str, template: &str) {
    yard.write(&format!("charts/{name}/templates/all.yaml"), template);
    let mut release = yard.history(&format!("osh-{name}")).await.remove(0);
    release.chart.as_mut().unwrap().templates[0].data = template.to_owned().into();
    yard.seed(release).await;
}

async fn each_concern_is_named(yard: Yard) {
    let secret =
        |value: &str| format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: pw}}\nstringData:\n  key: {value}\n");
    let hook = |name: &str, event: &str| templates::test_pod(name).replace("test-success", event);
    let web = |name: &str| templates::deployment(name, "", "");
    let charts = [
        ("selector", web("selector")),
        ("edited", web("edited")),
        ("random", secret("hunter2hunter2")),
        ("hooks", config_map().to_owned() + &hook("negative", "test-failure")),
        ("claim", templates::claim("claim", "") + config_map()),
        ("pending", config_map().into()),
        ("taken", config_map().into()),
        ("broken", config_map().into()),
        ("damaged", config_map().into()),
    ];
    charts.iter().for_each(|(name, template)| {
        yard.chart(name, template, json!({"values": {"replicas": 1}, "wait": {"timeout": 60}}))
    });
    let names = charts.map(|(name, _)| name).join(" ");
    yard.manifest("site", "osh", &[&names]);
    yard.run("apply site").await.exits(0);
    yard.chart("new", config_map(), json!({}));
    yard.manifest("site", "osh", &[&names, "new"]);

    backdate(&yard, "selector", &web("selector").replace("app: selector", "app: other")).await;
    let image = json!({"spec": {"template": {"spec": {"containers": [{"name": "main", "image": "by-hand"}]}}}});
    yard.space().patch("Deployment", "edited", &image).await;
    backdate(
        &yard,
        "random",
        &(secret("{{ if .Values.db.key }}{{ .Values.db.key }}{{ else }}{{ randAlpha 12 }}{{ end }}")
            + "  ini: |\n    host = {{ .Values.db.host }}\n    salt = {{ .Values.db.salt | default (randAlpha 9) }}\n"),
    )
    .await;
    yard.write("charts/random/values.yaml", "db: {}\n");
    backdate(&yard, "claim", config_map()).await;
    yard.forge("osh-pending", 2, Code::PendingUpgrade, 600).await;
    yard.write("empty/Chart.yaml", "name: empty\nversion: 1.0.0\n");
    yard.helm("install osh-taken ./empty").await.exits(0);
    backdate(&yard, "broken", "{{ .Capabilities.KubeVersion.GitCommit }}").await;
    yard.store().patch("ConfigMap", "osh-damaged.v1", &json!({"data": {"release": "AAAA"}})).await;

    let check = yard.run("migrate check site -o json").await.exits(1).never_says(&["hunter2"]).json();
    let expected = [
        ("blocked", "immutable_field", "cannot change its spec.selector.matchLabels.app"),
        ("restarts", "hand_edit", "spec.template.spec.containers[main].image"),
        ("ready", "random_value", "set `values.db.key` to its live value"),
        ("ready", "hook", "drops the `test-failure` hooks (Pod"),
        ("blocked", "deletion", "PersistentVolumeClaim"),
        ("blocked", "history", "revision 2 is PENDING_UPGRADE"),
        ("blocked", "name_clash", "Helm already has a release osh-taken"),
        ("blocked", "render", "GitCommit"),
        ("blocked", "history", "osh-damaged.v1 cannot be read"),
    ];
    let releases = check["releases"].as_array().unwrap();
    for (release, (verdict, concern, text)) in releases.iter().zip(expected) {
        let says =
            |finding: &Value| finding["concern"] == concern && finding["message"].as_str().unwrap().contains(text);
        assert!(
            release["verdict"] == verdict && release["findings"].as_array().unwrap().iter().any(says),
            "{release:#}"
        );
    }
    let inside_a_file =
        "data.ini differs on every render, so any upgrade changes it; to keep it, set `values.db.salt` to its";
    assert!(releases[2]["findings"].to_string().contains(inside_a_file), "{:#}", releases[2]);
    assert!(releases[1]["pods"][0].as_str().unwrap().starts_with(&format!("{}/edited-", yard.namespace)));
    assert_eq!(releases[9]["verdict"], "absent");
    yard.run("migrate check site --only edited")
        .await
        .exits(0)
        .says(&["will restart the pods of Deployment", "1 restarts"]);

    let outcomes = yard.run("migrate run site --backup saved -o json").await.exits(1).column("releases", "outcome");
    assert_eq!(
        outcomes.join(" "),
        "blocked migrated migrated migrated blocked blocked blocked blocked blocked unchanged"
    );
    assert_eq!(yard.statuses("osh-selector").await, "DEPLOYED");
    yard.run("migrate run site --backup saved --only pending --settle").await.exits(0);
    assert_eq!(yard.helm_statuses("osh-pending").await, "deployed failed");
    yard.via_helm("apply site --only pending").await.exits(0).says(&["upgraded"]);
    yard.via_helm("plan site --only edited --force-upgrade")
        .await
        .says(&["restarts the pods of", "changed outside the chart"]);
    yard.run("migrate check site --tiller-namespace default --only claim").await.exits(1).says(&["--tiller-namespace"]);
}

async fn removed_apis_are_rewritten(yard: Yard) {
    let web = templates::deployment("web", "", "");
    yard.chart("a", &web, json!({"values": {"replicas": 1}}));
    yard.manifest("site", "osh", &["a"]);
    yard.run("apply site").await.exits(0);
    yard.space().until("Deployment", "web", "/status/availableReplicas", json!(1)).await;
    let (mut release, before) = (yard.history("osh-a").await.remove(0), yard.identities().await);
    release.manifest = release.manifest.replace("apps/v1", "extensions/v1beta1")
        + "\n---\napiVersion: gone.example/v1\nkind: Gone\nmetadata: {name: g}\n";
    yard.seed(release).await;

    yard.write("charts/a/templates/all.yaml", web.replace("apps/v1", "extensions/v1beta1"));
    yard.run("migrate check site")
        .await
        .exits(1)
        .says(&["needs an API that the cluster does not serve", "extensions/v1beta1"]);
    yard.write("charts/a/templates/all.yaml", web);
    let said = ["is recorded as apps/v1, in place of extensions/v1beta1", "nothing replaces gone.example/v1"];
    yard.run("migrate run site --backup saved").await.exits(0).says(&said);
    yard.via_helm("apply site --force-upgrade").await.exits(0);
    assert_eq!(yard.identities().await, before);
}

async fn only_a_services_empty_cluster_ip_goes(yard: Yard) {
    let service = |name: &str, ip: &str| {
        format!("apiVersion: v1\nkind: Service\nmetadata: {{name: {name} }}\nspec: {{{ip} ports: [{{port: 80}}]}}\n")
    };
    let file = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: file}\ndata:\n  a: |\n    clusterIP: \"\"\n    clusterIP:\n      b: 1\n---\n";
    yard.chart("a", &(file.to_owned() + &service("web", "clusterIP: '',")), json!({}));
    yard.manifest("site", "osh", &["a"]);
    yard.run("apply site").await.exits(0);
    let state =
        async || [yard.live("Service", "web", "/spec/clusterIP").await, yard.live("ConfigMap", "file", "/data").await];
    let before = state().await;

    let listed = "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: '', ports: [{port: 80}]} }]}";
    yard.write("charts/a/templates/all.yaml", file.to_owned() + listed);
    yard.run("migrate check site").await.exits(1).says(&["has an empty clusterIP"]);

    let helper = format!("{{{{ define `web` }}}}{}{{{{ end }}}}", service("web", "clusterIP: '{{ .Values.ip }}',"));
    yard.write("charts/a/templates/_web.tpl", helper);
    yard.write("charts/a/templates/all.yaml", file);
    yard.write("charts/a/templates/web.yaml", "{{ include `web` . }}");
    yard.run("migrate run site --backup saved").await.exits(0);
    yard.via_helm("apply site").await.exits(0).says(&["1 upgraded"]);

    // Without the remedy the upgrade fails, and its record must not bar the way back.
    yard.chart("a", file, json!({"rollout": {"remedies": ["chart-yaml"]}}));
    yard.via_helm("apply site").await.exits(1).says(&["field is immutable"]);
    yard.via_helm("rollback --release osh-a --version 1").await.exits(0);
    assert_eq!(state().await, before);
}

async fn what_helm_treats_otherwise_is_foretold(yard: Yard) {
    let hook = templates::named("salt", "helm.sh/hook: 'pre-install,pre-upgrade'");
    yard.chart("scaled", &templates::deployment("web", "", ""), json!({"values": {"replicas": 1}}));
    yard.chart("salted", &(hook.clone() + config_map()), json!({}));
    yard.chart("deleted", &(templates::claim("data", "helm.sh/resource-policy: keep") + config_map()), json!({}));
    yard.chart("retained", &(templates::named("key", "helm.sh/resource-policy: retain") + config_map()), json!({}));
    yard.manifest("site", "osh", &["scaled salted deleted retained"]);
    yard.run("apply site").await.exits(0);
    yard.run("delete --releases osh-deleted --no-purge").await.exits(0);
    yard.space().patch("Deployment", "web", &json!({"spec": {"replicas": 3}})).await;
    backdate(&yard, "salted", &(hook.replace(".Values.note", "randAlpha 9") + config_map())).await;

    let check = yard.run("migrate check site -o json").await.exits(0);
    assert_eq!(check.column("releases", "verdict"), ["restarts", "ready", "ready", "ready"]);
    check.says(&[
        "it goes from 3 to 1",
        "salt anew, which changes its data.note",
        "salt: data.note differs on every render",
    ]);
    yard.run("migrate run site --backup saved").await.exits(0);
    yard.run("migrate undo --backup saved --tiller-namespace default").await.exits(1).says(&["shows no tombstone"]);

    let claim = yard.live("PersistentVolumeClaim", "data", "/metadata/uid").await;
    yard.via_helm("apply site --only deleted").await.exits(0).says(&["1 installed"]);
    assert_eq!(yard.live("PersistentVolumeClaim", "data", "/metadata/uid").await, claim);
    yard.chart("retained", config_map(), json!({}));
    yard.via_helm("apply site --only retained")
        .await
        .exits(1)
        .says(&["key (no longer in the chart)", "resource-policy: keep"]);
}
