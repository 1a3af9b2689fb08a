//! Letting a run into the queue: the limits, and its place in line.

use axum::http::StatusCode;
use serde_json::Value;
use sqlx::{PgConnection, PgExecutor};
use warpdiff_protocol::Kind;
use warpdiff_protocol::fleet::SweepRequest;

use super::Store;
use super::tokens::hash;
use crate::error::{Error, Result};
use crate::id::Id;
use crate::submitter::Submitter;

/// The key of the advisory lock that makes the limits exact, on any number of servers.
const ADMISSION_LOCK: i64 = 0x7761_7270;
const FULL_QUEUE_RETRY_SECONDS: u32 = 60;

pub(crate) struct Admitted {
    pub(crate) id: Id,
    /// It cancels the run. Whoever only joins an unfinished run gets none.
    pub(crate) secret: Option<String>,
}

/// One admission at a time, until the transaction ends.
pub(super) async fn take_lock(connection: &mut PgConnection) -> Result<()> {
    sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(ADMISSION_LOCK).execute(connection).await?;
    Ok(())
}

async fn check_limits(connection: impl PgExecutor<'_>, submitter: &Submitter) -> Result<()> {
    // `now()` is when this transaction began, so an admission that got the lock first can be dated later.
    let (queued, wait): (i64, Option<i32>) = sqlx::query_as(
        "SELECT (SELECT count(*) FROM jobs WHERE state = 'queued' AND NOT card_only),
                (SELECT ceil(extract(epoch FROM least(admitted_at, now()) + interval '1 hour' - now()))::integer
                 FROM admissions
                 WHERE submitter = $1 AND admitted_at > now() - interval '1 hour' AND $2::bigint IS NOT NULL
                 ORDER BY admitted_at DESC OFFSET $2 - 1 LIMIT 1)",
    )
    .bind(&submitter.name)
    .bind(submitter.runs_per_hour.map(i64::from))
    .fetch_one(connection)
    .await?;
    if let Some((seconds, limit)) = wait.map(i32::unsigned_abs).zip(submitter.runs_per_hour) {
        let message =
            format!("This server allows a submitter {limit} runs an hour. Try again in {} min.", seconds.div_ceil(60));
        return Err(Error::new(StatusCode::TOO_MANY_REQUESTS, message).retry_after(seconds));
    }
    if queued >= i64::from(submitter.max_queued) {
        let message = format!("The queue is full, with {queued} runs waiting. Try again in a few minutes.");
        return Err(Error::new(StatusCode::TOO_MANY_REQUESTS, message).retry_after(FULL_QUEUE_RETRY_SECONDS));
    }
    Ok(())
}

/// Queues the run, unless the repro has an unfinished one that asks the same.
pub(super) async fn admit(
    connection: &mut PgConnection,
    repro: &str,
    kind: &Kind,
    request: &Value,
    submitter: &Submitter,
) -> Result<Admitted> {
    take_lock(connection).await?;
    let request = request.to_string();
    let same: Option<String> = sqlx::query_scalar(
        "SELECT id FROM runs WHERE repro_id = $1 AND state = 'open' AND kind = $2 AND request::text = $3",
    )
    .bind(repro)
    .bind(kind.name())
    .bind(&request)
    .fetch_optional(&mut *connection)
    .await?;
    if let Some(same) = same {
        return Ok(Admitted { id: Id::try_from(same).map_err(Error::internal)?, secret: None });
    }
    check_limits(&mut *connection, submitter).await?;

    let (id, secret) = (Id::random()?, Id::random()?.to_string());
    // Its turn follows both the head of its line and the submitter's own last job there. A job that nobody can take is in
    // its line only if it waits for the same workers, so that those that wait through an outage keep their places.
    let inserted = sqlx::query(
        "WITH run AS (INSERT INTO runs (id, repro_id, kind, request, may_fetch, secret_hash)
                      SELECT $1, id, $3, $4::json, $5, $9 FROM repros WHERE id = $2 RETURNING id),
              counted AS (INSERT INTO admissions (submitter) SELECT $6 WHERE $7),
              sorts AS MATERIALIZED (SELECT DISTINCT kinds, device FROM ready_workers),
              line AS (SELECT turn, submitter FROM jobs
                       WHERE state = 'queued' AND (kind = $3 AND device IS NULL OR EXISTS (
                           SELECT FROM sorts
                           WHERE kind = ANY (kinds) AND (jobs.device IS NULL OR jobs.device = sorts.device))))
         INSERT INTO jobs (run_id, kind, wants_card, toolkits, environments, submitter, turn)
         SELECT run.id, $3, $8, toolkits, environments, $6,
                1 + greatest(0, (SELECT min(turn) FROM line), (SELECT max(turn) FROM jobs WHERE state = 'running'),
                                (SELECT max(turn) FROM line WHERE submitter = $6))
         FROM run, repros WHERE repros.id = $2",
    )
    .bind(id.as_str())
    .bind(repro)
    .bind(kind.name())
    .bind(request)
    .bind(submitter.has_token)
    .bind(&submitter.name)
    .bind(submitter.runs_per_hour.is_some())
    .bind(kind.wants_card())
    .bind(hash(&secret))
    .execute(connection)
    .await?;
    if inserted.rows_affected() == 0 { Err(Error::not_found()) } else { Ok(Admitted { id, secret: Some(secret) }) }
}

/// A sweep that the server itself asks for, which no limit holds back.
pub(super) async fn sweep_again(connection: &mut PgConnection, repro: &str, request: &SweepRequest) -> Result<Id> {
    let server = Submitter { name: "server".into(), runs_per_hour: None, max_queued: u32::MAX, has_token: false };
    Ok(admit(connection, repro, &Kind::Sweep, &serde_json::to_value(request)?, &server).await?.id)
}

impl Store {
    /// So that a submitter who is over a limit is told before their upload is read.
    pub(crate) async fn would_admit(&self, submitter: &Submitter) -> Result<()> {
        check_limits(&self.pool, submitter).await
    }

    pub(crate) async fn start_run(&self, repro: &Id, kind: &Kind, request: &Value, by: &Submitter) -> Result<Admitted> {
        let mut transaction = self.pool.begin().await?;
        let admitted = admit(&mut transaction, repro.as_str(), kind, request, by).await?;
        transaction.commit().await?;
        Ok(admitted)
    }
}
