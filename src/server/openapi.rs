//! The OpenAPI document: the table of routes, laid over the schemas in `openapi.yaml`.

use serde_json::{Value, json};

use super::routes::{BASE, Kind, Parameter, Route};

fn content(media: &str, schema: &str) -> Value {
    json!({media: {"schema": {"$ref": format!("#/components/schemas/{schema}")}}})
}

fn parameter((name, kind, about): Parameter) -> Value {
    let schema = match kind {
        Kind::Flag => json!({"type": "boolean", "default": false}),
        Kind::Number => json!({"type": "integer", "format": "int32", "minimum": 0}),
        Kind::Text => json!({"type": "string"}),
        Kind::List => json!({"type": "array", "items": {"type": "string"}}),
        Kind::Choice(choices) => json!({"type": "string", "enum": choices}),
    };
    json!({"name": name, "in": "query", "description": about, "schema": schema})
}

fn operation(route: Route, streamed: bool) -> Value {
    let spec = route.spec();
    let mut parameters: Vec<_> = route.parameters().map(parameter).collect();
    if spec.path.contains("{release}") {
        parameters.push(json!({"name": "release", "in": "path", "required": true, "schema": {"type": "string"}}));
    }
    let (suffix, success) = if streamed {
        (
            "Stream",
            json!({"description": "One event a line, then the result", "content": content("application/x-ndjson", "Event")}),
        )
    } else {
        ("", json!({"description": "Done", "content": content("application/json", &format!("{route:?}"))}))
    };
    let errors = [
        ("400", "A bad parameter, or documents that are unreadable, invalid or out of bounds", true),
        ("401", "No token, or an invalid one", true),
        ("403", "The policy refuses the caller", true),
        ("409", "The lock was not had in time; nothing was changed", route.writes() && !streamed),
        ("413", "The body is too large", route.reads_documents()),
        (
            "415",
            "The body is neither YAML nor JSON",
            matches!(route, Route::Apply | Route::Plan | Route::ChartStatus) && !streamed,
        ),
        ("500", "The operation failed", !streamed),
        ("503", "Keystone is away, or the server is full or shutting down; nothing was changed", true),
    ];
    let mut operation = json!({
        "operationId": format!("{route:?}{suffix}"),
        "summary": spec.summary,
        "description": format!("Policy rule `{}`.", spec.rule),
        "parameters": parameters,
        "responses": {"200": success},
    });
    for (status, about, _) in errors.into_iter().filter(|(.., applies)| *applies) {
        operation["responses"][status] =
            json!({"description": about, "content": content("application/json", "Failure")});
    }
    if route.reads_documents() {
        operation["requestBody"] = json!({"$ref": "#/components/requestBodies/Documents"});
    }
    operation
}

pub(super) fn document() -> Value {
    let mut document: Value = serde_yaml::from_str(include_str!("openapi.yaml")).unwrap_or_default();
    document["info"]["version"] = json!(env!("CARGO_PKG_VERSION"));
    for (prefix, streamed) in [("", false), ("stream/", true)] {
        for route in Route::ALL {
            let (path, method) = (format!("{BASE}/{prefix}{}", route.spec().path), route.spec().method);
            document["paths"][path][method.as_str().to_lowercase()] = operation(route, streamed);
        }
    }
    document
}
