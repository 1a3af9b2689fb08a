//! The JSON API, which `docs/api.md` describes.

pub(crate) mod fleet;
pub(crate) mod injections;
pub(crate) mod repros;

use axum::Json;
use axum::response::{IntoResponse, Response};

use crate::error::{Result, blocking};

/// For an answer that may run to many megabytes.
async fn large_json(value: impl serde::Serialize + Send + 'static) -> Result<Response> {
    blocking(move || Ok(Json(value).into_response())).await
}
