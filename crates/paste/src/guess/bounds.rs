//! The largest value that an index takes, going by the comparisons that came before it.

use super::polynomial::{Atom, Polynomial};

const MAX_GUARDS: usize = 24;

/// `index < bound`.
#[derive(Clone, PartialEq)]
pub(super) struct Guard {
    pub index: Polynomial,
    pub bound: Polynomial,
}

#[derive(Default)]
pub(super) struct Bounds {
    guards: Vec<Guard>,
    /// The largest value of each [`Atom::Local`].
    limits: Vec<Option<Polynomial>>,
}

impl Bounds {
    pub fn local(&mut self, limit: Option<Polynomial>) -> Polynomial {
        self.limits.push(limit);
        Atom::Local(self.limits.len() - 1).into()
    }

    pub fn add(&mut self, guard: Guard) {
        self.guards.retain(|known| *known != guard);
        if self.guards.len() == MAX_GUARDS {
            self.guards.remove(MAX_GUARDS / 2);
        }
        self.guards.push(guard);
    }

    pub fn largest(&self, index: &Polynomial) -> Option<Polynomial> {
        let guarded =
            self.guards.iter().rev().fold(index.clone(), |index, guard| apply(guard, &index).unwrap_or(index));
        self.largest_unguarded(&guarded)
    }

    pub fn largest_unguarded(&self, index: &Polynomial) -> Option<Polynomial> {
        let last = |count: Atom| Polynomial::from(count).minus(&1.0.into());
        let limit = |atom: Atom| match atom {
            Atom::ThreadIdx(axis) => last(Atom::Block(axis)),
            Atom::BlockIdx(axis) => last(Atom::Grid(axis)),
            Atom::Local(local) => self.limits[local].clone(),
            _ => Some(atom.into()),
        };
        // What is subtracted is taken to start at zero.
        let mut terms = index.terms().filter(|term| term.is_uniform() || term.is_positive());
        terms.try_fold(Polynomial::default(), |sum, term| sum.plus(&term.substitute(&limit)?))
    }
}

/// Puts the guard's bound for a multiple of its index.
fn apply(guard: &Guard, index: &Polynomial) -> Option<Polynomial> {
    let varying = |of: &Polynomial| of.terms().filter(|term| !term.is_uniform()).collect::<Vec<_>>();
    let (own, guarded) = (varying(index), varying(&guard.index));
    let lead = guarded.first()?;
    let multiples =
        own.iter().filter_map(|term| term.over(lead)).filter(|times| times.is_uniform() && times.is_positive());
    multiples.into_iter().find_map(|times| {
        let rest =
            index.minus(&guard.index.times(&times)?).filter(|rest| varying(rest).len() + guarded.len() == own.len())?;
        rest.plus(&guard.bound.minus(&1.0.into())?.times(&times)?)
    })
}
