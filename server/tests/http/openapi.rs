//! The OpenAPI document against real answers. A unit test holds it to the routes.

use serde_json::{Value, json};

use crate::site::{Site, id_of, repro};

/// Every field of `value` must be described, with its type.
#[track_caller]
fn check(document: &Value, schema: &Value, value: &Value, place: &str) {
    if let Some(target) = schema["$ref"].as_str() {
        return check(document, document.pointer(&target[1..]).expect(target), value, place);
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        return check(document, &choices[usize::from(value.is_null())], value, place);
    }
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    assert!(schema["type"].to_string().contains(kind), "{place} is {value}, and its schema is {schema}");
    assert!(schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value)), "{place} is {value}");
    for item in value.as_array().into_iter().flatten() {
        check(document, &schema["items"], item, place);
    }
    if schema["properties"].is_object() && schema["additionalProperties"].is_null() {
        for (name, field) in value.as_object().into_iter().flatten() {
            check(document, &schema["properties"][name], field, &format!("{place}.{name}"));
        }
    }
}

#[test]
fn answers_are_as_documented() {
    let site = Site::start();
    let document = site.get("/api/v1/openapi.json").json();
    let created = site.post("/api/v1/repros?listed=true", &repro()).json();
    check(&document, &json!({ "$ref": "#/components/schemas/Created" }), &created, "created");
    let id = id_of(&created);
    let run = site.status(&id)["run"].take();
    let check_all = || {
        for path in ["/repros", "/repros/{id}", "/repros/{id}/runs", "/repros/{id}/runs/{run}", "/fleet"] {
            let path = format!("/api/v1{path}");
            let schema = &document["paths"][&path]["get"]["responses"]["200"]["content"]["application/json"]["schema"];
            let answer = site.get(&path.replace("{id}", &id).replace("{run}", run.as_str().unwrap()));
            check(&document, schema, &answer.json(), &path);
        }
    };
    check_all();
    let lease = site.take_sweep();
    site.write(&lease, "heartbeat", json!({ "progress": { "done": 1 } }));
    check_all();
    site.write(&lease, "outcome", json!({ "done": { "verdict": "reproduced", "cause": "source" } }));
    check_all();
}
