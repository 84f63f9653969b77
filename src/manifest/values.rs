//! Reads a Chart's `values`.

use super::fields::Field;
use super::{Finding, Values};
use crate::yaml::{self, Mapping, Node, Value};

pub(super) fn read(field: &Field<'_>) -> Values {
    field.entries();
    let tree = field.node.filter(|node| node.as_map().is_some()).cloned();
    let tree = tree.unwrap_or_else(|| Node::map(Mapping::default(), field.position));
    warn_of_surprises(&field.if_deployed(), &tree, &mut vec![field.path.clone()]);
    Values { text: yaml::emit(&tree).into() }
}

/// Warns of values that will not reach templates as they were written.
fn warn_of_surprises(field: &Field<'_>, node: &Node, path: &mut Vec<String>) {
    let mut visit = |step: String, inner: &Node| {
        path.push(step);
        warn_of_surprises(field, inner, path);
        path.pop();
    };
    let problem = match &node.value {
        Value::List(items) => {
            return items.iter().enumerate().for_each(|(index, item)| visit(format!("[{index}]"), item));
        }
        Value::Map(entries) => {
            return entries.iter().for_each(|(key, value)| visit(format!(".{}", yaml::scalar_text(key)), value));
        }
        Value::Text { text, quoted: true } => {
            yaml::retyped_by_tiller(text).map(|kind| format!("loses its quotes, as in Armada, so templates see {kind}"))
        }
        Value::Float(number) if !number.is_finite() => Some("is not a finite number, which Tiller refuses".into()),
        _ => None,
    };
    if let Some(problem) = problem {
        field.report(Finding::warning(&node.position, format!("`{}` {problem}", path.concat())));
    }
}
