//! Finds where along one axis a repro breaks or is fixed.

mod flags;
mod prober;
mod scale;
mod search;
mod wording;

use serde::{Deserialize, Serialize};
use warpdiff_repro::report::{Binary, Engine, Status};
use warpdiff_repro::{Library, Repro, ReproError, package_name};
use warpdiff_syntax::cpp::includes::Include;

use crate::Sweeper;
use crate::sweeper::check_seconds;
use prober::Prober;
use scale::Scale;

const MAX_VALUES: usize = 256;
/// A longer file is data.
const MAX_SCANNED_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Request {
    /// `toolkit`, `arch`, `flags`, `block`, `cccl`, `cutlass`, a param's name or, for a script, a package's.
    pub axis: String,
    /// The ends. Without them: every toolkit or target that can be had, or the span of the repro's own values.
    pub from: Option<String>,
    pub to: Option<String>,
    /// Only these values, in this order.
    pub values: Vec<String>,
    /// Tries every value, and infers none.
    pub every: bool,
    /// How sure a pass must be, where the failure shows in only some launches.
    pub confidence: f64,
    pub seconds: u64,
}

impl Default for Request {
    fn default() -> Self {
        let axis = "toolkit".to_owned();
        Self { axis, from: None, to: None, values: Vec::new(), every: false, confidence: 0.99, seconds: 1800 }
    }
}

impl Request {
    pub fn validate(&self) -> Result<(), ReproError> {
        check_seconds(self.seconds)?;
        if !(0.5..=0.9999).contains(&self.confidence) {
            return Err(ReproError::new("confidence", format!("ask for 0.5 to 0.9999, not {}", self.confidence)));
        }
        if self.values.len() > MAX_VALUES {
            return Err(ReproError::new("values", format!("list {MAX_VALUES} values or fewer")));
        }
        if self.values.iter().chain(&self.from).chain(&self.to).chain([&self.axis]).any(|text| text.len() > 2000) {
            return Err(ReproError::new("values", "write each in 2000 characters or fewer"));
        }
        if (self.from.is_some() || self.to.is_some()) && (self.axis == "flags" || !self.values.is_empty()) {
            return Err(ReproError::new("from", "flags and listed `values` have no range; leave out `from` and `to`"));
        }
        Ok(())
    }

    /// Also that the repro has this axis, and that the values fit it.
    pub fn validate_for(&self, repro: &Repro) -> Result<(), ReproError> {
        self.validate()?;
        let axes = axes(repro);
        if !axes.contains(&self.axis) && !is_package(repro, &self.axis) {
            let message = format!("this repro has no axis `{}`; use one of {}", self.axis, axes.join(", "));
            return Err(ReproError::new("axis", message));
        }
        self.values
            .iter()
            .chain(&self.from)
            .chain(&self.to)
            .try_for_each(|value| scale::spelled(repro, &self.axis, value).map(drop))
    }
}

/// Those along which the repro can be bisected.
/// A script can also be bisected along any other package.
pub fn axes(repro: &Repro) -> Vec<String> {
    let params = repro.axes().params.iter().map(|param| param.name.clone());
    if repro.is_script() {
        let packages = repro.axes().packages.keys().cloned();
        return ["toolkit", "arch"].map(str::to_owned).into_iter().chain(packages).chain(params).collect();
    }
    let fixed =
        ["toolkit", "arch", "flags"].into_iter().chain((!repro.is_program()).then_some("block")).map(str::to_owned);
    let libraries = Library::ALL.into_iter().filter(|it| library_of(repro, it.name()).is_some() && uses(repro, *it));
    fixed.chain(libraries.map(|library| library.name().to_owned())).chain(params).collect()
}

/// The library that an axis stands for. A param of the same name comes first.
fn library_of(repro: &Repro, axis: &str) -> Option<Library> {
    axis.parse().ok().filter(|_| !repro.is_script() && !is_param(repro, axis))
}

fn is_param(repro: &Repro, axis: &str) -> bool {
    repro.axes().params.iter().any(|param| param.name == axis)
}

/// Whether an axis stands for a Python package, by its normalised name.
pub fn is_package(repro: &Repro, axis: &str) -> bool {
    let is_other = ["toolkit", "arch", "flags", "block", "device"].contains(&axis) || is_param(repro, axis);
    repro.is_script() && !is_other && package_name(axis).is_some_and(|name| name == axis)
}

/// That of which there are releases.
#[derive(Clone, Copy, Debug)]
pub enum Product<'a> {
    Toolkit,
    Library(Library),
    Package { environment: &'a str, name: &'a str },
}

impl<'a> Product<'a> {
    fn along(repro: &'a Repro, axis: &'a str) -> Option<Self> {
        match repro.script() {
            _ if axis == "toolkit" => Some(Self::Toolkit),
            Some(script) if is_package(repro, axis) => {
                Some(Self::Package { environment: &script.environment, name: axis })
            }
            _ => library_of(repro, axis).map(Self::Library),
        }
    }
}

fn uses(repro: &Repro, library: Library) -> bool {
    let includes_it = |text: &str| text.lines().filter_map(Include::on).any(|header| library.has(header.name));
    let mut sources = repro.files().values().filter(|bytes| bytes.len() <= MAX_SCANNED_BYTES);
    !repro.is_ptx() && (repro.axes().libraries.contains_key(&library) || sources.any(|it| includes_it(&it.text())))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Bisection {
    pub axis: String,
    /// None if it fails at every value, or at none.
    pub boundaries: Vec<Boundary>,
    /// A paragraph, ready to paste.
    pub summary: String,
    /// The other axes' values: `sm_90, block 64`.
    pub held: String,
    /// Every value that was tried, in the axis's order.
    pub steps: Vec<Step>,
    /// Stretches that were not tried, and lie between two steps that agree.
    pub inferred: Vec<Stretch>,
    /// That a value which passed is free of the failure. None where the failure shows on the emulator, which is
    /// deterministic.
    pub confidence: Option<f64>,
    /// The limit on time or on steps ended the search early.
    pub cut_short: bool,
    /// Along `toolkit`, a library or a package: why releases that are not installed were left out.
    pub installed_only: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Boundary {
    pub from: String,
    pub to: String,
    pub change: Change,
    /// How many values between the two could not be run, or were not reached.
    #[serde(default)]
    pub untested_between: u64,
    /// Along `flags`: the smallest set that makes the difference.
    #[serde(default)]
    pub flags: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Broke,
    Fixed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Good,
    Bad,
    /// It could not be run, and was stepped over.
    Skipped,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Skipped => "skipped",
        }
    }

    /// Of a boundary that ends in this outcome.
    fn change(self) -> Change {
        if self == Self::Bad { Change::Broke } else { Change::Fixed }
    }
}

/// One value, and the cell that decided it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub value: String,
    pub outcome: Outcome,
    pub status: Status,
    pub engine: Engine,
    pub device: Option<String>,
    pub binary: Binary,
    pub repeats: u32,
    pub failed_repeats: u32,
    /// What went wrong, or why it was skipped.
    pub detail: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    pub from: String,
    pub to: String,
    pub count: u64,
    pub outcome: Outcome,
}

/// What a sweeper can build with.
pub trait Toolchain: Sweeper {
    /// Exact versions.
    fn installed(&mut self, product: Product) -> Vec<String>;

    /// Those that it can fetch, or why it can fetch none.
    fn fetchable(&mut self, product: Product) -> Result<Vec<String>, String>;

    /// The `sm` numbers that an installed toolkit knows.
    fn targets(&mut self, toolkit: &str) -> Vec<u32>;
}

pub fn run<B: Toolchain>(sweeper: &mut B, repro: &Repro, request: &Request) -> Result<Bisection, B::Error> {
    request.validate_for(repro)?;
    let mut prober = Prober::start(sweeper, repro, request)?;
    let mut found = if request.axis == "flags" {
        flags::search(&mut prober)?
    } else {
        let scale = Scale::of(&mut prober)?;
        Bisection { installed_only: scale.installed_only.clone(), ..search::search(&mut prober, &scale)? }
    };
    found.axis.clone_from(&request.axis);
    found.held = wording::held(repro, &prober.home.place, &request.axis);
    found.confidence = prober.confidence(&found.steps);
    if found.steps.iter().all(|step| step.outcome == Outcome::Skipped) {
        return Err(ReproError::new("axis", wording::none_ran(&found)).into());
    }
    found.summary = wording::paragraph(&found);
    Ok(found)
}
