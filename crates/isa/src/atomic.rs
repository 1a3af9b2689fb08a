//! The arithmetic of `atom`, `red` and `redux`.

use crate::{Operation, Type, Type::*};

/// How an atomic or a reduction combines the old value with its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    update: Update,
    ty: Type,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Update {
    Exchange,
    CompareAndSwap,
    Increment,
    Decrement,
    Combine(Operation),
    /// Memory's own adder does not quiet a NaN.
    AddF64InGlobal(Operation),
}

impl Atomic {
    /// `op` is the bare operation, such as `add` or `cas`; for `redux` on f32 it may be `min.abs.NaN` and the like.
    /// `in_global` says whether the address resolves to global memory, where `add.f32` flushes subnormals.
    pub fn decode(op: &str, ty: Type, in_global: bool) -> Option<Atomic> {
        let combine = |opcode: &str, sources| Operation::decode(opcode, sources).map(Update::Combine);
        let update = match (op, ty) {
            ("exch", B32 | B64) => Update::Exchange,
            ("cas", B16 | B32 | B64) => Update::CompareAndSwap,
            ("inc", U32) => Update::Increment,
            ("dec", U32) => Update::Decrement,
            ("add", F32) if in_global => combine("add.ftz.f32", 2)?,
            ("add", F64) if in_global => Update::AddF64InGlobal(Operation::decode("add.f64", 2)?),
            ("and" | "or" | "xor", B32 | B64)
            | ("add", F32 | F64)
            | ("add" | "min" | "max", U32 | S32 | U64 | S64 | F16 | F16x2 | Bf16 | Bf16x2) => {
                combine(&format!("{op}.{ty}"), 2)?
            }
            // Only the three-source form has a plain `.abs`; `apply` repeats a source.
            (_, F32) if op.starts_with("min") || op.starts_with("max") => combine(&format!("{op}.f32"), 3)?,
            _ => return None,
        };
        Some(Atomic { update, ty })
    }

    /// The value to store. Only `cas` uses `b`: it stores `b` if `old` equals `a`.
    #[inline]
    pub fn apply(&self, old: u64, a: u64, b: u64) -> u64 {
        let [old, a, b] = [old, a, b].map(|raw| raw & self.ty.mask());
        match &self.update {
            Update::Exchange => a,
            Update::CompareAndSwap if old == a => b,
            Update::CompareAndSwap => old,
            Update::Increment if old >= a => 0,
            Update::Increment => old + 1,
            Update::Decrement if old == 0 || old > a => a,
            Update::Decrement => old - 1,
            Update::AddF64InGlobal(_) if f64::from_bits(a).is_nan() => a,
            Update::AddF64InGlobal(_) if f64::from_bits(old).is_nan() => old,
            Update::Combine(operation) | Update::AddF64InGlobal(operation) => {
                operation.eval([a, old, a, 0], false).results[0]
            }
        }
    }
}
