//! Outputs and PTX: compressed, once for each content, and reached only through a repro that names them.

use std::io::{Cursor, Read};

use anyhow::{anyhow, ensure};
use axum::http::StatusCode;
use sqlx::PgConnection;
use warpdiff_repro::Digest;

use super::{Holder, Store};
use crate::error::{Error, Result};
use crate::id::Id;

/// Bounds the work of checking a frame.
const MAX_BLOB_BYTES: u64 = 16 << 30;

pub(crate) struct StoredBlob {
    digest: Digest,
    pub(crate) size: u64,
    /// One zstd frame.
    compressed: Vec<u8>,
}

impl StoredBlob {
    /// One blob for each zstd frame. Their digests are worked out here: if a worker could name them, it could change
    /// the outputs of repros that are not its own.
    pub(crate) fn from_frames(mut frames: &[u8]) -> anyhow::Result<Vec<Self>> {
        let mut blobs = Vec::new();
        while !frames.is_empty() {
            let (frame, rest) = zstd::zstd_safe::find_frame_compressed_size(frames)
                .ok()
                .and_then(|length| frames.split_at_checked(length))
                .ok_or_else(|| anyhow!("blob {} is not a zstd frame", blobs.len()))?;
            let mut hasher = blake3::Hasher::new();
            hasher.update_reader(zstd::Decoder::with_buffer(frame)?.take(MAX_BLOB_BYTES + 1))?;
            ensure!(hasher.count() <= MAX_BLOB_BYTES, "blob {} is over {} GiB", blobs.len(), MAX_BLOB_BYTES >> 30);
            blobs.push(Self {
                digest: Digest(hasher.finalize().into()),
                size: hasher.count(),
                compressed: frame.into(),
            });
            frames = rest;
        }
        Ok(blobs)
    }

    pub(crate) fn reader(self) -> std::io::Result<impl Read + Send + 'static> {
        zstd::Decoder::with_buffer(Cursor::new(self.compressed))
    }

    /// Its first `limit` bytes.
    pub(crate) fn bytes(self, limit: u64) -> std::io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reader()?.take(limit).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

impl Store {
    pub(crate) async fn add_blobs(&self, holder: &Holder, mut blobs: Vec<StoredBlob>) -> Result<()> {
        // In order, so that two workers with the same outputs cannot deadlock.
        blobs.sort_by_key(|blob| blob.digest.0);
        blobs.dedup_by_key(|blob| blob.digest);
        // The job stays unlocked meanwhile, so that a large upload holds up no progress or heartbeat.
        let job = self.heartbeat(holder, None).await?;
        sqlx::query(
            "WITH repro AS (SELECT repros.id FROM repros JOIN runs ON repro_id = repros.id WHERE runs.id = $4
                            FOR KEY SHARE OF repros),
                  kept AS (
                      INSERT INTO blobs (digest, size, compressed)
                      SELECT new.* FROM repro, unnest($1::bytea[], $2::bigint[], $3::bytea[]) AS new
                      ON CONFLICT (digest)
                      DO UPDATE SET used_at = now(), compressed = coalesce(blobs.compressed, excluded.compressed)
                      RETURNING digest)
             INSERT INTO repro_blobs (repro_id, digest) SELECT id, digest FROM repro, kept ON CONFLICT DO NOTHING",
        )
        .bind(blobs.iter().map(|blob| blob.digest.0.as_slice()).collect::<Vec<_>>())
        .bind(blobs.iter().map(|blob| blob.size.cast_signed()).collect::<Vec<_>>())
        .bind(blobs.iter().map(|blob| blob.compressed.as_slice()).collect::<Vec<_>>())
        .bind(job.run)
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    pub(crate) async fn blob(&self, repro: &Id, digest: Digest) -> Result<StoredBlob> {
        let sql =
            "SELECT size, compressed FROM blobs JOIN repro_blobs USING (digest) WHERE repro_id = $1 AND digest = $2";
        let found: Option<(i64, Option<Vec<u8>>)> =
            sqlx::query_as(sql).bind(repro.as_str()).bind(digest.0).fetch_optional(&self.pool).await?;
        let (size, compressed) = found.ok_or_else(|| {
            Error::new(StatusCode::NOT_FOUND, "This repro has no such output or PTX, or it was too large to keep.")
        })?;
        let compressed = compressed.ok_or_else(|| {
            let message = "This output has expired. The report keeps its first differences, and running the repro \
                           again makes it anew.";
            Error::new(StatusCode::GONE, message)
        })?;
        Ok(StoredBlob { digest, size: size.unsigned_abs(), compressed })
    }
}

pub(super) async fn delete_unused(connection: &mut PgConnection, digests: Vec<Vec<u8>>) -> Result<()> {
    // The lock waits out an upload of the same contents, whose link the second statement then sees.
    for sql in [
        "SELECT FROM blobs WHERE digest = ANY ($1) ORDER BY digest FOR UPDATE",
        "DELETE FROM blobs WHERE digest = ANY ($1) AND NOT EXISTS (SELECT FROM repro_blobs WHERE digest = blobs.digest)",
    ] {
        sqlx::query(sql).bind(&digests).execute(&mut *connection).await?;
    }
    Ok(())
}
