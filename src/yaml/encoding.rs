//! From a file's bytes to text.

use super::{Position, SyntaxError};

/// Decodes UTF-8, or UTF-16 with a byte order mark, and drops the mark.
pub(crate) fn decode(bytes: &[u8], file: &str) -> Result<String, SyntaxError> {
    if let Some(text) = decode_utf16(bytes) {
        return Ok(text);
    }
    match std::str::from_utf8(bytes) {
        Ok(text) => Ok(text.strip_prefix('\u{feff}').unwrap_or(text).to_owned()),
        Err(error) => {
            let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count();
            let message = "this line is not valid UTF-8; save the file as UTF-8".into();
            Err(SyntaxError { position: Position { file: file.into(), line }, message })
        }
    }
}

/// The text of a file that is valid UTF-16 and starts with a byte order mark.
pub(crate) fn decode_utf16(bytes: &[u8]) -> Option<String> {
    let ([mark, pairs @ ..], []) = bytes.as_chunks::<2>() else { return None };
    let unit = match mark {
        [0xFF, 0xFE] => u16::from_le_bytes,
        [0xFE, 0xFF] => u16::from_be_bytes,
        _ => return None,
    };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}
