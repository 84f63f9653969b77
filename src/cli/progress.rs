//! Shows a run's events: a live line for each chart on a terminal, and plain log lines elsewhere.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use windlass::apply::{Activity, Event};

use super::output;

/// Charts beyond this many get no live line, so that the display fits a screen.
const MAX_LINES: usize = 20;

pub struct Progress {
    terminal: Option<MultiProgress>,
    debug: bool,
    /// For each chart at work, its latest text and its line if it has one.
    charts: Mutex<HashMap<String, (String, Option<ProgressBar>)>>,
}

impl Progress {
    pub fn new(debug: bool) -> Self {
        let live =
            std::io::stderr().is_terminal() && !debug && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        Self { terminal: live.then(MultiProgress::new), debug, charts: Mutex::default() }
    }

    pub fn show(&self, event: &Event<'_>) {
        match *event {
            Event::Group { name, charts, sequenced } => {
                let how = if charts == 1 {
                    "1 chart".into()
                } else {
                    format!("{charts} charts {}", if sequenced { "in sequence" } else { "in parallel" })
                };
                self.line("", &style(format!("group {name}: {how}")).for_stderr().bold().to_string());
            }
            Event::Started { chart, activity: Activity::Download, .. } if self.terminal.is_some() => {
                self.update(chart, "fetching")
            }
            Event::Started { chart, activity: Activity::Handle { .. }, .. } if self.terminal.is_some() => {
                self.update(chart, "deciding")
            }
            Event::Started { chart, activity: Activity::Test { .. }, .. } if self.terminal.is_some() => {
                self.update(chart, "testing")
            }
            Event::Ended { chart, activity, took, failed, .. } => {
                if self.debug {
                    self.line(
                        chart,
                        &format!("{activity:?} {} after {took:.1?}", if failed { "failed" } else { "ended" }),
                    );
                }
                if matches!(activity, Activity::Download | Activity::Handle { .. }) {
                    self.remove(chart);
                }
            }
            Event::Step { chart, text }
                if self.terminal.is_some() && (text.starts_with("installing") || text.starts_with("upgrading")) =>
            {
                self.update(chart, text)
            }
            Event::Step { chart, text } => self.line(chart, text),
            Event::Progress { chart: "", text } => self.line("", text),
            Event::Progress { chart, text } => self.update(chart, text),
            Event::Warning { chart, text } => self.warn(chart, text),
            Event::Finished(report) => {
                self.line(
                    &report.chart,
                    &format!("{} in {:.1} s", output::outcome(report.outcome).for_stderr(), report.seconds),
                );
            }
            _ => {}
        }
    }

    pub fn warn(&self, chart: &str, text: &str) {
        self.line(chart, &format!("{} {text}", style("warning:").for_stderr().yellow()));
    }

    /// A line that stays.
    pub fn line(&self, chart: &str, text: &str) {
        let line = if chart.is_empty() { text.to_owned() } else { format!("[{chart}] {text}") };
        match &self.terminal {
            Some(terminal) => terminal.suspend(|| output::log(&line)),
            None => output::log(&format!("{} {line}", jiff::Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ"))),
        }
    }

    fn update(&self, chart: &str, text: &str) {
        let mut charts = self.charts.lock().unwrap_or_else(PoisonError::into_inner);
        let lines = charts.values().filter(|(_, bar)| bar.is_some()).count();
        let (latest, bar) = charts.entry(chart.into()).or_default();
        if latest == text {
            return;
        }
        text.clone_into(latest);
        let Some(terminal) = &self.terminal else { return self.line(chart, text) };
        if bar.is_none() && lines < MAX_LINES {
            let look = ProgressStyle::with_template("{spinner} {elapsed:>3} [{prefix}] {wide_msg}")
                .unwrap_or_else(|_| ProgressStyle::default_spinner());
            let new =
                bar.insert(terminal.add(ProgressBar::new_spinner().with_style(look).with_prefix(chart.to_owned())));
            new.enable_steady_tick(Duration::from_millis(120));
        }
        bar.iter().for_each(|bar| bar.set_message(text.replace('\n', " ")));
    }

    fn remove(&self, chart: &str) {
        let removed = self.charts.lock().unwrap_or_else(PoisonError::into_inner).remove(chart);
        removed.and_then(|(_, bar)| bar).iter().for_each(ProgressBar::finish_and_clear);
    }

    /// Takes every live line off the screen.
    pub fn clear(&self) {
        let mut charts = self.charts.lock().unwrap_or_else(PoisonError::into_inner);
        charts.drain().filter_map(|(_, (_, bar))| bar).for_each(|bar| bar.finish_and_clear());
    }
}
