//! What is the same for every repro, kept on disk. No child can reach the folder.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use warpdiff_repro::Digest;

/// Of each kind of file.
const MOST_KEPT: usize = 128;
/// A job's macros can swell a header.
const MAX_BYTES: usize = 8 << 20;

pub(crate) fn cache_folder() -> Option<PathBuf> {
    let cache = env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    Some(cache.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("warpdiff"))
}

/// One file of the cache.
pub(crate) struct Entry(Option<PathBuf>);

impl Entry {
    /// `inputs` is all that goes into it.
    pub fn new(inputs: &str, extension: &str) -> Self {
        let name = format!("{:.32}.{extension}", Digest::of(inputs.as_bytes()).to_string());
        Self(cache_folder().map(|folder| folder.join(name)))
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        fs::read(self.0.as_ref()?).ok()
    }

    /// Without a cache the next run only takes longer, so a failure is not told.
    pub fn write(&self, bytes: &[u8]) {
        drop(self.0.as_ref().filter(|_| bytes.len() <= MAX_BYTES).map(|path| keep(path, bytes)));
    }
}

/// Another process sees all of it or none. The oldest of its kind make room.
fn keep(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&file, bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    let alike = fs::read_dir(folder)?.flatten().map(|it| it.path()).filter(|it| it.extension() == path.extension());
    let mut alike: Vec<_> = alike.filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it))).collect();
    alike.sort();
    alike.iter().rev().skip(MOST_KEPT).try_for_each(|(_, old)| fs::remove_file(old))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_file_is_bounded_by_itself() {
        let folder = tempfile::tempdir().unwrap();
        for name in (0..MOST_KEPT + 5).map(|index| format!("{index}.h")).chain(["other.o".to_owned()]) {
            fs::File::create(folder.path().join(name)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        keep(&folder.path().join("new.h"), b"kept").unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), MOST_KEPT + 1);
        assert_eq!(fs::read(folder.path().join("new.h")).unwrap(), b"kept");
        assert!(folder.path().join("other.o").exists());
    }
}
