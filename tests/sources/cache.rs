//! `--cache-dir` and `--offline`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use windlass::source::{FetchOptions, Fetcher, Location, Origin, Source};

use crate::support::repo::{Repo, backend};
use crate::support::server::{Reply, Server};
use crate::support::tarball::{CHART, Tarball};
use crate::support::*;

fn online() -> FetchOptions {
    FetchOptions { cache_dir: Some(home().join("my cache")), ..patient() }
}

fn offline() -> FetchOptions {
    FetchOptions { offline: true, ..online() }
}

fn shelf(name: &str) -> PathBuf {
    home().join("my cache/v1").join(name)
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = names(folder).into_iter().map(|name| folder.join(name));
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

fn pinned(location: String, archive: &[u8]) -> Source {
    let sha256 = Some(hex::encode(openssl::sha::sha256(archive)));
    at("app", Origin::Tar { location: Location::new(location), sha256, proxy: None })
}

/// Serves `$HOME/served`.
fn archives() -> Server {
    Server::http(|_| Reply::ok(&fs::read(home().join("served")).unwrap()))
}

fn methods(server: &Server) -> Vec<String> {
    server.requests().into_iter().map(|request| request.method).collect()
}

#[test]
fn a_cached_commit_or_digest_needs_no_connection() {
    isolated(async {
        let (repo, archive) = (Repo::new(), Tarball::chart().finish());
        write("./served", &archive);
        fetched(online(), git(Server::http(backend).url("/repo"), "master")).await;
        fetched(online(), tar(archives().url("/app.tgz"))).await;

        let mirror = Server::http(|_| Reply::status(500));
        let sources = [git(mirror.url("/repo"), &repo.master.to_uppercase()), pinned(mirror.url("/app.tgz"), &archive)];
        let fetcher = Fetcher::new(online()).unwrap();
        for (source, content) in sources.iter().zip(["master", CHART]) {
            let chart = fetcher.fetch(source).await.unwrap();
            assert_eq!(fs::read_to_string(chart.path.join("Chart.yaml")).unwrap(), content);
        }
        assert_eq!((mirror.requests().len(), fetcher.hits_and_misses()), (0, (2, 0)));
        assert_eq!(fetcher.receipt(&sources[0].origin).unwrap().id, repo.master);
    });
}

#[test]
fn every_kind_of_reference_is_transferred_once_and_works_offline() {
    isolated(async {
        let (repo, server) = (Repo::new(), Server::http(backend));
        let (url, tag_object) = (server.url("/repo"), Repo::git(&["rev-parse", "annotated"]));
        repo.check_references(&online(), &url).await;
        let before = server.requests().len();
        repo.check_references(&online(), &url).await;
        assert_eq!(fetched(online(), git(&url, &tag_object)).await, "tagged");
        assert_eq!(methods(&server)[before..], ["GET"; 13], "one listing for each but the four full commit ids");

        repo.check_references(&offline(), &url).await;
        assert_eq!(fetched(offline(), git(&url, &tag_object)).await, "tagged");
        assert_eq!(server.requests().len(), before + 13);
    });
}

#[test]
fn what_moves_is_resolved_afresh_and_offline_stays_where_it_last_was() {
    isolated(async {
        Repo::new();
        let (repository, archives) = (Server::http(backend), archives());
        let sources =
            [git(repository.url("/repo"), "master"), git("repo", "master"), tar(archives.url("/a")), tar("served")];
        let publish = |label: &str| {
            Repo::commit(label);
            write("./served", Tarball::chart().file("app/Chart.yaml", label.as_bytes()).finish());
        };
        let expect = async |options: FetchOptions, label: &str| {
            for source in &sources {
                assert_eq!(fetched(options.clone(), source.clone()).await, label, "{source:?}");
            }
        };
        publish("one");
        expect(online(), "one").await;
        publish("two");
        expect(offline(), "one").await;
        expect(online(), "two").await;
        fs::remove_dir_all("repo").and(fs::remove_file("served")).unwrap();
        expect(offline(), "two").await;
        refused(online(), sources[0].clone(), &["404"]).await;
    });
}

#[test]
fn offline_nothing_is_asked_or_written_and_nothing_passes_for_something_else() {
    isolated(async {
        let (repo, server, archives) = (Repo::new(), Server::http(backend), archives());
        write("./served", Tarball::chart().finish());
        assert_eq!(fetched(offline(), git("repo", "light")).await, "tagged");
        assert!(!shelf("").exists());
        for source in [git(server.url("/repo"), "master"), git("repo", "master"), tar(archives.url("/a?version=1"))] {
            fetched(online(), source).await;
        }
        let (asked, ssh) = (server.requests().len(), Server::silent("ssh"));
        for source in [
            git(server.url("/repo"), "light"),
            git(server.url("/repo"), &repo.first),
            git(server.url("/other"), "master"),
            git(ssh.url_as("me", "/repo"), "master"),
            tar(archives.url("/a?version=2")),
            pinned(archives.url("/a?version=1"), b"other"),
        ] {
            refused(offline(), source, &["not in the cache", "my cache", "windlass fetch"]).await;
        }
        std::env::set_current_dir("repo/app").unwrap();
        refused(offline(), git("repo", "master"), &["no git repository"]).await;
        fs::remove_file(shelf("commits").join(&repo.master)).unwrap();
        refused(offline(), git(Repo::path(), "master"), &["not in the cache"]).await;
        assert_eq!((server.requests().len(), archives.requests().len(), ssh.requests().len()), (asked, 1, 0));
    });
}

#[test]
fn a_damaged_entry_is_refused_offline_and_replaced_online() {
    isolated(async {
        let (repo, archive) = (Repo::new(), Tarball::chart().finish());
        write("./served", &archive);
        let (repository, archives) = (Server::http(backend).url("/repo"), archives().url("/a"));
        fetched(online(), git(&repository, "light")).await;
        let other_commit = fs::read(shelf("commits").join(&repo.tagged)).unwrap();
        for (source, name, content) in [
            (git(&repository, "master"), "commits", "master"),
            (git(&repository, &repo.master), "commits", "master"),
            (git("repo", "master"), "names", "master"),
            (tar(&archives), "tarballs", CHART),
            (pinned(archives.clone(), &archive), "tarballs", CHART),
        ] {
            fs::remove_dir_all(shelf("")).unwrap();
            fetched(online(), source.clone()).await;
            let entry = files(&shelf(name)).remove(0);
            let whole = fs::read(&entry).unwrap();
            let mut flipped = whole.clone();
            flipped[whole.len() / 2] ^= 0x80;
            for damaged in [&flipped, &whole[..whole.len() / 2], b"", b"../../../served", &other_commit] {
                write(&entry, damaged);
                refused(offline(), source.clone(), &[name, "is damaged"]).await;
                assert_eq!(fetched(online(), source.clone()).await, content);
                assert_eq!(fetched(offline(), source.clone()).await, content);
            }
        }
    });
}

#[test]
fn only_a_sound_archive_is_kept() {
    isolated(async {
        let server = archives();
        write("./served", Tarball::chart().file("../out", b"").finish());
        refused(online(), tar(server.url("/a")), &["leaves"]).await;
        write("./served", Tarball::chart().finish());
        refused(online(), pinned(server.url("/a"), b"other"), &["sha256"]).await;
        assert_eq!(files(&shelf("")), [] as [PathBuf; 0]);
    });
}

#[test]
fn credentials_are_neither_stored_nor_needed_offline() {
    isolated(async {
        Repo::new();
        write("./served", Tarball::chart().finish());
        let (repository, archives) = (Server::http(backend), archives());
        fetched(online(), git(repository.url_as("me:hunter2", "/repo"), "master")).await;
        fetched(online(), tar(archives.url_as("hunter2", "/a?token=hunter2"))).await;
        assert_eq!(files(&shelf("")).len(), 4);
        for path in files(&shelf("")) {
            assert!(!format!("{path:?} {}", String::from_utf8_lossy(&fs::read(&path).unwrap())).contains(SECRET));
        }
        assert_eq!(shelf("").metadata().unwrap().permissions().mode() & 0o777, 0o700);
        assert_eq!(fetched(offline(), git(repository.url("/repo"), "master")).await, "master");
        assert_eq!(fetched(offline(), tar(archives.url_as("new:login", "/a?token=hunter2"))).await, CHART);
    });
}

#[test]
fn a_cached_commit_has_its_links_and_submodules() {
    isolated(async {
        let repo = Repo::new();
        std::os::unix::fs::symlink("../noise", "repo/app/link").unwrap();
        Repo::git(&["add", "--all"]);
        Repo::git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},app/module", repo.draft)]);
        Repo::git(&["commit", "-m", "module"]);
        fetched(online(), git("repo", "master")).await;
        let fetcher = Fetcher::new(offline()).unwrap();
        let chart = fetcher.fetch(&git("repo", "master")).await.unwrap();
        assert_eq!(
            (names(&chart.path).join(" "), fetcher.hits_and_misses()),
            ("Chart.yaml link module".into(), (1, 0))
        );
        assert_eq!(fs::read(chart.path.join("link")).unwrap(), noise(100_000));
    });
}

#[test]
fn runs_share_the_folder_and_sweep_what_a_killed_one_left() {
    isolated(async {
        Repo::new();
        write("./served", Tarball::chart().finish());
        ["tmp/killed", "tmp/at work"].iter().for_each(|draft| write(shelf(draft), "PACK"));
        let yesterday = SystemTime::now() - Duration::from_secs(24 * 3600);
        fs::File::open(shelf("tmp/killed")).unwrap().set_modified(yesterday).unwrap();

        let sources = [(git(Server::http(backend).url("/repo"), "master"), "master"), (tar("served"), CHART)];
        let runs = sources.iter().cycle().take(24);
        join_all(runs.map(async |(source, content)| assert_eq!(fetched(online(), source.clone()).await, *content)))
            .await;
        assert_eq!((names(&shelf("tmp")), files(&shelf("")).len()), (vec!["at work".into()], 5));
        for (source, content) in sources {
            assert_eq!(fetched(offline(), source).await, content);
        }
    });
}
