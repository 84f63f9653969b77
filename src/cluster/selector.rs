//! Labels as selectors.

use kube::api::ObjectMeta;

use super::ClusterError;
use crate::manifest::Labels;

/// The selector that asks for exactly these labels. Selectors have no quoting, so other characters are refused.
pub(crate) fn selector(labels: &Labels) -> Result<String, ClusterError> {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let pairs = labels.iter().map(|(key, value)| {
        if !key.is_empty() && key.chars().all(|c| plain(c) || c == '/') && value.chars().all(plain) {
            Ok(format!("{key}={value}"))
        } else {
            Err(ClusterError::Label { key: key.clone(), value: value.clone() })
        }
    });
    Ok(pairs.collect::<Result<Vec<_>, _>>()?.join(","))
}

/// Whether an object has all the `wanted` labels.
pub(crate) fn matches(wanted: &Labels, object: &ObjectMeta) -> bool {
    wanted.iter().all(|(key, value)| object.labels.as_ref().and_then(|labels| labels.get(key)) == Some(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_labels_are_joined() {
        let labels = Labels::from([("app.kubernetes.io/name".into(), "a_b-1.2".into()), ("flag".into(), "".into())]);
        assert_eq!(selector(&labels).unwrap(), "app.kubernetes.io/name=a_b-1.2,flag=");
    }

    #[test]
    fn selector_syntax_in_a_label_is_refused() {
        for (key, value) in [("app!", "db"), ("app", "a,b"), ("app", "=a"), ("", "a"), ("a in (b),c", "d"), ("a", " b")]
        {
            let error = selector(&Labels::from([(key.into(), value.into())])).unwrap_err();
            assert!(error.to_string().contains("is not a Kubernetes label"), "{key}={value}");
        }
    }
}
