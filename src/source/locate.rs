//! Finds a chart's folder within a source.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use super::error::{Problem, printable, some_of};
use super::{Reach, links};

/// A chart on disk. Unless it is local, it lasts as long as the [`Fetcher`](super::Fetcher) that returned it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChartDir {
    /// The folder that holds `Chart.yaml`.
    pub path: PathBuf,
    /// The canonical root of an archive or checkout. Whoever reads the chart must refuse links that leave it.
    /// For a local source it is the allowed folder that holds it, or `None` if there is no [`Reach`].
    pub root: Option<PathBuf>,
}

/// The chart at `subpath` of a local folder. As in Armada, an absolute `subpath` replaces the folder.
pub(super) fn local(folder: &Path, subpath: &str, reach: Option<&Reach>) -> Result<ChartDir, Problem> {
    let root = reach.map(|reach| reach.root_of(&folder.join(subpath))).transpose()?.map(Path::to_owned);
    Ok(ChartDir { path: chart(folder, subpath)?, root })
}

/// The chart at `subpath` of an archive or checkout.
pub(super) fn within(root: &Path, subpath: &str) -> Result<ChartDir, Problem> {
    if Path::new(subpath).is_absolute() {
        return Err(Problem::Escapes(format!("the absolute subpath {subpath:?}")));
    }
    if links::escapes(root, Path::new(subpath)) {
        return Err(Problem::Escapes(format!("subpath {subpath:?}")));
    }
    Ok(ChartDir { path: chart(root, subpath)?, root: Some(root.to_owned()) })
}

fn chart(root: &Path, subpath: &str) -> Result<PathBuf, Problem> {
    let path = root.join(subpath);
    let fault = match fs::metadata(&path).and_then(|_| path.join("Chart.yaml").symlink_metadata()) {
        Ok(_) => return Ok(path),
        Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => format!("cannot be read: {error}"),
        Err(_) if path.is_dir() => "has no Chart.yaml".to_owned(),
        Err(_) if path.exists() => "is not a folder".to_owned(),
        Err(_) => "does not exist".to_owned(),
    };
    Err(Problem::Refused(format!("subpath {subpath:?} {fault}; {}", contents(root, subpath))))
}

/// What the source holds instead of `wanted`.
fn contents(root: &Path, wanted: &str) -> String {
    let top = match entries(root) {
        Ok(top) => top,
        Err(error) if root.is_relative() => {
            return format!("the location, which is relative to the working directory, cannot be read: {error}");
        }
        Err(error) => return format!("the location cannot be read: {error}"),
    };
    let mut charts = charts_under(root);
    charts.sort_by_cached_key(|chart| strsim::levenshtein(chart, wanted));
    match charts.as_slice() {
        [only] => format!("the source holds one chart: use `subpath: {}`", printable(only)),
        [] if top.is_empty() => "the source is empty".to_owned(),
        [] => {
            let names: Vec<_> = top.iter().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
            format!("the source holds {}", some_of(&names))
        }
        _ => format!("the source holds charts at {}", some_of(&charts)),
    }
}

/// The subpaths of the charts nearest to `root`. The search is bounded, since a local root can be `/`.
fn charts_under(root: &Path) -> Vec<String> {
    let mut charts = Vec::new();
    let mut folders = VecDeque::from([PathBuf::new()]);
    for _ in 0..1000 {
        let Some(folder) = folders.pop_front() else { break };
        let entries = entries(&root.join(&folder)).unwrap_or_default();
        if entries.iter().any(|entry| entry.file_name() == "Chart.yaml") {
            charts.push(if folder.as_os_str().is_empty() { ".".to_owned() } else { folder.display().to_string() });
        } else {
            let inner = entries.iter().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.extend(inner.map(fs::DirEntry::file_name).filter(|name| name != ".git").map(|n| folder.join(n)));
        }
    }
    charts
}

fn entries(folder: &Path) -> std::io::Result<Vec<fs::DirEntry>> {
    let mut entries: Vec<_> = fs::read_dir(folder)?.flatten().collect();
    entries.sort_by_key(fs::DirEntry::file_name);
    Ok(entries)
}
