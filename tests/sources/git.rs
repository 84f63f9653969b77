//! References, checkouts and locations, from local repositories and `git daemon`.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use windlass::source::Fetcher;

use crate::support::repo::Repo;
use crate::support::server::Server;
use crate::support::*;

#[test]
fn every_kind_of_reference_works_locally() {
    isolated(async {
        Repo::new().check_references(&patient(), &Repo::path()).await;
        Repo::git(&["clone", "--bare", ".", "../bare copy.git"]);
        for location in ["repo", "./repo/.git", "bare copy", &format!("file://{}/bare%20copy.git", home().display())] {
            assert_eq!(fetched(patient(), git(location, "annotated")).await, "tagged");
        }
    });
}

#[test]
fn every_kind_of_reference_works_through_git_daemon() {
    isolated(async {
        let server = Server::inetd("git", || {
            let mut daemon = Command::new("git");
            daemon.args(["daemon", "--inetd", "--export-all", "--log-destination=none"]);
            daemon.arg(format!("--base-path={}", home().display()));
            daemon
        });
        Repo::new().check_references(&patient(), &server.url("/repo")).await;
        refused(patient(), git(server.url("/absent"), "master"), &["not exported"]).await;
        refused(impatient(), git(Server::silent("git").url("/repo"), "master"), &["--fetch-timeout"]).await;
    });
}

#[test]
fn a_checkout_holds_the_committed_bytes_and_nothing_else() {
    isolated(async {
        let repo = Repo::new();
        write("repo/app/endings", "unix\ndos\r\n$Id$");
        write("repo/toolkit/Chart.yaml", "toolkit");
        symlink("../toolkit", "repo/app/toolkit").unwrap();
        Repo::commit("bytes");
        write("repo/.gitattributes", "endings ident\n");
        Repo::git(&["add", ".gitattributes"]);
        Repo::git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},module", repo.first)]);
        Repo::git(&["commit", "-m", "module"]);
        Repo::git(&["config", "--global", "core.autocrlf", "true"]);
        write("repo/app/uncommitted", "");

        let fetcher = Fetcher::new(patient()).unwrap();
        let chart = fetcher.fetch(&git("repo", "master")).await.unwrap();
        assert_eq!(names(&chart.root.unwrap()), [".gitattributes", "app", "module", "noise", "toolkit"]);
        assert_eq!(names(&chart.path), ["Chart.yaml", "endings", "toolkit"]);
        assert_eq!(fs::read(chart.path.join("endings")).unwrap(), b"unix\ndos\r\n$Id$");
        assert_eq!(fs::read(chart.path.join("toolkit/Chart.yaml")).unwrap(), b"toolkit");
    });
}

#[test]
fn a_link_that_leaves_the_repository_is_harmless_until_used() {
    isolated(async {
        Repo::new();
        write("outside/Chart.yaml", "outside");
        symlink(home().join("outside"), "repo/out").unwrap();
        Repo::commit("linked");
        assert_eq!(fetched(patient(), git("repo", "master")).await, "linked");
        for subpath in ["out", "..", home().join("outside").to_str().unwrap()] {
            refused(patient(), at(subpath, git("repo", "master").origin), &["leaves the source's root"]).await;
        }
    });
}

#[test]
fn a_commit_with_forbidden_names_is_refused() {
    isolated(async {
        Repo::new();
        let blob = hex::decode(Repo::git(&["rev-parse", "master:noise"])).unwrap();
        for (name, complaint) in [("..", "leaves"), ("../../../new", "leaves"), (".git", "does not allow")] {
            write("./tree", [format!("100644 {name}\0").as_bytes(), &blob].concat());
            let tree = Repo::git(&["hash-object", "-w", "--literally", "-t", "tree", "../tree"]);
            let commit = Repo::git(&["commit-tree", "-m", "odd", &tree]);
            refused(patient(), git("repo", &commit), &[complaint]).await;
        }
    });
}

#[test]
fn a_wrong_reference_or_path_is_explained() {
    isolated(async {
        Repo::new();
        refused(patient(), git("repo", "mastre"), &["no reference \"mastre\"; it has master, "]).await;
        refused(patient(), git("repo", &"1".repeat(40)), &["no commit or reference"]).await;
        refused(patient(), git("repo", &Repo::git(&["rev-parse", "master:app"])), &["not a commit"]).await;
        refused(patient(), git("repo/app", "master"), &["no git repository"]).await;
    });
}

#[test]
fn option_like_text_and_unusual_transports_are_refused_unsent() {
    isolated(async {
        let server = Server::silent("ssh");
        let address = server.address;
        for (reference, complaint) in [
            ("--upload-pack=true", "like an option"),
            ("", "is empty"),
            ("a\0b", "control character"),
            ("master:refs/heads/x", "not a valid"),
            ("refs/heads/*", "not a valid"),
            ("master~1", "not a valid"),
        ] {
            refused(impatient(), git(server.url("/repo"), reference), &["the reference", complaint]).await;
        }
        for (location, complaint) in [
            ("--upload-pack=true".to_owned(), "like an option"),
            ("ext::true".to_owned(), "unsupported transport"),
            (format!("helper::http://me:hunter2@{address}/repo"), "unsupported transport"),
            (format!("ftp://me:hunter2@{address}/repo"), "unsupported transport"),
            (server.url_as("-v", "/repo"), "like an option"),
            (server.url_as("me:hunter2", "/repo"), "only over http"),
            (format!("git://{address}/repo%00host=x"), "control character"),
        ] {
            refused(impatient(), git(location, "master"), &[complaint]).await;
        }
        assert_eq!(server.requests().len(), 0);
    });
}
