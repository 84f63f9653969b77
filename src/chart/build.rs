//! Assembles the chart message from a folder. Every habit of Armada's that changes what Tiller renders is kept.

use std::path::Path;

use super::Chart;
use super::files::{Files, with_unix_line_ends};
use super::ignore::Ignore;
use crate::hapi::chart::{Config, File, Metadata, Template};
use crate::manifest::TemplateNames;
use crate::source::ChartDir;
use crate::yaml::{self, Node};

/// Subcharts under one folder. Links in `charts/` can form a loop.
const MAX_SUBCHARTS: usize = 1000;
const MAX_DEPTH: usize = 32;

/// A file that cannot be built into a chart, and why.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BuildError(pub(super) String);

/// Builds the chart in one folder.
pub(crate) struct Builder<'a> {
    files: Files<'a>,
    names: TemplateNames,
    subcharts: usize,
    warnings: Vec<String>,
}

impl<'a> Builder<'a> {
    /// The chart, and warnings of what looks like a mistake. Given `dependencies` replace the folder's `charts/`.
    pub fn build(
        folder: &'a ChartDir,
        names: TemplateNames,
        dependencies: Option<Vec<Chart>>,
    ) -> Result<(Chart, Vec<String>), BuildError> {
        let mut builder = Self { files: Files::new(folder.root.as_deref()), names, subcharts: 0, warnings: Vec::new() };
        let chart = builder.chart(&folder.path, dependencies, 0)?;
        Ok((chart, builder.warnings))
    }

    fn chart(&mut self, folder: &Path, dependencies: Option<Vec<Chart>>, depth: usize) -> Result<Chart, BuildError> {
        let chart = Chart {
            metadata: Some(self.metadata(&folder.join("Chart.yaml"))?),
            values: Some(Config { raw: self.optional_text(&folder.join("values.yaml"))?, ..Config::default() }),
            templates: self.templates(folder)?,
            files: self.other_files(folder)?,
            dependencies: dependencies.map_or_else(|| self.subcharts(folder, depth), Ok)?,
        };
        self.warn_of_requirements(folder, &chart);
        Ok(chart)
    }

    fn warn(&mut self, path: &Path, problem: &str) {
        self.warnings.push(format!("{}: {problem}", self.files.shown(path)));
    }

    /// A file that Tiller needs as UTF-8. Armada fails on any other encoding, so no deployed release depends on this guess.
    fn text(&mut self, path: &Path) -> Result<String, BuildError> {
        let text = String::from_utf8(self.files.read(path)?).unwrap_or_else(|error| {
            yaml::decode_utf16(error.as_bytes()).unwrap_or_else(|| {
                self.warn(path, "not UTF-8, so it is read as Latin-1; save it as UTF-8 to be sure of its characters");
                error.as_bytes().iter().copied().map(char::from).collect()
            })
        });
        Ok(with_unix_line_ends(text))
    }

    fn optional_text(&mut self, path: &Path) -> Result<String, BuildError> {
        if path.exists() { self.text(path) } else { Ok(String::new()) }
    }

    /// Only three fields are sent. More would change labels and selectors that use, say, `.Chart.AppVersion`.
    fn metadata(&mut self, path: &Path) -> Result<Metadata, BuildError> {
        #[derive(serde::Deserialize)]
        struct Fields {
            name: Option<String>,
            version: Option<String>,
            description: Option<String>,
        }

        let text = self.text(path)?;
        let text = text.trim_start_matches('\u{feff}');
        let parsed = yaml::parse_one(text, &self.files.shown(path)).map_err(|error| BuildError(error.to_string()))?;
        // serde_yaml keeps the spelling of a version such as 1.10, which YAML 1.1 takes for a number.
        let spelled = serde_yaml::from_str::<Fields>(text).ok();
        let field = |key: &str, spelled: Option<&String>| {
            let node = parsed.get(key).filter(|node| !node.is_null());
            let text = node.map(|node| {
                node.as_str().or(spelled.map(String::as_str)).map_or_else(|| yaml::scalar_text(node), str::to_owned)
            });
            text.unwrap_or_default()
        };
        let metadata = Metadata {
            name: field("name", spelled.as_ref().and_then(|fields| fields.name.as_ref())),
            version: field("version", spelled.as_ref().and_then(|fields| fields.version.as_ref())),
            description: field("description", spelled.as_ref().and_then(|fields| fields.description.as_ref())),
            ..Metadata::default()
        };
        if metadata.name.is_empty() {
            return Err(self.files.error(path, "the chart has no `name`"));
        }
        Ok(metadata)
    }

    fn templates(&mut self, folder: &Path) -> Result<Vec<Template>, BuildError> {
        let ignore = Ignore::new(&self.optional_text(&folder.join(".helmignore"))?);
        let mut templates = Vec::new();
        for (relative, path) in self.files.walk(&folder.join("templates"), |_| false)? {
            let name = match self.names {
                TemplateNames::FromTemplates => relative,
                TemplateNames::FromRoot => format!("templates/{relative}"),
            };
            if !ignore.hides(&name) {
                templates.push(Template { name, data: self.text(&path)?.into() });
            }
        }
        Ok(templates)
    }

    fn other_files(&mut self, folder: &Path) -> Result<Vec<File>, BuildError> {
        let set_apart =
            |path: &str| path.contains('/') && (path.starts_with("templates") || path.starts_with("charts"));
        let mut files = Vec::new();
        // A `.git` folder always crashes Armada, so leaving it out changes no release.
        for (relative, path) in self.files.walk(folder, |folder| folder == ".git" || folder.ends_with("/.git"))? {
            let wanted = if set_apart(&relative) {
                relative == "charts/.prov" || relative.ends_with("/charts/.prov")
            } else {
                !matches!(relative.rsplit('/').next(), Some("Chart.yaml" | "values.yaml" | "values.toml"))
            };
            if wanted {
                let text = String::from_utf8(self.files.read(&path)?).map(with_unix_line_ends);
                let data = text.map_or_else(std::string::FromUtf8Error::into_bytes, String::into_bytes);
                let path = if relative.contains('/') { relative } else { format!("./{relative}") };
                files.push(File { path, data: data.into() });
            }
        }
        Ok(files)
    }

    fn subcharts(&mut self, folder: &Path, depth: usize) -> Result<Vec<Chart>, BuildError> {
        let mut charts = Vec::new();
        for entry in
            self.files.entries(&folder.join("charts"))?.iter().filter(|entry| !entry.name.starts_with(['.', '_']))
        {
            if entry.is_folder {
                self.subcharts += 1;
                if self.subcharts > MAX_SUBCHARTS || depth >= MAX_DEPTH {
                    let limit =
                        format!("subcharts may go {MAX_DEPTH} deep and number {MAX_SUBCHARTS}; is a link looping?");
                    return Err(self.files.error(&entry.path, limit));
                }
                charts.push(self.chart(&entry.path, None, depth + 1)?);
            } else if entry.name.ends_with(".tgz") {
                self.warn(
                    &entry.path,
                    "a packaged subchart is skipped, as in Armada; unpack it or list it in `dependencies`",
                );
            }
        }
        Ok(charts)
    }

    fn warn_of_requirements(&mut self, folder: &Path, chart: &Chart) {
        let file = chart.files.iter().find(|file| file.path == "./requirements.yaml");
        let parsed = file.and_then(|file| yaml::parse_one(&String::from_utf8_lossy(&file.data), "").ok());
        let entries =
            parsed.as_ref().and_then(|root| root.get("dependencies")).and_then(Node::as_list).unwrap_or_default();
        let keys = ["condition", "tags", "alias", "import-values"];
        let used: Vec<_> =
            keys.into_iter().filter(|key| entries.iter().any(|entry| entry.get(key).is_some())).collect();
        if !used.is_empty() {
            let problem =
                format!("`{}` has no effect, as in Armada: each subchart is installed as it is", used.join("`, `"));
            self.warn(&folder.join("requirements.yaml"), &problem);
        }
    }
}
