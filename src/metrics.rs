//! Armada's Prometheus metrics, fed by a run's events.

use std::collections::HashMap;
use std::io::{self, Write as _};
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use prometheus::{CounterVec, GaugeVec, HistogramOpts, HistogramVec, Opts, Registry, TextEncoder};

use crate::apply::{Activity, DeployAction, Event};

/// Armada's buckets, which end at 10 seconds, and more up to an hour.
const BUCKETS: [f64; 23] = [
    0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0,
    600.0, 900.0, 1800.0, 3600.0,
];
const LABELS: [&str; 3] = ["manifest", "chart", "action"];

/// For each activity: what follows `armada_`, how many of [`LABELS`] it has, and what it times.
const ACTIVITIES: [(&str, usize, &str); 6] = [
    ("apply", 1, "applies of a Manifest"),
    ("chart_download", 2, "fetches of a chart with its dependencies, cached and local ones included"),
    ("chart_handle", 2, "turns of a chart, from the decision to the end of its tests"),
    ("chart_delete", 2, "purges before a fresh install"),
    ("chart_deploy", 3, "deployments of a chart, with pre-upgrade actions and waits"),
    ("chart_test", 2, "test runs of a chart"),
];

/// A family with the `_created` gauge that Armada's client library writes beside it.
struct Dated<T> {
    family: T,
    created: GaugeVec,
}

impl<T> Dated<T> {
    fn touch(&self, labels: &[&str]) -> &T {
        let created = self.created.with_label_values(labels);
        if created.get() == 0.0 {
            created.set(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64());
        }
        &self.family
    }
}

struct Families {
    labels: usize,
    attempts: Dated<CounterVec>,
    failures: Dated<CounterVec>,
    in_progress: GaugeVec,
    /// By what follows the prefix.
    histograms: HashMap<&'static str, Dated<HistogramVec>>,
}

impl Families {
    fn register(registry: &Registry, (prefix, labels, what): (&str, usize, &str)) -> prometheus::Result<Self> {
        let names = &LABELS[..labels];
        let opts = |suffix: &str, help: &str| Opts::new(format!("armada_{prefix}_{suffix}"), format!("{help} {what}"));
        let gauge = |opts: Opts| {
            let gauge = GaugeVec::new(opts, names)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        let created = |suffix: &str| gauge(opts(&format!("{suffix}_created"), "Unix time at which counting began for"));
        let counter = |suffix: &str, help: &str| {
            let family = CounterVec::new(opts(&format!("{suffix}_total"), help), names)?;
            registry.register(Box::new(family.clone()))?;
            created(suffix).map(|created| Dated { family, created })
        };
        let histogram = |&(suffix, help): &(&'static str, &str)| {
            let family = HistogramVec::new(HistogramOpts::from(opts(suffix, help)).buckets(BUCKETS.into()), names)?;
            registry.register(Box::new(family.clone()))?;
            created(suffix).map(|created| (suffix, Dated { family, created }))
        };
        let further: &[_] = match prefix {
            "chart_handle" => &[("concurrency_count", "Charts that could run at once during")],
            "chart_deploy" | "chart_test" => &[
                ("timeout_duration_seconds", "Seconds allowed for"),
                ("timeout_usage_ratio", "Share of the timeout used by"),
            ],
            _ => &[],
        };
        Ok(Self {
            labels,
            attempts: counter("attempt", "Started")?,
            failures: counter("failure", "Failed")?,
            in_progress: gauge(opts("attempt_inprogress", "Running"))?,
            histograms: [("duration_seconds", "Seconds taken by")]
                .iter()
                .chain(further)
                .map(histogram)
                .collect::<Result<_, _>>()?,
        })
    }

    fn observe(&self, suffix: &str, labels: &[&str], value: f64) {
        if let Some(histogram) = self.histograms.get(suffix) {
            histogram.touch(labels).with_label_values(labels).observe(value);
        }
    }
}

/// The metrics of any number of runs. Pass each event to [`Metrics::record`].
pub struct Metrics {
    registry: Registry,
    families: [Families; 6],
}

impl Default for Metrics {
    fn default() -> Self {
        let registry = Registry::new();
        let families = ACTIVITIES
            .map(|activity| Families::register(&registry, activity).expect("the names are valid and distinct"));
        Self { registry, families }
    }
}

impl Metrics {
    fn families<'a>(&self, manifest: &'a str, chart: &'a str, activity: Activity) -> Option<(&Families, Vec<&'a str>)> {
        let [apply, download, handle, delete, deploy, test] = &self.families;
        let (families, action) = match activity {
            Activity::Apply => (apply, ""),
            Activity::Download => (download, ""),
            Activity::Handle { .. } => (handle, ""),
            Activity::Delete => (delete, ""),
            Activity::Deploy { action: DeployAction::Install, .. } => (deploy, "install"),
            Activity::Deploy { action: DeployAction::Upgrade, .. } => (deploy, "upgrade"),
            Activity::Deploy { action: DeployAction::Noop, .. } => (deploy, "noop"),
            Activity::Test { .. } => (test, ""),
            Activity::Build | Activity::Lock | Activity::Engine | Activity::Wait => return None,
        };
        Some((families, [manifest, chart, action][..families.labels].to_vec()))
    }

    /// Counts an event.
    pub fn record(&self, event: &Event<'_>) {
        match *event {
            Event::Started { manifest, chart, activity } => {
                let Some((families, labels)) = self.families(manifest, chart, activity) else { return };
                families.attempts.touch(&labels).with_label_values(&labels).inc();
                families.failures.touch(&labels).with_label_values(&labels);
                families.in_progress.with_label_values(&labels).inc();
                if let Activity::Handle { concurrency } = activity {
                    families.observe("concurrency_count", &labels, concurrency as f64);
                }
            }
            Event::Ended { manifest, chart, activity, took, failed } => {
                let Some((families, labels)) = self.families(manifest, chart, activity) else { return };
                families.in_progress.with_label_values(&labels).dec();
                families.failures.family.with_label_values(&labels).inc_by(f64::from(failed));
                families.observe("duration_seconds", &labels, took.as_secs_f64());
                if let Activity::Deploy { timeout, .. } | Activity::Test { timeout } = activity {
                    families.observe("timeout_duration_seconds", &labels, timeout.as_secs_f64());
                    families.observe("timeout_usage_ratio", &labels, took.div_duration_f64(timeout));
                }
            }
            _ => {}
        }
    }

    /// The metrics in Prometheus's text format.
    pub fn text(&self) -> String {
        let text = TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default();
        // Armada writes `le="1.0"`, and Prometheus 2 takes `le="1"` for another series.
        let with_dot = |line: &str| match line
            .rsplit_once(",le=\"")
            .and_then(|(head, rest)| Some((head, rest.split_once('"')?)))
        {
            Some((head, (bound, tail))) if bound.bytes().all(|byte| byte.is_ascii_digit()) => {
                format!("{head},le=\"{bound}.0\"{tail}\n")
            }
            _ => format!("{line}\n"),
        };
        text.lines().map(with_dot).collect()
    }

    /// Replaces the file at `path` in one step, so that a collector never reads half of it.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let mut file = Self::draft_beside(path)?;
        file.write_all(self.text().as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|error| error.error)
    }

    /// Fails if [`Metrics::write`] could not create its file, so that a run can be refused before it starts.
    pub fn check_path(path: &Path) -> io::Result<()> {
        if path.exists() && !path.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        Self::draft_beside(path).map(drop)
    }

    fn draft_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
        let folder = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // A collector usually runs as another user.
        tempfile::Builder::new().permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644)).tempfile_in(folder)
    }
}
