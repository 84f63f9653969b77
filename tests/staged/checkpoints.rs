//! `--until`.

use serde_json::json;

use crate::harness::{Lab, Running, Site};
use crate::support::{noting, plain, ran, rehearse, workload};

in_cluster!(a_run_stops_after_a_pre_action_and_two_more_finish_it, a_share_of_the_pods_ends_the_wait);

async fn a_run_stops_after_a_pre_action_and_two_more_finish_it(lab: Lab) {
    let only_dev = noting("dev", "pre", json!({"where": {"env": ["dev"]}}));
    let actions = json!([noting("pre", "pre", json!({})), only_dev, noting("post", "post", json!({}))]);
    for (name, rollout) in [("a", json!({})), ("b", json!({"actions": actions})), ("c", json!({}))] {
        plain(&lab, name, "x", rollout);
    }
    lab.manifest("site", "osh", &["a > b > c"]);
    let apply = "apply site --allow-scripts --context env=prod";
    for (writes, actions) in [(&["install osh-a"][..], "pre"), (&[], "")] {
        let stopped = lab.run(&format!("{apply} --until b:pre")).await.exits(0);
        assert!(stopped.stdout.ends_with(&format!("windlass {apply}\n")), "{}", stopped.stdout);
        assert_eq!(lab.spy.writes(), writes);
        assert_eq!(ran(&lab), actions);
    }
    for _ in 0..2 {
        lab.run(apply).await.exits(0).never_says(&["waiting for the lock", "To go on"]);
    }
    assert_eq!(lab.spy.writes(), ["install osh-b", "install osh-c"]);
    assert_eq!(ran(&lab), "post");
}

async fn a_share_of_the_pods_ends_the_wait(lab: Lab) {
    let write = |tag: &str, delay: &str| {
        let template = workload("Deployment", "web", 4, &json!({"lab/ready-after": delay}));
        let rollout = json!({"actions": [noting("post", "post", json!({}))]});
        lab.chart(
            "a",
            &template,
            json!({"values": {"tag": tag}, "wait": {"native": {"enabled": true}}, "rollout": rollout}),
        );
    };
    lab.manifest("site", "osh", &["a"]);
    write("old", "0");
    lab.run("apply site --allow-scripts").await.exits(0);
    ran(&lab);
    write("new", "never");
    let apply = lab.spawn("apply site --allow-scripts --until a:25%");
    apply.until_it_says("0 of 4 pods are updated and ready; pods still held by the older ReplicaSet web-").await;
    let pods = lab.space().list("Pod").await;
    let new = pods.iter().find(|pod| pod["spec"]["containers"][0]["image"] == "app:new").unwrap();
    lab.space().steer(new["metadata"]["name"].as_str().unwrap(), &json!({"lab/ready-after": null})).await;
    apply.end().await.exits(0).says(&["held", "1 of 4 pods are updated and ready", "Kubernetes goes on"]);

    lab.spy.writes();
    lab.run("apply site --allow-scripts --until a:25%").await.exits(0).says(&["1 of 4"]);
    lab.run("apply site --allow-scripts --until a:26% --timeout 1").await.exits(124).says(&["timed out: 1 of 4"]);
    lab.run("status site").await.exits(0).says(&["older ReplicaSet web-"]);
    assert_eq!((lab.spy.writes().len(), ran(&lab)), (0, String::new()));
}

fn five() -> Site {
    let site = Site::new("lab");
    for name in ["a", "b", "c", "d", "e"] {
        plain(&site, name, "x", json!({}));
    }
    site.manifest("site", "osh", &["a > b", "c d e"]);
    site
}

#[tokio::test]
async fn each_checkpoint_is_a_fixed_place_in_the_manifest() {
    let cases = [
        ("0%", ""),
        ("a:start", ""),
        ("20%", "installed"),
        ("21%", "installed installed"),
        ("site-1", "installed installed"),
        ("b:mid", "installed held"),
        ("osh-d:pre", "installed installed installed held"),
        ("100%", "installed installed installed installed installed"),
    ];
    for (until, expected) in cases {
        let site = five();
        let steps =
            rehearse(&site, &format!("plan site --until {until} -o json")).await.exits(0).column("steps", "action");
        assert_eq!(
            steps.join(" "),
            format!("{expected} stop").trim().replace("installed", "install").replace("held", "nothing")
        );
        for expected in [expected.to_owned(), expected.replace("installed", "unchanged")] {
            let ran = rehearse(&site, &format!("apply site --until={until} -o json")).await.exits(0);
            assert_eq!(ran.column("charts", "outcome").join(" ").replace("skipped", "").trim(), expected, "{until}");
            assert_eq!(ran.json()["checkpoint"], until);
        }
    }
}

#[tokio::test]
async fn an_unknown_checkpoint_is_a_usage_error() {
    let site = five();
    for until in ["soon", "101%", "+5%", "%", "a", "a:post", "a:101%", "z:pre", "e:pre --skip e"] {
        for command in ["apply", "plan"] {
            rehearse(&site, &format!("{command} site --until {until}")).await.exits(2).says(&["is not a checkpoint"]);
        }
    }
    assert!(!site.path("store/releases").exists());
}

#[tokio::test]
async fn a_checkpoint_skips_cleanup_and_prints_no_secret() {
    let site = five();
    rehearse(&site, "apply site").await.exits(0);
    site.manifest("site", "osh", &["a > b", "c d"]);
    let flags =
        "--enable-chart-cleanup --bearer-token tok-123 --set chart:a:values.password=hunter2 --context who=o'neil";
    let report = rehearse(&site, &format!("apply site {flags} --until 100% -o json")).await.exits(0);
    let report = report.says(&["cleanup is skipped"]).never_says(&["hunter2", "tok-123"]).json();
    assert_eq!(report["purge"], json!([]));
    let resume = report["resume"].as_str().unwrap();
    let expected =
        r#"--bearer-token="${SECRET_1:?}" --set chart:a:values.password="${SECRET_2:?}" --context 'who=o'\''neil' -o"#;
    assert!(resume.contains(expected), "{report}");

    // As printed it must not store a placeholder for the password.
    let mut shell = site.program("sh");
    shell.args(["-c", &resume.replace("--enable-chart-cleanup", "")]).env("SECRET_1", "tok-123");
    let unset = Running::start(&mut shell).end().await.says(&["SECRET_2"]);
    assert!(unset.status != Some(0) && unset.stdout.is_empty());
    let resumed = Running::start(shell.env("SECRET_2", "hunter2")).end().await.exits(0);
    assert_eq!(resumed.json()["upgrade"], json!([]));
}
