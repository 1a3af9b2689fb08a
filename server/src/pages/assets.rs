//! The files of `web/assets`. Their address holds a hash of them all, so a browser may keep them for ever.

use std::sync::LazyLock;

use axum::http::header;
use axum::response::IntoResponse;

use crate::error::{Error, Result};
use crate::extract::At;

static ASSETS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));

/// Served as one `style.css`, in this order.
const STYLES: [&str; 5] = ["css/base.css", "css/parts.css", "css/code.css", "css/result.css", "css/form.css"];

static STYLE: LazyLock<Vec<u8>> = LazyLock::new(|| STYLES.into_iter().filter_map(file).collect::<Vec<_>>().concat());

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hasher = blake3::Hasher::new();
    for (name, contents) in ASSETS {
        hasher.update(name.as_bytes()).update(contents);
    }
    hasher.finalize().to_hex()[..10].to_owned()
});

fn file(name: &str) -> Option<&'static [u8]> {
    ASSETS.iter().find(|(known, _)| *known == name).map(|(_, contents)| *contents)
}

pub(super) fn url(name: &str) -> String {
    format!("/assets/{}/{name}", *VERSION)
}

/// A page from another release, as during an upgrade, gets today's file, which its browser must not keep.
pub(super) async fn show(At((version, name)): At<(String, String)>) -> Result<impl IntoResponse> {
    let contents = if name == "style.css" { STYLE.as_slice() } else { file(&name).ok_or_else(Error::not_found)? };
    let content_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        Some("woff2") => "font/woff2",
        _ => "text/plain; charset=utf-8",
    };
    let caching = if version == *VERSION { "max-age=31536000, immutable" } else { "no-store" };
    Ok(([(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, caching)], contents))
}
