//! Small inputs for the planner's tests.

use std::sync::Arc;

use jiff::Timestamp;

use crate::chart::Chart;
use crate::hapi::chart::Template;
use crate::manifest::{Documents, Manifest, Target};
use crate::release::{History, Revision, Status};

/// 100 seconds after every fixture revision was written.
pub const NOW: Timestamp = Timestamp::constant(100, 0);

/// Manifest `site` with prefix `osh` and one chart, `app`. `extra` holds more entries of its `data`.
pub fn manifest(extra: &str) -> Manifest {
    let text = format!(
        "{{schema: armada/Chart/v2, metadata: {{name: app}}, data: {{release: app, namespace: ns, {extra} source: {{type: local, location: .}}}}}}\n\
         --- {{schema: armada/ChartGroup/v2, metadata: {{name: all}}, data: {{chart_group: [app]}}}}\n\
         --- {{schema: armada/Manifest/v2, metadata: {{name: site}}, data: {{release_prefix: osh, chart_groups: [all]}}}}"
    );
    let mut documents = Documents::default();
    documents.add("site.yaml", text.as_bytes());
    documents.check(Target::Manifest(None)).manifests.remove(0)
}

pub fn built() -> Chart {
    Chart { templates: vec![Template::default()], ..Chart::default() }
}

pub fn revision(number: i32, word: &str, manifest: &str) -> Revision {
    let (status, outcome) = match word {
        "deployed" => (Status::Deployed, Status::Deployed),
        "superseded" => (Status::Superseded, Status::Deployed),
        "failed" => (Status::Failed, Status::Failed),
        "once-failed" => (Status::Superseded, Status::Failed),
        "deleted" => (Status::Deleted, Status::Deleted),
        "once-deleted" => (Status::Superseded, Status::Deleted),
        "deleting" => (Status::Deleting, Status::Deleted),
        "pending-install" => (Status::PendingInstall, Status::PendingInstall),
        "pending-upgrade" => (Status::PendingUpgrade, Status::PendingUpgrade),
        _ => unreachable!("{word}"),
    };
    let (name, namespace, manifest) = ("osh-app".into(), "ns".into(), manifest.into());
    Revision { name, namespace, number, status, outcome, manifest, chart: built(), ..Revision::default() }
}

/// A history from its statuses, oldest first.
pub fn history(words: &str) -> History {
    words.split_whitespace().zip(1..).map(|(word, number)| Arc::new(revision(number, word, ""))).collect()
}
