//! `strategy: recreate`.

use serde_json::{Value, json};

use crate::harness::{Fault, Lab};
use crate::support::{action_pods, bury, kill, noting, ran, workload};

in_cluster!(
    a_run_killed_at_any_step_ends_at_full_scale,
    a_failure_leaves_zero_until_an_apply_or_a_rollback,
    scaling_that_would_delete_claims_is_guarded,
    a_rollback_keeps_a_pending_migration_from_starting
);

const APPLY: &str = "apply site --allow-scripts";

/// An action that kills Windlass if the file `kill-PHASE` exists, and fails or waits for `fail-PHASE` or `hold-PHASE`.
fn action(phase: &str) -> Value {
    let script = format!(
        "if test -e kill-{phase}; then rm kill-{phase}; kill -9 $PPID; exit; fi; echo at {phase}; \
         while test -e hold-{phase}; do sleep 0.1; done; if test -e fail-{phase}; then exit 1; fi; echo {phase} >> ran"
    );
    noting(phase, phase, json!({"script": script}))
}

fn write(lab: &Lab, tag: &str, rollout: Value) {
    let template = workload("Deployment", "web", 2, &json!({})) + &workload("StatefulSet", "db", 1, &json!({}));
    lab.chart(
        "a",
        &template,
        json!({"values": {"tag": tag}, "wait": {"native": {"enabled": true}}, "rollout": rollout}),
    );
}

fn recreate(lab: &Lab, tag: &str) {
    write(lab, tag, json!({"strategy": "recreate", "actions": [action("pre"), action("mid"), action("post")]}));
}

/// Installs the chart, and scales `web` beyond its manifest as an autoscaler would.
async fn install(lab: &Lab) {
    recreate(lab, "0");
    lab.manifest("site", "osh", &["a"]);
    lab.run(APPLY).await.exits(0).never_says(&["scal"]);
    assert_eq!(ran(lab), "pre mid post");
    lab.space().patch("Deployment", "web", &json!({"spec": {"replicas": 3}})).await;
    lab.space().until("Deployment", "web", "/status/readyReplicas", json!(3)).await;
}

async fn counts(lab: &Lab) -> [Value; 2] {
    [lab.live("Deployment", "web", "/spec/replicas").await, lab.live("StatefulSet", "db", "/spec/replicas").await]
}

async fn images(lab: &Lab) -> Vec<Value> {
    lab.space().list("Pod").await.iter().map(|pod| pod["spec"]["containers"][0]["image"].clone()).collect()
}

async fn a_run_killed_at_any_step_ends_at_full_scale(lab: Lab) {
    install(&lab).await;
    for step in ["pre", "scaling", "mid", "before-upgrade", "after-upgrade", "post"] {
        recreate(&lab, step);
        lab.spy.writes();
        let finalizers =
            async |list: Value| lab.space().patch("Pod", "db-0", &json!({"metadata": {"finalizers": list}})).await;
        match step {
            "scaling" => {
                finalizers(json!(["example.com/slow"])).await;
                let apply = lab.spawn(APPLY);
                apply.until_it_says("old pods to go: db-0").await;
                kill(&lab, apply).await;
                lab.write("hold-mid", "");
                let apply = lab.spawn(APPLY);
                apply.until_it_says("old pods to go: db-0").await;
                assert!(!apply.text().contains("mid action"));
                finalizers(json!([])).await;
                apply.until_it_says("at mid").await;
                assert_eq!(images(&lab).await, [""; 0]);
                std::fs::remove_file(lab.path("hold-mid")).unwrap();
                apply.end().await.exits(0);
            }
            "before-upgrade" | "after-upgrade" => {
                let sprung = lab.spy.trap(
                    "upgrade",
                    0,
                    if step == "before-upgrade" { Fault::HoldBefore } else { Fault::HoldAfter },
                );
                let apply = lab.spawn(APPLY);
                sprung.cancelled().await;
                kill(&lab, apply).await;
                assert_eq!(counts(&lab).await, [0, 0]);
            }
            phase => {
                lab.write(&format!("kill-{phase}"), "");
                bury(&lab, lab.run(APPLY).await).await;
            }
        }
        lab.run(APPLY).await.exits(0);
        assert_eq!(ran(&lab), "pre mid post", "{step}");
        assert_eq!(images(&lab).await, vec![format!("app:{step}"); 4]);
        assert_eq!(lab.spy.writes().len(), if step == "before-upgrade" { 2 } else { 1 }, "{step}");
        assert_eq!(lab.live("StatefulSet", "db", "/metadata/annotations/windlass~1scaled-down").await, Value::Null);
    }
    lab.run(APPLY).await.exits(0).says(&["1 unchanged"]).never_says(&["scal"]);
}

async fn a_failure_leaves_zero_until_an_apply_or_a_rollback(lab: Lab) {
    install(&lab).await;
    recreate(&lab, "1");
    let plan = lab.run("plan site --allow-scripts -o json").await.exits(0).says(&["/web had 3"]);
    assert_eq!(plan.column("steps", "action").join(" "), "action scale action upgrade scale action");

    // A chart that Tiller would refuse costs no action and no outage.
    lab.write("charts/a/templates/bad.yaml", "{{ nonsense");
    lab.run(APPLY).await.exits(1).says(&["Tiller refuses the chart"]);
    assert_eq!((counts(&lab).await, ran(&lab)), ([json!(3), json!(1)], String::new()));
    std::fs::remove_file(lab.path("charts/a/templates/bad.yaml")).unwrap();

    lab.write("fail-mid", "");
    lab.run(APPLY).await.exits(1).says(&["mid action mid failed", "may stay at zero replicas"]);
    assert_eq!(counts(&lab).await, [0, 0]);
    lab.run("status site").await.exits(0).says(&["stopped", "scaled down by the strategy `recreate`"]);
    lab.run("rollback --release osh-a --wait").await.exits(0).says(&["revision 1 stays", "replicas are restored"]);
    assert_eq!(images(&lab).await, ["app:0"; 4]);
    lab.run(&format!("{APPLY} --rollback-on-failure")).await.exits(1).says(&["its replicas are restored"]);
    assert_eq!(counts(&lab).await, [3, 1]);

    // Documents that know nothing of the strategy bring the replicas back too.
    std::fs::remove_file(lab.path("fail-mid")).unwrap();
    for _ in 0..2 {
        lab.run(&format!("{APPLY} --until a:mid")).await.exits(0).says(&["may stay at zero replicas"]);
    }
    assert_eq!((counts(&lab).await, ran(&lab)), ([json!(0), json!(0)], "pre mid".into()));
    write(&lab, "0", json!({}));
    lab.run("apply site").await.exits(0).says(&["1 repaired"]);
    assert_eq!(images(&lab).await, ["app:0"; 4]);

    recreate(&lab, "2");
    let sprung = lab.spy.trap("upgrade", 0, Fault::HoldAfter);
    let apply = lab.spawn(APPLY);
    sprung.cancelled().await;
    kill(&lab, apply).await;
    lab.run("rollback --release osh-a --wait")
        .await
        .exits(0)
        .says(&["a copy of revision 1; its replicas are restored"]);
    assert_eq!(images(&lab).await, ["app:0"; 4]);
}

async fn scaling_that_would_delete_claims_is_guarded(lab: Lab) {
    let template =
        workload("StatefulSet", "db", 1, &json!({})) + "  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}\n";
    let rollout = json!({"strategy": "recreate", "actions": [action("pre")]});
    lab.chart("a", &template, json!({"values": {"tag": "0"}, "rollout": rollout}));
    lab.manifest("site", "osh", &["a"]);
    lab.run(APPLY).await.exits(0);
    ran(&lab);
    let upgrade = format!("{APPLY} --set chart:a:values.tag=1");
    lab.run(&upgrade.replace("apply", "plan"))
        .await
        .exits(0)
        .says(&["blocked", "deletes data: the claims of StatefulSet"]);
    lab.run(&upgrade).await.exits(1).says(&["scaling to zero would delete data"]);
    assert_eq!((lab.live("StatefulSet", "db", "/spec/replicas").await, ran(&lab)), (json!(1), String::new()));
    lab.run(&format!("{upgrade} --allow-data-loss")).await.exits(0).says(&["from 1 to 0", "back to 1"]);
}

async fn a_rollback_keeps_a_pending_migration_from_starting(lab: Lab) {
    install(&lab).await;
    let tools = workload("Deployment", "tools", 0, &json!({"lab/ready-after": "never"}));
    lab.space().apply_yaml(&tools.replace("{{ .Values.tag }}", "1")).await;
    let migrate = json!({"name": "migrate", "when": "mid", "pod": {"from": "deployment/tools", "command": ["c"]}});
    write(&lab, "1", json!({"strategy": "recreate", "actions": [migrate]}));
    let apply = lab.spawn(APPLY);
    apply.until_it_says("Pending").await;
    apply.signal("INT");
    apply.end().await.exits(130).says(&["is left running"]);
    lab.run("rollback --release osh-a").await.exits(0).says(&["deleting Pod", "replicas are restored"]);
    assert_eq!(action_pods(&lab).await.len(), 0);
}
