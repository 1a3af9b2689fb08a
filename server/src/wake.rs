//! Wakes the workers' long polls. A NOTIFY makes that prompt; polling makes it certain.

use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::PgListener;
use tokio::sync::watch;

use crate::App;

const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Wake {
    queue: watch::Sender<()>,
    stopping: watch::Sender<bool>,
}

impl Wake {
    /// Changes whenever the queue is worth another look.
    pub(crate) fn subscribe(&self) -> watch::Receiver<()> {
        self.queue.subscribe()
    }

    pub(crate) fn stop(&self) {
        self.stopping.send_replace(true);
    }

    pub(crate) fn stopping(&self) -> impl Future<Output = ()> + use<> {
        let mut stopping = self.stopping.subscribe();
        async move { drop(stopping.wait_for(|stopping| *stopping).await) }
    }
}

pub(crate) async fn relay_notifications(app: Arc<App>) {
    loop {
        let Err(error) = listen(&app).await;
        tracing::debug!(%error, "not listening for new jobs; polling for them");
        tokio::time::sleep(TICK).await;
    }
}

async fn listen(app: &App) -> sqlx::Result<std::convert::Infallible> {
    let mut listener = PgListener::connect_with(app.store.pool()).await?;
    listener.listen("warpdiff_queue").await?;
    loop {
        listener.recv().await?;
        app.wake.queue.send_replace(());
    }
}

/// Takes jobs back from workers that have gone silent, and is the poll.
pub(crate) async fn reclaim_jobs(app: Arc<App>) {
    loop {
        if let Err(error) = app.store.reclaim().await {
            tracing::warn!(%error, "cannot look for expired leases");
        }
        app.wake.queue.send_replace(());
        tokio::time::sleep(TICK).await;
    }
}
