//! For the OpenAPI document only: the main fields of what is passed on as raw JSON, with fields that we may not know.

use std::collections::BTreeMap;

use serde_json::Value;
use utoipa::ToSchema;
use warpdiff_repro::report::{Cause, Verdict};

/// The fields of `repro.toml`, and its files.
#[derive(ToSchema)]
#[schema(as = Repro)]
pub struct ReproOutline {
    /// The name of the main file. One that ends in `.py` is run as a script.
    #[schema(nullable = false)]
    pub source: Option<String>,
    /// From each name to its text, or to its bytes.
    #[schema(inline)]
    pub files: BTreeMap<String, File>,
    #[serde(flatten)]
    pub others: BTreeMap<String, Value>,
}

#[derive(ToSchema)]
#[serde(untagged)]
pub enum File {
    Text(String),
    Bytes { base64: String },
}

/// What `warpdiff run --json` prints.
#[derive(ToSchema)]
#[schema(as = Report)]
pub struct ReportOutline {
    #[schema(required = false)]
    pub verdict: Verdict,
    #[schema(required = false)]
    pub summary: String,
    pub cause: Option<Cause>,
    #[schema(required = false)]
    pub depends_on: Vec<String>,
    #[schema(required = false, value_type = Vec<Object>)]
    pub cells: Vec<Value>,
    #[schema(required = false, value_type = Vec<Object>)]
    pub findings: Vec<Value>,
    /// For a script: each environment's `name`, its `python` and the versions of its `packages`.
    #[schema(required = false, value_type = Vec<Object>)]
    pub environments: Vec<Value>,
    #[serde(flatten)]
    pub others: BTreeMap<String, Value>,
}
