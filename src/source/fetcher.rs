//! Fetches each origin once, however many charts name it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OnceCell, Semaphore};

use super::cache::{Cache, Job, blocking};
use super::error::Problem;
use super::http::Http;
use super::{ChartDir, FetchOptions, Origin, Source, SourceError, archive, git, locate};

/// Stays under the ten unauthenticated connections at which a stock sshd starts to drop them.
const PARALLEL_FETCHES: usize = 8;

type Outcome = Arc<OnceCell<Result<PathBuf, Problem>>>;

/// Fetches sources into a temporary folder, which is deleted when the fetcher is dropped.
///
/// A branch is read once in a fetcher's life, so all charts see the same commit. Use a new fetcher for each run.
pub struct Fetcher {
    options: FetchOptions,
    http: Http,
    cache: Arc<Cache>,
    outcomes: Mutex<HashMap<Origin, Outcome>>,
    slots: Semaphore,
    /// The calls for an archive or a repository.
    uses: AtomicUsize,
}

impl Fetcher {
    /// Checks the options. Touches neither the network nor the temporary folder.
    pub fn new(options: FetchOptions) -> Result<Self, SourceError> {
        Ok(Self {
            http: Http::new(&options).map_err(|problem| problem.about("cannot fetch sources"))?,
            options,
            cache: Arc::default(),
            outcomes: Mutex::default(),
            slots: Semaphore::new(PARALLEL_FETCHES),
            uses: AtomicUsize::new(0),
        })
    }

    /// Finds the chart's folder, after fetching its origin if no other call has. Failures are shared too.
    ///
    /// Dropping the future stops its work, and a call that was waiting for the same origin takes over.
    pub async fn fetch(&self, source: &Source) -> Result<ChartDir, SourceError> {
        let (name, reach) = (source.origin.describe(), self.options.reach.clone());
        reach.iter().try_for_each(|reach| reach.check(source))?;
        let local = matches!(source.origin, Origin::Local { .. });
        self.uses.fetch_add(usize::from(!local), Ordering::Relaxed);
        let outcome = {
            let mut outcomes = self.outcomes.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(outcomes.entry(source.origin.clone()).or_default())
        };
        let root = outcome.get_or_init(|| self.fetch_root(&source.origin)).await.clone();
        let root = root.map_err(|problem| problem.about(format_args!("cannot fetch {name}")))?;

        let subpath = source.subpath.clone();
        let chart = blocking(move || {
            if local { locate::local(&root, &subpath, reach.as_deref()) } else { locate::within(&root, &subpath) }
        });
        chart.await.map_err(|problem| problem.about(format_args!("no chart in {name}")))
    }

    /// How often an archive or repository was used again, and how many were fetched.
    pub fn hits_and_misses(&self) -> (usize, usize) {
        let outcomes = self.outcomes.lock().unwrap_or_else(PoisonError::into_inner);
        let misses = outcomes.keys().filter(|origin| !matches!(origin, Origin::Local { .. })).count();
        (self.uses.load(Ordering::Relaxed).saturating_sub(misses), misses)
    }

    async fn fetch_root(&self, origin: &Origin) -> Result<PathBuf, Problem> {
        let (job, _cancel_on_drop) = Job::start(&self.cache);
        match origin {
            Origin::Local { path } => Ok(path.clone()),
            Origin::Tar { location, sha256, proxy } => {
                let _slot = self.slots.acquire().await;
                archive::fetch(&job, &self.http, location, sha256.clone(), proxy.as_ref()).await
            }
            Origin::Git { location, reference, proxy, ssh_key } => {
                let _slot = self.slots.acquire().await;
                let (options, http, proxy) = (&self.options, &self.http, proxy.as_ref());
                git::Fetch { job: &job, options, http, location, proxy, offer_key: *ssh_key }.run(reference).await
            }
        }
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        self.cache.remove();
    }
}

impl std::fmt::Debug for Fetcher {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Fetcher").field("options", &self.options).field("cache", &self.cache).finish_non_exhaustive()
    }
}
