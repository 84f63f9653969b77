//! Values as Tiller reads them: YAML by go-yaml's rules, turned into JSON.

use std::collections::HashMap;
use std::sync::LazyLock;

use base64::Engine;
use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, StrInput, Tag};
use regex::Regex;
use serde_json::Value;

use super::{Answer, Refusal, refuse};

pub(super) type Table = serde_json::Map<String, Value>;

/// Limits on what anchors and aliases may copy, in bytes of memory and in levels.
const ALIAS_BUDGET: usize = 256 << 20;
const ALIAS_DEPTH: usize = 256;

/// Reads the first document, which must be a table or empty.
pub(super) fn read(text: &str) -> Answer<Table> {
    let options = granit_parser::options! {
        block_scalar_eof_without_line_feed: true,
        block_scalar_indent_at_least_one: true,
    };
    let parser = Parser::new_from_str_with_options(text.strip_prefix('\u{feff}').unwrap_or(text), options);
    let mut reader = Reader { text, parser, anchors: HashMap::new(), budget: ALIAS_BUDGET };
    let kind = match reader.node().map_err(|cause| Refusal(format!("error converting YAML to JSON: {cause}")))? {
        None | Some(Value::Null) => return Ok(Table::new()),
        Some(Value::Object(table)) => return Ok(table),
        Some(Value::Array(_)) => "array",
        Some(Value::String(_)) => "string",
        Some(Value::Number(_)) => "number",
        Some(Value::Bool(_)) => "bool",
    };
    refuse(format!(
        "error unmarshaling JSON: while decoding JSON: \
         json: cannot unmarshal {kind} into Go value of type chartutil.Values"
    ))
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Value>,
    budget: usize,
}

impl Reader<'_> {
    /// The next node, or nothing at the end of a collection or of the text. The parser limits the nesting.
    fn node(&mut self) -> Result<Option<Value>, String> {
        let (value, anchor) = loop {
            let Some(event) = self.parser.next_event() else { return Ok(None) };
            let (event, _) = event.map_err(|error| syntax_error(self.text, &error))?;
            match event {
                Event::Scalar { value, style, anchor_id, tag, .. } => {
                    break (scalar(&value, style, tag.as_deref())?, anchor_id);
                }
                Event::SequenceStart { anchor_id, .. } => {
                    break (std::iter::from_fn(|| self.node().transpose()).collect::<Result<_, _>>()?, anchor_id);
                }
                Event::MappingStart { anchor_id, .. } => break (self.table()?.into(), anchor_id),
                Event::Alias { anchor_id, .. } => {
                    let value = self.anchors.get(&anchor_id).ok_or("yaml: an anchor's value contains itself")?;
                    charge(&mut self.budget, value, 0)?;
                    return Ok(Some(value.clone()));
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => return Ok(None),
                _ => {}
            }
        };
        if anchor != 0 {
            charge(&mut self.budget, &value, 0)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(Some(value))
    }

    fn table(&mut self) -> Result<Table, String> {
        let mut table = Table::new();
        loop {
            let merges = matches!(
                self.parser.peek(),
                Some(Ok((Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. }, _))) if value == "<<"
            );
            let Some(key) = self.node()? else { return Ok(table) };
            let value = self.node()?.unwrap_or_default();
            if merges {
                // A merge overwrites the keys above it, and in a list the first table wins.
                let sources = if let Value::Array(list) = value { list } else { vec![value] };
                for source in sources.into_iter().rev() {
                    let Value::Object(source) = source else {
                        return Err("yaml: map merge requires map or sequence of maps as the value".into());
                    };
                    table.extend(source);
                }
                continue;
            }
            let key = match key {
                Value::String(text) => text,
                Value::Bool(_) | Value::Number(_) => inline(&key),
                _ => return Err("Unsupported map key: it is null, a list or a table".into()),
            };
            table.insert(key, value);
        }
    }
}

/// Tiller's parser is a port of libyaml, as `serde_yaml`'s is, so that one is asked for the wording.
fn syntax_error(text: &str, ours: &ScanError) -> String {
    let libyaml = || {
        let error = serde_yaml::from_str::<serde::de::IgnoredAny>(text).err()?;
        let report = error.to_string();
        // Tiller counts lines from 0 in the parser's errors, and from 1 in the scanner's.
        let line = error.location()?.line().saturating_sub(usize::from(report.contains("while parsing")));
        Some((line, report.split_once(" at line ")?.0.to_owned()))
    };
    // libyaml takes quadratic time over deep nesting.
    let worded = if matches!(ours.kind(), ErrorKind::RecursionLimitExceeded) { None } else { libyaml() };
    match worded.unwrap_or_else(|| (ours.marker().line(), ours.info())) {
        (0, problem) => format!("yaml: {problem}"),
        (line, problem) => format!("yaml: line {line}: {problem}"),
    }
}

fn charge(budget: &mut usize, value: &Value, depth: usize) -> Result<(), String> {
    let text_bytes = match value {
        Value::String(text) => text.len(),
        Value::Object(table) => table.keys().map(String::len).sum(),
        _ => 0,
    };
    let left = budget.checked_sub(size_of::<Value>() + text_bytes).filter(|_| depth <= ALIAS_DEPTH);
    *budget = left.ok_or("yaml: document contains excessive aliasing")?;
    match value {
        Value::Array(list) => list.iter().try_for_each(|item| charge(budget, item, depth + 1)),
        Value::Object(table) => table.values().try_for_each(|item| charge(budget, item, depth + 1)),
        _ => Ok(()),
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default()).as_deref() {
        None if matches!(style, ScalarStyle::Plain { .. }) => resolve(text),
        Some("int" | "float" | "bool" | "null") => resolve(text),
        Some("binary") => base64::engine::general_purpose::STANDARD
            .decode(text.replace(['\r', '\n'], ""))
            .map(|bytes| String::from_utf8_lossy(&bytes).into())
            .map_err(|_| "yaml: !!binary value contains invalid base64 data".into()),
        _ => Ok(text.into()),
    }
}

/// The meaning of a plain scalar.
fn resolve(text: &str) -> Result<Value, String> {
    let unsupported = |name: &str| Err(format!("json: unsupported value: {name}"));
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Ok(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Ok(true.into()),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Ok(false.into()),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => unsupported("+Inf"),
        "-.inf" | "-.Inf" | "-.INF" => unsupported("-Inf"),
        ".nan" | ".NaN" | ".NAN" => unsupported("NaN"),
        _ => Ok(number(text).map_or_else(|| text.into(), Value::from)),
    }
}

/// Every number ends up as a 64-bit float. One too large for that stays a string.
fn number(text: &str) -> Option<f64> {
    static DECIMAL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$").expect("a fixed, valid pattern")
    });
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let sign = if text.starts_with('-') { -1.0 } else { 1.0 };
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text).replace('_', "").to_ascii_lowercase();
    let integer = [("0x", 16), ("0o", 8), ("0b", 2), ("0", 8)].into_iter().find_map(|(prefix, radix)| {
        u64::from_str_radix(digits.strip_prefix(prefix).filter(|rest| !rest.starts_with('+'))?, radix).ok()
    });
    let size = integer.map(|n| n as f64).or_else(|| DECIMAL.is_match(&digits).then(|| digits.parse().ok())?)?;
    size.is_finite().then_some(sign * size)
}

/// Writes a table with sorted keys, so that [`read`] gives it back.
pub(super) fn write(table: &Table) -> String {
    let mut text = String::new();
    write_block(table, 0, &mut text);
    if text.is_empty() { "{}\n".into() } else { text }
}

fn write_block(table: &Table, indent: usize, text: &mut String) {
    let mut entries: Vec<_> = table.iter().collect();
    entries.sort_by_key(|(key, _)| *key);
    for (key, value) in entries {
        text.push_str(&format!("{:indent$}{}:", "", string(key)));
        match value {
            Value::Object(inner) if !inner.is_empty() => {
                text.push('\n');
                write_block(inner, indent + 2, text);
            }
            _ => text.push_str(&format!(" {}\n", inline(value))),
        }
    }
}

fn inline(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(_) => value.to_string(),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        Value::String(text) => string(text),
        Value::Array(list) => format!("[{}]", list.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(table) => {
            let entries: Vec<_> =
                table.iter().map(|(key, item)| format!("{}: {}", string(key), inline(item))).collect();
            format!("{{{}}}", entries.join(", "))
        }
    }
}

fn string(text: &str) -> String {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.' | '/'));
    if is_word && matches!(resolve(text), Ok(Value::String(_))) {
        return text.to_owned();
    }
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08X}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
