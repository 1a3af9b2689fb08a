//! The blobs of one job, on their way to the server.

use std::collections::{HashSet, VecDeque};

use warpdiff_protocol::fleet::MAX_BODY_BYTES;
use warpdiff_repro::{Blob, Digest};

use super::ClientError;

/// Small blobs travel together, up to about this much.
const BATCH_BYTES: usize = 8 << 20;
/// Outputs are compressed while someone waits, so speed matters more than size.
const COMPRESSION_LEVEL: i32 = 1;

#[derive(Default)]
pub(super) struct Outbox {
    seen: HashSet<Digest>,
    waiting: VecDeque<Blob>,
    /// Compressed, and kept until the server has taken it.
    batch: Vec<u8>,
}

impl Outbox {
    pub(super) fn add(&mut self, blobs: Vec<Blob>) {
        self.waiting.extend(blobs.into_iter().filter(|blob| self.seen.insert(blob.digest())));
    }

    /// After an error, what was not sent is still here.
    pub(super) fn flush(&mut self, send: impl Fn(&[u8]) -> Result<(), ClientError>) -> Result<(), ClientError> {
        loop {
            self.fill_batch().map_err(|error| ClientError::Unavailable(format!("cannot compress: {error}")))?;
            if self.batch.is_empty() {
                return Ok(());
            }
            send(&self.batch)?;
            self.batch.clear();
        }
    }

    fn fill_batch(&mut self) -> std::io::Result<()> {
        while let Some(blob) = self.waiting.front()
            && (self.batch.is_empty() || self.batch.len() + blob.bytes().len() <= BATCH_BYTES)
        {
            let frame = zstd::bulk::compress(blob.bytes(), COMPRESSION_LEVEL)?;
            if frame.len() <= MAX_BODY_BYTES {
                self.batch.extend(frame);
            } else {
                // The report still has its first values and differences.
                tracing::warn!(bytes = blob.bytes().len(), "an output is too large to store");
            }
            self.waiting.pop_front();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn each_blob_arrives_once_though_a_send_fails() {
        let large = vec![7; BATCH_BYTES];
        let mut outbox = Outbox::default();
        outbox.add(vec![Blob::new("a"), Blob::new("b"), Blob::new("a")]);
        assert!(outbox.flush(|_| Err(ClientError::Unavailable("away".into()))).is_err());

        outbox.add(vec![Blob::new("b"), Blob::new(large.clone())]);
        let arrived = RefCell::new(Vec::new());
        let receive = |frames: &[u8]| {
            arrived.borrow_mut().push(zstd::decode_all(frames).unwrap());
            Ok(())
        };
        outbox.flush(receive).unwrap();
        assert!(arrived.into_inner() == [b"ab".to_vec(), large]);
    }
}
