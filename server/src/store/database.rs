//! The connections to Postgres, directly or through a pooler such as PgBouncer.
//!
//! A pooler may give each transaction another session. So behind one nothing may outlast a transaction: no prepared
//! statement, no `LISTEN` and no lock. And since sqlx parses a statement in one exchange and runs it in the next, even a
//! lone statement needs a transaction around it, or it could run what another client had parsed.

use std::time::Duration;

use anyhow::Context as _;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt as _, StreamExt as _, TryFutureExt as _, TryStreamExt as _};
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::postgres::{PgConnectOptions, PgListener, PgPoolOptions, PgQueryResult, PgRow, PgStatement, PgTypeInfo};
use sqlx::{
    ConnectOptions as _, Connection as _, Either, Execute, Executor, PgConnection, PgPool, Postgres, Row as _, SqlStr,
    Transaction,
};

/// In order. A released one is never edited: the database keeps its checksum.
const MIGRATIONS: [(&str, &str); 5] = [
    ("repros and queue", include_str!("../../../migrations/0001_repros_and_queue.sql")),
    ("run secrets and parts", include_str!("../../../migrations/0002_run_secrets_and_parts.sql")),
    ("python environments", include_str!("../../../migrations/0003_python_environments.sql")),
    ("index version", include_str!("../../../migrations/0004_index_version.sql")),
    ("rechecks", include_str!("../../../migrations/0005_rechecks.sql")),
];
/// The key of the advisory lock that lets one server migrate at a time.
const MIGRATION_LOCK: i64 = 0x7761_7271;

#[derive(Debug)]
pub(crate) struct Database {
    pool: PgPool,
    has_pooler: bool,
}

impl Database {
    /// Also brings the schema up to date.
    pub(super) async fn open(address: PgConnectOptions) -> anyhow::Result<Self> {
        let name = address.get_application_name().unwrap_or("warpdiff").to_owned();
        // PgBouncer refuses a client that sets `extra_float_digits`, which only bears on numbers sent as text.
        let direct = address.extra_float_digits(None).application_name(&name);
        let pooled = direct.clone().statement_cache_capacity(0);
        // Not through the pool, which would report a refused connection as a timeout.
        let mut connection = tokio::time::timeout(Duration::from_secs(30), pooled.connect())
            .await
            .context("the database did not answer")?
            .map_err(|error| anyhow::anyhow!("cannot connect to the database: {error}"))?;
        let has_pooler = has_pooler(&mut connection).await?;
        migrate(&mut connection)
            .await
            .map_err(|error| anyhow::anyhow!("cannot bring the database's schema up to date: {error}"))?;
        connection.close().await?;
        let pool = PgPoolOptions::new().max_connections(16).acquire_timeout(Duration::from_secs(10));
        // A ping before every query would double the round trips; only a connection that has lain idle gets one.
        let pool = pool.test_before_acquire(false).before_acquire(|connection, about| {
            Box::pin(async move {
                if about.idle_for > Duration::from_millis(500) {
                    connection.ping().await?;
                }
                Ok(true)
            })
        });
        Ok(Self { pool: pool.connect_lazy_with(if has_pooler { pooled } else { direct }), has_pooler })
    }

    pub(super) async fn begin(&self) -> sqlx::Result<Transaction<'static, Postgres>> {
        self.pool.begin().await
    }

    pub(super) async fn begin_with(&self, sql: &'static str) -> sqlx::Result<Transaction<'static, Postgres>> {
        self.pool.begin_with(sql).await
    }

    /// None behind a pooler.
    pub(crate) async fn listener(&self) -> sqlx::Result<Option<PgListener>> {
        if self.has_pooler { Ok(None) } else { PgListener::connect_with(&self.pool).await.map(Some) }
    }

    pub(crate) async fn close(&self) {
        self.pool.close().await;
    }
}

/// We name these four settings on connecting. A pooler's sessions were opened without us, and get them by `SET`.
async fn has_pooler(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sql = "SELECT bool_or(source <> 'client') FROM pg_settings
               WHERE name IN ('application_name', 'client_encoding', 'DateStyle', 'TimeZone')";
    sqlx::raw_sql(sql).fetch_one(connection).await?.try_get(0)
}

/// All in one transaction, whose lock stands in for the session's lock that sqlx would take.
async fn migrate(connection: &mut PgConnection) -> anyhow::Result<()> {
    let migrations = (1..).zip(MIGRATIONS).map(|(version, (name, sql))| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    });
    let mut migrator = Migrator::with_migrations(migrations.collect());
    migrator.set_locking(false);
    let mut transaction = connection.begin().await?;
    sqlx::query("SELECT pg_advisory_xact_lock($1)").bind(MIGRATION_LOCK).execute(&mut *transaction).await?;
    migrator.run(&mut *transaction).await?;
    Ok(transaction.commit().await?)
}

impl<'p> Executor<'p> for &'p Database {
    type Database = Postgres;

    fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> BoxStream<'e, sqlx::Result<Either<PgQueryResult, PgRow>>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        if !self.has_pooler {
            return self.pool.fetch_many(query);
        }
        let all = async move {
            let mut transaction = self.begin().await?;
            let all: Vec<_> = (&mut *transaction).fetch_many(query).try_collect().await?;
            transaction.commit().await.map(|()| stream::iter(all).map(Ok))
        };
        all.try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> BoxFuture<'e, sqlx::Result<Option<PgRow>>>
    where
        'p: 'e,
        E: 'q + Execute<'q, Postgres>,
    {
        if !self.has_pooler {
            return self.pool.fetch_optional(query);
        }
        self.fetch_all(query).map_ok(|rows| rows.into_iter().next()).boxed()
    }

    fn prepare_with<'e>(self, sql: SqlStr, parameters: &'e [PgTypeInfo]) -> BoxFuture<'e, sqlx::Result<PgStatement>>
    where
        'p: 'e,
    {
        self.pool.prepare_with(sql, parameters)
    }
}
