//! The checkers. They own their state and learn of a launch only through its events, so a run gives the same bytes with
//! them and without.

mod barriers;
mod findings;
mod format;
mod part;
mod race;
mod registers;
mod suppressions;
mod unset;

use std::ops::Deref;

use self::barriers::Barriers;
use self::findings::Findings;
use self::format::Formats;
pub(crate) use self::part::Found;
pub(crate) use self::race::Knowledge;
use self::race::{Lasting, Races};
use self::registers::WgmmaRegisters;
pub(crate) use self::unset::Sources;
use self::unset::Unset;
use crate::event::{AccessEvent, Budget, Element, Flow, Observer, Settled, SyncEvent, Touch, UnitEvent, ValueEvent};
use crate::memory::{BufferId, Memory};
use crate::position::{Launched, Position};
use crate::shape::Shape;
use crate::value::{Mask, Origin, Value};
use crate::{Footprint, Module, Outcome};

/// What outlives a launch.
#[derive(Default)]
pub(crate) struct Checkers {
    pub sources: Sources,
    races: Lasting,
}

/// The checkers at work on one grid.
pub(crate) struct Checking<'a> {
    launched: &'a Launched<'a>,
    races: Races<'a>,
    unset: Unset<'a>,
    barriers: Barriers,
    formats: Formats,
    registers: WgmmaRegisters,
    findings: Findings,
}

/// What a checker has at hand during an event.
struct Context<'a> {
    at: &'a Position<'a>,
    budget: &'a mut Budget,
    findings: &'a mut Findings,
}

impl<'a> Deref for Context<'a> {
    type Target = Position<'a>;

    #[inline(always)]
    fn deref(&self) -> &Position<'a> {
        self.at
    }
}

impl Checkers {
    /// A launch from the host has ended, with all these grids.
    pub fn end(&mut self, module: &Module, grids: &[Shape]) -> Option<Footprint> {
        self.races.end(module, grids)
    }

    /// `past` is what the grid is sure to follow, among the earlier ones of its launch.
    pub fn begin<'a>(&'a mut self, launched: &'a Launched<'a>, past: Knowledge) -> Checking<'a> {
        Checking {
            launched,
            races: Races::new(launched, &mut self.races, past),
            unset: Unset::new(&mut self.sources),
            barriers: Barriers::default(),
            formats: Formats::default(),
            registers: WgmmaRegisters::default(),
            findings: Findings::default(),
        }
    }
}

impl Checking<'_> {
    /// The user's code has acted on a strong read, so another order of the threads may take other paths.
    pub fn has_listened(&self) -> bool {
        self.races.has_listened
    }

    /// Adds what was found to the outcome. Answers what each thread knew as it put work in a stream.
    pub fn finish(mut self, memory: &Memory, outcome: &mut Outcome) -> Vec<Knowledge> {
        if !self.launched.launch.defer_unset {
            self.unset.report_outputs(memory, &mut self.findings);
        }
        outcome.suppressed.append(&mut self.findings.suppressed);
        let flags = outcome.stop.is_none().then_some(&self.races.flags);
        outcome.findings.splice(..0, self.findings.into_sorted(flags));
        outcome.findings.sort_by_key(|finding| finding.kind);
        self.races.finish()
    }
}

impl Observer for Checking<'_> {
    fn read(&mut self, at: &Position, budget: &mut Budget, element: Element, value: Value) -> Flow<Value> {
        let cx = &mut Context { at, budget, findings: &mut self.findings };
        if !element.access.is_by_unit {
            self.races.read(cx, element)?;
        }
        Ok(if value.unset == 0 { value } else { self.unset.name_origin(cx, value, element) })
    }

    fn write(
        &mut self,
        at: &Position,
        budget: &mut Budget,
        element: Element,
        value: Value,
        touch: Touch,
    ) -> Flow<Value> {
        if !element.access.is_by_unit {
            self.races.write(&mut Context { at, budget, findings: &mut self.findings }, element, touch)?;
        }
        if element.access.printf_argument && element.place.buffer.is_none() {
            self.formats.note_store(at, element, value.bits);
        }
        Ok(if value.unset == 0 { value } else { self.unset.note_store(at, value, element) })
    }

    fn settled(&self, slot: usize, buffer: BufferId, is_read_only: bool) -> Settled<'_> {
        self.races.settled(slot, buffer, is_read_only)
    }

    fn access(&mut self, at: &Position, budget: &mut Budget, event: AccessEvent) -> Flow {
        if let AccessEvent::BlockStarts { slot, .. } = event {
            self.barriers.forget(slot);
            self.formats.forget(slot);
            self.registers.forget(at.shape.warps_of(slot));
        }
        self.races.access(&mut Context { at, budget, findings: &mut self.findings }, event)
    }

    fn sync(&mut self, at: &Position, budget: &mut Budget, event: SyncEvent) {
        match event {
            SyncEvent::BarrierArrival { id, is_whole_block } => {
                self.barriers.arrive(at, id, is_whole_block, &mut self.findings);
            }
            SyncEvent::BarrierCompletes { id, .. } => self.barriers.complete(at.slot, id),
            _ => {}
        }
        self.races.sync(at, budget, event);
    }

    fn unit(&mut self, at: &Position, budget: &mut Budget, event: UnitEvent) -> Flow {
        self.races.unit(&mut Context { at, budget, findings: &mut self.findings }, event)
    }

    fn instruction(&mut self, at: &Position, lanes: Mask) -> bool {
        self.registers.check(at, lanes, &mut self.findings)
    }

    fn value(&mut self, at: &Position, event: ValueEvent) {
        match event {
            ValueEvent::UnsetUse { origin, lane, purpose } => {
                self.unset.report_use(at, origin, lane, purpose, &mut self.findings);
            }
            // A conversion that does not fit often reads padding, which is that fault and no second one.
            ValueEvent::Prints { lane, conversions, .. }
                if self.formats.check(at, conversions, lane, &mut self.findings) => {}
            ValueEvent::Prints { lane, values, .. } => {
                for value in values.iter().filter(|value| value.unset != 0) {
                    self.unset.report_use(at, value.origin, lane, "what it prints", &mut self.findings);
                }
            }
        }
    }

    fn undefined(&mut self, at: &Position, lane: usize, origin: Origin, account: &dyn Fn() -> String) -> Origin {
        self.unset.name_undefined(at, lane, origin, account)
    }
}
