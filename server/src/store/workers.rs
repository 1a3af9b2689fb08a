//! Worker tokens, and the workers that hold them.

use std::time::Duration;

use warpdiff_protocol::fleet::Hello;
use warpdiff_repro::Digest;

use super::{Store, plain_text};
use crate::error::Result;
use crate::id::Id;

/// An idle worker is seen at each poll, about once a second.
const PRESENCE: Duration = Duration::from_secs(10);

/// A token that is known and not revoked.
#[derive(Clone, Copy)]
pub(crate) struct TokenId(pub(super) i64);

/// Tokens are long and random, so a fast hash without salt does.
fn hash(token: &str) -> [u8; 32] {
    Digest::of(token.as_bytes()).0
}

impl Store {
    /// A token that was revoked stays so.
    pub(crate) async fn replace_token(&self, name: &str, token: &str) -> sqlx::Result<()> {
        sqlx::query(
            "WITH replaced AS (DELETE FROM worker_tokens WHERE name = $1 AND hash <> $2 AND revoked_at IS NULL)
             INSERT INTO worker_tokens (name, hash) VALUES ($1, $2) ON CONFLICT (hash) DO NOTHING",
        )
        .bind(name)
        .bind(hash(token))
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    pub(crate) async fn find_token(&self, token: &str) -> Result<Option<TokenId>> {
        let sql = "SELECT id FROM worker_tokens WHERE hash = $1 AND revoked_at IS NULL";
        Ok(sqlx::query_scalar(sql).bind(hash(token)).fetch_optional(&self.pool).await?.map(TokenId))
    }

    pub(crate) async fn add_worker(&self, token: TokenId, hello: &Hello) -> Result<Id> {
        let id = Id::random()?;
        sqlx::query("DELETE FROM workers WHERE seen_at < now() - interval '7 days'").execute(&self.pool).await?;
        sqlx::query(
            "INSERT INTO workers (id, token_id, name, version, kinds, machine) VALUES ($1, $2, $3, $4, $5, $6::json)",
        )
        .bind(id.as_str())
        .bind(token.0)
        .bind(plain_text(&hello.name))
        .bind(plain_text(&hello.version))
        .bind(hello.kinds.iter().map(|kind| plain_text(kind)).collect::<Vec<_>>())
        .bind(hello.machine.to_string())
        .execute(&self.pool)
        .await?;
        Ok(id)
    }

    /// Its job goes back to the queue, and is not to blame, so the attempt is not counted.
    pub(crate) async fn remove_worker(&self, token: TokenId, worker: &Id) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        // The lock waits out a claim in flight, whose job is then handed back with the rest.
        let sql = "SELECT FROM workers WHERE id = $1 AND token_id = $2 FOR UPDATE";
        if sqlx::query(sql).bind(worker.as_str()).bind(token.0).fetch_optional(&mut *transaction).await?.is_none() {
            return Ok(());
        }
        for sql in [
            "UPDATE jobs SET state = 'queued', attempts = attempts - 1, lease = NULL, progress = NULL
             WHERE worker_id = $1 AND state = 'running'",
            // The notice ends the worker's own long poll.
            "DELETE FROM workers WHERE id = $1 RETURNING pg_notify('warpdiff_queue', '')",
        ] {
            sqlx::query(sql).bind(worker.as_str()).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub(super) async fn connected_workers(&self, kind: &str) -> Result<u64> {
        let count: i64 = sqlx::query_scalar(
            "SELECT count(*) FROM workers
             WHERE $1 = ANY (kinds)
               AND (seen_at > now() - $2 OR id IN (SELECT worker_id FROM jobs WHERE state = 'running'))",
        )
        .bind(kind)
        .bind(PRESENCE)
        .fetch_one(&self.pool)
        .await?;
        Ok(count.unsigned_abs())
    }
}
