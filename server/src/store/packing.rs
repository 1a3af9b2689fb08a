//! What the packed columns hold: JSON, compressed with zstd.

use std::cell::RefCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use zstd::bulk::Decompressor;

use crate::error::{Result, blocking};

/// Up to here, unpacking costs less than handing it to another thread and back.
const SMALL_BYTES: u64 = 256 << 10;

thread_local! {
    /// Making one takes longer than a small frame does.
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub(super) fn packed(value: &impl Serialize) -> Result<Vec<u8>> {
    Ok(zstd::bulk::compress(&serde_json::to_vec(value)?, zstd::DEFAULT_COMPRESSION_LEVEL)?)
}

pub(super) async fn pack(value: impl Serialize + Send + 'static) -> Result<Vec<u8>> {
    blocking(move || packed(&value)).await
}

pub(super) async fn unpack<T: DeserializeOwned + Send + 'static>(packed: Vec<u8>) -> Result<T> {
    match zstd::zstd_safe::get_frame_content_size(&packed) {
        Ok(Some(size @ ..=SMALL_BYTES)) => {
            parse(&DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(&packed, size as usize))?)
        }
        _ => blocking(move || parse(&zstd::decode_all(packed.as_slice())?)).await,
    }
}

pub(super) async fn unpack_some<T: DeserializeOwned + Send + 'static>(packed: Option<Vec<u8>>) -> Result<Option<T>> {
    match packed {
        Some(packed) => unpack(packed).await.map(Some),
        None => Ok(None),
    }
}

/// Checking the text as a whole is quicker than string by string.
fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    Ok(serde_json::from_str(str::from_utf8(json)?)?)
}
