//! Armada's other commands, and the ways to name a Tiller.

use serde_json::json;

use crate::harness::{Engine, Lab, Running, Site, config_map};

over_grpc!(releases_can_be_listed_tested_rolled_back_and_deleted);
in_cluster!(a_lone_chart_is_applied_from_a_file_or_an_object);

async fn releases_can_be_listed_tested_rolled_back_and_deleted(lab: Lab) {
    lab.chart("a", config_map(), json!({"test": {}, "delete": {"timeout": 44}}));
    lab.chart("b", config_map(), json!({"protected": {}}));
    lab.chart("absent", config_map(), json!({"test": {}}));
    lab.manifest("site", "osh", &["a > b > absent"]);
    lab.run("apply site --skip absent").await.exits(0);
    lab.run("apply site --only b --force-upgrade").await.exits(0);
    lab.run("tiller --status --releases")
        .await
        .exits(0)
        .says(&["Tiller Version: v2.", &format!("Release osh-b in namespace: {}", lab.namespace)]);
    assert_eq!(
        lab.run("test --file site -o json").await.exits(0).column("releases", "outcome"),
        ["passed", "skipped", "skipped"]
    );
    assert_eq!(
        lab.run("test --file site --enable-all -o json").await.exits(0).column("releases", "outcome"),
        ["passed", "passed", "skipped"]
    );
    lab.run("test --release osh-absent").await.exits(1).says(&["no release named osh-absent"]);
    lab.spy.writes();

    lab.forge("osh-b", 3, windlass::hapi::release::status::Code::Failed, 0).await;
    lab.run("apply site --only b --set-json chart:b:protected={\"continue_processing\":true}").await.exits(0);
    lab.run("rollback --release osh-b --version 9").await.exits(1).says(&["no revision 9"]);
    lab.run("rollback --release osh-b").await.exits(0).says(&["revision 4 is a copy of revision 2"]);
    lab.run("rollback --release osh-b").await.exits(0).says(&["revision 5 is a copy of revision 2"]);
    lab.run("delete --manifest site").await.exits(1).says(&["osh-b: its chart is protected"]);
    lab.run("delete --manifest site --include-protected").await.exits(0);
    let sent = lab.spy.sent();
    assert_eq!(
        sent.iter().map(|sent| sent.brief()).collect::<Vec<_>>(),
        ["rollback osh-b 2", "rollback osh-b 2", "purge osh-a", "purge osh-b"]
    );
    assert!(matches!(&sent[2], crate::harness::Sent::Uninstall(request) if request.timeout == 44));
}

async fn a_lone_chart_is_applied_from_a_file_or_an_object(lab: Lab) {
    ["a", "b"].into_iter().for_each(|name| lab.chart(name, config_map(), json!({})));
    lab.run("apply_chart site --release-prefix one").await.exits(1).says(&["--target-chart"]);
    lab.run("apply_chart site --release-prefix one --target-chart b").await.exits(0);

    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let metadata = json!({"name": "armadacharts.armada.airshipit.org"});
    let versions = json!([{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]);
    let names = json!({"kind": "ArmadaChart", "plural": "armadacharts"});
    let spec = json!({"group": "armada.airshipit.org", "scope": "Namespaced", "names": names, "versions": versions});
    lab.space().apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})).await;
    let spec = json!({"release": "c", "namespace": lab.namespace, "source": {"type": "local", "location": "charts/a"}, "wait": {"resources_list": []}});
    let object = json!({"apiVersion": "armada.airshipit.org/v1alpha1", "kind": "ArmadaChart", "metadata": {"name": "c"}, "spec": spec});
    let path = lab.space().path("ArmadaChart", object["apiVersion"].as_str());
    crate::harness::rig::eventually("the kind is served", || async {
        lab.space().send("POST", &path, Some(&object)).await.is_ok()
    })
    .await;
    lab.run(&format!("apply_chart kube:armadacharts/{}/c --release-prefix one", lab.namespace)).await.exits(0);
    assert_eq!(lab.spy.writes(), ["install one-b", "install one-c", "test one-c"]);
}

#[tokio::test]
async fn flags_beat_the_environment_which_beats_armada_conf() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    let (port, closed) =
        (lab.spy.port, std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
    lab.write("armada.conf", format!("\u{feff}[DEFAULT]\r\n# A comment\r\ntiller_host = '127.0.0.1'\r\ntiller_port: {port}\r\n[other]\r\ntiller_port = x\r\n"));
    let run = |flags: &str, host: String| {
        Running::start(lab.site.command(&format!("tiller --tiller-only -tn x {flags}")).env("HELM_HOST", host)).end()
    };
    run("", String::new()).await.exits(0);
    run("", format!(":{closed}")).await.exits(1).says(&["the TCP connection failed"]);
    run(&format!("--tiller-port {port}"), format!(":{closed}")).await.exits(0);
    run("--tls", String::new()).await.exits(1).says(&["TLS"]);
    lab.site.run("tiller").await.exits(1).says(&["no access to Kubernetes", "--tiller-only"]);

    lab.write("armada.conf", "[DEFAULT]\ntiller_port = many\npassword hunter2\n");
    run("", String::new())
        .await
        .exits(1)
        .says(&["armada.conf:2: `tiller_port`", "armada.conf:3: "])
        .never_says(&["hunter2"]);
    lab.write("armada.conf", "");
    run("", String::new()).await.exits(2).says(&["--tiller-host"]);
}

#[tokio::test]
async fn a_served_sandbox_rehearses_against_imported_records() {
    let site = Site::new("");
    site.copy("tests/recordings/armada/v1-basics", ".");
    site.run("sandbox import records.json --dir store").await.exits(0).says(&["2"]);
    let server = Running::start(&mut site.command("sandbox serve --dir store --listen 127.0.0.1:0"));
    server.until_it_says("creates no object").await;
    let address = server
        .text()
        .split_whitespace()
        .find(|word| word.starts_with("127."))
        .unwrap()
        .trim_end_matches('.')
        .to_owned();
    let apply = format!("apply manifest.yaml --tiller-only --tiller-host {address} -o json");
    assert_eq!(site.run(&apply).await.exits(0).column("charts", "outcome"), ["unchanged"; 2]);
    site.run(&format!("{apply} --force-upgrade")).await.exits(0).says(&["no template is rendered"]);
    server.signal("TERM");
    server.end().await.exits(143);
    assert_eq!(
        site.run("tiller --releases --sandbox=store -o json").await.exits(0).json()["releases"][0]["revision"],
        2
    );
}

#[tokio::test]
async fn the_sandbox_repairs_its_own_stuck_records() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    lab.chart("a", config_map(), json!({}));
    lab.manifest("site", "osh", &["a"]);
    lab.run("apply site").await.exits(0);
    lab.forge("osh-a", 2, windlass::hapi::release::status::Code::PendingUpgrade, 1000).await;
    lab.site.run("apply site --sandbox=sandbox").await.exits(0).says(&["backups-v1/osh-a.v2."]);
    assert_eq!(lab.statuses("osh-a").await, "SUPERSEDED FAILED DEPLOYED");
}
