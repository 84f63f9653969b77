//! Broken connections, signals and kills.

use serde_json::json;

use crate::harness::{Engine, Fault, Lab, config_map};

over_grpc!(a_lost_answer_is_read_from_the_history, the_first_interrupt_waits_for_the_write_and_the_second_does_not);

/// Leaves one release to upgrade, one to install and one to clean up.
async fn work_to_do(lab: &Lab) {
    ["a", "b", "old"].into_iter().for_each(|name| lab.chart(name, config_map(), json!({})));
    lab.manifest("site", "osh", &["a > old"]);
    lab.run("apply site").await.exits(0);
    lab.chart("a", config_map(), json!({"values": {"note": "new"}, "test": {}}));
    lab.manifest("site", "osh", &["a > b"]);
    lab.spy.writes();
    lab.spy.calls();
}

async fn a_lost_answer_is_read_from_the_history(lab: Lab) {
    work_to_do(&lab).await;
    for (call, flags) in [("upgrade", "--only a"), ("install", ""), ("purge", "--enable-chart-cleanup")] {
        lab.spy.trap(call, 0, Fault::CutAfter);
        lab.run(&format!("apply site {flags}")).await.exits(0).says(&[&format!("the {call} call broke off")]);
    }
    assert_eq!(lab.spy.writes(), ["upgrade osh-a", "test osh-a", "install osh-b", "purge osh-old"]);
}

async fn the_first_interrupt_waits_for_the_write_and_the_second_does_not(lab: Lab) {
    work_to_do(&lab).await;
    let held = lab.spy.trap("upgrade", 0, Fault::HoldAfter);
    let apply = lab.spawn("apply site --enable-chart-cleanup -o json --metrics-output metrics.txt");
    held.cancelled().await;
    apply.signal("INT");
    apply.until_it_says("the upgrade of osh-a").await;
    lab.spy.release();
    let ran = apply.end().await.exits(130);
    assert_eq!((ran.json()["upgrade"].clone(), lab.spy.writes()), (json!(["osh-a"]), vec!["upgrade osh-a".to_owned()]));
    assert!(lab.read("metrics.txt").contains("armada_apply_failure_total{manifest=\"site\"} 1"));

    let held = lab.spy.trap("install", 0, Fault::HoldAfter);
    let apply = lab.spawn("apply site -o json");
    held.cancelled().await;
    apply.signal("INT");
    apply.until_it_says("the install of osh-b").await;
    apply.signal("INT");
    assert_eq!(apply.end().await.exits(130).column("charts", "outcome"), ["unchanged", "unknown"]);
}

/// Each call of one apply meets each of four faults, in a seeded order.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_rerun_converges_whichever_call_broke() {
    const APPLY: &str = "apply site --enable-chart-cleanup";
    let lab = Lab::start(Engine::Sandbox, false).await;
    work_to_do(&lab).await;
    lab.run(APPLY).await.exits(0);
    let calls = lab.spy.calls();
    let faults = [Fault::CutBefore, Fault::CutAfter, Fault::HoldBefore, Fault::HoldAfter];
    let mut trials: Vec<_> = (0..calls.len()).flat_map(|call| faults.map(|fault| (call, fault))).collect();
    fastrand::Rng::with_seed(6).shuffle(&mut trials);
    assert!(trials.len() > 40);

    for (call, fault) in trials {
        let (lab, trial) =
            (Lab::start(Engine::Sandbox, false).await, format!("{fault:?} at call {call}, {}", calls[call]));
        work_to_do(&lab).await;
        let sprung = lab.spy.trap("", call, fault);
        let apply = lab.spawn(&format!("{APPLY} --timeout 1"));
        sprung.cancelled().await;
        // A purge that never arrived is watched for half a minute, which adds nothing here.
        if matches!(fault, Fault::HoldBefore | Fault::HoldAfter)
            || (calls[call].starts_with("purge") && fault == Fault::CutBefore)
        {
            apply.signal("KILL");
        }
        apply.end().await;
        lab.run(APPLY).await.exits(0);
        let statuses = [lab.statuses("osh-a").await, lab.statuses("osh-b").await, lab.statuses("osh-old").await];
        assert_eq!(statuses, ["SUPERSEDED DEPLOYED", "DEPLOYED", ""], "{trial}");
        assert!(
            lab.spy.writes().iter().all(|write| !write.starts_with("purge") || write == "purge osh-old"),
            "{trial}"
        );
    }
}
