//! Runs a grid and all that it launches from the device.
//!
//! A child starts when its parent's threads have ended, the latest that is legal. The checkers are told what it is sure to
//! follow: what its launching thread knew, the earlier work of its stream and, for a tail launch, the whole of its parent.

use std::collections::{HashMap, VecDeque};

use crate::check::{Checkers, Knowledge};
use crate::emulator::Programs;
use crate::machine::{self, Machine};
use crate::memory::Memory;
use crate::parts::{Grid, Merged};
use crate::position::Launched;
use crate::shape::Shape;
use crate::{Launch, LoadedModule, Outcome, Stop, StopKind, demangle, volume};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Stream {
    /// The null stream.
    OfBlock(u64),
    OfThread(u64, usize),
    Created(u64),
    Tail,
    /// Fire and forget.
    None,
}

pub(crate) enum Work {
    Launch(String, Box<Launch>),
    Record(u64),
    Wait(u64),
}

pub(crate) struct Queued {
    pub stream: Stream,
    pub work: Work,
}

/// A grid whose threads have ended, and whose children have not.
struct Parent {
    /// Each with what its thread knew. The tail launches are last.
    queued: VecDeque<(Queued, Knowledge)>,
    streams: HashMap<Stream, Knowledge>,
    events: HashMap<u64, Knowledge>,
    /// The grid, and its descendants so far.
    done: Knowledge,
    /// The one that it was launched into.
    stream: Stream,
}

pub(crate) struct Run<'a> {
    programs: &'a mut Programs,
    loaded: &'a LoadedModule,
    memory: &'a mut Memory,
    checkers: &'a mut Checkers,
    root: &'a Launch,
    grids: Vec<Shape>,
    parents: Vec<Parent>,
    pub outcome: Outcome,
    pub fuel_used: u64,
    pub has_listened: bool,
}

impl<'a> Run<'a> {
    pub fn of(
        programs: &'a mut Programs,
        loaded: &'a LoadedModule,
        memory: &'a mut Memory,
        checkers: &'a mut Checkers,
        kernel: &str,
        root: &'a Launch,
    ) -> Self {
        let (grids, parents, outcome) = Default::default();
        let mut run = Self {
            programs,
            loaded,
            memory,
            checkers,
            root,
            grids,
            parents,
            outcome,
            fuel_used: 0,
            has_listened: false,
        };
        run.outcome.stop =
            run.grid(kernel, root, Stream::None, Knowledge::default()).and_then(|()| run.children()).err();
        if root.checks {
            run.outcome.footprint = run.checkers.end(&loaded.module, &run.grids);
        }
        run
    }

    fn children(&mut self) -> Result<(), Stop> {
        while let Some(parent) = self.parents.last_mut() {
            let Some((Queued { stream, work }, known)) = parent.queued.pop_front() else {
                if let (Some(child), Some(parent)) = (self.parents.pop(), self.parents.last_mut()) {
                    parent.done.learn(&child.done);
                    parent.streams.insert(child.stream, child.done);
                }
                continue;
            };
            let past = match stream {
                Stream::Tail => parent.done.clone(),
                Stream::None => known,
                _ => known.join(parent.streams.entry(stream).or_default()),
            };
            match work {
                Work::Record(event) => drop(parent.events.insert(event, past)),
                Work::Wait(event) => {
                    drop(parent.streams.insert(stream, past.join(parent.events.entry(event).or_default())))
                }
                Work::Launch(kernel, launch) => {
                    let Launch { grid, block, params, dynamic_shared, .. } = *launch;
                    let fuel = self.root.fuel.saturating_sub(self.fuel_used);
                    let launch = Launch {
                        grid,
                        block,
                        params,
                        dynamic_shared,
                        fuel,
                        cooperative: false,
                        cluster: None,
                        count: false,
                        injection: None,
                        overlaps_previous: false,
                        ..self.root.clone()
                    };
                    self.grid(&kernel, &launch, stream, past)?;
                }
            }
        }
        Ok(())
    }

    fn grid(&mut self, name: &str, launch: &Launch, stream: Stream, past: Knowledge) -> Result<(), Stop> {
        let module = &*self.loaded.module;
        let kernel = module
            .kernel(name)
            .ok_or_else(|| Stop::new(StopKind::InvalidLaunch, format!("there is no kernel `{}`", demangle(name))))?;
        let code =
            self.programs.code(self.loaded, kernel).map_err(|reason| Stop::new(StopKind::Unsupported, reason))?;
        let mut shape = Shape::new(kernel, launch).map_err(|reason| Stop::new(StopKind::InvalidLaunch, reason))?;
        let blocks = self.grids.last().map_or(0, |last| last.first_block + volume(last.clusters) * last.ranks as u64);
        shape.first_block = blocks.next_multiple_of(shape.ranks as u64);
        self.grids.push(shape);
        let launched = Launched { module, program: &code.program, launch, shape, grids: &self.grids };
        machine::prepare(self.memory, kernel, launch);
        let grid = (self.grids.len() == 1).then_some(Grid { launched: &launched, kernel, code });
        if let Some(Merged { mut outcome, fuel_used, found }) =
            grid.and_then(|it| it.run_in_parts(self.memory, self.checkers))
        {
            (self.fuel_used, self.has_listened) = (fuel_used, found.has_listened);
            if launch.checks {
                self.checkers.conclude(&launched, found, self.memory, &mut outcome);
            }
            let stop = outcome.stop.take();
            self.outcome.absorb(outcome);
            return stop.map_or(Ok(()), Err);
        }
        let mut checking = launch.checks.then(|| self.checkers.begin(&launched, past.clone()));
        let observer = checking.as_mut().map(|checking| checking as _);
        let (mut outcome, fuel_used, queued) = Machine::new(&launched, kernel, code, self.memory, observer).run();
        self.has_listened |= checking.as_ref().is_some_and(|checking| checking.has_listened());
        let known = checking.map(|checking| checking.finish(self.memory, &mut outcome)).unwrap_or_default();
        let stop = outcome.stop.take().map(|stop| match stop.kind {
            StopKind::EndlessLoop if !queued.is_empty() => Stop {
                kind: StopKind::Unsupported,
                message:
                    "a kernel may wait for its own child, which the emulator starts only when the kernel has ended"
                        .into(),
                ..stop
            },
            _ => stop,
        });
        self.fuel_used += fuel_used;
        self.outcome.absorb(outcome);
        let mut queued: Vec<_> =
            queued.into_iter().zip(known.into_iter().chain(std::iter::repeat_with(Knowledge::default))).collect();
        queued.sort_by_key(|(it, _)| it.stream == Stream::Tail);
        let (streams, events, done) = (HashMap::new(), HashMap::new(), past.with_grid(&shape));
        self.parents.push(Parent { queued: queued.into(), streams, events, done, stream });
        stop.map_or(Ok(()), Err)
    }
}
