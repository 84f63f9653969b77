//! A temporary folder of charts and documents, in which `windlass` runs.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::process::Command;

use super::{Ran, Running};

const CASES: &str = "tests/recordings/armada";

/// The cases that were recorded with a real Armada.
pub fn cases() -> Vec<String> {
    let folders = std::fs::read_dir(CASES).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir());
    let names: Vec<_> = folders.map(|entry| entry.file_name().into_string().unwrap()).collect();
    assert!(names.len() >= 15);
    names
}

pub struct Site {
    folder: tempfile::TempDir,
    /// Of every chart that [`Site::chart`] writes.
    pub namespace: String,
}

impl Site {
    pub fn new(namespace: &str) -> Self {
        let site = Self { folder: tempfile::tempdir().unwrap(), namespace: namespace.into() };
        std::fs::create_dir(site.path("tmp")).unwrap();
        site.write("armada.conf", "[DEFAULT]\nlock_acquire_delay = 0\n");
        site
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        std::fs::write(self.path(relative), content).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Copies a folder of the repository to `relative`.
    pub fn copy(&self, from: &str, relative: &str) {
        for entry in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(from)).unwrap().map(Result::unwrap) {
            let name = entry.file_name().into_string().unwrap();
            if entry.path().is_dir() {
                self.copy(&format!("{from}/{name}"), &format!("{relative}/{name}"));
            } else {
                self.write(&format!("{relative}/{name}"), std::fs::read(entry.path()).unwrap());
            }
        }
    }

    /// Copies a recorded case to a folder of its name, and returns its arguments.
    pub fn copy_case(&self, name: &str) -> Vec<String> {
        self.copy(&format!("{CASES}/{name}"), name);
        for line in std::fs::read_to_string(self.path(&format!("{name}/links"))).unwrap_or_default().lines() {
            let (path, target) = line.split_once(' ').unwrap();
            let path = self.path(&format!("{name}/{path}"));
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::os::unix::fs::symlink(target, path).unwrap();
        }
        let arguments = std::fs::read_to_string(self.path(&format!("{name}/args"))).unwrap_or_default();
        arguments.lines().map(String::from).collect()
    }

    /// Writes `site/NAME.KIND.yaml`, with each top-level key on a line of its own.
    pub fn document(&self, kind: &str, metadata: &Value, data: &Value) {
        let text = format!("schema: armada/{kind}/v2\nmetadata: {metadata}\ndata: {data}\n");
        self.write(&format!("site/{}.{kind}.yaml", metadata["name"].as_str().unwrap()), text);
    }

    /// Writes a chart of one template, and its v2 document with `more` laid over its `data`. Tests are off.
    /// The key `rollout` of `more` goes to `metadata`.
    pub fn chart(&self, name: &str, template: &str, more: Value) {
        self.write(&format!("charts/{name}/Chart.yaml"), format!("name: {name}\nversion: 0.1.0\n"));
        self.write(&format!("charts/{name}/templates/all.yaml"), template);
        let source = json!({"type": "local", "location": "charts", "subpath": name});
        let mut data =
            json!({"release": name, "namespace": self.namespace, "source": source, "test": {"enabled": false}});
        let mut metadata = json!({"name": name});
        for (key, value) in more.as_object().unwrap() {
            (if key == "rollout" { &mut metadata } else { &mut data })[key] = value.clone();
        }
        self.document("Chart", &metadata, &data);
    }

    /// Writes a Manifest whose groups are `NAME-1`, `NAME-2` and so on. A group's charts are joined by spaces, or by
    /// ` > ` if it is sequenced.
    pub fn manifest(&self, name: &str, prefix: &str, groups: &[&str]) {
        let names: Vec<_> = (1..=groups.len()).map(|number| format!("{name}-{number}")).collect();
        for (name, charts) in names.iter().zip(groups) {
            let listed: Vec<_> = charts.split_whitespace().filter(|word| *word != ">").collect();
            self.document(
                "ChartGroup",
                &json!({"name": name}),
                &json!({"sequenced": charts.contains('>'), "chart_group": listed}),
            );
        }
        self.document("Manifest", &json!({"name": name}), &json!({"release_prefix": prefix, "chart_groups": names}));
    }

    /// A program that runs in this folder and sees nothing of the user's setup.
    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.folder.path()).env("OS_ARMADA_CONFIG_DIR", self.folder.path());
        command.env("TMPDIR", self.path("tmp")).env("KUBECONFIG", self.path("no-kubeconfig"));
        command
    }

    /// `windlass` with the words of `line` as its arguments.
    pub fn command(&self, line: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_windlass"));
        command.args(line.split_whitespace());
        command
    }

    pub async fn run(&self, line: &str) -> Ran {
        Running::start(&mut self.command(line)).end().await
    }
}
