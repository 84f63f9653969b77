//! Tells whether a release's inputs have changed. A chart's version and description do not count, as in Armada.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use super::{Chart, defaults, name};
use crate::yaml::{self, Node};

/// What a revision is rendered from.
#[derive(Clone, Copy)]
pub(crate) struct Inputs<'a> {
    pub chart: &'a Chart,
    pub values: &'a str,
}

/// The place of one difference, such as `values.image.tag changed`. It never holds a value.
type Change = String;

fn change(path: &str, had: bool, has: bool) -> Change {
    format!(
        "{path} {}",
        if had && has {
            "changed"
        } else if has {
            "added"
        } else {
            "removed"
        }
    )
}

/// A template's path from the chart's root, so that v1 and v2 names compare equal.
pub(crate) fn template_path(name: &str) -> Cow<'_, str> {
    if name.starts_with("templates/") { name.into() } else { format!("templates/{name}").into() }
}

/// Every difference between two sets of inputs.
pub(crate) fn changes<'a>(old: Inputs<'a>, new: Inputs<'a>) -> Vec<Change> {
    let mut found = Vec::new();
    // Helm's own client can store empty text where Armada stores `{}`.
    let overrides = |text: &'a str| if text.trim().is_empty() { "{}\n" } else { text };
    yaml_text("values", overrides(old.values), overrides(new.values), &mut found);
    chart("", old.chart, new.chart, &mut found);
    found
}

fn chart<'a>(path: &str, old: &'a Chart, new: &'a Chart, found: &mut Vec<Change>) {
    if name(old) != name(new) {
        found.push(format!("chart renamed from {} to {}", name(old), name(new)));
    }
    yaml_text(&format!("{path}values.yaml"), defaults(old), defaults(new), found);

    let contents = |chart: &'a Chart| -> BTreeMap<_, &'a [u8]> {
        let templates = chart.templates.iter().map(|file| (template_path(&file.name), &file.data[..]));
        templates.chain(chart.files.iter().map(|file| (Cow::from(&file.path), &file.data[..]))).collect()
    };
    for (file, old, new) in paired(&contents(old), &contents(new)).filter(|(_, old, new)| old != new) {
        found.push(change(&format!("{path}{}", file.trim_start_matches("./")), old.is_some(), new.is_some()));
    }

    // Armada sees only one of several subcharts with one name. Here a change in any of them counts.
    let subcharts = |chart: &'a Chart| {
        let mut by_name = BTreeMap::<_, Vec<&'a Chart>>::new();
        chart.dependencies.iter().for_each(|inner| by_name.entry(name(inner)).or_default().push(inner));
        by_name
    };
    for (name, old, new) in paired(&subcharts(old), &subcharts(new)) {
        let (path, mut old, mut new) =
            (format!("{path}charts/{name}/"), old.unwrap_or_default(), new.unwrap_or_default());
        if old.len() > 1 || new.len() > 1 {
            let lacks_a_twin = |one: &&Chart, others: &[&Chart]| others.iter().all(|other| differ(one, other));
            let (all_old, all_new) = (old.clone(), new.clone());
            old.retain(|one| lacks_a_twin(one, &all_new));
            new.retain(|one| lacks_a_twin(one, &all_old));
        }
        old.iter().zip(&new).for_each(|(old, new)| chart(&path, old, new, found));
        if old.len() != new.len() {
            found.push(change(&path, old.len() > new.len(), old.len() < new.len()));
        }
    }
}

fn differ(a: &Chart, b: &Chart) -> bool {
    let mut found = Vec::new();
    chart("", a, b, &mut found);
    !found.is_empty()
}

fn paired<'m, K: Ord, V: Clone>(
    old: &'m BTreeMap<K, V>,
    new: &'m BTreeMap<K, V>,
) -> impl Iterator<Item = (&'m K, Option<V>, Option<V>)> {
    let keys: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    keys.into_iter().map(|key| (key, old.get(key).cloned(), new.get(key).cloned()))
}

fn yaml_text(path: &str, old: &str, new: &str, found: &mut Vec<Change>) {
    if old == new {
        return;
    }
    match (yaml::parse_one(old, path), yaml::parse_one(new, path)) {
        (Ok(old), Ok(new)) => value(path, if path == "values" { "." } else { ": " }, Some(&old), Some(&new), found),
        _ => found.push(change(path, true, true)),
    }
}

fn value(path: &str, joint: &str, old: Option<&Node>, new: Option<&Node>, found: &mut Vec<Change>) {
    if let (Some(old), Some(new)) = (old.and_then(Node::as_map), new.and_then(Node::as_map)) {
        for (key, _) in old.iter().chain(new.iter().filter(|(key, _)| old.lookup(key).is_none())) {
            value(&format!("{path}{joint}{}", yaml::scalar_text(key)), ".", old.lookup(key), new.lookup(key), found);
        }
    } else if !old.zip(new).is_some_and(|(old, new)| old.same(new)) {
        found.push(change(path, old.is_some(), new.is_some()));
    }
}
