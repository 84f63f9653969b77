//! Reads `metadata.rollout`, where Windlass's own settings live because Armada ignores them there.

use super::fields::Field;
use super::{ExitCodes, Labels, SuccessCodes, suggestion};
use crate::yaml::{self, Value};

pub(super) fn read(metadata: &Field<'_>) -> SuccessCodes {
    for (key, field) in metadata.entries().into_iter().filter(|(key, _)| key != "rollout") {
        let hint = suggestion(&key, ["rollout"]);
        if !hint.is_empty() {
            field.warn(format_args!("is ignored{hint}"));
        }
    }
    let rollout = metadata.get("rollout").closed(&["compat", "success_exit_codes"]);
    let compat = rollout.get("compat");
    if compat.string().is_some_and(|mode| mode != "armada") {
        compat.error("must be `armada`");
    }
    success_codes(&rollout.get("success_exit_codes"))
}

fn success_codes(field: &Field<'_>) -> SuccessCodes {
    if field.node.is_none_or(|node| node.as_list().is_none()) {
        return SuccessCodes::new(exit_codes(field).map(|codes| (Labels::new(), codes)).into_iter().collect());
    }
    let rule = |item: Field<'_>| {
        let item = item.closed(&["labels", "codes"]);
        Some((item.get("labels").labels(), exit_codes(&item.require("codes"))?))
    };
    SuccessCodes::new(field.items().into_iter().filter_map(rule).collect())
}

/// A single code may stand without quotes.
fn exit_codes(field: &Field<'_>) -> Option<ExitCodes> {
    let node = field.node?;
    let text = if matches!(node.value, Value::Int(_)) { yaml::scalar_text(node) } else { field.string()?.to_owned() };
    text.parse().map_err(|error| field.error(format_args!("is not valid: {error}"))).ok()
}
