//! One run of a program.

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;

use super::rig::{PATIENCE, eventually};

/// A program that has ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal killed it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.text());
        self
    }

    /// Both streams.
    pub fn text(&self) -> String {
        format!("{}\n{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        parts.iter().for_each(|part| assert!(self.text().contains(part), "no {part:?} in:\n{}", self.text()));
        self
    }

    #[track_caller]
    pub fn never_says(self, parts: &[&str]) -> Self {
        parts.iter().for_each(|part| assert!(!self.text().contains(part), "{part:?} in:\n{}", self.text()));
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}", self.text()))
    }

    /// One key of each item of a list in the JSON result.
    pub fn column(&self, list: &str, key: &str) -> Vec<String> {
        self.json()[list].as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
    }
}

type Capture = (Arc<Mutex<Vec<u8>>>, JoinHandle<()>);

fn capture(mut stream: impl AsyncRead + Send + Unpin + 'static) -> Capture {
    let bytes = Arc::<Mutex<Vec<u8>>>::default();
    let sink = bytes.clone();
    let task = tokio::spawn(async move {
        let mut chunk = vec![0; 8192];
        while let Ok(size @ 1..) = stream.read(&mut chunk).await {
            sink.lock().unwrap().extend(&chunk[..size]);
        }
    });
    (bytes, task)
}

fn so_far((bytes, _): &Capture) -> String {
    String::from_utf8_lossy(&bytes.lock().unwrap()).into_owned()
}

/// A program at work. It is killed when dropped.
pub struct Running {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { stdout: capture(child.stdout.take().unwrap()), stderr: capture(child.stderr.take().unwrap()), child }
    }

    /// Both streams so far.
    pub fn text(&self) -> String {
        so_far(&self.stdout) + &so_far(&self.stderr)
    }

    pub async fn until_it_says(&self, part: &str) {
        eventually(&format!("it says {part:?}"), || {
            let ended = self.stdout.1.is_finished() && self.stderr.1.is_finished();
            let said = self.text().contains(part);
            assert!(said || !ended, "it ended without {part:?}:\n{}", self.text());
            std::future::ready(said)
        })
        .await;
    }

    /// Sends a signal such as `TERM`.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.child.id().unwrap());
        assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    pub async fn end(mut self) -> Ran {
        let status = tokio::time::timeout(PATIENCE, self.child.wait()).await;
        let status = status.unwrap_or_else(|_| panic!("it did not end:\n{}", self.text())).unwrap().code();
        _ = tokio::join!(&mut self.stdout.1, &mut self.stderr.1);
        Ran { status, stdout: so_far(&self.stdout), stderr: so_far(&self.stderr) }
    }
}
