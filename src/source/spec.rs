//! Where a chart comes from, as a Chart document states it.

/// A Chart document's `source`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// What to fetch. Equal origins are fetched once.
    pub origin: Origin,
    /// The chart's folder within the origin.
    pub subpath: String,
}

/// A folder, archive or repository that holds charts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// A folder, relative to the working directory.
    Local {
        /// The folder's path.
        path: std::path::PathBuf,
    },
    /// A tar archive, plain or compressed.
    Tar {
        /// An http(s) or `file://` URL, or a path.
        location: Location,
        /// The digest that the archive must have, as 64 lower-case hexadecimal digits.
        sha256: Option<String>,
        /// An HTTP proxy.
        proxy: Option<Location>,
    },
    /// A git repository at one reference.
    Git {
        /// Anything that `git clone` takes over http(s), ssh or git, or a path.
        location: Location,
        /// A branch, tag, commit id or full reference.
        reference: String,
        /// An HTTP proxy.
        proxy: Option<Location>,
        /// Whether to offer the configured ssh key (`auth_method: ssh`).
        ssh_key: bool,
    },
}

/// A URL or path that may hold credentials. `Display` and `Debug` hide them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Location(String);

impl Location {
    /// Wraps the text as it is.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The text with its credentials.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Some((scheme, rest)) = self.0.split_once("://") else { return f.write_str(&self.0) };
        // A password may hold an unescaped `/` or `?`, so everything up to the last `@` is suspect.
        let (user, rest) = rest.rsplit_once('@').map_or(("", rest), |(_, rest)| ("***@", rest));
        let (rest, query) = rest.split_once('?').map_or((rest, ""), |(rest, _)| (rest, "?***"));
        write!(f, "{scheme}://{user}{rest}{query}")
    }
}

impl std::fmt::Debug for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "\"{self}\"")
    }
}
