//! From a file's bytes to text.

use super::{Position, SyntaxError};

/// Decodes UTF-8 or UTF-16. Line ends become LF, and byte order marks are dropped.
pub(crate) fn decode(bytes: &[u8], file: &str) -> Result<String, SyntaxError> {
    let (text, fault) = match bytes {
        [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => (String::new(), Some("the file is UTF-32")),
        // Without a mark, UTF-16 shows by the zeros in its first characters.
        [0xFF, 0xFE, ..] | [1..=255, 0, _, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xFE, 0xFF, ..] | [0, 1..=255, 0, _, ..] => utf16(bytes, u16::from_be_bytes),
        _ => {
            let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (valid.to_owned(), (valid.len() < bytes.len()).then_some("this line is not valid UTF-8"))
        }
    };
    let text = tidy(text);
    let Some(fault) = fault else { return Ok(text) };
    let position = Position { file: file.into(), line: 1 + text.matches('\n').count() };
    Err(SyntaxError { position, message: format!("{fault}; save the file as UTF-8") })
}

/// The text of a file that is valid UTF-16 and starts with a byte order mark.
pub(crate) fn decode_utf16(bytes: &[u8]) -> Option<String> {
    let (text, fault) = match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => return None,
    };
    fault.is_none().then_some(text)
}

/// The text up to the first fault, and that fault.
fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> (String, Option<&'static str>) {
    let (pairs, _) = bytes.as_chunks();
    let text: String = char::decode_utf16(pairs.iter().copied().map(unit)).map_while(Result::ok).collect();
    let whole = text.encode_utf16().count() * 2 == bytes.len();
    (text, (!whole).then_some("this line is not valid UTF-16"))
}

/// A mark can start any line, since `cat` keeps that of each file.
fn tidy(mut text: String) -> String {
    if text.contains('\r') {
        text = text.replace("\r\n", "\n").replace('\r', "\n");
    }
    if text.contains('\u{feff}') {
        text = text.split_inclusive('\n').map(|line| line.trim_start_matches('\u{feff}')).collect();
    }
    text
}
