//! The JSON API. Each public handler describes itself for the OpenAPI document; `docs/api.md` is the guide.

mod changes;
mod document;
mod exports;
mod fleet;
mod repros;
mod run_request;
mod runs;

use std::sync::Arc;

use axum::response::{IntoResponse, Response};
use axum::routing::{delete, post};
use axum::{Json, Router};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::document::DOCUMENT;
use crate::App;
use crate::error::{Result, blocking};
use crate::id::Id;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct ReproPath {
    /// The repro's id.
    #[param(value_type = String)]
    id: Id,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
struct RunPath {
    /// The repro's id.
    #[param(value_type = String)]
    id: Id,
    /// The run's id.
    #[param(value_type = String)]
    run: Id,
}

/// The handlers in one `routes!` must share a path.
fn public_routes() -> OpenApiRouter<Arc<App>> {
    OpenApiRouter::default()
        .routes(routes!(repros::create, repros::search))
        .routes(routes!(repros::status, repros::delete))
        .routes(routes!(repros::events))
        .routes(routes!(repros::list, repros::unlist))
        .routes(routes!(repros::blob))
        .routes(routes!(changes::show))
        .routes(routes!(exports::export))
        .routes(routes!(exports::code))
        .routes(routes!(runs::create, runs::history))
        .routes(routes!(runs::status))
        .routes(routes!(runs::events))
        .routes(routes!(runs::cancel))
        .routes(routes!(runs::adopt))
        .routes(routes!(fleet::state))
        .routes(routes!(document::show))
}

/// The workers' routes are left out of the document.
pub(crate) fn routes() -> Router<Arc<App>> {
    Router::from(public_routes())
        .route("/api/v1/fleet/workers", post(fleet::hello))
        .route("/api/v1/fleet/workers/{id}", delete(fleet::leave))
        .route("/api/v1/fleet/workers/{id}/lease", post(fleet::lease))
        .route("/api/v1/fleet/workers/{id}/drain", post(fleet::drain))
        .route("/api/v1/fleet/workers/{id}/set-aside", post(fleet::set_aside))
        .route("/api/v1/fleet/leases/{id}/heartbeat", post(fleet::heartbeat))
        .route("/api/v1/fleet/leases/{id}/blobs", post(fleet::blobs))
        .route("/api/v1/fleet/leases/{id}/outcome", post(fleet::outcome))
}

/// For an answer that may run to many megabytes.
async fn large_json(value: impl serde::Serialize + Send + 'static) -> Result<Response> {
    blocking(move || Ok(Json(value).into_response())).await
}
