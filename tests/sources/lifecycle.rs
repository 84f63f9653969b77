//! Sharing, parallelism, cancellation and the temporary folder's removal.

use std::collections::HashSet;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use futures::future::join_all;
use windlass::source::{Fetcher, Source};

use crate::support::repo::{Repo, backend};
use crate::support::server::{Reply, Server};
use crate::support::tarball::Tarball;
use crate::support::*;

/// Whether some file or folder below `folder` has a name that starts with `prefix`.
fn holds(folder: &Path, prefix: &str) -> bool {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| entry.file_name().to_string_lossy().starts_with(prefix) || holds(&entry.path(), prefix))
}

/// Drops the fetches and then their fetcher as soon as `ready` holds, as a signal would.
async fn interrupt(sources: &[Source], ready: impl Fn() -> bool) {
    let fetcher = Fetcher::new(patient()).unwrap();
    tokio::select! {
        ended = join_all(sources.iter().map(|source| fetcher.fetch(source))) => panic!("not interrupted: {ended:?}"),
        () = until(ready) => {}
    }
    drop(fetcher);
    assert_eq!(names(&std::env::temp_dir()), [""; 0]);
}

#[test]
fn hundreds_of_charts_share_one_fetch_per_origin() {
    isolated(async {
        Repo::new();
        let archives = Server::http(|_| Reply::ok(&Tarball::chart().finish()));
        let (repository, missing) = (Server::http(backend), Server::http(|_| Reply::status(404)));
        let sources = [
            tar(archives.url("/app.tgz")),
            git(repository.url("/repo"), "master"),
            git(repository.url("/repo"), "light"),
            tar(missing.url("/app.tgz")),
        ];
        let fetcher = Arc::new(Fetcher::new(patient()).unwrap());
        let tasks = sources.iter().cycle().take(400).cloned().map(|source| {
            let fetcher = Arc::clone(&fetcher);
            tokio::spawn(async move { fetcher.fetch(&source).await })
        });
        let charts: Vec<_> = join_all(tasks).await.into_iter().filter_map(|ended| ended.unwrap().ok()).collect();
        assert_eq!(charts.len(), 300);
        assert_eq!(charts.iter().map(|chart| &chart.path).collect::<HashSet<_>>().len(), 3);
        assert_eq!((archives.requests().len(), missing.requests().len()), (1, 1));
        assert_eq!(repository.requests().iter().filter(|request| request.method == "GET").count(), 2);

        let cache = std::env::temp_dir().join(&names(&std::env::temp_dir())[0]);
        assert_eq!(cache.metadata().unwrap().permissions().mode() & 0o777, 0o700);
        assert!(!holds(&cache, "objects"), "the fetched repositories are deleted once checked out");
        drop(fetcher);
        assert!(!cache.exists());
    });
}

#[test]
fn fetches_run_in_parallel_up_to_a_bound() {
    isolated(async {
        let server = Server::silent("http");
        let sources: Vec<_> = (0..30).map(|n| tar(server.url(&format!("/{n}.tgz")))).collect();
        interrupt(&sources, || server.requests().len() >= 8).await;
        assert_eq!(server.requests().len(), 8);
    });
}

#[test]
fn a_waiting_call_takes_over_from_a_dropped_one() {
    isolated(async {
        let server = Server::http(|request| match request.index {
            0 => Reply::raw(b"").then_stall(),
            _ => Reply::ok(&Tarball::chart().finish()),
        });
        let (fetcher, source) = (Fetcher::new(patient()).unwrap(), tar(server.url("/app.tgz")));
        let first = async {
            tokio::select! {
                ended = fetcher.fetch(&source) => panic!("not interrupted: {ended:?}"),
                () = until(|| server.requests().len() == 1) => {}
            }
        };
        let ((), second) = tokio::join!(biased; first, fetcher.fetch(&source));
        assert!(second.unwrap().path.join("Chart.yaml").exists());
    });
}

#[test]
fn an_interrupted_transfer_leaves_nothing_and_waits_for_no_server() {
    isolated(async {
        Repo::new();
        let midway = Server::http(|request| match request.body.ends_with(b"done\n") {
            true => backend(request).first_half().then_stall(),
            false => backend(request),
        });
        interrupt(&[git(midway.url("/repo"), "master")], || holds(&std::env::temp_dir(), "pack_git2")).await;

        for server in ["git", "ssh", "https"].map(Server::silent) {
            interrupt(&[git(server.url_as("me", "/repo"), "master")], || server.requests().len() == 1).await;
        }
    });
}

#[test]
fn interrupted_unpacking_leaves_nothing() {
    isolated(async {
        let many = (0..40_000).fold(Tarball::chart(), |archive, n| archive.file(&format!("deep/{}/{n}", n / 10), b""));
        write("./many.tar", many.finish());
        let sources = ["many.tar", "./many.tar", "././many.tar"].map(tar);
        for _ in 0..5 {
            interrupt(&sources, || holds(&std::env::temp_dir(), "deep")).await;
        }
    });
}
