//! Pages, API, queue and storage. Nothing here knows CUDA: the server checks repros, queues them, and keeps and shows
//! what its workers send back.

mod api;
mod error;
mod extract;
mod id;
mod pages;
pub mod postgres;
mod routes;
mod store;
mod wake;

use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt as _;
pub use sqlx::postgres::PgConnectOptions as DatabaseAddress;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::id::Id;
use crate::store::Store;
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
}

impl Default for Settings {
    fn default() -> Self {
        Self { public_url: None, lease: Duration::from_secs(30) }
    }
}

/// What every handler shares.
struct App {
    store: Store,
    settings: Settings,
    wake: Wake,
    validations: Arc<Semaphore>,
}

#[derive(Clone)]
pub struct Server(Arc<App>);

impl Server {
    /// Connects to the database and brings its schema up to date.
    pub async fn open(database: DatabaseAddress, settings: Settings) -> anyhow::Result<Self> {
        let store = Store::open(database).await?;
        let validations = Arc::new(Semaphore::new(CONCURRENT_VALIDATIONS));
        Ok(Self(Arc::new(App { store, settings, wake: Wake::default(), validations })))
    }

    /// Lets workers in with `token`, in place of any other token of that name. The jobs of the workers that held the
    /// other go back to the queue.
    pub async fn accept_token(&self, name: &str, token: &str) -> anyhow::Result<()> {
        Ok(self.0.store.replace_token(name, token).await?)
    }

    /// As [`Self::accept_token`], with a new random token.
    pub async fn issue_token(&self, name: &str) -> anyhow::Result<String> {
        let token = format!("{}{}", Id::random()?, Id::random()?);
        self.accept_token(name, &token).await?;
        Ok(token)
    }

    /// Answers requests until `stop` completes.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let app = self.0;
        let mut chores = JoinSet::new();
        chores.spawn(wake::relay_notifications(app.clone()));
        chores.spawn(wake::reclaim_jobs(app.clone()));

        // Nagle's algorithm would add tens of milliseconds to each small exchange with a worker.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = axum::serve(listener, routes::router(app.clone())).with_graceful_shutdown(app.wake.stopping());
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
