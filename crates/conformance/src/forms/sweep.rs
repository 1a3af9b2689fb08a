//! The approximate instructions, on so many operands that every piece of the card's tables is met many times.

use super::{Form, spellings};

const OPCODES: [&str; 5] = [
    "rcp|sqrt|rsqrt|ex2|lg2|sin|cos approx ftz? f32",
    "tanh approx f32|f16x2|bf16x2",
    "ex2 approx f16x2|ftz.bf16x2",
    "rcp|rsqrt approx ftz f64",
    "rsqrt approx f64",
];

/// A name, the first operand, and an odd step that covers the range in 2^18 operands.
const RANGES: [(&str, u32, u32); 2] = [("all operands", 0, 16_383), ("2^-9 to 2^7", 0x3b00_0000, 511)];

pub(super) fn forms() -> Vec<Form> {
    let opcodes = OPCODES.into_iter().flat_map(spellings);
    opcodes.flat_map(|opcode| RANGES.map(|range| form(&opcode, range))).collect()
}

/// Each thread folds its results into one word.
fn form(opcode: &str, (range, first, step): (&str, u32, u32)) -> Form {
    let evaluate = match opcode.ends_with("f64") {
        true => format!("mov.b64 %x1, {{%r0, %r1}};\n{opcode} %x1, %x1;"),
        false => format!("{opcode} %r2, %r1;\ncvt.u64.u32 %x1, %r2;"),
    };
    let body = format!(
        "mov.b64 %d0, 0;
mov.b32 %r0, %thread;
next:
mad.lo.u32 %r1, %r0, {step}, {first};
{evaluate}
mad.lo.u64 %d0, %d0, 1000003, %x1;
add.u32 %r0, %r0, 2048;
setp.lt.u32 %p0, %r0, 262144;
@%p0 bra next;"
    );
    Form::new(format!("{opcode} over {range}"), body, &[], &[64])
}
