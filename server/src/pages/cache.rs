//! Pages that were made, kept until their repro changes. A link in a busy thread then costs one query a visit.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Bytes;
use axum::http::{HeaderMap, header};
use axum::response::{Html, IntoResponse, Response};
use flate2::read::GzDecoder;
use flate2::{Compress, Compression, FlushCompress, Status};
use tokio::sync::OnceCell;

use crate::error::{Error, Result};

/// Of each of the two generations.
const ROOM_BYTES: usize = 16 << 20;
/// What a page counts for besides its own bytes.
const ENTRY_BYTES: usize = 1 << 10;

thread_local! {
    /// Setting one up allocates and clears far more than a page holds.
    static COMPRESSOR: RefCell<Compress> = RefCell::new(Compress::new_gzip(Compression::new(2), 15));
}

/// Nearly every visitor takes gzip, and so five times as many pages fit.
#[derive(Clone)]
pub(super) struct Page {
    gzipped: Bytes,
}

struct Entry {
    revision: String,
    page: Arc<OnceCell<Page>>,
}

/// When the young generation is full it becomes the old one, so what nobody has asked for since is dropped next time.
#[derive(Default)]
struct Generations {
    young: HashMap<String, Entry>,
    old: HashMap<String, Entry>,
    young_bytes: usize,
}

#[derive(Default)]
pub(crate) struct Cache(Mutex<Generations>);

impl Generations {
    fn slot(&mut self, key: String, revision: String) -> Arc<OnceCell<Page>> {
        if let Some(entry) = self.young.get(&key).filter(|entry| entry.revision == revision) {
            return entry.page.clone();
        }
        let page = self.old.remove(&key).filter(|entry| entry.revision == revision).map(|entry| entry.page);
        let page = page.unwrap_or_default();
        self.spend(ENTRY_BYTES + key.len() + page.get().map_or(0, Page::size));
        self.young.insert(key, Entry { revision, page: page.clone() });
        page
    }

    fn spend(&mut self, bytes: usize) {
        self.young_bytes += bytes;
        if self.young_bytes > ROOM_BYTES {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
    }
}

impl Cache {
    fn lock(&self) -> MutexGuard<'_, Generations> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// However many ask at once, the page is made once.
    pub(super) async fn get(
        &self,
        key: String,
        revision: String,
        make: impl Future<Output = Result<Page>>,
    ) -> Result<Page> {
        let slot = self.lock().slot(key, revision);
        let made = slot.get_or_try_init(async || make.await.inspect(|page| self.lock().spend(page.size())));
        made.await.cloned()
    }
}

impl Page {
    pub(super) fn new(html: &str) -> Result<Self> {
        // Deflate adds far less than this to what it cannot shrink.
        let mut gzipped = Vec::with_capacity(html.len() + html.len() / 4 + 1024);
        let status = COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.reset();
            compressor.compress_vec(html.as_bytes(), &mut gzipped, FlushCompress::Finish)
        })?;
        if status != Status::StreamEnd {
            return Err(Error::internal("a page grew when it was compressed"));
        }
        Ok(Self { gzipped: Bytes::copy_from_slice(&gzipped) })
    }

    fn size(&self) -> usize {
        self.gzipped.len()
    }

    pub(super) fn answer(self, request: &HeaderMap) -> Result<Response> {
        let accepted = request.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
        // Anything subtler, such as weights, is left to the layer that compresses.
        if !accepted.split(',').any(|encoding| encoding.trim() == "gzip") {
            return Ok(Html(std::io::read_to_string(GzDecoder::new(&self.gzipped[..]))?).into_response());
        }
        Ok(([(header::CONTENT_ENCODING, "gzip"), (header::VARY, "accept-encoding")], Html(self.gzipped))
            .into_response())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_stays_while_it_is_asked_for_and_its_revision_holds() {
        let mut cache = Generations::default();
        let mut slot = |key: &str, revision: &str| cache.slot(key.into(), revision.into());
        let (busy, idle) = (slot("busy", "1"), slot("idle", "1"));
        for other in 0..3 * ROOM_BYTES / ENTRY_BYTES {
            slot(&other.to_string(), "1");
            assert!(Arc::ptr_eq(&busy, &slot("busy", "1")));
        }
        assert!(!Arc::ptr_eq(&idle, &slot("idle", "1")));
        assert!(!Arc::ptr_eq(&busy, &slot("busy", "2")));
    }
}
