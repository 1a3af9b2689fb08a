//! The repros that are public, and searching them.

use axum::http::StatusCode;
use serde_json::Value;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row as _};
use warpdiff_protocol::{Found, Listing};
use warpdiff_repro::Report;

use super::runs::{latest_report, state_named};
use super::{Store, from_json, unpack, unpack_some};
use crate::error::{Result, blocking};
use crate::id::Id;
use crate::search::{self, INDEX_VERSION, Search};
use crate::summary::summarise;

const PAGE_LENGTH: usize = 30;
/// So many listings are read one by one, before a search turns to the indexes.
const RECENT: i64 = 500;

pub(super) async fn add(connection: &mut PgConnection, repro: &str, terms: Vec<String>) -> Result<()> {
    sqlx::query(
        "INSERT INTO listings (repro_id, repro_words, index_version) VALUES ($1, array_to_tsvector($2), $3)
         ON CONFLICT DO NOTHING",
    )
    .bind(repro)
    .bind(terms)
    .bind(INDEX_VERSION)
    .execute(connection)
    .await?;
    Ok(())
}

/// Does nothing to a repro that is not listed.
pub(super) async fn show_report(connection: &mut PgConnection, repro: &str, report: &Report) -> Result<()> {
    let summary = summarise(report);
    sqlx::query(
        "UPDATE listings SET report_words = array_to_tsvector($2), tags = $3, summary = $4::json WHERE repro_id = $1",
    )
    .bind(repro)
    .bind(search::terms_of_report(report))
    .bind(search::tags_of(&summary))
    .bind(serde_json::to_string(&summary)?)
    .execute(connection)
    .await?;
    Ok(())
}

async fn terms_of(document: Value) -> Result<Vec<String>> {
    blocking(move || Ok(search::terms_of_repro(&document))).await
}

/// Makes a listing's terms and tags from its repro and its latest report. The caller has locked it.
async fn index(connection: &mut PgConnection, repro: &str) -> Result<()> {
    let sql = "SELECT document FROM repros WHERE id = $1";
    let document = sqlx::query_scalar(sql).bind(repro).fetch_one(&mut *connection).await?;
    let report = latest_report(&mut *connection, repro, None).await?;
    let (terms, report) = (terms_of(unpack(document).await?).await?, unpack_some::<Report>(report).await?);
    let summary = report.as_ref().map(summarise);
    sqlx::query(
        "UPDATE listings SET repro_words = array_to_tsvector($2), report_words = array_to_tsvector($3), tags = $4,
                             summary = $5::json, index_version = $6
         WHERE repro_id = $1",
    )
    .bind(repro)
    .bind(terms)
    .bind(report.as_ref().map(search::terms_of_report).unwrap_or_default())
    .bind(summary.as_ref().map(search::tags_of).unwrap_or_default())
    .bind(summary.as_ref().map(serde_json::to_string).transpose()?)
    .bind(INDEX_VERSION)
    .execute(connection)
    .await?;
    Ok(())
}

fn listing(row: &PgRow) -> Result<Listing> {
    Ok(Listing {
        id: row.try_get("id")?,
        title: row.try_get("title")?,
        created_at: row.try_get("created_at")?,
        summary: from_json(row.try_get("summary")?)?,
        state: row.try_get::<Option<&str>, _>("state")?.map(state_named).transpose()?,
        error: from_json(row.try_get("error")?)?,
    })
}

impl Store {
    pub(crate) async fn set_listed(&self, id: &Id, secret: &str, listed: bool) -> Result<()> {
        self.check_secret(id, secret).await?;
        if !listed {
            sqlx::query("DELETE FROM listings WHERE repro_id = $1").bind(id.as_str()).execute(&self.pool).await?;
            return Ok(());
        }
        let mut transaction = self.pool.begin().await?;
        // A sweep that ended meanwhile would see no listing, and we would not see its report.
        let sql = "SELECT FROM runs WHERE repro_id = $1 AND state = 'open' ORDER BY id FOR SHARE";
        sqlx::query(sql).bind(id.as_str()).execute(&mut *transaction).await?;
        add(&mut transaction, id.as_str(), Vec::new()).await?;
        index(&mut transaction, id.as_str()).await?;
        Ok(transaction.commit().await?)
    }

    /// Indexes anew the listings that an earlier version made, newest first.
    pub(crate) async fn update_index(&self) -> Result<()> {
        let mut before = i64::MAX;
        loop {
            let mut transaction = self.begin_lightly().await?;
            let next: Option<(i64, String)> = sqlx::query_as(
                "SELECT position, repro_id FROM listings WHERE index_version < $1 AND position < $2
                 ORDER BY position DESC LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED",
            )
            .bind(INDEX_VERSION)
            .bind(before)
            .fetch_optional(&mut *transaction)
            .await?;
            let Some((position, repro)) = next else { return Ok(transaction.commit().await?) };
            before = position;
            match index(&mut transaction, &repro).await {
                Ok(()) => transaction.commit().await?,
                // One that cannot be read is in the log, and must not hold up the others.
                Err(error) if error.status == StatusCode::INTERNAL_SERVER_ERROR => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// What is common fills its page from the latest listings. What is not is quicker found by the indexes. Postgres
    /// cannot tell the two apart for a part of a word, and would read every listing to find nothing.
    pub(crate) async fn search(&self, search: &Search) -> Result<Found> {
        let (tags, before, wanted) = (search.tags(), search.before.unwrap_or(i64::MAX), PAGE_LENGTH + 1);
        let sql = "BEGIN; SET LOCAL enable_seqscan = off; SET LOCAL jit = off";
        let mut transaction = self.pool.begin_with(sql).await?;
        let mut positions: Vec<i64> = Vec::new();
        for sql in [
            "SELECT position
             FROM (SELECT * FROM listings WHERE position < $1 ORDER BY position DESC LIMIT $5) AS recent
             WHERE tags @> $2 AND ($3::text IS NULL OR (repro_words || report_words) @@ $3::tsquery)
             ORDER BY position DESC LIMIT $4",
            "WITH found AS MATERIALIZED (
                 SELECT position FROM listings
                 WHERE (cardinality($2::text[]) = 0 OR tags @> $2)
                   AND ($3::text IS NULL OR (repro_words || report_words) @@ $3::tsquery))
             SELECT position FROM found
             WHERE position < (SELECT position FROM listings WHERE position < $1
                               ORDER BY position DESC OFFSET $5 - 1 LIMIT 1)
             ORDER BY position DESC LIMIT $4",
        ] {
            let (query, room) = (sqlx::query_scalar::<_, i64>(sql), wanted - positions.len());
            if room > 0 {
                let query = query.bind(before).bind(&tags).bind(&search.terms).bind(room as i64).bind(RECENT);
                // The best plan depends on which filters are given, so none is kept.
                positions.extend(query.persistent(false).fetch_all(&mut *transaction).await?);
            }
        }
        transaction.commit().await?;
        let next = (positions.len() > PAGE_LENGTH).then(|| positions[PAGE_LENGTH - 1]);
        positions.truncate(PAGE_LENGTH);
        Ok(Found { repros: self.listings(&positions).await?, next })
    }

    /// The latest listed repros that were edited from this one.
    pub(crate) async fn listed_copies(&self, original: &Id) -> Result<Vec<Listing>> {
        let sql = "SELECT position FROM listings JOIN repros ON id = repro_id WHERE forked_from = $1
                   ORDER BY position DESC LIMIT $2";
        let query = sqlx::query_scalar(sql).bind(original.as_str()).bind(PAGE_LENGTH as i64);
        self.listings(&query.fetch_all(&self.pool).await?).await
    }

    async fn listings(&self, positions: &[i64]) -> Result<Vec<Listing>> {
        let query = sqlx::query(
            "SELECT repros.id, title, iso_time(created_at) AS created_at, summary::text, sweep.state, sweep.error::text
             FROM listings JOIN repros ON id = repro_id LEFT JOIN LATERAL (
                 SELECT error, CASE WHEN state <> 'open' THEN state
                                    WHEN (SELECT bool_or(state <> 'queued') FROM jobs WHERE run_id = runs.id) THEN 'running'
                                    ELSE 'queued' END AS state
                 FROM runs WHERE runs.repro_id = repros.id AND kind = 'sweep' AND listings.summary IS NULL
                 ORDER BY runs.created_at DESC LIMIT 1) AS sweep ON true
             WHERE position = ANY ($1) ORDER BY position DESC",
        );
        query.bind(positions).fetch_all(&self.pool).await?.iter().map(listing).collect()
    }
}
