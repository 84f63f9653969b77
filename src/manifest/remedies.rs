//! Which of Tiller's habits a chart keeps under Helm.

use serde::{Deserialize, Serialize};

use super::fields::Field;
use crate::yaml::Value;

/// One difference between Tiller and Helm that the chart's copy makes up for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Remedy {
    /// `.Release` is as under Tiller, with `Service` and `Time`.
    ReleaseService,
    /// `toYaml` and its kin end in a newline.
    Newlines,
    /// Helm gets the chart that Tiller got, with its cut `Chart.yaml`, and not the folder.
    ChartYaml,
    /// Nulls in values are kept and dropped as under Tiller.
    NullValues,
    /// `crd-install` hooks are installed.
    CrdInstall,
    /// An empty `clusterIP` is left out.
    ClusterIp,
}

const NAMES: [(&str, Remedy); 6] = [
    ("release-service", Remedy::ReleaseService),
    ("newlines", Remedy::Newlines),
    ("chart-yaml", Remedy::ChartYaml),
    ("null-values", Remedy::NullValues),
    ("crd-install", Remedy::CrdInstall),
    ("cluster-ip", Remedy::ClusterIp),
];

/// A set of [`Remedy`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<Remedy>", into = "Vec<Remedy>")]
pub(crate) struct Remedies(u8);

impl Remedies {
    /// The chart as its authors wrote it.
    pub const NONE: Self = Self(0);
    /// What a migrated release starts with.
    pub const ALL: Self = Self((1 << NAMES.len()) - 1);

    /// Whether it holds this remedy.
    pub fn has(self, remedy: Remedy) -> bool {
        self.0 & (1 << remedy as u8) != 0
    }
}

impl From<Vec<Remedy>> for Remedies {
    fn from(list: Vec<Remedy>) -> Self {
        Self(list.into_iter().fold(0, |bits, remedy| bits | (1 << remedy as u8)))
    }
}

impl From<Remedies> for Vec<Remedy> {
    fn from(set: Remedies) -> Self {
        NAMES.into_iter().map(|(_, remedy)| remedy).filter(|remedy| set.has(*remedy)).collect()
    }
}

impl std::fmt::Display for Remedies {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names: Vec<_> = NAMES.into_iter().filter(|(_, remedy)| self.has(*remedy)).map(|(name, _)| name).collect();
        match *self {
            Self::NONE => f.write_str("none"),
            Self::ALL => f.write_str("all"),
            _ => f.write_str(&names.join(" + ")),
        }
    }
}

/// Reads `metadata.rollout.remedies`.
pub(super) fn read(field: &Field<'_>) -> Option<Remedies> {
    match field.node?.value {
        Value::Bool(all) => Some(if all { Remedies::ALL } else { Remedies::NONE }),
        Value::List(_) => Some(Vec::from_iter(field.items().iter().filter_map(|item| item.choice(&NAMES))).into()),
        _ => {
            field.error("must be true, false, or a list of the remedies to keep");
            None
        }
    }
}
