//! Wakes the workers' long polls, and those who watch a repro. A NOTIFY makes that prompt; polling makes it certain.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::watch;

use crate::App;

const QUEUE_CHANNEL: &str = "warpdiff_queue";
const REPRO_CHANNEL: &str = "warpdiff_repro";
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// Behind a pooler, which passes on no notices.
const QUICK_POLL: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Wake {
    queue: watch::Sender<()>,
    repros: Mutex<HashMap<String, watch::Sender<()>>>,
    stopping: watch::Sender<bool>,
}

impl Wake {
    /// Changes whenever the queue is worth another look.
    pub(crate) fn watch_queue(&self) -> watch::Receiver<()> {
        self.queue.subscribe()
    }

    /// Changes whenever one of the repro's runs does.
    pub(crate) fn watch_repro(&self, id: &str) -> watch::Receiver<()> {
        self.repros().entry(id.to_owned()).or_default().subscribe()
    }

    /// The poll.
    pub(crate) fn tick(&self) {
        self.queue.send_replace(());
        self.repros().retain(|_, watchers| !watchers.is_closed());
    }

    pub(crate) fn stop(&self) {
        self.stopping.send_replace(true);
    }

    pub(crate) fn stopping(&self) -> impl Future<Output = ()> + use<> {
        let mut stopping = self.stopping.subscribe();
        async move { drop(stopping.wait_for(|stopping| *stopping).await) }
    }

    fn repros(&self) -> MutexGuard<'_, HashMap<String, watch::Sender<()>>> {
        self.repros.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) async fn relay_notifications(app: Arc<App>) {
    loop {
        let Err(error) = listen(&app).await;
        tracing::debug!(%error, "not listening for changes; polling for them");
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

async fn listen(app: &App) -> sqlx::Result<std::convert::Infallible> {
    let Some(mut listener) = app.store.pool().listener().await? else {
        tracing::info!("the database is behind a pooler, so changes are polled for");
        loop {
            tokio::time::sleep(QUICK_POLL).await;
            app.wake.queue.send_replace(());
            app.wake.repros().values().for_each(|watchers| watchers.send_replace(()));
        }
    };
    listener.listen_all([QUEUE_CHANNEL, REPRO_CHANNEL]).await?;
    loop {
        let notice = listener.recv().await?;
        if notice.channel() == QUEUE_CHANNEL {
            app.wake.queue.send_replace(());
        } else if let Some(watchers) = app.wake.repros().get(notice.payload()) {
            watchers.send_replace(());
        }
    }
}
