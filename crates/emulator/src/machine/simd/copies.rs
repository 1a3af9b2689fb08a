//! `cp.async`, where each lane copies all of its bytes or none.

use warpdiff_isa::vectorised;

use super::Routine;
use super::code::Fast;
use super::gather::Gather;
use super::memory::{Transfer, half};
use crate::event::AccessEvent;
use crate::machine::Machine;
use crate::machine::copies::{RowCopy, WORD};
use crate::program::ir::{Access, AsyncCopy, Op, Space};
use crate::row::{Active, Row, lanes_where};

/// For each word of a lane, with its landing.
const COPY_FUEL: u64 = 8;

vectorised! {
    pub(super) fn routine() -> Routine {
        |machine, fast, active| start(machine, fast, active).is_some()
    }
}

#[inline(always)]
fn start(machine: &mut Machine, fast: &Fast, active: &Active) -> Option<()> {
    let instruction = &machine.program.code[fast.pc as usize];
    let (&Op::Copy(AsyncCopy::Start { size, ignorable }), [to, from, read]) =
        (&instruction.op, &instruction.sources[..])
    else {
        return None;
    };
    let (group, words) = (machine.warp.copies.group_of_row(active.mask.into())?, size / 4);
    let read = half(&machine.warp.registers.rows[machine.path.frame.base..], read, false);
    let (zeros, wholes) = (lanes_where(|lane| read.0[lane] == 0), lanes_where(|lane| read.0[lane] >= size as u32));
    let readers = Active::new(active.mask & if ignorable { zeros } else { wholes });
    if !ignorable && active.mask & !(zeros | wholes) != 0 {
        return None;
    }
    let access = Access { space: Space::Shared, count: words, ..WORD };
    let target = Gather::locate(machine, fast, &access, to, active, true)?;
    let (buffer, mut bits) = (target.buffer.filter(|_| !target.collides)?, [Row::default(); 4]);
    machine.path.frame.pc = fast.pc;
    if readers.mask != 0 {
        let access = Access { space: Space::Global, ..access };
        let lanes = Gather::locate(machine, fast, &access, from, &readers, false)?;
        let (id, source) = (lanes.buffer?, Transfer { instruction, access, lanes: &lanes, active: &readers });
        if machine.launch.checks && !source.observe_load(machine, id, &access) {
            return None;
        }
        for (bits, piece) in bits.iter_mut().zip(source.pieces()) {
            readers.write(bits, &source.read(&machine.memory[id].bytes, piece));
        }
    }
    let transfer = Transfer { instruction, access, lanes: &target, active };
    machine.emit(AccessEvent::CopiesStart { to: transfer.gathered(buffer, &access, active.mask), bits: &bits }).ok()?;
    machine.warp.copies.add_row(RowCopy {
        buffer,
        offsets: target.offsets,
        lanes: active.mask.into(),
        bits,
        words,
        group,
    });
    machine.budget.surcharge += COPY_FUEL * words as u64;
    Some(())
}
