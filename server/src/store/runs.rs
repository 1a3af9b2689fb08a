//! Where a repro's runs stand.

use serde::de::DeserializeOwned;
use serde_json::Value;
use sqlx::postgres::PgRow;
use sqlx::{PgExecutor, Row as _};
use warpdiff_protocol::{History, Kind, Progress, Queue, Run, RunEntry, Standing, State};
use warpdiff_repro::Report;

use super::{Store, StoredRepro, from_json, unpack, unpack_some};
use crate::error::{Error, Result, blocking};
use crate::id::Id;

/// The most runs that a history shows.
const HISTORY_LENGTH: i64 = 200;
/// Beside the first, the latest sweeps that its sentence is made from. Each is a whole report to read.
const SWEEPS_TOLD: usize = 7;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Whole,
    Page,
}

pub(super) fn state_named(name: &str) -> Result<State> {
    Ok(serde_json::from_value(Value::from(name))?)
}

/// Packed. It is the repro's own, and not that of the run `except`.
pub(super) async fn latest_report(
    connection: impl PgExecutor<'_>,
    repro: &str,
    except: Option<&str>,
) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT result FROM runs
               WHERE repro_id = $1 AND kind = 'sweep' AND state = 'done' AND NOT provisional AND id IS DISTINCT FROM $2
               ORDER BY created_at DESC LIMIT 1";
    Ok(sqlx::query_scalar(sql).bind(repro).bind(except).fetch_optional(connection).await?)
}

/// An open run stands as queued until its jobs are added.
async fn read_run<T: DeserializeOwned + Send + 'static>(row: &PgRow) -> Result<Run<T>> {
    let state: &str = row.try_get("state")?;
    Ok(Run {
        id: row.try_get("id")?,
        kind: row.try_get::<String, _>("kind")?.into(),
        created_at: row.try_get("created_at")?,
        standing: Standing {
            state: if state == "open" { State::Queued } else { state_named(state)? },
            attempts: row.try_get::<i32, _>("attempts")?.unsigned_abs(),
            queue: None,
            waiting: None,
            progress: None,
            error: from_json(row.try_get("error")?)?,
            doubt: row.try_get("doubt")?,
        },
        request: serde_json::from_str(row.try_get("request")?)?,
        result: unpack_some(row.try_get("result")?).await?,
    })
}

/// Why a job cannot be taken, when no ready worker could take it.
pub(super) fn lacking(kind: &str, device: Option<&str>, fleet_is_empty: bool) -> String {
    match device {
        Some(device) => format!("No worker with a working {device} is connected."),
        None if fleet_is_empty => "No worker is connected.".to_owned(),
        None => format!("No connected worker does `{kind}` jobs."),
    }
}

impl Store {
    /// The repro's run with that id or, without one, its latest of that kind. A run that was cancelled or failed does
    /// not hide an earlier one with a result.
    pub(crate) async fn run<T>(&self, repro: &Id, kind: &Kind, id: Option<&Id>) -> Result<Run<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        self.find_run(repro, Some(kind), id, Purpose::Whole).await
    }

    /// A sweep with its report's [outline](crate::summary::outline). Without an id it is the one that the repro's link
    /// shows: the latest with a report, even while another runs.
    pub(crate) async fn sweep_in_outline(&self, repro: &Id, id: Option<&Id>) -> Result<Run<Report>> {
        self.find_run(repro, Some(&Kind::Sweep), id, Purpose::Page).await
    }

    pub(crate) async fn run_by_id<T: DeserializeOwned + Send + 'static>(&self, repro: &Id, id: &Id) -> Result<Run<T>> {
        self.find_run(repro, None, Some(id), Purpose::Whole).await
    }

    async fn find_run<T>(&self, repro: &Id, kind: Option<&Kind>, id: Option<&Id>, purpose: Purpose) -> Result<Run<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        // A row for each job while the run is open, in one query so that the two agree.
        let rows = sqlx::query(
            "SELECT run.id, run.kind, run.state, run.request::text, run.error::text, doubt,
                    coalesce(CASE WHEN $4 THEN outline END, run.result) AS result,
                    iso_time(created_at) AS created_at, greatest(run.attempts, jobs.attempts) AS attempts,
                    jobs.id AS job, jobs.state AS job_state, turn, device, progress
             FROM (SELECT * FROM runs
                   WHERE repro_id = $1 AND ($2::text IS NULL OR kind = $2) AND coalesce(id = $3::text, NOT provisional)
                   ORDER BY $4 AND result IS NOT NULL DESC, state = 'open' OR result IS NOT NULL DESC, created_at DESC
                   LIMIT 1) AS run
             LEFT JOIN jobs ON run.state = 'open' AND run_id = run.id
             ORDER BY jobs.id",
        )
        .bind(repro.as_str())
        .bind(kind.map(Kind::name))
        .bind(id.map(Id::as_str))
        .bind(purpose == Purpose::Page)
        .fetch_all(&self.pool)
        .await?;
        let mut run = read_run(rows.first().ok_or_else(Error::not_found)?).await?;
        let standing = &mut run.standing;
        for job in &rows {
            standing.attempts = standing.attempts.max(job.try_get::<i32, _>("attempts")?.unsigned_abs());
            if !standing.state.is_final() {
                self.add_job(standing, job).await?;
            }
        }
        standing.queue = standing.queue.take().filter(|_| standing.state == State::Queued);
        Ok(run)
    }

    /// A sweep that has ended, in outline, and its repro: all that the usual result page shows, in one query.
    pub(crate) async fn ended_sweep(&self, run: &str) -> Result<(Run<Report>, StoredRepro)> {
        let query = sqlx::query(
            "SELECT runs.id, kind, state, request::text, error::text, doubt, coalesce(outline, result) AS result,
                    iso_time(runs.created_at) AS created_at, attempts,
                    document, manifest, iso_time(repros.created_at) AS submitted_at, forked_from IS NOT NULL AS is_copy,
                    (SELECT repro_id FROM listings WHERE repro_id = forked_from) AS forked_from,
                    EXISTS (SELECT FROM listings WHERE repro_id = repros.id) AS listed
             FROM runs JOIN repros ON repros.id = repro_id WHERE runs.id = $1",
        );
        let row = query.bind(run).fetch_optional(&self.pool).await?.ok_or_else(Error::not_found)?;
        Ok((read_run(&row).await?, StoredRepro::read(&row).await?))
    }

    async fn add_job(&self, standing: &mut Standing, job: &PgRow) -> Result<()> {
        if job.try_get::<&str, _>("job_state")? != "queued" {
            standing.state = State::Running;
            match (&mut standing.progress, unpack_some::<Progress>(job.try_get("progress")?).await?) {
                (Some(all), Some(more)) => {
                    (all.done, all.total) = (all.done.saturating_add(more.done), all.total.saturating_add(more.total));
                    all.cells.extend(more.cells);
                    (all.verdict, all.headline) = (all.verdict.or(more.verdict), all.headline.take().or(more.headline));
                }
                (all, more) => *all = all.take().or(more),
            }
            return Ok(());
        }
        let (kind, device): (&str, Option<&str>) = (job.try_get("kind")?, job.try_get("device")?);
        let (ahead, able, all): (i64, i64, i64) = sqlx::query_as(
            "SELECT (SELECT count(*) FROM jobs WHERE state = 'queued' AND (turn, id) < ($1, $2)
                                                 AND (stranded_at IS NULL OR kind = $3 AND device IS NULL)),
                    count(*) FILTER (WHERE $3 = ANY (kinds) AND ($4::text IS NULL OR device = $4)), count(*)
             FROM ready_workers",
        )
        .bind(job.try_get::<i64, _>("turn")?)
        .bind(job.try_get::<i64, _>("job")?)
        .bind(kind)
        .bind(device)
        .fetch_one(&self.pool)
        .await?;
        standing.queue.get_or_insert(Queue { ahead: ahead.unsigned_abs(), workers: able.unsigned_abs() });
        if able == 0 {
            standing.waiting.get_or_insert_with(|| lacking(kind, device, all == 0));
        }
        Ok(())
    }

    /// Whether the run, or else any sweep of the repro, has yet to end.
    pub(crate) async fn is_open(&self, repro: &Id, run: Option<&Id>) -> Result<bool> {
        let sql = "SELECT bool_or(state = 'open') FROM runs
                   WHERE repro_id = $1 AND coalesce(id = $2, kind = 'sweep' AND NOT provisional)";
        let query = sqlx::query_scalar::<_, Option<bool>>(sql).bind(repro.as_str()).bind(run.map(Id::as_str));
        query.fetch_one(&self.pool).await?.ok_or_else(Error::not_found)
    }

    /// That of the latest sweep to have finished, even while another runs.
    pub(crate) async fn last_report(&self, repro: &Id) -> Result<Option<Report>> {
        self.report_before(repro.as_str(), None).await
    }

    /// The latest report but for that of `run`, which may have finished since the caller saw it unfinished.
    pub(crate) async fn report_before<T>(&self, repro: &str, run: Option<&str>) -> Result<Option<T>>
    where
        T: DeserializeOwned + Send + 'static,
    {
        unpack_some(latest_report(&self.pool, repro, run).await?).await
    }

    pub(crate) async fn history(&self, repro: &Id) -> Result<History> {
        let rows = sqlx::query(
            "SELECT id, kind, iso_time(created_at) AS created_at, request::text, summary::text, doubt, provisional,
                    CASE WHEN state <> 'open' THEN state
                         WHEN (SELECT bool_or(state <> 'queued') FROM jobs WHERE run_id = runs.id) THEN 'running'
                         ELSE 'queued' END AS state
             FROM runs WHERE repro_id = $1 ORDER BY runs.created_at DESC LIMIT $2",
        )
        .bind(repro.as_str())
        .bind(HISTORY_LENGTH)
        .fetch_all(&self.pool)
        .await?;
        let entry = |row: &PgRow| {
            Ok(RunEntry {
                id: row.try_get("id")?,
                kind: row.try_get::<String, _>("kind")?.into(),
                state: state_named(row.try_get("state")?)?,
                created_at: row.try_get("created_at")?,
                request: serde_json::from_str(row.try_get("request")?)?,
                summary: from_json(row.try_get("summary")?)?,
                doubt: row.try_get("doubt")?,
                provisional: row.try_get("provisional")?,
            })
        };
        let runs: Vec<RunEntry> = rows.iter().map(entry).collect::<Result<_>>()?;
        // Every repro has a run.
        runs.first().ok_or_else(Error::not_found)?;
        Ok(History { sentence: self.history_sentence(&runs).await?, runs })
    }

    async fn history_sentence(&self, runs: &[RunEntry]) -> Result<Option<String>> {
        let sweeps = runs.iter().filter(|run| run.summary.is_some() && run.doubt.is_none() && !run.provisional);
        let mut ids: Vec<&str> = sweeps.map(|run| run.id.as_str()).collect();
        let Some(first) = ids.pop().filter(|_| !ids.is_empty()) else { return Ok(None) };
        ids.truncate(SWEEPS_TOLD);
        ids.push(first);
        let sql = "SELECT result FROM runs WHERE id = ANY ($1) ORDER BY created_at";
        let mut reports = Vec::new();
        for packed in sqlx::query_scalar(sql).bind(ids).fetch_all(&self.pool).await? {
            reports.push(unpack::<Report>(packed).await?);
        }
        blocking(move || Ok(warpdiff_tools::history::sentence(&reports))).await
    }
}
