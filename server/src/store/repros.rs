//! Repros, which never change.

use serde_json::{Value, json};
use warpdiff_protocol::kind;
use warpdiff_repro::Repro;

use super::{Store, pack, plain_text, runs, unpack, unpack_some};
use crate::error::{Error, Result, blocking};
use crate::id::Id;

/// Read back without being checked again, so that its link outlives any change to the rules.
pub(crate) struct StoredRepro {
    /// The fields and the `files` map; null unless asked for.
    pub(crate) document: Value,
    /// The text of its `repro.toml`; empty unless asked for.
    pub(crate) manifest: String,
    pub(crate) created_at: String,
}

impl Store {
    /// Keeps the repro and queues its first sweep: both or neither.
    pub(crate) async fn submit(&self, repro: Repro, forked_from: Option<&Id>) -> Result<Id> {
        let id = Id::random()?;
        let title = repro.title().map(plain_text);
        let (document, manifest) = blocking(move || Ok((repro.to_json(), repro.to_toml()))).await?;
        let (document, manifest) = (pack(document).await?, pack(manifest).await?);
        let mut transaction = self.pool.begin().await?;
        sqlx::query(
            "INSERT INTO repros (id, forked_from, title, document, manifest)
             VALUES ($1, (SELECT id FROM repros WHERE id = $2), $3, $4, $5)",
        )
        .bind(id.as_str())
        .bind(forked_from.map(Id::as_str))
        .bind(title)
        .bind(document)
        .bind(manifest)
        .execute(&mut *transaction)
        .await?;
        runs::insert(&mut transaction, &id, kind::SWEEP, &json!({})).await?;
        transaction.commit().await?;
        Ok(id)
    }

    pub(crate) async fn repro(&self, id: &Id, with_contents: bool) -> Result<StoredRepro> {
        let (document, manifest, created_at) = sqlx::query_as(
            r#"SELECT CASE WHEN $2 THEN document END, CASE WHEN $2 THEN manifest END,
                      to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS"Z"')
               FROM repros WHERE id = $1"#,
        )
        .bind(id.as_str())
        .bind(with_contents)
        .fetch_optional(&self.pool)
        .await?
        .ok_or_else(Error::not_found)?;
        Ok(StoredRepro {
            document: unpack_some(document).await?.unwrap_or_default(),
            manifest: unpack_some(manifest).await?.unwrap_or_default(),
            created_at,
        })
    }

    pub(super) async fn document_of_run(&self, run: &str) -> Result<Value> {
        let sql = "SELECT document FROM repros JOIN runs ON runs.repro_id = repros.id WHERE runs.id = $1";
        unpack(sqlx::query_scalar(sql).bind(run).fetch_one(&self.pool).await?).await
    }
}
