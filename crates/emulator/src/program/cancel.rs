//! Lowers `clusterlaunchcontrol`. Its response is opaque to programs; `machine::cancel` lays it out.

use warpdiff_isa::Type;

use super::Lowered;
use super::asynchronous::COMPLETES_BYTES;
use super::ir::{Instruction, Op, Source};
use super::lower::Lowering;
use super::opcode::Opcode;
use super::operands::malformed;
use crate::syntax::Operand;

impl<'a> Lowering<'a> {
    pub fn launch_control(&mut self, opcode: &mut Opcode, operands: &'a [Operand]) -> Lowered<Instruction> {
        opcode.ignore(|part| matches!(part, COMPLETES_BYTES | "shared::cta" | "b128" | "b32" | "pred" | "v4"));
        match (opcode.one_of(&["try_cancel", "query_cancel"]), operands) {
            (Some("try_cancel"), [response, barrier]) => {
                let op = Op::TryCancel { tells_all: opcode.flag("multicast::cluster::all") };
                Ok(Instruction::new(op, vec![], vec![self.address(response)?, self.address(barrier)?]))
            }
            (Some("query_cancel"), [to, response]) => self.query_cancel(opcode, to, response),
            _ => malformed(),
        }
    }

    fn query_cancel(&mut self, opcode: &mut Opcode, to: &'a Operand, response: &'a Operand) -> Lowered<Instruction> {
        let wanted = opcode.choose(&[
            ("get_first_ctaid", 0..4),
            ("get_first_ctaid::x", 0..1),
            ("get_first_ctaid::y", 1..2),
            ("get_first_ctaid::z", 2..3),
            ("is_canceled", 3..4),
        ]);
        let wanted = wanted.ok_or("it has no known query")?;
        let words = [(); 4].map(|()| self.registers.add(32));
        for (half, pair) in Self::exactly(self.sources(response, Type::B64)?, 2)?.into_iter().zip(words.chunks(2)) {
            self.preludes.push(Instruction::new(Op::Unpack(32), pair.to_vec(), vec![half]));
        }
        let results = Self::exactly(self.results(to)?, wanted.len())?;
        Ok(Instruction::new(Op::Move(Type::B32), results, words[wanted].iter().copied().map(Source::from).collect()))
    }
}
