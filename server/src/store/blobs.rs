//! Outputs and PTX: compressed, once for each content, and reached only through a run that names them.

use std::io::Read as _;

use anyhow::{anyhow, ensure};
use warpdiff_repro::Digest;

use super::{Holder, Store};
use crate::error::Result;
use crate::id::Id;

/// Bounds the work of checking a frame.
const MAX_BLOB_BYTES: u64 = 16 << 30;

pub(crate) struct StoredBlob {
    digest: Digest,
    pub(crate) size: u64,
    /// One zstd frame.
    pub(crate) compressed: Vec<u8>,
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
}

impl Store {
    pub(crate) async fn add_blobs(&self, holder: &Holder, blobs: Vec<StoredBlob>) -> Result<()> {
        let digests: Vec<&[u8]> = blobs.iter().map(|blob| blob.digest.0.as_slice()).collect();
        let mut transaction = self.pool.begin().await?;
        let job = holder.renew(&mut transaction).await?;
        // In order, so that two workers with the same outputs cannot deadlock.
        sqlx::query(
            "INSERT INTO blobs (digest, size, compressed)
             SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bytea[]) ORDER BY 1 ON CONFLICT DO NOTHING",
        )
        .bind(&digests)
        .bind(blobs.iter().map(|blob| blob.size.cast_signed()).collect::<Vec<_>>())
        .bind(blobs.iter().map(|blob| blob.compressed.as_slice()).collect::<Vec<_>>())
        .execute(&mut *transaction)
        .await?;
        sqlx::query("INSERT INTO run_blobs (run_id, digest) SELECT $1, unnest($2::bytea[]) ON CONFLICT DO NOTHING")
            .bind(job.run)
            .bind(&digests)
            .execute(&mut *transaction)
            .await?;
        Ok(transaction.commit().await?)
    }

    pub(crate) async fn blob(&self, repro: &Id, digest: Digest) -> Result<Option<StoredBlob>> {
        let found: Option<(i64, Vec<u8>)> = sqlx::query_as(
            "SELECT size, compressed FROM blobs
             WHERE digest = $2
               AND EXISTS (SELECT FROM run_blobs JOIN runs ON runs.id = run_id WHERE repro_id = $1 AND digest = $2)",
        )
        .bind(repro.as_str())
        .bind(digest.0)
        .fetch_optional(&self.pool)
        .await?;
        Ok(found.map(|(size, compressed)| StoredBlob { digest, size: size.unsigned_abs(), compressed }))
    }
}
