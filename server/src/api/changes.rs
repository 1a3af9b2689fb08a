//! A repro against its edited copy.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;
use warpdiff_protocol::Problem;
use warpdiff_tools::fix::Comparison;

use super::{ReproPath, large_json};
use crate::App;
use crate::error::{Error, Result};
use crate::extract::{At, BaseUrl, Query, Secret};
use crate::id::Id;

/// What went, stayed and is new in an edited copy.
#[derive(Serialize, ToSchema)]
struct Changes {
    /// The original's id.
    original: String,
    /// The id of the original's sweep that was compared.
    original_run: String,
    /// That of the copy's.
    run: String,
    /// The comparison's page. It holds both ids, so whoever has it may read both repros.
    url: String,
    comparison: Comparison,
    /// The comment to post, with that link.
    markdown: String,
}

#[utoipa::path(
    get, path = "/api/v1/repros/{id}/changes", operation_id = "changes", summary = "Compare it with its original",
    params(
        ReproPath,
        ("from" = Option<String>, Query,
         description = "The original's id or link. Without it, the repro that this was edited from: if that is listed, \
                        or with this one's secret."),
    ),
    security((), ("secret" = [])),
    responses((status = 200, body = Changes, description = "From the latest report of each.")),
)]
pub(super) async fn show(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At(ReproPath { id }): At<ReproPath>,
    Secret(secret): Secret,
    query: Query,
) -> Result<Response> {
    let original = match query.text("from") {
        Some(link) => Id::in_link(&link),
        None => app.store.original_of(&id, &secret).await?,
    };
    let original =
        original.ok_or_else(|| Error::invalid(Problem::in_field("from", "give the original's id or link")))?;
    let crate::changes::Changes { original, copy, url, comparison, markdown } =
        app.changes(&base, original, id).await?;
    let (original, original_run) = (original.id.to_string(), original.run);
    large_json(Changes { original, original_run, run: copy.run, url, comparison, markdown }).await
}
