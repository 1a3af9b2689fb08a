//! Settles the versions of a repro's header libraries against what this machine has or may fetch.

use std::collections::BTreeMap;

use warpdiff_cuda::{Headers, Toolkit};
use warpdiff_repro::{Libraries, Library, Repro};

use crate::Machine;
use crate::needs::Needs;

/// Fetched for a source that includes CUTLASS and names no version, when none is installed.
const DEFAULT_CUTLASS: &str = "4.2";

/// Each with its files, or why there are none.
type Versions = Vec<(String, Result<Headers, String>)>;

pub(crate) struct Chosen(BTreeMap<Library, Versions>);

impl Chosen {
    pub fn new(machine: &Machine, repro: &Repro, needs: &Needs, may_fetch: bool) -> Self {
        let mut wanted = if repro.is_ptx() { BTreeMap::new() } else { repro.axes().libraries.clone() };
        if needs.cutlass {
            wanted.entry(Library::Cutlass).or_insert_with(|| {
                let newest = Headers::installed(Library::Cutlass).pop();
                vec![newest.map_or(DEFAULT_CUTLASS.to_owned(), |headers| headers.version.to_string())]
            });
        }
        let settle = |(library, specs): (Library, Vec<String>)| {
            let mut chosen = Versions::new();
            for spec in specs {
                let headers = obtain(library, &spec, may_fetch && machine.may_fetch);
                let name = headers.as_ref().map_or(spec, |headers| headers.version.to_string());
                if chosen.iter().all(|(known, _)| *known != name) {
                    chosen.push((name, headers));
                }
            }
            (library, chosen)
        };
        Self(wanted.into_iter().map(settle).collect())
    }

    /// Exact; or as the repro wrote it, for one that cannot be had.
    pub fn versions(&self) -> BTreeMap<Library, Vec<String>> {
        self.0.iter().map(|(&library, all)| (library, all.iter().map(|(name, _)| name.clone()).collect())).collect()
    }

    /// The toolkit with these versions, or with the first of each library that is not among them.
    pub fn equip(&self, toolkit: &Toolkit, versions: &Libraries) -> Result<Toolkit, String> {
        let headers = self.0.iter().filter_map(|(library, all)| {
            let named = all.iter().find(|(name, _)| versions.get(library).is_none_or(|wanted| wanted == name));
            named.map(|(_, headers)| headers.clone())
        });
        Ok(toolkit.with_libraries(headers.collect::<Result<_, _>>()?))
    }
}

fn obtain(library: Library, spec: &str, may_fetch: bool) -> Result<Headers, String> {
    match Headers::find(library, spec) {
        Some(headers) => Ok(headers),
        None if may_fetch => {
            Headers::fetch(library, spec, &mut |line| eprintln!("{line}")).map_err(|why| why.to_string())
        }
        None => Err(format!("{library} {spec} is not installed; `warpdiff library add {library} {spec}` fetches it")),
    }
}

/// The toolkit, with what a program needs of cuBLAS, cuFFT and cuRAND. What cannot be had is told when it is built.
pub(crate) fn with_math(toolkit: Toolkit, needs: &Needs, has_card: bool) -> Toolkit {
    needs.math.iter().fold(toolkit, |toolkit, &(library, is_called)| {
        let for_card = has_card && is_called;
        if toolkit.has(library, for_card) || toolkit.nvcc().is_none() {
            return toolkit;
        }
        let fetched = toolkit.fetch_library(library, for_card, &mut |line| eprintln!("{line}"));
        fetched.inspect_err(|why| eprintln!("{why}")).unwrap_or(toolkit)
    })
}
