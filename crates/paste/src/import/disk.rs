//! Reads a folder as if it had come as an archive.

use std::cell::RefCell;
use std::fs;
use std::path::Path;

use warpdiff_repro::{Files, MAX_FILES_BYTES};

use crate::edit::quoted;
use crate::project::{MAX_FILE_BYTES, is_unit};

const MAX_ENTRIES: usize = 20_000;

/// All but what is hidden, what a build left there, and links, which in a stranger's folder could lead to a secret.
pub(super) fn everything(root: &Path) -> Result<Files, String> {
    let mut files = Files::new();
    walk(root, true, &|_, _| true, &mut files).map(|()| files)
}

/// What may be other units of a program, as far as it can be read.
pub(super) fn units(root: &Path, with_subfolders: bool) -> Files {
    let mut files = Files::new();
    drop(walk(root, with_subfolders, &|name, size| is_unit(name) && size <= MAX_FILE_BYTES as u64, &mut files));
    files
}

/// Those that are wanted, as far as the folder can be read.
pub(super) fn names(root: &Path, wants: &dyn Fn(&str) -> bool) -> Vec<String> {
    let names = RefCell::new(Vec::new());
    let note = |name: &str, _| {
        names.borrow_mut().extend(wants(name).then(|| name.to_owned()));
        false
    };
    drop(walk(root, true, &note, &mut Files::new()));
    names.into_inner()
}

fn walk(root: &Path, descends: bool, wants: &dyn Fn(&str, u64) -> bool, files: &mut Files) -> Result<(), String> {
    let (mut folders, mut entries, mut size) = (vec![String::new()], 0, 0_u64);
    while let Some(folder) = folders.pop() {
        let unreadable =
            |name: &str, why: std::io::Error| format!("{} cannot be read: {why}", quoted(&format!("./{name}")));
        for entry in fs::read_dir(root.join(&folder)).map_err(|why| unreadable(&folder, why))?.flatten() {
            entries += 1;
            if entries > MAX_ENTRIES {
                return Err(format!("the folder has more than {MAX_ENTRIES} entries; name a smaller one"));
            }
            let (Ok(own), Ok(about)) = (entry.file_name().into_string(), entry.metadata()) else { continue };
            let name = format!("{folder}{own}");
            if own.starts_with('.') {
                continue;
            }
            if about.is_dir() && descends && !entry.path().join("CMakeCache.txt").exists() {
                folders.push(format!("{name}/"));
            } else if about.is_file() && wants(&name, about.len()) {
                size = size.saturating_add(about.len());
                if size > MAX_FILES_BYTES as u64 {
                    return Err(format!(
                        "the folder holds more than {} MiB; leave out what the repro does not need",
                        MAX_FILES_BYTES >> 20
                    ));
                }
                let contents = fs::read(entry.path()).map_err(|why| unreadable(&name, why))?;
                files.insert(name, contents.into());
            }
        }
    }
    Ok(())
}
