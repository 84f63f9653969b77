//! Which quotes libyaml picks for a string.

use super::scalar;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Plain,
    Single,
    Double,
}

pub(super) fn has_line_break(text: &str) -> bool {
    text.contains(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'])
}

/// The plainest style in which PyYAML would read `text` back as the same string.
pub(super) fn choose(text: &str) -> Style {
    let printable = text.bytes().all(|byte| byte == b'\n' || (b' '..=b'~').contains(&byte));
    if !printable || text.contains(" \n") || text.contains("\n ") {
        return Style::Double;
    }
    let looks_like_syntax = text.starts_with(|c| "#,[]{}&*!|>'\"%@` ".contains(c))
        || ["---", "...", "- ", "? "].iter().any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([':', ' '])
        || [": ", " #", "\n"].iter().any(|part| text.contains(part));
    if looks_like_syntax || scalar::implicit_tag(text) != "str" { Style::Single } else { Style::Plain }
}

/// Appends `c` as it is written between double quotes.
pub(super) fn push_escaped(out: &mut String, c: char) {
    let short = match c {
        '\0' => '0',
        '\x07' => 'a',
        '\x08' => 'b',
        '\t' => 't',
        '\n' => 'n',
        '\x0b' => 'v',
        '\x0c' => 'f',
        '\r' => 'r',
        '\x1b' => 'e',
        '"' | '\\' => c,
        '\u{85}' => 'N',
        '\u{a0}' => '_',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        ' '..='~' => return out.push(c),
        ..='\u{ff}' => return out.push_str(&format!("\\x{:02X}", u32::from(c))),
        '\u{100}'..='\u{ffff}' => return out.push_str(&format!("\\u{:04X}", u32::from(c))),
        _ => return out.push_str(&format!("\\U{:08X}", u32::from(c))),
    };
    out.extend(['\\', short]);
}
