//! A block's shared memory ends with its last thread, so what other blocks do there must come before some thread's exit.

use std::collections::BTreeMap;

use super::Races;
use super::record::Record;
use super::units::Issued;
use crate::check::Context;
use crate::check::findings::Key;
use crate::memory::{BufferId, Place};
use crate::position::Position;
use crate::program::ir::Strength;
use crate::value::{Lanes, Mask};
use crate::{Action, Finding, FindingKind};

const MAX_VISITS: usize = 1 << 14;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Visitor {
    /// Of a flag or an mbarrier, which its owner may wait for with no release and acquire.
    Signal(BufferId, usize),
    Thread(u64, usize),
    Queue(usize),
}

/// The latest access of each visitor that is not yet known to come before the block's end.
#[derive(Default)]
pub(super) struct Visits(BTreeMap<Visitor, (Record, Option<Issued>, BufferId, usize)>);

impl Races<'_> {
    pub(super) fn note_visit(
        &mut self,
        at: &Position,
        id: BufferId,
        word: usize,
        record: Record,
        operation: Option<Issued>,
    ) {
        let Some(owner) = at.program.slot_of(Place { buffer: Some(id), offset: 0 }) else { return };
        let (visits, is_strong) = (&mut self.blocks[owner].visits.0, record.strength() != Strength::Weak);
        let visitor = match operation {
            Some(operation) => Visitor::Queue(operation.number),
            None if is_strong => Visitor::Signal(id, word),
            None => Visitor::Thread(record.block(), record.thread()),
        };
        if owner != at.slot && visits.len() < MAX_VISITS {
            visits.insert(visitor, (record, operation, id, word));
        } else if owner == at.slot && is_strong && operation.is_none() {
            visits.remove(&visitor);
        }
    }

    pub(super) fn check_exit(&mut self, cx: &mut Context, lanes: Mask, is_last: bool) {
        let mut visits = std::mem::take(&mut self.blocks[cx.slot].visits.0);
        cx.budget.surcharge += visits.len() as u64;
        visits.retain(|_, (record, operation, ..)| {
            let precedes = |lane| {
                operation.map_or_else(|| self.order.is_ordered(cx, *record, lane), |it| self.is_complete(cx, &it, lane))
            };
            !Lanes(lanes).any(precedes)
        });
        for &(record, operation, id, word) in visits.values().filter(|_| is_last) {
            let key = Key::new(FindingKind::Race, record.line(), cx.line());
            if cx.findings.repeats(key) {
                continue;
            }
            let action = if operation.is_some() { Action::Uses } else { record.action() };
            let sites = [
                cx.site_of(record.block(), record.thread(), record.line(), action),
                cx.site(crate::value::first(lanes), Action::Exits),
            ];
            let (variable, [visitor, owner]) = (cx.variable_at(id, 4 * word as i64), &sites);
            let message = format!(
                "{} {} byte {} of `{}` in another block, which may have exited by then: nothing makes {} or any other of that block wait for it",
                visitor.who(),
                visitor.action,
                variable.1,
                variable.0,
                owner.who()
            );
            let mend = "call cluster.sync() (barrier.cluster.arrive and .wait) before the block exits";
            cx.findings
                .add(key, Finding::new(FindingKind::Race, message, mend, sites.into()).in_variable(Some(variable)));
        }
        self.blocks[cx.slot].visits.0 = visits;
    }
}
