//! The OpenAPI document as a page.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::Value;

use super::render;
use super::text::plain;
use crate::error::Result;
use crate::extract::BaseUrl;

#[derive(Template)]
#[template(path = "api.html")]
struct ApiPage<'a> {
    base: String,
    description: &'a str,
    operations: Vec<Operation<'a>>,
    /// Each with its fields.
    schemas: Vec<(Entry<'a>, Vec<Entry<'a>>)>,
}

struct Operation<'a> {
    method: &'a str,
    path: &'a str,
    summary: &'a str,
    description: &'a str,
    takes: Vec<Entry<'a>>,
    answers: Vec<Entry<'a>>,
}

/// A parameter, a body, an answer or a field.
struct Entry<'a> {
    name: String,
    kind: String,
    /// The named type that it is made of.
    link: Option<&'a str>,
    description: &'a str,
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn words(text: &Value) -> &str {
    text.as_str().unwrap_or_default()
}

fn alternatives(schema: &Value) -> impl Iterator<Item = &Value> {
    ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|key| items(&schema[key]))
}

fn named(schema: &Value) -> Option<&str> {
    let inner = || schema.get("items").into_iter().chain(alternatives(schema)).find_map(named);
    schema["$ref"].as_str().and_then(|path| path.rsplit('/').next()).or_else(inner)
}

fn kind(schema: &Value) -> String {
    let any_of = |kinds: Vec<String>| kinds.join(if schema["allOf"].is_array() { " and " } else { " or " });
    match &schema["type"] {
        _ if schema["$ref"].is_string() => named(schema).unwrap_or_default().to_owned(),
        _ if schema["enum"].is_array() => items(&schema["enum"]).map(plain).collect::<Vec<_>>().join(", "),
        _ if schema["items"].is_object() => format!("list of {}", kind(&schema["items"])),
        Value::String(name) => name.clone(),
        Value::Array(names) => any_of(names.iter().map(plain).collect()),
        _ => any_of(alternatives(schema).map(kind).collect()),
    }
}

impl<'a> Entry<'a> {
    fn new(name: impl Into<String>, schema: &'a Value, described: &'a Value) -> Self {
        Self {
            name: name.into(),
            kind: kind(schema),
            link: named(schema),
            description: words(&described["description"]),
        }
    }

    fn of_body(name: &str, body: &'a Value) -> Self {
        match members(&body["content"]).next() {
            Some((media, content)) if media == "application/json" => Self::new(name, &content["schema"], body),
            other => Self {
                kind: other.map(|(media, _)| media.clone()).unwrap_or_default(),
                ..Self::new(name, &Value::Null, body)
            },
        }
    }
}

fn operations(document: &Value) -> Vec<Operation<'_>> {
    let resolved = |value| -> &Value {
        let target = Value::get(value, "$ref").and_then(|path| document.pointer(words(path).trim_start_matches('#')));
        target.unwrap_or(value)
    };
    let mut all = Vec::new();
    for (path, methods) in members(&document["paths"]) {
        for (method, operation) in members(methods).filter(|(_, operation)| operation["responses"].is_object()) {
            let parameters = items(&methods["parameters"]).chain(items(&operation["parameters"])).map(resolved);
            let parameters = parameters.map(|given| Entry::new(words(&given["name"]), &given["schema"], given));
            let body = operation.get("requestBody").map(|body| Entry::of_body("the body", resolved(body)));
            let answers = members(&operation["responses"]).map(|(status, body)| Entry::of_body(status, resolved(body)));
            all.push(Operation {
                method,
                path,
                summary: words(&operation["summary"]),
                description: words(&operation["description"]),
                takes: parameters.chain(body).collect(),
                answers: answers.collect(),
            });
        }
    }
    all
}

pub(super) async fn show(BaseUrl(base): BaseUrl) -> Result<Response> {
    let document: Value = serde_json::from_str(crate::api::OPENAPI)?;
    let schemas = members(&document["components"]["schemas"]).map(|(name, schema)| {
        let fields = [schema].into_iter().chain(items(&schema["allOf"])).flat_map(|part| members(&part["properties"]));
        (Entry::new(name, schema, schema), fields.map(|(name, field)| Entry::new(name, field, field)).collect())
    });
    let description = words(&document["info"]["description"]);
    render(
        StatusCode::OK,
        &ApiPage { base, description, operations: operations(&document), schemas: schemas.collect() },
    )
}
