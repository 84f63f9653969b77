//! Builds charts from folders, and compares them, both as Armada does.

mod build;
mod compare;
mod files;
mod ignore;

pub(crate) use crate::hapi::chart::Chart;
pub(crate) use build::{BuildError, Builder};
use compare::template_path;
pub(crate) use compare::{Inputs, changes};

/// The name in a chart's `Chart.yaml`.
pub(crate) fn name(chart: &Chart) -> &str {
    chart.metadata.as_ref().map_or("", |metadata| &metadata.name)
}

/// The text of a chart's `values.yaml`.
pub(crate) fn defaults(chart: &Chart) -> &str {
    chart.values.as_ref().map_or("", |values| &values.raw)
}

/// A chart and all its subcharts, each with the path under which its files stand: empty, or `charts/NAME/`.
pub(crate) fn tree(root: &Chart) -> Vec<(String, &Chart)> {
    let mut all = vec![(String::new(), root)];
    let mut next = 0;
    while let Some((path, chart)) = all.get(next).cloned() {
        all.extend(chart.dependencies.iter().map(|inner| (format!("{path}charts/{}/", name(inner)), inner)));
        next += 1;
    }
    all
}

/// The path and content of every template and file in a chart's tree.
pub(crate) fn contents(root: &Chart) -> Vec<(String, &[u8])> {
    let mut all = Vec::new();
    for (path, chart) in tree(root) {
        all.push((format!("{path}values.yaml"), defaults(chart).as_bytes()));
        all.extend(chart.templates.iter().map(|file| (format!("{path}{}", template_path(&file.name)), &file.data[..])));
        all.extend(
            chart.files.iter().map(|file| (format!("{path}{}", file.path.trim_start_matches("./")), &file.data[..])),
        );
    }
    all
}
