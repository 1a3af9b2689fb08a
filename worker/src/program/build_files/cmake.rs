//! Configures a CMake project, and reads its targets through CMake's file API.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use serde::Deserialize;
use warpdiff_cuda::Toolkit;
use warpdiff_sandbox::Policy;
use warpdiff_syntax::flags::escaped;

use super::{Compilation, Site, resolved};
use crate::program::units::Language;
use crate::program::write_under;

const API: &str = ".cmake/api/v1";
/// Of all replies together. The build file can write them too.
const MAX_REPLY_BYTES: u64 = 32 << 20;
const LIBRARIES: &str = "cuda cudart cublas cublasLt cufft curand cusolver cusparse nvrtc nvToolsExt";
const MODULES: [(&str, &str); 2] = [
    ("FindCUDA.cmake", include_str!("FindCUDA.cmake")),
    ("FindCUDAToolkit.cmake", include_str!("FindCUDAToolkit.cmake")),
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    id: String,
    name: String,
    paths: Paths,
    #[serde(rename = "type")]
    kind: String,
    sources: Vec<Item>,
    compile_groups: Vec<Group>,
    dependencies: Vec<Item>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Group {
    language: String,
    compile_command_fragments: Vec<Item>,
    includes: Vec<Item>,
    defines: Vec<Item>,
    source_indexes: Vec<usize>,
}

#[derive(Default, Deserialize)]
struct Paths {
    build: String,
}

/// A table of which only one text matters.
#[derive(Default, Deserialize)]
struct Item {
    #[serde(alias = "path", alias = "fragment", alias = "define", alias = "id")]
    text: String,
}

pub(super) fn prepare(policy: &mut Policy, site: &Site, file: &Path, toolkit: &Toolkit) -> io::Result<()> {
    write_under(site.build.join(API).join("query/codemodel-v2"), b"")?;
    MODULES.iter().try_for_each(|(name, text)| fs::write(site.tools.join(name), text))?;
    // The link is warpdiff's, so `find_library` needs only names to find.
    LIBRARIES.split(' ').try_for_each(|name| write_under(site.tools.join(format!("lib64/lib{name}.so")), b""))?;
    let settings = [
        format!("CMAKE_LIBRARY_PATH={}/lib64", site.tools.display()),
        format!("CMAKE_CUDA_COMPILER={}/bin/nvcc", site.tools.display()),
        format!("CMAKE_MODULE_PATH={}", site.tools.display()),
        format!("WARPDIFF_CUDA_VERSION={}", toolkit.version()),
        // Any will do, since the target is the sweep's. With the second, `native` needs no card.
        "CMAKE_CUDA_ARCHITECTURES=75".to_owned(),
        "_CMAKE_CUDA_ARCHITECTURES_NATIVE=75".to_owned(),
        "CMAKE_POLICY_VERSION_MINIMUM=3.5".to_owned(),
    ];
    policy.args =
        vec!["-Wno-dev".into(), "-S".into(), file.with_file_name("").into(), "-B".into(), site.build.clone().into()];
    policy.args.extend(settings.map(|setting| format!("-D{setting}").into()));
    policy.directory.clone_from(&site.build);
    Ok(())
}

/// Those of the first executable that has `source`, and of the libraries that it depends on.
pub(super) fn compilations(site: &Site, file: &Path, source: &Path) -> Option<Vec<Compilation>> {
    let (top, mut left) = (file.parent()?, MAX_REPLY_BYTES);
    let replies = fs::read_dir(site.build.join(API).join("reply")).ok()?.flatten();
    let mut replies: Vec<_> =
        replies.filter(|it| it.file_name().to_string_lossy().starts_with("target-")).map(|it| it.path()).collect();
    replies.sort();
    let targets: Vec<Target> =
        replies.iter().map(|path| serde_json::from_slice(&read(path, &mut left)?).ok()).collect::<Option<_>>()?;
    let has_source = |target: &&Target| target.sources.iter().any(|it| resolved(top, &it.text) == source);
    let program = targets.iter().filter(|target| target.kind == "EXECUTABLE").find(has_source)?;
    // CMake lists indirect dependencies too.
    let needed: HashSet<&String> = program.dependencies.iter().map(|it| &it.text).collect();
    let libraries = targets.iter().filter(|target| target.kind.ends_with("_LIBRARY") && needed.contains(&target.id));
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    for (target, group) in
        [program].into_iter().chain(libraries).flat_map(|it| it.compile_groups.iter().map(move |group| (it, group)))
    {
        let language = match group.language.as_str() {
            "CUDA" => Language::Cuda,
            "CXX" => Language::Cpp,
            "C" => Language::C,
            _ => continue,
        };
        let mut words: Vec<String> =
            group.compile_command_fragments.iter().flat_map(|it| shlex::split(&it.text)).flatten().collect();
        words.extend(group.defines.iter().map(|it| format!("-D{}", escaped(&it.text))));
        words.extend(group.includes.iter().map(|it| format!("-I{}", escaped(&it.text))));
        words.extend(
            (language == Language::Cuda && is_separable(site, target, &mut left)).then(|| "-rdc=true".to_owned()),
        );
        let files = group.source_indexes.iter().filter_map(|&at| Some(resolved(top, &target.sources.get(at)?.text)));
        let files = files.filter(|file| seen.insert(file.clone())).take(warpdiff_repro::MAX_UNITS + 1 - all.len());
        all.extend(
            files
                .map(|file| Compilation { folder: site.build.clone(), file, language, words: words.clone() })
                .collect::<Vec<_>>(),
        );
    }
    Some(all)
}

/// The file API does not tell, but the target's Makefile does.
fn is_separable(site: &Site, target: &Target, left: &mut u64) -> bool {
    let rules = resolved(&site.build, &format!("{}/CMakeFiles/{}.dir/build.make", target.paths.build, target.name));
    let rules = rules.starts_with(&site.build).then(|| read(&rules, left)).flatten().unwrap_or_default();
    String::from_utf8_lossy(&rules).split_whitespace().any(|word| word == "-dc" || word == "-rdc=true")
}

fn read(path: &Path, left: &mut u64) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    *left -= File::open(path).ok()?.take(*left).read_to_end(&mut text).ok()? as u64;
    Some(text)
}
