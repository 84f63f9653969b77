//! Reads `armada.conf`.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use windlass::apply::{Failure, TillerOptions};
use windlass::server::{Keystone, KeystoneOptions, SetupError};
use windlass::source::{FetchOptions, TokenSource};

const MAX_BYTES: u64 = 1 << 20;

/// The file's settings laid over the defaults. Flags are laid over these.
#[derive(Default)]
pub struct Config {
    pub tiller: TillerOptions,
    pub fetch: FetchOptions,
    pub keystone: KeystoneOptions,
    /// Where the file is, or would be.
    folder: PathBuf,
    policy_file: Option<PathBuf>,
    policy_folders: Vec<PathBuf>,
}

/// Set up at the first `deckhand+http` reference, so that a fault in its section stops no other command.
struct Login(KeystoneOptions, OnceLock<Result<Keystone, SetupError>>);

impl std::fmt::Debug for Login {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Login")
    }
}

#[async_trait::async_trait]
impl TokenSource for Login {
    async fn token(&self) -> Result<String, String> {
        self.1.get_or_init(|| Keystone::new(&self.0)).as_ref().map_err(ToString::to_string)?.token().await
    }
}

impl Config {
    /// A file that was named has to exist; the default one need not.
    pub fn read(named: Option<&Path>) -> Result<Self, String> {
        let folder = std::env::var_os("OS_ARMADA_CONFIG_DIR").map_or_else(|| "/etc/armada".into(), PathBuf::from);
        let path = named.map_or_else(|| folder.join("armada.conf"), Path::to_owned);
        let mut bytes = Vec::new();
        let config = match std::fs::File::open(&path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        {
            Ok(size) if size as u64 > MAX_BYTES => {
                Err(format!("{}: larger than the limit of {} MiB", path.display(), MAX_BYTES >> 20))
            }
            Ok(_) => Self::parse(&windlass::decode_text(&bytes, &path.display().to_string())?, &path),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && named.is_none() => Ok(Self::default()),
            Err(error) => Err(format!("{}: cannot read: {error}", path.display())),
        };
        let mut config = Self { folder: path.parent().map_or(folder, Path::to_owned), ..config? };
        if config.keystone.contains_key("auth_url") {
            config.fetch.login = Some(Arc::new(Login(config.keystone.clone(), OnceLock::new())));
        }
        Ok(config)
    }

    /// The files that oslo.policy would read, in its order. One that was named has to exist.
    pub fn policy_files(&self) -> Result<Vec<PathBuf>, Failure> {
        let usual = ["policy.yaml", "policy.json"].map(|name| self.folder.join(name));
        let main = self.policy_file.as_ref().map(|file| self.folder.join(file));
        let mut files = Vec::from_iter(main.or_else(|| usual.into_iter().find(|file| file.exists())));
        let folders = if self.policy_folders.is_empty() { &vec!["policy.d".into()] } else { &self.policy_folders };
        for folder in folders.iter().map(|folder| self.folder.join(folder)).filter(|folder| folder.exists()) {
            let entries = std::fs::read_dir(&folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let mut entries =
                entries.map_err(|error| Failure::new(format!("{}: cannot read: {error}", folder.display())))?;
            entries.retain(|entry| entry.path().is_file() && !entry.file_name().as_encoded_bytes().starts_with(b"."));
            entries.sort_by_key(std::fs::DirEntry::file_name);
            files.extend(entries.iter().map(std::fs::DirEntry::path));
        }
        Ok(files)
    }

    fn parse(text: &str, path: &Path) -> Result<Self, String> {
        let (mut config, mut errors) = (Self::default(), Vec::new());
        for entry in entries(text) {
            let result =
                entry.map_err(|line| (line, "expected `[section]` or `name = value`".to_owned())).and_then(|entry| {
                    config.take(&entry).map_err(|problem| (entry.line, format!("`{}` {problem}", entry.name)))
                });
            errors.extend(result.err().map(|(line, problem)| format!("{}:{line}: {problem}", path.display())));
        }
        if errors.is_empty() { Ok(config) } else { Err(errors.join("\n")) }
    }

    fn take(&mut self, &Entry { section, name, value, .. }: &Entry<'_>) -> Result<(), &'static str> {
        match (section.to_ascii_lowercase().as_str(), name.to_ascii_lowercase().as_str()) {
            _ if value.is_empty() => return Ok(()),
            ("default", known) if self.set(known, value)? => {}
            // oslo.config spells a dollar sign twice.
            ("keystone_authtoken", _) => _ = self.keystone.insert(name.into(), value.replace("$$", "$")),
            ("oslo_policy", "policy_file") => self.policy_file = Some(value.into()),
            ("oslo_policy", "policy_dirs") => self.policy_folders.push(value.into()),
            _ => return Ok(()),
        }
        // Obeying such a line, or not, could each lead to the wrong Tiller.
        if name.contains(|c: char| c.is_ascii_uppercase()) {
            return Err("is in the wrong case, so Armada ignores it; write it in lower case, or remove the line");
        }
        Ok(())
    }

    /// Tells whether the name is known. Others are passed over, since the file also configures Armada's libraries.
    fn set(&mut self, name: &str, value: &str) -> Result<bool, &'static str> {
        let seconds = || {
            value
                .parse::<u32>()
                .map(|seconds| Duration::from_secs(seconds.into()))
                .map_err(|_| "must be a whole number of seconds")
        };
        let (tiller, fetch) = (&mut self.tiller, &mut self.fetch);
        match name {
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
            _ => return Ok(false),
        }
        Ok(true)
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
    for (raw, line) in text.lines().zip(1..) {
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
