//! Lends this machine to the maintainer's tools.

mod code;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use warpdiff_cuda::{Environment, Headers, Toolkit, Toolkits};
use warpdiff_repro::report::Engine;
use warpdiff_repro::{Report, Repro, ReproError, Selection};
use warpdiff_tools::bisect::Product;
use warpdiff_tools::{Progress, Sweeper, bisect, reduce};

use crate::libraries::Chosen;
use crate::machine::not_installed;
use crate::needs::Needs;
use crate::{Finished, Machine, SweepError, SweepOptions};

/// Called at each step, and about ten times a second during one. `Break` cancels.
type Watch<'a> = &'a mut dyn FnMut(&Progress) -> ControlFlow<()>;

impl Machine {
    pub fn bisect(
        &self,
        repro: &Repro,
        request: &bisect::Request,
        options: &SweepOptions,
        watch: Watch,
    ) -> Result<bisect::Bisection, SweepError> {
        let mut loan = Loan::new(self, options, watch);
        let is_allowed = options.fetch_packages && self.may_fetch && bisect::is_package(repro, &request.axis);
        loan.package_to_fetch = is_allowed.then(|| request.axis.clone());
        bisect::run(&mut loan, repro, request)
    }

    pub fn reduce(
        &self,
        repro: &Repro,
        request: &reduce::Request,
        options: &SweepOptions,
        watch: Watch,
    ) -> Result<reduce::Reduction, SweepError> {
        // The checkers are what keeps a reduction honest.
        let options = SweepOptions { checks: true, ..options.clone() };
        reduce::run(&mut Loan::new(self, &options, watch), &warpdiff_paste::prepare(repro)?.repro, request)
    }

    pub fn compare_code(
        &self,
        repro: &Repro,
        request: &warpdiff_tools::code::Request,
        options: &SweepOptions,
        watch: Watch,
    ) -> Result<warpdiff_tools::code::Comparison, SweepError> {
        warpdiff_tools::code::run(&mut Loan::new(self, options, watch), &warpdiff_paste::prepare(repro)?.repro, request)
    }
}

struct Loan<'a> {
    machine: &'a Machine,
    options: &'a SweepOptions,
    watch: Watch<'a>,
    latest: Progress,
    /// The toolkits that could not be fetched, and why.
    missing: Vec<(String, String)>,
    /// The one that the operator has named, never one that only a repro does.
    package_to_fetch: Option<String>,
}

impl<'a> Loan<'a> {
    fn new(machine: &'a Machine, options: &'a SweepOptions, watch: Watch<'a>) -> Self {
        Self { machine, options, watch, latest: Progress::default(), missing: Vec::new(), package_to_fetch: None }
    }

    fn may_fetch(&self) -> bool {
        self.options.fetch_toolkits && self.machine.may_fetch
    }

    /// A search may pass through many toolkits, so nvcc is left out unless it is needed.
    fn toolkit(&mut self, version: &str, with_nvcc: bool) -> Result<Result<Toolkit, String>, SweepError> {
        let installed = Toolkits::discover().find(version).cloned();
        let failure = self.missing.iter().find(|(known, _)| known == version).map(|(_, why)| why.clone());
        let is_enough = installed.as_ref().is_some_and(|toolkit| !with_nvcc || toolkit.nvcc().is_some());
        if is_enough || failure.is_some() || !self.may_fetch() {
            return Ok(installed.ok_or_else(|| failure.unwrap_or_else(|| not_installed(version))));
        }
        let resumed = self.latest.clone();
        self.announce(Progress::new(resumed.done, resumed.total, format!("fetching toolkit {version}")))?;
        let fetch = if with_nvcc { Toolkits::fetch } else { Toolkits::fetch_nvrtc };
        let fetched = fetch(version, &mut |line| tracing::info!("{line}"));
        let fetched = fetched.map_err(|why| format!("toolkit {version} could not be fetched: {why}"));
        self.missing.extend(fetched.clone().err().map(|why| (version.to_owned(), why)));
        self.announce(resumed)?;
        Ok(installed.map_or(fetched.clone(), |installed| Ok(fetched.unwrap_or(installed))))
    }

    /// Fetches those that are lacking, if that is allowed.
    fn libraries(&self, repro: &Repro) -> Chosen {
        Chosen::new(self.machine, repro, &Needs::of(repro), self.may_fetch())
    }

    /// Adds the versions that a repro lists of the package that is being bisected. The inner error is pip's.
    fn fetch_package(&mut self, repro: &Repro) -> Result<Result<(), ReproError>, SweepError> {
        let Some((name, script)) = self.package_to_fetch.clone().zip(repro.script()) else { return Ok(Ok(())) };
        let Ok(environment) = Environment::find(&script.environment) else { return Ok(Ok(())) };
        let listed = repro.axes().packages.get(&name).into_iter().flatten();
        for version in listed.filter(|version| environment.exact_version(&name, version).is_none()) {
            let resumed = self.latest.clone();
            self.announce(Progress::new(resumed.done, resumed.total, format!("fetching {name} {version}")))?;
            let fetched = environment.fetch_version(&name, version, &mut |line| tracing::info!("{line}"));
            self.announce(resumed)?;
            if let Err(why) = fetched {
                return Ok(Err(ReproError::new("packages", why.to_string())));
            }
        }
        Ok(Ok(()))
    }

    fn run(
        &mut self,
        repro: &Repro,
        engine: Option<Engine>,
        limit: Duration,
    ) -> Result<Result<Finished, ReproError>, SweepError> {
        let mut options = SweepOptions { engine: engine.or(self.options.engine), ..self.options.clone() };
        if let Selection::Listed(versions) = &repro.axes().toolkits {
            options.fetch_toolkits = false;
            self.libraries(repro);
            versions.iter().try_for_each(|version| self.toolkit(version, repro.is_program()).map(drop))?;
        }
        if let Err(why) = self.fetch_package(repro)? {
            return Ok(Err(why));
        }
        let (started, mut is_cancelled) = (Instant::now(), false);
        let swept = self.machine.sweep(repro, &options, &mut |_| {
            is_cancelled = (self.watch)(&self.latest).is_break();
            if is_cancelled || started.elapsed() > limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        match swept {
            Ok(finished) => Ok(Ok(finished)),
            Err(SweepError::Rejected(error)) => Ok(Err(error)),
            Err(SweepError::Cancelled) if !is_cancelled => {
                Ok(Err(ReproError::new("seconds", format!("one run of the repro took over {} s", limit.as_secs()))))
            }
            Err(error) => Err(error),
        }
    }
}

impl Sweeper for Loan<'_> {
    type Error = SweepError;

    fn sweep(
        &mut self,
        repro: &Repro,
        engine: Option<Engine>,
        limit: Duration,
    ) -> Result<Result<Report, ReproError>, SweepError> {
        let mut report = self.run(repro, engine, limit)?.map(|finished| finished.report);
        for cell in report.iter_mut().flat_map(|report| &mut report.cells) {
            if let Some((_, why)) = self.missing.iter().find(|(version, _)| *version == cell.toolkit) {
                cell.error = cell
                    .error
                    .take()
                    .map(|error| if error == not_installed(&cell.toolkit) { why.clone() } else { error });
            }
        }
        Ok(report)
    }

    fn announce(&mut self, progress: Progress) -> Result<(), SweepError> {
        let flow = (self.watch)(&progress);
        self.latest = Progress::new(progress.done, progress.total, progress.note);
        if flow.is_break() { Err(SweepError::Cancelled) } else { Ok(()) }
    }
}

impl bisect::Toolchain for Loan<'_> {
    fn installed(&mut self, product: Product) -> Vec<String> {
        match product {
            Product::Toolkit => {
                Toolkits::discover().all().iter().map(|toolkit| toolkit.version().to_string()).collect()
            }
            Product::Library(library) => Headers::installed(library).iter().map(|it| it.version.to_string()).collect(),
            Product::Package { environment, name } => {
                Environment::find(environment).ok().and_then(|it| it.versions().remove(name)).unwrap_or_default()
            }
        }
    }

    fn fetchable(&mut self, product: Product) -> Result<Vec<String>, String> {
        match product {
            Product::Package { environment, name } if self.package_to_fetch.is_some() => {
                Environment::find(environment).and_then(|it| it.releases(name)).map_err(|why| why.to_string())
            }
            Product::Package { environment, name } => {
                Err(format!("{} adds another", Environment::command_to_add(environment, name, "VERSION")))
            }
            _ if !self.may_fetch() => Err("fetching is not allowed here".to_owned()),
            Product::Library(library) => Headers::available(library).map_err(|why| why.to_string()),
            Product::Toolkit => {
                Ok(Toolkits::available().map_err(|why| why.to_string())?.iter().map(ToString::to_string).collect())
            }
        }
    }

    fn targets(&mut self, toolkit: &str) -> Vec<u32> {
        let installed = Toolkits::discover();
        installed.find(toolkit).and_then(|toolkit| self.machine.children.targets(toolkit).ok()).unwrap_or_default()
    }
}
