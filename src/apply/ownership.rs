//! Whose an object is. A revision's manifest names an object even if somebody else's made that revision fail.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value as Json;

use super::run::Run;
use crate::plan::{blamed_as_existing, claimants};
use crate::release::{History, Object, Status};
use crate::sync::locked;

/// Creation times have whole seconds, and come from another clock than Tiller's.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_secs(2);

/// What the cluster says of an object.
pub(super) enum Live {
    Present(Json),
    Absent,
    /// There is no access, or the lookup failed. Guards take it as present.
    Unknown,
}

impl Live {
    pub fn body(&self) -> Option<&Json> {
        if let Self::Present(body) = self { Some(body) } else { None }
    }

    pub fn created(&self) -> Option<Timestamp> {
        self.body()?["metadata"]["creationTimestamp"].as_str()?.parse().ok()
    }
}

/// An owner other than the release at hand.
pub(crate) enum Stranger {
    Release(String),
    /// It was there before the release first named it.
    Earlier,
}

impl std::fmt::Display for Stranger {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Release(name) => write!(f, "belongs to release {name}"),
            Self::Earlier => f.write_str("existed before this release named it (--take-ownership adopts it)"),
        }
    }
}

impl Stranger {
    /// Why the release at hand cannot have the object, and what to do about it.
    pub fn in_the_way(&self, id: &crate::release::ObjectId) -> String {
        match self {
            Self::Release(_) => format!(
                "{id} {self}. To move it, first drop it from that release (annotate it with `helm.sh/resource-policy: \
                 keep` if it must survive), then apply with --take-ownership"
            ),
            Self::Earlier => format!("{id} {self}"),
        }
    }
}

impl Run<'_> {
    pub(super) async fn live(&self, object: &Object) -> Live {
        let Some(cluster) = self.cluster() else { return Live::Unknown };
        match cluster.get_object(object.api_version(), &object.id).await {
            Ok(found) => found.map_or(Live::Absent, Live::Present),
            Err(error) => {
                tracing::debug!("cannot look up {}: {error}", object.id);
                Live::Unknown
            }
        }
    }

    /// Another release that names the object. One that never succeeded counts only with `attempts_count`.
    pub async fn claimant(&self, release: &str, object: &Object, attempts_count: bool) -> Option<String> {
        let claims: Vec<_> = claimants(&locked(&self.releases), release, object)
            .filter(|(revision, theirs)| {
                revision.outcome == Status::Deployed
                    || (attempts_count && !blamed_as_existing(&revision.description, theirs))
            })
            .map(|(revision, theirs)| (revision.name.clone(), theirs.id == object.id))
            .collect();
        if let Some((name, _)) = claims.iter().find(|(_, same_namespace)| *same_namespace) {
            return Some(name.clone());
        }
        // A custom kind may have no namespace, which only the cluster knows.
        let (name, _) = claims.into_iter().next()?;
        self.live(object).await.body()?["metadata"]["namespace"].is_null().then_some(name)
    }

    /// Who else owns an object that `history` names, if anyone does.
    pub async fn stranger(&self, history: &History, object: &Object) -> Option<Stranger> {
        let release = &history.latest()?.name;
        let deployed_now = history.last_good().is_some_and(|good| good.find(object).is_some());
        if let Some(other) = self.claimant(release, object, !deployed_now).await {
            return Some(Stranger::Release(other));
        }
        let naming = || history.iter().filter(|revision| revision.find(object).is_some());
        let ever_deployed = naming().any(|revision| matches!(revision.outcome, Status::Deployed | Status::Deleted));
        let first = naming().last().filter(|_| !ever_deployed && !self.permits.take_ownership)?;
        let older = self
            .live(object)
            .await
            .created()
            .is_some_and(|created| first.written.duration_since(created) > CLOCK_SLACK);
        (older || blamed_as_existing(&first.description, object)).then_some(Stranger::Earlier)
    }
}
