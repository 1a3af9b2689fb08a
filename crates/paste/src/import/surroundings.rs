//! What a program on disk takes from around it: the data files that it names, and the shared headers and build files of
//! the checkout that it lies in.
//!
//! A stranger's source chooses these files, so this is only for a repro that stays on this machine.

use std::fs;
use std::path::Path;

use serde_json::Value;
use warpdiff_repro::{Files, MAX_FILES_BYTES, Repro};
use warpdiff_syntax::cpp::among;
use warpdiff_syntax::cpp::includes::{Include, resolve};
use warpdiff_syntax::cpp::lex::Code;

use super::{disk, folder_of};
use crate::complete;
use crate::extract::is_standard_or_toolkits;
use crate::project::{BUILD_FILES, MAX_FILE_BYTES, extension, is_unit};

const HEADERS: &str = "h hpp hxx cuh inl inc";
const BUILD_PARTS: &str = "cmake mk";
const MAX_TAKEN: usize = 200;

/// `repro` was loaded from `path`. It is left as it is if it needs nothing, or has a `repro.toml` to say what it needs.
pub fn with_surroundings(path: &Path, repro: Repro) -> Repro {
    let Ok(folder) = folder_of(path).canonicalize() else { return repro };
    let is_own = fs::read(folder.join(repro.source_name())).is_ok_and(|it| it == *repro.files()[repro.source_name()]);
    let is_described = folder.join("repro.toml").exists() || path.extension().is_some_and(|it| it == "toml");
    if !repro.is_program() || repro.is_script() || !is_own || is_described {
        return repro;
    }
    let repro = with_data(&folder, &repro).unwrap_or(repro);
    within_checkout(&folder, &repro).unwrap_or(repro)
}

fn base(name: &str) -> &str {
    name.rsplit('/').next().unwrap_or(name)
}

fn parent(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn is_code(name: &str) -> bool {
    is_unit(name) || among(&extension(name), HEADERS)
}

fn is_build_file(name: &str) -> bool {
    BUILD_FILES.contains(&base(name)) || among(&extension(name), BUILD_PARTS)
}

/// Neither hidden, nor reached through a link.
fn read(root: &Path, name: &str, most: usize) -> Option<Vec<u8>> {
    let path = root.join(name);
    let is_plain = !name.split('/').any(|part| part.starts_with('.')) && path.canonicalize().ok()? == path;
    path.metadata().ok().filter(|it| is_plain && it.is_file() && it.len() <= most as u64)?;
    fs::read(path).ok()
}

/// With each file under its folder whose path is a string in its code.
fn with_data(folder: &Path, repro: &Repro) -> Option<Repro> {
    let (mut files, mut fields) = (Files::clone(repro.files()), repro.fields().clone());
    let mut data: Vec<String> = repro.program()?.files.keys().cloned().collect();
    let mut room = MAX_FILES_BYTES.saturating_sub(files.values().map(|it| it.len()).sum());
    for (_, code) in repro.files().iter().filter(|(name, file)| is_code(name) && file.len() <= MAX_FILE_BYTES) {
        let text = code.text();
        let strings = Code::new(&text).tokens.into_iter().filter_map(|it| it.text.strip_prefix('"')?.strip_suffix('"'));
        for name in strings.filter_map(|it| resolve("", it)).filter(|it| it.contains('.') && !is_code(it)) {
            if !files.contains_key(&name)
                && data.len() < MAX_TAKEN
                && let Some(bytes) = read(folder, &name, room)
            {
                room -= bytes.len();
                files.insert(name.clone(), bytes.into());
                data.push(name);
            }
        }
    }
    (files.len() > repro.files().len()).then_some(())?;
    fields.insert("data_files".to_owned(), data.into());
    Repro::new(fields.into(), files).ok()
}

/// The names in the checkout that a file may mean, and that it does not find among `files`.
fn wanted(name: &str, files: &Files, headers: &[String]) -> Vec<String> {
    let text = files[name].text();
    if is_build_file(name) {
        // What stands before the dots is a variable with the file's own folder.
        let paths = text
            .split(|it: char| it.is_whitespace() || "\"();".contains(it))
            .filter_map(|word| Some(&word[word.find("../")?..]));
        return paths
            .filter_map(|path| resolve(parent(name), path))
            .filter(|it| is_code(it) || is_build_file(it))
            .collect();
    }
    let nearness = |other: &&String| {
        (other.split('/').zip(name.split('/')).take_while(|(a, b)| a == b).count(), usize::MAX - other.len())
    };
    let find = |include: Include| {
        let (beside, tail) = (resolve(parent(name), include.name), format!("/{}", include.name));
        let is_it = |other: &&String| beside.as_ref() == Some(other) || other.ends_with(&tail) || **other == tail[1..];
        let is_open = !is_standard_or_toolkits(include.name) && !files.keys().any(|it| is_it(&it));
        headers.iter().filter(|it| is_open && is_it(it)).max_by_key(nearness).cloned()
    };
    // A header's own source may define what it declares.
    let with_source = |header: String| {
        let stem = header.rsplit_once('.').map_or("", |(stem, _)| stem).to_owned();
        ["cu", "cpp", "c"].map(|it| format!("{stem}.{it}")).into_iter().chain([header])
    };
    Include::all(&text).filter_map(find).flat_map(with_source).collect()
}

/// Its files are then named from the folder that holds them all.
fn within_checkout(folder: &Path, repro: &Repro) -> Option<Repro> {
    let root = folder.ancestors().find(|it| it.join(".git").exists()).filter(|root| *root != folder)?;
    let own = format!("{}/", folder.strip_prefix(root).ok()?.to_str()?);
    let mut files: Files = repro.files().iter().map(|(name, file)| (format!("{own}{name}"), file.clone())).collect();
    let headers = disk::names(root, &is_code);
    let is_read = |name: &&String| files[*name].len() <= MAX_FILE_BYTES && (is_code(name) || is_build_file(name));
    let mut unread: Vec<String> = files.keys().filter(is_read).cloned().collect();
    while let Some(name) = unread.pop() {
        for other in wanted(&name, &files, &headers) {
            let has_room = files.len() < repro.files().len() + MAX_TAKEN && !files.contains_key(&other);
            if let Some(bytes) = has_room.then(|| read(root, &other, MAX_FILE_BYTES)).flatten() {
                files.insert(other.clone(), bytes.into());
                unread.push(other);
            }
        }
    }
    (files.len() > repro.files().len()).then_some(())?;
    let mut shared = own.match_indices('/').map(|(end, _)| &own[..=end]);
    let top = shared.rfind(|folder| files.keys().all(|name| name.starts_with(folder))).unwrap_or_default();
    let mut files: Files = files.into_iter().map(|(name, file)| (name[top.len()..].to_owned(), file)).collect();

    let (mut fields, data) = (repro.fields().clone(), &repro.program()?.files);
    let moved = |name: &Value| Value::from(format!("{}{}", &own[top.len()..], name.as_str().unwrap_or_default()));
    for field in fields.iter_mut().filter(|(key, _)| among(key, "source sources build")).map(|(_, value)| value) {
        *field = field.as_array().map_or_else(|| moved(field), |names| names.iter().map(moved).collect());
    }
    // It still runs in its own folder.
    for (name, bytes) in data {
        files.remove(&format!("{}{name}", &own[top.len()..]));
        files.insert(name.clone(), bytes.clone());
    }
    fields.insert("data_files".to_owned(), data.keys().cloned().collect());
    complete(&Repro::new(fields.into(), files).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_takes_what_it_names_of_its_checkout_and_nothing_else() {
        let disk = tempfile::tempdir().unwrap();
        let source = "#include <util.h>\n#include \"../../../outside.h\"\n#include <stdio.h>\n\
            __global__ void k() {}\nint main() { read(\"in.txt\", \"../other/in.txt\", \".key.txt\", \"link.txt\"); }";
        for (name, text) in [
            ("outside.h", ""),
            ("repo/.git/HEAD", ""),
            ("repo/samples/one/main.cu", source),
            ("repo/samples/one/in.txt", "1"),
            ("repo/samples/one/.key.txt", ""),
            ("repo/samples/other/in.txt", ""),
            ("repo/samples/common/util.h", "#include \"more.h\"\nvoid read(...);"),
            ("repo/samples/common/util.cpp", "void read(...) {}"),
            ("repo/samples/common/more.h", ""),
            ("repo/samples/common/unused.h", ""),
            ("repo/vendor/util.h", ""),
            ("repo/vendor/stdio.h", ""),
        ] {
            fs::create_dir_all(disk.path().join(name).parent().unwrap()).unwrap();
            fs::write(disk.path().join(name), text).unwrap();
        }
        let path = disk.path().join("repo/samples/one/main.cu");
        std::os::unix::fs::symlink(disk.path().join("outside.h"), path.with_file_name("link.txt")).unwrap();
        let repro = with_surroundings(&path, crate::load(&path, &Default::default()).unwrap());
        let names: Vec<&String> = repro.files().keys().collect();
        assert_eq!(names, ["common/more.h", "common/util.cpp", "common/util.h", "in.txt", "one/main.cu"]);
        assert_eq!(repro.program().unwrap().sources, ["common/util.cpp"]);
        assert_eq!(repro.program().unwrap().files.keys().collect::<Vec<_>>(), ["in.txt"]);
    }
}
