//! The routes and their parameters. Dispatch, the OpenAPI document and the client all read this table.

use http::Method;

pub(super) const BASE: &str = "/api/v1.0";

/// A guarded route.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// Tiller's version.
    Status,
    /// Every release.
    Releases,
    /// Applies a Manifest.
    Apply,
    /// Validates documents.
    Validate,
    /// Rolls a release back.
    Rollback,
    /// Tests a release.
    Test,
    /// Tests a Manifest's releases.
    Tests,
    /// Previews an apply.
    Plan,
    /// Tells how a Manifest's charts are doing.
    ChartStatus,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Flag,
    /// From 0 to `u32::MAX`.
    Number,
    Text,
    /// Repeated, or joined by commas.
    List,
    Choice(&'static [&'static str]),
}

/// A query parameter's name, kind and meaning. The name is that of the command line's option.
pub(super) type Parameter = (&'static str, Kind, &'static str);

const TARGET: &[Parameter] = &[("target_manifest", Kind::Text, "The Manifest to use, if there are several")];
const SELECT: &[Parameter] = &[
    ("only", Kind::List, "Work only on these groups, charts or releases"),
    ("skip", Kind::List, "Leave out these groups, charts or releases"),
];
const DATA_LOSS: &[Parameter] =
    &[("allow_data_loss", Kind::Flag, "Let claims, volumes, namespaces and CRDs be deleted")];
const ROLLOUT: &[Parameter] = &[
    ("timeout", Kind::Number, "Seconds that replace every chart's timeout"),
    ("wait", Kind::Flag, "Run every group one chart at a time"),
    ("enable_chart_cleanup", Kind::Flag, "Purge the releases that the Manifest no longer lists"),
    ("disable_update_pre", Kind::Flag, "Skip `upgrade.pre`"),
    ("disable_update_post", Kind::Flag, "No effect, as in Armada"),
    ("force_upgrade", Kind::Flag, "Upgrade unchanged charts too"),
    ("on_failed", Kind::Choice(&["repair", "purge"]), "What to do with a release that is failed, stuck or deleted"),
    ("take_ownership", Kind::Flag, "Let a repair adopt objects that belong to no other release"),
    ("skip_size_check", Kind::Flag, "Send a release that would not fit a ConfigMap or Secret"),
    ("until", Kind::Text, "The checkpoint to stop at"),
    ("context", Kind::Text, "A KEY=VALUE that the `where` of actions is matched against; can be repeated"),
    ("allow_older", Kind::Flag, "Apply a chart whose `version` is lower than the one last applied"),
    ("yes", Kind::Flag, "Let cleanup purge all, or most, of the prefix's releases"),
];
const EXECUTION: &[Parameter] = &[
    ("concurrency", Kind::Number, "The most charts of a group to handle at once; 0 is all"),
    ("fail_fast", Kind::Flag, "End a wait at a crash loop or a bad image"),
    ("rollback_on_failure", Kind::Choice(&["chart", "group", "run"]), "What to undo when a chart fails"),
    ("with_report", Kind::Flag, "Add `report`, which is what `windlass apply -o json` prints, to the reply"),
];
const ROLLBACK: &[Parameter] = &[
    ("version", Kind::Number, "The revision to return to; 0 is the newest earlier one that succeeded"),
    ("timeout", Kind::Number, "Seconds for each hook, and for the wait; 0 is 300"),
    ("wait", Kind::Flag, "Have Tiller wait until the objects are ready"),
    ("force", Kind::Flag, "Let Tiller delete and recreate what it cannot patch"),
    ("recreate_pods", Kind::Flag, "Have Tiller delete the release's pods"),
    ("no_hooks", Kind::Flag, "Skip the rollback hooks"),
];
const CLEANUP: &[Parameter] = &[("cleanup", Kind::Flag, "Delete the test pods afterwards")];
const ENABLE_ALL: &[Parameter] = &[("enable_all", Kind::Flag, "Also test the charts whose tests are disabled")];

pub(super) struct Spec {
    pub method: Method,
    /// Below [`BASE`], or below `stream/` there.
    pub path: &'static str,
    pub rule: &'static str,
    pub summary: &'static str,
    parameters: &'static [&'static [Parameter]],
}

impl Route {
    pub(super) const ALL: [Self; 9] = [
        Self::Status,
        Self::Releases,
        Self::Apply,
        Self::Validate,
        Self::Rollback,
        Self::Test,
        Self::Tests,
        Self::Plan,
        Self::ChartStatus,
    ];

    #[rustfmt::skip]
    pub(super) fn spec(self) -> Spec {
        let (get, post) = (Method::GET, Method::POST);
        let (method, path, rule, summary, parameters): (_, _, _, _, &[&[_]]) = match self {
            Self::Status => (get, "status", "tiller:get_status", "Tiller's version", &[]),
            Self::Releases => (get, "releases", "tiller:get_release", "Release names by namespace", &[]),
            Self::Apply => (post, "apply", "armada:create_endpoints", "Apply a Manifest",
                &[TARGET, SELECT, ROLLOUT, DATA_LOSS, EXECUTION]),
            Self::Validate => (post, "validatedesign", "armada:validate_manifest", "Validate documents", &[TARGET]),
            Self::Rollback => (post, "rollback/{release}", "armada:rollback_release", "Roll a release back",
                &[ROLLBACK, DATA_LOSS]),
            Self::Test => (get, "test/{release}", "armada:test_release", "Test a release", &[CLEANUP]),
            Self::Tests => (post, "tests", "armada:test_manifest", "Test a Manifest's releases",
                &[TARGET, CLEANUP, ENABLE_ALL]),
            Self::Plan => (post, "plan", "windlass:plan", "Show what an apply would do",
                &[TARGET, SELECT, ROLLOUT, DATA_LOSS]),
            Self::ChartStatus => (post, "charts/status", "windlass:chart_status", "Show how each chart is doing",
                &[TARGET, SELECT]),
        };
        Spec { method, path, rule, summary, parameters }
    }

    pub(super) fn parameters(self) -> impl Iterator<Item = Parameter> {
        self.spec().parameters.iter().copied().flatten().copied()
    }

    /// Whether the route has this query parameter.
    pub fn takes(self, name: &str) -> bool {
        self.parameters().any(|(known, ..)| known == name)
    }

    /// Armada's routes pass over unknown parameters, as Armada does.
    pub(super) fn is_armadas(self) -> bool {
        !matches!(self, Self::Plan | Self::ChartStatus)
    }

    pub(super) fn reads_documents(self) -> bool {
        matches!(self, Self::Apply | Self::Validate | Self::Tests | Self::Plan | Self::ChartStatus)
    }

    pub(super) fn writes(self) -> bool {
        matches!(self, Self::Apply | Self::Rollback | Self::Test | Self::Tests)
    }
}
