//! The fleet: workers that come, go and fail.

use std::collections::BTreeMap;
use std::time::Duration;

use sqlx::{PgConnection, Row as _};
use warpdiff_protocol::fleet::{CardFailure, Hello, SweepRequest};
use warpdiff_protocol::{Fleet, Kind, MachineFacts, Offer, WorkerEntry};

use super::{Store, TokenId, admission, plain_text};
use crate::error::Result;
use crate::id::Id;
use crate::summary::{version_names, version_order};

/// How far back a card's failure reaches, if its last check was longer ago.
const LONGEST_DOUBT: Duration = Duration::from_hours(1);

/// What the metrics say of the queue beyond its length.
pub(crate) struct Backlog {
    pub(crate) wanting_card: i64,
    pub(crate) oldest_seconds: f64,
    pub(crate) failed_lately: i64,
}

impl Store {
    pub(crate) async fn add_worker(&self, token: TokenId, hello: &Hello) -> Result<Id> {
        let id = Id::random()?;
        sqlx::query(
            "INSERT INTO workers (id, token_id, name, version, kinds, machine, device, toolkits, environments)
             VALUES ($1, $2, $3, $4, $5, $6::json, $7, $8, $9)",
        )
        .bind(id.as_str())
        .bind(token.0)
        .bind(plain_text(&hello.name))
        .bind(plain_text(&hello.version))
        .bind(hello.kinds.iter().map(|kind| plain_text(kind.name())).collect::<Vec<_>>())
        .bind(serde_json::to_string(&hello.machine)?)
        .bind(hello.machine.card.as_ref().map(|card| plain_text(&card.name)))
        .bind(toolkit_names(&hello.machine.toolkits))
        .bind(super::environments::offered_by(&hello.machine.environments))
        .execute(&self.pool)
        .await?;
        Ok(id)
    }

    pub(crate) async fn drain_worker(&self, token: TokenId, worker: &Id) -> Result<()> {
        // The notice ends its long polls.
        let sql = "UPDATE workers SET draining = true WHERE id = $1 AND token_id = $2
                   RETURNING pg_notify('warpdiff_queue', '')";
        sqlx::query(sql).bind(worker.as_str()).bind(token.0).execute(&self.pool).await?;
        Ok(())
    }

    pub(crate) async fn remove_worker(&self, token: TokenId, worker: &Id) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        if hand_back(&mut transaction, token, worker).await? {
            sqlx::query("DELETE FROM workers WHERE id = $1").bind(worker.as_str()).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// What the card did since it last passed its check is marked as doubtful, and those sweeps are queued again.
    pub(crate) async fn set_card_aside(&self, token: TokenId, worker: &Id, failure: &CardFailure) -> Result<()> {
        let mut transaction = self.pool.begin().await?;
        if !hand_back(&mut transaction, token, worker).await? {
            return Ok(());
        }
        sqlx::query("UPDATE workers SET set_aside = $2, seen_at = now() WHERE id = $1")
            .bind(worker.as_str())
            .bind(plain_text(&failure.reason))
            .execute(&mut *transaction)
            .await?;
        let in_doubt = Duration::from_secs(failure.seconds_in_doubt).min(LONGEST_DOUBT);
        sqlx::query(
            "UPDATE jobs SET state = 'queued', attempts = 0, worker_id = NULL, result = NULL, progress = NULL
             WHERE worker_id = $1 AND state = 'done' AND finished_at >= now() - $2::interval
               AND run_id IN (SELECT id FROM runs WHERE state = 'open')",
        )
        .bind(worker.as_str())
        .bind(in_doubt)
        .execute(&mut *transaction)
        .await?;
        let doubted: Vec<(String, bool)> = sqlx::query_as(
            "UPDATE runs SET doubt = 'A card that ran this failed its check soon afterwards, so its results may be wrong.'
             WHERE state = 'done' AND doubt IS NULL
               AND id IN (SELECT run_id FROM jobs
                          WHERE worker_id = $1 AND state = 'done' AND wants_card AND finished_at >= now() - $2::interval)
             RETURNING repro_id, kind = 'sweep'",
        )
        .bind(worker.as_str())
        .bind(in_doubt)
        .fetch_all(&mut *transaction)
        .await?;
        for (repro, _) in doubted.iter().filter(|(_, is_sweep)| *is_sweep) {
            admission::sweep_again(&mut transaction, repro, &SweepRequest::default()).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub(crate) async fn fleet(&self) -> Result<Fleet> {
        let rows = sqlx::query(
            "SELECT name, version, machine::text, draining, set_aside,
                    ARRAY(SELECT kind FROM jobs WHERE state = 'running' AND worker_id = workers.id) AS running
             FROM workers
             WHERE seen_at > now() - CASE WHEN set_aside IS NULL THEN interval '10 seconds' ELSE interval '1 day' END
             ORDER BY device, name, id",
        )
        .fetch_all(&self.pool)
        .await?;
        let (mut workers, mut offer) = (Vec::new(), Offer::default());
        for row in rows {
            let machine: MachineFacts = serde_json::from_str(row.try_get("machine")?)?;
            let worker = WorkerEntry {
                name: row.try_get("name")?,
                version: row.try_get("version")?,
                card: machine.card.clone(),
                toolkits: machine.toolkits.clone(),
                environments: machine.environments.keys().cloned().collect(),
                running: row.try_get::<Vec<String>, _>("running")?.into_iter().map(Kind::from).collect(),
                draining: row.try_get("draining")?,
                set_aside: row.try_get("set_aside")?,
            };
            if !worker.draining && worker.set_aside.is_none() {
                add_to_offer(&mut offer, machine);
            }
            workers.push(worker);
        }
        let (queued, running): (i64, i64) = sqlx::query_as(
            "SELECT (SELECT count(*) FROM jobs WHERE state = 'queued'), (SELECT count(*) FROM jobs WHERE state = 'running')",
        )
        .fetch_one(&self.pool)
        .await?;
        Ok(Fleet { workers, queued: queued.unsigned_abs(), running: running.unsigned_abs(), offer })
    }

    pub(crate) async fn backlog(&self) -> Result<Backlog> {
        let (wanting_card, oldest_seconds, failed_lately) = sqlx::query_as(
            "SELECT (SELECT count(*) FROM jobs WHERE wants_card AND (state = 'queued' OR state = 'running')),
                    (SELECT coalesce(extract(epoch FROM now() - min(created_at)), 0)::float8
                     FROM runs WHERE state = 'open'),
                    (SELECT count(*) FROM runs WHERE state = 'failed' AND finished_at > now() - interval '1 hour')",
        )
        .fetch_one(&self.pool)
        .await?;
        Ok(Backlog { wanting_card, oldest_seconds, failed_lately })
    }
}

fn toolkit_names(versions: &[String]) -> Vec<String> {
    versions.iter().flat_map(|version| version_names(version)).map(plain_text).collect()
}

/// Once a toolkit has been added to a running worker, or removed.
pub(super) async fn replace_toolkits(
    connection: &mut PgConnection,
    token: TokenId,
    worker: &Id,
    targets: &BTreeMap<String, Vec<u32>>,
) -> Result<()> {
    let mut versions: Vec<String> = targets.keys().cloned().collect();
    versions.sort_by_key(|version| version_order(version));
    let sql = "UPDATE workers SET toolkits = $3, machine = (machine::jsonb || $4::jsonb)::json
               WHERE id = $1 AND token_id = $2";
    let facts = serde_json::json!({ "toolkits": versions, "targets": targets }).to_string();
    let query = sqlx::query(sql).bind(worker.as_str()).bind(token.0).bind(toolkit_names(&versions));
    query.bind(facts).execute(connection).await?;
    Ok(())
}

/// Workers with a card come first, and so give the default targets.
fn add_to_offer(offer: &mut Offer, machine: MachineFacts) {
    offer.cards.extend(machine.card.filter(|card| offer.cards.iter().all(|known| known.name != card.name)));
    offer.toolkits.extend(machine.toolkits);
    offer.toolkits.sort_by_key(|version| version_order(version));
    offer.toolkits.dedup();
    offer.targets.extend(machine.targets);
    for (name, packages) in machine.environments {
        let offered = offer.environments.entry(name).or_default();
        for (package, versions) in packages {
            let all = offered.entry(package).or_default();
            all.extend(versions);
            all.sort_by_key(|version| warpdiff_repro::version_order(version));
            all.dedup();
        }
    }
    if offer.default_targets.is_empty() {
        offer.default_targets = machine.default_targets;
    }
}

/// Its jobs go back to the queue, and are not to blame, so the attempt is not counted. False for an unknown worker.
async fn hand_back(connection: &mut PgConnection, token: TokenId, worker: &Id) -> Result<bool> {
    // The lock waits out a claim in flight, whose job is then handed back with the rest. The notice ends its polls.
    let sql = "SELECT pg_notify('warpdiff_queue', '') FROM workers WHERE id = $1 AND token_id = $2 FOR UPDATE";
    if sqlx::query(sql).bind(worker.as_str()).bind(token.0).fetch_optional(&mut *connection).await?.is_none() {
        return Ok(false);
    }
    sqlx::query(
        "UPDATE jobs SET state = 'queued', attempts = attempts - 1, lease = NULL, worker_id = NULL, progress = NULL
         WHERE worker_id = $1 AND state = 'running'",
    )
    .bind(worker.as_str())
    .execute(connection)
    .await?;
    Ok(true)
}
