//! Decides whether a path stays inside a root.

use std::fs;
use std::path::{Component, Path, PathBuf};

/// More links than any kernel follows in one path.
const MAX_HOPS: usize = 64;

/// Whether following `path` from `root`, links included, steps outside `root` at any point.
///
/// Unlike `canonicalize`, this judges dangling links too, and never looks at anything outside. A loop leads nowhere,
/// so it does not escape.
pub(super) fn escapes(root: &Path, path: &Path) -> bool {
    let mut here = PathBuf::new();
    let mut ahead = path.to_owned();
    let mut hops = 0;
    loop {
        let mut parts = ahead.components();
        let Some(part) = parts.next() else { return false };
        let mut rest = parts.as_path().to_owned();
        match part {
            Component::Prefix(_) | Component::RootDir => return true,
            Component::CurDir => {}
            Component::ParentDir if here.pop() => {}
            Component::ParentDir => return true,
            Component::Normal(name) => match fs::read_link(root.join(&here).join(name)) {
                Ok(_) if hops == MAX_HOPS => return false,
                Ok(target) => {
                    hops += 1;
                    rest = target.join(rest);
                }
                Err(_) => here.push(name),
            },
        }
        ahead = rest;
    }
}
