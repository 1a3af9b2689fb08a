//! Values for the integers that are a kernel's extents.

use super::names;
use super::polynomial::{Atom, Polynomial};
use super::slots::{Form, Slot};
use super::threads::Threads;
use super::usage::Usage;
use crate::found::Launch;

/// By how many extents are multiplied together: each gives a few thousand elements.
const BY_DEGREE: [i64; 4] = [1024, 64, 16, 8];
/// The same for a kernel of one block.
const IN_ONE_BLOCK: [i64; 4] = [256, 16, 4, 4];
const RESERVED: [&str; 13] =
    ["i", "value", "nan", "inf", "true", "false", "block", "grid", "arch", "toolkit", "flags", "device", "warp_size"];

pub(super) struct Size {
    /// As a param of the repro.
    pub name: String,
    pub value: i64,
    pub is_found: bool,
}

pub(super) struct Sizes {
    /// By parameter; none for one that is no extent.
    pub each: Vec<Option<Size>>,
    /// For an extent that no parameter gives.
    pub usual: i64,
    pub degree: usize,
}

pub(super) fn usual_extent(degree: usize) -> i64 {
    BY_DEGREE[degree.clamp(1, 4) - 1]
}

impl Sizes {
    pub fn choose(slots: &[Slot], usage: &Usage, threads: &Threads, found: &Launch) -> Self {
        let ends = || usage.buffers.iter().flat_map(|buffer| &buffer.ends);
        let bounds = || usage.reaches.iter().flatten().map(|reach| &reach.bound).chain(&usage.loops);
        let is_used = |at: usize| ends().chain(bounds()).any(|of| of.has(Atom::Size(at)));
        let is_extent = |at: usize| slots[at].form.is_integer() && (is_used(at) || names::is_size(&slots[at].name));
        let is_large = |at: &usize| is_extent(*at) && names::small_integer(&slots[*at].name).is_none();
        // Where the indexing cannot be followed, the extents are taken to multiply.
        let is_followed = usage.buffers.iter().all(|buffer| !buffer.is_lost) && ends().next().is_some();
        let named = (0..slots.len()).filter(is_large).count()
            + slots.iter().map(|slot| inner_extents(&slot.form)).max().unwrap_or(0);
        let axes = (0..3).filter(|&axis| threads.in_grid[axis] || threads.in_block[axis]).count();
        let of_ends = ends().map(|end| degree(end, &|at| is_large(&at))).max().unwrap_or(0);
        let degree = of_ends.max(axes).max(if is_followed { 1 } else { named.min(2) }).clamp(1, 4);
        let is_one_block = threads.in_grid == [false; 3] && threads.in_block[0] && usage.loops.is_empty();
        let tile = usage.strides.iter().flatten().filter_map(Polynomial::constant).fold(1.0, f64::max) as i64;
        let usual = match threads.fixed {
            Some([only, 1, 1]) if is_one_block && degree == 1 => only.into(),
            _ if is_one_block => IN_ONE_BLOCK[degree - 1],
            _ if degree <= 2 && tile <= 256 => usual_extent(degree).max(tile),
            _ => usual_extent(degree),
        };
        let size = |(at, slot): (usize, &Slot)| {
            let given = found.arguments.get(at).and_then(|given| given.value?.int());
            let value =
                given.or(names::small_integer(&slot.name)).or_else(|| covered(at, usage, found)).unwrap_or(usual);
            let is_plain = slot.name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
            let is_free =
                !RESERVED.contains(&slot.name.as_str()) && slots[..at].iter().all(|other| other.name != slot.name);
            let name = if is_plain && is_free { slot.name.clone() } else { format!("size{at}") };
            is_extent(at).then_some(Size { name, value, is_found: given.is_some() })
        };
        Self { each: slots.iter().enumerate().map(size).collect(), usual, degree }
    }

    pub fn name(&self, atom: Atom) -> String {
        let axis = |axis: usize| ["x", "y", "z"][axis];
        match atom {
            Atom::Size(at) if let Some(size) = &self.each[at] => size.name.clone(),
            Atom::Grid(at) => format!("grid.{}", axis(at)),
            Atom::Block(at) => format!("block.{}", axis(at)),
            _ => "1".to_owned(),
        }
    }

    pub fn evaluate(&self, polynomial: &Polynomial, block: [u32; 3], grid: [f64; 3]) -> f64 {
        polynomial.evaluate(&|atom| match atom {
            Atom::Size(at) if let Some(size) = &self.each[at] => size.value as f64,
            Atom::Grid(axis) => grid[axis],
            Atom::Block(axis) => block[axis].into(),
            _ => 1.0,
        })
    }

    /// The extents that are more than a step or a radius, by position.
    pub fn large(&self) -> impl Iterator<Item = usize> {
        let is_large = |size: &Size| size.value > 3 && names::small_integer(&size.name).is_none();
        (0..self.each.len()).filter(move |&at| self.each[at].as_ref().is_some_and(is_large))
    }
}

/// The most extents that one term multiplies. A grid counts as one.
fn degree(end: &Polynomial, is_large: &dyn Fn(usize) -> bool) -> usize {
    let doubled = |atom| match atom {
        Atom::Size(at) if is_large(at) => 2.0,
        Atom::Grid(_) => 2.0,
        _ => 1.0,
    };
    let of_term = |term: Polynomial| (term.evaluate(&doubled) / term.evaluate(&|_| 1.0)).log2().round() as usize;
    end.terms().map(of_term).max().unwrap_or(0)
}

fn inner_extents(form: &Form) -> usize {
    match form {
        Form::Struct(fields) => {
            fields.iter().filter(|field| field.form.is_integer() && names::is_size(&field.name)).count()
        }
        Form::Accessor { rank, .. } => *rank,
        _ => 0,
    }
}

/// The extent that the paste's own grid covers.
fn covered(at: usize, usage: &Usage, found: &Launch) -> Option<i64> {
    let (grid, block) = found.grid.zip(found.block)?;
    let axis =
        (0..3).find(|&axis| usage.reaches[axis].as_ref().is_some_and(|reach| reach.bound == Atom::Size(at).into()))?;
    let stride =
        usage.reaches[axis].as_ref()?.index.coefficient(Atom::BlockIdx(axis)).filter(|stride| !stride.has_size())?;
    let stride = stride.evaluate(&|atom| if let Atom::Block(axis) = atom { block[axis].into() } else { 1.0 });
    Some((stride * f64::from(grid[axis])) as i64).filter(|extent| (1..=1 << 24).contains(extent))
}
