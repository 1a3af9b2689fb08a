//! `mma.sync`, `ldmatrix` and `wmma.load`, when the whole warp is at the instruction.

use warpdiff_isa::matrix::Lanes;
use warpdiff_isa::vectorised;

use super::Routine;
use super::code::Fast;
use super::gather::Gather;
use super::memory::{Transfer, half};
use crate::event::SyncEvent;
use crate::machine::Machine;
use crate::machine::matrix::{ROW_BYTES, SIDE, multiply_fuel};
use crate::program::ir::{Access, Collective, Matrix, Op, Source};
use crate::row::{Active, ROW, Row, all_bits, each, filled};
use crate::value::low_bits;

/// For each matrix.
const LOAD_FUEL: u64 = 2;

vectorised! {
    pub(super) fn routine(matrix: &Matrix, sources: &[Source]) -> Option<Routine> {
        let is_word = |source: &Source| source.register.is_none_or(|it| it.bits == 32 && source.constant == 0);
        Some(match matrix {
            Matrix::Multiply(_) if sources.iter().all(is_word) => |machine, fast, active| multiply(machine, fast, active),
            Matrix::Rows { stores: false, .. } => |machine, fast, active| load_rows(machine, fast, active),
            Matrix::Fragment { stores: false, .. } if is_word(&sources[1]) => {
                |machine, fast, active| load_fragment(machine, fast, active).is_some()
            }
            _ => return None,
        })
    }
}

#[inline(always)]
fn multiply(machine: &mut Machine, fast: &Fast, active: &Active) -> bool {
    let instruction = &machine.program.code[fast.pc as usize];
    let (Op::Collective { kind: Collective::Matrix(Matrix::Multiply(mma)), .. }, u32::MAX) =
        (&instruction.op, active.mask)
    else {
        return false;
    };
    let rows = &mut machine.warp.registers.rows[machine.path.frame.base..];
    let mut all: Vec<Lanes> = Vec::with_capacity(instruction.sources.len());
    for source in &instruction.sources {
        let row = half(rows, source, false);
        all.push(filled(|lane| row.0[lane].into()));
    }
    let [_, a, b, _] = mma.registers();
    for (register, lanes) in instruction.results.iter().zip(&mma.eval(&all[..a], &all[a..a + b], &all[a + b..])) {
        rows[register.slot as usize] = each(|lane| lanes[lane] as u32);
    }
    machine.outcome.used_approximate |= mma.is_approximate();
    machine.budget.surcharge += multiply_fuel(mma);
    machine.sync(SyncEvent::WarpSync { lanes: active.mask.into() });
    true
}

/// To the checkers, each row is read by the lane that gives its address. The warp is in step before and after.
#[inline(always)]
fn load_rows(machine: &mut Machine, fast: &Fast, active: &Active) -> bool {
    let instruction = &machine.program.code[fast.pc as usize];
    let (&Op::Collective { kind: Collective::Matrix(Matrix::Rows { space, transposed, .. }), .. }, u32::MAX) =
        (&instruction.op, active.mask)
    else {
        return false;
    };
    let (access, sync) = (Access::weak(space, 4, ROW_BYTES / 4), || SyncEvent::WarpSync { lanes: active.mask.into() });
    let givers = Active::new(low_bits((SIDE * instruction.results.len()) as u32) as u32);
    let Some(lanes @ Gather { buffer: Some(id), .. }) =
        Gather::locate(machine, fast, &access, &instruction.sources[0], &givers, false)
    else {
        return false;
    };
    if machine.launch.checks {
        machine.path.frame.pc = fast.pc;
        machine.sync(sync());
        if !(Transfer { instruction, access, lanes: &lanes, active: &givers }).observe_load(machine, id, &access) {
            return false;
        }
        machine.sync(sync());
    }
    let (chunks, _) = machine.memory[id].bytes.as_chunks::<ROW_BYTES>();
    for (register, offsets) in instruction.results.iter().zip(lanes.offsets.0.as_chunks::<SIDE>().0) {
        let mut row = Row::default();
        for (words, &offset) in row.0.as_chunks_mut::<4>().0.iter_mut().zip(offsets) {
            let (bytes, _) = chunks[offset as usize / ROW_BYTES].as_chunks();
            *words = std::array::from_fn(|at| u32::from_le_bytes(bytes[at]));
        }
        let element = |major: usize, minor: usize| row.0[(major * 4 + minor / 2) % ROW] >> (minor % 2 * 16) & 0xFFFF;
        machine.warp.registers.rows[machine.path.frame.base + register.slot as usize] = match transposed {
            true => each(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16),
            false => row,
        };
    }
    machine.budget.surcharge += LOAD_FUEL * instruction.results.len() as u64;
    true
}

/// The value of a source, if all lanes have the same.
#[inline(always)]
fn common(machine: &Machine, source: &Source) -> Option<u64> {
    let rows = &machine.warp.registers.rows[machine.path.frame.base..];
    let mut slots = source.register.map_or(0..0, |register| register.slots()).map(|slot| &rows[slot as usize].0);
    slots.all(|row| all_bits(|lane| row[lane] ^ row[0]) == 0).then(|| machine.get(source, 0).bits)
}

#[inline(always)]
fn load_fragment(machine: &mut Machine, fast: &Fast, active: &Active) -> Option<()> {
    let instruction = &machine.program.code[fast.pc as usize];
    let (&Op::Collective { kind: Collective::Matrix(Matrix::Fragment { space, transfer, .. }), .. }, u32::MAX) =
        (&instruction.op, active.mask)
    else {
        return None;
    };
    let (start, stride) = (common(machine, &instruction.sources[0])?, common(machine, &instruction.sources[1])? as u32);
    // A lane's place is the sum of a part for its four lanes and a part for its place among them.
    let [of_member, of_group, last] = [1, 4, ROW - 1].map(|lane| transfer.offset(lane, 0, 0, stride));
    u32::try_from(last).ok()?;
    let distances = each(|lane| lane as u32 / 4 * of_group as u32 + lane as u32 % 4 * of_member as u32);
    let is_whole =
        transfer.offset(0, 0, 1, stride) == transfer.piece_bytes() as u64 && (start | of_group | of_member) % 4 == 0;
    let access = Access::weak(space, if is_whole { 4 } else { transfer.piece_bytes() }, 1);
    machine.path.frame.pc = fast.pc;
    machine.sync(SyncEvent::WarpSync { lanes: active.mask.into() });
    let mut loaded: Vec<(u64, Row)> = Vec::with_capacity(instruction.results.len());
    for index in 0..instruction.results.len() {
        let first = transfer.offset(0, index, 0, stride);
        // The fragments of f16 repeat themselves.
        if let Some(&earlier) = loaded.iter().find(|(offset, _)| *offset == first) {
            loaded.push(earlier);
            continue;
        }
        let mut row = Row::default();
        for piece in 0..4 / access.size {
            let address = start.wrapping_add(transfer.offset(0, index, piece, stride));
            let lanes = Gather::spread(machine, &access, address, &distances)?;
            let (id, load) = (lanes.buffer?, Transfer { instruction, access, lanes: &lanes, active });
            if machine.launch.checks && !load.observe_load(machine, id, &access) {
                return None;
            }
            let (part, shift) = (lanes.read(&machine.memory[id].bytes, access.size, 0), 8 * access.size * piece);
            row = lanewise!(row, part => row | part << shift);
            machine.budget.surcharge += 2 * LOAD_FUEL;
        }
        loaded.push((first, row));
    }
    for (register, (_, row)) in instruction.results.iter().zip(loaded) {
        machine.warp.registers.rows[machine.path.frame.base + register.slot as usize] = row;
    }
    machine.sync(SyncEvent::WarpSync { lanes: active.mask.into() });
    Some(())
}
