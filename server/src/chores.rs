//! What a server does unasked. Any number of servers may do it at once.

use std::sync::Arc;
use std::time::Duration;

use crate::App;
use crate::error::Result;

const QUEUE_INTERVAL: Duration = Duration::from_secs(1);
const RECHECK_INTERVAL: Duration = Duration::from_millis(250);
const TIDY_INTERVAL: Duration = Duration::from_mins(10);

pub(crate) async fn mind_queue(app: Arc<App>) {
    let mut was_away = true;
    loop {
        // A failure is logged where it is made an error.
        was_away = look_over_queue(&app, was_away).await.is_err();
        app.wake.tick();
        tokio::time::sleep(QUEUE_INTERVAL).await;
    }
}

async fn look_over_queue(app: &App, was_away: bool) -> Result<()> {
    if was_away {
        app.store.excuse_silence(app.settings.lease).await?;
    }
    app.store.reclaim().await?;
    app.store.give_up_stranded(2 * app.settings.lease, app.settings.queue_patience).await?;
    app.store.settle_abandoned().await
}

pub(crate) async fn feed_rechecks(app: Arc<App>) {
    loop {
        let any_waits = app.store.advance_rechecks().await.unwrap_or(false);
        tokio::time::sleep(if any_waits { RECHECK_INTERVAL } else { QUEUE_INTERVAL }).await;
    }
}

pub(crate) async fn tidy(app: Arc<App>) {
    loop {
        drop(app.store.forget_the_past(app.settings.retention).await);
        drop(app.store.update_index().await);
        tokio::time::sleep(TIDY_INTERVAL).await;
    }
}
