//! Every case that was recorded with a real Armada.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use windlass::hapi::chart::Chart;
use windlass::hapi::release::Release;
use windlass::tiller::record;

use crate::harness::{Engine, Lab, Running, Sent, cases};

over_grpc!(requests_carry_what_armada_sent, a_cluster_that_armada_deployed_stays_as_it_is);

struct Case<'a> {
    lab: &'a Lab,
    name: String,
    expected: Value,
    records: Vec<Release>,
    arguments: Vec<String>,
}

impl<'a> Case<'a> {
    fn new(lab: &'a Lab, name: String) -> Self {
        let arguments = lab.copy_case(&name);
        let json = |file: &str| serde_json::from_str::<Value>(&lab.read(&format!("{name}/{file}"))).unwrap();
        let records = json("records.json")["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| record::from_object(item).unwrap())
            .collect();
        Self { lab, expected: json("expected.json"), records, name, arguments }
    }

    async fn apply(&self, file: &str) -> crate::harness::Ran {
        let mut command = self.lab.command(&format!("apply -o json {file}"));
        Running::start(command.args(&self.arguments).current_dir(self.lab.path(&self.name))).end().await
    }
}

/// A chart in the form of `expected.json`.
fn outline(chart: &Chart) -> Value {
    let sorted = |mut names: Vec<&String>| {
        names.sort();
        json!(names)
    };
    let metadata = chart.metadata.clone().unwrap();
    let fields = [("name", &metadata.name), ("version", &metadata.version), ("description", &metadata.description)];
    let mut dependencies: Vec<_> = chart.dependencies.iter().map(outline).collect();
    dependencies.sort_by_key(|chart| chart["metadata"]["name"].to_string());
    json!({
        "metadata": fields.into_iter().filter(|(_, text)| !text.is_empty()).collect::<BTreeMap<_, _>>(),
        "templates": sorted(chart.templates.iter().map(|template| &template.name).collect()),
        "files": sorted(chart.files.iter().map(|file| &file.path).collect()),
        "dependencies": dependencies,
    })
}

/// Armada sends files in directory order.
fn in_order(mut chart: Chart) -> Chart {
    chart.templates.sort_by(|a, b| a.name.cmp(&b.name));
    chart.files.sort_by(|a, b| a.path.cmp(&b.path));
    chart.dependencies = chart.dependencies.into_iter().map(in_order).collect();
    chart.dependencies.sort_by_key(|inner| inner.metadata.clone().unwrap().name);
    chart
}

async fn requests_carry_what_armada_sent(lab: Lab) {
    for case in cases().into_iter().map(|name| Case::new(&lab, name)) {
        let ran = case.apply("manifest.yaml").await.exits(case.expected["exit_code"].as_i64().unwrap() as i32);
        let installs = lab
            .spy
            .sent()
            .into_iter()
            .filter_map(|sent| if let Sent::Install(request) = sent { Some(request) } else { None });
        let sent: BTreeMap<_, _> = installs.map(|request| (request.name.clone(), request)).collect();
        let releases = case.expected["releases"].as_array().unwrap();
        for expected in releases {
            let name = expected["name"].as_str().unwrap();
            let (request, stored) = (&sent[name], lab.history(name).await.pop().unwrap());
            assert_eq!(outline(request.chart.as_ref().unwrap()), expected["chart"], "{name}");
            assert_eq!(request.values.as_ref().unwrap().raw, expected["config_raw"].as_str().unwrap(), "{name}");
            assert_eq!(
                (json!(request.namespace), json!(lab.statuses(name).await)),
                (expected["namespace"].clone(), expected["status"].clone())
            );
            // The records of `history` come from an earlier manifest.
            if let Some(record) = case.records.iter().find(|record| record.name == name && case.name != "history") {
                assert_eq!(in_order(request.chart.clone().unwrap()), in_order(record.chart.clone().unwrap()), "{name}");
            }
            if lab.engine == Engine::Real {
                assert_eq!(stored.manifest, expected["manifest"].as_str().unwrap(), "{name}");
            }
        }
        if case.name == "refused" {
            let crashed_only_armada =
                ["binary-file", "latin1-file", "latin1-template", "latin1-values", "numeric-version"];
            assert!(
                crashed_only_armada
                    .iter()
                    .all(|name| ran.json()["install"].as_array().unwrap().contains(&json!(format!("ref-{name}"))))
            );
            assert!(!sent.contains_key("ref-never-reached"));
        } else {
            assert_eq!(sent.len(), releases.len(), "{}", case.name);
        }
    }
}

async fn a_cluster_that_armada_deployed_stays_as_it_is(lab: Lab) {
    for case in cases().into_iter().map(|name| Case::new(&lab, name)) {
        for record in &case.records {
            lab.seed(record.clone()).await;
        }
        let ran = case.apply("manifest.yaml").await;
        let recorded = |write: &String| case.records.iter().any(|record| write.split(' ').nth(1) == Some(&record.name));
        let writes: Vec<_> =
            lab.spy.writes().into_iter().filter(|write| case.name != "refused" || recorded(write)).collect();
        assert_eq!(writes, [""; 0], "{}", case.name);
        ran.exits(case.expected["exit_code"].as_i64().unwrap() as i32);
    }
}

#[tokio::test]
async fn a_changed_manifest_upgrades_what_armada_upgraded() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    let case = Case::new(&lab, "history".into());
    case.apply("before.yaml").await.exits(0);
    let mut report = case.apply("manifest.yaml").await.exits(0).json();
    report["upgrade"].as_array_mut().unwrap().sort_by_key(Value::to_string);
    for (action, releases) in case.expected["actions_after_before"].as_object().unwrap() {
        assert_eq!(report[action], *releases, "{action}");
    }
}

#[tokio::test]
async fn quirks_that_look_like_mistakes_are_named() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    let warnings = [
        ("subcharts", "charts/parent/charts/packed-0.1.0.tgz: a packaged subchart is skipped"),
        ("requirements", "requirements.yaml: `condition`"),
        (
            "yaml-scalars",
            "manifest.yaml:24: warning: Chart `in-manifest`: `data.values.bool.quoted_y` loses its quotes",
        ),
        ("refused", "latin1-values/values.yaml: not UTF-8"),
    ];
    for (name, warning) in warnings {
        Case::new(&lab, name.into()).apply("manifest.yaml").await.says(&[warning]);
    }
}

/// Other projects' manifests cannot be copied here, so they are read where they lie. They are never applied.
#[tokio::test]
#[ignore = "needs the folder of manifests in ARMADA_CORPUS"]
async fn corpus_manifests_get_armadas_verdict_and_order() {
    let folder =
        std::path::PathBuf::from(std::env::var_os("ARMADA_CORPUS").expect("ARMADA_CORPUS")).canonicalize().unwrap();
    let verdicts: BTreeMap<String, Value> =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    assert!(!verdicts.is_empty());
    let site = crate::harness::Site::new("");
    for (file, expected) in verdicts {
        let result = Running::start(site.command("validate -o json").arg(folder.join(&file))).end().await.json();
        assert_eq!(result["valid"], expected["verdict"] == "valid", "{file}");
        if result["valid"] == true {
            let groups = result["groups"].as_array().unwrap().iter();
            let groups: Vec<_> = groups.map(|group| json!({"name": group["name"], "sequenced": group["sequenced"], "releases": group["releases"]})).collect();
            assert_eq!(json!(groups), expected["groups"], "{file}");
        } else {
            let errors: Vec<_> = result["findings"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|finding| finding["severity"] == "error")
                .collect();
            let documents: std::collections::BTreeSet<_> =
                errors.iter().map(|error| error["document"]["name"].as_str()).collect();
            assert_eq!(
                (json!(errors.len()), json!(documents)),
                (expected["error_count"].clone(), expected["invalid_documents"].clone())
            );
        }
    }
}
