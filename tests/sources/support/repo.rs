//! A repository made by `git`, and `git http-backend` to serve it.

use std::io::Write;
use std::process::{Command, Stdio};

use windlass::source::FetchOptions;

use super::server::{Reply, Request};
use super::{fetched, git, home, noise, run, write};

/// `$HOME/repo`. Each commit's `app/Chart.yaml` holds its label. The fields are commit ids.
pub struct Repo {
    /// On `master`; no reference points at it.
    pub first: String,
    /// Tagged `annotated` and `light`.
    pub tagged: String,
    /// The tip of `master`.
    pub master: String,
    /// Reachable only from `refs/changes/34/1234/5`, as its parent.
    pub draft: String,
}

impl Repo {
    pub fn new() -> Self {
        write(home().join("repo/noise"), noise(100_000));
        Self::git(&["init", "--initial-branch=master"]);
        let first = Self::commit("first");
        let tagged = Self::commit("tagged");
        Self::git(&["tag", "light"]);
        Self::git(&["tag", "-a", "-m", "note", "annotated"]);
        Self::git(&["tag", "both"]);
        let master = Self::commit("master");
        Self::git(&["checkout", "-b", "stable/one"]);
        Self::commit("branch");
        Self::git(&["branch", "both"]);
        Self::git(&["branch", "cafe"]);
        Self::git(&["checkout", "--detach"]);
        let draft = Self::commit("draft");
        Self::commit("change");
        Self::git(&["update-ref", "refs/changes/34/1234/5", "HEAD"]);
        Self::git(&["checkout", "master"]);
        Self { first, tagged, master, draft }
    }

    pub fn path() -> String {
        home().join("repo").display().to_string()
    }

    pub fn git(arguments: &[&str]) -> String {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"];
        run(Command::new("git").current_dir(Self::path()).args(identity).args(arguments))
    }

    /// Commits the work tree.
    pub fn commit(label: &str) -> String {
        write(home().join("repo/app/Chart.yaml"), label);
        Self::git(&["add", "--all"]);
        Self::git(&["commit", "-m", label]);
        Self::git(&["rev-parse", "HEAD"])
    }

    /// Fetches by every kind of reference from `location`, which serves this repository.
    pub async fn check_references(&self, options: &FetchOptions, location: &str) {
        for (reference, label) in [
            ("master", "master"),
            ("HEAD", "master"),
            ("stable/one", "branch"),
            ("refs/heads/both", "branch"),
            ("cafe", "branch"),
            ("light", "tagged"),
            ("annotated", "tagged"),
            ("tags/annotated", "tagged"),
            ("both", "tagged"),
            ("refs/changes/34/1234/5", "change"),
            (&self.master, "master"),
            (&self.tagged, "tagged"),
            (&self.first.to_uppercase(), "first"),
            (&self.first[..9], "first"),
            (&self.draft, "draft"),
            (&self.draft[..9], "draft"),
        ] {
            assert_eq!(fetched(options.clone(), git(location, reference)).await, label, "{reference}");
        }
    }
}

/// Answers by running `git http-backend` on the repositories in `$HOME`.
pub fn backend(request: &Request) -> Reply {
    let (headers, body) = run_backend(request);
    let status = headers.lines().find_map(|line| line.strip_prefix("Status: ")?[..3].parse().ok());
    Reply::new(status.unwrap_or(200), &headers, &body)
}

pub fn run_backend(request: &Request) -> (String, Vec<u8>) {
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let mut child = Command::new("git")
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", home())
        .envs([("GIT_HTTP_EXPORT_ALL", "1"), ("PATH_INFO", path), ("QUERY_STRING", query)])
        .env("REQUEST_METHOD", &request.method)
        .envs(request.headers.get("content-type").map(|kind| ("CONTENT_TYPE", kind)))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(&request.body).unwrap();
    let output = child.wait_with_output().unwrap().stdout;
    let end = output.windows(4).position(|window| window == b"\r\n\r\n").unwrap();
    (String::from_utf8(output[..end + 2].to_vec()).unwrap(), output[end + 4..].to_vec())
}
