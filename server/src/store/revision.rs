//! Whether what is shown of a repro has changed. Every visit to its page asks, so the usual case takes one light query.

use super::Store;
use crate::error::{Error, Result};
use crate::id::Id;

pub(crate) struct Revision {
    /// Changes whenever anything that is shown of the repro does, its place in the queue included.
    pub(crate) tag: String,
    pub(crate) has_history: bool,
    /// Its first sweep, if that has ended and is its only run.
    pub(crate) sole_sweep: Option<String>,
}

impl Store {
    pub(crate) async fn revision(&self, repro: &Id) -> Result<Revision> {
        // A copy links to its original only while that is listed.
        let sql = "SELECT id, state, doubt,
                          ARRAY(SELECT position FROM listings
                                WHERE repro_id IN ($1, (SELECT forked_from FROM repros WHERE id = $1)) ORDER BY position),
                          (SELECT forked_from IS NOT NULL FROM repros WHERE id = $1)
                   FROM runs WHERE repro_id = $1";
        type Row = (String, String, Option<String>, Vec<i64>, bool);
        let mut runs: Vec<Row> = sqlx::query_as(sql).bind(repro.as_str()).fetch_all(&self.pool).await?;
        runs.sort_unstable();
        let (first, ..) = runs.first().ok_or_else(Error::not_found)?;
        let is_open = runs.iter().any(|(_, state, ..)| state == "open");
        let jobs = if is_open { self.revision_of_jobs(repro).await? } else { None };
        Ok(Revision {
            tag: blake3::hash(&serde_json::to_vec(&(&runs, jobs))?).to_string(),
            has_history: runs.len() > 1,
            sole_sweep: (runs.len() == 1 && !is_open).then(|| first.clone()),
        })
    }

    async fn revision_of_jobs(&self, repro: &Id) -> Result<Option<String>> {
        let query = sqlx::query_scalar(
            "SELECT string_agg(concat(jobs.id, jobs.state, jobs.attempts, md5(progress),
                        CASE WHEN jobs.state = 'queued' THEN concat(
                            (SELECT count(*) FROM jobs AS other
                             WHERE other.state = 'queued' AND (other.turn, other.id) < (jobs.turn, jobs.id)
                               AND (other.stranded_at IS NULL OR other.kind = jobs.kind AND other.device IS NULL)),
                            ' ', (SELECT count(*) FROM ready_workers)) END), ' ' ORDER BY jobs.id)
             FROM runs JOIN jobs ON run_id = runs.id WHERE repro_id = $1 AND runs.state = 'open'",
        );
        Ok(query.bind(repro.as_str()).fetch_one(&self.pool).await?)
    }
}
