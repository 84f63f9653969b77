//! The actions that run on this machine, and what every kind shares.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, StatusCode};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use windlass::apply::{ApplyOptions, Connection, Controls, Deployer};
use windlass::manifest::{Documents, Target};

use crate::harness::rig::eventually;
use crate::harness::{Running, Site, config_map};
use crate::support::{SANDBOX, noting, plain, ran, rehearse, site_of};

fn site_with(actions: &[Value]) -> Site {
    site_of(json!({"actions": actions}))
}

/// An action that fails until its attempt number `lucky`.
fn flaky(lucky: u8, mut more: Value) -> Value {
    more["script"] = json!(format!("echo try >> ran; test $(wc -l < ran) -ge {lucky} || exit 7"));
    more["interval"] = json!(1);
    noting("flaky", "pre", more)
}

#[tokio::test]
async fn abort_fails_the_chart_after_its_attempts_and_is_tried_by_the_next_run() {
    let site = site_with(&[flaky(3, json!({"attempts": 2})), noting("next", "pre", json!({}))]);
    let report = rehearse(&site, "apply site -o json").await.exits(1);
    let report = report.says(&["a: pre action flaky failed: attempt 2: exit code 7"]).json();
    assert_eq!((&report["install"], &report["charts"][0]["actions"][0]["outcome"]), (&json!([]), &json!("failed")));
    rehearse(&site, "apply site").await.exits(0).says(&["1 installed"]);
    assert_eq!(ran(&site), "try try try next");
}

#[tokio::test]
async fn retry_goes_on_until_success_or_the_timeout_of_the_chart() {
    let site = site_with(&[flaky(3, json!({"on_failure": "retry"}))]);
    rehearse(&site, "apply site --timeout 1").await.exits(1).says(&["flaky failed: exit code 7"]);
    assert_eq!(ran(&site), "try");
    rehearse(&site, "apply site").await.exits(0).says(&["attempt 2: exit code 7; again in 1 s"]);
    assert_eq!(ran(&site), "try try try");
}

#[tokio::test]
async fn ignore_warns_goes_on_and_counts_as_done() {
    let site = site_with(&[flaky(9, json!({"on_failure": "ignore"}))]);
    let report =
        rehearse(&site, "apply site -o json").await.exits(0).says(&["warning: pre action flaky failed"]).json();
    assert_eq!(report["charts"][0]["actions"][0]["reason"], "ignored: exit code 7");
    rehearse(&site, "apply site").await.exits(0);
    assert_eq!((ran(&site), &report["install"]), ("try".into(), &json!(["osh-a"])));
}

#[tokio::test]
async fn a_failed_post_action_leaves_a_true_report_and_can_roll_back() {
    let site = site_of(json!({}));
    rehearse(&site, "apply site").await.exits(0);
    plain(&site, "a", "y", json!({"actions": [noting("check", "post", json!({"script": "false; true"}))]}));
    let failed = rehearse(&site, "apply site --rollback-on-failure -o json").await.exits(1);
    assert_eq!(failed.json()["upgrade"], json!(["osh-a"]));
    assert_eq!(failed.column("rollback", "outcome"), ["rolled_back"]);
}

#[tokio::test]
async fn a_timeout_kills_all_that_a_script_started() {
    let script = "sleep 600 & echo $! > child; wait";
    let site = site_with(&[noting("slow", "pre", json!({"script": script, "timeout": 2}))]);
    rehearse(&site, "apply site").await.exits(124).says(&["it did not end in 2 s"]);
    let stat = format!("/proc/{}/stat", site.read("child").trim());
    let is_dead = || std::fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z"));
    eventually("the child is dead", || std::future::ready(is_dead())).await;
}

#[tokio::test]
async fn a_stop_lets_a_script_end_records_it_and_starts_nothing_more() {
    let script = "echo begun; until test -e go; do sleep 0.1; done; echo slow >> ran";
    let site = site_with(&[noting("slow", "pre", json!({"script": script})), noting("next", "pre", json!({}))]);
    let apply = Running::start(&mut site.command(&format!("apply site {SANDBOX}")));
    apply.until_it_says("slow | begun").await;
    apply.signal("INT");
    apply.until_it_says("waiting for pre action slow to end").await;
    site.write("go", "");
    apply.end().await.exits(130);
    assert_eq!(ran(&site), "slow");
    rehearse(&site, "apply site").await.exits(0).says(&["1 installed"]);
    assert_eq!(ran(&site), "next");
}

#[tokio::test]
async fn where_follows_its_table() {
    let filters = [
        ("empty", json!({})),
        ("listed", json!({"env": ["dev", "prod"]})),
        ("other", json!({"env": "pro*"})),
        ("negated", json!({"env": ["!prod"]})),
        ("unset", json!({"zone": ["!a"]})),
        ("negations", json!({"env": ["!prod", "!dev"]})),
        ("never", json!({"env": []})),
        ("both", json!({"env": "prod", "zone": "a"})),
    ];
    let site = site_with(&filters.map(|(name, filter)| noting(name, "pre", json!({"where": filter}))));
    rehearse(&site, "apply site --context env=prod").await.exits(0).says(&["`zone`, which no --context sets"]);
    assert_eq!(ran(&site), "empty listed unset negations");
    rehearse(&site, "apply site --context env").await.exits(2).says(&["KEY=VALUE"]);
}

#[tokio::test]
async fn nothing_runs_here_without_the_flag_nor_in_a_plan() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let site = site_with(&[
        noting("script", "post", json!({})),
        json!({"name": "http", "when": "post", "http": format!("http://{address}/")}),
        json!({"name": "tcp", "when": "post", "tcp": address.to_string()}),
        json!({"name": "pod", "when": "post", "pod": {"from": "deployment/web", "command": ["true"]}}),
    ]);
    let refusals =
        ["nothing was changed", "action script runs", "action http runs", "action tcp runs", "--allow-scripts"];
    site.run("apply site --sandbox=store").await.exits(1).says(&refusals).never_says(&["action pod"]);
    site.run("plan site --sandbox=store").await.exits(0).says(&refusals[1..]);
    site.run("action run a:script site --sandbox=store").await.exits(1).says(&["--allow-scripts"]);
    rehearse(&site, "plan site").await.exits(0).says(&["4 action"]);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && ran(&site).is_empty());
}

#[tokio::test]
async fn the_library_refuses_scripts_by_default_and_can_be_spawned() {
    let site = site_with(&[noting("script", "pre", json!({}))]);
    let (mut documents, options) = (Documents::default(), ApplyOptions::default());
    let text = site.read("site/a.Chart.yaml").replace("\"charts\"", &json!(site.path("charts")).to_string());
    documents.add("a.yaml", text.as_bytes());
    let manifest = documents.check(Target::Chart { name: None, prefix: "osh" }).manifests.remove(0);
    assert!(!format!("{manifest:?}").contains("echo"));
    let deployer = Deployer::new(Connection::sandbox(&site.path("store")).await.unwrap(), Controls::default());
    let errors = tokio::spawn(async move {
        let (applied, planned) = (deployer.apply(&manifest, &options).await, deployer.plan(&manifest, &options).await);
        assert!(planned.warnings.iter().any(|warning| warning.contains("--allow-scripts")));
        deployer.rollback("osh-a", &Default::default(), options.permits).await;
        [applied.error, deployer.run_action(&manifest, "a", "script", &options).await.error]
    });
    assert!(errors.await.unwrap().iter().all(|error| error.as_ref().unwrap().message.contains("--allow-scripts")));
}

#[tokio::test]
async fn http_and_tcp_reach_their_address_and_show_no_secret() {
    let (listener, seen) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(Mutex::new(Vec::new())));
    let (address, sink) = (listener.local_addr().unwrap(), seen.clone());
    let note = async move |method: Method, headers: HeaderMap, body: String| {
        sink.lock().unwrap().push(format!("{method} {:?} {:?} {body}", headers["x-token"], headers["content-type"]));
        StatusCode::ACCEPTED
    };
    let routes = axum::Router::new()
        .route("/hook", axum::routing::any(note))
        .route("/moved", axum::routing::get(async || axum::response::Redirect::to("/hook")))
        .route("/silent", axum::routing::get(std::future::pending::<()>));
    tokio::spawn(async { axum::serve(listener, routes).await });
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();

    let url = |path: &str| format!("http://me:url-secret@{address}/{path}?sig=query-secret");
    let hook = json!({"url": url("hook"), "method": "post", "headers": {"X-Token": "header-secret"}, "body": {"a": 1}});
    let site = site_with(&[
        json!({"name": "hook", "when": "pre", "http": hook}),
        json!({"name": "open", "when": "pre", "tcp": address.to_string()}),
        json!({"name": "listed", "when": "pre", "http": {"url": url("none"), "ok_codes": [404]}}),
        json!({"name": "moved", "when": "manual", "http": url("moved")}),
        json!({"name": "silent", "when": "manual", "http": url("silent"), "timeout": 1}),
        json!({"name": "closed", "when": "manual", "tcp": closed.local_addr().unwrap().to_string()}),
    ]);
    let runs = [
        ("plan site", 0, "POST http://"),
        ("apply site -o json", 0, "passed"),
        ("action run a:moved site", 1, "answered 303"),
        ("action run a:silent site", 124, "did not end in 1 s"),
        ("action run a:closed site", 1, "cannot connect to"),
    ];
    for (line, status, text) in runs {
        rehearse(&site, line).await.exits(status).says(&[text]).never_says(&["-secret"]);
    }
    assert_eq!(*seen.lock().unwrap(), [r#"POST "header-secret" "application/json" {"a":1}"#]);
}

#[tokio::test]
async fn a_script_knows_its_release_and_its_output_is_masked() {
    let script = "echo $WINDLASS_RELEASE $WINDLASS_NAMESPACE $WINDLASS_PHASE; printf 'is hun' >&2; sleep 0.2; \
                  printf 'ter2\\033[2J' >&2; head -c 70000 /dev/zero; exit 3";
    let site = site_of(json!({}));
    let action = noting("talk", "post", json!({"script": script, "success_exit_codes": "3"}));
    site.chart("a", config_map(), json!({"values": {"password": "hunter2"}, "rollout": {"actions": [action]}}));
    for (line, phase) in [("apply site", "post"), ("action run osh-a:talk site", "manual")] {
        let said = [&format!("talk | osh-a lab {phase}"), "talk | is ***", "64 KiB is left out"];
        rehearse(&site, line).await.exits(0).says(&said).never_says(&["hunter2", "\x1b"]);
    }
}

#[tokio::test]
async fn any_action_can_be_run_by_name_without_touching_the_record() {
    let by_hand = noting("rotate", "manual", json!({"where": {"env": "prod"}}));
    let site = site_with(&[noting("pre", "pre", json!({})), by_hand]);
    rehearse(&site, "action run a:pre site").await.exits(0).says(&["a:pre passed"]);
    rehearse(&site, "apply site --context env=prod").await.exits(0);
    rehearse(&site, "action run a:rotate site").await.exits(1).says(&["does not match --context"]);
    let result = rehearse(&site, "action run a:rotate site --context env=prod -o json").await.exits(0).json();
    assert_eq!((&result["action"]["outcome"], ran(&site)), (&json!("passed"), "pre pre rotate".into()));
    rehearse(&site, "action run a:rotat site").await.exits(2).says(&["did you mean `rotate`?"]);
    rehearse(&site, "action run z:pre site").await.exits(2).says(&["no chart or release named `z`"]);
}

#[tokio::test]
async fn the_example_of_the_manual_can_be_rehearsed() {
    let site = Site::new("");
    site.copy("examples", "examples");
    let apply = "apply examples/migration.yaml --sandbox=store --context env=prod";
    site.run(apply).await.exits(0).never_says(&["warning"]);
    let upgrade = format!("{apply} --set chart:shop:values.image=shop:2.0");
    let steps =
        site.run(&format!("{} -o json", upgrade.replace("apply", "plan"))).await.exits(0).column("steps", "action");
    assert_eq!(steps.join(" "), "nothing action scale action upgrade scale action");
    site.run(&format!("{upgrade} --until shop:mid"))
        .await
        .exits(0)
        .says(&["mid action migrate"])
        .never_says(&["smoke"]);
    site.run(&upgrade).await.exits(0).says(&["post action smoke-test", "1 upgraded"]).never_says(&["migrate"]);
}
