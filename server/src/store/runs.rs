//! Runs: starting one, and where it stands. One job does the whole of a run.

use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::{PgConnection, Row as _};
use warpdiff_protocol::{Queue, Standing, State};

use super::{Store, unpack_some};
use crate::error::{Error, Result};
use crate::id::Id;

pub(crate) struct Run<T> {
    pub(crate) standing: Standing,
    pub(crate) request: Value,
    pub(crate) result: Option<T>,
}

pub(super) async fn insert(connection: &mut PgConnection, repro: &Id, kind: &str, request: &Value) -> Result<Id> {
    let id = Id::random()?;
    let inserted = sqlx::query(
        "WITH run AS (INSERT INTO runs (id, repro_id, kind) SELECT $1, id, $3 FROM repros WHERE id = $2 RETURNING id)
         INSERT INTO jobs (run_id, kind, request) SELECT id, $3, $4::json FROM run",
    )
    .bind(id.as_str())
    .bind(repro.as_str())
    .bind(kind)
    .bind(request.to_string())
    .execute(connection)
    .await?;
    if inserted.rows_affected() == 0 { Err(Error::not_found()) } else { Ok(id) }
}

impl Store {
    pub(crate) async fn start_run(&self, repro: &Id, kind: &str, request: &Value) -> Result<Id> {
        insert(&mut *self.pool.acquire().await?, repro, kind, request).await
    }

    /// The repro's run with that id or, without one, its latest of that kind.
    pub(crate) async fn run<T>(&self, repro: &Id, kind: &str, id: Option<&Id>) -> Result<Run<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        let job = sqlx::query(
            "SELECT jobs.id, state, attempts, request::text, progress, result, error::text
             FROM runs JOIN jobs ON jobs.run_id = runs.id
             WHERE repro_id = $1 AND runs.kind = $2 AND ($3::text IS NULL OR runs.id = $3)
             ORDER BY jobs.id DESC LIMIT 1",
        )
        .bind(repro.as_str())
        .bind(kind)
        .bind(id.map(Id::as_str))
        .fetch_optional(&self.pool)
        .await?
        .ok_or_else(Error::not_found)?;

        let state = serde_json::from_value(Value::String(job.try_get("state")?))?;
        let queue = match state {
            State::Queued => Some(self.queue_before(job.try_get("id")?, kind).await?),
            _ => None,
        };
        let standing = Standing {
            state,
            attempts: job.try_get::<i32, _>("attempts")?.unsigned_abs(),
            queue,
            progress: unpack_some(job.try_get("progress")?).await?,
            error: job.try_get::<Option<&str>, _>("error")?.map(serde_json::from_str).transpose()?,
        };
        let request = serde_json::from_str(job.try_get("request")?)?;
        Ok(Run { standing, request, result: unpack_some(job.try_get("result")?).await? })
    }

    async fn queue_before(&self, job: i64, kind: &str) -> Result<Queue> {
        let sql = "SELECT count(*) FROM jobs WHERE state = 'queued' AND id < $1";
        let ahead: i64 = sqlx::query_scalar(sql).bind(job).fetch_one(&self.pool).await?;
        Ok(Queue { ahead: ahead.unsigned_abs(), workers: self.connected_workers(kind).await? })
    }
}
