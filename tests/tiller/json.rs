//! Our messages in the proto-JSON of the recordings, under Tiller's own field names.

use std::collections::BTreeMap;

use base64::Engine;
use serde_json::{Map, Value};
use windlass::hapi::services::tiller::*;
use windlass::hapi::{chart, release, version};

/// `None` stands for a default value, which proto-JSON leaves out.
pub trait Json {
    fn json(&self) -> Option<Value>;
}

macro_rules! scalars {
    ($($type:ty => $convert:expr),* $(,)?) => {$(
        impl Json for $type {
            fn json(&self) -> Option<Value> {
                (*self != <$type>::default()).then(|| $convert(self).into())
            }
        }
    )*};
}

scalars! {
    bool => bool::clone,
    i32 => i32::clone,
    u32 => u32::clone,
    i64 => i64::to_string,
    String => String::clone,
    bytes::Bytes => |data| base64::engine::general_purpose::STANDARD.encode(data),
    prost_types::Timestamp => prost_types::Timestamp::to_string,
}

impl<T: Json> Json for Option<T> {
    fn json(&self) -> Option<Value> {
        self.as_ref()?.json()
    }
}

impl<T: Json> Json for Vec<T> {
    fn json(&self) -> Option<Value> {
        (!self.is_empty()).then(|| self.iter().map(Json::json).collect())
    }
}

impl<T: Json> Json for BTreeMap<String, T> {
    fn json(&self) -> Option<Value> {
        (!self.is_empty()).then(|| self.iter().map(|(key, item)| (key, item.json())).collect())
    }
}

fn named(numbers: Value, name: &impl Fn(i32) -> &'static str) -> Value {
    match numbers {
        Value::Array(list) => list.into_iter().map(|number| named(number, name)).collect(),
        number => name(number.as_i64().unwrap_or(0) as i32).into(),
    }
}

/// Each field is `ours`, `ours = "theirs"` or `ours: Enum`. Leaving one out does not compile.
macro_rules! messages {
    ($($type:ty { $($field:ident $(= $theirs:literal)? $(: $enum:ty)?),* })*) => {$(
        impl Json for $type {
            fn json(&self) -> Option<Value> {
                let Self { $($field),* } = self;
                let fields = [$({
                    let value = $field.json();
                    $(let value = value.map(|v| named(v, &|n| <$enum>::try_from(n).unwrap().as_str_name()));)?
                    ([$($theirs,)? stringify!($field)][0], value)
                }),*];
                let set = |(name, value): (&str, Option<Value>)| Some((name.to_owned(), value?));
                Some(fields.into_iter().filter_map(set).collect::<Map<_, _>>().into())
            }
        }
    )*};
}

messages! {
    chart::Chart { metadata, templates, dependencies, values, files }
    chart::File { path = "type_url", data = "value" }
    chart::Template { name, data }
    chart::Config { raw, values }
    chart::Value { value }
    chart::Maintainer { name, email, url }
    chart::Metadata {
        name, home, sources, version, description, keywords, maintainers, engine, icon, api_version = "apiVersion",
        condition, tags, app_version = "appVersion", deprecated, tiller_version = "tillerVersion", annotations,
        kube_version = "kubeVersion"
    }
    release::Release { name, info, chart, config, manifest, hooks, version, namespace }
    release::Info { status, first_deployed, last_deployed, deleted, description = "Description" }
    release::Status { code: release::status::Code, resources, notes, last_test_suite_run }
    release::Hook {
        name, kind, path, manifest, events: release::hook::Event, last_run, weight,
        delete_policies: release::hook::DeletePolicy, delete_timeout
    }
    release::TestSuite { started_at, completed_at, results }
    release::TestRun { name, status: release::test_run::Status, info, started_at, completed_at }
    version::Version { sem_ver, git_commit, git_tree_state }
    ListReleasesRequest {
        limit, offset, sort_by: list_sort::SortBy, filter, sort_order: list_sort::SortOrder,
        status_codes: release::status::Code, namespace
    }
    ListReleasesResponse { count, next, total, releases }
    GetReleaseStatusRequest { name, version }
    GetReleaseStatusResponse { name, info, namespace }
    GetReleaseContentRequest { name, version }
    GetReleaseContentResponse { release }
    GetHistoryRequest { name, max }
    GetHistoryResponse { releases }
    GetVersionRequest {}
    GetVersionResponse { version = "Version" }
    InstallReleaseRequest {
        chart, values, dry_run, name, disable_hooks, namespace, reuse_name, timeout, wait, disable_crd_hook,
        description, sub_notes = "subNotes"
    }
    InstallReleaseResponse { release }
    UpdateReleaseRequest {
        name, chart, values, dry_run, disable_hooks, recreate, timeout, reset_values, wait, reuse_values, force,
        description, sub_notes = "subNotes", cleanup_on_fail
    }
    UpdateReleaseResponse { release }
    RollbackReleaseRequest {
        name, dry_run, disable_hooks, version, recreate, timeout, wait, force, description, cleanup_on_fail
    }
    RollbackReleaseResponse { release }
    UninstallReleaseRequest { name, disable_hooks, purge, timeout, description }
    UninstallReleaseResponse { release, info }
    TestReleaseRequest { name, timeout, cleanup, parallel, max_parallel, logs }
    TestReleaseResponse { msg, status: release::test_run::Status }
}
