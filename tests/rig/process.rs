//! Child processes that cannot outlive the test process.

use std::fs::{self, OpenOptions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

/// Becomes the program, but first leaves a watchdog in its process group. The watchdog's input is a pipe from the test
/// process, which the kernel closes however that process ends.
const GUARDED: &str = r#"exec 3<&0; (read -r _ <&3; kill -s KILL 0) & exec "$@" </dev/null 3<&-"#;

pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Runs `program` in `folder`, with nothing in its environment but `env`. Its output goes to a file there.
    pub fn start(folder: &Path, program: &Path, args: &[String], env: &[(&str, &str)]) -> Self {
        let program = program.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", program.display()));
        let log = folder.join(program.file_name().unwrap()).with_extension("log");
        let output = OpenOptions::new().create(true).append(true).open(&log).unwrap();
        let child = Command::new("/bin/sh")
            .args(["-c", GUARDED, "sh"])
            .arg(program)
            .args(args)
            .current_dir(folder)
            .env_clear()
            .env("HOME", folder)
            .envs(env.iter().copied())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            .spawn()
            .unwrap();
        Self { child, log }
    }

    /// Panics with the end of the log if the program has ended.
    pub fn assert_alive(&mut self) {
        if let Some(status) = self.child.try_wait().unwrap() {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            panic!("{} ends ({status}):\n{}", self.log.display(), lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A temporary folder that goes when this value does, or when the process ends without dropping it.
pub struct Folder {
    pub path: PathBuf,
    sweeper: Child,
}

impl Folder {
    pub fn new() -> Self {
        let path = tempfile::Builder::new().prefix("windlass-rig-").tempdir().unwrap().keep();
        // The second try is for files that a dying program wrote during the first.
        let sweeper = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; rm -rf -- "$1" || rm -rf -- "$1""#, "sh"])
            .arg(&path)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { path, sweeper }
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.sweeper.wait();
    }
}

/// A free loopback port. It lies below the range that the kernel hands out, so it stays free across a restart.
pub fn free_port() -> u16 {
    static TAKEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut taken = TAKEN.lock().unwrap();
    loop {
        let port = fastrand::u16(12_000..24_000);
        if !taken.contains(&port) && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok() {
            taken.push(port);
            return port;
        }
    }
}
