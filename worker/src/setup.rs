//! Settles a repro's axes against what this machine has.

use std::collections::{BTreeSet, HashMap};

use warpdiff_cuda::{DEFAULT_TOOLKIT, Environment, Toolkit, Toolkits};
use warpdiff_repro::judge::{Observation, Plan, Point, Trial};
use warpdiff_repro::report::{Engine, Status};
use warpdiff_repro::{
    Libraries, Packages, PinnedEnvironment, Repro, ReproError, Selection, arch_number, reported_targets,
};
use warpdiff_syntax::ptx;

use crate::cache::Entry;
use crate::child::Card;
use crate::environments::Environments;
use crate::libraries::{Chosen, with_math};
use crate::machine::not_installed;
use crate::needs::Needs;
use crate::{Machine, SweepOptions};

/// One for each way in which targets differ: Turing, Ampere with much and with less shared memory, Hopper,
/// Blackwell, and lockstep Pascal. Each is used where the toolkits know it.
const DEFAULT_TARGETS: [u32; 6] = [75, 80, 86, 90, 120, 60];

const ANY_TOOLKIT: &str = "latest";

pub(crate) struct Setup<'a> {
    pub plan: Plan,
    /// For each of the plan's toolkits, its files or why there are none.
    toolkits: Vec<Result<Toolkit, String>>,
    /// Each of them with each set of header libraries.
    equipped: HashMap<(String, Libraries), Result<Toolkit, String>>,
    /// A script's environment with each set of package versions, in the plan's order.
    environments: Vec<(Packages, Result<Environment, String>)>,
    pub card: Result<&'a Card, String>,
}

impl<'a> Setup<'a> {
    pub fn new(machine: &'a Machine, repro: &Repro, options: &SweepOptions) -> Result<Self, ReproError> {
        let card = if options.engine == Some(Engine::Emulator) {
            Err("none was asked for".to_owned())
        } else {
            machine.card()
        };
        let engines = match options.engine {
            Some(engine) => vec![engine],
            None if card.is_ok() => vec![Engine::Gpu, Engine::Emulator],
            None => vec![Engine::Emulator],
        };
        let python = Environments::new(machine, repro);
        let major = python.base.as_ref().ok().and_then(Environment::cuda_major);
        let (names, toolkits): (Vec<String>, Vec<_>) =
            choose_toolkits(machine, repro, options, card.as_ref().ok().copied(), major).into_iter().unzip();
        let native = card.as_ref().ok().map(|card| card.sm);
        let needs = Needs::of(repro);
        let may_fetch = repro.is_program() && options.fetch_toolkits && machine.may_fetch;
        let complete = |toolkit| if may_fetch { with_math(toolkit, &needs, native.is_some()) } else { toolkit };
        let toolkits: Vec<_> = toolkits.into_iter().map(|toolkit| toolkit.map(complete)).collect();
        let libraries = Chosen::new(machine, repro, &needs, options.fetch_toolkits);
        let plan = Plan {
            archs: choose_archs(machine, repro, &needs, &toolkits, native)?,
            libraries: libraries.versions(),
            packages: python.versions.clone(),
            toolkits: names,
            engines,
            native_arch: native.map(arch_name),
            checks: options.checks,
        };
        plan.check_size(repro)?;
        let mut equipped = HashMap::new();
        for (name, toolkit) in plan.toolkits.iter().zip(&toolkits) {
            for set in plan.library_sets() {
                let toolkit = toolkit.clone().and_then(|toolkit| libraries.equip(&toolkit, &set));
                equipped.insert((name.clone(), set), toolkit);
            }
        }
        let environments = plan.package_sets().into_iter().map(|set| (set.clone(), python.with(&set))).collect();
        Ok(Self { plan, toolkits, equipped, environments, card })
    }

    /// A script's environment, with the point's versions of its packages.
    pub fn environment(&self, point: &Point) -> Result<&Environment, String> {
        let found = self.environments.iter().find(|(set, _)| *set == point.packages);
        let environment = found.ok_or("the sweep has no such versions")?.1.as_ref().map_err(String::clone)?;
        let version = self.toolkit(&point.toolkit)?.version();
        match environment.cuda_major() {
            Some(major) if major != version.major => Err(format!(
                "the packages of environment `{}` are built for CUDA {major}, and not for toolkit {version}",
                environment.name
            )),
            _ if version.major >= 13 && arch_number(&point.arch) < Some(75) => {
                Err(format!("CUDA {}, which the packages are built for, no longer knows {}", version.major, point.arch))
            }
            _ => Ok(environment),
        }
    }

    /// For the report.
    pub fn pinned_environments(&self) -> Vec<PinnedEnvironment> {
        self.environments.iter().filter_map(|(_, environment)| Some(environment.as_ref().ok()?.pinned())).collect()
    }

    /// The skipped cell of a script's trial that cannot be run here.
    pub fn admit_script(&self, trial: &Trial) -> Result<(), Box<Observation>> {
        let card = (trial.engine == Engine::Gpu).then_some(&self.card);
        let why = match card {
            Some(Err(why)) => format!("there is no GPU: {why}"),
            Some(Ok(card)) if arch_number(&trial.point.arch) != Some(card.sm) => {
                format!("a script's packages compile for the card that they find, which is sm_{}", card.sm)
            }
            _ => match self.environment(&trial.point) {
                Ok(_) => return Ok(()),
                Err(why) => why,
            },
        };
        let mut skipped = Observation::ended(Status::Skipped, why);
        if let Some(Ok(card)) = card {
            (skipped.cell.device, skipped.cell.driver) = (Some(card.name.clone()), Some(card.driver.clone()));
        }
        Err(Box::new(skipped))
    }

    /// The point's toolkit, with its header libraries.
    pub fn compiler(&self, point: &Point) -> Result<&Toolkit, String> {
        let found = self.equipped.get(&(point.toolkit.clone(), point.libraries.clone()));
        found.ok_or_else(|| not_installed(&point.toolkit))?.as_ref().map_err(String::clone)
    }

    pub fn toolkit(&self, name: &str) -> Result<&Toolkit, String> {
        let found = self.plan.toolkits.iter().zip(&self.toolkits).find(|(known, _)| *known == name);
        found.ok_or_else(|| not_installed(name))?.1.as_ref().map_err(String::clone)
    }
}

fn arch_name(sm: u32) -> String {
    format!("sm_{sm}")
}

/// For a kernel whose repro names none.
pub(crate) fn default_toolkit<'a>(installed: &'a Toolkits, card: Option<&Card>) -> Option<&'a Toolkit> {
    installed.choose(ANY_TOOLKIT, false, card)
}

/// `known` holds the targets of each toolkit in the sweep.
pub(crate) fn default_targets(known: &[Vec<u32>], native: Option<u32>) -> Vec<u32> {
    let spread = DEFAULT_TARGETS.into_iter().chain(native.filter(|sm| !DEFAULT_TARGETS.contains(sm)));
    spread.filter(|sm| known.iter().all(|targets| targets.contains(sm))).collect()
}

/// `major` is the CUDA that a script's packages are built for.
fn choose_toolkits(
    machine: &Machine,
    repro: &Repro,
    options: &SweepOptions,
    card: Option<&Card>,
    major: Option<u32>,
) -> Vec<(String, Result<Toolkit, String>)> {
    let installed = Toolkits::discover();
    let version = |toolkit: &Toolkit| toolkit.version().to_string();
    let wanted: Vec<String> = match &repro.axes().toolkits {
        Selection::Listed(versions) => versions.clone(),
        Selection::Default if let Some(major) = major.map(|major| major.to_string()) => {
            let usual = Some(DEFAULT_TOOLKIT.to_owned()).filter(|usual| usual.starts_with(&major));
            vec![installed.choose(&major, true, card).map(version).or(usual).unwrap_or(major)]
        }
        // It stays for later runs, so it must suit the card even if this one asks for none.
        _ if installed.all().is_empty() => {
            installed.lacking(machine.card().ok()).into_iter().map(str::to_owned).collect()
        }
        Selection::All => installed.all().iter().map(version).collect(),
        Selection::Default => {
            let lacking = installed.lacking(card).filter(|_| options.fetch_toolkits);
            if let Some(fetched) = lacking.and_then(|release| machine.fetch(release).ok()) {
                return vec![(version(&fetched), Ok(fetched))];
            }
            // CUDA 13 has dropped the targets before Turing.
            let is_dropped = |arch: &String| arch_number(arch).is_some_and(|sm| (50..75).contains(&sm));
            let older = installed.choose("12", repro.is_program(), card).filter(|toolkit| {
                let builds = !repro.is_program() || toolkit.nvcc().is_some();
                builds
                    && card.is_none_or(|card| toolkit.fit(card).runs())
                    && named_targets(repro).iter().any(is_dropped)
            });
            older.or(installed.choose(ANY_TOOLKIT, repro.is_program(), card)).map(version).into_iter().collect()
        }
    };
    let mut chosen: Vec<(String, Result<Toolkit, String>)> = Vec::new();
    for spec in wanted {
        let toolkit = match installed.choose(&spec, repro.is_program(), None) {
            Some(toolkit) => Ok(toolkit.clone()),
            None if options.fetch_toolkits => machine.fetch(&spec),
            None => Err(not_installed(&spec)),
        };
        let name = toolkit.as_ref().map_or(spec, version);
        if chosen.iter().all(|(known, _)| *known != name) {
            chosen.push((name, toolkit));
        }
    }
    chosen
}

/// Those that the report names, which join the default ones.
fn named_targets(repro: &Repro) -> Vec<String> {
    let reported = repro.reported_on().filter(|_| repro.axes().archs == Selection::Default && !repro.is_ptx());
    reported.map(reported_targets).unwrap_or_default()
}

/// Asking takes a process that loads NVRTC, and no build can begin meanwhile.
fn targets_of(machine: &Machine, toolkit: &Toolkit) -> Option<Vec<u32>> {
    let kept = Entry::new(&format!("{toolkit:?}"), "targets");
    kept.read().and_then(|json| serde_json::from_slice(&json).ok()).or_else(|| {
        let targets = machine.children.targets(toolkit).ok()?;
        kept.write(&serde_json::to_vec(&targets).ok()?);
        Some(targets)
    })
}

fn choose_archs(
    machine: &Machine,
    repro: &Repro,
    needs: &Needs,
    toolkits: &[Result<Toolkit, String>],
    native: Option<u32>,
) -> Result<Vec<String>, ReproError> {
    let known =
        || -> Vec<Vec<u32>> { toolkits.iter().flatten().filter_map(|toolkit| targets_of(machine, toolkit)).collect() };
    let mut targets: Vec<u32> = match &repro.axes().archs {
        Selection::Listed(archs) => return Ok(archs.clone()),
        Selection::All => known().into_iter().flatten().collect::<BTreeSet<u32>>().into_iter().collect(),
        Selection::Default if repro.is_ptx() => return Ok(ptx_archs(ptx_target(repro)?, &known(), native)),
        Selection::Default if repro.is_script() => return Ok(script_archs(repro, needs, native)),
        Selection::Default => {
            if let Some(only) = needs.specific_target() {
                return Ok(vec![only]);
            }
            let mut targets = default_targets(&known(), native);
            targets.retain(|&sm| sm >= needs.oldest_target);
            // Each target costs a program a whole nvcc build, so it gets the oldest and the card's own.
            let oldest = DEFAULT_TARGETS.into_iter().find(|&sm| sm >= needs.oldest_target);
            targets.retain(|&sm| !repro.is_program() || Some(sm) == oldest || sm == native.unwrap_or(90));
            let mut named = named_targets(repro);
            named.retain(|arch| arch_number(arch) >= Some(needs.oldest_target));
            // Code for `sm_90a` need build for no other target from sm_90 on.
            let specific =
                named.iter().filter(|arch| arch.ends_with(['a', 'f'])).filter_map(|it| arch_number(it)).min();
            targets.retain(|&sm| specific.is_none_or(|specific| sm < specific));
            named.retain(|arch| targets.iter().all(|&sm| arch_name(sm) != *arch));
            if !named.is_empty() {
                return Ok(targets.into_iter().map(arch_name).chain(named).collect());
            }
            targets
        }
    };
    // With no toolkit to ask, one cell is left to say so.
    if targets.is_empty() {
        targets.push(DEFAULT_TARGETS[0]);
    }
    Ok(targets.into_iter().map(arch_name).collect())
}

/// The card's own, and those that the report names. Packages refuse much on targets that a script was not written
/// for, and that would pass for its fault.
fn script_archs(repro: &Repro, needs: &Needs, native: Option<u32>) -> Vec<String> {
    let specific = needs.specific_target().and_then(|arch| arch_number(&arch));
    let mut targets = vec![specific.or(native).unwrap_or(90)];
    for sm in named_targets(repro).iter().filter_map(|arch| arch_number(arch)) {
        targets.extend((!targets.contains(&sm)).then_some(sm));
    }
    targets.into_iter().map(arch_name).collect()
}

/// The PTX's own target, or the next that the toolkits still know, and the card's.
fn ptx_archs(own: String, known: &[Vec<u32>], native: Option<u32>) -> Vec<String> {
    // One such as `sm_90a` suits no other card.
    let Some(sm) = own.strip_prefix("sm_").and_then(|number| number.parse::<u32>().ok()) else { return vec![own] };
    let known_to_all = |target: &u32| *target >= sm && known.iter().all(|targets| targets.contains(target));
    let first = known.iter().flatten().copied().filter(known_to_all).min().unwrap_or(sm);
    std::iter::once(first)
        .chain(native.filter(|native| *native > first && known_to_all(native)))
        .map(arch_name)
        .collect()
}

/// The target that is written in a PTX source.
pub(crate) fn ptx_target(repro: &Repro) -> Result<String, ReproError> {
    let text = repro.files()[repro.source_name()].text();
    let target = ptx::directive(&text, ".target").map(|at| &text[at]).filter(|it| arch_number(it).is_some());
    target.map(str::to_owned).ok_or_else(|| ReproError::new("source", "the PTX needs a line such as `.target sm_80`"))
}
