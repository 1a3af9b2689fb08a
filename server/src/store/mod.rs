//! Everything that is kept, and all the SQL. The schema is in `migrations/`.

mod blobs;
mod queue;
mod repros;
mod runs;
mod workers;

use std::time::Duration;

use anyhow::Context as _;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions as _, PgPool, SqlStr};

pub(crate) use self::blobs::StoredBlob;
pub(crate) use self::queue::Holder;
pub(crate) use self::repros::StoredRepro;
pub(crate) use self::runs::Run;
pub(crate) use self::workers::TokenId;
use crate::error::{Result, blocking};

/// In order. A released one is never edited: the database keeps its checksum.
const MIGRATIONS: [(&str, &str); 1] =
    [("repros and queue", include_str!("../../../migrations/0001_repros_and_queue.sql"))];

pub(crate) struct Store {
    pool: PgPool,
}

impl Store {
    pub(crate) async fn open(address: PgConnectOptions) -> anyhow::Result<Self> {
        // Not through the pool, which would report a refused connection as a timeout.
        let mut connection = tokio::time::timeout(Duration::from_secs(30), address.connect())
            .await
            .context("the database did not answer")?
            .map_err(|error| anyhow::anyhow!("cannot connect to the database: {error}"))?;
        let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
            Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
        });
        Migrator::with_migrations(migrations.collect())
            .run(&mut connection)
            .await
            .map_err(|error| anyhow::anyhow!("cannot bring the database's schema up to date: {error}"))?;
        sqlx::Connection::close(connection).await?;
        let pool = PgPoolOptions::new().max_connections(16).acquire_timeout(Duration::from_secs(10));
        Ok(Self { pool: pool.connect_lazy_with(address) })
    }

    pub(crate) fn pool(&self) -> &PgPool {
        &self.pool
    }
}

/// JSON compressed with zstd.
async fn pack(value: impl Serialize + Send + 'static) -> Result<Vec<u8>> {
    blocking(move || Ok(zstd::bulk::compress(&serde_json::to_vec(&value)?, zstd::DEFAULT_COMPRESSION_LEVEL)?)).await
}

async fn unpack<T: DeserializeOwned + Send + 'static>(packed: Vec<u8>) -> Result<T> {
    blocking(move || Ok(serde_json::from_slice(&zstd::decode_all(packed.as_slice())?)?)).await
}

async fn unpack_some<T: DeserializeOwned + Send + 'static>(packed: Option<Vec<u8>>) -> Result<Option<T>> {
    match packed {
        Some(packed) => unpack(packed).await.map(Some),
        None => Ok(None),
    }
}

/// For a `text` column, which cannot hold NUL.
fn plain_text(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
