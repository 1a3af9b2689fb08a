//! One kernel and all that it can call, lowered to a dense form: registers, labels and symbols resolved.

mod arithmetic;
mod asynchronous;
mod cancel;
mod control;
mod fate;
pub(crate) mod ir;
mod layout;
mod liveness;
mod lower;
mod memory;
mod opcode;
mod operands;
mod shared_layout;
mod slots;
mod special;
pub(crate) mod spread;
mod tensor_copy;
mod tensor_cores;
mod texture;
pub(crate) mod units;
pub(crate) mod usage;
mod warp;

use std::sync::Arc;

use self::ir::{AsyncCopy, Instruction, Op, Scope};
use self::shared_layout::{Demands, SharedLayout};
use crate::lines::Line;
use crate::memory::{BufferId, Place, TENSOR_COLUMNS, TENSOR_LANES};
use crate::module::Symbol;
use crate::{Kernel, LoadedModule};

/// More than any card has.
pub(crate) const MAX_SHARED_BYTES: u64 = 1 << 20;
pub(crate) const RESERVED_SHARED: &str = "%reserved_smem_offset";

pub(crate) struct Program {
    pub code: Vec<Instruction>,
    /// By index in the module; those that the kernel cannot reach are left empty.
    pub functions: Vec<Function>,
    pub kernel: usize,
    /// In order of address.
    pub shared: Vec<SharedVariable>,
    pub has_compare_and_swap: bool,
    pub may_listen: bool,
    pub has_loop: bool,
    pub has_volatile_data: bool,
    /// A fence whose scope is less than the device.
    pub has_narrow_fence: bool,
    pub has_system_scope: bool,
    /// It uses the copy engine, or tensor cores that work beside its threads.
    pub has_units: bool,
}

/// A frame holds local variables and call arguments, then registers. It is measured in 32-bit slots.
#[derive(Debug, Default)]
pub(crate) struct Function {
    /// Of its declaration.
    pub line: Line,
    pub entry: u32,
    pub slots: usize,
    /// The slots below this are no registers.
    pub frame_slots: usize,
    /// Of its `.local` variables, which a card keeps on its stack too.
    pub local_bytes: u64,
    /// The slots below this may be read before they are written.
    pub blank_slots: usize,
    /// Those below this hold their values from one basic block to another.
    pub lasting_slots: usize,
    pub align_slots: usize,
    pub param_slots: Vec<u32>,
    pub return_slots: Vec<u32>,
    /// The byte ranges of the frame that a pointer may reach, in order.
    pub variables: Vec<std::ops::Range<usize>>,
}

pub(crate) struct SharedVariable {
    pub name: Arc<str>,
    pub address: u32,
    /// Addresses from here to the next variable's `nearest_from` are blamed on this one.
    pub nearest_from: u32,
    /// `None` for dynamic shared memory.
    pub size: Option<u32>,
}

/// Why something cannot be emulated.
type Lowered<T> = Result<T, String>;

impl Program {
    pub fn link(loaded: &LoadedModule, kernel: &Kernel) -> Lowered<Self> {
        let module = &loaded.module;
        let index = module.unit.functions.iter().position(|it| it.is_kernel && it.name == kernel.name).unwrap_or(0);
        let reached = module.reached_from(index);
        let bodies = reached.iter().filter_map(|symbol| match *symbol {
            Symbol::Function(at) => Some((at, &module.unit.functions[at])),
            _ => None,
        });
        let written = || bodies.clone().flat_map(|(_, body)| body.instructions());
        let has = |part: &str| written().any(|instruction| instruction.opcode.contains(part));
        let mut operands = written().flat_map(|instruction| &instruction.operands);
        let demands = Demands {
            reserves: operands.any(|operand| operand.name().is_some_and(|name| name.starts_with(RESERVED_SHARED))),
            has_descriptors: has("wgmma") || has("tcgen05"),
            shows_rank: has("cta_group::2"),
        };
        let mut shared = SharedLayout::new(&module.shared_variables(&reached), demands)?;
        shared.variables.extend(has("tcgen05").then(|| SharedVariable {
            name: "tensor memory".into(),
            address: u32::MAX,
            nearest_from: u32::MAX,
            size: Some((4 * TENSOR_LANES * TENSOR_COLUMNS) as u32),
        }));
        let (mut code, mut budget) = (Vec::new(), lower::OPERAND_BUDGET);
        let mut functions: Vec<_> = module.unit.functions.iter().map(|_| Function::default()).collect();
        let mut extents = Vec::new();
        for (at, body) in bodies {
            let (mut function, instructions) = lower::function(loaded, kernel, &shared, body, &mut budget)?;
            function.entry = code.len() as u32;
            code.extend(instructions.into_iter().map(|mut instruction| {
                instruction.targets_mut().iter_mut().for_each(|target| *target += function.entry);
                instruction
            }));
            extents.push((at, function.entry as usize..code.len()));
            functions[at] = function;
        }
        let has_volatile_data =
            code.iter().any(|it| matches!(&it.op, Op::Load(access) | Op::Store(access) if access.may_be_data));
        for (at, extent) in extents.into_iter().filter(|_| has_volatile_data) {
            usage::mark(&mut code[extent], &functions[at]);
        }
        let has_compare_and_swap = code.iter().any(Instruction::is_compare_and_swap);
        let may_listen = code.iter().any(Instruction::may_listen);
        Ok(Self {
            may_listen,
            has_loop: (0..).zip(&code).any(|(pc, it)| matches!(it.op, Op::Branch(target) if target <= pc)),
            has_volatile_data,
            has_narrow_fence: code.iter().any(|it| matches!(it.op, Op::Fence(scope) if scope < Scope::Device)),
            has_system_scope: code.iter().any(|it| it.opcode.split('.').any(|part| part == "sys")),
            has_units: demands.has_descriptors
                || code.iter().any(|it| matches!(it.op, Op::Copy(AsyncCopy::Bulk(_) | AsyncCopy::Tensor(_)))),
            has_compare_and_swap,
            code,
            functions,
            kernel: index,
            shared: shared.variables,
        })
    }

    pub fn callee(&self, index: usize) -> Option<&Function> {
        self.functions.get(index).filter(|function| function.align_slots != 0)
    }

    /// The slot of the block whose shared memory this is.
    pub fn slot_of(&self, place: Place) -> Option<usize> {
        if let Some(BufferId::Shared(variable)) = place.buffer { Some(variable / self.shared.len()) } else { None }
    }

    /// The index of the shared variable nearest to an address within a block.
    #[inline]
    pub fn shared_variable(&self, address: u32) -> Option<usize> {
        self.shared.partition_point(|variable| variable.nearest_from <= address).checked_sub(1)
    }
}
