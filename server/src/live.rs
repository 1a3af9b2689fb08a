//! Live views of a repro, as server-sent events. However many watch one view, it is made once for each change.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::{HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::watch;

use crate::App;
use crate::error::Result;
use crate::id::Id;

/// A place in the queue changes with no notice to its repro, and a notice can be lost.
const REFRESH: Duration = Duration::from_secs(2);
/// Proxies close a connection that is silent for long.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const END: &str = "event: end\ndata:\n\n";

/// The whole of a view as it is now.
pub(crate) struct Frame {
    pub(crate) data: String,
    /// It will not change again.
    pub(crate) last: bool,
}

#[derive(Clone, Default, PartialEq)]
struct Event {
    bytes: Bytes,
    last: bool,
}

impl From<Frame> for Event {
    fn from(Frame { data, last }: Frame) -> Self {
        let lines = data.replace("\r\n", "\n").replace(['\r', '\n'], "\ndata: ");
        Self { bytes: format!("data: {lines}\n\n{}", if last { END } else { "" }).into(), last }
    }
}

type ViewKey = (String, String);

#[derive(Default)]
pub(crate) struct Live {
    views: Mutex<HashMap<ViewKey, watch::Sender<Event>>>,
}

impl Live {
    fn views(&self) -> MutexGuard<'_, HashMap<ViewKey, watch::Sender<Event>>> {
        self.views.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn viewers(&self) -> usize {
        self.views().values().map(watch::Sender::receiver_count).sum()
    }
}

/// Takes a view off the list however its task ends, which ends its viewers' streams.
struct Listed(Arc<App>, ViewKey);

impl Drop for Listed {
    fn drop(&mut self) {
        self.0.live.views().remove(&self.1);
    }
}

/// `view` names what `make` makes: those who ask for the same view of a repro share the first one's `make`. A slow
/// viewer misses frames, and holds nobody up.
pub(crate) fn stream<F>(
    app: &Arc<App>,
    repro: &Id,
    view: &str,
    make: impl Fn(Arc<App>) -> F + Send + 'static,
) -> Response
where
    F: Future<Output = Result<Frame>> + Send + 'static,
{
    let key = (repro.to_string(), view.to_owned());
    let (mut events, is_new) = {
        let mut views = app.live.views();
        let is_new = !views.contains_key(&key);
        let sender = views.entry(key.clone()).or_default();
        (sender.subscribe(), is_new.then(|| sender.clone()))
    };
    if let Some(sender) = is_new {
        tokio::spawn(publish(Listed(app.clone(), key), sender, make));
    }
    events.mark_changed();
    let chunks = futures_util::stream::unfold(Some(events), async |events| {
        let mut events = events?;
        let Ok(changed) = tokio::time::timeout(KEEP_ALIVE, events.changed()).await else {
            return Some((Ok(Bytes::from_static(b":\n\n")), Some(events)));
        };
        changed.ok()?;
        let Event { bytes, last } = events.borrow_and_update().clone();
        Some((Ok::<_, Infallible>(bytes), (!last).then_some(events)))
    });
    let headers = [(header::CONTENT_TYPE, "text/event-stream"), (HeaderName::from_static("x-accel-buffering"), "no")];
    (headers, Body::from_stream(chunks)).into_response()
}

async fn publish<F>(listed: Listed, viewers: watch::Sender<Event>, make: impl Fn(Arc<App>) -> F)
where
    F: Future<Output = Result<Frame>>,
{
    let Listed(app, (repro, _)) = &listed;
    let mut changes = app.wake.watch_repro(repro);
    loop {
        let began = Instant::now();
        let event = match make(app.clone()).await {
            Ok(frame) => Some(Event::from(frame)),
            Err(error) if error.status == StatusCode::NOT_FOUND => Some(Event { bytes: END.into(), last: true }),
            Err(_) => None,
        };
        if let Some(event) = event.filter(|event| *event != *viewers.borrow()) {
            let (last, traffic) = (event.last, event.bytes.len() * viewers.receiver_count());
            viewers.send_replace(event);
            if last {
                return;
            }
            // A view that is dear to make, or to send at 50 MB a second, is made less often.
            let cost = began.elapsed() + Duration::from_nanos(20 * traffic as u64);
            tokio::time::sleep(cost.min(REFRESH)).await;
        }
        tokio::select! {
            _ = tokio::time::timeout(REFRESH, changes.changed()) => {}
            () = viewers.closed() => return,
            () = app.wake.stopping() => return,
        }
    }
}
