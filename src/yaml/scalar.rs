//! The types that PyYAML gives to scalars.

use std::sync::{Arc, LazyLock};

use base64::Engine as _;
use num_bigint::BigInt;
use regex::Regex;

use super::{Value, timestamp};

/// Converting digits takes quadratic time, so longer integers stay text.
const MAX_DIGITS: usize = 4300;

fn whole_text(alternatives: &[&str]) -> Regex {
    Regex::new(&format!("^(?:{})$", alternatives.join("|"))).expect("the pattern is valid")
}

static INT: LazyLock<Regex> =
    LazyLock::new(|| whole_text(&["[-+]?0(?:b[01_]+|x[0-9a-fA-F_]+|[0-7_]*)", "[-+]?[1-9][0-9_]*(?::[0-5]?[0-9])*"]));

static FLOAT: LazyLock<Regex> = LazyLock::new(|| {
    whole_text(&[
        r"(?:[-+]?[0-9][0-9_]*\.[0-9_]*|\.[0-9_]+)(?:[eE][-+][0-9]+)?",
        r"[-+]?[0-9][0-9_]*(?::[0-5]?[0-9])+\.[0-9_]*",
        r"[-+]?\.(?:inf|Inf|INF)",
        r"\.(?:nan|NaN|NAN)",
    ])
});

static GO_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    whole_text(&[
        r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?",
        "[-+]?0(?:[xX][0-9a-fA-F]+|[oO][0-7]+|[bB][01]+)",
    ])
});

/// The tag that an unquoted scalar gets.
pub(super) fn implicit_tag(text: &str) -> &'static str {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => "null",
        "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => "bool",
        "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => "bool",
        "<<" => "merge",
        "=" => "value",
        _ if !text.starts_with(|c: char| c.is_ascii_digit() || "-+.".contains(c)) => "str",
        _ if INT.is_match(text) => "int",
        _ if FLOAT.is_match(text) => "float",
        _ if timestamp::has_form(text) => "timestamp",
        _ => "str",
    }
}

/// The value of `text` under a standard tag, or `None` if it is not one of that type.
pub(super) fn construct(tag: &str, text: &str) -> Option<Value> {
    match tag {
        "str" => Some(Value::Text { text: text.into(), quoted: true }),
        "null" => Some(Value::Null),
        "bool" => match text.to_ascii_lowercase().as_str() {
            "yes" | "true" | "on" => Some(Value::Bool(true)),
            "no" | "false" | "off" => Some(Value::Bool(false)),
            _ => None,
        },
        "int" => integer(&text.replace('_', "")).map(Value::Int),
        "float" => float(&text.replace('_', "").to_ascii_lowercase()).map(Value::Float),
        "timestamp" => timestamp::parse(text).map(|time| Value::Timestamp(Arc::new(time))),
        "binary" => {
            let digits: Vec<u8> = text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect();
            base64::engine::general_purpose::STANDARD.decode(digits).ok().map(|bytes| Value::Binary(bytes.into()))
        }
        _ => None,
    }
}

/// The value of an unquoted scalar. What PyYAML recognises but cannot build, such as `2020-13-45` or `=`, stays text.
pub(super) fn resolve(text: &str) -> Value {
    let typed = Some(implicit_tag(text)).filter(|&tag| tag != "str").and_then(|tag| construct(tag, text));
    typed.unwrap_or_else(|| Value::Text { text: text.into(), quoted: false })
}

/// The value that Tiller's parser gives an unquoted scalar. It has no dates and no base 60, and more booleans and numbers.
pub(super) fn resolve_as_tiller(text: &str) -> Value {
    let typed = match (text, implicit_tag(text)) {
        ("y" | "Y" | "n" | "N", _) => Some(Value::Bool(matches!(text, "y" | "Y"))),
        (_, tag @ ("null" | "bool")) => construct(tag, text),
        // `.inf` and `.nan`.
        (_, "float") if text.ends_with(char::is_alphabetic) => construct("float", text),
        _ => go_number(text),
    };
    typed.unwrap_or_else(|| Value::Text { text: text.into(), quoted: false })
}

/// An integer if it fits 64 bits, or else a float if it fits that.
fn go_number(text: &str) -> Option<Value> {
    let is_digit = |c: char| c.is_ascii_digit();
    let is_stray = |(at, _)| !(text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit));
    match text.chars().next()? {
        '.' if !text.match_indices('_').any(is_stray) => {}
        '0'..='9' | '+' | '-' => {}
        _ => return None,
    }
    let digits = Some(text.replace('_', "").to_ascii_lowercase()).filter(|digits| GO_NUMBER.is_match(digits))?;
    let fits =
        |whole: &BigInt| i64::try_from(whole).is_ok() || (u64::try_from(whole).is_ok() && !text.starts_with('+'));
    let float = || digits.parse::<f64>().ok().filter(|number| number.is_finite()).map(Value::Float);
    integer(&digits).filter(fits).map(Value::Int).or_else(float)
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn integer(text: &str) -> Option<BigInt> {
    let (negative, digits) = split_sign(text);
    let radix = |digits: &str, radix| BigInt::parse_bytes(digits.as_bytes(), radix);
    let magnitude = if digits.len() > MAX_DIGITS {
        None
    } else if let Some(digits) = digits.strip_prefix("0b") {
        radix(digits, 2)
    } else if let Some(digits) = digits.strip_prefix("0x") {
        radix(digits, 16)
    } else if digits.starts_with('0') {
        radix(digits.strip_prefix("0o").unwrap_or(digits), 8)
    } else {
        digits.split(':').try_fold(BigInt::ZERO, |sum, part| Some(sum * 60 + radix(part, 10)?))
    }?;
    Some(if negative { -magnitude } else { magnitude })
}

fn float(text: &str) -> Option<f64> {
    let (negative, digits) = split_sign(text);
    let magnitude = match digits {
        ".inf" => f64::INFINITY,
        ".nan" => f64::NAN,
        // Summed from the right, as PyYAML does, so that rounding agrees.
        _ => {
            let add = |(sum, base): (f64, f64), part: &str| Some((sum + part.parse::<f64>().ok()? * base, base * 60.0));
            digits.rsplit(':').try_fold((0.0, 1.0), add)?.0
        }
    };
    Some(if negative { -magnitude } else { magnitude })
}

/// Python's shortest spelling, with the dot that YAML 1.1 needs.
pub(super) fn float_text(number: f64) -> String {
    if number.is_nan() {
        return ".nan".into();
    }
    if number.is_infinite() {
        return if number < 0.0 { "-.inf" } else { ".inf" }.into();
    }
    let dotted = |text: &str| if text.contains('.') { text.to_owned() } else { format!("{text}.0") };
    let shortest = format!("{number:e}");
    let Some((digits, Ok(power))) = shortest.split_once('e').map(|(digits, power)| (digits, power.parse::<i32>()))
    else {
        return shortest;
    };
    // Of two shortest spellings Python takes the even one, as Rust does only when it is told the precision.
    let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let exact = |rounded: String, other: String| if rounded.parse() == Ok(number) { rounded } else { other };
    if (-4..16).contains(&power) {
        let places = decimals.saturating_add_signed(-power as isize);
        return dotted(&exact(format!("{number:.places$}"), number.to_string()));
    }
    let scientific = exact(format!("{number:.decimals$e}"), shortest.clone());
    format!("{}e{power:+03}", dotted(scientific.split('e').next().unwrap_or(digits)))
}

/// What Tiller makes of a string that Armada sends without its quotes, if that is not a string.
pub(crate) fn retyped_by_tiller(text: &str) -> Option<&'static str> {
    match resolve_as_tiller(Some(text).filter(|text| implicit_tag(text) == "str")?) {
        Value::Bool(_) => Some("a boolean"),
        Value::Int(_) | Value::Float(_) => Some("a number"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_spelled_as_python_spells_them() {
        let cases = [
            (1e15, "1000000000000000.0"),
            (1e16, "1.0e+16"),
            (1e-4, "0.0001"),
            (1.5e-5, "1.5e-05"),
            (-0.0, "-0.0"),
            (184_234_903_527_629.0 + 0.625, "184234903527629.62"),
        ];
        for (number, text) in cases {
            assert_eq!(float_text(number), text);
        }
    }

    #[test]
    fn only_strings_that_lose_their_quotes_are_retyped() {
        for text in ["y", "N", "1e3", "1234e56", "0o7", "0X1F", "089", "-.5"] {
            assert!(retyped_by_tiller(text).is_some(), "{text}");
        }
        for text in ["yes", "123", "1.10", "0644", "1.2.3", "12:60", "1e999", "_1", "abc", ""] {
            assert!(retyped_by_tiller(text).is_none(), "{text}");
        }
    }
}
