//! The repro as a `.tar.gz`. The same repro gives the same bytes.

use std::io;

use flate2::Compression;
use flate2::write::GzEncoder;
use warpdiff_repro::{Repro, ReproError};

const MANIFEST: &str = "repro.toml";

pub(super) fn archive(repro: &Repro) -> Result<Vec<u8>, ReproError> {
    let write = || -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        let manifest = repro.to_toml();
        let files =
            repro.files().iter().filter(|(name, _)| *name != MANIFEST).map(|(name, bytes)| (name.as_str(), &bytes[..]));
        for (name, bytes) in [(MANIFEST, manifest.as_bytes())].into_iter().chain(files) {
            let mut header = tar::Header::new_gnu();
            header.set_size(bytes.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("repro/{name}"), bytes)?;
        }
        archive.into_inner()?.finish()
    };
    write().map_err(|why| ReproError::new("files", format!("they cannot be archived: {why}")))
}
