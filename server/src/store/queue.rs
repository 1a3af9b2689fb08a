//! The queue. A worker claims a job for the length of a lease, and each write renews that. No transaction stays open
//! while a job runs, and an attempt is counted at the claim, so a job that kills or hangs its workers still ends.
//!
//! Locks are taken in the order worker, run, job.

use std::time::Duration;

use axum::http::StatusCode;
use sqlx::{PgConnection, Postgres, Row as _, Transaction};
use warpdiff_protocol::fleet::{Lease, Wish};
use warpdiff_protocol::{Kind, Progress};

use super::endings::MAX_ATTEMPTS;
use super::{Store, TokenId, pack, unpack};
use crate::error::{Error, Result};
use crate::id::Id;

/// Takes the first job in turn that this worker can do, unless a ready worker of another sort suits it better: one with
/// a script's environment, or else with the toolkits and package versions that it names, or else one with a card. A
/// sweep's first claim ties it to this worker's GPU model, and adds a job for each other model that could run it.
///
/// A worker that has `$7` places, and jobs in some of them, passes over:
/// - a submitter who holds as many of its places as are free, so that some are left for those who come later;
/// - a job that has only just come, while another worker is idle;
/// - a second job on its last attempt, since one of the two may be what kills the other's workers.
const CLAIM: &str = "
    WITH sorts AS MATERIALIZED (SELECT DISTINCT kinds, device, toolkits, environments FROM ready_workers),
    in_hand AS MATERIALIZED (
        SELECT submitter, attempts FROM jobs WHERE state = 'running' AND worker_id = $1 AND $7::bigint IS NOT NULL),
    next AS (
        SELECT id FROM jobs
        WHERE state = 'queued' AND not_before <= now() AND kind = ANY ($4) AND (device IS NULL OR device = $5)
          AND NOT EXISTS (
              SELECT FROM sorts
              WHERE jobs.kind = ANY (sorts.kinds) AND (jobs.device IS NULL OR jobs.device = sorts.device)
                AND (jobs.environments[:1] <@ sorts.environments,
                     jobs.environments <@ sorts.environments, jobs.toolkits <@ sorts.toolkits,
                     wants_card AND sorts.device IS NOT NULL)
                  > (jobs.environments[:1] <@ $9, jobs.environments <@ $9, jobs.toolkits <@ $6,
                     wants_card AND $5 IS NOT NULL))
          AND (NOT EXISTS (SELECT FROM in_hand)
               OR (SELECT count(*) + count(*) FILTER (WHERE in_hand.submitter = jobs.submitter) FROM in_hand) < $7
                  AND (not_before < now() - interval '1 second' OR NOT EXISTS (
                      SELECT FROM ready_workers WHERE NOT EXISTS (
                          SELECT FROM jobs WHERE state = 'running' AND worker_id = ready_workers.id)))
                  AND (attempts + 1 < $8 OR NOT EXISTS (SELECT FROM in_hand WHERE attempts >= $8)))
        ORDER BY turn, id LIMIT 1 FOR UPDATE SKIP LOCKED),
    claimed AS (
        UPDATE jobs SET state = 'running', attempts = attempts + 1, worker_id = $1, lease = $2,
                        lease_expires_at = now() + $3, stranded_at = NULL,
                        device = CASE WHEN kind = 'sweep' THEN $5 END
        WHERE id = (SELECT id FROM next) RETURNING *),
    needless AS (
        DELETE FROM jobs USING claimed
        WHERE NOT claimed.card_only AND jobs.run_id = claimed.run_id AND jobs.card_only AND jobs.device = $5),
    fanned_out AS (
        INSERT INTO jobs (run_id, kind, card_only, device, wants_card, toolkits, environments, submitter, turn)
        SELECT DISTINCT run_id, kind, true, sorts.device, true, claimed.toolkits, claimed.environments, submitter, turn
        FROM claimed, sorts
        WHERE kind = 'sweep' AND NOT card_only AND kind = ANY (sorts.kinds) AND sorts.device <> coalesce($5, '')
          AND claimed.environments[:1] <@ sorts.environments
          AND NOT EXISTS (SELECT FROM jobs WHERE run_id = claimed.run_id AND card_only AND device = sorts.device))
    SELECT claimed.id, claimed.kind, card_only, request::text, may_fetch, document
    FROM claimed JOIN runs ON runs.id = run_id JOIN repros ON repros.id = repro_id";

/// Who claims to hold a job.
pub(crate) struct Holder {
    pub(crate) token: TokenId,
    pub(crate) lease: Id,
    pub(crate) renewal: Duration,
}

pub(crate) struct HeldJob {
    pub(super) id: i64,
    pub(super) run: String,
    pub(super) kind: Kind,
}

pub(crate) enum Claim {
    Leased(Box<Lease>),
    NothingYet,
    Draining,
}

impl Holder {
    /// The fence that every write passes: renews the lease, and locks the job until the transaction ends.
    pub(super) async fn renew(&self, connection: &mut PgConnection) -> Result<HeldJob> {
        let (id, run, kind): (_, _, String) = sqlx::query_as(
            "WITH held AS (UPDATE jobs SET lease_expires_at = clock_timestamp() + $3
                           WHERE lease = $1 AND worker_id IN (SELECT id FROM workers WHERE token_id = $2)
                           RETURNING id, run_id, kind, worker_id),
                  seen AS (UPDATE workers SET seen_at = now()
                           WHERE id = (SELECT workers.id FROM workers JOIN held ON workers.id = worker_id
                                       WHERE seen_at < now() - interval '1 second'
                                       FOR NO KEY UPDATE OF workers SKIP LOCKED))
             SELECT id, run_id, kind FROM held",
        )
        .bind(self.lease.as_str())
        .bind(self.token.0)
        .bind(self.renewal)
        .fetch_optional(connection)
        .await?
        .ok_or_else(|| Error::new(StatusCode::CONFLICT, "This lease has ended. Drop the job."))?;
        Ok(HeldJob { id, run, kind: kind.into() })
    }
}

impl Store {
    /// A transaction that does not wait for the disk. If a crash of Postgres loses it, the job is merely run again.
    pub(super) async fn begin_lightly(&self) -> Result<Transaction<'static, Postgres>> {
        Ok(self.pool.begin_with("BEGIN; SET LOCAL synchronous_commit = off").await?)
    }

    pub(crate) async fn claim(&self, token: TokenId, worker: &Id, wish: &Wish, length: Duration) -> Result<Claim> {
        let lease = Id::random()?;
        let mut transaction = self.begin_lightly().await?;
        if let Some(environments) = &wish.environments {
            sqlx::query(
                "UPDATE workers SET environments = $3, machine = jsonb_set(machine::jsonb, '{environments}', $4::jsonb)::json
                 WHERE id = $1 AND token_id = $2",
            )
            .bind(worker.as_str())
            .bind(token.0)
            .bind(super::environments::offered_by(environments))
            .bind(serde_json::to_string(environments)?)
            .execute(&mut *transaction)
            .await?;
        }
        if let Some(toolkits) = &wish.toolkits {
            super::workers::replace_toolkits(&mut transaction, token, worker, toolkits).await?;
        }
        type Worker = (Vec<String>, Option<String>, Vec<String>, Vec<String>, bool);
        let (mut kinds, device, toolkits, environments, draining): Worker = sqlx::query_as(
            "UPDATE workers SET seen_at = now() WHERE id = $1 AND token_id = $2 AND set_aside IS NULL
             RETURNING kinds, device, toolkits, environments, draining",
        )
        .bind(worker.as_str())
        .bind(token.0)
        .fetch_optional(&mut *transaction)
        .await?
        .ok_or_else(|| Error::new(StatusCode::GONE, "This worker is not in the fleet. Say hello again."))?;
        if draining {
            return Ok(Claim::Draining);
        }
        kinds.retain(|kind| wish.kinds.as_ref().is_none_or(|wished| wished.iter().any(|one| one.name() == kind)));
        let claimed = sqlx::query(CLAIM)
            .bind(worker.as_str())
            .bind(lease.as_str())
            .bind(length)
            .bind(kinds)
            .bind(device)
            .bind(toolkits)
            .bind(wish.places.map(i64::from))
            .bind(MAX_ATTEMPTS)
            .bind(environments)
            .fetch_optional(&mut *transaction)
            .await?;
        transaction.commit().await?;

        let Some(job) = claimed else { return Ok(Claim::NothingYet) };
        Ok(Claim::Leased(Box::new(Lease {
            id: lease.to_string(),
            job: job.try_get("id")?,
            seconds: length.as_secs(),
            kind: job.try_get::<String, _>("kind")?.into(),
            request: serde_json::from_str(job.try_get("request")?)?,
            repro: unpack(job.try_get("document")?).await?,
            card_only: job.try_get("card_only")?,
            may_fetch: job.try_get("may_fetch")?,
        })))
    }

    pub(crate) async fn heartbeat(&self, holder: &Holder, progress: Option<Progress>) -> Result<HeldJob> {
        let progress = match progress {
            Some(progress) => Some(pack(progress).await?),
            None => None,
        };
        let mut transaction = self.begin_lightly().await?;
        let job = holder.renew(&mut transaction).await?;
        if let Some(progress) = progress {
            let sql = "UPDATE jobs SET progress = $2 WHERE id = $1";
            sqlx::query(sql).bind(job.id).bind(progress).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        Ok(job)
    }
}
