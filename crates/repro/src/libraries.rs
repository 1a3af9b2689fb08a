//! The header libraries whose version a repro may choose.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::report::named_enum;

named_enum! {
    #[derive(PartialOrd, Ord)]
    Library {
        /// Thrust, CUB and libcu++. Each toolkit has one, which a version replaces.
        Cccl = "cccl",
        /// With CuTe.
        Cutlass = "cutlass",
    }
}

/// One version of each library that a build uses, besides what its toolkit has.
pub type Libraries = BTreeMap<Library, String>;

impl Library {
    pub const ALL: [Self; 2] = [Self::Cccl, Self::Cutlass];

    /// Whether a header, as an `#include` names it, is one of this library's.
    pub fn has(self, header: &str) -> bool {
        let folders: &[&str] = match self {
            Self::Cccl => &["thrust/", "cub/", "cuda/", "nv/"],
            Self::Cutlass => &["cutlass/", "cute/"],
        };
        folders.iter().any(|folder| header.starts_with(folder))
    }
}

/// Every way to take one version of each library or package. The last one's changes fastest.
pub(crate) fn combinations<K: Clone + Ord>(versions: &BTreeMap<K, Vec<String>>) -> Vec<BTreeMap<K, String>> {
    versions.iter().fold(vec![BTreeMap::new()], |sets, (name, versions)| {
        let with = |set: &BTreeMap<K, String>, version: &String| {
            set.clone().into_iter().chain([(name.clone(), version.clone())]).collect()
        };
        sets.iter().flat_map(|set| versions.iter().map(move |version| with(set, version))).collect()
    })
}
