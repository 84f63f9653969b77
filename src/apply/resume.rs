//! The command that goes on from a checkpoint.

use crate::secrets::{MASK, Secrets};

/// The words of the command that started a run. `Debug` hides them.
#[derive(Clone, Default)]
pub struct CommandLine(pub Vec<String>);

impl std::fmt::Debug for CommandLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("CommandLine(..)")
    }
}

impl CommandLine {
    /// The same command without `--until`, masked and quoted for a shell.
    pub(super) fn resume(&self, secrets: &Secrets) -> Option<String> {
        let (mut words, mut kept) = (self.0.iter(), Vec::new());
        while let Some(word) = words.next() {
            let (flag, has_value) = word.split_once('=').map_or((word.as_str(), false), |(flag, _)| (flag, true));
            let hidden = flag == "--bearer-token" && !secrets.are_shown();
            if (hidden || flag == "--until") && !has_value {
                words.next();
            }
            if flag != "--until" {
                kept.push(quoted(&if hidden { format!("{flag}={MASK}") } else { masked(word, secrets) }));
            }
        }
        (!kept.is_empty()).then(|| kept.join(" "))
    }
}

/// A URL's query may be a signature.
fn masked(word: &str, secrets: &Secrets) -> String {
    let is_url = word.contains("://") && !secrets.are_shown();
    match word.split_once('?').filter(|_| is_url) {
        Some((address, _)) => format!("{}?{MASK}", secrets.mask(address)),
        None => secrets.mask(word),
    }
}

fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,%@+".contains(c)) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
