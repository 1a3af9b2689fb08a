//! Pages, API, queue and storage. Nothing here knows CUDA: the server checks repros, queues them, and keeps and shows
//! what its workers send back.

mod api;
mod body;
mod changes;
mod chores;
mod cross_site;
mod download;
mod error;
mod extract;
mod id;
mod kinds;
mod live;
mod metrics;
mod pages;
mod peer;
pub mod postgres;
mod routes;
mod search;
mod store;
mod submitter;
mod summary;
mod wake;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt as _;
pub use sqlx::postgres::PgConnectOptions as DatabaseAddress;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::error::Error;
use crate::id::Id;
use crate::live::Live;
use crate::metrics::Metrics;
use crate::store::Store;
pub use crate::store::{Recheck, Rechecked, Role, TokenEntry};
use crate::wake::Wake;

/// How long requests in flight get to finish once the server is told to stop.
const STOP_GRACE: Duration = Duration::from_secs(10);
/// Reading a repro can take much memory, so only this many are read at once.
const CONCURRENT_VALIDATIONS: usize = 4;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// Where links point. Without it they point at the host that the request named.
    pub public_url: Option<String>,
    /// How long a worker may be silent before its job goes to another.
    pub lease: Duration,
    /// How long a job waits while no connected worker could take it.
    pub queue_patience: Duration,
    pub max_upload_bytes: usize,
    /// For each submitter without a token, but for the operator; 0 is no limit.
    pub runs_per_hour: u32,
    pub max_queued: u32,
    /// Nobody starts a run without a token of [`Role::Submit`].
    pub require_token: bool,
    /// How long large outputs are kept; without it, for ever.
    pub retention: Option<Duration>,
    /// How many proxies stand in front, each of which appends to `X-Forwarded-For`.
    pub proxies: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            public_url: None,
            lease: Duration::from_secs(30),
            queue_patience: Duration::from_hours(1),
            max_upload_bytes: 64 << 20,
            runs_per_hour: 60,
            max_queued: 1000,
            require_token: false,
            retention: None,
            proxies: 0,
        }
    }
}

/// What every handler shares.
struct App {
    store: Store,
    settings: Settings,
    wake: Wake,
    live: Live,
    pages: pages::Cache,
    metrics: Metrics,
    validations: Arc<Semaphore>,
}

#[derive(Clone)]
pub struct Server(Arc<App>);

impl Server {
    /// Connects to the database and brings its schema up to date.
    pub async fn open(database: DatabaseAddress, settings: Settings) -> anyhow::Result<Self> {
        let store = Store::open(database).await?;
        let validations = Arc::new(Semaphore::new(CONCURRENT_VALIDATIONS));
        let (wake, live, pages, metrics) = Default::default();
        Ok(Self(Arc::new(App { store, settings, wake, live, pages, metrics, validations })))
    }

    /// Lets `token` in, in place of any other of that name. The jobs of the workers that held the other go back to the
    /// queue.
    pub async fn accept_token(&self, role: Role, name: &str, token: &str) -> anyhow::Result<()> {
        Ok(self.0.store.replace_token(role, name, token).await?)
    }

    /// As [`Self::accept_token`], with a new random token.
    pub async fn issue_token(&self, role: Role, name: &str) -> anyhow::Result<String> {
        let token = format!("{}{}", Id::random()?, Id::random()?);
        self.accept_token(role, name, &token).await?;
        Ok(token)
    }

    /// False if no live token has that name.
    pub async fn revoke_token(&self, name: &str) -> anyhow::Result<bool> {
        Ok(self.0.store.revoke_token(name).await?)
    }

    pub async fn is_live_token(&self, role: Role, token: &str) -> anyhow::Result<bool> {
        Ok(self.0.store.find_token(role, token).await.map_err(Error::for_operator)?.is_some())
    }

    pub async fn tokens(&self) -> anyhow::Result<Vec<TokenEntry>> {
        Ok(self.0.store.tokens().await?)
    }

    /// Deletes a repro without its secret. False if there is none with that id or link.
    pub async fn take_down(&self, link: &str) -> anyhow::Result<bool> {
        let Some(id) = Id::in_link(link) else { return Ok(false) };
        match self.0.store.take_down(&id).await {
            Ok(()) => Ok(true),
            Err(error) if error.status == axum::http::StatusCode::NOT_FOUND => Ok(false),
            Err(error) => Err(error.for_operator()),
        }
    }

    /// The full version of the newest toolkit by that name, such as `13.5`, that a connected worker has.
    pub async fn find_toolkit(&self, name: &str) -> anyhow::Result<Option<String>> {
        let offered = self.0.store.fleet().await.map_err(Error::for_operator)?.offer.toolkits;
        Ok(offered.into_iter().rfind(|version| summary::version_names(version).any(|its| its == name)))
    }

    /// Has every open repro tried with the toolkit of that full version. Gives how many that adds.
    pub async fn start_recheck(&self, toolkit: &str) -> anyhow::Result<u64> {
        self.0.store.add_rechecks(toolkit).await.map_err(Error::for_operator)
    }

    /// Gives how many repros were still waiting for the toolkit by that name.
    pub async fn stop_recheck(&self, name: &str) -> anyhow::Result<u64> {
        self.0.store.drop_rechecks(name).await.map_err(Error::for_operator)
    }

    /// How the repros fared with the toolkit by that name or, without one, with the last that was asked for.
    pub async fn recheck(&self, name: Option<&str>) -> anyhow::Result<Option<Recheck>> {
        self.0.store.recheck(name).await.map_err(Error::for_operator)
    }

    /// Answers requests until `stop` completes.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let app = self.0;
        let mut chores = JoinSet::new();
        chores.spawn(wake::relay_notifications(app.clone()));
        chores.spawn(chores::mind_queue(app.clone()));
        chores.spawn(chores::feed_rechecks(app.clone()));
        chores.spawn(chores::tidy(app.clone()));

        let router = routes::router(app.clone(), listener.local_addr()?.port());
        // Nagle's algorithm would add tens of milliseconds to each small exchange with a worker.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let service = router.into_make_service_with_connect_info::<SocketAddr>();
        let serving = axum::serve(listener, service).with_graceful_shutdown(app.wake.stopping());
        let out_of_grace = async {
            stop.await;
            app.wake.stop();
            tokio::time::sleep(STOP_GRACE).await;
        };
        tokio::select! {
            served = serving.into_future() => served?,
            () = out_of_grace => tracing::warn!("stopping with requests still unanswered"),
        }
        chores.shutdown().await;
        let _ = tokio::time::timeout(Duration::from_secs(2), app.store.pool().close()).await;
        Ok(())
    }
}
