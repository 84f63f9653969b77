//! Which clients and charts suit the version that the sandbox reports.

use std::sync::LazyLock;

use regex::Regex;

use crate::tiller::version::Version;

/// [`super::VERSION`] in numbers.
const OURS: (u32, u32, u32) = (2, 17, 0);

/// Judges the version header of a call.
pub(super) fn accepts_client(header: &str) -> bool {
    header.ends_with("unreleased")
        || Version::parse(header)
            .is_some_and(|client| !client.prerelease && client.major == OURS.0 && client.minor <= OURS.1)
}

/// Judges a chart's `tillerVersion`. One that cannot be parsed is not satisfied.
pub(super) fn satisfies(constraint: &str) -> bool {
    let all = |terms: &str| {
        terms.split(',').try_fold(true, |so_far, term| {
            let holds = match term.split_once(" - ") {
                Some((low, high)) => holds(&format!(">={low}"))? & holds(&format!("<={high}"))?,
                None => holds(term)?,
            };
            Some(so_far && holds)
        })
    };
    constraint.split("||").try_fold(false, |so_far, terms| Some(all(terms)? || so_far)).unwrap_or(false)
}

/// One comparison, with the rules for wildcards of the SemVer library in Helm 2.
fn holds(term: &str) -> Option<bool> {
    static TERM: LazyLock<Regex> = LazyLock::new(|| {
        let part = "([0-9]+|[xX*])";
        Regex::new(&format!(r"^([<>=!~^]*)\s*v?{part}(?:\.{part})?(?:\.{part})?(-[\w.-]+)?(?:\+[\w.-]+)?$"))
            .expect("a fixed, valid pattern")
    });
    let parts = TERM.captures(term.trim())?;
    let number = |index| parts.get(index).and_then(|part| part.as_str().parse::<u32>().ok());
    let (major, minor) = (number(2), number(2).and(number(3)));
    let wild = minor.is_none() || (parts.get(4).is_some() && number(4).is_none());
    let bound = (major.unwrap_or(0), minor.unwrap_or(0), minor.and(number(4)).unwrap_or(0));
    // A pre-release sorts before the release with the same numbers.
    let order = (OURS, true).cmp(&(bound, parts.get(5).is_none()));
    let same_series = OURS.0 == bound.0 && minor.is_none_or(|minor| minor == OURS.1);
    let tilde = order.is_ge() && (major.is_none() || same_series);
    Some(match parts.get(1)?.as_str() {
        "" | "=" if wild => tilde,
        "" | "=" => order.is_eq(),
        "!=" if wild => !same_series,
        "!=" => order.is_ne(),
        ">" => order.is_gt(),
        ">=" | "=>" => order.is_ge(),
        "<" | "<=" | "=<" if wild => OURS.0 <= bound.0 && minor.is_none_or(|minor| OURS.1 <= minor),
        "<" => order.is_lt(),
        "<=" | "=<" => order.is_le(),
        "~" | "~>" => tilde,
        "^" => order.is_ge() && OURS.0 == bound.0,
        _ => return None,
    })
}
