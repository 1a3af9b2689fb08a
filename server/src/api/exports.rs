//! What is made at once from a stored repro and its report: exports, and the diff of two cells' PTX.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value};
use warpdiff_repro::{Bytes, Digest, ReproError};
use warpdiff_tools::code;
use warpdiff_tools::export::{self, Blobs, Contents, Format};

use super::{ReproPath, large_json};
use crate::error::{Error, Result, blocking};
use crate::extract::{At, BaseUrl, Query};
use crate::id::Id;
use crate::kinds::read;
use crate::{App, download};

/// Of the outputs that one export reads, and again of the inputs that it makes. Both are held in memory.
const MOST_BYTES: usize = 128 << 20;

fn fields(query: &Query, names: &[&str]) -> Map<String, Value> {
    let given = |name: &&str| Some((name.to_string(), query.text(name).filter(|text| !text.is_empty())?.into()));
    names.iter().filter_map(given).collect()
}

/// Runs `work` with the repro's blobs at hand. If it fails for want of one, the answer says why that one is missing.
async fn with_blobs<T: Send + 'static>(
    app: Arc<App>,
    id: Id,
    work: impl FnOnce(Blobs) -> std::result::Result<T, ReproError> + Send + 'static,
) -> Result<T> {
    let turn = app.validations.clone().acquire_owned().await?;
    blocking(move || {
        let (_turn, room, failure) = (turn, Cell::new(MOST_BYTES as u64), RefCell::new(None));
        let fetch = |digest: Digest| -> Result<Bytes> {
            let blob = tokio::runtime::Handle::current().block_on(app.store.blob(&id, digest))?;
            room.set(room.get().checked_sub(blob.size).ok_or_else(|| {
                let message = format!(
                    "The server exports at most {} MiB. The raw bytes are at /api/v1/repros/{id}/blobs/{digest}, and \
                     `warpdiff export` has no such limit.",
                    MOST_BYTES >> 20
                );
                Error::new(StatusCode::UNPROCESSABLE_ENTITY, message)
            })?);
            Ok(blob.bytes(MOST_BYTES as u64)?.into())
        };
        work(&|digest| fetch(digest).map_err(|error| failure.replace(Some(error))).ok())
            .map_err(|error| failure.take().unwrap_or_else(|| Error::invalid(error)))
    })
    .await
}

#[utoipa::path(
    get, path = "/api/v1/repros/{id}/export/{format}", operation_id = "export", summary = "Export it",
    params(
        ReproPath,
        ("format" = inline(export::Format), Path, description = "What to make."),
        ("run" = Option<String>, Query, description = "A sweep's id; the latest without it."),
        ("cell" = Option<String>, Query,
         description = "Words that pick a cell, such as `13.0 sm_90 block=48 gpu`. Without them, the first that fails."),
        ("buffer" = Option<String>, Query, description = "For `npy` and `csv`. Without it, the first that is wrong."),
        ("contents" = inline(Option<export::Contents>), Query, description = "For `npy` and `csv`."),
    ),
    responses((status = 200, content_type = "*/*", description = "A file.")),
)]
pub(super) async fn export(
    State(app): State<Arc<App>>,
    BaseUrl(base): BaseUrl,
    At((id, format)): At<(Id, String)>,
    query: Query,
) -> Result<Response> {
    let mut fields = fields(&query, &["cell", "buffer", "contents"]);
    fields.insert("format".into(), format.into());
    let mut request: export::Request = read(&fields.into())?;
    request.link = (!base.is_empty()).then(|| format!("{base}/r/{id}"));
    request.most_input_bytes = Some(MOST_BYTES);
    let repro = app.stored_repro(&id).await?;
    let report = match request.format.needs_report() {
        true => Some(app.report_of(&id, query.text("run").as_deref()).await?),
        false => None,
    };
    let make = {
        let id = id.clone();
        move |blobs: Blobs| {
            let file = export::export(&repro, report.as_ref(), &request, blobs)?;
            let is_buffer = matches!(request.format, Format::Npy | Format::Csv);
            let of_a_cell = report.as_ref().filter(|_| is_buffer || request.format == Format::Standalone);
            let cell = of_a_cell.and_then(|report| warpdiff_tools::select(report, request.cell.as_deref()).ok());
            let contents = match request.contents {
                Contents::Expected if is_buffer => "-expected.",
                Contents::Input if is_buffer => "-input.",
                _ => ".",
            };
            Ok((download::name(repro.source_name(), &id, cell, &file.file_name.replacen('.', contents, 1)), file))
        }
    };
    let (name, file) = with_blobs(app, id, make).await?;
    let headers = [
        (header::CONTENT_TYPE, file.media_type.to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
    ];
    Ok((headers, file.bytes).into_response())
}

#[utoipa::path(
    get, path = "/api/v1/repros/{id}/code", operation_id = "compareCode", summary = "Compare two cells' stored PTX",
    params(
        ReproPath,
        ("run" = Option<String>, Query, description = "A sweep's id; the latest without it."),
        ("cell" = Option<String>, Query, description = "Words that pick a cell, such as `13.0 sm_90 block=48 gpu`."),
        ("against" = Option<String>, Query, description = "Without it, the nearest cell with the other result."),
        ("alone" = Option<bool>, Query, description = "Compares it with none."),
    ),
    responses((
        status = 200, body = Object,
        description = "Both listings and their diff. SASS takes a run of kind `code`.",
    )),
)]
pub(super) async fn code(
    State(app): State<Arc<App>>,
    At(ReproPath { id }): At<ReproPath>,
    query: Query,
) -> Result<Response> {
    let mut request: code::Request = read(&fields(&query, &["cell", "against"]).into())?;
    request.alone = query.flag("alone")?.unwrap_or(false);
    let (repro, report) = (app.stored_repro(&id).await?, app.report_of(&id, query.text("run").as_deref()).await?);
    let compare = move |blobs: Blobs| code::stored(&repro, &report, &request, blobs);
    large_json(with_blobs(app, id, compare).await?).await
}
