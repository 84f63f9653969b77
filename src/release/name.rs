//! The names that a release can be stored under.

/// Whether `text` has only lower-case letters, digits and inner dashes.
pub(crate) fn is_dns_label(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !text.is_empty() && text.chars().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}

/// Why no release can be called `name`. Tiller would create its objects, store nothing and report success.
pub(crate) fn name_problem(name: &str) -> Option<String> {
    if name.len() > 53 {
        Some(format!("the release name `{name}` is longer than 53 characters"))
    } else if !name.split('.').all(is_dns_label) {
        Some(format!(
            "the release name `{}` cannot be stored: use lower-case letters, digits, and inner dashes or dots",
            name.escape_debug()
        ))
    } else {
        None
    }
}
