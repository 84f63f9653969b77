//! `windlass validate`.

use clap::Args;
use serde_json::json;
use windlass::apply::Failure;
use windlass::manifest::{Group, Manifest, Target};

use super::context::Context;
use super::input::Input;

#[derive(Args)]
pub struct Validate {
    #[command(flatten)]
    input: Input,
}

impl Validate {
    pub async fn run(self, context: &Context) -> u8 {
        let documents = match async { self.input.documents(context, &context.config()?).await }.await {
            Ok(documents) => documents,
            Err(error) => {
                let result = json!({"valid": false, "findings": [], "groups": [], "error": error});
                return context.finish(&result, String::new, Some(&error));
            }
        };
        let target = self.input.reading.target_manifest.as_deref().filter(|name| !name.is_empty());
        let checked = documents.check(target.map_or(Target::All, |name| Target::Manifest(Some(name))));
        let group = |manifest: &Manifest, group: &Group| {
            let releases: Vec<_> = group.charts.iter().map(|chart| &chart.release).collect();
            json!({"manifest": manifest.name, "name": group.name, "sequenced": group.sequenced, "releases": releases})
        };
        let groups: Vec<_> = checked
            .manifests
            .iter()
            .flat_map(|manifest| manifest.groups.iter().map(|one| group(manifest, one)))
            .collect();
        let errors = checked.findings.iter().filter(|finding| finding.is_error()).count();
        let error = (errors > 0)
            .then(|| Failure::new(format!("the documents have {errors} error{}", if errors == 1 { "" } else { "s" })));
        let text = || {
            let findings = checked.findings.iter().map(|finding| format!("{finding}\n"));
            let summary = |manifest: &Manifest| {
                format!(
                    "Manifest {} is valid (groups: {}, charts: {})\n",
                    manifest.name,
                    manifest.groups.len(),
                    manifest.charts().count()
                )
            };
            let none = (errors == 0 && checked.manifests.is_empty())
                .then(|| "The documents are valid, but none is a Manifest\n".to_owned());
            findings.chain(checked.manifests.iter().map(summary)).chain(none).collect()
        };
        context.finish(
            &json!({"valid": errors == 0, "findings": checked.findings, "groups": groups, "error": error}),
            text,
            error.as_ref(),
        )
    }
}
