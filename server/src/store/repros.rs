//! Repros, which never change.

use axum::http::StatusCode;
use serde_json::{Value, json};
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row as _};
use warpdiff_protocol::Kind;
use warpdiff_repro::{Repro, Selection};

use super::tokens::hash;
use super::{Store, admission, blobs, listings, packed, plain_text, unpack_some};
use crate::error::{Error, Result, blocking};
use crate::id::Id;
use crate::search;
use crate::submitter::Submitter;

#[derive(Default)]
pub(crate) struct Submission {
    pub(crate) forked_from: Option<Id>,
    pub(crate) listed: bool,
    /// Its `repro.toml` as it was typed, with comments. Without one, the fields are written out.
    pub(crate) manifest: Option<String>,
}

pub(crate) struct Accepted {
    pub(crate) id: Id,
    /// Only its hash is kept.
    pub(crate) secret: String,
}

/// Read back without being checked again, so that its link outlives any change to the rules.
pub(crate) struct StoredRepro {
    /// The fields and the `files` map; null unless asked for.
    pub(crate) document: Value,
    /// The text of its `repro.toml`; empty unless asked for.
    pub(crate) manifest: String,
    pub(crate) created_at: String,
    /// Knowing that id is the right to read the original, so a fork tells it only if the original is listed.
    pub(crate) forked_from: Option<String>,
    /// It was edited from one that still exists, listed or not.
    pub(crate) is_copy: bool,
    pub(crate) listed: bool,
}

impl StoredRepro {
    pub(super) async fn read(row: &PgRow) -> Result<Self> {
        Ok(Self {
            document: unpack_some(row.try_get("document")?).await?.unwrap_or_default(),
            manifest: unpack_some(row.try_get("manifest")?).await?.unwrap_or_default(),
            created_at: row.try_get("submitted_at")?,
            forked_from: row.try_get("forked_from")?,
            is_copy: row.try_get("is_copy")?,
            listed: row.try_get("listed")?,
        })
    }
}

impl Store {
    /// Keeps the repro and queues its first sweep: both or neither.
    pub(crate) async fn submit(&self, repro: Repro, submission: &Submission, by: &Submitter) -> Result<Accepted> {
        let (id, secret) = (Id::random()?, Id::random()?.to_string());
        let title = plain_text(repro.title().filter(|title| !title.trim().is_empty()).unwrap_or(repro.source_name()));
        let toolkits = match &repro.axes().toolkits {
            Selection::Listed(versions) => versions.clone(),
            Selection::Default | Selection::All => Vec::new(),
        };
        let environments = super::environments::needed_by(&repro);
        let (listed, manifest) = (submission.listed, submission.manifest.clone());
        let (document, manifest, terms) = blocking(move || {
            let (document, manifest) = (repro.to_json(), manifest.unwrap_or_else(|| repro.to_toml()));
            Ok((packed(&document)?, packed(&manifest)?, listed.then(|| search::terms_of_repro(&document))))
        })
        .await?;
        let mut transaction = self.pool.begin().await?;
        sqlx::query(
            "INSERT INTO repros (id, forked_from, title, document, manifest, toolkits, secret_hash, environments)
             VALUES ($1, (SELECT id FROM repros WHERE id = $2), $3, $4, $5, $6, $7, $8)",
        )
        .bind(id.as_str())
        .bind(submission.forked_from.as_ref().map(Id::as_str))
        .bind(title)
        .bind(document)
        .bind(manifest)
        .bind(toolkits)
        .bind(hash(&secret))
        .bind(environments)
        .execute(&mut *transaction)
        .await?;
        if let Some(terms) = terms {
            listings::add(&mut transaction, id.as_str(), terms).await?;
        }
        admission::admit(&mut transaction, id.as_str(), &Kind::Sweep, &json!({}), by).await?;
        transaction.commit().await?;
        Ok(Accepted { id, secret })
    }

    pub(crate) async fn repro(&self, id: &Id, with_contents: bool) -> Result<StoredRepro> {
        let query = sqlx::query(
            "SELECT CASE WHEN $2 THEN document END AS document, CASE WHEN $2 THEN manifest END AS manifest,
                    iso_time(created_at) AS submitted_at, forked_from IS NOT NULL AS is_copy,
                    (SELECT repro_id FROM listings WHERE repro_id = forked_from) AS forked_from,
                    EXISTS (SELECT FROM listings WHERE repro_id = $1) AS listed
             FROM repros WHERE id = $1",
        );
        let row = query.bind(id.as_str()).bind(with_contents).fetch_optional(&self.pool).await?;
        StoredRepro::read(&row.ok_or_else(Error::not_found)?).await
    }

    /// What it was edited from, if that is listed or this is its secret.
    pub(crate) async fn original_of(&self, copy: &Id, secret: &str) -> Result<Option<Id>> {
        let sql = "SELECT CASE WHEN secret_hash = $2 OR EXISTS (SELECT FROM listings WHERE repro_id = forked_from)
                               THEN forked_from END
                   FROM repros WHERE id = $1";
        let query = sqlx::query_scalar::<_, Option<String>>(sql).bind(copy.as_str()).bind(hash(secret.trim()));
        let original = query.fetch_optional(&self.pool).await?.ok_or_else(Error::not_found)?;
        original.map(Id::try_from).transpose().map_err(Error::internal)
    }

    pub(crate) async fn check_secret(&self, id: &Id, secret: &str) -> Result<()> {
        let sql = "SELECT secret_hash = $2 FROM repros WHERE id = $1";
        let query = sqlx::query_scalar(sql).bind(id.as_str()).bind(hash(secret.trim()));
        if query.fetch_optional(&self.pool).await?.ok_or_else(Error::not_found)? {
            return Ok(());
        }
        Err(Error::new(StatusCode::FORBIDDEN, "That needs the secret that was given when this repro was submitted."))
    }

    pub(crate) async fn delete(&self, id: &Id, secret: &str) -> Result<()> {
        self.check_secret(id, secret).await?;
        self.take_down(id).await
    }

    /// Deletes the repro with its runs, and the outputs that no other repro has.
    pub(crate) async fn take_down(&self, id: &Id) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        wait_for_writers(&mut transaction, id).await?;
        let sql = "DELETE FROM repro_blobs WHERE repro_id = $1 RETURNING digest";
        let digests = sqlx::query_scalar(sql).bind(id.as_str()).fetch_all(&mut *transaction).await?;
        let sql = "DELETE FROM repros WHERE id = $1 RETURNING pg_notify('warpdiff_repro', id)";
        sqlx::query(sql).bind(id.as_str()).fetch_optional(&mut *transaction).await?.ok_or_else(Error::not_found)?;
        blobs::delete_unused(&mut transaction, digests).await?;
        Ok(transaction.commit().await?)
    }
}

/// Takes the locks that workers' writes take, in their order.
async fn wait_for_writers(connection: &mut PgConnection, repro: &Id) -> Result<()> {
    for sql in [
        "SELECT FROM runs WHERE repro_id = $1 ORDER BY id FOR NO KEY UPDATE",
        "SELECT FROM jobs WHERE run_id IN (SELECT id FROM runs WHERE repro_id = $1) ORDER BY id FOR UPDATE",
        "SELECT FROM repros WHERE id = $1 FOR UPDATE",
    ] {
        sqlx::query(sql).bind(repro.as_str()).execute(&mut *connection).await?;
    }
    Ok(())
}
