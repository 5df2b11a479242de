//! The OpenAPI description, made from the declarations that the API itself parses and writes by.

use clap::{Arg, ArgAction};
use serde_json::{Map, Value, json};
use toktally_core::Record;
use toktally_core::internal::fields::{FIELDS, Field, Kind};

use super::routes::Route;
use crate::budgets::COLUMNS;
use crate::query::{Cell, FIGURES, Totals};

/// The description in OpenAPI 3.1, as JSON.
pub fn openapi() -> String {
    let paths: Map<_, _> =
        Route::ALL.into_iter().map(|route| (route.path().into(), json!({"get": operation(route)}))).collect();
    let document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "toktally",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Usage from the ledger. A viewer's token shows one tenant. Amounts of money are decimal text.",
        },
        "paths": paths,
        "security": [{"bearer": []}, {"password": []}, {}],
        "components": {
            "securitySchemes": {
                "bearer": {"type": "http", "scheme": "bearer"},
                "password": {"type": "http", "scheme": "basic", "description": "Any user, with the token as the password."},
            },
            "schemas": {
                "Row": row(),
                "Request": request(),
                "Standing": standing(),
                "Error": object([("error", object([("message", json!({"type": "string"}))]))]),
            },
        },
    });
    format!("{document:#}\n")
}

fn operation(route: Route) -> Value {
    let list = |name| json!({"type": "array", "items": reference(name)});
    let (text, optional) = (json!({"type": "string"}), json!({"type": ["string", "null"]}));
    let (id, summary, schema) = match route {
        Route::Report => (
            "report",
            "Usage added up, as `toktally report` has it",
            object([
                ("since", optional.clone()),
                ("until", optional.clone()),
                ("time_zone", text.clone()),
                ("currency", optional),
                ("rows", list("Row")),
                ("other_groups", json!({"type": "integer"})),
                ("total", reference("Row")),
            ]),
        ),
        Route::Requests => {
            ("requests", "Records, newest first", object([("requests", list("Request")), ("next", optional)]))
        }
        Route::Budgets => (
            "budgets",
            "How much of each budget is spent, as `toktally budgets` has it",
            object([
                ("currency", optional),
                ("budgets", list("Standing")),
                ("truncated", json!({"type": "boolean", "description": "Only the names that spent most are listed."})),
            ]),
        ),
        Route::Cache => {
            let objects = json!({"type": "array", "items": {"type": "object"}});
            let members = [
                ("rows", objects.clone()),
                ("total", json!({"type": "object"})),
                ("clients", objects.clone()),
                ("sessions", objects),
                ("advice", json!({"type": "array", "items": text})),
                ("trace_keys", json!({"type": "integer"})),
            ];
            ("cache", "The prefix cache, as `toktally cache` has it. Not for viewers", object(members))
        }
    };
    let mut found =
        json!({"description": summary, "content": {"application/json": {"schema": schema}, "text/csv": {}}});
    match route {
        Route::Report => (found["content"]["text/html"], found["content"]["text/plain"]) = (json!({}), json!({})),
        Route::Requests => {
            found["headers"] = json!({"Link": {"description": "The next page, if any.", "schema": text}})
        }
        Route::Budgets | Route::Cache => {}
    }
    let error = |cause| json!({"description": cause, "content": {"application/json": {"schema": reference("Error")}}});
    json!({
        "operationId": id,
        "summary": summary,
        "parameters": Vec::from_iter(route.parameters().iter().map(|(name, arg)| parameter(name, arg))),
        "responses": {
            "200": found,
            "400": error("A parameter is unknown or has a bad value, or the answer would be too large"),
            "401": error("The token is missing or wrong"),
            "default": error("The port needs a token to be set, or the ledger is off or cannot be read"),
        },
    })
}

fn parameter(name: &str, arg: &Arg) -> Value {
    let words = Vec::from_iter(arg.get_possible_values().iter().map(|word| word.get_name().to_owned()));
    let mut schema = match arg.get_value_names().and_then(<[_]>::first).map(|name| name.as_str()) {
        Some("BOOL") => json!({"type": "boolean"}),
        Some("N") => json!({"type": "integer", "minimum": 1}),
        _ if words.is_empty() => json!({"type": "string"}),
        _ => json!({"type": "string", "enum": words}),
    };
    let mut default = arg.get_default_values().first().map(|text| Value::from(text.to_string_lossy()));
    if matches!(arg.get_action(), ArgAction::Append) {
        (schema, default) = (json!({"type": "array", "items": schema}), default.map(|value| json!([value])));
    }
    if let Some(default) = default {
        schema["default"] = default;
    }
    let description = arg.get_help().map(|help| help.to_string().replace("--", "")).unwrap_or_default();
    json!({"name": name, "in": "query", "description": description, "schema": schema})
}

fn row() -> Value {
    let money = || json!({"type": ["string", "null"]});
    let mut row = object(FIGURES.iter().map(|(name, figure)| match figure(&Totals::default()) {
        Cell::Count(_) => (*name, json!({"type": "integer"})),
        Cell::Number(_) => (*name, json!({"type": ["number", "null"]})),
        Cell::Money(_) => (*name, money()),
    }));
    row["description"] = "A group's figures, and its value for each key of `by`. The shares come with `split`.".into();
    (row["properties"]["share"], row["properties"]["share_per_million_tokens"]) = (money(), money());
    row["additionalProperties"] = json!({"type": ["string", "null"]});
    row
}

fn request() -> Value {
    let property = |field: &Field<Record>| {
        // A word is not an enum here, since a later release may add to the words.
        let name = match field.kind {
            Kind::Flag => "boolean",
            Kind::Integer(_) => "integer",
            Kind::Real => "number",
            Kind::Text | Kind::Word(_) => "string",
            Kind::Object => "object",
        };
        let kind = if field.nullable { json!([name, "null"]) } else { json!(name) };
        (field.name, json!({"type": kind, "description": field.doc.trim()}))
    };
    let mut request = object(FIELDS.iter().map(property));
    request["properties"]["cost"] = json!({"type": "string", "description": "Only if the request has a price."});
    request["properties"]["cost_is_estimate"] = json!({"type": "boolean"});
    request
}

fn standing() -> Value {
    let mut standing = object(COLUMNS.map(|(name, kind)| (name, json!({"type": kind}))));
    standing["properties"]["name"]["type"] = json!(["string", "null"]);
    standing
}

/// An object that always has these members.
fn object<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<_, _> = members.into_iter().map(|(name, schema)| (name.to_owned(), schema)).collect();
    json!({"type": "object", "required": Vec::from_iter(properties.keys()), "properties": properties})
}

fn reference(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}
