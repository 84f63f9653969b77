//! Actions that run in the cluster.

use serde_json::{Value, json};

use crate::harness::rig::eventually;
use crate::harness::{Lab, Running};
use crate::support::{action_pods, kill, plain, workload};

in_cluster!(a_pod_is_a_bare_copy_that_a_resumed_run_takes_up, a_pod_is_judged_by_its_exit_code);

const WEB: &str = r#"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 0
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
      annotations:
        lab/ready-after: never
        lab/log: "migrating with {{ .Values.password }}"
        container.apparmor.security.beta.kubernetes.io/proxy: unconfined
    spec:
      hostname: web
      subdomain: web
      initContainers: [{name: wait, image: wait}]
      containers:
        - {name: proxy, image: proxy}
        - name: main
          image: "app:{{ .Values.tag }}"
          args: [serve]
          ports: [{containerPort: 80}]
          env: [{name: A, value: old}, {name: B, value: kept}]
          livenessProbe:
            tcpSocket: {port: 80}
          volumeMounts: [{name: conf, mountPath: /etc/app}, {name: data, mountPath: /data}]
      volumes:
        - name: conf
          emptyDir: {}
        - name: data
          persistentVolumeClaim: {claimName: data}
"#;

/// The one pod of an action, once the run is waiting for it.
async fn started(lab: &Lab, run: &Running) -> Value {
    run.until_it_says("Pending").await;
    let mut pods = action_pods(lab).await;
    assert_eq!(pods.len(), 1);
    pods.remove(0)
}

async fn a_pod_is_a_bare_copy_that_a_resumed_run_takes_up(lab: Lab) {
    let pod =
        json!({"from": "deployment/web", "container": "main", "command": ["migrate", "$x; y"], "env": {"A": "new"}});
    let write = |tag: &str, actions: Value| {
        lab.chart("a", WEB, json!({"values": {"tag": tag, "password": "hunter2"}, "rollout": {"actions": actions}}));
    };
    let actions = json!([{"name": "migrate", "when": "pre", "pod": pod}]);
    write("1", json!([]));
    plain(&lab, "b", "x", json!({}));
    lab.manifest("site", "osh", &["a", "b"]);
    lab.run("apply site").await.exits(0);
    write("2", actions.clone());
    lab.run("plan site").await.exits(0).says(&["pre action migrate: `migrate` in a copy of Deployment web"]);
    assert!(action_pods(&lab).await.is_empty());

    let apply = lab.spawn("apply site");
    let copy = started(&lab, &apply).await;
    let (spec, container) = (&copy["spec"], &copy["spec"]["containers"][0]);
    assert_eq!(copy["metadata"]["labels"], json!({"windlass/action": "migrate"}));
    assert_eq!((&container["image"], &container["command"]), (&json!("app:2"), &pod["command"]));
    assert_eq!(container["env"], json!([{"name": "B", "value": "kept"}, {"name": "A", "value": "new"}]));
    assert_eq!(
        (&spec["restartPolicy"], &spec["volumes"]),
        (&json!("Never"), &json!([{"name": "conf", "emptyDir": {}}]))
    );
    let dropped = [&spec["hostname"], &spec["initContainers"], &spec["containers"][1], &container["args"]];
    assert!(
        dropped.into_iter().chain([&container["ports"], &container["livenessProbe"]]).all(Value::is_null),
        "{copy}"
    );
    kill(&lab, apply).await;
    // This chart's wait covers the whole namespace.
    lab.run("apply site --only b").await.exits(0);
    // An action that comes before it does not make the run lose the pod.
    lab.space().apply_yaml(&workload("Deployment", "tools", 0, &json!({})).replace("{{ .Values.tag }}", "1")).await;
    let check =
        json!({"name": "check", "when": "pre", "run": "always", "pod": {"from": "deployment/tools", "command": ["c"]}});
    write("2", json!([check, actions[0]]));

    lab.space().steer("osh-a-migrate", &json!({"lab/ready-after": null})).await;
    let resumed = lab.run("apply site").await.exits(0);
    resumed.says(&["taking up Pod", "migrate | migrating with ***", "1 upgraded"]).never_says(&["hunter2"]);
    write("2", actions.clone());
    lab.run("apply site").await.exits(0).never_says(&["migrate"]);
    let requests = lab.rig().requests(&lab.space().name);
    assert_eq!(requests.iter().filter(|request| *request == "create pods").count(), 2);
    assert!(action_pods(&lab).await.is_empty());

    // The pod of a change that is given up is waited for while it runs, and then removed.
    write("3", actions.clone());
    let apply = lab.spawn("apply site");
    let name = started(&lab, &apply).await["metadata"]["name"].as_str().unwrap().to_owned();
    apply.signal("INT");
    apply.end().await.exits(130).says(&["is left running"]);
    let running = json!({"name": "main", "image": "i", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
    let (path, status) = (lab.space().path("Pod", None), json!({"status": {"containerStatuses": [running]}}));
    lab.space().send("PATCH", &format!("{path}/{name}/status"), Some(&status)).await.unwrap();
    write("2", actions);
    let apply = lab.spawn("apply site");
    apply.until_it_says("an action of an earlier run").await;
    lab.space()
        .send("PATCH", &format!("{path}/{name}/status"), Some(&json!({"status": {"containerStatuses": null}})))
        .await
        .unwrap();
    apply.end().await.exits(0).says(&["2 unchanged"]);
    eventually("the pod is gone", || async { action_pods(&lab).await.is_empty() }).await;
}

async fn a_pod_is_judged_by_its_exit_code(lab: Lab) {
    let fresh = format!("{}-new", lab.namespace);
    let write = |from: &str, annotations: Value, more: Value, codes: Value| {
        let mut action = json!({"name": "job", "when": "pre", "interval": 1, "pod": {"from": from, "command": ["c"]}});
        action.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let rollout = json!({"actions": [action], "success_exit_codes": codes});
        let data = json!({"namespace": fresh, "values": {"tag": "1"}, "rollout": rollout});
        lab.chart("a", &workload("Deployment", "web", 0, &annotations), data);
    };
    let exits = || json!({"lab/exit-code": "3", "lab/log": "no luck"});
    lab.manifest("site", "osh", &["a"]);
    write("deployment/wbe", exits(), json!({}), json!("0"));
    lab.run("plan site").await.exits(0).says(&["as things stand it would fail"]);
    lab.run("apply site").await.exits(1).says(&["neither the chart nor the cluster has Deployment"]);
    write("deployment/web", exits(), json!({"attempts": 2}), json!("0"));
    lab.run("apply site").await.exits(1).says(&["job | no luck", "pre action job failed: attempt 2: exit code 3"]);
    write("deployment/web", json!({"lab/waiting": "ImagePullBackOff"}), json!({"timeout": 3}), json!("0"));
    lab.run("apply site").await.exits(124).says(&["did not end in 3 s", "ImagePullBackOff"]);
    write("deployment/web", json!({"lab/waiting": "Evicted"}), json!({}), json!("0"));
    lab.run("apply site").await.exits(1).says(&["Evicted"]);
    assert_eq!(lab.spy.writes(), [""; 0]);

    write("deployment/web", exits(), json!({}), json!([{"labels": {"app": "web"}, "codes": "3"}]));
    lab.run("apply site").await.exits(0).says(&["1 installed"]);
    lab.run("action run a:job site").await.exits(0).says(&["job | no luck", "a:job passed"]);
    assert_eq!(lab.rig().space(&fresh).names("Pod").await, [""; 0]);
}
