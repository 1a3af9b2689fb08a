//! Finds the run that serves as the automatic reference, or failing that, a cell to compare the others with.

use super::plan::{Build, Interleaving, Point, Trial, WARP};
use super::{Inquiry, Observation, Pending, all};
use crate::format::argument::{BufferSpec, Compare};
use crate::report::{Engine, Status};
use crate::{Blob, Digest, Prepared};

/// A run that went to its end.
#[derive(Clone)]
pub(super) struct Run<'a> {
    pub trial: Trial,
    pub observation: &'a Observation,
    pub buffers: &'a [Blob],
}

enum Search<'a> {
    Found(Box<Run<'a>>),
    NotHere,
    /// Another shape would cost as much, and end the same way.
    Hopeless,
}

impl<'a> Run<'a> {
    fn of(trial: Trial, observation: &'a Observation, like: &Prepared) -> Option<Self> {
        let (_, buffers) = observation.completed().filter(|(prepared, _)| prepared.has_types_of(like))?;
        Some(Self { trial, observation, buffers })
    }

    pub fn block(&self) -> [u32; 3] {
        self.trial.point.block
    }

    pub fn written(&self, buffer: usize) -> Option<Digest> {
        self.observation.written.get(buffer).copied()
    }
}

impl<'a> Inquiry<'a> {
    /// The reference for a cell's params at the first shape that has one: the baseline, as a rule.
    pub(super) fn baseline_reference(&self, cell: &Point, like: &Prepared) -> Result<Option<Run<'a>>, Pending> {
        for &block in &self.repro.axes().blocks {
            match self.search(&Point { block, ..cell.clone() }, like)? {
                Search::Found(run) => return Ok(Some(*run)),
                Search::NotHere => {}
                Search::Hopeless => break,
            }
        }
        Ok(None)
    }

    /// The reference for a cell's params at its own shape.
    pub(super) fn reference_at(&self, cell: &Point, like: &Prepared) -> Result<Option<Run<'a>>, Pending> {
        Ok(if let Search::Found(run) = self.search(cell, like)? { Some(*run) } else { None })
    }

    /// The first candidate, asked for before any cell has run.
    pub(super) fn want_usual_references(&self) {
        let stated =
            |spec: &BufferSpec| spec.expect.is_some() || spec.check.is_some() || spec.compare == Compare::Ignore;
        let all_stated = self.repro.reference_name().is_some() || self.repro.buffers().all(|(_, spec)| stated(spec));
        if !self.repro.is_script() && (self.repro.is_program() || !all_stated) {
            for params in self.repro.axes().param_sets() {
                let first = self.points.iter().find(|point| point.params == params);
                let plain =
                    first.map(|point| Trial::emulated(&Point { warp_size: WARP, ..point.clone() }, Build::Plain));
                let reversed =
                    plain.as_ref().filter(|_| !self.repro.is_program()).map(|it| it.under(Interleaving::Reverse));
                self.want(plain.into_iter().chain(reversed));
            }
        }
    }

    /// Each of the sweep's builds, with the shape and the inputs of a cell.
    fn builds_like(&self, cell: &Point) -> Vec<Point> {
        let is_first = |point: &&Point| point.block == self.points[0].block && point.params == self.points[0].params;
        let like = |Point { toolkit, libraries, packages, arch, flags, warp_size, .. }| Point {
            toolkit,
            libraries,
            packages,
            arch,
            flags,
            warp_size,
            ..cell.clone()
        };
        self.points.iter().filter(is_first).cloned().map(like).collect()
    }

    /// The plain build of the first point; then those of a few points that ran; then their optimised builds, which
    /// are far lighter and do not share the faults of `-G`.
    fn search(&self, cell: &Point, like: &Prepared) -> Result<Search<'a>, Pending> {
        let builds = self.builds_like(cell);
        let Some(first) = builds.first() else { return Ok(Search::NotHere) };
        let attempt = |point: &Point, build: Build| {
            let trial = Trial::emulated(&Point { warp_size: WARP, ..point.clone() }, build);
            self.observe(&trial).map(|observation| (Run::of(trial, observation, like), observation))
        };
        let (run, usual) = attempt(first, Build::Plain)?;
        if let Some(run) = run {
            return Ok(Search::Found(run.into()));
        }
        let ran = all(builds.iter().map(|point| Ok((point, self.ran_at(point, like)?))))?;
        let ran: Vec<&Point> = ran.into_iter().filter_map(|(point, ran)| ran.then_some(point)).collect();
        let mut hopeless = usual.too_heavy || usual.cell.status == Status::Unsupported;
        for build in [Build::Plain, Build::Strict].into_iter().skip(usize::from(usual.too_heavy)) {
            for point in ran.iter().take(2).chain(ran.last()) {
                let (run, observation) = attempt(point, build)?;
                if let Some(run) = run {
                    return Ok(Search::Found(run.into()));
                }
                hopeless |= observation.cell.status == Status::Unsupported;
                if observation.too_heavy {
                    hopeless = true;
                    break;
                }
            }
        }
        Ok(if hopeless { Search::Hopeless } else { Search::NotHere })
    }

    /// Whether the point's cell ran to its end: on the emulator, if that has cells.
    fn ran_at(&self, point: &Point, like: &Prepared) -> Result<bool, Pending> {
        let cells = self.plan.cells_at(self.repro, point);
        let Some(cell) = cells.iter().find(|cell| cell.engine == Engine::Emulator).or(cells.first()) else {
            return Ok(false);
        };
        Ok(Run::of(cell.clone(), self.observe(cell)?, like).is_some())
    }

    /// The first cell with the same params that ran to its end, at the same shape if `same_shape`.
    pub(super) fn peer(&self, cell: &Point, like: &Prepared, same_shape: bool) -> Result<Option<Run<'a>>, Pending> {
        let shapes = if same_shape { &[cell.block] } else { &self.repro.axes().blocks[..] };
        let builds = self.builds_like(cell);
        let points = builds.iter().flat_map(|build| shapes.iter().map(|&block| Point { block, ..build.clone() }));
        for trial in points.flat_map(|point| self.plan.cells_at(self.repro, &point)) {
            if let Some(run) = Run::of(trial.clone(), self.observe(&trial)?, like) {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }
}
