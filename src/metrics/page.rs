//! A run as one HTML page.

use super::timeline::{Bar, PHASES, critical_path, phase};
use crate::apply::{Activity, Outcome, Report};

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn is_bad(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Failed | Outcome::Unknown | Outcome::Interrupted)
}

pub(super) fn render(report: &Report, bars: &[Bar], summary: &str) -> String {
    let title = format!("Apply {}", escape(&report.manifest));
    let verdict = if report.error.is_some() { r#"<b class="bad">Failed</b> after"# } else { "<b>Succeeded</b> in" };
    let ended = jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S UTC");
    let summary: String = summary.lines().map(|line| format!("<p>{}</p>\n", escape(line))).collect();
    let warnings: String = report.warnings.iter().map(|text| format!("<p>{}</p>\n", escape(text))).collect();
    let sections = [
        ("Failures", failures(report)),
        ("Timeline", timeline(report, bars)),
        ("Releases", releases(report)),
        ("Warnings", warnings),
    ];
    let section = |(heading, body): &(&str, String)| format!("<h2>{heading}</h2>\n{body}");
    let sections: String = sections.iter().filter(|(_, body)| !body.is_empty()).map(section).collect();
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="windlass {version}">
<title>{title}</title>
<style>
{style}</style>
<h1>{title}</h1>
<p>{verdict} {seconds:.1} s <span class="dim">&middot; ended {ended}</span></p>
{summary}{sections}</html>
"#,
        version = env!("CARGO_PKG_VERSION"),
        style = include_str!("page.css"),
        seconds = report.seconds,
    )
}

fn failures(report: &Report) -> String {
    let charts = report.charts.iter().map(|chart| (chart.chart.as_str(), chart.outcome, &chart.reason));
    let others =
        report.cleanup.iter().chain(&report.rollback).map(|one| (one.release.as_str(), one.outcome, &one.reason));
    let mut causes: Vec<_> = charts
        .chain(others)
        .filter(|(_, outcome, _)| is_bad(*outcome))
        .map(|(name, _, reason)| (name, reason))
        .collect();
    // The run's own message usually only repeats theirs.
    let said =
        |line: &str| causes.iter().flat_map(|(_, reason)| reason.lines()).any(|known| line.ends_with(known.trim()));
    let own = report.error.as_ref().filter(|error| !error.message.lines().all(said));
    causes.extend(own.map(|error| ("The run", &error.message)));
    causes.iter().map(|(name, cause)| format!("<h3>{}</h3>\n<pre>{}</pre>\n", escape(name), escape(cause))).collect()
}

fn timeline(report: &Report, bars: &[Bar]) -> String {
    let total = bars.iter().map(Bar::end).fold(0.0, f64::max);
    if total == 0.0 {
        return String::new();
    }
    let draw = |bar: &Bar| {
        let name = match bar.activity {
            Activity::Lock => "lock",
            Activity::Handle { .. } => "other",
            activity => phase(activity)?,
        };
        let (left, width) = (100.0 * bar.start / total, 100.0 * bar.seconds / total);
        let (failed, tip) = match (bar.is_turn(), bar.failed) {
            (true, _) => ("", "in all"),
            (false, failed) => (if failed { " failed" } else { "" }, name),
        };
        Some(format!(
            r#"<i class="{name}{failed}" style="left:{left:.2}%;width:{width:.2}%" title="{tip}: {:.2} s{failed}"></i>"#,
            bar.seconds
        ))
    };
    let track = |chart: &str| {
        // A turn ends after its phases, and has to be drawn beneath them.
        let drawn: String = bars.iter().rev().filter(|bar| bar.chart == chart).filter_map(draw).collect();
        format!(r#"<td class="track">{drawn}</td></tr>"#) + "\n"
    };
    let (mut rows, mut group, critical) = (String::new(), None, critical_path(bars));
    if bars.iter().any(|bar| bar.activity == Activity::Lock) {
        rows += &format!(r#"<tr><td class="dim" colspan="3">the lock</td>{}"#, track(""));
    }
    for chart in &report.charts {
        if group.replace(&chart.group) != Some(&chart.group) {
            rows += &format!(r#"<tr class="group"><th colspan="4">Group {}</th></tr>"#, escape(&chart.group));
        }
        let mark = if critical.iter().any(|turn| turn.chart == chart.chart) { r#" class="critical""# } else { "" };
        let (name, outcome) = (escape(&chart.chart), outcome(chart.outcome));
        rows += &format!(r#"<tr><td{mark}>{name}</td>{outcome}<td class="number">{:.1}</td>"#, chart.seconds);
        rows += &track(&chart.chart);
    }
    let key = |name: &&str| format!(r#"<span><i class="{name}"></i>{name}</span>"#);
    let legend: String = PHASES.iter().chain(&["lock", "other"]).map(key).collect();
    format!(
        r#"<p class="legend">{legend}<span class="dim">Bold charts are on the critical path.</span></p>
<table class="timeline"><thead><tr><th>Chart</th><th>Outcome</th><th>Seconds</th><th class="track">{}</th></tr></thead>
{rows}</table>
"#,
        axis(total)
    )
}

/// Marks at round numbers of seconds.
fn axis(total: f64) -> String {
    let power = (total / 6.0).log10().floor();
    let steps = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * 10_f64.powf(power));
    let step = steps.into_iter().find(|step| total / step <= 6.0).unwrap_or(total);
    let decimals = (-step.log10().floor()).max(0.0) as usize;
    let marks = (0..7).map(|number| f64::from(number) * step).filter(|at| *at < 0.94 * total);
    marks.map(|at| format!(r#"<span style="left:{:.2}%">{at:.decimals$} s</span>"#, 100.0 * at / total)).collect()
}

fn outcome(outcome: Outcome) -> String {
    format!("<td{}>{outcome}</td>", if is_bad(outcome) { r#" class="bad""# } else { "" })
}

fn releases(report: &Report) -> String {
    let charts = report.charts.iter().map(|chart| (&chart.release, chart.outcome, chart.revision, &chart.reason));
    let others =
        report.cleanup.iter().chain(&report.rollback).map(|one| (&one.release, one.outcome, None, &one.reason));
    let row = |(release, result, revision, reason): (&String, Outcome, Option<i32>, &String)| {
        let reason = escape(reason.lines().next().unwrap_or_default().trim_end_matches(':'));
        let revision = revision.map(|number| number.to_string()).unwrap_or_default();
        format!("<tr><td>{}</td>{}<td>{revision}</td><td>{reason}</td></tr>\n", escape(release), outcome(result))
    };
    match charts.chain(others).map(row).collect::<String>() {
        rows if rows.is_empty() => rows,
        rows => format!(
            "<table><thead><tr><th>Release</th><th>Outcome</th><th>Revision</th><th>Reason</th></tr></thead>\n{rows}</table>\n"
        ),
    }
}
