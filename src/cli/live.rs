//! The live lines at the foot of a terminal. All that goes to standard error passes here, so that it lands above them.
//!
//! A terminal can be narrower than it says: it may have been resized, or reached through `kubectl exec` or a serial
//! line. So nothing here depends on its width. Wrapping is off while the lines are drawn, and the cursor rests on the
//! first of them.

use std::io::Write;
use std::sync::{LazyLock, Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

use indexmap::IndexMap;

const MAX_LINES: usize = 20;
const TICK: Duration = Duration::from_millis(120);
const SPINNER: [char; 8] = ['⠁', '⠂', '⠄', '⡀', '⢀', '⠠', '⠐', '⠈'];

const ERASE_BELOW: &str = "\r\x1b[J";
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

#[derive(Default)]
struct Screen {
    /// For each chart at work, when it began and its latest text.
    charts: IndexMap<String, (Instant, String)>,
    drawn: bool,
}

fn screen() -> MutexGuard<'static, Screen> {
    static SCREEN: LazyLock<Mutex<Screen>> = LazyLock::new(Mutex::default);
    SCREEN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Screen {
    /// Replaces the live lines with text that stays, and draws them again below it.
    fn paint(&mut self, lasting: &[u8]) {
        let mut bytes = Vec::from(if self.drawn { ERASE_BELOW } else { "" });
        bytes.extend(lasting);
        self.drawn = !self.charts.is_empty();
        if self.drawn {
            let lines = self.lines();
            bytes.extend(format!("{WRAP_OFF}{}{WRAP_ON}\n\x1b[{}A", lines.join("\n"), lines.len()).bytes());
        }
        _ = std::io::stderr().write_all(&bytes);
    }

    fn lines(&self) -> Vec<String> {
        let (rows, columns) = console::Term::stderr().size();
        let room = usize::from(rows).saturating_sub(1).clamp(1, MAX_LINES);
        let shown = if self.charts.len() > room { room - 1 } else { room };
        let line = |(chart, (began, text)): (&String, &(Instant, String))| {
            let age = began.elapsed();
            let spinner = SPINNER[(age.as_millis() / TICK.as_millis()) as usize % SPINNER.len()];
            format!("{spinner} {:>3}s [{chart}] {text}", age.as_secs()).replace(char::is_control, " ")
        };
        let rest = (self.charts.len() > shown).then(|| format!("  {} more at work", self.charts.len() - shown));
        let lines = self.charts.iter().take(shown).map(line).chain(rest);
        lines.map(|line| console::truncate_str(&line, columns.into(), "…").into_owned()).collect()
    }
}

/// Shows what a chart is doing. Call it only if standard error is a terminal.
pub fn set(chart: &str, text: &str) {
    static TICKER: Once = Once::new();
    text.clone_into(&mut screen().charts.entry(chart.into()).or_insert_with(|| (Instant::now(), String::new())).1);
    TICKER.call_once(|| {
        _ = std::thread::Builder::new().spawn(|| {
            loop {
                std::thread::sleep(TICK);
                screen().paint(b"");
            }
        });
    });
}

/// Takes a chart's line away.
pub fn remove(chart: &str) {
    let mut screen = screen();
    // After the last one, a result may follow on standard output before the next tick.
    if screen.charts.shift_remove(chart).is_some() && screen.charts.is_empty() {
        screen.paint(b"");
    }
}

/// Takes every line away at once.
pub fn clear() {
    let mut screen = screen();
    screen.charts.clear();
    screen.paint(b"");
}

/// Standard error. Each write must be whole lines.
pub struct Above;

impl Write for Above {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        screen().paint(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
