//! Everything that is kept, and all the SQL. The schema is in `migrations/`.
//!
//! A test plans each statement without its arguments, so a parameter whose type Postgres cannot infer needs a cast.

mod admission;
mod blobs;
mod endings;
mod environments;
mod listings;
mod packing;
mod parts;
mod queue;
mod repros;
mod revision;
mod runs;
mod tokens;
mod upkeep;
mod workers;

use std::time::Duration;

use anyhow::Context as _;
use serde::de::DeserializeOwned;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions as _, PgPool, SqlStr};

pub(crate) use self::admission::Admitted;
pub(crate) use self::blobs::StoredBlob;
pub(crate) use self::listings::Search;
use self::packing::{pack, packed, unpack, unpack_some};
pub(crate) use self::queue::{Claim, Holder};
pub(crate) use self::repros::{Accepted, StoredRepro, Submission};
pub(crate) use self::revision::Revision;
pub(crate) use self::tokens::TokenId;
pub use self::tokens::{Role, TokenEntry};

use crate::error::Result;

/// In order. A released one is never edited: the database keeps its checksum.
const MIGRATIONS: [(&str, &str); 3] = [
    ("repros and queue", include_str!("../../../migrations/0001_repros_and_queue.sql")),
    ("run secrets and parts", include_str!("../../../migrations/0002_run_secrets_and_parts.sql")),
    ("python environments", include_str!("../../../migrations/0003_python_environments.sql")),
];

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
        // A ping before every query would double the round trips; only a connection that has lain idle gets one.
        let pool = pool.test_before_acquire(false).before_acquire(|connection, about| {
            Box::pin(async move {
                if about.idle_for > Duration::from_millis(500) {
                    sqlx::Connection::ping(connection).await?;
                }
                Ok(true)
            })
        });
        Ok(Self { pool: pool.connect_lazy_with(address) })
    }

    pub(crate) fn pool(&self) -> &PgPool {
        &self.pool
    }
}

/// For a `json` column.
fn from_json<T: DeserializeOwned>(text: Option<&str>) -> Result<Option<T>> {
    Ok(text.map(serde_json::from_str).transpose()?)
}

/// For a `text` column, which cannot hold NUL.
fn plain_text(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
