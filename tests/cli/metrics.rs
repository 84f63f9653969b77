//! `--metrics-output`.

use std::collections::BTreeMap;

use serde_json::json;
use windlass::hapi::release::status::Code;

use crate::harness::{Engine, Fault, Lab, config_map};

/// Each sample's value by its name and sorted labels, and each family's type by its name.
fn parse(text: &str) -> BTreeMap<String, String> {
    let entry = |line: &str| {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let (name, labels) = series.trim_end_matches('}').split_once('{').unwrap_or((series, ""));
        let mut labels: Vec<_> = labels.split(',').collect();
        labels.sort_unstable();
        (format!("{name}{{{}}}", labels.join(",")), value.trim_end_matches(".0").to_owned())
    };
    text.lines().filter(|line| !line.starts_with("# HELP")).map(entry).collect()
}

#[tokio::test]
async fn the_recorded_run_gives_every_series_of_armadas() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    ["installed", "upgraded", "unchanged", "purged"]
        .into_iter()
        .for_each(|name| lab.chart(name, config_map(), json!({"test": {}})));
    lab.manifest("site", "osh", &["installed > upgraded > unchanged > purged"]);
    lab.run("apply site --skip installed").await.exits(0);
    lab.forge("osh-purged", 1, Code::Failed, 0).await;
    lab.run("apply site --timeout 60 --on-failed purge --set chart:upgraded:values.a=b --metrics-output out.txt")
        .await
        .exits(0);

    let ours = parse(&lab.read("out.txt"));
    for (series, value) in parse(include_str!("../recordings/armada/metrics.txt")) {
        let timed = series.contains("_created")
            || (!series.contains("timeout_duration")
                && !series.contains("concurrency")
                && (series.contains("_sum") || series.contains("_bucket")));
        assert!(
            ours.get(&series).is_some_and(|ours| timed || *ours == value),
            "{series}: {:?}, not {value}",
            ours.get(&series)
        );
    }
    assert_eq!(ours["armada_apply_duration_seconds_bucket{le=\"3600.0\",manifest=\"site\"}"], "1");
}

#[tokio::test]
async fn failures_are_counted_and_a_bad_path_stops_the_run_first() {
    let lab = Lab::start(Engine::Sandbox, false).await;
    lab.chart("a", config_map(), json!({}));
    lab.manifest("site", "osh", &["a"]);
    lab.run("apply site --metrics-output nowhere/out.txt")
        .await
        .exits(1)
        .says(&["cannot write the metrics to nowhere/out.txt"]);
    assert_eq!(lab.spy.writes(), [""; 0]);

    lab.spy.trap("install", 0, Fault::Refuse("no"));
    lab.run("apply site --metrics-output out.txt").await.exits(1);
    assert_eq!(
        parse(&lab.read("out.txt"))["armada_chart_deploy_failure_total{action=\"install\",chart=\"a\",manifest=\"site\"}"],
        "1"
    );
    lab.run("apply missing.yaml --target-manifest site --metrics-output out.txt").await.exits(1);
    assert_eq!(parse(&lab.read("out.txt"))["armada_apply_failure_total{manifest=\"site\"}"], "1");
}
