//! Fills in `{{ .Release.Name }}`, `{{ randAlphaNum N }}` and `{{ .Values.a.b }}`, the last also with `| b64enc`.

use base64::Engine as _;
use regex::{Captures, Regex};
use serde_json::Value;
use windlass::hapi::chart::{Chart, Config};
use windlass::hapi::release::hook::{DeletePolicy, Event};
use windlass::hapi::release::{Hook, Info, Release, Status};

/// The kinds that Tiller creates first, in its order.
const FIRST: [&str; 6] =
    ["Namespace", "Secret", "ConfigMap", "PersistentVolumeClaim", "CustomResourceDefinition", "Service"];

pub fn documents(manifest: &str) -> Vec<Value> {
    let parsed = manifest.split("\n---").map(|text| serde_yaml::from_str::<Value>(&format!("{text}\n")).unwrap());
    parsed.filter(|object| !object.is_null()).collect()
}

pub fn now() -> Option<prost_types::Timestamp> {
    Some(std::time::SystemTime::now().into())
}

pub fn revision(name: &str, namespace: &str, version: i32, chart: Chart, config: Config) -> Result<Release, String> {
    let [values, defaults] =
        [&config, chart.values.as_ref().unwrap()].map(|config| serde_yaml::from_str::<Value>(&config.raw).unwrap());
    let fill = |parts: &Captures<'_>| match parts[1].split_whitespace().collect::<Vec<_>>()[..] {
        [".Release.Name"] => name.to_owned(),
        ["randAlphaNum", length] => (0..length.parse().unwrap()).map(|_| fastrand::alphabetic()).collect(),
        [path, ref pipe @ ..] if path.starts_with(".Values.") && matches!(pipe, [] | ["|", "b64enc"]) => {
            let pointer = path[".Values".len()..].replace('.', "/");
            let value = values.pointer(&pointer).or(defaults.pointer(&pointer));
            let text = value.map_or(String::new(), |value| value.as_str().map_or(value.to_string(), str::to_owned));
            if pipe.is_empty() { text } else { base64::engine::general_purpose::STANDARD.encode(text) }
        }
        _ => parts[0].to_owned(),
    };
    let action = Regex::new(r"\{\{(.*?)\}\}").unwrap();
    let (mut objects, mut hooks) = (Vec::new(), Vec::new());
    for template in &chart.templates {
        let text = action.replace_all(std::str::from_utf8(&template.data).unwrap(), fill);
        if text.contains("{{") {
            return Err(format!("parse error in {:?}", template.name));
        }
        for text in text.split("\n---").map(str::trim) {
            let object: Value = serde_yaml::from_str(text)
                .map_err(|error| format!("YAML parse error on {}: {error}", template.name))?;
            match hook(&object, text) {
                Some(hook) => hooks.push(hook),
                None if object.is_null() => {}
                None => objects.push((
                    FIRST.iter().position(|kind| object["kind"] == *kind).unwrap_or(FIRST.len()),
                    format!("\n---\n# Source: {}\n{text}", template.name),
                )),
            }
        }
    }
    objects.sort_by_key(|(order, _)| *order);
    let info = Info { status: Some(Status::default()), first_deployed: now(), last_deployed: now(), ..Info::default() };
    let manifest = objects.into_iter().map(|(_, text)| text).collect();
    Ok(Release {
        name: name.into(),
        namespace: namespace.into(),
        version,
        info: Some(info),
        chart: Some(chart),
        config: Some(config),
        manifest,
        hooks,
    })
}

fn hook(object: &Value, text: &str) -> Option<Hook> {
    let annotations = &object["metadata"]["annotations"];
    let constant = |word: &str| {
        word.trim()
            .replace("test-", "release-test-")
            .replace("hook-s", "s")
            .replace("hook-f", "f")
            .replace('-', "_")
            .to_uppercase()
    };
    let policies = annotations["helm.sh/hook-delete-policy"].as_str().into_iter().flat_map(|list| list.split(','));
    Some(Hook {
        events: annotations["helm.sh/hook"]
            .as_str()?
            .split(',')
            .map(|word| Event::from_str_name(&constant(word)).unwrap().into())
            .collect(),
        delete_policies: policies.map(|word| DeletePolicy::from_str_name(&constant(word)).unwrap().into()).collect(),
        name: object["metadata"]["name"].as_str()?.into(),
        kind: object["kind"].as_str()?.into(),
        manifest: text.into(),
        ..Hook::default()
    })
}
