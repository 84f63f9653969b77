//! `windlass completions`.

use clap::Args;
use clap_complete::Shell;
use serde_json::json;

use super::context::Context;

#[derive(Args)]
pub struct Completions {
    /// The shell to write a script for
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut cli: clap::Command, context: &Context) -> u8 {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut cli, "windlass", &mut script);
        let script = String::from_utf8_lossy(&script);
        context.finish(&json!({"script": script, "error": null}), || script.to_string(), None)
    }
}
