//! Reads `armada.conf`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use windlass::apply::TillerOptions;
use windlass::source::FetchOptions;

/// The file's settings laid over the defaults. Flags are laid over these.
#[derive(Default)]
pub struct Config {
    pub tiller: TillerOptions,
    pub fetch: FetchOptions,
}

impl Config {
    /// A file that was named has to exist; the default one need not.
    pub fn read(named: Option<&Path>) -> Result<Self, String> {
        let folder = std::env::var_os("OS_ARMADA_CONFIG_DIR").map_or_else(|| "/etc/armada".into(), PathBuf::from);
        let path = named.map_or_else(|| folder.join("armada.conf"), Path::to_owned);
        match std::fs::read(&path) {
            Ok(bytes) => Self::parse(&windlass::decode_text(&bytes, &path.display().to_string())?, &path),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && named.is_none() => Ok(Self::default()),
            Err(error) => Err(format!("{}: cannot read: {error}", path.display())),
        }
    }

    fn parse(text: &str, path: &Path) -> Result<Self, String> {
        let (mut config, mut errors) = (Self::default(), Vec::new());
        for entry in entries(text) {
            let result =
                entry.map_err(|line| (line, "expected `[section]` or `name = value`".to_owned())).and_then(|entry| {
                    let applies = entry.section.eq_ignore_ascii_case("DEFAULT") && !entry.value.is_empty();
                    if applies { config.set(entry.name, entry.value) } else { Ok(()) }
                        .map_err(|problem| (entry.line, format!("`{}` {problem}", entry.name)))
                });
            errors.extend(result.err().map(|(line, problem)| format!("{}:{line}: {problem}", path.display())));
        }
        if errors.is_empty() { Ok(config) } else { Err(errors.join("\n")) }
    }

    /// Unknown names are passed over, since the file also configures Armada's libraries.
    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let seconds = || {
            value
                .parse::<u32>()
                .map(|seconds| Duration::from_secs(seconds.into()))
                .map_err(|_| "must be a whole number of seconds")
        };
        let (tiller, fetch) = (&mut self.tiller, &mut self.fetch);
        match name.to_ascii_lowercase().as_str() {
            "tiller_host" => tiller.host = Some(value.into()),
            "tiller_port" => tiller.port = value.parse().map_err(|_| "must be a port number")?,
            "tiller_namespace" => tiller.namespace = value.into(),
            "tiller_pod_labels" => tiller.pod_labels = value.into(),
            "lock_acquire_timeout" => tiller.lock.acquire_timeout = seconds()?,
            "lock_acquire_delay" => tiller.lock.acquire_delay = seconds()?,
            "lock_update_interval" => tiller.lock.update_interval = seconds()?,
            "lock_expiration" => tiller.lock.expiration = seconds()?,
            "certs" => fetch.ca_file = Some(value.into()),
            "ssh_key_path" => fetch.ssh_key = Some(value.into()),
            _ => {}
        }
        Ok(())
    }
}

struct Entry<'a> {
    line: usize,
    section: &'a str,
    name: &'a str,
    value: &'a str,
}

/// The settings of an INI file in oslo.config's dialect, or the numbers of the lines that are not.
///
/// INI crates keep no line numbers. An indented line that is no setting continues a value; none that we read has one.
fn entries(text: &str) -> Vec<Result<Entry<'_>, usize>> {
    let (mut found, mut section) = (Vec::new(), "DEFAULT");
    for (raw, line) in text.split_terminator(if text.contains('\n') { '\n' } else { '\r' }).zip(1..) {
        let content = raw.trim();
        if let Some(name) = content.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            section = name.trim();
        } else if content.is_empty() || content.starts_with(['#', ';']) {
        } else if let Some((name, value)) = content.split_once(['=', ':']) {
            let value = value.trim();
            let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
            found.push(Ok(Entry { line, section, name: name.trim(), value: unquoted.unwrap_or(value) }));
        } else if !raw.starts_with([' ', '\t']) {
            found.push(Err(line));
        }
    }
    found
}
