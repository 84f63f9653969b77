//! Input past each limit, and a full disk. Every run has 2 GB of address space.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::harness::{Ran, Running, Site, config_map};

/// Runs `windlass` from a shell that `launcher` starts, after the commands in `setup`.
async fn run_after(site: &Site, launcher: &str, setup: &str, line: &str) -> Ran {
    let mut command = site.program("env");
    command.args(launcher.split_whitespace()).args(["sh", "-ec", &format!("ulimit -v 1953125\n{setup}\nexec \"$@\"")]);
    // Each thread reserves address space, and there is one for each core.
    command.env("TOKIO_WORKER_THREADS", "2").args(["sh", env!("CARGO_BIN_EXE_windlass")]).args(line.split(' '));
    Running::start(&mut command).end().await.never_says(&["panicked"])
}

async fn run(site: &Site, line: &str) -> Ran {
    run_after(site, "", "", line).await
}

fn site() -> Site {
    let site = Site::new("shop");
    site.chart("a", config_map(), json!({}));
    site.manifest("site", "osh", &["a"]);
    site
}

/// A Chart whose `values` are on line 6.
fn chart(values: &str) -> String {
    let source = "source: {type: local, location: charts/a}";
    format!(
        "schema: armada/Chart/v2\nmetadata: {{name: a}}\ndata:\n  release: a\n  {source}\n  values: {values}\n  namespace: shop\n"
    )
}

/// Anchors that each hold `copies` of the one before.
fn aliases(levels: usize, copies: usize) -> String {
    let level = |n: usize| format!(", a{n}: &a{n} [{}]", vec![format!("*a{}", n - 1); copies].join(","));
    format!("{{a0: &a0 x{}}}", (1..=levels).map(level).collect::<String>())
}

fn nested(open: &str, depth: usize, inner: &str, close: &str) -> String {
    format!("{}{inner}{}", open.repeat(depth), close.repeat(depth))
}

#[tokio::test]
async fn yaml_bombs_are_refused_with_their_line() {
    let site = site();
    let keys: String = (0..12_000).map(|n| format!("k{n},")).collect();
    for (values, cause) in [
        (aliases(30, 9), "aliases expand to more than"),
        (aliases(300, 1), "nested more than 200 deep"),
        ("[".repeat(200_000), "nested more than 200 deep"),
        ("{a: ".repeat(200_000), "nested more than 200 deep"),
        (nested("{<<: ", 190, &format!("{{{keys}}}"), "}"), "more than 2000000 keys and values"),
        (nested("{a: ", 190, &"a ".repeat(200_000), "}"), "expands to more than the limit of 32 MiB"),
    ] {
        site.write("site/a.Chart.yaml", chart(&values));
        run(&site, "apply site --sandbox=store").await.exits(1).says(&["site/a.Chart.yaml:6: error: ", cause]);
    }
    assert!(!site.path("store").exists());
}

#[tokio::test]
async fn streams_and_overrides_share_the_limits() {
    let site = site();
    site.write("one.yaml", aliases(6, 10));
    run(&site, "validate site one.yaml").await.exits(0);
    let twice = run(&site, "validate site one.yaml -f one.yaml -f one.yaml").await.exits(1);
    twice.says(&["one.yaml:1: error: aliases expand", "have 1 error"]);

    // An override that enters an anchor is repeated at each alias.
    site.write("site/a.Chart.yaml", chart(&format!("{{a: &a {{}}, b: [{}]}}", "*a,".repeat(5000))));
    site.write("over.yaml", chart(&format!("{{a: {{b: {}}}}}", "x".repeat(1 << 20))));
    run(&site, "validate site -f over.yaml").await.exits(1).says(&["a.Chart.yaml:6: error: ", "limit of 32 MiB"]);
}

#[tokio::test]
async fn endless_and_oversized_files_are_refused() {
    let site = site();
    run(&site, "validate /dev/zero").await.exits(1).says(&["/dev/zero: error: larger than the limit of 64 MiB"]);
    run(&site, "validate site --config-file /dev/zero").await.exits(1).says(&["limit of 1 MiB"]);
    let sparse = |name: &str, size| std::fs::File::create(site.path(name)).unwrap().set_len(size).unwrap();
    sparse("a.tar", 2 << 30);
    site.chart("a", "", json!({"source": {"type": "tar", "location": "a.tar"}}));
    run(&site, "apply site --sandbox").await.exits(1).says(&["a.Chart.yaml:3: ", "the archive exceeds the limit"]);
    (0..50).for_each(|n| sparse(&format!("site/{n}.yaml"), 60 << 20));
    run(&site, "validate site").await.exits(1).says(&["site: error: ", "limit of 128 MiB"]);
}

#[tokio::test]
async fn dependencies_and_listings_cannot_loop_or_multiply() {
    let site = site();
    let chain = |length: usize, copies: usize, end: &[&str]| {
        for n in 0..length {
            let next = if n + 1 < length { json!(vec![format!("c{}", n + 1); copies]) } else { json!(end) };
            site.chart(&format!("c{n}"), "", json!({"dependencies": next}));
        }
        site.chart("a", "", json!({"dependencies": ["c0"]}));
    };
    chain(2, 1, &["a"]);
    let cycle = run(&site, "apply site --sandbox=store").await.exits(1);
    cycle.says(&["site/c1.Chart.yaml:3: error: ", "dependency cycle: a -> c0 -> c1 -> a"]);
    for (length, copies) in [(30, 10), (40, 1)] {
        chain(length, copies, &[]);
        run(&site, "apply site --sandbox=store").await.exits(1).says(&[".yaml:", "32 deep and add up to 1000 charts"]);
    }
    site.chart("a", "", json!({}));
    site.manifest("site", "osh", &[&"a ".repeat(5000)]);
    let groups = json!({"release_prefix": "osh", "chart_groups": vec!["site-1"; 5000]});
    site.document("Manifest", &json!({"name": "site"}), &groups);
    run(&site, "apply site --sandbox=store").await.exits(1).says(&["site.Manifest.yaml:3: error: ", "limit of 100000"]);
    assert!(!site.path("store").exists());
}

#[tokio::test]
async fn a_charts_own_files_are_judged_before_anything_changes() {
    let site = site();
    site.chart("b", config_map(), json!({}));
    site.manifest("site", "osh", &["a > b"]);
    for (text, cause) in [
        (format!("a: {}", "[".repeat(200_000)), "line 1: recursion limit"),
        (format!("a: {}", aliases(30, 9)), "excessive aliasing"),
        ("a:\n\tb: 1\n".into(), "not tabs"),
    ] {
        site.write("charts/b/values.yaml", text);
        let refused = run(&site, "apply site --sandbox -o json").await.exits(1).says(&["b: values.yaml: ", cause]);
        assert_eq!(refused.json()["install"], json!([]));
    }

    site.chart("b", config_map(), json!({"rollout": {"compat": "helm"}}));
    site.write("charts/b/values.yaml", format!("a: \"x\"#c\nb: {}", "[".repeat(200_000)));
    site.write("charts/b/requirements.yaml", "dependencies: []\n");
    run(&site, "apply site --sandbox").await.exits(1).says(&["nothing was changed", "values.yaml", "line 1"]);
    let entry = json!({"name": "s", "alias": "x".repeat(50_000), "import-values": vec!["a"; 50_000]});
    site.write("charts/b/requirements.yaml", json!({"dependencies": [entry]}).to_string());
    run(&site, "apply site --sandbox").await.exits(1).says(&["requirements.yaml:1", "longer than 255 bytes"]);
}

#[tokio::test]
async fn a_flood_of_warnings_is_cut_short_and_hides_no_error() {
    let site = site();
    let flood = chart(&format!("{{a: [{}]}}", "'y',".repeat(11_000)));
    site.write("site/a.Chart.yaml", &flood);
    let ran = run(&site, "validate site").await.exits(0).says(&["findings beyond 10000 are not shown"]);
    assert_eq!(ran.stdout.matches("loses its quotes").count(), 10_000);
    site.write("site/a.Chart.yaml", flood + "  wait: 5\n");
    run(&site, "validate site").await.exits(1).says(&["a.Chart.yaml:8: error: "]);
}

#[tokio::test]
async fn a_gzip_bomb_is_refused_before_it_is_written() {
    let site = site();
    let gzip = |bytes: &[u8]| {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
        encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
    };
    site.chart("a", "", json!({"source": {"type": "tar", "location": "a.tgz"}}));
    for mebibytes in [1500, 10_000] {
        let mut header = tar::Header::new_gnu();
        header.set_path("values.yaml").unwrap();
        header.set_size((mebibytes as u64) << 20);
        header.set_cksum();
        site.write("a.tgz", [gzip(header.as_bytes()), gzip(&vec![0; 1 << 20]).repeat(mebibytes + 1)].concat());
        let refused = run_after(&site, "", "ulimit -f 100", "apply site --sandbox=store --cache-dir cache").await;
        refused.exits(1).says(&["nothing was changed", "site/a.Chart.yaml:3: ", "exceeds the limit"]);
        assert_eq!(site.path("tmp").read_dir().unwrap().chain(site.path("cache/v1").read_dir().unwrap()).count(), 0);
    }
}

/// `fill` makes the shell commands after which a folder takes no large file.
async fn a_full_disk_changes_nothing(launcher: &str, fill: fn(&str) -> String, cause: &str) {
    let site = site();
    let mut noise = vec![0; 300 << 10];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    // Only together are the files too large.
    noise.chunks(10 << 10).enumerate().for_each(|(n, part)| site.write(&format!("charts/a/noise-{n}"), part));
    let script = "tar cf a.tar -C charts/a . && cd charts/a && git init -qb master && git add . && \
                  git -c user.name=a -c user.email=a@example.test commit -qm a && mkdir ../../cache ../../store";
    Running::start(site.program("sh").args(["-c", script])).end().await.exits(0);
    let refused = async |folder: &str, line: &str, what: &str| {
        let ran = run_after(&site, launcher, &fill(folder), line).await.exits(1).says(&[what, cause]);
        assert_eq!((&ran.json()["install"], site.path("tmp").read_dir().unwrap().count()), (&json!([]), 0));
    };
    let apply = "apply site --sandbox=store --cache-dir cache -o json";
    refused("store", apply, "osh-a").await;
    for source in [json!({"type": "tar", "location": "a.tar"}), json!({"type": "git", "location": "charts/a"})] {
        site.chart("a", config_map(), json!({"source": source}));
        refused("cache", apply, "cannot write to the cache").await;
        run(&site, "fetch site --cache-dir cache").await.exits(0).says(&["1 fetched"]).never_says(&["damaged"]);
    }
    refused("tmp", &format!("{apply} --offline"), "tmp/windlass-sources-").await;
    assert_eq!(run(&site, apply).await.exits(0).json()["install"], json!(["osh-a"]));
}

#[tokio::test]
async fn a_write_that_fails_changes_nothing() {
    a_full_disk_changes_nothing("", |_| "trap '' XFSZ; ulimit -f 100".into(), "File too large").await;
    let lost = run_after(&site(), "", "exec >/dev/full", "validate site").await;
    lost.exits(1).says(&["cannot write the result", "No space left"]);
}

#[tokio::test]
#[ignore = "needs unshare, and the right to mount a tmpfs in a user namespace"]
async fn a_full_file_system_changes_nothing() {
    let fill = |folder: &str| format!("mount -t tmpfs -o size=200k full {folder}");
    a_full_disk_changes_nothing("unshare --map-root-user --mount", fill, "No space left on device").await;
}
