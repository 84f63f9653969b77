//! `compat: helm`, against what Helm 2's own client sends.

use std::collections::BTreeMap;
use std::io::Write;

use serde_json::{Value, json};
use windlass::hapi::chart::Chart;

use crate::harness::{Engine, Lab, Running, Sent, Site, config_map};

over_grpc!(only_a_change_adds_a_revision);

const RECORDINGS: &str = "tests/recordings/helm";

#[derive(serde::Deserialize)]
struct Case {
    chart: Value,
    #[serde(default)]
    values: String,
    /// Part of the message, if the chart is refused.
    says: Option<String>,
}

fn cases() -> BTreeMap<String, Case> {
    serde_yaml::from_slice(&std::fs::read(format!("{RECORDINGS}/cases.yaml")).unwrap()).unwrap()
}

fn recorded() -> Value {
    serde_json::from_slice(&std::fs::read(format!("{RECORDINGS}/expected.json")).unwrap()).unwrap()
}

fn link_target(content: &Value) -> Option<&str> {
    content.as_str()?.strip_prefix("-> ")
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The name is copied in directly, since the `tar` crate refuses to write an unsafe one.
fn header(name: &str, size: usize, target: Option<&str>) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    if let Some(target) = target {
        header.set_entry_type(tar::EntryType::Symlink);
        header.set_link_name(target).unwrap();
    }
    header.set_size(size as u64);
    header.set_cksum();
    header
}

/// A string's bytes, or an archive of a mapping's entries.
fn bytes_of(content: &Value) -> Vec<u8> {
    let Some(entries) = content.as_object() else { return content.as_str().unwrap().into() };
    let mut archive = tar::Builder::new(Vec::new());
    for (name, inner) in entries {
        let data = if link_target(inner).is_some() { Vec::new() } else { bytes_of(inner) };
        archive.append(&header(name, data.len(), link_target(inner)), &data[..]).unwrap();
    }
    gzip(&archive.into_inner().unwrap())
}

fn lay_out(site: &Site, path: &str, content: &Value) {
    match (content.as_object(), link_target(content)) {
        (Some(entries), _) if !path.ends_with(".tgz") => {
            std::fs::create_dir_all(site.path(path)).unwrap();
            entries.iter().for_each(|(name, inner)| lay_out(site, &format!("{path}/{name}"), inner));
        }
        (_, Some(target)) => std::os::unix::fs::symlink(target, site.path(path)).unwrap(),
        _ => site.write(path, bytes_of(content)),
    }
}

/// Writes a case's chart, its values for Helm, and its Chart document. Returns the command that applies it.
fn write_case(site: &Site, name: &str, case: &Case) -> String {
    let values = if case.values.is_empty() { "{}" } else { &case.values };
    lay_out(site, name, &case.chart);
    site.write(&format!("{name}.values"), values);
    let document = format!(
        "schema: armada/Chart/v1\nmetadata: {{name: {name}, rollout: {{compat: helm}}}}\ndata:\n  chart_name: {name}\n  \
         release: {name}\n  namespace: {}\n  test: false\n  source: {{type: local, location: ., subpath: {name}}}\n  \
         values:\n    {}\n",
        site.namespace,
        values.replace('\n', "\n    ")
    );
    site.write(&format!("{name}.yaml"), document);
    format!("apply_chart {name}.yaml --release-prefix osh -o json")
}

/// Both clients write YAML that means the same in every version of it. Tiller has only one type of number.
fn parsed(text: &str) -> Value {
    fn floats(value: &mut Value) {
        match value {
            Value::Number(number) => *value = json!(number.as_f64()),
            Value::Array(items) => items.iter_mut().for_each(floats),
            Value::Object(entries) => entries.values_mut().for_each(floats),
            _ => {}
        }
    }
    let mut value = serde_yaml::from_str(text).unwrap();
    floats(&mut value);
    value
}

/// A chart in the form of `expected.json`.
fn outline(chart: &Chart) -> Value {
    let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
    let m = chart.metadata.as_ref().unwrap();
    let people: Vec<_> = m.maintainers.iter().map(|person| [&person.name, &person.email, &person.url]).collect();
    let mut subcharts: Vec<_> = chart.dependencies.iter().map(outline).collect();
    subcharts.sort_by_key(|inner| inner["name"].to_string());
    let mut all = json!({
        "name": m.name, "home": m.home, "sources": m.sources, "version": m.version, "description": m.description,
        "keywords": m.keywords, "maintainers": people, "engine": m.engine, "icon": m.icon, "apiVersion": m.api_version,
        "condition": m.condition, "tags": m.tags, "appVersion": m.app_version, "deprecated": m.deprecated,
        "tillerVersion": m.tiller_version, "annotations": m.annotations, "kubeVersion": m.kube_version,
        "defaults": chart.values.as_ref().map(|values| parsed(&values.raw)),
        "templates": chart.templates.iter().map(|file| (&file.name, text(&file.data))).collect::<BTreeMap<_, _>>(),
        "files": chart.files.iter().map(|file| (&file.path, text(&file.data))).collect::<BTreeMap<_, _>>(),
        "subcharts": subcharts,
    });
    let empty = [json!(""), json!([]), json!({}), json!(false), json!(null)];
    all.as_object_mut().unwrap().retain(|_, value| !empty.contains(value));
    all
}

/// The install that Tiller has been sent since this was last asked, or null.
fn installed(lab: &Lab) -> Value {
    match &lab.spy.sent()[..] {
        [] => Value::Null,
        [Sent::Install(request)] => {
            json!({"values": parsed(&request.values.as_ref().unwrap().raw), "chart": outline(request.chart.as_ref().unwrap())})
        }
        others => panic!("{} writes", others.len()),
    }
}

#[tokio::test]
async fn tiller_is_sent_what_helm_sent() {
    let (lab, recorded) = (Lab::start(Engine::Sandbox, false).await, recorded());
    for (name, case) in cases() {
        let apply = write_case(&lab, &name, &case);
        let ran = lab.run(&apply).await;
        assert_eq!(Some(&installed(&lab)), recorded.get(&name), "{name}: {}", ran.text());
        if let Some(message) = case.says {
            ran.exits(1).says(&[&format!("{name}.yaml:"), &message]);
        } else {
            assert_eq!(lab.run(&apply).await.exits(0).column("charts", "outcome"), ["unchanged"], "{name}");
        }
    }
}

#[tokio::test]
#[ignore = "needs TILLER_BIN, with Helm 2.17's client beside it as `helm2`"]
async fn the_recordings_are_what_a_real_tillers_own_client_sends() {
    let client = std::path::PathBuf::from(std::env::var_os("TILLER_BIN").expect("TILLER_BIN")).with_file_name("helm2");
    let (lab, mut sent) = (Lab::start(Engine::Sandbox, false).await, json!({}));
    for (name, case) in cases() {
        let apply = write_case(&lab, &name, &case);
        let mut helm = lab.program(&client);
        let (port, namespace) = (lab.spy.port, &lab.namespace);
        let line =
            format!("install ./{name} -f {name}.values -n osh-{name} --namespace {namespace} --host 127.0.0.1:{port}");
        let ran = Running::start(helm.args(line.split(' '))).end().await;
        sent[&name] = installed(&lab);
        assert_eq!(sent[&name].is_null(), case.says.is_some(), "{name}: {}", ran.text());
        if case.says.is_none() {
            assert_eq!(lab.run(&apply).await.exits(0).column("charts", "outcome"), ["unchanged"], "{name}");
        }
    }
    let fresh = concat!(env!("CARGO_TARGET_TMPDIR"), "/helm-expected.json");
    std::fs::write(fresh, format!("{sent:#}\n")).unwrap();
    assert!(sent == recorded(), "the recordings differ from {fresh}");
}

async fn only_a_change_adds_a_revision(lab: Lab) {
    let pack = |text: &str| {
        let template = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "{{ .Chart.Name }}"}, "data": {"text": text}});
        let entries =
            json!({"db/Chart.yaml": "{name: db, version: 1.0.0}", "db/templates/a.yaml": template.to_string()});
        lab.write("charts/a/charts/db.tgz", bytes_of(&entries));
    };
    let apply = async |more: &str, outcome: &str, reason: &str| {
        let ran = lab.run(&format!("apply site -o json {more}")).await.exits(0);
        assert_eq!(ran.column("charts", "outcome"), [outcome], "{}", ran.text());
        ran.says(&[reason]);
    };
    lab.chart(
        "a",
        config_map(),
        json!({"rollout": {"compat": "helm"}, "values": {"word": "y", "store": {"enabled": true}}}),
    );
    lab.write(
        "charts/a/requirements.yaml",
        "dependencies: [{name: db, version: ^1, alias: store, condition: store.enabled}]",
    );
    lab.manifest("site", "osh", &["a"]);
    pack("one");
    apply("", "installed", "").await;
    apply("", "unchanged", "").await;

    for (text, field) in [("version: 0.2.0", "version"), ("version: 0.2.0\nkeywords: [a]", "keywords")] {
        lab.write("charts/a/Chart.yaml", format!("name: a\n{text}"));
        apply("", "upgraded", &format!("Chart.yaml: {field} changed")).await;
    }
    pack("two");
    apply("", "upgraded", "charts/store/templates/a.yaml changed").await;
    apply("--set chart:a:values.word=y", "unchanged", "").await;
    apply("--set chart:a:values.store.enabled=false", "upgraded", "`store.enabled` is not a boolean").await;

    // An override is typed as its Chart is: to Armada, `n` is a string.
    lab.write("off.yaml", "{schema: armada/Chart/v2, metadata: {name: a}, data: {values: {store: {enabled: n}}}}");
    apply("-f off.yaml", "upgraded", "").await;
    apply("-f off.yaml", "unchanged", "").await;
    let subcharts: Vec<_> =
        lab.history("osh-a").await.into_iter().map(|release| release.chart.unwrap().dependencies.len()).collect();
    assert_eq!(subcharts, [1, 1, 1, 1, 1, 0]);
}

#[tokio::test]
async fn a_listed_dependency_is_loaded_as_its_parent_is() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    lab.chart("lib", "", json!({}));
    lab.write("charts/lib/README.md", "x");
    lab.chart("a", config_map(), json!({"rollout": {"compat": "helm"}, "dependencies": ["lib"]}));
    lab.write("charts/a/requirements.yaml", "dependencies: [{name: lib, version: 0.1.0, alias: renamed}]");
    lab.write("charts/a/charts/unread.tgz", "not an archive");
    lab.chart("b", config_map(), json!({"dependencies": ["lib"]}));
    lab.manifest("site", "osh", &["a b"]);
    lab.run("apply site").await.exits(0);
    for (release, name, file) in [("osh-a", "renamed", "README.md"), ("osh-b", "lib", "./README.md")] {
        let subcharts = &outline(lab.history(release).await[0].chart.as_ref().unwrap())["subcharts"];
        assert_eq!(
            (&subcharts[0]["name"], &subcharts[0]["files"], &subcharts[1]),
            (&json!(name), &json!({file: "x"}), &json!(null))
        );
    }
}

#[tokio::test]
async fn archives_and_aliases_cannot_multiply_without_end() {
    let site = Site::new("shop");
    let refused = async |name: &str, chart: Value, message: &str| {
        let apply = write_case(&site, name, &Case { chart, values: String::new(), says: None });
        site.run(&format!("{apply} --sandbox")).await.exits(1).says(&["nothing was changed", message]);
    };
    site.write("large/charts/a.tgz", gzip(header("a/zeros", 65 << 20, None).as_bytes()));
    refused("large", json!({"Chart.yaml": "name: a"}), "the limit of 67108864 bytes").await;

    let nested = (0..33).fold(
        json!({"a/Chart.yaml": "name: a"}),
        |inner, _| json!({"a/Chart.yaml": "name: a", "a/charts/a.tgz": inner}),
    );
    refused("deep", json!({"Chart.yaml": "name: a", "charts": {"a.tgz": nested}}), "may go 32 deep").await;

    let aliases: Vec<_> = (0..12).map(|n| json!({"name": "a", "version": "1", "alias": format!("a{n}")})).collect();
    let (metadata, requirements) = ("{name: a, version: 1.0.0}", json!({"dependencies": aliases}).to_string());
    let level = |inner, _| json!({"Chart.yaml": metadata, "requirements.yaml": requirements, "charts": {"a": inner}});
    let tier = |n: usize| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(","));
    let bomb = format!("a0: &a0 {}\n{}", "x".repeat(10_000), (1..12).map(tier).collect::<String>());
    refused(
        "bomb",
        json!({"Chart.yaml": metadata, "requirements.yaml": "{}", "values.yaml": bomb}),
        "excessive aliasing",
    )
    .await;
    refused("wide", (0..8).fold(json!({"Chart.yaml": metadata}), level), "number 1000").await;
}

#[tokio::test]
async fn armada_strips_what_python_takes_for_white_space_from_helmignore() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    lab.chart("a", config_map(), json!({}));
    lab.write("charts/a/.helmignore", "\x1c*.old\x1f\n");
    lab.write("charts/a/templates/a.old", "");
    lab.manifest("site", "osh", &["a"]);
    lab.run("apply site").await.exits(0);
    assert_eq!(installed(&lab)["chart"]["templates"], json!({"templates/all.yaml": config_map()}));
}
