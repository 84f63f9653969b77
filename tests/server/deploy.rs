//! The manifests in `deploy/`, on a real API server.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::rig::eventually;
use crate::harness::{Lab, Running, templates};
use crate::support::Api;

in_cluster!(the_shipped_role_is_enough_and_no_more);

const ACCOUNT: &str = "system:serviceaccount:windlass:windlass";

fn objects(text: &str) -> Vec<Value> {
    serde_yaml::Deserializer::from_str(text).map(|one| Value::deserialize(one).unwrap()).collect()
}

async fn the_shipped_role_is_enough_and_no_more(lab: Lab) {
    let (rig, charts, store) = (lab.rig(), lab.space().name.as_str(), lab.store().name.as_str());
    let rbac = include_str!("../../deploy/rbac.yaml")
        .replace("default # charts", charts)
        .replace("kube-system # Tiller", store);
    for object in objects(&rbac) {
        rig.space(object["metadata"]["namespace"].as_str().unwrap_or_default()).apply(&object).await;
    }
    let home = rig.space("windlass");
    let workloads =
        [include_str!("../../deploy/server.yaml"), include_str!("../../deploy/job.yaml")].map(objects).concat();
    for object in &workloads {
        let path =
            home.path(object["kind"].as_str().unwrap(), object["apiVersion"].as_str()).replace("policys", "policies");
        home.send("POST", &format!("{path}?dryRun=All&fieldValidation=Strict"), Some(object)).await.unwrap();
        // The program has to know each option, too.
        if let Some(arguments) = object.pointer("/spec/template/spec/containers/0/args").and_then(Value::as_array) {
            let line: Vec<_> = arguments.iter().map(|word| word.as_str().unwrap()).collect();
            lab.site.run(&format!("{} --help", line.join(" "))).await.exits(0);
        }
    }
    let may = async |verb: &str, resource: &str, namespace: &str| {
        let review = json!({"spec": {"user": ACCOUNT, "resourceAttributes": {"namespace": namespace, "verb": verb, "resource": resource}}});
        let answer = home.send("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", Some(&review)).await;
        answer.unwrap()["status"]["allowed"] == true
    };
    eventually("the roles are in force", || async {
        may("list", "pods", charts).await && may("list", "pods", store).await
    })
    .await;
    for (verb, resource, namespace) in [
        ("get", "secrets", charts),
        ("get", "secrets", store),
        ("create", "pods", charts),
        ("delete", "persistentvolumeclaims", charts),
        ("delete", "configmaps", store),
        ("delete", "pods", store),
        ("list", "pods", "default"),
        ("delete", "namespaces", ""),
    ] {
        assert!(!may(verb, resource, namespace).await, "{verb} {resource} in {namespace}");
    }

    let mut kubeconfig: Value = serde_json::from_slice(&std::fs::read(rig.kubeconfig()).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["as"] = json!(ACCOUNT);
    kubeconfig["clusters"][0]["cluster"]["certificate-authority"] = json!(rig.kubeconfig().with_file_name("cert.pem"));
    lab.write("kubeconfig", kubeconfig.to_string());
    let command = |line: &str| lab.command(&format!("{line} --kubeconfig kubeconfig"));
    let template = templates::deployment("web", "", "")
        + &templates::job("setup", "", "lab/exit-code: \"0\"", 0)
        + &templates::test_pod("check");
    let labels = json!({"release": "osh-a"});
    let upgrade = json!({"pre": {"delete": [{"type": "job", "labels": labels}]}});
    let data = json!({"values": {"replicas": 1, "code": 0, "tag": "a"}, "wait": {"labels": labels}, "upgrade": upgrade, "test": {"enabled": true}});
    lab.chart("a", &template, data);
    lab.manifest("site", "osh", &["a"]);
    Running::start(&mut command("apply site")).end().await.exits(0).never_says(&["warning", "forbidden"]);

    // The upgrade finds a stuck revision, so it backs that record up and rewrites it.
    lab.forge("osh-a", 2, windlass::hapi::release::status::Code::PendingUpgrade, 86_400).await;
    let api = Api::start(command("serve --auth none --allow-path .")).await;
    let body = json!({"hrefs": "site", "overrides": "chart:a:values.tag=b"}).to_string();
    api.call("POST apply", &[crate::support::JSON], &body).await.is(200, r#""upgrade":["osh-a"]"#);
    api.post("charts/status", "site").await.is(200, r#""kind":"Deployment""#);
    assert!(!api.process.text().contains("forbidden"), "{}", api.process.text());

    // Only a request that is really made as the account can be refused like this.
    let mut elsewhere = command("tiller --tiller-namespace default");
    Running::start(elsewhere.env_remove("HELM_HOST")).end().await.exits(1).says(&[ACCOUNT]);
}
