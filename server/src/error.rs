//! One error for the API and the pages. It answers as JSON; outside `/api`, a layer makes a page of that.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use warpdiff_protocol::{Problem, Refusal};

/// Postgres's code.
const DISK_FULL: &str = "53100";

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug)]
pub(crate) struct Error {
    pub(crate) status: StatusCode,
    pub(crate) problem: Problem,
}

impl Error {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, problem: Problem::new(message) }
    }

    /// Says when it is worth asking again.
    pub(crate) fn retry_after(mut self, seconds: u32) -> Self {
        self.problem.retry_after = Some(seconds);
        self
    }

    pub(crate) fn invalid(problem: impl Into<Problem>) -> Self {
        Self { status: StatusCode::UNPROCESSABLE_ENTITY, problem: problem.into() }
    }

    pub(crate) fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is nothing at this address. Check that the whole link was copied.")
    }

    /// For a command, which has no status to give.
    pub(crate) fn for_operator(self) -> anyhow::Error {
        anyhow::anyhow!("{}", self.problem)
    }

    /// The detail is for the operator's log, not for the visitor.
    pub(crate) fn internal(detail: impl std::fmt::Display) -> Self {
        tracing::error!("a request failed: {detail:#}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "The server failed; its log says why. Please try again.")
    }
}

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        if !error.is::<sqlx::Error>() {
            return Self::internal(error);
        }
        tracing::error!("a query failed: {error}");
        let code = error.downcast_ref::<sqlx::Error>().and_then(|error| error.as_database_error()?.code());
        if code.is_some_and(|code| code == DISK_FULL) {
            return Self::new(StatusCode::INSUFFICIENT_STORAGE, "The server's disk is full, so nothing was stored.");
        }
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "The server cannot use its database. Please try again.")
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(Refusal { error: self.problem.clone() })).into_response();
        if let Some(seconds) = self.problem.retry_after {
            response.headers_mut().insert(header::RETRY_AFTER, seconds.into());
        }
        response.extensions_mut().insert(self);
        response
    }
}

/// Runs work that may take long off the threads that answer requests.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}
