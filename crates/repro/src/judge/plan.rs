//! What there is to run: the points of a sweep, and the trials that engines are asked for.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use warpdiff_syntax::flags::{self, Flag};

use crate::report::{Cell, Engine, shape_label};
use crate::{Libraries, Library, Packages, Repro, ReproError};

/// A repro's axes, settled against the toolkits and the card of one machine.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// Exact versions; or as the repro wrote it, for one that cannot be had.
    pub toolkits: Vec<String>,
    /// Likewise.
    pub libraries: BTreeMap<Library, Vec<String>>,
    pub packages: BTreeMap<String, Vec<String>>,
    pub archs: Vec<String>,
    pub engines: Vec<Engine>,
    /// The card's own target, if there is a card.
    pub native_arch: Option<String>,
    pub checks: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Point {
    pub toolkit: String,
    pub libraries: Libraries,
    pub packages: Packages,
    pub arch: String,
    pub flags: String,
    pub block: [u32; 3],
    pub params: Vec<i64>,
    pub warp_size: u32,
    /// More than one only on the emulator, for a program that has a use for them.
    pub devices: u32,
    /// Only in the runs that tell whether a guess is to blame.
    pub alternative: Option<Arc<Alternative>>,
}

/// The repro with another value in place of a guess. Its description tells it from the others.
pub struct Alternative {
    /// Completes "with ...".
    pub description: String,
    pub repro: Repro,
}

impl PartialEq for Alternative {
    fn eq(&self, other: &Self) -> bool {
        self.description == other.description
    }
}

impl Eq for Alternative {}

impl Hash for Alternative {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.description.hash(state);
    }
}

impl std::fmt::Debug for Alternative {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.description.fmt(f)
    }
}

/// One run that the judge asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Trial {
    pub point: Point,
    pub engine: Engine,
    pub build: Build,
    /// Hands PTX to the driver even where the toolkit's cubin would run.
    pub through_jit: bool,
    pub interleaving: Interleaving,
    pub checks: bool,
    pub variation: Variation,
}

/// The one thing that is changed around a whole program, to see what depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Variation {
    None,
    /// At each reading the host's clocks leap by seconds, and those of events by microseconds.
    SlowHost,
    /// The reverse. The emulator has other addresses too.
    SlowDevice,
    /// The emulator has other properties and addresses.
    AnotherCard,
    /// The one device passes for several.
    MoreDevices,
    /// The call of this index among the run's errors seems to succeed.
    HiddenError(usize),
    /// The unset bytes of this index among those that the host was given have other values.
    ChangedUnset(usize),
    /// The emulator's libraries round in the other way of this index.
    Rounded(usize),
}

/// A change to the point's own flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Build {
    AsGiven,
    WithoutFastMath,
    /// Without fast math or contraction.
    Strict,
    /// Strict and unoptimised: the nearest that PTX comes to the source.
    Plain,
    UnoptimisedAssembler,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Interleaving {
    Forward,
    Reverse,
    Seeded(u64),
}

pub(crate) const WARP: u32 = 32;

impl Plan {
    pub fn check_size(&self, repro: &Repro) -> Result<(), ReproError> {
        repro.axes().check_size(self.toolkits.len() * self.archs.len())
    }

    pub fn library_sets(&self) -> Vec<Libraries> {
        crate::libraries::combinations(&self.libraries)
    }

    pub fn package_sets(&self) -> Vec<Packages> {
        crate::libraries::combinations(&self.packages)
    }

    /// The block shape changes fastest, so each run of `blocks.len()` points is a row of the matrix.
    pub fn points(&self, repro: &Repro) -> Vec<Point> {
        let axes = repro.axes();
        let warp_sizes = if axes.warp_sizes.is_empty() { &[WARP] } else { &axes.warp_sizes[..] };
        let mut points = Vec::new();
        let (libraries, packages) = (self.library_sets(), self.package_sets());
        let sets: Vec<_> = libraries.iter().flat_map(|set| packages.iter().map(move |other| (set, other))).collect();
        for (params, &(libraries, packages)) in
            axes.param_sets().iter().flat_map(|params| sets.iter().map(move |set| (params, set)))
        {
            for (toolkit, arch) in
                self.toolkits.iter().flat_map(|toolkit| self.archs.iter().map(move |arch| (toolkit, arch)))
            {
                for (flags, &warp_size) in
                    axes.flags.iter().flat_map(|flags| warp_sizes.iter().map(move |size| (flags, size)))
                {
                    points.extend(axes.blocks.iter().map(|&block| Point {
                        toolkit: toolkit.clone(),
                        libraries: libraries.clone(),
                        packages: packages.clone(),
                        arch: arch.clone(),
                        flags: flags.clone(),
                        block,
                        params: params.clone(),
                        warp_size,
                        devices: 1,
                        alternative: None,
                    }));
                }
            }
        }
        points
    }

    /// Lower runs sooner: references, then the baseline and the ends of each axis, which say most if the budget ends.
    pub(crate) fn urgency(&self, repro: &Repro, trial: &Trial) -> usize {
        fn inside<T: PartialEq>(value: &T, values: &[T]) -> bool {
            values.first() != Some(value) && values.last() != Some(value)
        }
        let (point, axes) = (&trial.point, repro.axes());
        let size = |block: &[u32; 3]| block.iter().map(|&extent| u64::from(extent)).product::<u64>();
        let sizes = || axes.blocks.iter().map(size);
        let block =
            point.block != axes.blocks[0] && ![sizes().min(), sizes().max()].contains(&Some(size(&point.block)));
        let params = point.params.iter().zip(&axes.params).map(|(value, param)| inside(value, &param.values));
        let others = [block, inside(&point.arch, &self.archs), inside(&point.toolkit, &self.toolkits)];
        if trial.build == Build::AsGiven { 1 + params.chain(others).filter(|&inside| inside).count() } else { 0 }
    }

    /// The trials that are a point's cells.
    pub(crate) fn cells_at(&self, repro: &Repro, point: &Point) -> Vec<Trial> {
        let mut cells = Vec::new();
        if self.engines.contains(&Engine::Gpu) && point.warp_size == WARP && point.devices == 1 {
            cells.push(Trial::on_gpu(point));
        }
        if self.engines.contains(&Engine::Emulator) {
            let usual = Trial { checks: self.checks, ..Trial::emulated(point, Build::AsGiven) };
            let seeded = repro.axes().schedules.iter().map(|&seed| usual.under(Interleaving::Seeded(seed)));
            cells.extend(std::iter::once(usual.clone()).chain(seeded));
        }
        cells
    }
}

impl Trial {
    pub(crate) fn on_gpu(point: &Point) -> Self {
        Self { engine: Engine::Gpu, ..Self::emulated(point, Build::AsGiven) }
    }

    pub fn emulated(point: &Point, build: Build) -> Self {
        let (interleaving, variation) = (Interleaving::Forward, Variation::None);
        Self {
            point: point.clone(),
            engine: Engine::Emulator,
            build,
            through_jit: false,
            interleaving,
            checks: false,
            variation,
        }
    }

    pub(crate) fn under(&self, interleaving: Interleaving) -> Self {
        Self { interleaving, ..self.clone() }
    }

    /// Only the checkers know which bytes are unset. No other variation needs them.
    pub(crate) fn varied(&self, variation: Variation) -> Self {
        Self { variation, checks: matches!(variation, Variation::ChangedUnset(_)), ..self.clone() }
    }

    pub(crate) fn checked(&self) -> Self {
        Self { checks: true, ..self.clone() }
    }

    /// Writes the trial's place in the sweep into a cell.
    pub(crate) fn label(&self, repro: &Repro, cell: Cell) -> Cell {
        let Point { toolkit, libraries, packages, arch, flags, block, params, warp_size, .. } = self.point.clone();
        let swept = repro.axes().params.iter().zip(params).filter(|(param, _)| param.swept);
        Cell {
            toolkit,
            libraries,
            packages,
            arch,
            flags: self.build.apply_to_text(flags),
            block,
            params: swept.map(|(param, value)| (param.name.clone(), value)).collect(),
            warp_size: (!repro.axes().warp_sizes.is_empty()).then_some(warp_size),
            schedule: if let Interleaving::Seeded(seed) = self.interleaving { Some(seed) } else { None },
            engine: self.engine,
            devices: (self.point.devices > 1).then_some(self.point.devices),
            ..cell
        }
    }
}

impl Point {
    /// What is run here: the sweep's repro, or an alternative to it.
    pub fn repro<'a>(&'a self, swept: &'a Repro) -> &'a Repro {
        self.alternative.as_ref().map_or(swept, |alternative| &alternative.repro)
    }

    pub fn describe_build(&self) -> String {
        let libraries: String = self.libraries.iter().map(|(name, version)| format!(", {name} {version}")).collect();
        let packages: String = self.packages.iter().map(|(name, version)| format!(", {name} {version}")).collect();
        let devices = if self.devices > 1 { format!(", {} devices", self.devices) } else { String::new() };
        format!("{}, toolkit {}{devices}{libraries}{packages}", self.arch, self.toolkit)
    }

    pub(crate) fn describe(&self) -> String {
        format!("{}, block {}", self.describe_build(), shape_label(self.block))
    }
}

impl Build {
    pub fn apply(self, words: Vec<String>) -> Vec<String> {
        let added: &[&str] = match self {
            Self::AsGiven | Self::WithoutFastMath => &[],
            Self::Strict => &["--fmad=false"],
            Self::Plain => &["-G", "--fmad=false"],
            Self::UnoptimisedAssembler => &["-Xptxas", "-O0"],
        };
        let keeps_fast_math = matches!(self, Self::AsGiven | Self::UnoptimisedAssembler);
        // `-dopt` optimises in spite of `-G`.
        let is_dropped =
            |flag: &Flag| (flag.is_fast_math() && !keeps_fast_math) || (flag.name == "dopt" && self == Self::Plain);
        let kept = flags::read(&words).into_iter().filter(|flag| !is_dropped(flag)).flat_map(|flag| flag.words);
        kept.chain(added.iter().map(|&flag| flag.to_owned())).collect()
    }

    fn apply_to_text(self, flags: String) -> String {
        if self == Self::AsGiven { flags } else { self.apply(shlex::split(&flags).unwrap_or_default()).join(" ") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plain_build_drops_every_flag_that_would_optimise_it() {
        let given = "-G -dopt on --prec-div false -DA=1 -ftz=1 -Xcompiler -O2".to_owned();
        assert_eq!(Build::Plain.apply_to_text(given), "-G -DA=1 -Xcompiler -O2 -G --fmad=false");
    }
}
