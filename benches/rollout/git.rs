//! A git server on loopback that counts its connections.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

pub struct GitServer {
    /// A chart's `source`, pinned to the commit.
    pub source: Value,
    connections: Arc<AtomicUsize>,
}

fn git(folder: &Path, line: &str) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    command.args(["-c", "user.name=bench", "-c", "user.email=bench@example.org"]).args(line.split(' '));
    command
}

impl GitServer {
    /// Commits the folder `charts` under `root`, and serves it for as long as the benchmark runs.
    pub fn start(root: &Path) -> Self {
        let [.., commit] = ["init -q", "add .", "commit -qm charts", "rev-parse HEAD"].map(|line| {
            let output = git(&root.join("charts"), line).output().unwrap();
            assert!(output.status.success(), "git {line}: {}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8(output.stdout).unwrap()
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let location = format!("git://{}/charts", listener.local_addr().unwrap());
        let (connections, root) = (Arc::<AtomicUsize>::default(), root.to_owned());
        let counter = connections.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten().map(OwnedFd::from) {
                counter.fetch_add(1, Ordering::Relaxed);
                let mut daemon = git(&root, "daemon --inetd --export-all --log-destination=none");
                daemon.arg(format!("--base-path={}", root.display())).stdin(socket.try_clone().unwrap()).stdout(socket);
                std::thread::spawn(move || daemon.status());
            }
        });
        Self { source: json!({"type": "git", "location": location, "reference": commit.trim()}), connections }
    }

    /// Since this was last asked.
    pub fn connections(&self) -> usize {
        self.connections.swap(0, Ordering::Relaxed)
    }
}
