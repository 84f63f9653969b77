//! Fetches and builds every chart before anything changes.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, join_all};

use super::events::Span;
use super::failure::listing;
use super::run::Run;
use super::{Activity, Failure};
use crate::chart::{self, BuildError, Chart, Inputs, Shelf, Style, Subcharts};
use crate::manifest::{self, Compat, Manifest, Recipe, Values};
use crate::release::name_problem;
use crate::source::{ChartDir, FetchOptions, Fetcher};

/// The built charts, by the name of their document.
#[derive(Default)]
pub(super) struct Built(HashMap<String, Arc<Chart>>);

impl Built {
    /// The inputs of a chart of the Manifest that was built.
    pub fn inputs<'a>(&'a self, chart: &'a manifest::Chart) -> Inputs<'a> {
        Inputs { chart: &self.0[&chart.name], values: chart.values.yaml() }
    }
}

type Folders = Vec<(String, ChartDir)>;

impl Run<'_> {
    /// Charts are built in memory, so the fetched files are gone when this returns.
    pub async fn build(&self, manifest: &Manifest, options: &FetchOptions) -> Result<Built, Failure> {
        report(
            manifest.charts().filter_map(|chart| Some(about(&chart.recipe, name_problem(&chart.release)?))).collect(),
        )?;

        let fetcher = Fetcher::new(options.clone()).map_err(Failure::new)?;
        let fetched = join_all(manifest.charts().map(|chart| self.fetch(&fetcher, &chart.recipe))).await;
        let (hits, misses) = fetcher.hits_and_misses();
        self.emit(super::Event::Fetched { hits, misses });
        report(fetched.iter().filter_map(|result| result.as_ref().err()).flatten().cloned().collect())?;

        let mut workshop =
            Workshop { folders: fetched.into_iter().flatten().flatten().collect(), ..Workshop::default() };
        let orders: Vec<_> =
            manifest.charts().map(|chart| (chart.recipe.clone(), chart.compat, chart.values.clone())).collect();
        let (observer, name) = (self.controls.observer.clone(), manifest.name.clone());
        let work = tokio::task::spawn_blocking(move || {
            for (recipe, compat, values) in &orders {
                _ = Span::start(&observer, &name, &recipe.name, Activity::Build)
                    .finish(workshop.build(recipe, *compat, values).ok_or(()));
            }
            workshop
        });
        let Workshop { built, errors, warnings, .. } = work.await.map_err(Failure::new)?;
        warnings.iter().for_each(|warning| self.warn("", warning));
        report(errors)?;
        manifest.charts().for_each(|chart| self.secrets.learn_inputs(&built.0[&chart.name], &chart.values.text));
        Ok(built)
    }

    /// The folders of a chart and its dependencies, or every error among them.
    fn fetch<'s>(&'s self, fetcher: &'s Fetcher, recipe: &'s Recipe) -> BoxFuture<'s, Result<Folders, Vec<String>>> {
        async move {
            let span = self.span(&recipe.name, Activity::Download);
            let inner = join_all(recipe.dependencies.iter().flatten().map(|inner| self.fetch(fetcher, inner)));
            let (own, inner) = tokio::join!(fetcher.fetch(&recipe.source), inner);
            let own = own.map(|folder| vec![(recipe.name.clone(), folder)]).map_err(|error| vec![about(recipe, error)]);
            let (mut folders, mut errors) = (Vec::new(), Vec::new());
            for result in inner.into_iter().chain([own]) {
                result.map_or_else(|more| errors.extend(more), |more| folders.extend(more));
            }
            span.finish(if errors.is_empty() { Ok(folders) } else { Err(errors) })
        }
        .boxed()
    }
}

fn about(recipe: &Recipe, problem: impl std::fmt::Display) -> String {
    format!("{}: Chart `{}`: {problem}", recipe.position, recipe.name)
}

fn report(errors: BTreeSet<String>) -> Result<(), Failure> {
    if errors.is_empty() {
        Ok(())
    } else {
        Err(Failure::new(listing("nothing was changed, because charts cannot be built:", errors)))
    }
}

/// Builds charts from their fetched folders, and gathers what is wrong with them.
#[derive(Default)]
struct Workshop {
    folders: HashMap<String, ChartDir>,
    shelf: Shelf,
    built: Built,
    errors: BTreeSet<String>,
    warnings: BTreeSet<String>,
}

impl Workshop {
    fn build(&mut self, recipe: &Recipe, compat: Compat, values: &Values) -> Option<()> {
        let mut chart = self.assemble(recipe, compat)?;
        if compat == Compat::Helm {
            let mut warnings = Vec::new();
            let resolved = chart::resolve(chart, values.yaml(), &mut warnings);
            chart = self.note(recipe, resolved, warnings)?;
        }
        self.built.0.insert(recipe.name.clone(), Arc::new(chart));
        Some(())
    }

    /// A chart with its listed dependencies, which follow its `compat` and not their own.
    fn assemble(&mut self, recipe: &Recipe, compat: Compat) -> Option<Chart> {
        let listed: Vec<_> = recipe.dependencies.iter().flatten().map(|inner| self.assemble(inner, compat)).collect();
        let style = match compat {
            Compat::Armada => Style::Armada(recipe.template_names),
            Compat::Helm => Style::Helm,
        };
        let subcharts = if recipe.dependencies.is_some() { Subcharts::Listed } else { Subcharts::InFolder };
        let mut warnings = Vec::new();
        let loaded = self.shelf.load(self.folders.get(&recipe.name)?, style, subcharts, &mut warnings);
        let mut chart = self.note(recipe, loaded, warnings)?;
        chart.dependencies.extend(listed.into_iter().collect::<Option<Vec<_>>>()?);
        Some(chart)
    }

    fn note(&mut self, recipe: &Recipe, result: Result<Chart, BuildError>, warnings: Vec<String>) -> Option<Chart> {
        self.warnings.extend(warnings.iter().map(|warning| about(recipe, warning)));
        result.map_err(|error| self.errors.insert(about(recipe, error))).ok()
    }
}
