//! Writes files so that a reader, or a crash, finds the old content or the new.

use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write as _};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;

use tempfile::NamedTempFile;

/// The folder that holds `path`.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A temporary file that can take the place of `path`.
pub(crate) fn draft_beside(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(path))
}

/// Returns once the content is on disk.
pub(crate) fn replace(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let mut draft = draft_beside(path, mode)?;
    draft.write_all(content)?;
    draft.as_file().sync_data()?;
    draft.persist(path).map(drop).map_err(|failed| failed.error)
}

/// The same for content that holds secrets. Missing folders are made, and only the owner may enter them.
pub(crate) fn replace_private(path: &Path, content: &[u8]) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder_of(path))?;
    replace(path, content, 0o600)
}
