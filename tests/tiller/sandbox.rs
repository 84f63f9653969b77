//! Tiller's rules that no recording shows.

use futures::TryStreamExt;
use tonic::Request;
use windlass::hapi::chart::Chart;
use windlass::hapi::release::Release;
use windlass::hapi::release::status::Code;
use windlass::hapi::services::tiller::list_sort::SortBy;
use windlass::hapi::services::tiller::release_service_server::ReleaseService;
use windlass::hapi::services::tiller::*;
use windlass::tiller::VERSION_HEADER;

use crate::support::*;

/// A request that bypasses the client's checks.
fn unchecked<T>(message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert(VERSION_HEADER, "v2.17.0".parse().unwrap());
    request
}

fn noise(kibibytes: usize) -> Option<Chart> {
    let mut data = vec![0; kibibytes << 10];
    fastrand::Rng::with_seed(1).fill(&mut data);
    chart_with_file(data)
}

#[tokio::test]
async fn what_would_crash_tiller_is_an_error() {
    let bench = Bench::new().await;
    let sandbox = &bench.sandbox;
    bench.client.install(install("a")).await.unwrap();
    let bad_subchart = Some(Chart { dependencies: vec![Chart::default()], ..chart() });
    for error in [
        sandbox.list_releases(unchecked(ListReleasesRequest { limit: -1, ..Default::default() })).await.err(),
        sandbox.install_release(unchecked(InstallReleaseRequest { chart: bad_subchart, ..install("b") })).await.err(),
        sandbox
            .update_release(unchecked(UpdateReleaseRequest { chart: Some(Chart::default()), ..update("a") }))
            .await
            .err(),
        sandbox
            .update_release(unchecked(UpdateReleaseRequest { values: None, reuse_values: true, ..update("a") }))
            .await
            .err(),
    ] {
        assert_says(error.unwrap().message(), "would crash Tiller");
    }
    assert_eq!(bench.records().await, ["a.v1 DEPLOYED"]);
}

#[tokio::test]
async fn a_name_is_never_a_path() {
    let bench = Bench::new().await;
    for name in ["../outside", "a/b", ".."] {
        bench.sandbox.install_release(unchecked(install(name))).await.unwrap();
        assert!(bench.sandbox.import(revision(name, 1, Code::Deployed)).is_err());
    }
    assert_eq!(bench.dir.path().read_dir().unwrap().count(), 1, "only the marker");
}

#[tokio::test]
async fn values_and_defaults_must_be_tables_that_json_can_hold() {
    let bench = Bench::new().await;
    let laughs: String = (1..40).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1)).collect();
    for (raw, says) in [
        ("- a\n", "cannot unmarshal array"),
        ("text", "cannot unmarshal string"),
        ("a: [-.inf]", "unsupported value: -Inf"),
        ("a: .NaN", "unsupported value: NaN"),
        ("~: a", "Unsupported map key"),
        ("<<: 1", "map merge requires map"),
        ("a: *missing", "error converting YAML to JSON"),
        ("a: &a [*a]", "error converting YAML to JSON"),
        (&format!("a: {}", "[".repeat(100_000)), "error converting YAML to JSON"),
        (&format!("k0: &k0 {}\n{laughs}", "x".repeat(1 << 16)), "excessive aliasing"),
    ] {
        let given = InstallReleaseRequest { values: config(raw), ..install("a") };
        assert_says(bench.client.install(given).await.unwrap_err(), says);
        let subchart = Chart { values: config(raw), ..chart_of("sub", &[]) };
        let chart = Some(Chart { dependencies: vec![subchart], ..chart() });
        let error = bench.client.install(InstallReleaseRequest { chart, ..install("a") }).await.unwrap_err();
        assert_says(&error, "Reading chart 'sub' default values");
        assert_says(&error, says);
    }
    let chart = Some(Chart { dependencies: vec![chart_of("sub", &[])], ..chart() });
    let request = InstallReleaseRequest { chart, values: config("sub: 1"), ..install("a") };
    assert_says(bench.client.install(request).await.unwrap_err(), "type mismatch on sub");
    assert!(bench.records().await.is_empty());

    for raw in ["", "# comment", "null", "---\n", "a: '.inf'", "a: 1\na: 2", "a: 1\n---\n- b", "\u{feff}a: 1e999"] {
        let request = InstallReleaseRequest { values: config(raw), dry_run: true, ..install("a") };
        bench.client.install(request).await.unwrap();
    }
}

#[tokio::test]
async fn reuse_values_merges_and_retypes_as_tiller_does() {
    let bench = Bench::new().await;
    let subchart = Chart { values: config("own: 1\ngone: 2"), ..chart_of("sub", &[]) };
    let chart = Some(Chart { dependencies: vec![subchart], values: config("global: {g: 1}"), ..chart() });
    let values = config("t: {a: 0755, b: x}\nsub: {gone: null}");
    bench.client.install(InstallReleaseRequest { chart, values, ..install("a") }).await.unwrap();

    let values = config("t: {b: 'yes', <<: {on: [1e3, 089, 0x1F, '1', \"é\\n\", {k: ~}]}}");
    let request = UpdateReleaseRequest { values, reuse_values: true, ..update("a") };
    let release = bench.client.update(request).await.unwrap();
    let merged =
        "sub:\n  gone: null\nt:\n  a: 493\n  b: \"yes\"\n  \"true\": [1000, 89, 31, \"1\", \"é\\n\", {k: null}]\n";
    assert_eq!(release.config, config(merged));
    let defaults = "global:\n  g: 1\nsub:\n  global:\n    g: 1\n  own: 1\nt:\n  a: 493\n  b: x\n";
    assert_eq!(release.chart.unwrap().values, config(defaults));

    let again = bench.client.update(UpdateReleaseRequest { reuse_values: true, ..update("a") }).await.unwrap();
    assert_eq!(again.config, config(merged));
}

#[tokio::test]
async fn a_chart_that_can_emit_nothing_fails_its_first_install() {
    let bench = Bench::new().await;
    let library = chart_of(
        "library",
        &[
            ("templates/_helpers.tpl", "{{ define \"x\" }}kind: Pod{{ end }}"),
            ("templates/NOTES.txt", "Hello"),
            ("templates/empty.yaml", "{{- /* a\nlicence */ -}}\n---\n  # nothing\n"),
        ],
    );
    let request = InstallReleaseRequest { chart: Some(library.clone()), ..install("a") };
    assert_eq!(
        bench.client.install(request.clone()).await.unwrap_err().to_string(),
        "release a failed: no objects visited"
    );
    assert_eq!(bench.records().await, ["a.v1 FAILED"]);
    bench.client.install(InstallReleaseRequest { reuse_name: true, ..request }).await.unwrap();
    assert_says(bench.client.status("a", 0).await.unwrap_err(), "no objects visited");
    let uninstall = UninstallReleaseRequest { name: "a".into(), ..Default::default() };
    assert_says(bench.client.uninstall(uninstall).await.unwrap_err(), "deletion completed with 1 error(s)");
    assert_eq!(bench.records().await, ["a.v2 DELETED", "a.v1 SUPERSEDED"]);

    let umbrella = Chart { dependencies: vec![chart()], ..library };
    let release = bench.client.install(InstallReleaseRequest { chart: Some(umbrella), ..install("b") }).await.unwrap();
    assert!(release.manifest.is_empty() && release.hooks.is_empty());
}

#[tokio::test]
async fn a_record_over_one_mebibyte_is_not_stored() {
    let bench = Bench::new().await;
    bench.client.install(InstallReleaseRequest { chart: noise(760), ..install("fits") }).await.unwrap();
    let lost = bench.client.install(InstallReleaseRequest { chart: noise(770), ..install("lost") }).await.unwrap();
    assert_eq!(labels(&[lost]), ["lost.v1 DEPLOYED"]);
    let error = bench.client.update(UpdateReleaseRequest { chart: noise(770), ..update("fits") }).await.unwrap_err();
    assert_says(error, "Too long: must have at most 1048576 bytes");

    bench.sandbox.import(revision("reused", 1, Code::Failed)).unwrap();
    let request = InstallReleaseRequest { chart: noise(770), reuse_name: true, ..install("reused") };
    bench.client.install(request).await.unwrap();
    assert_eq!(bench.records().await, ["fits.v1 DEPLOYED", "reused.v1 SUPERSEDED"]);
}

#[tokio::test]
async fn a_charts_tiller_version_is_checked() {
    let bench = Bench::new().await;
    let met = [">=2.7", ">2.16.9, <3", "2.17.0", "2.x", "*", "^2.3", "~2.17", "<2.0.0 || >=v2.17.0-0", "2.1 - 2.17"];
    let unmet = [">2.17.0", "2.16.x", "~2.16", "^3", "!=2.17.0", "<=2.16.x", ">=2.7, <2.10", "banana", "* || ?"];
    for constraint in met.into_iter().chain(unmet) {
        let mut request = InstallReleaseRequest { dry_run: true, ..install("a") };
        request.chart.as_mut().unwrap().metadata.as_mut().unwrap().tiller_version = constraint.into();
        assert_eq!(bench.client.install(request).await.is_ok(), met.contains(&constraint), "{constraint}");
    }
}

#[tokio::test]
async fn lists_come_in_each_of_tillers_orders() {
    let bench = Bench::new().await;
    for (name, version, chart, seconds) in [("a", 2, "z", 2), ("a", 10, "x", 3), ("a-b", 1, "y", 1)] {
        let mut release = Release { chart: Some(chart_of(chart, &[])), ..revision(name, version, Code::Deployed) };
        release.info.as_mut().unwrap().last_deployed = Some(prost_types::Timestamp { seconds, nanos: 0 });
        bench.sandbox.import(release).unwrap();
    }
    for (by, versions) in [
        (SortBy::Unknown, [1, 10, 2]),
        (SortBy::Name, [10, 2, 1]),
        (SortBy::LastReleased, [1, 2, 10]),
        (SortBy::ChartName, [10, 1, 2]),
    ] {
        let request = unchecked(ListReleasesRequest { sort_by: by.into(), ..Default::default() });
        let mut chunks = bench.sandbox.list_releases(request).await.unwrap().into_inner();
        let releases = chunks.try_next().await.unwrap().unwrap().releases;
        assert_eq!(releases.iter().map(|release| release.version).collect::<Vec<_>>(), versions, "{by:?}");
    }
}
