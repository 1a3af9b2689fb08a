//! How jobs end, and how a run ends with its last job.

use std::time::Duration;

use axum::http::StatusCode;
use serde_json::value::RawValue;
use sqlx::PgConnection;
use warpdiff_protocol::fleet::Outcome;
use warpdiff_protocol::{Kind, Problem, Progress};
use warpdiff_repro::{Report, Repro, judge};

use super::queue::HeldJob;
use super::tokens::hash;
use super::{Holder, Store, from_json, listings, pack, packed, plain_text, rechecks, unpack, unpack_some};
use crate::error::{Error, Result, blocking};
use crate::id::Id;
use crate::submitter::Submitter;
use crate::summary::{outline, summarise};

pub(super) const MAX_ATTEMPTS: i32 = 3;
/// After a worker reports a failure, so that a passing trouble does not use up every attempt at once.
const RETRY_DELAY: Duration = Duration::from_secs(2);

/// A result, ready to be kept.
struct Finished {
    packed: Vec<u8>,
    /// A sweep's.
    report: Option<Report>,
}

enum Ending {
    Done(Box<Finished>),
    /// With the best result so far, packed.
    Cancelled(Option<Vec<u8>>),
    /// The state of the job that gave no result, and its error.
    Without(String, Option<String>),
}

impl Store {
    pub(crate) async fn finish(&self, holder: &Holder, outcome: Outcome) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        sqlx::query("SELECT FROM runs WHERE id = (SELECT run_id FROM jobs WHERE lease = $1) FOR NO KEY UPDATE")
            .bind(holder.lease.as_str())
            .execute(&mut *transaction)
            .await?;
        let job = holder.renew(&mut transaction).await?;
        match outcome {
            Outcome::Done(result) => keep_result(&mut transaction, &job, result).await?,
            Outcome::Rejected(problem) => end_job(&mut transaction, job.id, "rejected", Some(&problem)).await?,
            Outcome::Failed(reason) => retry_or_fail(&mut transaction, job.id, &reason, RETRY_DELAY).await?,
        }
        settle(&mut transaction, &job.run).await?;
        transaction.commit().await?;
        tracing::debug!(job = job.id, kind = job.kind.name(), "a worker gave its outcome");
        Ok(())
    }

    /// Takes the run's secret, the repro's, or the token that asked for the run. An address proves nothing, since many
    /// may share it. A run that has ended is left as it is.
    pub(crate) async fn cancel(&self, repro: &Id, run: &Id, by: Option<&Submitter>, secrets: &[&str]) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        let (is_open, is_allowed, progress): (bool, bool, Option<Vec<u8>>) = sqlx::query_as(
            "SELECT runs.state = 'open',
                    (submitter = $3 OR runs.secret_hash = ANY ($4) OR repros.secret_hash = ANY ($4)) IS TRUE, progress
             FROM runs JOIN jobs ON run_id = runs.id AND NOT card_only JOIN repros ON repros.id = repro_id
             WHERE runs.id = $1 AND repro_id = $2 FOR NO KEY UPDATE OF runs",
        )
        .bind(run.as_str())
        .bind(repro.as_str())
        .bind(by.filter(|by| by.has_token).map(|by| &by.name))
        .bind(secrets.iter().map(|secret| hash(secret.trim()).to_vec()).collect::<Vec<_>>())
        .fetch_optional(&mut *transaction)
        .await?
        .ok_or_else(Error::not_found)?;
        if !is_open {
            return Ok(());
        }
        if !is_allowed {
            let message = "Only whoever started this run, or submitted the repro, can cancel it: from the same browser, \
                           or with the secret that they were given.";
            return Err(Error::new(StatusCode::FORBIDDEN, message));
        }
        let best = unpack_some::<Progress>(progress).await?.and_then(|progress| progress.best);
        end_run(&mut transaction, run.as_str(), Ending::Cancelled(best.as_ref().map(packed).transpose()?)).await?;
        Ok(transaction.commit().await?)
    }

    /// Ends the runs whose last job was failed by a server, and not ended by a worker.
    pub(crate) async fn settle_abandoned(&self) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        let runs: Vec<String> = sqlx::query_scalar(
            "SELECT id FROM runs
             WHERE state = 'open' AND (SELECT bool_or(state = 'failed') FROM jobs WHERE run_id = runs.id)
             FOR NO KEY UPDATE SKIP LOCKED",
        )
        .fetch_all(&mut *transaction)
        .await?;
        for run in runs {
            settle(&mut transaction, &run).await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// Refuses a report that the page could not open.
async fn keep_result(connection: &mut PgConnection, job: &HeldJob, result: Box<RawValue>) -> Result<()> {
    let is_sweep = job.kind == Kind::Sweep;
    let finished = blocking(move || {
        let not_a_report = |error| Error::invalid(Problem::in_field("done", format!("not a report: {error}")));
        let report =
            is_sweep.then(|| serde_json::from_str::<Report>(result.get())).transpose().map_err(not_a_report)?;
        Ok(Finished { packed: packed(&result)?, report })
    })
    .await?;
    end_job(connection, job.id, "done", None).await?;
    let sql = "SELECT count(*) = 1 FROM jobs WHERE run_id = $1";
    if sqlx::query_scalar(sql).bind(&job.run).fetch_one(&mut *connection).await? {
        return end_run(connection, &job.run, Ending::Done(Box::new(finished))).await;
    }
    // Its cells stay on show while the other cards work.
    let cells = finished.report.map(|report| report.cells).unwrap_or_default();
    let progress = Progress { done: cells.len() as u64, total: cells.len() as u64, cells, ..Progress::default() };
    sqlx::query("UPDATE jobs SET result = $2, progress = $3 WHERE id = $1")
        .bind(job.id)
        .bind(finished.packed)
        .bind(pack(progress).await?)
        .execute(connection)
        .await?;
    Ok(())
}

pub(super) async fn end_job(connection: &mut PgConnection, job: i64, state: &str, why: Option<&Problem>) -> Result<()> {
    sqlx::query(
        "UPDATE jobs SET state = $2, error = $3::json, finished_at = now(), lease = NULL, progress = NULL WHERE id = $1",
    )
    .bind(job)
    .bind(state)
    .bind(why.map(serde_json::to_string).transpose()?)
    .execute(connection)
    .await?;
    Ok(())
}

pub(super) async fn retry_or_fail(connection: &mut PgConnection, job: i64, why: &str, delay: Duration) -> Result<()> {
    let attempts: i32 = sqlx::query_scalar(
        "UPDATE jobs SET state = 'queued', last_failure = $2, not_before = now() + $3, lease = NULL,
                         worker_id = NULL, progress = NULL
         WHERE id = $1 RETURNING attempts",
    )
    .bind(job)
    .bind(plain_text(why))
    .bind(delay)
    .fetch_one(&mut *connection)
    .await?;
    tracing::warn!(job, attempts, reason = why, "an attempt ended without a result");
    if attempts < MAX_ATTEMPTS {
        return Ok(());
    }
    let problem = Problem::new(format!(
        "No worker finished this in {attempts} attempts. That is a failure of warpdiff, and says nothing about the \
         kernel. The server's log has the reasons, under job {job}."
    ));
    end_job(connection, job, "failed", Some(&problem)).await
}

/// Ends the run, which the caller has locked, if its jobs allow. Its first job decides whether it has a result; a further
/// card that gave none is named as not tested.
async fn settle(connection: &mut PgConnection, run: &str) -> Result<()> {
    type Job = (String, Option<String>, Option<String>, Option<Vec<u8>>);
    let jobs: Vec<Job> = sqlx::query_as(
        "SELECT jobs.state, device, jobs.error::text, jobs.result FROM jobs JOIN runs ON runs.id = run_id
         WHERE run_id = $1 AND runs.state = 'open' ORDER BY card_only, device",
    )
    .bind(run)
    .fetch_all(&mut *connection)
    .await?;
    match jobs.first() {
        Some((state, _, error, _)) if state == "rejected" || state == "failed" => {
            return end_run(connection, run, Ending::Without(state.clone(), error.clone())).await;
        }
        Some(_) if jobs.iter().all(|(state, ..)| state != "queued" && state != "running") => {}
        _ => return Ok(()),
    }

    let (mut reports, mut missing) = (Vec::<Report>::new(), Vec::new());
    for (_, device, error, result) in jobs {
        reports.extend(unpack_some(result).await?);
        let why: Option<Problem> = from_json(error.as_deref())?;
        missing.extend(device.zip(why).map(|(device, why)| format!("the {device} ({})", first_sentence(&why.message))));
    }
    let sql = "SELECT document FROM repros JOIN runs ON repro_id = repros.id WHERE runs.id = $1";
    let document = unpack(sqlx::query_scalar(sql).bind(run).fetch_one(&mut *connection).await?).await?;
    let finished = blocking(move || {
        let mut report = judge::merge(&Repro::from_stored(document)?, reports);
        for card in missing {
            report.summary = format!("{} Not tested: {card}.", report.summary);
            report.not_tested.push(card);
            report.partial = true;
        }
        Ok(Finished { packed: packed(&report)?, report: Some(report) })
    });
    end_run(connection, run, Ending::Done(Box::new(finished.await?))).await
}

fn first_sentence(message: &str) -> String {
    message.split(". ").next().unwrap_or_default().trim_end_matches('.').replacen("No ", "no ", 1)
}

/// Also ends its jobs, whose holders learn of that at their next write.
async fn end_run(connection: &mut PgConnection, run: &str, ending: Ending) -> Result<()> {
    let (state, result, report, error) = match ending {
        Ending::Done(finished) => ("done".to_owned(), Some(finished.packed), finished.report, None),
        Ending::Cancelled(best) => ("cancelled".to_owned(), best, None, None),
        Ending::Without(state, error) => (state, None, None, error),
    };
    let ended: Option<(String, bool)> = sqlx::query_as(
        "WITH ended AS (
             UPDATE jobs SET state = CASE WHEN state IN ('queued', 'running') THEN 'cancelled' ELSE state END,
                             lease = NULL, submitter = NULL, progress = NULL, result = NULL
             WHERE run_id = $1 RETURNING attempts)
         UPDATE runs SET state = $2, result = $3, summary = $4::json, error = $5::json, finished_at = now(),
                         outline = $6, attempts = (SELECT max(attempts) FROM ended)
         WHERE id = $1 AND state = 'open' RETURNING repro_id, provisional",
    )
    .bind(run)
    .bind(&state)
    .bind(result)
    .bind(report.as_ref().map(|report| serde_json::to_string(&summarise(report))).transpose()?)
    .bind(&error)
    .bind(report.as_ref().map(|report| packed(&outline(report)?)).transpose()?)
    .fetch_optional(&mut *connection)
    .await?;
    let Some((repro, mut is_provisional)) = ended else { return Ok(()) };
    if is_provisional {
        let why =
            from_json::<Problem>(error.as_deref())?.map_or(format!("Its run was {state}."), |why| why.to_string());
        is_provisional = !rechecks::conclude(connection, &repro, run, report.as_ref().ok_or(why.as_str())).await?;
    }
    match report {
        Some(report) if !is_provisional => listings::show_report(connection, &repro, &report).await,
        _ => Ok(()),
    }
}
