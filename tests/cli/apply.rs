//! Order, options and reports of `apply`.

use serde_json::json;
use windlass::hapi::release::status::Code;

use crate::harness::{Engine, Fault, Lab, Sent, Site, config_map};

over_grpc!(
    the_example_installs_and_then_is_idle,
    emptied_values_are_removed_once,
    options_reach_the_wire,
    a_failure_stops_a_sequence_and_later_groups_but_no_sibling,
    failed_and_deleted_releases_are_mended_without_a_purge,
    protected_releases_are_left_alone,
    a_moved_namespace_is_an_error,
    a_young_operation_is_waited_for,
    an_old_operation_needs_the_store,
    a_release_too_large_to_store_is_refused_before_any_write,
);

fn simple(lab: &Lab, groups: &[&str]) {
    for name in groups.iter().flat_map(|group| group.split([' ', '>'])).filter(|name| !name.is_empty()) {
        lab.chart(name, config_map(), json!({"values": {"note": "x"}}));
    }
    lab.manifest("site", "osh", groups);
}

#[tokio::test]
async fn the_readme_command_needs_no_cluster_and_leaves_no_temporary_file() {
    let site = Site::new("");
    site.copy("examples", "examples");
    let first =
        site.run("apply examples/site.yaml --sandbox=store -o json").await.exits(0).says(&["no template is rendered"]);
    assert_eq!(first.json()["install"], json!(["example-database", "example-cache", "example-blog", "example-docs"]));
    let second = site.run("apply examples/site.yaml --sandbox=store -o json").await.exits(0);
    assert_eq!(second.column("charts", "outcome"), ["unchanged"; 4]);
    site.run("apply examples/site.yaml --sandbox")
        .await
        .exits(0)
        .says(&["4 installed"])
        .never_says(&["warning", "\x1b"]);
    assert_eq!(std::fs::read_dir(site.path("tmp")).unwrap().count(), 0);
}

async fn the_example_installs_and_then_is_idle(lab: Lab) {
    lab.copy("examples", "examples");
    assert_eq!(
        lab.run("apply examples/site.yaml -o json").await.exits(0).column("charts", "outcome"),
        ["installed"; 4]
    );
    assert_eq!(
        lab.spy.writes()[..4],
        ["install example-database", "test example-database", "install example-cache", "test example-cache"]
    );
    lab.spy.calls();
    let report = lab.run("apply examples/site.yaml -o json").await.exits(0).json();
    assert!(["install", "upgrade", "diff", "purge", "protected"].iter().all(|list| report[list] == json!([])));
    assert_eq!(lab.spy.calls().into_iter().filter(|call| call != "GetVersion").collect::<Vec<_>>(), ["ListReleases"]);
}

async fn emptied_values_are_removed_once(lab: Lab) {
    simple(&lab, &["a"]);
    lab.run("apply site").await.exits(0);
    lab.chart("a", config_map(), json!({"values": {}}));
    assert_eq!(lab.run("apply site -o json").await.exits(0).json()["diff"], json!([{"a": "values.note removed"}]));
    lab.run("apply site").await.exits(0);
    assert_eq!(lab.spy.writes(), ["install osh-a", "upgrade osh-a"]);
    assert_eq!(lab.history("osh-a").await[1].config.as_ref().unwrap().raw, "{}\n");
}

async fn options_reach_the_wire(lab: Lab) {
    let upgrade = json!({"options": {"force": true, "recreate_pods": true, "no_hooks": true}});
    let test = json!({"timeout": 17, "options": {"cleanup": true}});
    lab.chart(
        "a",
        config_map(),
        json!({"wait": {"timeout": 500, "native": {"enabled": true}}, "upgrade": upgrade, "test": test}),
    );
    lab.manifest("site", "osh", &["a"]);
    lab.run("apply site").await.exits(0);
    lab.run("apply site --force-upgrade --timeout 2000 --set-json chart:a:wait.native.enabled=false").await.exits(0);
    let [Sent::Install(install), Sent::Test(test), Sent::Update(update), Sent::Test(_)] = &lab.spy.sent()[..] else {
        panic!()
    };
    assert!(install.wait && (300..=500).contains(&install.timeout) && !install.disable_hooks);
    assert!(test.cleanup && test.timeout == 17);
    assert!(
        update.force
            && update.recreate
            && update.disable_hooks
            && update.reset_values
            && !update.wait
            && update.timeout > 1000
    );
}

async fn a_failure_stops_a_sequence_and_later_groups_but_no_sibling(lab: Lab) {
    simple(&lab, &["a bad b", "c"]);
    lab.write("bad.yaml", "{schema: armada/Chart/v2, metadata: {name: bad}, data: {values: {limit: .inf}}}");
    let sequenced =
        lab.run("apply site -f bad.yaml --wait -o json").await.exits(1).says(&["error: bad: the install failed"]);
    assert_eq!(sequenced.column("charts", "outcome"), ["installed", "failed", "skipped", "skipped"]);
    assert_eq!(sequenced.json()["install"], json!(["osh-a"]));
    let parallel = lab.run("apply site -f bad.yaml --concurrency 1 -o json").await.exits(1);
    assert_eq!(parallel.column("charts", "outcome"), ["unchanged", "failed", "installed", "skipped"]);
    lab.run("apply site -f bad.yaml").await.exits(1).says(&["2 unchanged, 1 skipped, 1 failed"]);
}

#[tokio::test]
async fn a_parallel_group_does_not_wait_for_its_slowest_chart() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    simple(&lab, &["a b c", "", "d"]);
    lab.spy.trap("install osh-a", 0, Fault::HoldBefore);
    let apply = lab.spawn("apply site --concurrency 2");
    apply.until_it_says("[c] installed").await;
    assert!(!apply.text().contains("[a] installed") && !apply.text().contains("[d]"));
    lab.spy.release();
    apply.end().await.exits(0).says(&["4 installed"]);
}

async fn failed_and_deleted_releases_are_mended_without_a_purge(lab: Lab) {
    simple(&lab, &["never > above > deleted > rolled"]);
    lab.run("apply site").await.exits(0);
    lab.forge("osh-never", 1, Code::Failed, 0).await;
    lab.forge("osh-above", 2, Code::Failed, 0).await;
    lab.run("delete --releases osh-deleted --no-purge").await.exits(0);
    lab.forge("osh-rolled", 1, Code::Superseded, 0).await;
    lab.forge("osh-rolled", 2, Code::Failed, 0).await;
    lab.spy.writes();
    lab.run("apply site").await.exits(0);
    lab.run("apply site").await.exits(0);
    let expected = [
        "reinstall osh-never",
        "upgrade osh-above",
        "reinstall osh-deleted",
        "rollback osh-rolled 1",
        "upgrade osh-rolled",
    ];
    assert_eq!(lab.spy.writes(), expected);
    assert_eq!(lab.statuses("osh-above").await, "SUPERSEDED FAILED DEPLOYED");

    lab.forge("osh-above", 4, Code::Failed, 0).await;
    let report = lab.run("apply site --on-failed purge -o json").await.exits(0).json();
    assert_eq!((&report["purge"], &report["install"]), (&json!(["osh-above"]), &json!(["osh-above"])));
    assert_eq!(lab.statuses("osh-above").await, "DEPLOYED");
}

async fn protected_releases_are_left_alone(lab: Lab) {
    simple(&lab, &["a > b"]);
    lab.run("apply site --only a").await.exits(0);
    lab.forge("osh-a", 2, Code::Failed, 0).await;
    lab.run("apply site --on-failed purge --set-json chart:a:protected={}").await.exits(1).says(&["protected"]);
    let report =
        lab.run("apply site -o json --set-json chart:a:protected.continue_processing=true").await.exits(0).json();
    assert_eq!(report["protected"], json!(["osh-a"]));
    assert_eq!(lab.spy.writes(), ["install osh-a", "install osh-b"]);
}

async fn a_moved_namespace_is_an_error(lab: Lab) {
    simple(&lab, &["a"]);
    lab.run("apply site").await.exits(0);
    lab.run("apply site --set chart:a:namespace=elsewhere").await.exits(1).says(&["not `elsewhere`"]);
    assert_eq!(lab.spy.writes(), ["install osh-a"]);
}

async fn a_young_operation_is_waited_for(lab: Lab) {
    simple(&lab, &["a"]);
    lab.run("apply site").await.exits(0);
    lab.forge("osh-a", 1, Code::PendingInstall, 0).await;
    let apply = lab.spawn("apply site --set chart:a:values.note=y");
    apply.until_it_says("waiting for revision 1 to leave PENDING_INSTALL").await;
    assert_eq!(lab.spy.writes(), ["install osh-a"]);
    lab.forge("osh-a", 1, Code::Deployed, 0).await;
    apply.end().await.exits(0);
    assert_eq!(lab.spy.writes(), ["upgrade osh-a"]);
}

async fn an_old_operation_needs_the_store(lab: Lab) {
    simple(&lab, &["a"]);
    lab.run("apply site").await.exits(0);
    lab.forge("osh-a", 2, Code::PendingUpgrade, 1000).await;
    let advice = "rollback --release osh-a --version 1 --no-hooks";
    lab.run("apply site").await.exits(1).says(&["no access to Kubernetes", advice]);
    lab.run(advice).await.exits(0);
    lab.run("apply site").await.exits(0);
    assert_eq!(lab.spy.writes(), ["install osh-a", "rollback osh-a 1"]);
}

async fn a_release_too_large_to_store_is_refused_before_any_write(lab: Lab) {
    simple(&lab, &["a", "big"]);
    let mut rng = fastrand::Rng::with_seed(4);
    lab.write("charts/big/data/blob.bin", (0..2_000_000).map(|_| rng.u8(..)).collect::<Vec<_>>());
    lab.run("apply site").await.exits(1).says(&["nothing was changed", "data/blob.bin: 1954 KiB"]);
    assert_eq!(lab.spy.writes(), [""; 0]);
    // Tiller says that this worked.
    lab.run("apply site --skip-size-check").await.exits(1).says(&["its store does not show it"]);
}

#[tokio::test]
async fn a_bad_chart_or_name_anywhere_stops_the_run_before_it_starts() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    simple(&lab, &["a", "b c"]);
    lab.run("apply site --set chart:c:release=Big_Name").await.exits(1).says(&["`osh-Big_Name` cannot be stored"]);
    lab.run("apply site --skip bb").await.exits(2).says(&["did you mean `b`?"]);
    lab.run("apply site --set chart:b:source.subpath=gone")
        .await
        .exits(1)
        .says(&["site/b.Chart.yaml:3: Chart `b`", "gone"]);
    lab.write("charts/b/Chart.yaml", "version: 1\n");
    std::os::unix::fs::symlink("nowhere", lab.path("charts/c/templates/link.yaml")).unwrap();
    let ran = lab
        .run("apply site -o json")
        .await
        .exits(1)
        .says(&["b/Chart.yaml: the chart has no `name`", "link.yaml: broken link"]);
    assert_eq!(ran.column("charts", "outcome"), ["skipped"; 3]);
    assert_eq!(lab.spy.writes(), [""; 0]);
}
