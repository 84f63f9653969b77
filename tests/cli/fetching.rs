//! Documents and charts from other places, from the command line.

use axum::Router;
use axum::routing::get;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::harness::{Running, Site, config_map};

/// Serves a router on loopback, and returns its URL.
async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://user:hunter2@{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

async fn git(site: &Site, line: &str) {
    let identity = ["-C", "charts", "-c", "user.name=Test", "-c", "user.email=test@example.com"];
    Running::start(site.program("git").args(identity).args(line.split(' '))).end().await.exits(0);
}

fn leftovers(site: &Site) -> usize {
    std::fs::read_dir(site.path("tmp")).unwrap().count()
}

#[tokio::test]
async fn one_chart_is_the_same_from_a_folder_a_tarball_and_git() {
    let site = Site::new("shop");
    site.chart("a", config_map(), json!({}));
    site.manifest("site", "osh", &["a"]);
    site.run("apply site --sandbox=store").await.exits(0);

    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    archive.append_dir_all("a", site.path("charts/a")).unwrap();
    let archive = archive.into_inner().unwrap().finish().unwrap();
    let digest = hex::encode(openssl::sha::sha256(&archive));
    let manifest = site.read("site/site.Manifest.yaml");
    std::fs::remove_file(site.path("site/site.Manifest.yaml")).unwrap();
    let url = serve(Router::new().route("/a.tgz", get(archive)).route("/site.yaml", get(manifest))).await;
    for line in ["init -q", "add .", "commit -qm first", "tag v1"] {
        git(&site, line).await;
    }

    let check = async |source| {
        site.chart("a", config_map(), json!({"source": source}));
        site.run(&format!("plan site {url}/site.yaml --check --sandbox=store --debug")).await.never_says(&["hunter2"])
    };
    let tarball = |file: &str, digest: &str| json!({"type": "tar", "location": format!("{url}/{file}"), "subpath": "a", "sha256": digest});
    let repository =
        |reference| json!({"type": "git", "location": site.path("charts"), "subpath": "a", "reference": reference});
    check(tarball("a.tgz", &digest)).await.exits(0);
    check(repository("v1")).await.exits(0);
    check(tarball("a.tgz", &"0".repeat(64))).await.exits(1).says(&[&digest]);
    check(tarball("b.tgz", &digest)).await.exits(1).says(&["site/a.Chart.yaml:3: ", "404"]);

    std::os::unix::fs::symlink(site.path("armada.conf"), site.path("charts/a/stolen.txt")).unwrap();
    for line in ["add .", "commit -qm second"] {
        git(&site, line).await;
    }
    check(repository("HEAD")).await.exits(1).says(&["a/stolen.txt: this link leaves the source"]);
    site.run(&format!("validate {url}/missing.yaml")).await.exits(1).says(&["404"]).never_says(&["hunter2"]);
    assert_eq!(leftovers(&site), 0);
}

#[tokio::test]
async fn a_signal_during_a_stalled_download_leaves_no_file() {
    for (signal, status) in [("INT", 130), ("TERM", 143)] {
        let (site, asked) = (Site::new("shop"), CancellationToken::new());
        let token = asked.clone();
        let stall = async move || {
            token.cancel();
            let start = futures::stream::iter([Ok::<_, std::io::Error>(vec![0; 4096])]);
            axum::body::Body::from_stream(futures::StreamExt::chain(start, futures::stream::pending()))
        };
        let url = serve(Router::new().route("/a.tgz", get(stall))).await;
        site.chart("a", "", json!({"source": {"type": "tar", "location": format!("{url}/a.tgz")}}));
        site.chart(
            "b",
            "",
            json!({"source": {"type": "git", "location": "charts", "subpath": "b", "reference": "HEAD"}}),
        );
        for line in ["init -q", "add .", "commit -qm first"] {
            git(&site, line).await;
        }
        site.manifest("site", "osh", &["a b"]);
        let apply = Running::start(&mut site.command("apply site --sandbox -o json"));
        asked.cancelled().await;
        crate::harness::rig::eventually("there is a cache beside the sandbox", || async { leftovers(&site) == 2 })
            .await;
        apply.signal(signal);
        assert_eq!(apply.end().await.exits(status).json()["error"]["cause"], "interrupted");
        assert_eq!(leftovers(&site), 0);
    }
}
