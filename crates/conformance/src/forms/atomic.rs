//! `atom` and `red` in each state space: alone on a cell, and with a whole block contending for one.

use warpdiff_isa::Type;

use super::{Form, registers, spellings};
use crate::values::Domain;

/// Those whose final value does not depend on the order of the threads.
const COMMUTATIVE: [&str; 3] = ["and|or|xor b32|b64", "add u32|s32|u64", "min|max u32|s32|u64|s64"];
const ORDERED: [&str; 5] =
    ["inc|dec u32", "add f32|f64", "add noftz f16|f16x2|bf16|bf16x2", "exch b32|b64", "cas b16|b32|b64"];

/// A name, the state space as an opcode spells it, and what puts the address of the thread's cell in `%x1`.
const SPACES: [(&str, &str, &str); 4] = [
    ("", ".global", "mov.b64 %x1, %out;"),
    ("", ".shared", "cvt.u64.u32 %x1, %mine;"),
    (" on global", "", "cvta.global.u64 %x1, %out;"),
    (" on shared", "", "cvt.u64.u32 %x1, %mine;\ncvta.shared.u64 %x1, %x1;"),
];

fn type_of(opcode: &str) -> Type {
    opcode.rsplit('.').next().and_then(Type::parse).expect("every pattern ends in a type")
}

pub(super) fn forms() -> Vec<Form> {
    let mut forms = Vec::new();
    for (suffix, space, address) in SPACES {
        for (index, pattern) in COMMUTATIVE.into_iter().chain(ORDERED).enumerate() {
            for operation in spellings(pattern) {
                let (domain, bits) = (Domain::of(type_of(&operation)), type_of(&operation).bits());
                let count = if operation.starts_with("cas") { 3 } else { 2 };
                let operands = registers('a', 1..count);
                let around = |middle: String| {
                    format!("{address}\nst{space}.b{bits} [%x1], %a0;\n{middle}\nld{space}.b{bits} %d0, [%x1];")
                };
                let (atom, red) = (format!("atom{space}.{operation}"), format!("red{space}.{operation}"));
                let body = around(format!("{atom} %d1, [%x1], {operands};"));
                forms.push(Form::new(format!("{atom}{suffix}"), body, &[domain; 3][..count], &[bits; 2]));
                if !operation.starts_with("cas") && !operation.starts_with("exch") {
                    let body = around(format!("{red} [%x1], %a1;"));
                    forms.push(Form::new(format!("{red}{suffix}"), body, &[domain; 2], &[bits]));
                }
                if index < COMMUTATIVE.len() {
                    let stride = if address.contains("%mine") { 64 } else { 8 };
                    let body = around(format!(
                        "mov.u32 %r0, %tid.x;\nand.b32 %r0, %r0, 0x65;\nmad.wide.s32 %x2, %r0, -{stride}, %x1;\n\
                         bar.sync 0;\n{red} [%x2], %a1;\nbar.sync 0;"
                    ));
                    forms.push(Form::new(format!("{red}{suffix}, contended"), body, &[domain; 2], &[bits]));
                }
            }
        }
    }
    let vectors = ["add v2 f32", "add|min|max noftz v2.f16|v4.f16|v2.f16x2|v2.bf16|v4.bf16|v2.bf16x2"];
    forms.extend(vectors.into_iter().flat_map(spellings).map(|operation| vector(&operation)));
    forms
}

fn vector(operation: &str) -> Form {
    let (ty, count) = (type_of(operation), if operation.contains("v4") { 4 } else { 2 });
    let (opcode, memory) = (format!("atom.global.{operation}"), format!("global.v{count}.b{}", ty.bits()));
    let [old, operand, new, returned] =
        [('a', 0), ('a', count), ('d', 0), ('d', count)].map(|(letter, first)| registers(letter, first..first + count));
    let middle = format!("{opcode} {{{returned}}}, [%out], {{{operand}}};");
    let body = format!("st.{memory} [%out], {{{old}}};\n{middle}\nld.{memory} {{{new}}}, [%out];");
    Form::new(opcode, body, &vec![Domain::of(ty); 2 * count], &vec![ty.bits(); 2 * count])
}
