//! Unpacks an archive into memory. The whole of it is checked before any file is kept.

use std::io::{self, Cursor, Read};

use flate2::read::MultiGzDecoder;
use warpdiff_repro::{Files, MAX_FILES_BYTES};

use crate::edit::quoted;

const MAX_ENTRIES: usize = 20_000;
/// Of a tar's long names and other notes on an entry, which its reader holds in memory.
const MAX_NOTE_BYTES: u64 = 64 << 10;
/// The files, and a tar's headers and padding.
const MAX_TAR_BYTES: u64 = (MAX_FILES_BYTES + MAX_ENTRIES * 2048) as u64;

/// None if it is no archive.
pub(super) fn unpack(name: &str, contents: &[u8]) -> Option<Result<Files, String>> {
    let has_ending = |endings: &[&str]| endings.iter().any(|ending| name.to_lowercase().ends_with(ending));
    match contents {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(zip(contents)),
        [0x1f, 0x8b, ..] => Some(tar(&|| Box::new(MultiGzDecoder::new(contents)))),
        _ if contents.get(257..262) == Some(b"ustar") => Some(tar(&|| Box::new(contents))),
        _ if has_ending(&[".zip", ".gz", ".tgz", ".tar"]) => {
            Some(Err("it is named as an archive, and is not one".to_owned()))
        }
        _ if has_ending(&[".7z", ".rar", ".xz", ".bz2", ".zst"]) => {
            Some(Err("pack it as a .zip or a .tar.gz".to_owned()))
        }
        _ => None,
    }
}

fn damaged(why: impl std::fmt::Display) -> String {
    format!("the archive is damaged, or of a kind that cannot be read: {why}")
}

fn too_many() -> String {
    format!("the archive has more than {MAX_ENTRIES} entries; leave out what the repro does not need")
}

fn not_a_file(name: &str) -> String {
    format!("{} in the archive is a link or a device; pack the file itself", quoted(name))
}

/// Counts what an archive says that it holds.
#[derive(Default)]
struct Tally {
    entries: usize,
    bytes: u64,
}

impl Tally {
    fn add(&mut self, size: u64) -> Result<(), String> {
        (self.entries, self.bytes) = (self.entries + 1, self.bytes.saturating_add(size));
        match self {
            Self { entries, .. } if *entries > MAX_ENTRIES => Err(too_many()),
            Self { bytes, .. } if *bytes > MAX_FILES_BYTES as u64 => Err(format!(
                "the archive is too large: it unpacks to more than {} MiB; use `fill` for large inputs",
                MAX_FILES_BYTES >> 20
            )),
            _ => Ok(()),
        }
    }
}

/// An entry's path in the repro. None for what an archiver or version control left there.
fn path(name: &str) -> Result<Option<String>, String> {
    let parts: Vec<&str> = name.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    if name.starts_with(['/', '\\']) || name.get(1..2) == Some(":") || parts.contains(&"..") {
        return Err(format!(
            "{} climbs out of the archive's folder; pack it with paths that stay inside",
            quoted(name)
        ));
    }
    let is_litter = |part: &&str| {
        ["__MACOSX", ".git", ".DS_Store", "Thumbs.db", "__pycache__"].contains(part) || part.starts_with("._")
    };
    Ok((!parts.is_empty() && !parts.iter().any(is_litter)).then(|| parts.join("/")))
}

fn keep(files: &mut Files, name: String, size: u64, entry: impl Read) -> Result<(), String> {
    let mut contents = Vec::new();
    entry.take(size + 1).read_to_end(&mut contents).map_err(damaged)?;
    if contents.len() as u64 != size {
        return Err(damaged(format!("{} is not of the size that it claims", quoted(&name))));
    }
    match files.insert(name.clone(), contents.into()) {
        Some(earlier) if earlier != files[&name] => Err(format!("the archive has two files named {}", quoted(&name))),
        _ => Ok(()),
    }
}

fn zip(contents: &[u8]) -> Result<Files, String> {
    // Opening it reads the whole directory into memory.
    if contents.split(|byte| *byte == b'P').filter(|rest| rest.starts_with(b"K\x01\x02")).nth(MAX_ENTRIES).is_some() {
        return Err(too_many());
    }
    let mut archive = zip::ZipArchive::new(Cursor::new(contents)).map_err(damaged)?;
    let (mut tally, mut wanted) = (Tally::default(), Vec::new());
    for at in 0..archive.len() {
        let entry = archive.by_index_raw(at).map_err(damaged)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        tally.add(entry.size())?;
        match path(&name)? {
            Some(_) if entry.is_symlink() => return Err(not_a_file(&name)),
            Some(_) if entry.encrypted() => return Err("the archive needs a password; pack it without one".to_owned()),
            Some(path) if !entry.is_dir() => wanted.push((at, path, entry.size())),
            _ => {}
        }
    }
    let mut files = Files::new();
    for (at, name, size) in wanted {
        keep(&mut files, name, size, archive.by_index(at).map_err(damaged)?)?;
    }
    Ok(files)
}

/// A tar has no directory, so it is read through to check it, and again to keep its files.
fn tar<'a>(open: &dyn Fn() -> Box<dyn Read + 'a>) -> Result<Files, String> {
    let archive = || tar::Archive::new(open().take(MAX_TAR_BYTES));
    let mut tally = Tally::default();
    for entry in archive().entries().map_err(damaged)?.raw(true) {
        let mut entry = entry.map_err(damaged)?;
        let kind = entry.header().entry_type();
        tally.add(entry.size())?;
        if kind.is_gnu_sparse() {
            return Err("the archive has a sparse file; pack it without `--sparse`".to_owned());
        }
        if !kind.is_file() && entry.size() > MAX_NOTE_BYTES {
            return Err(damaged("an entry's header is too long"));
        }
        // A size given here would let the next pass see other headers than this one has checked.
        let mut note = Vec::new();
        if kind.is_pax_local_extensions()
            && entry.read_to_end(&mut note).is_ok()
            && note.windows(6).any(|key| key == b" size=")
        {
            return Err(damaged("an entry gives its size twice"));
        }
    }
    let mut files = Files::new();
    for keeps in [false, true] {
        for entry in archive().entries().map_err(damaged)? {
            let mut entry = entry.map_err(damaged)?;
            let (name, kind) = (String::from_utf8_lossy(&entry.path_bytes()).into_owned(), entry.header().entry_type());
            match path(&name)? {
                Some(path) if kind.is_file() && keeps => keep(&mut files, path, entry.size(), &mut entry)?,
                Some(_) if kind.is_file() => drop(io::copy(&mut entry, &mut io::sink()).map_err(damaged)?),
                Some(_) if !kind.is_dir() && !kind.is_pax_global_extensions() => return Err(not_a_file(&name)),
                _ => {}
            }
        }
    }
    Ok(files)
}
