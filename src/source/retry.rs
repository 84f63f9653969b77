//! The one policy for trying a fetch again.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};

use super::Location;
use super::error::Problem;

/// Runs `attempt`, and up to `retries` more times while it fails for a reason that may pass.
pub(super) async fn retry<T, F>(location: &Location, retries: usize, attempt: impl FnMut() -> F) -> Result<T, Problem>
where
    F: Future<Output = Result<T, Problem>>,
{
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(250))
        .with_max_delay(Duration::from_secs(8))
        .with_max_times(retries)
        .with_jitter();
    let outcome = attempt
        .retry(pauses)
        .when(Problem::is_transient)
        .notify(|problem, pause| tracing::warn!("{location}: {problem}; trying again in {pause:.1?}"))
        .await;
    outcome.map_err(|last| match retries {
        1.. if last.is_transient() => Problem::Exhausted { last: Box::new(last), attempts: retries.saturating_add(1) },
        _ => last,
    })
}
