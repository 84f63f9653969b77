//! When an action runs again, and when it does not.

use serde_json::{Value, json};

use crate::harness::rig::eventually;
use crate::harness::{Fault, Lab, Site};
use crate::support::{kill, noting, plain, ran, rehearse, site_of};

in_cluster!(a_killed_install_is_resumed_unless_it_was_purged);

fn around() -> Value {
    json!({"actions": [noting("pre", "pre", json!({})), noting("post", "post", json!({}))]})
}

/// What ran in a successful apply of the value `note`.
async fn apply(site: &Site, note: &str, flags: &str) -> String {
    rehearse(site, &format!("apply site --set chart:a:values.note={note} {flags}")).await.exits(0);
    ran(site)
}

#[tokio::test]
async fn each_change_of_values_or_chart_counts_even_a_return() {
    let site = site_of(around());
    for note in ["first-value", "second-value", "first-value"] {
        assert_eq!(apply(&site, note, "").await, "pre post");
        assert_eq!(apply(&site, note, "").await, "");
    }
    assert!(!site.read("store/rollouts/osh-a.json").contains("-value"));
    assert_eq!(apply(&site, "first-value", "--force-upgrade").await, "");
    site.write("charts/a/Chart.yaml", "name: a\nversion: 0.2.0\n");
    assert_eq!(apply(&site, "first-value", "").await, "");
    site.write("charts/a/templates/more.yaml", "# more");
    assert_eq!(apply(&site, "first-value", "").await, "pre post");
}

#[tokio::test]
async fn a_change_that_is_given_up_half_way_is_undone_only_if_it_was_written() {
    let site = site_of(around());
    apply(&site, "a", "").await;
    assert_eq!(apply(&site, "b", "--until a:pre").await, "pre");
    assert_eq!(apply(&site, "a", "").await, "");
    assert_eq!(apply(&site, "b", "--until a:100%").await, "pre");
    assert_eq!(apply(&site, "a", "").await, "pre post");
}

#[tokio::test]
async fn a_resumed_run_does_the_rest_even_after_a_rollback() {
    let site = site_of(around());
    apply(&site, "a", "").await;
    assert_eq!(apply(&site, "b", "--until a:0%").await, "pre");
    assert_eq!(apply(&site, "b", "").await, "post");
    assert_eq!(apply(&site, "c", "--until a:0%").await, "pre");
    site.run("rollback --release osh-a --sandbox=store").await.exits(0);
    assert_eq!(apply(&site, "c", "").await, "post");
}

#[tokio::test]
async fn a_reinstall_starts_afresh_however_far_the_last_one_got() {
    let site = site_of(around());
    for (until, deletion) in [("", ""), ("--until a:0%", ""), ("--until a:0%", "--no-purge"), ("", "--no-purge")] {
        assert_eq!(apply(&site, "a", until).await, if until.is_empty() { "pre post" } else { "pre" });
        site.run(&format!("delete --releases osh-a --sandbox=store {deletion}")).await.exits(0);
    }
    assert_eq!(apply(&site, "a", "--until a:pre").await, "pre");
    assert_eq!(apply(&site, "a", "").await, "post");
}

#[tokio::test]
async fn only_a_change_of_its_work_runs_an_action_again() {
    let site = site_of(around());
    apply(&site, "a", "").await;
    let changed = noting("post", "post", json!({"script": "echo other >> ran"}));
    let always = noting("each", "pre", json!({"run": "always", "when": ["pre", "post"]}));
    plain(&site, "a", "a", json!({"actions": [noting("pre", "pre", json!({"timeout": 99})), changed, always]}));
    rehearse(&site, "plan site --check").await.exits(3).says(&["post action post"]).never_says(&["action pre"]);
    assert_eq!(apply(&site, "a", "").await, "each other each");
    rehearse(&site, "plan site --check").await.exits(0).says(&["it runs at every apply"]);
    assert_eq!(apply(&site, "a", "").await, "each each");
}

#[tokio::test]
async fn a_run_that_is_killed_repeats_only_the_action_it_was_in() {
    let dying = noting(
        "second",
        "pre",
        json!({"script": "test -e died || { touch died; kill -9 $PPID; exit; }; echo second >> ran"}),
    );
    let site = site_of(json!({"actions": [noting("first", "pre", json!({})), dying]}));
    assert_eq!(rehearse(&site, "apply site").await.status, None);
    assert_eq!(apply(&site, "x", "").await, "first second");
}

async fn a_killed_install_is_resumed_unless_it_was_purged(lab: Lab) {
    plain(&lab, "a", "x", around());
    lab.manifest("site", "osh", &["a"]);
    let (line, sprung) = ("apply site --allow-scripts", lab.spy.trap("install", 0, Fault::HoldBefore));
    let apply = lab.spawn(line);
    sprung.cancelled().await;
    kill(&lab, apply).await;

    let sprung = lab.spy.trap("install", 0, Fault::HoldAfter);
    let apply = lab.spawn(line);
    sprung.cancelled().await;
    eventually("the record names the revision", || async {
        let record = lab.store().get("ConfigMap", "osh-a.windlass-rollout").await.unwrap();
        record["data"]["record"].as_str().unwrap().contains("\"revision\": 1")
    })
    .await;
    kill(&lab, apply).await;
    assert_eq!(ran(&lab), "pre");

    lab.run("delete --releases osh-a").await.exits(0);
    lab.run(line).await.exits(0);
    assert_eq!(ran(&lab), "pre post");
}
