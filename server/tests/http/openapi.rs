//! The OpenAPI document against real requests and answers, and the page that is made from it.

use serde_json::{Map, Value, json};

use crate::site::{Site, id_of, repro};

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// With its reference followed, and the parts of an `allOf` made one object.
fn whole(document: &Value, schema: &Value) -> Value {
    if let Some(target) = schema["$ref"].as_str() {
        return whole(document, document.pointer(&target[1..]).expect(target));
    }
    let parts: Vec<Value> = list(&schema["allOf"]).map(|part| whole(document, part)).collect();
    let properties: Map<_, _> = parts.iter().flat_map(|part| part["properties"].as_object().unwrap().clone()).collect();
    let required: Vec<_> = parts.iter().flat_map(|part| list(&part["required"])).collect();
    if parts.is_empty() {
        schema.clone()
    } else {
        json!({ "type": "object", "properties": properties, "required": required })
    }
}

/// Stricter than JSON Schema: every field of `value` must be described, unless its schema says that there are others.
fn fits(document: &Value, schema: &Value, value: &Value, place: &str) -> Result<(), String> {
    let schema = whole(document, schema);
    if schema["oneOf"].is_array() {
        let tries: Vec<_> = list(&schema["oneOf"]).map(|choice| fits(document, choice, value, place)).collect();
        return if tries.iter().filter(|tried| tried.is_ok()).count() == 1 {
            Ok(())
        } else {
            Err(format!("{tries:?}"))
        };
    }
    let kind = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    let is_right = schema["type"].to_string().contains(kind)
        && schema["enum"].as_array().is_none_or(|allowed| allowed.contains(value))
        && list(&schema["required"]).all(|name| value.get(name.as_str().unwrap()).is_some());
    if !is_right {
        return Err(format!("{place} is {value}, and its schema is {schema}"));
    }
    list(value).try_for_each(|item| fits(document, &schema["items"], item, place))?;
    for (name, field) in value.as_object().into_iter().flatten() {
        let others = &schema["additionalProperties"];
        match schema["properties"].get(name).or(others.get("type").or(others.get("oneOf")).and(Some(others))) {
            Some(described) => fits(document, described, field, &format!("{place}.{name}"))?,
            None if others.is_object() || schema["properties"].is_null() => {}
            None => return Err(format!("{place}.{name} is not described")),
        }
    }
    Ok(())
}

#[track_caller]
fn check(document: &Value, schema: &Value, value: &Value, place: &str) {
    assert_eq!(fits(document, schema, value, place), Ok(()));
}

fn named(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

#[test]
fn answers_are_as_documented() {
    let site = Site::start();
    let document = site.get("/api/v1/openapi.json").json();
    let created = site.post("/api/v1/repros?listed=true", &repro()).json();
    check(&document, &named("Created"), &created, "created");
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
    let changes = site.get(&format!("/api/v1/repros/{id}/changes?from={id}")).json();
    check(&document, &named("Changes"), &changes, "a comparison");
    check(&document, &named("Refusal"), &site.post("/api/v1/repros", &json!({})).json(), "a refusal");

    for request in [
        json!({}),
        json!({ "kind": "injection", "count": 5, "model": "zero", "block": "32" }),
        json!({ "kind": "bisection", "axis": "block", "values": ["32", "48"], "confidence": 0.9 }),
        json!({ "kind": "reduction", "seconds": 60 }),
    ] {
        check(&document, &named("RunRequest"), &request, "a request");
        let created = site.post(&format!("/api/v1/repros/{id}/runs"), &request);
        check(&document, &named("Created"), &created.json(), "a new run");
    }
    check_all();
    for request in [json!({ "kind": "reduction", "count": 5 }), json!({ "kind": "injection", "model": "all" })] {
        assert!(fits(&document, &named("RunRequest"), &request, "").is_err(), "{request}");
        assert_eq!(site.post(&format!("/api/v1/repros/{id}/runs"), &request).status, 422);
    }
}

/// Generated clients are named after these.
const RELEASED: [&str; 19] = [
    "submit post /repros",
    "search get /repros",
    "status get /repros/{id}",
    "delete delete /repros/{id}",
    "follow get /repros/{id}/events",
    "list put /repros/{id}/listing",
    "unlist delete /repros/{id}/listing",
    "blob get /repros/{id}/blobs/{digest}",
    "export get /repros/{id}/export/{format}",
    "compareCode get /repros/{id}/code",
    "changes get /repros/{id}/changes",
    "startRun post /repros/{id}/runs",
    "history get /repros/{id}/runs",
    "runStatus get /repros/{id}/runs/{run}",
    "followRun get /repros/{id}/runs/{run}/events",
    "cancel post /repros/{id}/runs/{run}/cancel",
    "adopt post /repros/{id}/runs/{run}/adopt",
    "fleet get /fleet",
    "openapi get /openapi.json",
];

fn references<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    found.extend(value["$ref"].as_str());
    let inner = value.as_object().into_iter().flat_map(Map::values).chain(list(value));
    inner.for_each(|inner| references(inner, found));
}

#[test]
fn the_document_keeps_its_operations_and_the_page_shows_what_they_take() {
    let site = Site::start();
    let document = site.get("/api/v1/openapi.json").json();
    for operation in RELEASED {
        let [id, method, path] = operation.split(' ').collect::<Vec<_>>()[..] else { panic!("{operation}") };
        assert_eq!(document["paths"][format!("/api/v1{path}")][method]["operationId"], id);
    }
    let mut targets = Vec::new();
    references(&document, &mut targets);
    targets.retain(|target| document.pointer(&target[1..]).is_none());
    assert_eq!(targets, [""; 0]);

    let page = site.get("/docs/api");
    let part = |start: &str, end: &str| page.text().split_once(start).expect(start).1.split_once(end).unwrap().0;
    for (summary, headers) in [
        ("Store a repro and queue its sweep", [false, true]),
        ("Delete a repro", [true, false]),
        ("Cancel a run", [true, true]),
        ("Read a run", [false, false]),
    ] {
        let operation = part(&format!("<small>{summary}</small>"), "</details>");
        assert_eq!(["Warpdiff-Secret", "Authorization"].map(|name| operation.contains(name)), headers, "{summary}");
    }
    for (name, fields) in [
        ("RunRequest", "sweep injection bisection reduction capture code"),
        ("SweepRequest", "kind"),
        ("InjectionRequest", "kind count seed model block replay"),
        ("BisectionRequest", "kind axis from to values every confidence seconds"),
        ("ReductionRequest", "kind seconds"),
        ("CaptureRequest", "kind launch toolkit arch flags packages"),
        ("CodeRequest", "kind cell against alone run"),
        ("Run", "id kind created_at request result state attempts queue waiting progress error doubt"),
    ] {
        let rows = part(&format!("id=\"{name}\""), "</section>").split("<th scope=\"row\"><code>").skip(1);
        assert_eq!(rows.map(|row| row.split_once('<').unwrap().0).collect::<Vec<_>>().join(" "), fields);
    }
    assert!(!page.text().contains("object or object"));
}
