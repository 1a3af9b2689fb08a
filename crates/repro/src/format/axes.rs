//! The values that a repro sweeps.

use std::collections::BTreeMap;

use serde_json::Value;

use super::field::{Field, Table};
use crate::{Library, Limits, ReproError, is_package_version, package_name};

const MAX_SWEPT_PARAMS: usize = 6;
const MAX_PACKAGES: usize = 4;

const RESERVED: [&str; 13] =
    ["i", "value", "nan", "inf", "true", "false", "block", "grid", "arch", "toolkit", "flags", "device", "warp_size"];

/// 256 threads first, then 32, 48, 64, 128, 512 and 1024, by the number of dimensions.
const DEFAULT_BLOCKS: [[[u32; 3]; 7]; 3] = [
    [[256, 1, 1], [32, 1, 1], [48, 1, 1], [64, 1, 1], [128, 1, 1], [512, 1, 1], [1024, 1, 1]],
    [[16, 16, 1], [8, 4, 1], [8, 6, 1], [8, 8, 1], [16, 8, 1], [32, 16, 1], [32, 32, 1]],
    [[8, 8, 4], [4, 4, 2], [4, 4, 3], [4, 4, 4], [8, 4, 4], [8, 8, 8], [16, 8, 8]],
];

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Axes {
    /// The first is the baseline.
    pub blocks: Vec<[u32; 3]>,
    /// The shapes after the baseline are ours, not the repro's.
    pub blocks_guessed: bool,
    /// So is the baseline.
    pub(crate) baseline_guessed: bool,
    /// Each `sm_NN`, with or without a letter.
    pub archs: Selection,
    pub toolkits: Selection,
    /// The versions of each header library that the repro names.
    pub libraries: BTreeMap<Library, Vec<String>>,
    /// Likewise of a script's Python packages, by their normalised names.
    pub packages: BTreeMap<String, Vec<String>>,
    pub flags: Vec<String>,
    pub params: Vec<Param>,
    /// Empty unless the repro sweeps it.
    pub warp_sizes: Vec<u32>,
    /// Seeds of further interleavings.
    pub schedules: Vec<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    Default,
    All,
    Listed(Vec<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Param {
    pub name: String,
    pub values: Vec<i64>,
    /// It was given as a list, so cells say which value they had.
    pub swept: bool,
}

impl Axes {
    pub(super) fn read(table: &Table, dimensions: usize) -> Result<Self, ReproError> {
        let blocks = table.read("block", |field| axis(field, shape))?;
        let axes = Self {
            blocks_guessed: blocks.is_none() || table.flag("block_found")?,
            baseline_guessed: blocks.is_none(),
            blocks: blocks.unwrap_or_else(|| Self::default_blocks(dimensions).to_vec()),
            archs: selection(table.get("arch"), arch)?,
            toolkits: selection(table.get("toolkit"), toolkit)?,
            libraries: table.read("libraries", libraries)?.unwrap_or_default(),
            packages: table.read("packages", packages)?.unwrap_or_default(),
            flags: table
                .read("flags", |field| axis(field, |set| Ok(set.text()?.trim().to_owned())))?
                .unwrap_or_else(|| vec![String::new()]),
            params: table.read("params", params)?.unwrap_or_default(),
            warp_sizes: table.read("warp_size", |field| axis(field, |size| size.integer(1, 64)))?.unwrap_or_default(),
            schedules: table.read("schedules", schedules)?.unwrap_or_default(),
        };
        let listed = |selection: &Selection| if let Selection::Listed(values) = selection { values.len() } else { 1 };
        axes.check_size(listed(&axes.toolkits).saturating_mul(listed(&axes.archs)))?;
        Ok(axes)
    }

    /// The shapes that are swept when a repro gives none.
    pub fn default_blocks(dimensions: usize) -> [[u32; 3]; 7] {
        DEFAULT_BLOCKS[dimensions.clamp(1, 3) - 1]
    }

    /// Refuses a sweep that is too large, given the number of toolkit and target pairs.
    pub(crate) fn check_size(&self, builds: usize) -> Result<(), ReproError> {
        let others = [self.blocks.len(), self.flags.len(), self.warp_sizes.len().max(1), self.schedules.len() + 1];
        let lengths = others.into_iter().chain(self.params.iter().map(|param| param.values.len()));
        let lengths = lengths.chain(self.libraries.values().chain(self.packages.values()).map(Vec::len));
        let most = Limits::current().cells;
        match lengths.fold(builds, usize::saturating_mul) {
            points if points as u64 <= most => Ok(()),
            points => Err(ReproError::new(
                "block, arch, toolkit, flags, params",
                format!("together these make {points} points, and a sweep may have {most}; shorten a list"),
            )),
        }
    }

    /// Every combination of the params' values.
    pub(crate) fn param_sets(&self) -> Vec<Vec<i64>> {
        self.params.iter().fold(vec![Vec::new()], |sets, param| {
            sets.iter().flat_map(|set| param.values.iter().map(move |&value| [&set[..], &[value]].concat())).collect()
        })
    }
}

/// One value or a list, without repeats.
fn axis<T: PartialEq>(field: &Field, read: impl Fn(&Field) -> Result<T, ReproError>) -> Result<Vec<T>, ReproError> {
    let items = field.items();
    let most = Limits::current().cells;
    if !(1..=most).contains(&(items.len() as u64)) {
        return Err(field.error(format!("list from 1 to {most} values, not {}", items.len())));
    }
    let mut values = Vec::new();
    for item in &items {
        let value = read(item)?;
        if !values.contains(&value) {
            values.push(value);
        }
    }
    Ok(values)
}

fn selection(field: Option<Field>, read: fn(&Field) -> Result<String, ReproError>) -> Result<Selection, ReproError> {
    match field {
        None => Ok(Selection::Default),
        Some(field) if field.items().iter().any(|item| item.value == "all") => Ok(Selection::All),
        Some(field) => axis(&field, read).map(Selection::Listed),
    }
}

/// A number or text, as text.
fn spelling(field: &Field) -> String {
    field.value.as_str().map_or_else(|| field.value.to_string(), |text| text.trim().to_lowercase())
}

/// `256`, `"16x16"`, `"(16, 16)"` or `[8, 8, 4]`. Shapes past a card's limits are kept: that refusal may be the bug.
pub(super) fn shape(field: &Field) -> Result<[u32; 3], ReproError> {
    let parts: Vec<String> = match field.value {
        Value::Array(_) => field.items().iter().map(spelling).collect(),
        _ => spelling(field)
            .trim_start_matches("dim3")
            .trim_matches(['(', ')'])
            .split(['x', '×', ',', '*'])
            .map(str::to_owned)
            .collect(),
    };
    let extent = |part: &String| part.trim().parse().ok().filter(|extent| (1..=1 << 20).contains(extent));
    match parts.iter().map(extent).collect::<Option<Vec<u32>>>().as_deref() {
        Some(&[x]) => Ok([x, 1, 1]),
        Some(&[x, y]) => Ok([x, y, 1]),
        Some(&[x, y, z]) => Ok([x, y, z]),
        _ => Err(field.expected(r#"a shape such as 256, "16x16" or "8x8x4", each extent from 1 to 1048576"#)),
    }
}

fn arch(field: &Field) -> Result<String, ReproError> {
    let text = spelling(field);
    let name = ["sm_", "compute_", "sm"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(&text);
    let name = format!("sm_{}", name.replacen('.', "", 1));
    if arch_number(&name).is_some() { Ok(name) } else { Err(field.expected(r#"a target such as "sm_90", or "all""#)) }
}

/// 90 for `sm_90` and `sm_90a`.
pub fn arch_number(arch: &str) -> Option<u32> {
    let name = arch.strip_prefix("sm_")?;
    let digits = name.strip_suffix(['a', 'f']).unwrap_or(name);
    digits.parse().ok().filter(|number| (10..1000).contains(number) && !digits.starts_with(['+', '0']))
}

/// `compute_90a` for `sm_90a`.
pub fn virtual_target(arch: &str) -> String {
    arch.replace("sm_", "compute_")
}

fn toolkit(field: &Field) -> Result<String, ReproError> {
    version(field).ok_or_else(|| field.expected(r#"a version such as "12.4" or "13.0.88", or "all""#))
}

fn libraries(field: &Field) -> Result<BTreeMap<Library, Vec<String>>, ReproError> {
    let library = |(name, field): (&str, Field)| {
        let library = name.parse().map_err(|why| field.error(format!("{why}; Thrust and CUB are in cccl")))?;
        let one = |item: &Field| version(item).ok_or_else(|| item.expected(r#"a version such as "3.0" or "3.5.1""#));
        Ok((library, axis(&field, one)?))
    };
    field.open_table()?.entries().map(library).collect()
}

fn packages(field: &Field) -> Result<BTreeMap<String, Vec<String>>, ReproError> {
    // As a number, 2.10 would be 2.1.
    let version = |item: &Field| {
        let text = item.value.as_str().map(|text| text.trim().to_lowercase()).filter(|text| is_package_version(text));
        text.ok_or_else(|| item.expected(r#"a version in quotes, such as "3.6" or "3.6.0""#))
    };
    let package = |(name, field): (&str, Field)| {
        let name = package_name(name).filter(|name| !RESERVED.contains(&name.as_str()));
        Ok((name.ok_or_else(|| field.error("name a package as pip does, such as `triton`"))?, axis(&field, version)?))
    };
    let packages: BTreeMap<_, _> = field.open_table()?.entries().map(package).collect::<Result<_, ReproError>>()?;
    if packages.len() > MAX_PACKAGES {
        return Err(field.error(format!("list at most {MAX_PACKAGES} packages; an `environment` can pin the others")));
    }
    Ok(packages)
}

fn version(field: &Field) -> Option<String> {
    let text = spelling(field);
    let parts: Vec<&str> = text.split('.').collect();
    let is_number = |part: &&str| (1..=6).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    (parts.len() <= 3 && parts.iter().all(is_number)).then_some(text)
}

fn params(field: &Field) -> Result<Vec<Param>, ReproError> {
    let param = |(name, field): (&str, Field)| {
        let well_formed = name.starts_with(|first: char| !first.is_ascii_digit())
            && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !well_formed || RESERVED.contains(&name) {
            return Err(field.error(format!("name a param like a C variable, and none of {}", RESERVED.join(", "))));
        }
        let values = axis(&field, |value| value.integer(i64::MIN, i64::MAX))?;
        Ok(Param { name: name.to_owned(), values, swept: field.value.is_array() })
    };
    let params: Vec<Param> = field.open_table()?.entries().map(param).collect::<Result<_, _>>()?;
    if params.len() > 64 || params.iter().filter(|param| param.values.len() > 1).count() > MAX_SWEPT_PARAMS {
        return Err(field.error(format!("a repro may have 64 params, and sweep {MAX_SWEPT_PARAMS} of them")));
    }
    Ok(params)
}

/// A count stands for the seeds from 1 to it; a list replays chosen seeds.
fn schedules(field: &Field) -> Result<Vec<u64>, ReproError> {
    match field.value {
        Value::Array(_) => axis(field, |seed| seed.integer(0, u64::from(u32::MAX))),
        _ => Ok((1..=field.integer(0, 1000)?).collect()),
    }
}
