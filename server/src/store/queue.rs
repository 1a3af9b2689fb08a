//! The queue. A worker claims a job for the length of a lease, and each write renews that. No transaction stays open
//! while a job runs, and an attempt is counted at the claim, so a job that kills or hangs its workers still ends.

use std::time::Duration;

use axum::http::StatusCode;
use serde::Deserialize as _;
use serde_json::Value;
use sqlx::PgConnection;
use warpdiff_protocol::fleet::{Lease, Outcome};
use warpdiff_protocol::{Problem, Progress, kind};
use warpdiff_repro::Report;

use super::{Store, TokenId, pack, plain_text};
use crate::error::{Error, Result, blocking};
use crate::id::Id;

const MAX_ATTEMPTS: i32 = 3;
/// After a worker reports a failure, so that a passing trouble does not use up every attempt at once.
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// Who claims to hold a job.
pub(crate) struct Holder {
    pub(crate) token: TokenId,
    pub(crate) lease: Id,
    pub(crate) renewal: Duration,
}

pub(super) struct HeldJob {
    id: i64,
    pub(super) run: String,
    kind: String,
}

impl Holder {
    /// The fence that every write passes: renews the lease, and locks the job until the transaction ends.
    pub(super) async fn renew(&self, connection: &mut PgConnection) -> Result<HeldJob> {
        let (id, run, kind) = sqlx::query_as(
            "UPDATE jobs SET lease_expires_at = clock_timestamp() + $3
             WHERE lease = $1 AND worker_id IN (SELECT id FROM workers WHERE token_id = $2)
             RETURNING id, run_id, kind",
        )
        .bind(self.lease.as_str())
        .bind(self.token.0)
        .bind(self.renewal)
        .fetch_optional(connection)
        .await?
        .ok_or_else(|| Error::new(StatusCode::CONFLICT, "This lease has ended. Drop the job."))?;
        Ok(HeldJob { id, run, kind })
    }
}

impl Store {
    /// The oldest job that the worker can do, if there is one.
    pub(crate) async fn claim(&self, token: TokenId, worker: &Id, length: Duration) -> Result<Option<Lease>> {
        let lease = Id::random()?;
        let mut transaction = self.pool.begin().await?;
        let kinds: Vec<String> =
            sqlx::query_scalar("UPDATE workers SET seen_at = now() WHERE id = $1 AND token_id = $2 RETURNING kinds")
                .bind(worker.as_str())
                .bind(token.0)
                .fetch_optional(&mut *transaction)
                .await?
                .ok_or_else(|| Error::new(StatusCode::GONE, "This worker is not in the fleet. Say hello again."))?;
        let claimed: Option<(i64, String, String, String)> = sqlx::query_as(
            "UPDATE jobs SET state = 'running', attempts = attempts + 1, worker_id = $1, lease = $2,
                             lease_expires_at = now() + $3, started_at = now()
             WHERE id = (SELECT id FROM jobs WHERE state = 'queued' AND not_before <= now() AND kind = ANY ($4)
                         ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
             RETURNING id, run_id, kind, request::text",
        )
        .bind(worker.as_str())
        .bind(lease.as_str())
        .bind(length)
        .bind(kinds)
        .fetch_optional(&mut *transaction)
        .await?;
        if claimed.is_none() {
            // That an idle worker was seen is not worth a wait for the disk.
            sqlx::query("SET LOCAL synchronous_commit = off").execute(&mut *transaction).await?;
        }
        transaction.commit().await?;

        let Some((job, run, kind, request)) = claimed else { return Ok(None) };
        let (request, repro) = (serde_json::from_str(&request)?, self.document_of_run(&run).await?);
        Ok(Some(Lease { id: lease.to_string(), job, seconds: length.as_secs(), kind, request, repro }))
    }

    pub(crate) async fn heartbeat(&self, holder: &Holder, progress: Option<Progress>) -> Result<()> {
        let Some(progress) = progress else {
            return holder.renew(&mut *self.pool.acquire().await?).await.map(drop);
        };
        let progress = pack(progress).await?;
        let mut transaction = self.pool.begin().await?;
        let job = holder.renew(&mut transaction).await?;
        let sql = "UPDATE jobs SET progress = $2 WHERE id = $1";
        sqlx::query(sql).bind(job.id).bind(progress).execute(&mut *transaction).await?;
        Ok(transaction.commit().await?)
    }

    pub(crate) async fn finish(&self, holder: &Holder, outcome: Outcome) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        let job = holder.renew(&mut transaction).await?;
        match outcome {
            Outcome::Done(mut result) => {
                if job.kind == kind::SWEEP {
                    result = record_verdict(&mut transaction, &job.run, result).await?;
                }
                end(&mut transaction, job.id, "done", Some(pack(result).await?), None).await?;
            }
            Outcome::Rejected(problem) => end(&mut transaction, job.id, "rejected", None, Some(problem)).await?,
            Outcome::Failed(reason) => retry_or_fail(&mut transaction, job.id, &reason, RETRY_DELAY).await?,
        }
        Ok(transaction.commit().await?)
    }

    /// Takes back the jobs whose lease has run out, or whose worker has lost its token.
    pub(crate) async fn reclaim(&self) -> anyhow::Result<()> {
        let mut transaction = self.pool.begin().await?;
        let lost: Vec<i64> = sqlx::query_scalar(
            "SELECT id FROM jobs WHERE state = 'running' AND (lease_expires_at < now() OR worker_id IS NULL)
             FOR UPDATE SKIP LOCKED",
        )
        .fetch_all(&mut *transaction)
        .await?;
        for job in lost {
            retry_or_fail(&mut transaction, job, "its worker died or went silent", Duration::ZERO).await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// Also refuses a report that the page could not open. Gives the report back.
async fn record_verdict(connection: &mut PgConnection, run: &str, result: Value) -> Result<Value> {
    let (report, result) = blocking(move || match Report::deserialize(&result) {
        Ok(report) => Ok((report, result)),
        Err(error) => Err(Error::invalid(Problem::in_field("done", format!("not a report: {error}")))),
    })
    .await?;
    sqlx::query("UPDATE runs SET verdict = $2, cause = $3 WHERE id = $1")
        .bind(run)
        .bind(report.verdict.name())
        .bind(report.cause.map(|cause| cause.name()))
        .execute(connection)
        .await?;
    Ok(result)
}

async fn end(
    connection: &mut PgConnection,
    job: i64,
    state: &str,
    result: Option<Vec<u8>>,
    error: Option<Problem>,
) -> anyhow::Result<()> {
    sqlx::query(
        "UPDATE jobs SET state = $2, result = $3, error = $4::json, finished_at = now(), lease = NULL,
                         worker_id = NULL, progress = NULL
         WHERE id = $1",
    )
    .bind(job)
    .bind(state)
    .bind(result)
    .bind(error.as_ref().map(serde_json::to_string).transpose()?)
    .execute(connection)
    .await?;
    Ok(())
}

async fn retry_or_fail(connection: &mut PgConnection, job: i64, reason: &str, delay: Duration) -> anyhow::Result<()> {
    let attempts: i32 = sqlx::query_scalar(
        "UPDATE jobs SET state = 'queued', last_failure = $2, not_before = now() + $3, lease = NULL,
                         worker_id = NULL, progress = NULL
         WHERE id = $1 RETURNING attempts",
    )
    .bind(job)
    .bind(plain_text(reason))
    .bind(delay)
    .fetch_one(&mut *connection)
    .await?;
    tracing::warn!(job, attempts, reason, "an attempt ended without a result");
    if attempts < MAX_ATTEMPTS {
        return Ok(());
    }
    let problem = Problem::new(format!(
        "No worker finished this in {attempts} attempts. That is a failure of warpdiff, and says nothing about the \
         kernel. The server's log has the reasons, under job {job}."
    ));
    end(connection, job, "failed", None, Some(problem)).await
}
