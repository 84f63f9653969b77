//! Reads a request's parameters, and turns them into the library's options.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::ValueEnum;

use super::routes::{Kind, Route};
use crate::apply::{ApplyOptions, Permits, RollbackOptions, Selection};
use crate::source::FetchOptions;

/// Checked parameters. Of a repeated one that is no list, the last counts.
pub(super) struct Query(HashMap<&'static str, Vec<String>>);

/// Armada's spellings.
fn boolean(text: &str) -> Option<bool> {
    match text {
        "" | "true" | "True" | "t" | "yes" | "y" | "1" | "on" => Some(true),
        "false" | "False" | "f" | "no" | "n" | "0" | "off" => Some(false),
        _ => None,
    }
}

fn number(text: &str) -> Option<u32> {
    text.parse().ok()
}

impl Query {
    /// Unknown names are errors if `strict`, so that a client which is newer than the server loses no option.
    pub fn parse(route: Route, text: &str, strict: bool) -> Result<Self, String> {
        let mut values = HashMap::<_, Vec<_>>::new();
        for (name, value) in url::form_urlencoded::parse(text.as_bytes()) {
            let (name, kind) = match route.parameters().find(|(known, ..)| *known == name) {
                Some((name, kind, _)) => (name, kind),
                None if strict => return Err(format!("this server does not know the parameter {name:?}")),
                // Passing over this one would turn a rehearsal into a rollout.
                None if name == "dry_run" && boolean(&value) != Some(false) => {
                    return Err("there is no `dry_run`; use the route `plan`".into());
                }
                None => continue,
            };
            let expected = match kind {
                Kind::Flag if boolean(&value).is_none() => "true or false".into(),
                Kind::Number if number(&value).is_none() => "a whole number, 0 or more".into(),
                _ if name == "context" && value.find('=').is_none_or(|at| at == 0) => "KEY=VALUE".into(),
                Kind::Choice(choices) if !choices.contains(&&*value) => format!("one of {}", choices.join(", ")),
                _ => {
                    values.entry(name).or_default().push(value.into_owned());
                    continue;
                }
            };
            return Err(format!("the parameter `{name}` must be {expected}"));
        }
        Ok(Self(values))
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.last().map(String::as_str)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.text(name).and_then(boolean).unwrap_or_default()
    }

    /// 0 stands for the default.
    fn positive(&self, name: &str) -> Option<u32> {
        self.text(name).and_then(number).filter(|&number| number > 0)
    }

    fn timeout(&self) -> Option<Duration> {
        self.positive("timeout").map(|seconds| Duration::from_secs(seconds.into()))
    }

    fn list(&self, name: &str) -> Vec<String> {
        self.0.get(name).into_iter().flatten().flat_map(|joined| joined.split(',')).map(Into::into).collect()
    }

    fn pairs(&self, name: &str) -> impl Iterator<Item = (&str, &str)> {
        self.0.get(name).into_iter().flatten().filter_map(|pair| pair.split_once('='))
    }

    fn choice<T: ValueEnum>(&self, name: &str) -> Option<T> {
        T::from_str(self.text(name)?, false).ok()
    }

    /// Whatever is not named here stays forbidden.
    pub fn permits(&self) -> Permits {
        Permits {
            data_loss: self.flag("allow_data_loss"),
            sweeping_cleanup: self.flag("yes"),
            take_ownership: self.flag("take_ownership"),
            older_version: self.flag("allow_older"),
            any_size: self.flag("skip_size_check"),
            ..Permits::default()
        }
    }

    pub fn apply_options(&self, fetch: &FetchOptions) -> ApplyOptions {
        ApplyOptions {
            selection: Selection { only: self.list("only"), skip: self.list("skip") },
            fetch: fetch.clone(),
            timeout: self.timeout(),
            sequenced: self.flag("wait"),
            concurrency: self.positive("concurrency").and_then(|count| NonZeroUsize::new(count as usize)),
            cleanup: self.flag("enable_chart_cleanup"),
            skip_pre_upgrade: self.flag("disable_update_pre"),
            force_upgrade: self.flag("force_upgrade"),
            fail_fast: self.flag("fail_fast"),
            on_failed: self.choice("on_failed").unwrap_or_default(),
            rollback_on_failure: self.choice("rollback_on_failure"),
            until: self.text("until").map(Into::into),
            context: self.pairs("context").map(|(key, value)| (key.into(), value.into())).collect(),
            permits: self.permits(),
            ..ApplyOptions::default()
        }
    }

    pub fn rollback_options(&self) -> RollbackOptions {
        RollbackOptions {
            revision: self.positive("version").map(|number| i32::try_from(number).unwrap_or(i32::MAX)),
            timeout: self.timeout().unwrap_or(RollbackOptions::default().timeout),
            wait: self.flag("wait"),
            hooks: !self.flag("no_hooks"),
            force: self.flag("force"),
            recreate_pods: self.flag("recreate_pods"),
        }
    }
}
