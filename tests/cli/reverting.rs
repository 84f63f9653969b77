//! `--rollback-on-failure`.

use serde_json::json;

use crate::harness::templates::{claim, config_map, deployment, job, named};
use crate::harness::{Engine, Fault, Lab};

in_cluster!(a_half_applied_upgrade_is_taken_back, a_new_claim_is_not_rolled_away, jobs_are_deleted_on_the_way_back_too);

#[tokio::test]
async fn each_scope_undoes_its_own_writes_in_reverse() {
    let scopes: [(&str, &[&str]); 3] = [
        ("", &[]),
        ("=group", &["purge osh-new", "rollback osh-b 1"]),
        ("=run", &["purge osh-new", "rollback osh-b 1", "rollback osh-a 1"]),
    ];
    for (scope, undone) in scopes {
        let lab = Lab::start(Engine::Sandbox, false).await;
        ["a", "b", "new", "bad"].into_iter().for_each(|name| lab.chart(name, config_map(), json!({})));
        lab.manifest("site", "osh", &["a", "b > new > bad"]);
        lab.run("apply site --skip new").await.exits(0);
        lab.spy.writes();
        lab.spy.trap("upgrade osh-bad", 0, Fault::Refuse("no"));
        let ran = lab.run(&format!("apply site --force-upgrade --rollback-on-failure{scope} -o json")).await.exits(1);
        assert_eq!(lab.spy.writes()[4..], *undone);
        assert_eq!(
            (ran.column("rollback", "release").len(), ran.stderr.contains("hooks")),
            (undone.len(), !undone.is_empty())
        );
    }
}

async fn a_half_applied_upgrade_is_taken_back(lab: Lab) {
    let web = named("conf", "") + &deployment("web", "lab/waiting: \"{{ .Values.trouble }}\"", "");
    lab.chart(
        "a",
        &(named("dropped", "") + &named("conf", "") + &deployment("web", "", "")),
        json!({"values": {"replicas": 1, "note": "good"}}),
    );
    lab.manifest("site", "osh", &["a"]);
    lab.run("apply site").await.exits(0);

    // Tiller's own rollback fails here, since `dropped` is still live.
    lab.chart("a", &(named("added", "") + &web), json!({"values": {"replicas": -1, "note": "bad"}}));
    assert_eq!(
        lab.run("apply site --rollback-on-failure -o json").await.exits(1).column("rollback", "outcome"),
        ["rolled_back"]
    );
    assert_eq!(
        (lab.live("ConfigMap", "conf", "/data/note").await, lab.space().get("ConfigMap", "added").await),
        (json!("good"), None)
    );

    let stuck =
        json!({"values": {"replicas": 1, "trouble": "ImagePullBackOff"}, "wait": {"labels": {"release": "osh-a"}}});
    lab.chart("a", &web, stuck);
    lab.run("apply site --rollback-on-failure --fail-fast").await.exits(1).says(&["ImagePullBackOff", "rolled back"]);
    assert_eq!(lab.live("Deployment", "web", "/spec/template/metadata/annotations/lab~1waiting").await, json!(null));
}

async fn a_new_claim_is_not_rolled_away(lab: Lab) {
    crate::repair::service(&lab, "", json!({"replicas": 1}));
    lab.run("apply site").await.exits(0);
    crate::repair::service(&lab, &claim("more", ""), json!({"replicas": -1}));
    let ran = lab.run("apply site --rollback-on-failure -o json").await.exits(1).says(&["/more ", "--allow-data-loss"]);
    assert_eq!(ran.column("rollback", "outcome"), ["failed"]);
    assert_eq!(lab.spy.writes(), ["install osh-a", "upgrade osh-a"]);
}

async fn jobs_are_deleted_on_the_way_back_too(lab: Lab) {
    let upgrade = json!({"pre": {"delete": [{"type": "job", "labels": {"release": "osh-a"}}]}});
    let sync = job("sync", "", "lab/exit-code: \"{{ .Values.code }}\"", 0);
    lab.chart("a", &sync, json!({"values": {"code": 0}, "upgrade": upgrade}));
    lab.manifest("site", "osh", &["a"]);
    lab.run("apply site").await.exits(0);
    let ran = lab.run("apply site --set chart:a:values.code=9 --rollback-on-failure -o json").await.exits(1);
    assert_eq!(ran.says(&["exit code 9"]).column("rollback", "outcome"), ["rolled_back"]);
    assert_eq!(lab.run("apply site -o json").await.exits(0).column("charts", "outcome"), ["unchanged"]);
}
