//! A migration from start to end.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::{Engine, Lab, Running, config_map, templates};
use crate::support::{Yard, contents, recorded};

with_helm!(no_pod_restarts, undo_gives_back_exactly_what_was_there, a_half_migrated_site_keeps_its_objects);

async fn no_pod_restarts(mut yard: Yard) {
    yard.shop(if yard.is_helm4 { "Secret" } else { "ConfigMap" }).await;
    let before = yard.identities().await;
    yard.via_helm("apply site.yaml").await.exits(1).says(&["Tiller still keeps it", "migrate run"]);

    yard.lab.kill_tiller();
    let seen = [yard.rig().requests(&yard.namespace).len(), yard.rig().requests(&yard.store().name).len()];
    let check = yard.run("migrate check site.yaml -o json").await.exits(0).json();
    let release = &check["releases"][0];
    assert_eq!((&release["verdict"], &release["revisions"]), (&json!("ready"), &json!(2)));
    assert_eq!([&release["changes"], &release["findings"], &release["diffs"]], [&json!([]); 3]);
    for (namespace, seen) in [&yard.namespace, &yard.store().name].into_iter().zip(seen) {
        let requests = yard.rig().requests(namespace);
        assert!(
            requests[seen..].iter().all(|request| request.starts_with("get ") || request.starts_with("list ")),
            "{requests:?}"
        );
    }

    yard.run("migrate run site.yaml --backup saved").await.exits(0).says(&["migrated", "2 revisions"]);
    let mode = |path| std::fs::metadata(yard.path(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("saved"), mode("saved/mig-shop.json")], [0o700, 0o600]);
    assert_eq!(yard.helm_statuses("mig-shop").await, "superseded deployed");
    assert_eq!(yard.live("Service", "web", "/metadata/annotations/meta.helm.sh~1release-name").await, "mig-shop");
    assert_eq!(
        yard.run("migrate run site.yaml --backup saved -o json").await.exits(0).column("releases", "outcome"),
        ["unchanged"]
    );

    yard.lab.start_tiller(if yard.is_helm4 { "secret" } else { "configmap" }).await;
    assert_eq!(yard.statuses("mig-shop").await, "");
    for line in [
        "apply site.yaml",
        "apply site.yaml --tiller-only",
        "delete --releases mig-shop",
        "rollback --release mig-shop",
    ] {
        yard.run(line).await.exits(1).says(&["it was migrated to Helm"]);
    }
    assert_eq!(yard.spy.writes(), [""; 0]);

    assert_eq!(yard.via_helm("apply site.yaml -o json").await.exits(0).column("charts", "outcome"), ["unchanged"]);
    let changed = "site.yaml --set chart:shop:values.motd=third";
    yard.via_helm(&format!("apply {changed}")).await.exits(0).says(&["upgraded", "values.motd changed"]);
    assert_eq!(yard.live("ConfigMap", "motd", "/data/motd").await, "third");
    yard.via_helm(&format!("plan --check {changed}")).await.exits(0);
    yard.run("migrate undo --backup saved").await.exits(1).says(&["Helm has since written revision 3"]);

    let without = |remedies: &str| {
        let metadata = format!("name: shop, rollout: {{remedies: {remedies} }} }}");
        yard.write("fewer.yaml", yard.read("site.yaml").replace("name: shop}", &metadata));
        changed.replace("site.yaml", "fewer.yaml")
    };
    let some = without("[release-service, chart-yaml, null-values, cluster-ip]");
    let plan = yard.via_helm(&format!("plan {some} -o json")).await.exits(0).json();
    assert_eq!(plan["steps"][0]["restarts"], json!([format!("Deployment {}/web", yard.namespace)]));
    // As written, the chart names its templates by Armada's paths.
    yard.via_helm(&format!("plan {}", without("false")))
        .await
        .exits(1)
        .says(&["remedies changed from all to none", "shop/"]);

    yard.helm("rollback mig-shop 1").await.exits(0);
    assert_eq!(yard.live("ConfigMap", "motd", "/data/motd").await, "first");
    yard.via_helm("apply site.yaml").await.exits(0).says(&["upgraded"]);
    assert_eq!(yard.helm_statuses("mig-shop").await, "superseded superseded superseded superseded deployed");
    assert_eq!(yard.identities().await, before);
}

async fn undo_gives_back_exactly_what_was_there(yard: Yard) {
    yard.shop("ConfigMap").await;
    let kinds = ["ConfigMap", "Secret", "Service", "Deployment", "PersistentVolumeClaim"];
    let all =
        async || (contents(yard.store(), &kinds).await, contents(yard.space(), &kinds).await, yard.identities().await);
    let before = all().await;
    yard.run("migrate run site.yaml --backup saved").await.exits(0);
    yard.write("other/mig-shop.json", yard.read("saved/mig-shop.json") + " ");
    yard.run("migrate undo --backup other").await.exits(1).says(&["another migration's backup"]);
    yard.run("migrate undo --backup saved --only mig-shpo").await.exits(2);
    yard.run("migrate undo site.yaml --backup saved --only shop").await.exits(0).says(&["restored"]);
    assert_eq!(all().await, before);
    assert_eq!(yard.run("apply site.yaml -o json").await.exits(0).column("charts", "outcome"), ["unchanged"]);

    yard.run("migrate run site.yaml --backup saved").await.exits(0);
    yard.helm("uninstall mig-shop").await.exits(0);
    yard.run("migrate undo --backup saved").await.exits(1).says(&["Helm has since uninstalled it"]);
}

async fn a_half_migrated_site_keeps_its_objects(yard: Yard) {
    let once = json!({"actions": [{"name": "seed", "when": "pre", "run": "once", "script": "echo ran >> ran"}]});
    yard.chart("a", &(templates::named("shared", "") + config_map()), json!({"values": {"note": 1}, "rollout": once}));
    yard.chart("b", config_map(), json!({}));
    yard.chart("c", config_map(), json!({}));
    yard.manifest("site", "osh", &["a b c"]);
    yard.run("apply site --allow-scripts").await.exits(0);
    // Armada lets two releases name one object.
    let mut b = yard.history("osh-b").await.remove(0);
    b.manifest += "\n---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: shared}\n";
    yard.seed(b).await;
    yard.run("migrate run site --only a --backup saved")
        .await
        .exits(0)
        .says(&["gets no marks, since it belongs to release osh-b"]);

    yard.via_helm("apply site --only a --allow-scripts").await.exits(0).says(&["unchanged"]);
    assert_eq!(yard.read("ran"), "ran\n");
    yard.via_helm("status site").await.says(&["Tiller still keeps it"]);
    yard.manifest("site", "osh", &["c"]);
    yard.run("apply site --enable-chart-cleanup").await.exits(0).says(&["it was migrated to Helm"]);
    assert_eq!(yard.space().names("ConfigMap").await, ["osh-a", "osh-c", "shared"]);
    yard.manifest("site", "osh", &["a"]);
    yard.via_helm("apply site --allow-scripts --enable-chart-cleanup").await.exits(0).says(&["Tiller still keeps it"]);
    assert_eq!(yard.statuses("osh-c").await, "DEPLOYED");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs TILLER_BIN, KUBE_BIN_DIR and HELM3_BIN"]
async fn a_real_tiller_renders_the_recording_and_shows_the_tombstone() {
    let lab = Lab::start(Engine::Real, true).await;
    lab.copy("tests/recordings/migration", ".");
    lab.write("site.yaml", lab.read("site.yaml").replace("rec-migration", &lab.namespace));
    lab.run("apply site.yaml").await.exits(0);
    assert_eq!(lab.history("mig-shop").await[0].manifest, recorded(&lab.read("records.json"))[1].manifest);
    let mut migrate = lab.command("migrate run site.yaml --backup saved --helm-bin");
    Running::start(migrate.arg(crate::support::program("HELM3_BIN"))).end().await.exits(0);
    assert_eq!(lab.statuses("mig-shop").await, "");
    lab.run("apply site.yaml --tiller-only").await.exits(1).says(&["it was migrated to Helm"]);
}
