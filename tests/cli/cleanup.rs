//! `--enable-chart-cleanup`.

use serde_json::json;
use windlass::hapi::release::status::Code;

use crate::harness::{Lab, config_map};

over_grpc!(
    only_the_manifests_own_dropped_releases_are_purged,
    unmarked_releases_of_loaded_manifests_are_spared,
    a_sweeping_cleanup_needs_a_yes
);

fn three_manifests(lab: &Lab) {
    ["keep", "old", "a", "b", "c"].into_iter().for_each(|name| lab.chart(name, config_map(), json!({})));
    lab.manifest("main", "osh", &["keep old"]);
    lab.manifest("spark", "oshinko", &["a"]);
    lab.manifest("infra", "osh-infra", &["b c"]);
}

async fn apply_each(lab: &Lab) {
    for name in ["main", "spark", "infra"] {
        lab.run(&format!("apply site --target-manifest {name}")).await.exits(0);
    }
    lab.spy.writes();
}

async fn only_the_manifests_own_dropped_releases_are_purged(lab: Lab) {
    three_manifests(&lab);
    apply_each(&lab).await;
    // Only the revision below this one carries the mark.
    lab.forge("osh-infra-c", 2, Code::Failed, 0).await;
    lab.manifest("main", "osh", &["keep"]);
    ["spark", "infra"]
        .iter()
        .for_each(|name| std::fs::remove_file(lab.path(&format!("site/{name}.Manifest.yaml"))).unwrap());

    lab.run("apply site").await.exits(0);
    lab.run("apply site --enable-chart-cleanup --only keep").await.exits(0).says(&["cleanup is skipped"]);
    let plan = lab.run("plan site --enable-chart-cleanup --check -o json").await.exits(3);
    assert_eq!(plan.column("steps", "action"), ["nothing", "nothing", "nothing", "purge"]);
    assert_eq!(lab.spy.writes(), [""; 0]);

    let ran =
        lab.run("apply site --enable-chart-cleanup -o json").await.exits(0).says(&["belonging to Manifest `infra`"]);
    assert_eq!(ran.json()["purge"], json!(["osh-old"]));
    assert_eq!(lab.spy.writes(), ["purge osh-old"]);
    assert_eq!(lab.statuses("osh-old").await, "");
}

async fn unmarked_releases_of_loaded_manifests_are_spared(lab: Lab) {
    three_manifests(&lab);
    apply_each(&lab).await;
    for mut release in lab.client().await.latest_revisions().await.unwrap() {
        release.info.as_mut().unwrap().description = "Install complete".into();
        lab.seed(release).await;
    }
    lab.manifest("main", "osh", &["keep"]);
    lab.manifest("infra", "osh-infra", &["b"]);
    let ran = lab.run("apply site --target-manifest main --enable-chart-cleanup").await.exits(0);
    ran.says(&["Manifest `infra` lists it", "longer prefix of Manifest `infra`"]);
    assert_eq!(lab.spy.writes(), ["purge osh-old"]);
}

async fn a_sweeping_cleanup_needs_a_yes(lab: Lab) {
    ["a", "b"].into_iter().for_each(|name| lab.chart(name, config_map(), json!({})));
    lab.manifest("site", "osh", &["a > b"]);
    lab.run("apply site").await.exits(0);
    lab.manifest("site", "osh", &[""]);
    lab.run("apply site --enable-chart-cleanup").await.exits(1).says(&["2 of the 2 releases", "--yes"]);
    assert_eq!(lab.spy.writes(), ["install osh-a", "install osh-b"]);
    lab.run("apply site --enable-chart-cleanup --yes").await.exits(0);
    assert_eq!(lab.spy.writes(), ["purge osh-a", "purge osh-b"]);
}
