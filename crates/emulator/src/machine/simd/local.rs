//! Loads and stores on the stack. It is rows too, so lanes at one address move a row.

use super::memory::Transfer;
use crate::machine::Machine;
use crate::row::{ROW, each};
use crate::value::{Lanes, low_bits};

/// False if it would read unset bits.
#[inline(always)]
pub(super) fn transfer(machine: &mut Machine, transfer: &Transfer) -> bool {
    let Transfer { instruction, access, lanes, active } = transfer;
    let (base, registers, mask) = (machine.path.frame.base, &mut machine.warp.registers, u64::from(active.mask));
    let (is_load, is_uniform) = (!instruction.results.is_empty(), lanes.is_uniform());
    let field = low_bits(8 * access.size.min(4) as u32) as u32;
    for piece in transfer.pieces().filter(|_| machine.launch.checks && (is_load || access.size < 4)) {
        let marked = |lane: usize| registers.marked[(lanes.offsets.0[lane % ROW] as usize + piece.skip) / 4];
        if if is_uniform { marked(0) & mask != 0 } else { Lanes(mask).any(|lane| marked(lane) >> lane & 1 != 0) } {
            return false;
        }
    }
    for piece in transfer.pieces() {
        let slot = |lane: usize| (lanes.offsets.0[lane % ROW] as usize + piece.skip) / 4;
        let shift = |lane: usize| (lanes.offsets.0[lane] + piece.skip as u32) % 4 * 8;
        let rows = &mut registers.rows;
        let mut row = if is_uniform { rows[slot(0)] } else { each(|lane| rows[slot(lane)].0[lane]) };
        if is_load {
            if access.size < 4 {
                row = each(|lane| row.0[lane] >> shift(lane) & field);
            }
            transfer.deliver(&mut rows[base..], piece, &row);
            continue;
        }
        let mut new = transfer.stored(&rows[base..], piece);
        if access.size < 4 {
            new = each(|lane| row.0[lane] & !(field << shift(lane)) | (new.0[lane] & field) << shift(lane));
        }
        if is_uniform {
            active.write(&mut rows[slot(0)], &new);
            registers.marked.get_mut(slot(0)).into_iter().for_each(|marked| *marked &= !mask);
        } else {
            Lanes(mask).for_each(|lane| registers.set_word(slot(lane), lane, u64::from(new.0[lane % ROW]).into()));
        }
    }
    true
}
