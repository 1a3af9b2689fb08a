//! Lists the pages' assets and the gallery's examples, so that they travel inside the binary.

use std::io;
use std::path::{Path, PathBuf};

fn main() -> io::Result<()> {
    let folder = |variable| std::env::var_os(variable).map(PathBuf::from).ok_or(io::ErrorKind::NotFound);
    for (table, source) in [("assets.rs", "../web/assets"), ("examples.rs", "../examples")] {
        println!("cargo::rerun-if-changed={source}");
        let mut names = Vec::new();
        list(&folder("CARGO_MANIFEST_DIR")?.join(source), "", &mut names)?;
        names.sort();
        let entries = names.iter().map(|name| {
            format!("({name:?}, include_bytes!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/{source}/\", {name:?}))),\n")
        });
        std::fs::write(folder("OUT_DIR")?.join(table), format!("&[\n{}]", entries.collect::<String>()))?;
    }
    Ok(())
}

fn list(folder: &Path, prefix: &str, names: &mut Vec<String>) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().to_string_lossy());
        if entry.path().is_dir() {
            list(&entry.path(), &format!("{name}/"), names)?;
        } else {
            names.push(name);
        }
    }
    Ok(())
}
