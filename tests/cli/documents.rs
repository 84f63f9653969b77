//! Reading, overriding and validating documents.

use serde_json::json;

use crate::harness::{Site, config_map};

const FAULTY: &str = r#"schema: armada/Chart/v1
metadata:
  name: web
  rollout: {success_exit_codes: "2,1", sucess: 1}
data:
  chart_name: web
  release: web
  namespce: shop
  source: {type: gti, location: ., subpath: ., refrence: main}
  dependencies: [lib]
  wait:
    labels: {tier: 1}
    resources: [{type: pod, min_ready: 2}, {type: deploymnt}]
  values: hunter2
---
schema: armada/Chart/v2
metadata: {name: lib}
data: {release: lib, namespace: a, source: {type: local, location: .}, dependencies: [web], timeout: 5}
---
schema: armada/ChartGroup/v1
metadata: {name: all}
data: {chart_group: [web, wbe]}
---
schema: armada/manifest/v1
metadata: {name: typo}
---
schema: armada/Manifest/v1
metadata: {name: site}
data: {release_prefix: osh, chart_groups: [all]}
"#;

#[tokio::test]
async fn every_finding_comes_in_one_pass_with_its_line() {
    let site = Site::new("");
    site.write("a.yaml", FAULTY);
    let expected = [
        (4, "error", "values not ordered"),
        (4, "error", "`metadata.rollout.sucess` is not a known key"),
        (5, "error", "`data.namespace` is missing"),
        (8, "error", "did you mean `namespace`?"),
        (9, "error", "did you mean `git`?"),
        (9, "warning", "did you mean `reference`?"),
        (12, "error", "`data.wait.labels.tier` must be a string, but is an integer; put it in quotes"),
        (13, "error", "min_ready` applies only to"),
        (13, "error", "did you mean `deployment`?"),
        (14, "error", "`data.values` must be a mapping"),
        (18, "error", "`data.timeout` is allowed only in v1"),
        (18, "error", "dependency cycle: web -> lib -> web"),
        (22, "error", "no Chart named `wbe`; did you mean `web`?"),
        (24, "warning", "did you mean `armada/Manifest/v1`?"),
    ];
    let result = site.run("validate a.yaml -o json").await.exits(1).never_says(&["hunter2"]).json();
    let findings = result["findings"].as_array().unwrap();
    assert_eq!((findings.len(), &result["valid"]), (expected.len(), &json!(false)), "{result:#}");
    for (finding, (line, severity, part)) in findings.iter().zip(expected) {
        assert_eq!(
            (&finding["file"], &finding["line"], &finding["severity"]),
            (&json!("a.yaml"), &json!(line), &json!(severity)),
            "{finding}"
        );
        assert!(finding["message"].as_str().unwrap().contains(part), "{finding}");
    }
    assert!(site.run("validate a.yaml").await.stdout.lines().all(|line| line.starts_with("a.yaml:")));
    let report = site.run("apply a.yaml --sandbox=store -o json").await.exits(1).says(&["\na.yaml:8: error: "]).json();
    assert!(report["install"] == json!([]) && !site.path("store").exists());
}

fn valid() -> Site {
    let site = Site::new("shop");
    site.chart("a", config_map(), json!({}));
    site.manifest("site", "osh", &["a"]);
    site
}

#[tokio::test]
async fn what_armada_lets_pass_in_an_unused_chart_passes() {
    let site = valid();
    site.chart("unused", "", json!({"source": {"type": "svn", "location": "x"}, "wait": {"resources": {"job": true}}}));
    site.write("site/other.yml", "---\n---\nschema: deckhand/Passphrase/v1\ndata: hunter2\n---\n- a list\n");
    site.write("site/.hidden.yaml", "{{");
    site.write("site/chart/Chart.yaml", "{{");
    site.run("validate site").await.exits(0).never_says(&["warning"]);
    site.run("validate site --set chart_group:site-1:chart_group=a,unused").await.exits(1).says(&["2 errors"]);
}

#[tokio::test]
async fn unrendered_layers_are_recognised() {
    let site = valid();
    let metadata = json!({"name": "a", "layeringDefinition": {"layer": "site", "parentSelector": {"name": "a"}}});
    site.document("Chart", &metadata, &json!({"values": {}}));
    site.run("validate site").await.exits(1).says(&["site/a.Chart.yaml:1: ", "must be rendered first", "1 error"]);
    site.document(
        "Chart",
        &metadata,
        &json!({"release": "a", "namespace": "b", "source": {"type": "local", "location": "."}}),
    );
    site.run("validate site").await.exits(0);
}

#[tokio::test]
async fn one_manifest_has_to_be_chosen() {
    let site = valid();
    site.manifest("second", "two", &["a"]);
    assert_eq!(site.run("validate site -o json").await.exits(0).column("groups", "manifest"), ["second", "site"]);
    site.run("apply site --sandbox").await.exits(1).says(&["(second, site); choose one with --target-manifest"]);
    site.run("apply site --sandbox --target-manifest secnd").await.exits(1).says(&["did you mean `second`?"]);
    site.run("apply site site/site.Manifest.yaml --sandbox --target-manifest second")
        .await
        .exits(1)
        .says(&["already used at"]);
    site.run("apply site/a.Chart.yaml --sandbox").await.exits(1).says(&["no Manifest"]);
}

#[tokio::test]
async fn overrides_apply_in_order_and_mistakes_are_named() {
    let site = valid();
    let prefix = "validate site --set manifest:site:release_prefix=x --set-json manifest:site:release_prefix=\"y\"";
    site.run(&format!("{prefix} -o json")).await.exits(0).says(&["y-a"]);
    site.run(&format!("{prefix} --set manifest:site:release_prefix=z -o json")).await.exits(0).says(&["z-a"]);
    site.run("validate site --set chart:a:wait.timeout=5")
        .await
        .exits(1)
        .says(&["--set chart:a:wait.timeout: ", "use --set-json"]);
    site.run("validate site --set chart:b:values.password=hunter2")
        .await
        .exits(1)
        .says(&["no Chart named `b`"])
        .never_says(&["hunter2"]);
    site.run("validate site --set-json chart:a:values.password=hunter2")
        .await
        .exits(2)
        .says(&["not JSON"])
        .never_says(&["hunter2"]);
    site.write("over.yaml", "{schema: armada/Chart/v1, metadata: {name: a}, data: {}}\n---\nreplicas: 2\n");
    site.run("validate site -f over.yaml").await.exits(0).says(&[
        "over.yaml:1: warning",
        "schema is armada/Chart/v2",
        "over.yaml:3: warning",
    ]);
}
