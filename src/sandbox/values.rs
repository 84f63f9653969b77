//! Tiller's rules for merging values.

use serde_json::Value;

use super::yaml::{self, Table};
use super::{Answer, Refusal, refuse};
use crate::hapi::chart::{Chart, Config};

/// The values that templates would see. With no `given` message at all, the root chart's defaults are skipped.
pub(super) fn coalesce(chart: &Chart, given: Option<&Config>) -> Answer<Table> {
    match given {
        Some(config) => over_defaults(chart, yaml::read(&config.raw)?),
        None => for_subcharts(chart, Table::new()),
    }
}

/// Lays `high` over `low` as `reuse_values` does. Nulls are kept.
pub(super) fn overlay(low: &mut Table, high: Table) {
    for (key, value) in high {
        match (low.get_mut(&key), value) {
            (Some(Value::Object(below)), Value::Object(above)) => overlay(below, above),
            (_, value) => drop(low.insert(key, value)),
        }
    }
}

fn over_defaults(chart: &Chart, mut values: Table) -> Answer<Table> {
    let name = name(chart)?;
    if let Some(Config { raw, .. }) = chart.values.as_ref().filter(|defaults| !defaults.raw.is_empty()) {
        // Tiller quotes the whole file between the brackets.
        let defaults = yaml::read(raw).map_err(|Refusal(cause)| {
            Refusal(format!("Error: Reading chart '{name}' default values (...): {cause}"))
        })?;
        values = merge(values, defaults);
    }
    for_subcharts(chart, values)
}

fn for_subcharts(chart: &Chart, mut values: Table) -> Answer<Table> {
    name(chart)?;
    for subchart in &chart.dependencies {
        let key = name(subchart)?;
        let Some(mut own) = table_or_absent(&values, key) else {
            return refuse(format!("type mismatch on {key}: a subchart's values must be a table"));
        };
        match (table_or_absent(&values, "global"), table_or_absent(&own, "global")) {
            (Some(inherited), Some(local)) => drop(own.insert("global".into(), merge(inherited, local).into())),
            // Tiller mixes up its tables when a `global` is not one, and so loses the subchart's overrides.
            (_, local) => own = local.unwrap_or_default(),
        }
        values.insert(key.to_owned(), over_defaults(subchart, own)?.into());
    }
    Ok(values)
}

/// Lays `high` over `low` as rendering does. A null removes its key.
fn merge(high: Table, mut low: Table) -> Table {
    for (key, value) in high {
        let merged = match (low.swap_remove(&key), value) {
            (_, Value::Null) => continue,
            (Some(Value::Object(below)), Value::Object(above)) => merge(above, below).into(),
            (_, value) => value,
        };
        low.insert(key, merged);
    }
    low
}

fn table_or_absent(values: &Table, key: &str) -> Option<Table> {
    values.get(key).map_or(Some(Table::new()), |value| value.as_object().cloned())
}

fn name(chart: &Chart) -> Answer<&str> {
    match &chart.metadata {
        Some(metadata) => Ok(&metadata.name),
        None => refuse("a chart or subchart without metadata would crash Tiller"),
    }
}
