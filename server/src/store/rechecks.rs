//! Trying every open repro with a toolkit. They wait in a table of their own, and enter the queue one for each worker
//! that has the toolkit, while nobody else is waiting. So however many there are, the queue never holds a backlog.

use serde::Serialize;
use sqlx::{PgConnection, PgExecutor};
use warpdiff_protocol::fleet::SweepRequest;
use warpdiff_repro::report::Verdict;
use warpdiff_repro::{Report, Repro};
use warpdiff_tools::recheck::{self, Outcome};

use super::runs::latest_report;
use super::{Store, admission, plain_text, unpack};
use crate::error::{Error, Result, blocking};

/// All that was asked for one toolkit.
#[derive(Debug, Serialize)]
pub struct Recheck {
    pub toolkit: String,
    pub repros: Vec<Rechecked>,
}

#[derive(Debug, Serialize)]
pub struct Rechecked {
    pub id: String,
    pub title: String,
    pub run: Option<String>,
    /// None until its sweep has ended.
    pub outcome: Option<String>,
    pub changed: bool,
    pub detail: Option<String>,
}

impl Store {
    /// A repro is open while its latest verdict is "reproduced". One that was asked for before is asked for again only
    /// if it could not be tested. Gives how many were added.
    pub(crate) async fn add_rechecks(&self, toolkit: &str) -> Result<u64> {
        // Postgres would refuse to read a summary as JSON if its headline has a NUL.
        let query = sqlx::query(
            r#"INSERT INTO rechecks (toolkit, repro_id)
               SELECT $1, repro_id
               FROM (SELECT DISTINCT ON (repro_id) repro_id, summary, created_at FROM runs
                     WHERE kind = 'sweep' AND state = 'done' AND NOT provisional
                     ORDER BY repro_id, created_at DESC) AS latest
               WHERE summary::text LIKE '%"verdict":"reproduced"%' ORDER BY created_at DESC
               ON CONFLICT (repro_id, toolkit) DO UPDATE SET run_id = NULL, outcome = NULL, detail = NULL
               WHERE rechecks.outcome = $2"#,
        );
        Ok(query.bind(toolkit).bind(Outcome::NotTested.name()).execute(&self.pool).await?.rows_affected())
    }

    /// Drops those that have not begun, and gives their number.
    pub(crate) async fn drop_rechecks(&self, toolkit: &str) -> Result<u64> {
        let sql =
            "DELETE FROM rechecks WHERE starts_with(toolkit || '.', $1 || '.') AND run_id IS NULL AND outcome IS NULL";
        Ok(sqlx::query(sql).bind(toolkit).execute(&self.pool).await?.rows_affected())
    }

    /// Those of the toolkit with this name that was last asked for or, without a name, of any.
    pub(crate) async fn recheck(&self, name: Option<&str>) -> Result<Option<Recheck>> {
        let sql = "SELECT toolkit FROM rechecks WHERE $1::text IS NULL OR starts_with(toolkit || '.', $1 || '.')
                   ORDER BY id DESC LIMIT 1";
        let toolkit: Option<String> = sqlx::query_scalar(sql).bind(name).fetch_optional(&self.pool).await?;
        let Some(toolkit) = toolkit else { return Ok(None) };
        let sql = "SELECT repro_id, title, run_id, outcome, detail FROM rechecks JOIN repros ON repros.id = repro_id
                   WHERE toolkit = $1 ORDER BY rechecks.id";
        let rows = sqlx::query_as(sql).bind(&toolkit).fetch_all(&self.pool).await?;
        let entry = |(id, title, run, outcome, detail): (_, _, _, Option<String>, _)| {
            let changed = Outcome::CHANGES.iter().any(|change| outcome.as_deref() == Some(change.name()));
            Rechecked { id, title, run, outcome, changed, detail }
        };
        Ok(Some(Recheck { toolkit, repros: rows.into_iter().map(entry).collect() }))
    }

    /// Queues as many as there is room for. False if none is waiting.
    pub(crate) async fn advance_rechecks(&self) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT FROM rechecks WHERE run_id IS NULL AND outcome IS NULL)";
        let any_waits = sqlx::query_scalar(sql).fetch_one(&self.pool).await?;
        while any_waits && self.start_recheck().await? {}
        Ok(any_waits)
    }

    async fn start_recheck(&self) -> Result<bool> {
        let mut transaction = self.pool.begin().await?;
        // So that several servers do not each fill the same room.
        admission::take_lock(&mut transaction).await?;
        let next: Option<(i64, String, String, Vec<u8>)> = sqlx::query_as(
            "WITH free AS (
                 SELECT toolkit FROM ready_workers, unnest(toolkits) AS toolkit WHERE 'sweep' = ANY (kinds) GROUP BY toolkit
                 HAVING count(*) > (SELECT count(*) FROM runs WHERE state = 'open' AND provisional)
                    AND NOT EXISTS (SELECT FROM jobs JOIN runs ON runs.id = run_id
                                    WHERE jobs.state = 'queued' AND stranded_at IS NULL AND NOT provisional))
             SELECT next.id, free.toolkit, repro_id, document
             FROM free, LATERAL (SELECT id, repro_id FROM rechecks
                                 WHERE toolkit = free.toolkit AND run_id IS NULL AND outcome IS NULL
                                 ORDER BY id LIMIT 1) AS next
             JOIN repros ON repros.id = repro_id ORDER BY next.id LIMIT 1",
        )
        .fetch_optional(&mut *transaction)
        .await?;
        let Some((id, toolkit, repro, document)) = next else { return Ok(transaction.commit().await.map(|()| false)?) };
        let (last, new) = (last_report(&mut *transaction, &repro).await?, toolkit.clone());
        let chosen = async {
            let (document, last) = (unpack(document).await?, unpack::<Report>(last).await?);
            blocking(move || {
                let repro = Repro::from_stored(document).map_err(Error::invalid)?;
                recheck::toolkits(&repro, &last, &new)
                    .map_err(|why| Error::invalid(warpdiff_protocol::Problem::new(why)))
            })
            .await
        };
        match chosen.await {
            Ok(toolkits) => queue(&mut transaction, id, &repro, &toolkit, toolkits).await?,
            Err(error) => record(&mut transaction, id, Outcome::NotTested, &error.problem.to_string()).await?,
        }
        transaction.commit().await?;
        Ok(true)
    }
}

/// Packed. An open repro has one.
async fn last_report(connection: impl PgExecutor<'_>, repro: &str) -> Result<Vec<u8>> {
    Ok(latest_report(connection, repro, None).await?.ok_or(sqlx::Error::RowNotFound)?)
}

async fn queue(connection: &mut PgConnection, id: i64, repro: &str, toolkit: &str, wanted: Vec<String>) -> Result<()> {
    // A job goes to a worker that has all that it names. So it names only as many as one with the new toolkit has.
    let toolkits: Vec<String> = sqlx::query_scalar(
        "SELECT ARRAY(SELECT name FROM unnest($2::text[]) AS name WHERE name = ANY (toolkits)) AS own FROM ready_workers
         WHERE $1 = ANY (toolkits)
         ORDER BY (SELECT count(*) FROM unnest($2::text[]) AS name WHERE name = ANY (toolkits)) DESC LIMIT 1",
    )
    .bind(toolkit)
    .bind(wanted)
    .fetch_optional(&mut *connection)
    .await?
    .unwrap_or_else(|| vec![toolkit.to_owned()]);
    let request = SweepRequest { toolkits, ..SweepRequest::default() };
    let run = admission::sweep_again(connection, repro, &request).await?;
    sqlx::query(
        "WITH run AS (UPDATE runs SET provisional = true WHERE id = $2),
              job AS (UPDATE jobs SET toolkits = $3 WHERE run_id = $2)
         UPDATE rechecks SET run_id = $2 WHERE id = $1",
    )
    .bind(id)
    .bind(run.as_str())
    .bind(request.toolkits)
    .execute(connection)
    .await?;
    Ok(())
}

async fn record(connection: &mut PgConnection, id: i64, outcome: Outcome, detail: &str) -> Result<()> {
    let sql = "UPDATE rechecks SET outcome = $2, detail = $3 WHERE id = $1";
    sqlx::query(sql).bind(id).bind(outcome.name()).bind(plain_text(detail)).execute(connection).await?;
    Ok(())
}

/// Records what a provisional sweep ended with: a report, or why it has none. Gives whether that is now the repro's own.
pub(super) async fn conclude(
    connection: &mut PgConnection,
    repro: &str,
    run: &str,
    report: std::result::Result<&Report, &str>,
) -> Result<bool> {
    let sql = "SELECT id, toolkit FROM rechecks WHERE run_id = $1";
    let found: Option<(i64, String)> = sqlx::query_as(sql).bind(run).fetch_optional(&mut *connection).await?;
    let Some((id, toolkit)) = found else { return Ok(false) };
    let now = match report {
        Ok(now) => now,
        Err(why) => return record(connection, id, Outcome::NotTested, why).await.map(|()| false),
    };
    let before = unpack(last_report(&mut *connection, repro).await?).await?;
    let (outcome, detail) = recheck::judge(&before, now, &toolkit);
    record(connection, id, outcome, &detail).await?;
    if now.verdict == Verdict::Inconclusive || !recheck::may_replace(&before, now, outcome) {
        return Ok(false);
    }
    let sql = "UPDATE runs SET provisional = false
               WHERE id = $1 AND NOT EXISTS (SELECT FROM runs AS later
                                             WHERE later.repro_id = runs.repro_id AND later.kind = 'sweep'
                                               AND later.created_at > runs.created_at AND NOT later.provisional)";
    Ok(sqlx::query(sql).bind(run).execute(connection).await?.rows_affected() > 0)
}
